"""The package's exceptions."""

import difflib
from collections.abc import Iterable, Sequence


class Error(Exception):
    """Bad input, in one sentence: where, what was found and what was expected."""


class UsageError(Error):
    """Options that are wrong whatever the files hold."""


class JobError(Error):
    """A job that failed. `status` is the program's exit status, 2 for a wrong job file or command line."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message."""
    return (", ".join(names[:most]) or "none") + (f" and {len(names) - most} more" if len(names) > most else "")


def missing(where: object, kind: str, name: str, present: Iterable[str]) -> Error:
    """The error for a name that a file lacks. Of many names, it lists the nearest."""
    names, most = list(present), 24
    nearest = "".join(f' (did you mean "{near}"?)' for near in difflib.get_close_matches(name, names, 1))
    if len(names) > most:
        near = [other for other in names if name.casefold() in other.casefold()]
        names = list(dict.fromkeys([*near, *difflib.get_close_matches(name, names, most, 0), *names]))
    return Error(f'{where} has no {kind} "{name}"{nearest}; it has {listing(names, most)}')
