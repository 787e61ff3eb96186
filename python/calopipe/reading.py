"""Event files as awkward arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import awkward as ak
import numpy as np

from calopipe import events, files, given, results
from calopipe.errors import Error, missing
from calopipe.events import Batch, Collection
from calopipe.files import PathLike
from calopipe.results import PointChoice
from calopipe.units import Array

MEMBERS = "_members"
NO_ROW = 0xFFFFFFFF


def _records(columns: dict[str, Any], rows: int) -> Any:
    contents = [ak.to_layout(values, regulararray=True) for values in columns.values()]
    return ak.Array(ak.contents.RecordArray(contents, list(columns), length=rows))


def _lists(records: Any, counts: Array) -> Any:
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), records.layout))


def owners(name: str, clusters: Collection, members: Collection) -> Array:
    """For each member, its cluster's row within the batch."""
    local = members.columns["cluster"].astype(np.int64)
    if ((local < 0) | (local >= np.repeat(clusters.counts, members.counts))).any():
        raise Error(f"{name}{MEMBERS}/cluster names a row that its event does not have in {name}")
    rows: Array = local + np.repeat(clusters.starts(), members.counts)
    return rows


def referred_rows(table: Collection, column: str, target: Collection, where: str) -> Array:
    """The rows of `target` within the batch that a column refers to, or -1 where it refers to none."""
    local = table.columns[column].astype(np.int64)
    absent = (local == NO_ROW) | (local == -1)
    if local.ndim != 1 or (~absent & ((local < 0) | (local >= np.repeat(target.counts, table.counts)))).any():
        raise Error(f"{where}/{column} names a row that its event does not have in {table.references[column]}")
    return np.where(absent, -1, local + np.repeat(target.starts(), table.counts))


def _members(name: str, clusters: Collection, members: Collection) -> Any:
    owner = owners(name, clusters, members)
    order = np.argsort(owner, kind="stable")
    columns = {key: values[order] for key, values in members.columns.items() if key != "cluster"}
    return _lists(_records(columns, len(owner)), np.bincount(owner, minlength=int(clusters.counts.sum())))


def to_awkward(batch: Batch) -> Any:
    """A record for each event. A collection is a list of records, and a cluster has its `members`."""
    fields: dict[str, Any] = dict(batch.events)
    tables = batch.collections
    nested = {name + MEMBERS for name in tables} & {name for name in tables if "cluster" in tables[name].columns}
    for name, table in tables.items():
        if name not in nested:
            columns: dict[str, Any] = dict(table.columns)
            if name + MEMBERS in nested:
                columns["members"] = _members(name, table, tables[name + MEMBERS])
            fields[name] = _lists(_records(columns, int(table.counts.sum())), table.counts)
        if table.scalars:
            fields[f"{name}_scalars"] = _records(table.scalars, len(batch))
    marks = {name: table.attributes for name, table in tables.items() if table.attributes}
    return ak.Array(_records(fields, len(batch)), attrs={given.MARKS: marks} if marks else None)


def _family(tables: dict[str, Collection], name: str) -> dict[str, Collection]:
    return {key: table for key, table in tables.items() if key == name or key.startswith(f"{name}_")}


def _followed(batch: Batch, name: str, through: tuple[str, ...] = ()) -> Collection:
    """The table with records in place of its references. One that leads back to a table on the way stays a number."""
    table, through = batch.collections[name], (*through, name)
    columns: dict[str, Any] = dict(table.columns)
    for column, target in table.references.items():
        if column in columns and not any(key in through for key in _family(batch.collections, target)):
            rows = referred_rows(table, column, batch.collections[target], name)
            parts = {key: _followed(batch, key, through) for key in _family(batch.collections, target)}
            records = ak.flatten(to_awkward(Batch(batch.events, parts))[target], axis=1)
            columns[column] = records[ak.mask(rows, rows >= 0) if (rows < 0).any() else rows]
    return replace(table, columns=columns)


def _read_following(file: Any, names: dict[str, str], start: int, stop: int) -> Batch:
    """As events.read_batch, with the references followed."""
    stored = list(names.values())
    for name in stored:  # it grows by what is referred to
        for column, target in events.references(file, name).items():
            if not events.is_collection(file, target):
                raise Error(f'{file.filename}: /{name}/{column} holds rows of "{target}", which the job did not write')
            stored += [key for key in chosen(file, [target]).values() if key not in stored]
    batch = events.read_batch(file, {name: name for name in stored}, start, stop)
    return Batch(batch.events, {key: _followed(batch, name) for key, name in names.items()})


def _absent(file: Any, name: str, number: int | None) -> Error:
    present = results.names_at(events.collection_names(file), number)
    if copies := [stored for stored in present if stored.startswith(f"{name}@")]:
        return Error(f'{file.filename} holds a scan, with "{name}" for each point; choose a point, or {copies[0]}')
    return missing(file.filename, "collection", name, present)


def chosen(file: Any, collections: str | Sequence[str] | None, point: PointChoice = None) -> dict[str, str]:
    """The named collections of an open file with their members, or all of them, as name to stored name."""
    number = results.point_number(file, point)
    names = collections.split() if isinstance(collections, str) else list(collections or [])
    if collections is None:
        offered = list(results.names_at(files.names_in(file), number).items())
    else:
        keys = [key for name in names for key in (name, name + MEMBERS, f"{name}_constituents")]
        offered = [(key, stored) for key in keys for stored in results.stored_names(key, number)]
    found = {key: stored for key, stored in offered if events.is_collection(file, stored)}
    if absent := [name for name in names if name not in found]:
        raise _absent(file, absent[0], number)
    for stored in found.values():
        files.group(file, stored)
    return found


def _steps(
    path: PathLike,
    collections: str | Sequence[str] | None,
    point: PointChoice,
    span: slice,
    step: int | None,
    follow: bool,
) -> Iterator[Any]:
    with files.open_file(path, "events") as file:
        names = chosen(file, collections, point)
        start, stop, _ = span.indices(events.event_count(file))
        stop = max(start, stop)
        batch = _read_following if follow else events.read_batch
        for first in range(start, stop, step) if step else [start]:
            yield to_awkward(batch(file, names, first, min(first + step, stop) if step else stop))


def read(
    path: PathLike,
    collections: str | Sequence[str] | None = None,
    *,
    point: PointChoice = None,
    start: int = 0,
    stop: int | None = None,
    step: int | None = None,
    follow: bool = False,
) -> Any:
    """Events `start` to `stop` - 1 of a file as an awkward array, or with `step` an iterator over arrays that long.

    An event has `run`, `event` and a list for each collection: `events.clusters.members.weight` is
    [event][cluster][member]. A collection's scalars are in the field NAME_scalars. The name of a histogram, in place
    of `collections`, gives that Histogram. `point` picks a point of a scan, by number or as {"section.key": value}.
    With `follow`, a column that holds rows of another collection gives those rows: `clusters.members.hit.energy`.
    """
    if isinstance(collections, str):
        with files.open_file(path, "events") as file:
            point = results.point_number(file, point)
            if histogram := results.find_histogram(file, collections, point):
                return histogram
    if step is not None and step < 1:
        raise Error(f"step is {step}; expected at least 1")
    steps = _steps(path, collections, point, slice(start, stop), step, follow)
    if step:
        return steps
    [whole] = steps
    return whole
