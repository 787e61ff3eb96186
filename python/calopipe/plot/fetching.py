"""Getting the scenes of events, from a file or from a job's result.

An output seldom holds the hits, or why they were clustered as they were. The job gives the same bits every time, so it
is run again on the one event, and believed if it gives the clusters that were stored.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from calopipe import events, files, reading, results
from calopipe.detector import Geometry
from calopipe.errors import Error, missing
from calopipe.events import Batch
from calopipe.plot import members, staging
from calopipe.plot.scene import Scene
from calopipe.study.tables import Table

if TYPE_CHECKING:
    from calopipe.engine.recipe import Recipe
    from calopipe.engine.replay import Fed, Replay

_ONLY_STORED = "only what the {} holds is shown, since its job cannot be run again"


def likeliest(names: Iterable[str]) -> str | None:
    """The collection to draw if the user names none."""
    names = [results.without_point(name)[0] for name in names]
    likely = [name for name in ("clusters", *names) if name + reading.MEMBERS in names]
    return next(iter(likely + [name for name in ("clusters", "cells", "hits", *names) if name in names]), None)


def replayed(stored: Batch, names: Sequence[str], again: Callable[[int, int], Iterable[Batch]]) -> Batch:
    """The event as running it again gives it."""
    from calopipe.engine.replay import agrees

    for event in again(int(stored.events["run"][0]), int(stored.events["event"][0])):
        if agrees(event, stored, list(names)):
            return event
    raise Error("it now gives other clusters, so its input or calopipe has changed")


def find_event(file: Any, run: int, number: int, near: int = 0) -> int:
    """The position of the event with these numbers; `near`, if several have them and that is one."""
    events.event_count(file)
    places = np.flatnonzero((file["events/run"][:] == run) & (file["events/event"][:] == number))
    if not places.size:
        raise Error(f"{file.filename} has no event {run}:{number}")
    return near if near in places else int(places[0])


class FileScenes:
    """The scenes of a collection in a file, perhaps beside a second one, which may be in another file."""

    def __init__(self, table: Table, beside: Table | str | None, geometry: Geometry | None, may_rerun: bool) -> None:
        """A `beside` that is only a name may be any collection of the job, written or not."""
        self._file, self._geometry, self._may_rerun = table.file, geometry, may_rerun
        self._names = [table.name, *([beside] if isinstance(beside, str) else [])]
        self._beside = None if isinstance(beside, str) else beside
        self.notes: list[str] = []

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            print(f"note: {text}", file=sys.stderr)

    @cached_property
    def _replay(self) -> "Replay":
        from calopipe.engine import replay

        files.group(self._file, "provenance")
        return replay.Replay(replay.recorded(files.text(self._file["provenance/job"][()])))

    def _read(self, position: int) -> Batch:
        """Of a scan, only the points that are drawn."""
        points = {None, *(results.without_point(name)[1] for name in self._names)}
        names = [name for name in events.collection_names(self._file) if results.without_point(name)[1] in points]
        return events.read_batch(self._file, dict(zip(names, names, strict=True)), position, position + 1)

    def _rerun(self, stored: Batch) -> Batch:
        if not self._may_rerun or "provenance/job" not in self._file:
            return stored
        try:
            event = replayed(stored, self._names, self._replay.from_source)
            self._geometry = self._geometry or self._replay.geometry()
        except (Error, OSError) as error:
            self._note(f"{_ONLY_STORED.format('file')}: {error}")
            return stored
        self._note("the hits and the reasons come from running the file's job again, which gave the same clusters")
        return event

    def _found(self, event: Batch) -> list[str]:
        """The collections' stored names. In a scan, the second is at the first one's point unless it has its own."""
        point, found = results.without_point(self._names[0])[1], []
        for name in self._names:
            present = [stored for stored in results.stored_names(name, point) if stored in event.collections]
            if not present:
                raise missing(self._file.filename, "collection", name, event.collections)
            found.append(present[-1])
        return found

    def _with_other_file(self, event: Batch, position: int) -> list[str]:
        """Adds the second collection, and gives the names to draw."""
        if self._beside is None:
            return self._found(event)
        file, name = self._beside.file, self._beside.name
        if self._beside.members is None:
            raise Error(f"{self._beside} has no members, so there are no cells to draw")
        place = find_event(file, int(event.events["run"][0]), int(event.events["event"][0]), position)
        for part in ("", reading.MEMBERS):
            event.collections[f"{self._beside}{part}"] = events.read_collection(file, name + part, place, place + 1)
        hits = self._beside.members.hits
        theirs = (
            events.read_collection(file, hits, place, place + 1) if hits and events.is_collection(file, hits) else None
        )
        if hits and (ours := event.collections.get(hits)):
            joined = {
                t.attributes.get("collections")
                for t in (ours, theirs or event.collections[f"{self._beside}{reading.MEMBERS}"])
            }
            if len(joined - {None}) > 1 or (theirs and theirs.counts[0] != ours.counts[0]):
                raise Error(f"{self._beside} is made of other hits than {self._names[0]}; choose the same collections")
        elif hits and theirs:
            event.collections[hits] = theirs
        if not hits and self._geometry:
            self._geometry.check_ids(file)
        return [*self._names, str(self._beside)]

    def scene(self, position: int, with_reasons: bool) -> Scene:
        """Without reasons, the job is run again only if the file lacks the hits."""
        event = self._read(position)
        if not with_reasons:
            try:
                return staging.build(event, self._with_other_file(event, position), self._geometry)
            except members.NoHitsError:
                event = self._read(position)
        event = self._rerun(event)
        return staging.build(event, self._with_other_file(event, position), self._geometry)


def of_batch(stored: Batch, names: Sequence[str], recipe: "Recipe", fed: "Fed | None", place: int) -> tuple[Scene, str]:
    """The scene of one event of a job's result, and a note or "". The job was given `fed`, or used its own source."""
    from calopipe.engine.replay import Replay

    job = Replay(recipe)
    try:
        event = replayed(stored, names, partial(job.from_arrays, fed, place) if fed else job.from_source)
    except Error as error:
        return staging.build(stored, names, job.geometry()), f"{_ONLY_STORED.format('result')}: {error}"
    return staging.build(event, names, job.geometry()), ""
