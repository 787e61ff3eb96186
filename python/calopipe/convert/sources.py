"""Events from files of any format, in batches of a bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import events, files, reading
from calopipe.convert import edm4hep, formats, hits, ispy, jivexml, tables
from calopipe.convert.options import BATCH_ROWS, Options
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.events import Batch, Collection

_BATCH_EVENTS = 1 << 13


def check_geometry(paths: Iterable[Path], geometry: Geometry) -> None:
    """Fails if one of the files is an event file of calopipe's that belongs to another geometry."""
    for path in paths:
        if formats.recognise(path) == "events":
            with files.open_file(path, "events") as file:
                geometry.check(file)


def _stop(file: Any, names: Iterable[str], start: int) -> int:
    """The end of the batch that begins at `start`."""
    stop = min(start + _BATCH_EVENTS, events.event_count(file))
    for name in names:
        offsets = file[name]["offsets"][start : stop + 1].astype(np.int64)
        stop = min(stop, start + max(1, int((offsets - offsets[:1] < BATCH_ROWS).sum())))
    return stop


def _own_events(path: Path, options: Options) -> Iterator[Batch]:
    with files.open_file(path, "events") as file:
        names = reading.chosen(file, options.collections, options.point)
        start, count = 0, events.event_count(file)
        while True:
            stop = _stop(file, names.values(), start)
            yield events.read_batch(file, names, start, stop)
            if (start := stop) >= count:
                return
            options.report.reached(start / count)


def _reader(path: Path, options: Options, stack: ExitStack) -> tuple[str, Iterator[Batch]]:
    """The kind of a file, and its events."""
    kind = formats.recognise(path)
    if kind == "geometry":
        raise Error(f"{path} is a geometry; on its own, it converts to a table of cells in .csv or .parquet")
    readers = {"events": _own_events, "ispy": ispy.read_events, "jivexml": jivexml.read_events}
    if kind in readers:
        return kind, readers[kind](path, options)
    table = stack.enter_context(tables.open_table(path, options))
    if isinstance(table, tables.TreeTable) and edm4hep.recognised(table):
        return "edm4hep", edm4hep.read_events(table)
    return kind, hits.read_events(table)


def _read_file(path: Path, options: Options) -> Iterator[Batch]:
    """Columns of calopipe's own files keep their types, and others take those of the file format."""
    with ExitStack() as stack:
        kind, batches = _reader(path, options, stack)
        options.note_idle(kind)
        for batch in batches:
            yield batch if kind == "events" else events.typed(batch, path)


def _layout(batch: Batch) -> set[str]:
    names = {f"events/{name}" for name in batch.events}
    for name, table in batch.collections.items():
        for column, values in (table.columns | table.scalars).items():
            names.add(f"{name}/{column}" + (f"[{values.shape[1]}]" if values.ndim > 1 else ""))
    return names


def _joined(batches: list[Batch]) -> Batch:
    collections = {}
    for name, first in batches[0].collections.items():
        parts = [batch.collections[name] for batch in batches]
        columns, scalars = ([getattr(part, which) for part in parts] for which in ("columns", "scalars"))
        counts = np.concatenate([part.counts for part in parts])
        collections[name] = Collection(counts, tables.concatenate(columns), tables.concatenate(scalars), first.units)
    return Batch(tables.concatenate([batch.events for batch in batches]), collections)


def read_files(paths: Sequence[Path], options: Options) -> Iterator[Batch]:
    """The events of all files in order. There is at least one batch."""
    waiting: list[Batch] = []
    rows, layout = 0, None
    for path in options.report.each(paths):
        for batch in _read_file(path, options):
            layout = layout or _layout(batch)
            if different := sorted(layout ^ _layout(batch)):
                raise Error(f"{path} and {paths[0]} differ in having {', '.join(different)}; convert them separately")
            if rows >= BATCH_ROWS:
                yield _joined(waiting)
                waiting, rows = [], 0
            waiting.append(batch)
            rows += 64 + len(batch) + sum(int(table.counts.sum()) for table in batch.collections.values())
    if not waiting:
        raise Error(f"{paths[0]} holds no events")
    yield _joined(waiting)
