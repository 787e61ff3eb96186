"""Event files, read and written a batch at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calopipe import files, foreign, given, units, writing
from calopipe.detector import read_geometry
from calopipe.errors import Error, missing
from calopipe.files import PathLike
from calopipe.units import Array
from calopipe.writing import Output

_CHUNK_NUMBERS = 1 << 8, 1 << 16  # the least and the most
ATTRIBUTES = ("deposits", "sampling_fraction", "collections")  # of a table; docs/file-formats.md describes them
_RESERVED = {"events", "provenance", "results", "skipped"}
# A table with one of these columns, or with "hits" in its name, is a standard one, whose measures must be in our units.
_MARKS = {"id", "cell", "seed_cell", "seed_hit", "pdg", "et", "px"}
_MEASURES = {"energy", "et", "px", "py", "pz", "noise", "time", "x", "y", "z", "phi"}


@dataclass
class Collection:
    """One collection over a batch: each event's number of rows, the columns end to end, and per-event scalars."""

    counts: Array
    columns: dict[str, Array]
    scalars: dict[str, Array] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # by column, where it is not the standard one of its name
    attributes: dict[str, str] = field(default_factory=dict)  # such as {"deposits": "simulated"}
    references: dict[str, str] = field(default_factory=dict)  # by column, the collection whose rows it holds

    def unit(self, column: str) -> str:
        """A column's unit; empty if it has none."""
        return self.units.get(column, units.UNITS.get(column, ""))

    def events(self) -> Array:
        """For each row, its event's place in the batch."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def starts(self) -> Array:
        """Each event's first row."""
        first: Array = np.cumsum(self.counts) - self.counts
        return first

    def offsets(self) -> Array:
        """Each event's first row, and then the number of rows."""
        return np.concatenate([[0], np.cumsum(self.counts)]).astype(np.uint64)

    def places(self) -> Array:
        """For each row, its place in its event."""
        places: Array = np.arange(self.counts.sum()) - np.repeat(self.starts(), self.counts)
        return places


@dataclass
class Batch:
    """Consecutive events. `events` has `run`, `event` and any other values of which each event has one."""

    events: dict[str, Array]
    collections: dict[str, Collection]

    def __len__(self) -> int:
        return len(self.events["event"])


def _checked(columns: Mapping[str, Array], rows: int, types: Mapping[str, Any], group: str) -> dict[str, Array]:
    checked = {name: units.cast(values, types.get(name), f"{group}/{name}") for name, values in columns.items()}
    for name, values in checked.items():
        if "/" in name or name in ("", ".", "offsets", "scalars"):
            raise Error(f'{group}: "{name}" cannot be the name of a column')
        if values.ndim not in (1, 2) or len(values) != rows or 0 in values.shape[1:]:
            raise Error(f"{group}/{name} has the shape {values.shape}; expected {rows} rows")
    return checked


def typed(batch: Batch, where: PathLike) -> Batch:
    """The batch, checked and in the types of the file format."""
    identity = {name: units.TYPES[name] for name in ("run", "event")}
    result = Batch(_checked(batch.events, len(batch), identity, f"{where}: events"), {})
    for name, table in batch.collections.items():
        if name in _RESERVED or not name or "/" in name:
            raise Error(f'{where}: "{name}" cannot be the name of a collection')
        if len(table.counts) != len(batch):
            raise Error(f"{where}: {name} has {len(table.counts)} events; expected {len(batch)}")
        columns = _checked(table.columns, int(table.counts.sum()), units.TYPES, f"{where}: {name}")
        scalars = _checked(table.scalars, len(batch), {}, f"{where}: {name}/scalars")
        result.collections[name] = replace(table, columns=columns, scalars=scalars)
    return result


class _Growing:
    """A dataset that is written in whole chunks, since HDF5 would otherwise read and write each several times."""

    def __init__(self, file: Any, path: str, first: Array, compress: bool) -> None:
        rows = max(1, int(np.clip(first.size, *_CHUNK_NUMBERS) // np.prod(first.shape[1:])))
        self._chunk = np.zeros((rows, *first.shape[1:]), first.dtype)
        self._compress, self._written, self._waiting = compress, 0, 0
        packing = {"compression": "gzip", "compression_opts": 1, "shuffle": True} if compress else {}
        shapes = {"shape": (0, *first.shape[1:]), "maxshape": (None, *first.shape[1:]), "chunks": self._chunk.shape}
        self._dataset = file.create_dataset(path, dtype=first.dtype, **shapes, **packing)

    def add(self, values: Array, where: str) -> None:
        if values.dtype != self._chunk.dtype:
            values = units.cast(values, self._chunk.dtype, where)
        while len(values):
            count = min(len(values), len(self._chunk) - self._waiting)
            self._chunk[self._waiting : self._waiting + count], values = values[:count], values[count:]
            self._waiting += count
            if self._waiting == len(self._chunk):
                self.flush()

    def flush(self) -> None:
        start, self._written, self._waiting = self._written, self._written + self._waiting, 0
        if self._written > start:
            self._dataset.id.set_extent((self._written, *self._chunk.shape[1:]))
            if self._compress:
                self._dataset[start:] = self._chunk[: self._written - start]
            else:  # h5py's indexing takes longer than the writing
                self._dataset.id.write_direct_chunk((start, *[0] * (self._chunk.ndim - 1)), self._chunk)


def _describe(group: Any, table: Collection) -> None:
    group.attrs.update(table.attributes)
    for column in table.columns:
        if unit := table.unit(column):
            group[column].attrs["unit"] = unit
        if column in table.references:
            group[column].attrs["refers_to"] = table.references[column]


def write_batches(
    output: Output, batches: Iterable[Batch], attributes: Mapping[str, str] | None = None, compress: bool = True
) -> None:
    """Writes an event file from at least one batch. All are `typed`, and have the columns of the first."""
    with writing.create(output) as file:
        datasets: dict[str, _Growing] = {}
        rows: dict[str, int] = {}
        for batch in batches:
            columns = {f"events/{name}": values for name, values in batch.events.items()}
            for name, table in batch.collections.items():
                offsets = table.offsets() + np.uint64(rows.get(name, 0))
                columns[f"{name}/offsets"], rows[name] = offsets[name in rows :], int(offsets[-1])
                columns |= {f"{name}/{column}": values for column, values in table.columns.items()}
                columns |= {f"{name}/scalars/{column}": values for column, values in table.scalars.items()}
            if not datasets:
                datasets = {path: _Growing(file, path, values, compress) for path, values in columns.items()}
                for name, table in batch.collections.items():
                    _describe(file[name], table)
            for path, values in columns.items():
                datasets[path].add(values, f"{output}: {path}")
        for dataset in datasets.values():
            dataset.flush()
        file.attrs.update(attributes or {})


def _usual_references(name: str, columns: Iterable[str]) -> dict[str, str]:
    """What the standard columns refer to, unless a file says otherwise."""
    standard = "hit" if name.endswith("_members") else "seed_hit"
    return {standard: "hits"} if standard in columns else {}


def references(file: Any, name: str) -> dict[str, str]:
    """For the columns of a collection of an open file that hold rows of another, that one's stored name."""
    datasets = files.columns(files.group(file, name))
    stated = {key: files.text(data.attrs["refers_to"]) for key, data in datasets.items() if "refers_to" in data.attrs}
    return _usual_references(name, datasets) | stated


def attributes_of(file: Any, name: str) -> dict[str, str]:
    """The attributes of a collection of an open file."""
    return {key: files.text(file[name].attrs[key]) for key in ATTRIBUTES if key in file[name].attrs}


def write_events(
    path: PathLike,
    events: Any = None,
    *,
    run: ArrayLike | None = None,
    event: ArrayLike | None = None,
    per_event: Mapping[str, ArrayLike] | None = None,
    geometry: PathLike | None = None,
    simulated: bool = False,
    force: bool = False,
    **collections: Any,
) -> None:
    """Writes an event file, as in `write_events("a.h5", hits={"offsets": o, "id": i, "energy": e})`.

    A collection maps names to columns. It has "offsets" [events + 1]; or its columns have the shape [events, rows], as
    in full readout, or [rows] for one event. Under "scalars" it may map names to values of which each event has one.
    It may also be an awkward array or an Arrow table, and `events` may be all that `read` returns. `run` is 0 and
    `event` counts from 0 unless they are given. `per_event` holds weights and the like. With `geometry`, the file
    carries that geometry's hashes. `simulated` marks the hits as simulated deposits, which need a sampling fraction.
    `force` replaces a file that this function did not write.
    """
    found = given.gather(events, collections, run, event, per_event, simulated)
    batch = Batch({"run": np.zeros(found.count, np.uint32), "event": np.arange(found.count), **found.values}, {})
    for name, table in found.tables.items():
        columns, scalars = ({k: foreign.to_host(v) for k, v in part.items()} for part in (table.columns, table.scalars))
        own = batch.collections[name] = Collection(np.diff(table.offsets), columns, scalars)
        own.references = _usual_references(name, columns)
        own.attributes = table.attributes
    output = Output(Path(path), "events", "calopipe.write_events", force)
    write_batches(output, [typed(batch, path)], read_geometry(geometry).attributes() if geometry else {})


def is_collection(file: Any, name: str) -> bool:
    """Whether an open event file has a collection of that stored name."""
    return "/" not in name and files.has_group(file, name) and "offsets" in file[name]


def collection_names(file: Any) -> list[str]:
    """The collections of an open event file."""
    return [name for name in files.names_in(file) if is_collection(file, name)]


def event_count(file: Any) -> int:
    """The number of events in an open event file."""
    files.require(file, "events/run", "events/event")
    return len(file["events/event"])


def _per_event(group: Any, count: int, start: int, stop: int) -> dict[str, Array]:
    for dataset in files.columns(group).values():
        if dataset.shape[:1] != (count,):
            raise Error(f"{group.file.filename}: {dataset.name} has the shape {dataset.shape}; expected a row an event")
    return {name: files.load(dataset, slice(start, stop)) for name, dataset in files.columns(group).items()}


def read_collection(file: Any, name: str, start: int, stop: int) -> Collection:
    """Events `start` to `stop` - 1 of one collection of an open event file."""
    if not is_collection(file, name):
        raise missing(file.filename, "collection", name, collection_names(file))
    datasets = files.columns(files.group(file, name))
    if "offsets" not in datasets:
        raise Error(f"{file.filename}: /{name}/offsets must be a list of numbers")
    stored = datasets.pop("offsets")
    offsets = stored[start : stop + 1].astype(np.int64)
    if len(stored) != event_count(file) + 1 or offsets[0] < 0 or (np.diff(offsets) < 0).any():
        raise Error(f"{file.filename}: /{name}/offsets must have one row more than there are events, and never fall")
    rows = max(int(stored[-1]), int(offsets[-1]))
    for key, dataset in datasets.items():
        if key in _MEASURES and ("hits" in name or _MARKS & set(datasets)):
            files.require_unit(dataset, units.UNITS[key])
        if dataset.shape[:1] != (rows,):
            raise Error(f"{file.filename}: {dataset.name} has the shape {dataset.shape}, but the offsets reach {rows}")
    return Collection(
        np.diff(offsets),
        {key: files.load(dataset, slice(offsets[0], offsets[-1])) for key, dataset in datasets.items()},
        _per_event(file[name].get("scalars", {}), event_count(file), start, stop),
        {key: unit for key, dataset in datasets.items() if (unit := files.unit_of(dataset))},
        attributes_of(file, name),
        references(file, name),
    )


def read_batch(file: Any, names: Mapping[str, str], start: int, stop: int) -> Batch:
    """Events `start` to `stop` - 1 of an open event file. `names` gives each collection's stored name."""
    events = _per_event(files.group(file, "events"), event_count(file), start, stop)
    identity = {name: events[name] for name in ("run", "event")}
    return Batch(identity | events, {name: read_collection(file, names[name], start, stop) for name in names})
