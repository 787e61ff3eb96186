"""Event files, read and written a batch at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calopipe import files, units, writing
from calopipe.detector import read_geometry
from calopipe.errors import Error, missing
from calopipe.files import PathLike
from calopipe.units import Array
from calopipe.writing import Output

_CHUNK_ROWS = 1 << 15
_RESERVED = {"events", "provenance", "results", "skipped"}
# A table with one of these columns, or with "hits" in its name, is a standard one, whose measures must be in our units.
_MARKS = {"id", "cell", "seed_cell", "seed_hit", "pdg"}
_MEASURES = {"energy", "et", "px", "py", "pz", "noise", "time", "x", "y", "z", "phi"}


@dataclass
class Collection:
    """One collection over a batch: each event's number of rows, the columns end to end, and per-event scalars."""

    counts: Array
    columns: dict[str, Array]
    scalars: dict[str, Array] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # by column, where it is not the standard one of its name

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
        result.collections[name] = Collection(table.counts, columns, scalars, table.units)
    return result


def _datasets(batch: Batch) -> dict[str, Array]:
    """The batch as dataset path to values. Offsets are still counts."""
    found = {f"events/{name}": values for name, values in batch.events.items()}
    for name, table in batch.collections.items():
        found[f"{name}/offsets"] = table.counts.astype(np.uint64)
        found |= {f"{name}/{column}": values for column, values in table.columns.items()}
        found |= {f"{name}/scalars/{column}": values for column, values in table.scalars.items()}
    return found


def _start_dataset(file: Any, path: str, first: Array, batch: Batch) -> Any:
    shape = first.shape[1:]
    chunk = max(1, _CHUNK_ROWS // int(np.prod(shape)))
    packing = {"chunks": (chunk, *shape), "compression": "gzip", "compression_opts": 1, "shuffle": True}
    dataset = file.create_dataset(path, (0, *shape), first.dtype, maxshape=(None, *shape), **packing)
    group, name = path.split("/", 1)
    if name == "offsets":
        _append(dataset, np.zeros(1, np.uint64))
    elif group != "events" and (unit := batch.collections[group].unit(name)):
        dataset.attrs["unit"] = unit
    return dataset


def _append(dataset: Any, values: Array) -> None:
    if len(values):
        dataset.resize(len(dataset) + len(values), axis=0)
        dataset[-len(values) :] = values


def write_batches(output: Output, batches: Iterable[Batch], attributes: Mapping[str, str] | None = None) -> None:
    """Writes an event file from batches that all have the columns of the first."""
    with writing.create(output) as file:
        datasets: dict[str, Any] = {}
        for batch in batches:
            columns = _datasets(typed(batch, output.path))
            datasets = datasets or {name: _start_dataset(file, name, columns[name], batch) for name in columns}
            for name, values in columns.items():
                dataset = datasets[name]
                if name.endswith("/offsets"):
                    values = dataset[-1] + np.cumsum(values)
                _append(dataset, units.cast(values, dataset.dtype, f"{output}: {name}"))
        file.attrs.update(attributes or {})


def _collection(name: str, given: Mapping[str, Any]) -> Collection:
    if not isinstance(given, Mapping):
        raise Error(f"{name}= is a collection, so it must map the names of columns to arrays")
    columns = {k: units.cast(v, units.TYPES.get(k), f"{name}/{k}") for k, v in given.items() if k != "scalars"}
    scalars = {k: units.cast(v, None, f"{name}/scalars/{k}") for k, v in given.get("scalars", {}).items()}
    if "offsets" in columns:
        offsets = units.cast(columns.pop("offsets"), np.int64, f"{name}/offsets")
        if offsets.ndim != 1 or not offsets.size or offsets[0] != 0 or (np.diff(offsets) < 0).any():
            raise Error(f"{name}/offsets must start at 0 and never fall")
        return Collection(np.diff(offsets), columns, scalars)
    shapes = {values.shape[:2] for values in columns.values()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 2:
        raise Error(f'{name} needs "offsets", or columns that all have the shape [events, rows]')
    flat = {key: values.reshape(shape[0] * shape[1], *values.shape[2:]) for key, values in columns.items()}
    return Collection(np.full(shape[0], shape[1]), flat, scalars)


def write_events(
    path: PathLike,
    *,
    run: ArrayLike = 0,
    event: ArrayLike | None = None,
    per_event: Mapping[str, ArrayLike] | None = None,
    geometry: PathLike | None = None,
    force: bool = False,
    **collections: Mapping[str, Any],
) -> None:
    """Writes an event file, as in `write_events("a.h5", hits={"offsets": o, "id": i, "energy": e})`.

    A collection maps names to columns. It has "offsets" [events + 1], or else every column has the shape
    [events, rows], as in full readout. Under "scalars" it may map names to values of which each event has one.
    `event` counts from 0 unless it is given. `per_event` holds weights and the like. With `geometry`, the file
    carries that geometry's hashes. `force` replaces a file that this function did not write.
    """
    tables = {name: _collection(name, given) for name, given in collections.items()}
    if event is None:
        event = np.arange(len(next(iter(tables.values())).counts) if tables else 0)
    numbers = np.atleast_1d(units.cast(event, np.uint64, "event"))
    runs = units.cast(run, np.uint32, "run")
    events = {"run": runs if runs.ndim else np.full(len(numbers), runs), "event": numbers}
    for name, values in (per_event or {}).items():
        if name in events or name in tables:
            raise Error(f'per_event has "{name}", which is an argument of its own')
        events[name] = units.cast(values, None, f"events/{name}")
    output = Output(Path(path), "events", "calopipe.write_events", force)
    write_batches(output, [Batch(events, tables)], read_geometry(geometry).attributes() if geometry else {})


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
    )


def read_batch(file: Any, names: Mapping[str, str], start: int, stop: int) -> Batch:
    """Events `start` to `stop` - 1 of an open event file. `names` gives each collection's stored name."""
    events = _per_event(files.group(file, "events"), event_count(file), start, stop)
    identity = {name: events[name] for name in ("run", "event")}
    return Batch(identity | events, {name: read_collection(file, names[name], start, stop) for name in names})
