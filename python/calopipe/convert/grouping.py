"""Events from a table whose rows are hits."""

import itertools
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import numpy as np

from calopipe import files
from calopipe.convert import copies
from calopipe.convert.columns import Chunk, Table
from calopipe.convert.options import BATCH_ROWS
from calopipe.errors import Error
from calopipe.events import Batch, Collection

_Event = tuple[Any, bytes, bool]  # run and event, the records of its hits, and whether these lay apart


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
    first, dtype, last = 0, None, None
    for chunk in chunks:
        rows = dict(chunk.rows)
        event = rows.pop("event").view(np.int64)
        run = rows.pop("run", np.zeros(len(event), np.uint32))
        dtype = dtype or np.dtype([(name, values.dtype) for name, values in rows.items()])
        spool.write(np.rec.fromarrays(list(rows.values()), dtype=dtype).tobytes())
        starts = np.flatnonzero(np.r_[True, (run[1:] != run[:-1]) | (event[1:] != event[:-1])][: len(event)])
        columns = (run[starts], event[starts], first + starts, first + np.r_[starts, len(event)][1:])
        stretches = list(zip(*(values.tolist() for values in columns), strict=True))
        if stretches and stretches[0][:2] == last:
            index.execute("UPDATE stretch SET stop = ? WHERE rowid = last_insert_rowid()", stretches.pop(0)[3:])
        index.executemany("INSERT INTO stretch VALUES (?, ?, ?, ?)", stretches)
        first, last = first + len(event), stretches[-1][:2] if stretches else last
    spool.flush()
    return dtype


def _refuse_restarts(index: sqlite3.Connection, table: Table) -> None:
    """Fails if the rows of an event lie apart because the numbers start again, as in the tables of two jobs.

    In shuffled rows the numbers fall at half of all steps between two events. Where they start again, they fall far
    more rarely, or always to the same number.
    """
    sizes = "SELECT COUNT(*) AS stretches, 1.0 * SUM(stop - start) AS size FROM stretch GROUP BY run, event"
    most, rows, squares = index.execute(f"SELECT MAX(stretches), SUM(size), SUM(size * size) FROM ({sizes})").fetchone()
    if not most or most == 1:
        return
    numbers = ((run, event % 2**64) for run, event in index.execute("SELECT run, event FROM stretch ORDER BY rowid"))
    first = next(numbers)
    falls, length, shortest, regular, example = 0, 1, rows, True, ""
    for before, after in itertools.pairwise(itertools.chain([first], numbers)):
        if after < before:
            example = example or "{}:{} follows {}:{}".format(*after, *before)
            falls, length, shortest, regular = falls + 1, 0, min(shortest, length), regular and after == first
        length += 1
    falls_if_shuffled = (rows - squares / rows) / 2
    if falls < falls_if_shuffled / 2 or (regular and min(shortest, length) >= (2 if falls <= 2 else 3)):
        raise Error(
            f"{table.path}: the event numbers start again ({example}), so rows with one number may be of different "
            "events; add --repeated-events split to keep them apart, or --repeated-events join to make them one"
        )


def _gathered(spool: IO[bytes], index: sqlite3.Connection, size: int, split: bool) -> Iterator[_Event]:
    """The events in order of first appearance."""
    order = "start" if split else "MIN(start) OVER (PARTITION BY run, event), start"
    stretches = index.execute(f"SELECT run, event, start, stop FROM stretch ORDER BY {order}")
    for identity, group in itertools.groupby(stretches, lambda stretch: stretch[:2]):
        spans = [stretch[2:] for stretch in group]
        data = b"".join(os.pread(spool.fileno(), (stop - start) * size, start * size) for start, stop in spans)
        yield identity, data, len(spans) > 1


def _packed(events: list[_Event], dtype: Any, table: Table) -> Batch:
    identity = np.array([event[0] for event in events], np.int64).reshape(-1, 2)
    records = np.frombuffer(b"".join(event[1] for event in events), dtype)
    counts = np.array([len(event[1]) // dtype.itemsize for event in events], np.int64)
    hits = Collection(counts, {name: records[name].copy() for name in dtype.names})
    batch = Batch({"run": identity[:, 0].astype(np.uint32), "event": identity[:, 1].astype(np.uint64)}, {"hits": hits})
    apart = np.repeat(np.array([event[2] for event in events], bool), counts)
    if apart.any() and "id" in hits.columns and not table.options.repeated_events:
        later = copies.repeats(hits)[0]
        if (twice := later[apart[later]]).size:
            raise Error(
                f"{table.path}: {copies.name_hit(batch, twice[0])} twice, and its rows lie apart, so it may be two "
                "events; add --repeated-events split to keep them apart, or --repeated-events join to make them one"
            )
    return batch


def events(chunks: Iterable[Chunk], table: Table) -> Iterator[Batch]:
    """The rows may come in any order. They are sorted on disk, so that memory stays flat."""
    with _scratch() as (spool, index):
        dtype = _spool(chunks, spool, index, table)
        if not table.options.repeated_events:
            _refuse_restarts(index, table)
        waiting, rows = [], 0
        for event in _gathered(spool, index, dtype.itemsize, table.options.repeated_events == "split"):
            waiting.append(event)
            rows += 16 + len(event[1]) // dtype.itemsize
            if rows >= BATCH_ROWS:
                yield _packed(waiting, dtype, table)
                waiting, rows = [], 0
        yield _packed(waiting, dtype, table)
