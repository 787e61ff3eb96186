"""Collections as the commands name them, and what the commands need of their rows."""

import argparse
import json
import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import detector, events, files, reading, units
from calopipe.detector import Geometry
from calopipe.errors import Error, UsageError, missing
from calopipe.events import Collection
from calopipe.results import PointChoice
from calopipe.units import Array

_BATCH_ROWS = 2_000_000


@dataclass
class Table:
    """A collection of an open event file."""

    file: Any
    name: str

    def __str__(self) -> str:
        return f"{self.file.filename}:{self.name}"

    @property
    def members(self) -> "Table | None":
        """The cells of its clusters, if the file has them."""
        name = self.name + reading.MEMBERS
        return Table(self.file, name) if name in self.file else None

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return [name for name in self.file[self.name] if name not in ("offsets", "scalars")]

    def unit(self, column: str) -> str:
        """The unit in which a column is read."""
        return files.unit_of(self.file[self.name][column]) or units.UNITS.get(column, "")

    def require(self, names: Iterable[str]) -> None:
        """Fails unless it has these columns."""
        for name in names:
            if name not in self.columns:
                raise missing(self, "column", name, self.columns)

    def read(self, start: int, stop: int) -> Collection:
        """Events `start` to `stop` - 1."""
        return events.read_collection(self.file, self.name, start, stop)


def open_table(file: Any, name: str, point: PointChoice = None) -> Table:
    """The collection of that name, at a point of a scan if the file holds one."""
    return Table(file, reading.chosen(file, [name], point)[name])


def spans(*tables: Table | None) -> Iterator[tuple[int, int]]:
    """Ranges of events that cover tables of the same events, each short enough to hold in memory."""
    present = [table for table in tables if table]
    count = events.event_count(present[0].file)
    rows = sum(int(table.file[table.name]["offsets"][-1]) for table in present)
    step = max(1, _BATCH_ROWS * count // max(rows, count, 1))
    for start in range(0, max(count, 1), step):
        yield start, min(start + step, count)


def event_of_rows(rows: Collection) -> Array:
    """For each row, its event's place in the batch."""
    return np.repeat(np.arange(len(rows.counts)), rows.counts)


def check_geometry(file: Any, geometry: Geometry) -> None:
    """Fails if the file says that it belongs to another geometry."""
    found = files.text(file.attrs.get("geometry_hash", geometry.hash))
    if found != geometry.hash:
        raise Error(f"{file.filename} belongs to another geometry: its hash is {found}, and this one's {geometry.hash}")


def cell_indices(table: Table, rows: Collection, geometry: Geometry | None) -> Array:
    """The geometry index of each row of cells, members or hits."""
    if "cell" in rows.columns:
        cells = rows.columns["cell"].astype(np.int64)
    elif "id" not in rows.columns:
        cells = np.arange(rows.counts.sum()) - np.repeat(np.cumsum(rows.counts) - rows.counts, rows.counts)
    elif geometry is None:
        raise UsageError(f"{table} names cells by their ids, so --geometry is needed")
    else:
        cells = geometry.index(rows.columns["id"], str(table))
    if geometry and cells.size and not 0 <= cells.min() <= cells.max() < len(geometry.cells["id"]):
        raise Error(f"{table} has cell indices up to {cells.max()}, but the geometry has {len(geometry.cells['id'])}")
    return cells


def eta_phi(table: Table, rows: Collection) -> tuple[Array, Array]:
    """The rows' eta and phi, from their momenta if they have no such columns."""
    if not {"eta", "phi"} <= set(rows.columns) and {"px", "py", "pz"} <= set(rows.columns):
        return detector.direction(*(rows.columns[name] for name in ("px", "py", "pz")))
    table.require(["eta", "phi"])
    return rows.columns["eta"].astype(float), rows.columns["phi"].astype(float)


def wrap(phi: Array) -> Array:
    """The same angles, from -pi to pi."""
    wrapped: Array = phi - 2 * np.pi * np.round(phi / (2 * np.pi))
    return wrapped


def data_path(text: str) -> str:
    """For argparse: a path, in which `calopipe:` is the installed data, as in a job file."""
    if not text.startswith("calopipe:"):
        return text
    program = shutil.which("calopipe")
    if program is None:
        raise argparse.ArgumentTypeError(f"{text} needs the program calopipe on the PATH")
    return str(Path(program).resolve().parents[1] / "share" / "calopipe" / text.removeprefix("calopipe:"))


def positive(text: str) -> float:
    """For argparse: a finite number above 0."""
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    """For argparse: a whole number from 1 to 1000."""
    if not 0 < int(text) <= 1000:
        raise ValueError(text)
    return int(text)


def scan_point(text: str) -> PointChoice:
    """For argparse: a scan point's number, or settings such as grown.seed_threshold=4,clusters.energy_cut=300."""
    if "=" not in text:
        return int(text)
    return {key.strip(): value.strip() for key, value in (setting.split("=", 1) for setting in text.split(","))}


def refuse_overwriting(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Fails if an output is one of the inputs."""
    sources = [name for name in inputs if name and Path(name).exists()]
    for output in outputs:
        if output and Path(output).exists() and any(Path(output).samefile(source) for source in sources):
            raise UsageError(f"the output {output} is also an input")


def write_json(path: str, report: dict[str, Any]) -> None:
    """Writes a report, which appears when it is complete."""
    with files.replacing(path) as part:
        part.write_text(json.dumps(report, indent=2, allow_nan=False) + "\n")
