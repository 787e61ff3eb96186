"""Events from tables of hits, and the rule for a cell that is listed twice."""

import itertools
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import numpy as np

from calopipe import files, units
from calopipe.convert import columns
from calopipe.convert.columns import Chunk, Table
from calopipe.convert.options import BATCH_ROWS
from calopipe.errors import Error
from calopipe.events import Batch, Collection
from calopipe.units import Array

_OPTIONAL = ["run", "event", "energy", "adc", "time", "gain", "quality", "flags"]


def repeats(hits: Collection) -> tuple[Array, Array]:
    """The rows whose id came earlier in their event, and those earlier rows."""
    event, ids = hits.events(), hits.columns["id"]
    order = np.lexsort((ids, event))
    same = (ids[order][1:] == ids[order][:-1]) & (event[order][1:] == event[order][:-1])
    return order[1:][same], order[:-1][same]


def name_hit(batch: Batch, row: int) -> str:
    """The event and the cell of a hit, for a message."""
    hits = batch.collections["hits"]
    event = hits.events()[row]
    return f"event {batch.events['run'][event]}:{batch.events['event'][event]} has the cell {hits.columns['id'][row]}"


def drop_copies(batch: Batch) -> Batch:
    """Counts once a hit that its event lists again with the same values."""
    hits = batch.collections["hits"]
    later, earlier = repeats(hits)
    copies = later[np.all([values[later] == values[earlier] for values in hits.columns.values()], axis=0)]
    hits.counts = hits.counts - np.bincount(hits.events()[copies], minlength=len(batch))
    hits.columns = {name: np.delete(values, copies) for name, values in hits.columns.items()}
    return batch


def one_event(run: int, event: int, hits: dict[str, Array], where: str) -> Batch:
    """An event of a display file, in which a hit may be listed twice."""
    numbers = {"run": run, "event": event}
    identity = {name: units.cast([value], units.TYPES[name], f"{where}: {name}") for name, value in numbers.items()}
    return drop_copies(Batch(identity, {"hits": Collection(np.array([len(hits["id"])]), hits)}))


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


@contextmanager
def _scratch() -> Iterator[tuple[IO[bytes], sqlite3.Connection]]:
    """A file and a database that vanish afterwards."""
    place = f"the scratch space in {tempfile.gettempdir()} (TMPDIR)"
    try:
        with files.naming_full_disk(place), tempfile.TemporaryFile() as spool, closing(sqlite3.connect("")) as index:
            yield spool, index
    except sqlite3.OperationalError as error:
        raise Error(f"{place}: {error}") from None


def _spool(chunks: Iterable[Chunk], spool: IO[bytes], index: sqlite3.Connection, table: Table) -> Any:
    """Copies the rows to disk, and lists in `index` each stretch of rows of one event. Returns their record type."""
    index.execute("CREATE TABLE stretch (run INTEGER, event INTEGER, start INTEGER, stop INTEGER)")
    first, dtype = 0, None
    for chunk in chunks:
        rows = {k: units.cast(v, units.TYPES.get(k), f"{table.path}: {k}") for k, v in chunk.rows.items()}
        event = rows.pop("event").view(np.int64)
        run = rows.pop("run", np.zeros(len(event), np.uint32))
        dtype = dtype or np.dtype([(name, values.dtype) for name, values in rows.items()])
        spool.write(np.rec.fromarrays(list(rows.values()), dtype=dtype).tobytes())
        starts = np.flatnonzero(np.r_[True, (run[1:] != run[:-1]) | (event[1:] != event[:-1])][: len(event)])
        stretches = (run[starts], event[starts], first + starts, first + np.r_[starts, len(event)][1:])
        index.executemany("INSERT INTO stretch VALUES (?, ?, ?, ?)", zip(*(s.tolist() for s in stretches), strict=True))
        first += len(event)
    spool.flush()
    return dtype


def _gathered(spool: IO[bytes], index: sqlite3.Connection, size: int) -> Iterator[tuple[Any, bytes, bool]]:
    """For each event, in order of first appearance: run and event, its records, and whether they lay apart."""
    query = """SELECT run, event, start, stop FROM stretch
               ORDER BY MIN(start) OVER (PARTITION BY run, event), start"""
    for identity, group in itertools.groupby(index.execute(query), lambda stretch: stretch[:2]):
        spans = [stretch[2:] for stretch in group]
        data = b"".join(os.pread(spool.fileno(), (stop - start) * size, start * size) for start, stop in spans)
        yield identity, data, spans[-1][1] - spans[0][0] != len(data) // size


def _packed(events: list[tuple[Any, bytes, bool]], dtype: Any, table: Table) -> Batch:
    identity = np.array([event[0] for event in events], np.int64).reshape(-1, 2)
    records = np.frombuffer(b"".join(event[1] for event in events), dtype)
    counts = np.array([len(event[1]) // dtype.itemsize for event in events], np.int64)
    hits = Collection(counts, {name: records[name].copy() for name in dtype.names})
    batch = Batch({"run": identity[:, 0].astype(np.uint32), "event": identity[:, 1].astype(np.uint64)}, {"hits": hits})
    apart = np.repeat([event[2] for event in events], counts)
    if apart.any() and "id" in hits.columns and (twice := [row for row in repeats(hits)[0] if apart[row]]):
        raise Error(
            f"{table.path}: {name_hit(batch, twice[0])} twice, and its rows lie apart, so it may be two events; "
            "give those different numbers, or else sort the table by run and event"
        )
    return batch


def _grouped_events(chunks: Iterable[Chunk], table: Table) -> Iterator[Batch]:
    """Events from a table whose rows are hits, in any order. They are sorted on disk, so that memory stays flat."""
    with _scratch() as (spool, index):
        dtype = _spool(chunks, spool, index, table)
        events, rows = [], 0
        for event in _gathered(spool, index, dtype.itemsize):
            events.append(event)
            rows += 16 + len(event[1]) // dtype.itemsize
            if rows >= BATCH_ROWS:
                yield _packed(events, dtype, table)
                events, rows = [], 0
        yield _packed(events, dtype, table)


def read_events(table: Table) -> Iterator[Batch]:
    """The events in a table of hits."""
    found = columns.find(table, [] if "id" in table.options.map else ["id"], ["id", *_OPTIONAL, *table.options.map])
    names = {column.name for column in found}
    if not names & {"energy", "adc"}:
        raise columns.require(table, "energy")
    chunks = table.chunks(found)
    first = next(chunks)
    if first.counts is None and "event" not in names:
        raise columns.require(table, "event")
    columns.note_unused(table, found)
    read = _grouped_events if first.counts is None else _listed_events
    for batch in read(itertools.chain([first], chunks), table):
        batch.collections["hits"].units = {column.name: column.unit for column in found}
        yield batch
