"""Collections as the commands name them, and what the commands need of their rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import detector, events, files, reading, units
from calopipe.detector import Geometry
from calopipe.errors import Error, UsageError, missing
from calopipe.events import Collection
from calopipe.files import PathLike
from calopipe.results import PointChoice
from calopipe.units import Array

SOURCE_ROW = "source_row"  # in a selection of hits, each one's row before it
_BATCH_ROWS = 2_000_000


@dataclass
class Table:
    """A collection of an open event file."""

    file: Any
    name: str

    def __post_init__(self) -> None:
        files.group(self.file, self.name)

    def __str__(self) -> str:
        return f"{self.file.filename}:{self.name}"

    @property
    def members(self) -> "Table | None":
        """The cells of its clusters, if the file has them."""
        name = self.name + reading.MEMBERS
        return Table(self.file, name) if events.is_collection(self.file, name) else None

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return [name for name in files.columns(self.file[self.name]) if name != "offsets"]

    @property
    def hits(self) -> str | None:
        """For members that are rows of a collection of hits, and no cells of a geometry: its stored name."""
        return events.references(self.file, self.name).get("hit") if "cell" not in self.columns else None

    def unit(self, column: str) -> str:
        """The unit in which a column is read."""
        return files.unit_of(self.file[self.name][column]) or units.UNITS.get(column, "")

    def require(self, names: Iterable[str]) -> None:
        """Fails unless it has these columns, and the energies and directions among them in our units."""
        for name in names:
            if name not in self.columns:
                raise missing(self, "column", name, self.columns)
            if name in ("energy", "et", "phi"):
                files.require_unit(self.file[self.name][name], units.UNITS[name])

    def read(self, start: int, stop: int) -> Collection:
        """Events `start` to `stop` - 1."""
        return events.read_collection(self.file, self.name, start, stop)


def open_table(file: Any, name: str, point: PointChoice = None) -> Table:
    """The collection of that name, at a point of a scan if the file holds one."""
    return Table(file, reading.chosen(file, [name], point)[name])


def open_named(stack: ExitStack, place: PathLike, default: Sequence[str]) -> Table:
    """FILE:NAME, or FILE for the first of the default names that it has."""
    text = str(place)
    path, _, name = (text, "", "") if Path(text).exists() or ":" not in text else text.rpartition(":")
    file = stack.enter_context(files.open_file(path, "events"))
    return open_table(file, name or next((known for known in default if events.is_collection(file, known)), default[0]))


def check_same_events(a: Table, b: Table) -> None:
    """Fails unless the two files have the same events in the same order, and the same geometry."""
    one, other = a.file.filename, b.file.filename
    hashes = [files.text(table.file.attrs.get("geometry_hash", "")) for table in (a, b)]
    if all(hashes) and hashes[0] != hashes[1]:
        raise Error(f"the geometries differ: {one} has the hash {hashes[0]}, and {other} {hashes[1]}")
    counts = [events.event_count(table.file) for table in (a, b)]
    if counts[0] != counts[1]:
        raise Error(f"the events differ: {one} has {counts[0]}, and {other} has {counts[1]}")
    names = [np.stack([t.file["events"][key][:].astype(np.uint64) for key in ("run", "event")], 1) for t in (a, b)]
    for place in np.flatnonzero((names[0] != names[1]).any(axis=1))[:1]:
        first, second = ("{}:{}".format(*side[place]) for side in names)
        raise Error(f"the events differ at position {place}: {one} has {first}, and {other} has {second}")


def spans(*tables: Table | None) -> Iterator[tuple[int, int]]:
    """Ranges of events that cover tables of the same events, each short enough to hold in memory."""
    present = [table for table in tables if table]
    count = events.event_count(present[0].file)
    rows = sum(int(table.file[table.name]["offsets"][-1]) for table in present)
    step = max(1, _BATCH_ROWS * count // max(rows, count, 1))
    for start in range(0, max(count, 1), step):
        yield start, min(start + step, count)


def cell_indices(table: Table | str, rows: Collection, geometry: Geometry | None) -> Array:
    """The geometry index of each row of cells, members or hits."""
    if "cell" in rows.columns:
        cells = rows.columns["cell"].astype(np.int64)
    elif "id" not in rows.columns:
        cells = rows.places()
    elif geometry is None:
        raise UsageError(f"{table} names cells by their ids, so --geometry is needed")
    else:
        cells = geometry.index(rows.columns["id"], str(table))
    if geometry and cells.size and not 0 <= cells.min() <= cells.max() < len(geometry.cells["id"]):
        raise Error(f"{table} has cell indices up to {cells.max()}, but the geometry has {len(geometry.cells['id'])}")
    return cells


def original_hits(members: Table) -> str:
    """The stored name of the hits that members consist of, as they were before any selection."""
    name = events.references(members.file, members.name).get("hit", "hits")
    return (
        events.references(members.file, name).get(SOURCE_ROW, name)
        if events.is_collection(members.file, name)
        else name
    )


def hit_rows(members: Table, rows: Collection, span: tuple[int, int]) -> Array:
    """For each member, its row in its event's `original_hits`."""
    if members.hits in (None, original_hits(members)):
        return rows.columns["hit"].astype(np.int64)
    selection = Table(members.file, str(members.hits)).read(*span)
    places = reading.referred_rows(rows, "hit", selection, str(members))
    return selection.columns[SOURCE_ROW][places].astype(np.int64)


def eta_phi(table: Table, rows: Collection) -> tuple[Array, Array]:
    """The rows' eta and phi, from their momenta or positions if they have no such columns. Jets give their rapidity."""
    for vector in ("px", "py", "pz"), ("x", "y", "z"):
        if not {"eta", "phi"} <= set(rows.columns) and set(vector) <= set(rows.columns):
            return detector.direction(*(rows.columns[name] for name in vector))
    along = "rapidity" if "rapidity" in rows.columns and "eta" not in rows.columns else "eta"
    table.require([along, "phi"])
    return rows.columns[along].astype(float), rows.columns["phi"].astype(float)


def wrap(phi: Array) -> Array:
    """The same angles, from -pi to pi."""
    wrapped: Array = phi - 2 * np.pi * np.round(phi / (2 * np.pi))
    return wrapped
