"""The package's exceptions, and how its commands report them."""

import difflib
import signal
import sys
from collections.abc import Callable, Iterable


class Error(Exception):
    """Bad input, in one sentence: where, what was found and what was expected."""


class UsageError(Error):
    """Options that are wrong whatever the files hold."""


class JobError(Error):
    """A job that failed. `status` is the program's exit status, 2 for a wrong job file or command line."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def missing(where: object, kind: str, name: str, present: Iterable[str]) -> Error:
    """The error for a name that a file lacks, with the nearest one and all that it has."""
    names = list(present)
    nearest = "".join(f' (did you mean "{near}"?)' for near in difflib.get_close_matches(name, names, 1))
    return Error(f'{where} has no {kind} "{name}"{nearest}; it has {", ".join(names) or "none"}')


def exit_status(program: str, work: Callable[[], int | None]) -> int:
    """Runs a command's work. An error becomes one line on stderr, and a signal unwinds so that no part file stays."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return work() or 0
    except Error as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        text = f"{error.filename}: {error.strerror}" if error.filename else error
        print(f"{program}: {text}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
