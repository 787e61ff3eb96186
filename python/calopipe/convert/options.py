"""What the user asked for, and what the user is told meanwhile."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from calopipe.errors import UsageError
from calopipe.results import PointChoice

BATCH_ROWS = 1 << 16  # about how many rows are in memory at once
_LOG_SECONDS = 10
_LONGEST_MESSAGE = 1200  # characters
# Each kind of input, and the options for reading that apply to it.
_TABLES = "map units id_bits repeated_events times"
_USES = {
    "csv": ("CSV files", f"{_TABLES} decimal"),
    "parquet": ("Parquet files", f"{_TABLES} decimal"),
    "hdf5": ("the HDF5 files of other programs", _TABLES),
    "root": ("a plain ROOT tree", f"{_TABLES} tree"),
    "edm4hep": ("EDM4hep files", "tree collections particles encoding clusters true_showers"),
    "ispy": ("iSpy files", "clusters jets"),
    "jivexml": ("JiveXML files", "clusters jets"),
    "events": ("calopipe's own files", "collections point"),
}


def shortened(message: str) -> str:
    """A message that fits on a screen. Its start names the place and its end the remedy, so the middle goes."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} ... {message[-half:]}"


class Reporter:
    """Notes and progress on stderr: a bar on a terminal, and plain lines in a log."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self._said: set[str] = set()
        self._bar: Any = None
        self._done = self._size = 0  # bytes of the finished files, and of the current one
        self._logged = time.monotonic()

    def note(self, text: str) -> None:
        """Tells the user, once, of a choice that was made for them."""
        if text not in self._said:
            self._said.add(text)
            tqdm.write(f"note: {shortened(text)}", sys.stderr)

    def each(self, paths: Sequence[Path]) -> Iterator[Path]:
        """Goes through the input files."""
        shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
        total, self._done = sum(path.stat().st_size for path in paths), 0
        with tqdm(total=total, bar_format=shape, leave=False, disable=self.quiet or None) as self._bar:
            for path in paths:
                self._size = path.stat().st_size
                self._bar.set_description_str(path.name, refresh=False)
                yield path
                self.reached(1)
                self._done += self._size
        self._bar = None

    def reached(self, fraction: float) -> None:
        """Says how much of the current file is done."""
        if self._bar is None or self.quiet:
            return
        position = self._done + int(self._size * fraction)
        if not self._bar.disable:
            self._bar.update(position - self._bar.n)
        elif time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            print(f"{position / max(self._bar.total, 1):.0%} done", file=sys.stderr)


@dataclass
class Options:
    """The command line's options; `--help` describes them."""

    map: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    decimal: str | None = None
    tree: str | None = None
    collections: list[str] | None = None
    particles: str | None = None
    point: PointChoice = None
    encoding: str | None = None
    distance: float | None = None
    report: Reporter = field(default_factory=Reporter)
    id_bits: int | None = None
    repeated_events: str | None = None
    times: str | None = None
    clusters: dict[str, str] = field(default_factory=dict)  # the name to give, and that in the file
    jets: dict[str, str] = field(default_factory=dict)
    true_showers: bool = False

    def refuse_idle(self, kinds: Iterable[str]) -> None:
        """Fails if an option was given that means nothing for any of these kinds of file."""
        names, used = zip(*(_USES[kind] for kind in kinds), strict=True)
        for option in dict.fromkeys(" ".join(options for _, options in _USES.values()).split()):
            if getattr(self, option) != getattr(Options(), option) and option not in " ".join(used).split():
                flag = "unit" if option == "units" else option.replace("_", "-")
                raise UsageError(f"--{flag} has no effect on {' or '.join(dict.fromkeys(names))}; leave it out")
