"""Where the engine is: in this package if that came from a wheel, or else around the program on the PATH."""

import os
import shutil
import signal
import sys
from pathlib import Path

from calopipe.errors import Error

BUNDLED = Path(__file__).with_name("_engine")


def program() -> Path | None:
    """The program `calopipe`, if there is one."""
    found = shutil.which("calopipe", path=BUNDLED / "bin") or shutil.which("calopipe")
    return Path(found).resolve() if found else None


def prefix(needed_for: str) -> Path:
    """The folder that has the engine's bin, lib and share."""
    if (found := program()) is None:
        raise Error(f"{needed_for} needs the program calopipe on the PATH, or else a wheel from ./bootstrap wheel")
    return found.parents[1]


def main() -> None:
    """The wheel's command `calopipe`, which becomes the program."""
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(BUNDLED / "bin" / "calopipe", ["calopipe", *sys.argv[1:]])
