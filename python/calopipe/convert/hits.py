"""Events from tables of hits."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from calopipe.convert import columns, grouping, numerals
from calopipe.convert.columns import Chunk, Column, Table
from calopipe.errors import Error
from calopipe.events import Batch, Collection
from calopipe.units import Array

_OPTIONAL = ["run", "event", "energy", "adc", "time", "gain", "quality", "flags"]
_TIME_TOLERANCE = 0.01  # ns; the best calorimeters resolve about twice this


def _has_numbers(table: Table, column: Column) -> bool:
    rows = next(table.chunks([Column(column.name, column.heading, is_text=True)]))
    values = (rows.rows | rows.entries)[column.name]
    return values.dtype.kind != "U" or not len(values) or any(map(numerals.is_number, values[:1000]))


def _place_beside_ids(table: Table) -> list[Column]:
    """With ids a geometry can give the rest, so what is not plainly a position, a layer or a noise is left out."""
    if not all(columns.has_unit(table, axis) for axis in "xyz"):
        if all(columns.has(table, axis) for axis in "xyz"):
            table.options.report.note("the positions have no unit of length; --unit mm keeps them")
        return []
    found = columns.find(table, ["x", "y", "z"], ["layer", *["noise"] * columns.has_unit(table, "noise")])
    return [column for column in found if column.name != "layer" or _has_numbers(table, column)]


def _is_free(table: Table) -> bool:
    """Whether the hits have only positions. Others have ids, or come in the geometry's order by `--map id=`."""
    by_cell = "id" in table.options.map or columns.has(table, "id")
    return not by_cell and columns.has(table, "x") and columns.has(table, "y")


def _columns(table: Table) -> list[Column]:
    options, placed = table.options, _is_free(table)
    required = ["x", "y"] if placed else [] if "id" in options.map else ["id"]
    found = columns.find(table, required, ["id", *_OPTIONAL, *options.map, *["z", "layer", "noise"] * placed])
    if not {column.name for column in found} & {"energy", "adc"}:
        weight = [heading for heading in table.headings if placed and columns.closeness(heading, "weight") == 2]
        if len(weight) != 1 or "energy" in options.map:
            raise columns.require(table, "energy")
        found.append(columns.column(table, "energy", weight[0]))  # CLUE's word for it
    if " " in table.attributes.get("collections", ""):
        found += columns.find(table, [], ["collection"])
    by_name = {column.name: column for column in found + ([] if placed else _place_beside_ids(table))}
    first = ["run", "event", "id", "energy", "x", "y", "z", "layer"] * ("x" in by_name and "y" in by_name)
    return [by_name[name] for name in dict.fromkeys([*first, *by_name]) if name in by_name]


def _listed_events(chunks: Iterable[Chunk], table: Table) -> Iterator[Batch]:
    """Events from a table whose entries are events."""
    first = 0
    for chunk in chunks:
        assert chunk.counts is not None
        for name in ("run", "event"):
            if name in chunk.rows:
                raise Error(f"{table.path}: an entry is an event, so its {name} must be one number")
        for name in ("id", "energy", "adc", "time"):
            if name in chunk.entries:
                raise Error(
                    f"{table.path}: an entry is an event, so its {name} must be a list with a value for each hit; "
                    f"name that with --map {name}=NAME, or leave it out with --map {name}="
                )
        numbers = np.arange(first, first + len(chunk.counts), dtype=np.uint64)
        identity: dict[str, Array] = {"run": np.zeros(len(numbers), np.uint32), "event": numbers}
        yield Batch(identity | chunk.entries, {"hits": Collection(chunk.counts, chunk.rows)})
        first += len(numbers)


def _as_one_event(chunks: Iterable[Chunk], number: int) -> Iterator[Chunk]:
    for chunk in chunks:
        yield Chunk(chunk.rows | {"event": np.full(len(next(iter(chunk.rows.values()))), number, np.uint64)})


def _settle_times(batch: Batch, table: Table) -> None:
    """Hits keep their times in 32 bits, which hold a late hit well enough, but not a whole event on a running clock."""
    hits, choice = batch.collections["hits"], table.options.times
    times = hits.columns.get("time")
    if times is None or choice == "round" or (times.dtype == np.float32 and choice is None):
        return
    usable = np.isfinite(times) & (times != 0)  # 0 often stands for a hit without a time
    if choice == "relative":
        origin = np.full(len(batch), np.inf)
        np.minimum.at(origin, hits.events()[usable], times[usable])
        origin = batch.events["time_origin"] = np.where(np.isfinite(origin), origin, 0)
        if (coarse := np.abs(np.spacing(origin)) > 2 * _TIME_TOLERANCE).any():
            raise Error(
                f"{table.path}: the time {origin[coarse][0]:g} ns is too large even for 64 bits; subtract first"
            )
        hits.columns["time"] = np.where(usable, times - np.repeat(origin, hits.counts), times)
        return
    with np.errstate(over="ignore", invalid="ignore"):
        lost = usable & (np.abs(times - times.astype(np.float32)) > _TIME_TOLERANCE)
    if not lost.any():
        return
    event = hits.events()
    late = usable & (np.abs(times) > _TIME_TOLERANCE * 2**24)
    mostly_late = 2 * np.bincount(event[late], minlength=len(batch)) > np.bincount(event[usable], minlength=len(batch))
    if (lost := lost & mostly_late[event]).any():
        row = int(np.argmax(lost))
        raise Error(
            f"{table.path}: in event {batch.events['event'][event[row]]}, the time {times[row]} ns would be rounded to "
            f"{times[row].astype(np.float32):.1f}; add --times relative to count from each event's first hit, "
            "--times round to allow it, or --map time= to leave the times out"
        )


def read_events(table: Table, number: int = 0) -> Iterator[Batch]:
    """The events in a table of hits. A table that is a single event gets this number."""
    found = _columns(table)
    names = {column.name for column in found}
    chunks = table.chunks(found)
    first = next(chunks)
    chunks = itertools.chain([first], chunks)
    # A table without ids may lack z and the event, as CLUE's do, if no column is left over that could be one of them.
    free = _is_free(table)
    complete = free and not columns.unused(table, found)
    if free and "z" not in names and not complete and "z" not in table.options.map:
        raise Error(f"{columns.require(table, 'z')}, or add --map z= if the hits have none")
    if first.counts is None and "event" not in names:
        if not complete and "event" not in table.options.map:
            raise Error(f"{columns.require(table, 'event')}, or add --map event= if the file is one event")
        table.options.report.note("there is no column of event numbers, so each file is one event")
        chunks = _as_one_event(chunks, number)
    columns.note_unused(table, found)
    for batch in (grouping.events if first.counts is None else _listed_events)(chunks, table):
        hits = batch.collections["hits"]
        if free and (lacking := [name for name in ("x", "y", "z", "layer") if name in batch.events]):
            raise Error(
                f"{table.path}: an entry is an event, so its {lacking[0]} must be a list with a value for each hit"
            )
        if free and "z" not in names:
            table.options.report.note("there is no column z, so z is 0")
            hits.columns["z"] = np.zeros(hits.counts.sum(), np.float32)
        hits.units = {column.name: column.unit for column in found}
        hits.attributes = table.attributes
        _settle_times(batch, table)
        yield batch
