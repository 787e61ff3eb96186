"""What the user asked for, and what the user is told meanwhile."""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from calopipe.results import PointChoice

BATCH_ROWS = 1 << 16  # about how many rows are in memory at once
_LOG_SECONDS = 10
# Each kind of input, and the options for reading that apply to it.
_USES = {
    "csv": ("CSV files", "map unit decimal"),
    "parquet": ("Parquet files", "map unit decimal"),
    "root": ("a plain ROOT tree", "map unit tree"),
    "edm4hep": ("EDM4hep files", "tree collections particles"),
    "ispy": ("iSpy files", ""),
    "jivexml": ("JiveXML files", ""),
    "events": ("calopipe's own files", "collections point"),
}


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
            tqdm.write(f"note: {text}", sys.stderr)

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

    def note_idle(self, kind: str) -> None:
        """Tells of the options that were given and mean nothing for this kind of file."""
        given: dict[str, object] = {"map": self.map, "unit": self.units, "decimal": self.decimal, "tree": self.tree}
        given |= {"collections": self.collections, "particles": self.particles}
        given["point"] = self.point is not None
        name, used = _USES[kind]
        for option in (option for option, value in given.items() if value and option not in used.split()):
            self.report.note(f"--{option} has no effect on {name}")
