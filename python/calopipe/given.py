"""Events in the forms in which callers have them, brought to one: columns end to end, with offsets."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from calopipe import foreign, units
from calopipe.errors import Error
from calopipe.foreign import HOST, Place
from calopipe.units import Array

_TYPES = {name: np.dtype(dtype) for name, dtype in units.TYPES.items()}
_HIT_TYPES = _TYPES | dict.fromkeys(["layer", "adc"], np.dtype(np.int32))
MARKS = "calopipe"  # under this key, the `attrs` of what `read` returns have each table's attributes
_IDENTITY = ("run", "event")
# A list of records within a record is a table of its own, whose column of this name holds the owner's row.
_OWNERS = {"members": "cluster", "constituents": "jet"}


@dataclass(slots=True)
class Table:
    """One table of some events. Its arrays are contiguous, and standard columns have their standard types."""

    offsets: Array  # int64 [events + 1], on the host
    columns: dict[str, Any]
    scalars: dict[str, Any] = field(default_factory=dict)
    place: Place = HOST
    units: dict[str, str] = field(default_factory=dict)  # by column, where that is not the standard one
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Events:
    """Tables by name, and the values of which each event has one: `run` and `event` if they were given, and others."""

    count: int
    tables: dict[str, Table]
    values: dict[str, Array]


def _types(table: str) -> dict[str, np.dtype[Any]]:
    return _HIT_TYPES if table == "hits" else _TYPES


def _is(given: object, module: str, *kinds: str) -> bool:
    """isinstance, for a library that is loaded only if the caller uses it."""
    library = sys.modules.get(module)
    return library is not None and isinstance(given, tuple(getattr(library, kind) for kind in kinds))


def _awkward(given: Any) -> Any:
    """`given` as an awkward array if it is one, or Arrow's, or a list of arrays; and otherwise None."""
    from_arrow = _is(given, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")
    listed = isinstance(given, list | tuple) and len(given) > 0 and np.ndim(given[0]) > 0
    if listed and len({len(item) for item in given}) > 1:
        import awkward as ak

        rows = [np.asarray(foreign.to_host(item)) for item in given]
        return ak.unflatten(np.concatenate([row for row in rows if len(row)]), [len(row) for row in rows])
    if from_arrow:
        import awkward as ak

        return ak.from_arrow(given)
    if _is(given, "awkward", "Record"):
        return sys.modules["awkward"].Array(given.layout.array[given.layout.at : given.layout.at + 1])
    return given if _is(given, "awkward", "Array") else None


def loaded(dataset: Any, name: str) -> Any:
    """A dataset of h5py as that column, in calopipe's units. Anything else stays as it is."""
    if not _is(dataset, "h5py", "Dataset"):
        return dataset
    from calopipe import files

    files.require_readable(dataset)
    if name in units.UNITS:
        files.require_unit(dataset, units.UNITS[name])
    return files.load(dataset)


@cache
def _numbers_events(name: str) -> bool:
    """Whether a column of this name would hold the numbers of events. `entry` is uproot's word."""
    if name in _HIT_TYPES and name != "event":
        return False
    from calopipe.convert.columns import closeness

    return name == "entry" or closeness(name, "event") > 0


def check_letter_case(table: str, names: list[str]) -> None:
    """A job would take the hits as if they lacked a column such as `Time`."""
    for name in names if table == "hits" else []:
        if name.lower() in ("time", "gain", "quality", "flags") and name.lower() not in names:
            raise Error(f'hits/{name} is not the standard column "{name.lower()}", since letter case counts; rename it')


def _numbers(array: Any, where: str) -> Array:
    """An awkward array of numbers, or of lists of one length, as NumPy's."""
    ak = sys.modules["awkward"]
    try:
        values: Array = ak.to_numpy(array)
    except (ValueError, TypeError):
        raise Error(f"{where} has the type {array.type}; expected numbers") from None
    return values


def _flatten(lists: Any, where: str) -> tuple[Array, Any]:
    """The lengths of lists, and their items end to end."""
    ak = sys.modules["awkward"]
    return units.cast(_numbers(ak.num(lists, axis=1), where), np.int64, where), ak.flatten(lists, axis=1)


def _offsets(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def _column(values: Any, dtype: np.dtype[Any] | None, where: str, places: dict[Place, str]) -> Any:
    """A column as a contiguous array of a type that the engine has. Notes its place."""
    place = foreign.place_of(values)
    places.setdefault(place, where)
    if place.gpu is not None:
        return foreign.cast(values, dtype, place, where)
    array = units.cast(foreign.to_host(values), dtype, where)
    plain = np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("=")
    return np.asarray(array, plain, order="C")


def _note(values: dict[str, Array], name: str, found: Any, where: str) -> None:
    found = _column(foreign.to_host(found), _TYPES[name] if name in _IDENTITY else None, where, {})
    if not np.array_equal(values.setdefault(name, found), found, equal_nan=True):
        raise Error(f'the tables differ in their column "{name}"; expected the same events in each')


def _group(name: str, columns: dict[str, Any], values: dict[str, Array]) -> Array:
    """The offsets of a table that has a row for each hit and the column `event`, which it takes out."""
    keys = {key: foreign.to_host(columns.pop(key)) for key in _IDENTITY if key in columns}
    rows = len(keys["event"])
    if any(column.shape != (rows,) for column in keys.values()):
        raise Error(f"{name}/run and {name}/event must have one number for each row")
    changes = np.any([column[1:] != column[:-1] for column in keys.values()], axis=0)
    starts = np.flatnonzero(np.r_[rows > 0, changes])
    firsts = np.stack([column[starts].astype(np.uint64) for column in keys.values()], axis=1)
    distinct, times = np.unique(firsts, axis=0, return_counts=True)
    if (times > 1).any():
        raise Error(f"the rows of event {distinct[times > 1][0, -1]} are not together in {name}; sort them by event")
    for key, column in keys.items():
        _note(values, key, column[starts], f"{name}/{key}")
    return np.append(starts, rows)


def _ungrid(name: str, columns: dict[str, Any], place: Place) -> Array:
    """Flattens the columns of a table that has no offsets, and returns those. The shape is that of `energy`, or else
    of the first standard column: [rows] is one event, and [events, ...] a grid of cells for each."""
    standard = [key for key in ("energy", "adc", *columns) if key in columns and key in _HIT_TYPES]
    shape = (
        columns[standard[0]].shape if standard else min((v.shape[:2] for v in columns.values()), key=len, default=())
    )
    if not (shape := tuple(shape)):
        raise Error(f'{name} needs "offsets", or columns of the shape [rows] or [events, rows]')
    if len(shape) == 1:
        for key in filter(_numbers_events, columns):
            if len(np.unique(foreign.to_host(columns[key]))) > 1:
                raise Error(
                    f'{name}/{key} seems to number events, which would be overlaid; rename it "event" or drop it'
                )
        return np.array([0, shape[0]])
    for key, column in columns.items():
        if tuple(column.shape[: len(shape)]) != shape:
            if column.ndim > len(shape) or any(n not in (1, m) for n, m in zip(column.shape[::-1], shape[::-1])):  # noqa: B905
                raise Error(f"{name}/{key} has the shape {tuple(column.shape)}; expected {shape} or {shape[1:]}")
            column = (np if place.gpu is None else foreign.namespace(place)).broadcast_to(column, shape)
        flat = column.reshape(math.prod(shape), *column.shape[len(shape) :])
        columns[key] = _column(flat, None, f"{name}/{key}", {})
    return np.arange(shape[0] + 1) * math.prod(shape[1:])


def _checked_offsets(given: Any, name: str) -> Array:
    plain = type(given) is np.ndarray and given.dtype == np.int64  # a copy, as a result may need them later
    offsets = np.array(given if plain else units.cast(foreign.to_host(given), np.int64, f"{name}/offsets"))
    if offsets.ndim != 1 or not offsets.size or offsets[0] != 0:
        raise Error(f"{name}/offsets must start at 0 and never fall")
    if offsets[1] < 0 if len(offsets) == 2 else (offsets[1:] < offsets[:-1]).any():
        raise Error(f"{name}/offsets must start at 0 and never fall")
    return offsets


def _add_columns(events: Events, name: str, given: Mapping[str, Any]) -> None:
    """Adds a table from a mapping of names to columns."""
    columns, lists = {}, {}
    places: dict[Place, str] = {}
    for key, column in given.items():
        dtype = _types(name).get(key)
        if type(column) is np.ndarray and column.dtype is dtype and column.flags.c_contiguous:
            columns[key], places[HOST] = column, name
        elif key not in ("offsets", "scalars"):
            column = loaded(column, key)
            array = _awkward(column)
            if array is not None and array.ndim > 1 and "offsets" not in given:
                lists[key] = array
            else:
                column = column if array is None else _numbers(array, f"{name}/{key}")
                columns[key] = _column(column, dtype, f"{name}/{key}", places)
    scalars = {key: _column(v, None, f"{name}/scalars/{key}", places) for key, v in given.get("scalars", {}).items()}
    place = foreign.one_place(places)
    if lists:
        offsets, columns = _unlist(events, name, lists, columns, scalars)
    elif "offsets" in given:
        offsets = _checked_offsets(given["offsets"], name)
    elif "event" in columns and columns["event"].ndim == 1:
        offsets = _group(name, columns, events.values)
    else:
        offsets = _ungrid(name, columns, place)
    events.tables[name] = Table(offsets, columns, scalars, place)


def _unlist(
    events: Events, name: str, lists: dict[str, Any], flat: dict[str, Any], scalars: dict[str, Any]
) -> tuple[Array, dict[str, Any]]:
    """The offsets and columns of a table whose columns have a list for each event. Those beside them are scalars."""
    columns: dict[str, Any] = {}
    counts = _flatten(next(iter(lists.values())), name)[0]
    for key, array in lists.items():
        own, items = _flatten(array, f"{name}/{key}")
        if not np.array_equal(own, counts):
            raise Error(f"{name}/{key} and {name}/{next(iter(lists))} differ in the lengths of their lists")
        if key in _OWNERS and items.fields:
            _add_part(events, f"{name}_{key}", _OWNERS[key], _offsets(counts), items)
        else:
            columns[key] = _column(_numbers(items, f"{name}/{key}"), _types(name).get(key), f"{name}/{key}", {})
    for key, column in flat.items():
        if key in _IDENTITY:
            _note(events.values, key, column, f"{name}/{key}")
        else:
            scalars[key] = column
    return _offsets(counts), columns


def _add_part(events: Events, name: str, owner: str, owner_offsets: Array, lists: Any) -> None:
    counts, items = _flatten(lists, name)
    rows = np.arange(len(counts)) - np.repeat(owner_offsets[:-1], np.diff(owner_offsets))
    columns = {owner: np.repeat(rows, counts).astype(np.uint32)} | {key: items[key] for key in items.fields}
    _add_columns(events, name, {"offsets": _offsets(counts)[owner_offsets]} | columns)


def _as_columns(given: Any) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    if (array := _awkward(given)) is not None and array.fields:
        return {key: array[key] for key in array.fields}
    if _is(given, "pandas", "DataFrame"):
        levels = [key for key in given.index.names if key == "run" or _numbers_events(str(key))]
        index = {key: given.index.get_level_values(key).to_numpy() for key in levels}
        return index | {str(key): given[key].to_numpy() for key in given.columns}
    if isinstance(given, np.ndarray) and given.dtype.names:
        return {key: given[key] for key in given.dtype.names}
    return {"energy": given}


def _split(whole: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The collections and the per-event values of what `read` gives. Anything else is one table of hits."""
    array = None if isinstance(whole, Mapping) else _awkward(whole)
    if array is None or array.ndim > 1 or not any(array[key].fields for key in array.fields):
        return {"hits": whole}, {}
    tables = {key: dict(_as_columns(array[key])) for key in array.fields if array[key].fields and array[key].ndim > 1}
    values = {}
    for key in (key for key in array.fields if key not in tables):
        if (owner := key.removesuffix("_scalars")) != key and array[key].fields:
            scalars = {name: _numbers(array[key][name], f"{key}/{name}") for name in array[key].fields}
            tables.setdefault(owner, {"offsets": np.zeros(len(array) + 1, np.int64)})["scalars"] = scalars
        else:
            values[key] = _numbers(array[key], key)
    return tables, values


def _check_shapes(name: str, table: Table, count: int) -> None:
    if len(table.offsets) != count + 1:
        raise Error(f"{name} has {len(table.offsets) - 1} events; expected {count}")
    for columns, rows in (table.columns, int(table.offsets[-1])), (table.scalars, count):
        for key, column in columns.items():
            shape = column.shape
            if shape != (rows,) and (len(shape) != 2 or shape[0] != rows or not shape[1]):
                raise Error(f"{name}/{key} has the shape {tuple(shape)}; expected {rows} rows")


def gather(
    whole: Any,
    collections: Mapping[str, Any],
    run: Any,
    event: Any,
    per_event: Mapping[str, Any] | None,
    simulated: bool = False,
) -> Events:
    """The arguments of `write_events` and `Job.run` as checked tables."""
    events = Events(0, {}, {})
    values: dict[str, Any] = {}
    explicit = collections
    if whole is not None:
        tables, values = _split(whole)
        collections = {**tables, **collections}
    for name, table in collections.items():
        _add_columns(events, name, _as_columns(table))
        if _is(origin := table if name in explicit else whole, "awkward", "Array", "Record"):
            events.tables[name].attributes |= origin.attrs.get(MARKS, {}).get(name, {})
        elif _is(origin, "h5py", "Group"):
            from calopipe.events import attributes_of

            events.tables[name].attributes |= attributes_of(origin.file, origin.name)
    if simulated and "hits" in events.tables:
        events.tables["hits"].attributes["deposits"] = "simulated"
    for name, column in (per_event or {}).items():
        if name in _IDENTITY or name in events.tables:
            raise Error(f'per_event has "{name}", which is an argument of its own')
        values[name] = column
    for name, column in ("run", run), ("event", event):
        if column is not None:
            values[name] = column
    for name, column in values.items():
        events.values.pop(name, None)
        _note(events.values, name, column, name if name in _IDENTITY else f"events/{name}")
    if "event" in events.values:
        events.values["event"] = np.atleast_1d(events.values["event"])
        events.count = len(events.values["event"])
    elif events.tables:
        events.count = len(next(iter(events.tables.values())).offsets) - 1
    if "run" in events.values and not events.values["run"].ndim:
        events.values["run"] = np.full(events.count, events.values["run"])
    if events.values:
        if any(events.values[name].ndim != 1 for name in _IDENTITY if name in events.values):
            raise Error("run and event must have one number for each event")
        _check_shapes("events", Table(np.zeros(events.count + 1), {}, events.values), events.count)
    for name, table in events.tables.items():
        _check_shapes(name, table, events.count)
    return events
