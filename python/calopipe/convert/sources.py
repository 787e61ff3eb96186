"""Events from files of any format, in batches of a bounded size."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import events, files, pieces, reading
from calopipe.convert import batches, edm4hep, formats, hits, ispy, jivexml, tables, trees
from calopipe.convert.options import BATCH_ROWS, Options, Reporter
from calopipe.detector import Geometry
from calopipe.errors import Error, UsageError, missing
from calopipe.events import Batch
from calopipe.files import PathLike

_BATCH_EVENTS = 1 << 13
_DISPLAYS = {"ispy": ispy.read_events, "jivexml": jivexml.read_events}


def check_geometry(paths: Iterable[Path], geometry: Geometry) -> None:
    """Fails if one of the files is an event file of calopipe's that belongs to another geometry."""
    for path in paths:
        if formats.recognise(path) == "events":
            with files.open_file(path, "events") as file:
                geometry.check_ids(file)


def check_distinct(paths: Iterable[Path]) -> None:
    """Fails unless these are ordinary files, each named once."""
    seen = set()
    for path in paths:
        identity = path.stat().st_dev, path.stat().st_ino
        if not path.is_file():
            raise Error(f"{path} is no ordinary file")
        if identity in seen:
            raise UsageError(f"{path} is listed twice")
        seen.add(identity)


def check_pieces(paths: Sequence[Path], complete: bool) -> None:
    """Fails if the outputs of jobs among the files overlap or, if `complete`, lack one of their pieces."""
    kinds = {path: formats.recognise(path) for path in paths if len(paths) > 1}
    printed = {str(path): text for path in kinds if kinds[path] == "root" and (text := trees.provenance(path))}
    pieces.check_together([path for path in kinds if kinds[path] == "events"], complete, printed)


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


def _reader(path: Path, number: int, options: Options, held: set[str], stack: ExitStack) -> tuple[str, Iterator[Batch]]:
    """The kind of a file, and its events."""
    kind = formats.recognise(path)
    if kind == "geometry":
        raise Error(f"{path} is a geometry; on its own, it converts to a table of cells in .csv or .parquet")
    if kind == "events":
        return kind, _own_events(path, options)
    if kind in _DISPLAYS:
        return kind, _DISPLAYS[kind](path, options, held)
    table = stack.enter_context(tables.open_table(path, options))
    if isinstance(table, tables.TreeTable) and edm4hep.recognised(table):
        return "edm4hep", edm4hep.read_events(table)
    return kind, hits.read_events(table, number)


def _check_held(path: Path, options: Options, held: set[str]) -> None:
    """A display file leaves out what is empty in an event, so only all the events show what is missing."""
    if "hits" not in held:
        raise Error(f"{path}: no event has a list of calorimeter hits; it was written without them")
    for kind, wanted in ("clusters", options.clusters), ("jets", options.jets):
        present = sorted(name.removeprefix(f"{kind} ") for name in held if name.startswith(f"{kind} "))
        for name in (name for name in wanted.values() if name not in present):
            raise missing(path, f"collection of {kind}", name, present)


def _check_layout(path: Path, layout: dict[str, str], first_path: Path, first: dict[str, str]) -> None:
    if different := sorted(layout.keys() ^ first.keys()):
        raise Error(f"{path} and {first_path} differ in having {', '.join(different)}; convert them separately")
    for name in (name for name in layout if layout[name] != first[name]):
        raise Error(f"{path} has {name} {layout[name]}, and {first_path} has it {first[name]}; convert them separately")


def _batches(paths: Sequence[Path], options: Options, only_events: bool) -> Iterator[Batch]:
    """Columns of calopipe's own files keep their types, and others take those of the file format."""
    layout, kinds = None, {}
    held: set[str] = set()
    for number, path in enumerate(options.report.each(paths)):
        with ExitStack() as stack:
            kind, found = _reader(path, number, options, held, stack)
            kinds[kind] = path
            if only_events and number == len(paths) - 1:
                options.refuse_idle(kinds)
            for batch in found:
                batch = batch if kind == "events" else events.typed(batch, path)
                layout = layout or batches.layout(batch)
                _check_layout(path, batches.layout(batch), paths[0], layout)
                yield batch
    if layout is None:
        raise Error(f"{paths[0]} holds no events")
    for kind in kinds.keys() & _DISPLAYS:
        _check_held(kinds[kind], options, held)


def read_files(paths: Sequence[Path], options: Options, only_events: bool = False) -> Iterator[Batch]:
    """The events of all files in order. There is at least one batch.

    With `only_events` the options serve nothing else, so one that applies to none of the files is an error.
    """
    waiting: list[Batch] = []
    rows = 0
    for batch in _batches(paths, options, only_events):
        waiting.append(batch)
        rows += 64 + len(batch) + sum(int(table.counts.sum()) for table in batch.collections.values())
        if 2 * rows >= BATCH_ROWS:
            yield batches.joined(waiting)
            waiting, rows = [], 0
    if waiting:
        yield batches.joined(waiting)


def iterate(paths: Iterable[PathLike], incomplete: bool = False, **options: Any) -> Iterator[Batch]:
    """Streams the events of ROOT files, or of any others that the converter reads, in memory that stays flat.

    The keywords are the fields of `Options`, as in `collections=["ECAL"]`. `batches.arrays(batch.collections["hits"])`
    gives the offsets and columns in calopipe's units, and `attributes` has the marks, such as `deposits`.
    """
    if not (located := [files.locate(path) for path in paths]):
        raise Error("no input file is named")
    check_distinct(located)
    check_pieces(located, complete=not incomplete)
    options.setdefault("report", Reporter(quiet=True))
    return read_files(located, Options(**options), only_events=True)
