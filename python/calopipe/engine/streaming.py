"""Files of any format, as steps of events for a job."""

import dataclasses
import glob
import os
from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

from tqdm import tqdm

from calopipe import given
from calopipe.convert import batches, sources
from calopipe.convert.options import Reporter
from calopipe.events import Batch
from calopipe.job import PathLike
from calopipe.reading import to_awkward

_Step = TypeVar("_Step", bound=Sized)


def counting(results: Iterable[_Step], total: str, progress: bool) -> Iterator[_Step]:
    """Passes the results on, with a bar that counts their events."""
    with tqdm(total=int(total) if total else None, unit=" events", leave=False, disable=not progress or None) as bar:
        for result in results:
            yield result
            bar.update(len(result))


def sliced(batch: Batch, start: int, stop: int) -> Batch:
    """Events `start` to `stop` - 1."""
    part = Batch({name: column[start:stop] for name, column in batch.events.items()}, {})
    for name, table in batch.collections.items():
        rows = slice(int(table.counts[:start].sum()), int(table.counts[:stop].sum()))
        part.collections[name] = dataclasses.replace(
            table,
            counts=table.counts[start:stop],
            columns={key: values[rows] for key, values in table.columns.items()},
            scalars={key: values[start:stop] for key, values in table.scalars.items()},
        )
    return part


def _as_events(batch: Batch) -> given.Events:
    tables = {name: {**batches.arrays(table), "scalars": table.scalars} for name, table in batch.collections.items()}
    values = dict(batch.events)
    events = given.gather(None, tables, values.pop("run"), values.pop("event"), values)
    for name, table in batch.collections.items():
        events.tables[name].units, events.tables[name].attributes = table.units, table.attributes
    return events


def paths(files: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """As in a job file, a name that no file has may be a pattern."""
    names = [files] if isinstance(files, str | os.PathLike) else files
    matches = ((name, [] if os.path.exists(name) else glob.glob(os.fspath(name))) for name in names)
    return [path for name, found in matches for path in sorted(found) or [os.fspath(name)]]


def _batches(files: PathLike | Iterable[PathLike], progress: bool, options: dict[str, Any]) -> Iterator[Batch]:
    if isinstance(options.get("collections"), str):
        options["collections"] = options["collections"].split()
    return sources.iterate(paths(files), report=Reporter(quiet=not progress), **options)


def load(files: PathLike | Iterable[PathLike], **options: Any) -> Any:
    """All events of files in any format that calopipe-convert reads, as `read` would give them after converting.

    The keywords are the converter's options for reading, as in `collections=["ECALBarrel"]` or `true_showers=True`.
    """
    return to_awkward(batches.joined(list(_batches(files, True, options))))


def steps(
    files: PathLike | Iterable[PathLike], step: int | None, progress: bool, source: dict[str, str], **options: Any
) -> Iterator[given.Events]:
    """The files' events, `step` at a time or else all at once. `source` has the keys of the job's own input."""
    if "collections" in source:
        options.setdefault("collections", source["collections"].replace(",", " "))
    options.setdefault("incomplete", source.get("incomplete", "").lower() in ("true", "yes", "on", "1"))
    waiting: list[Batch] = []
    for batch in _batches(files, progress, options):
        waiting.append(batch)
        if step and sum(map(len, waiting)) >= step:
            whole = batches.joined(waiting)
            end = len(whole) - len(whole) % step
            for start in range(0, end, step):
                yield _as_events(sliced(whole, start, start + step))
            waiting = [sliced(whole, end, len(whole))]
    if not step or any(len(batch) for batch in waiting):
        yield _as_events(batches.joined(waiting))
