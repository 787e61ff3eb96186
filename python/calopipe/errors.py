"""The package's exceptions."""

import difflib
from collections.abc import Iterable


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
