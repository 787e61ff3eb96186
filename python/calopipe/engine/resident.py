"""A job that stays loaded in this process."""

import copy
import dataclasses
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from calopipe import foreign, given
from calopipe.engine import deposits, histograms, library, recipe, wiring
from calopipe.engine.handle import Handle, Output, table_data
from calopipe.engine.labels import Labeller
from calopipe.engine.recipe import Recipe, Sections
from calopipe.engine.result import PointChoice, Result, choose_point
from calopipe.engine.wiring import Layout, Wiring
from calopipe.errors import Error, JobError
from calopipe.job import PathLike, scan_axes, split_words

if TYPE_CHECKING:
    from calopipe.detector import Geometry
    from calopipe.results import Histogram

_LONG_CALL_ROWS = 100_000  # a call with fewer ends so soon that Ctrl-C can wait for it


def _commit_late(handle: Handle) -> None:
    """Commits the files of a job that nobody closed, unless that is because the script has failed."""
    failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    if handle.process_id == os.getpid() and not failed:
        handle.call("finish")


class Job:
    """A job, resident in this process.

        job = calopipe.Job("calopipe:clue.ini", {"clusters.min_density": "50 MeV"})
        labels = job.run(hits={"x": x, "y": y, "z": z, "energy": energy}).labels()

    `job` is a job file's path, its text, or a mapping of its sections to their keys. The overrides and the keywords up
    to `force` are those of `calopipe.run`. `keep` names the collections that results have; by default they are those
    that the job's output names. `geometry` takes the place of job.geometry. `conditions` maps names to tables, or first
    runs to such mappings.

    A job writes a file only if an override names it. Any number of threads may call `run` at once.
    """

    def __init__(
        self,
        job: PathLike | Sections,
        *overrides: str | Mapping[str, object],
        backend: str | None = None,
        threads: int | None = None,
        batch: int | None = None,
        events: int | None = None,
        skip: int | None = None,
        only: tuple[int, int] | None = None,
        shard: tuple[int, int] | None = None,
        scan: Mapping[str, Iterable[object]] | None = None,
        force: bool = False,
        keep: str | Iterable[str] | None = None,
        geometry: "Geometry | PathLike | None" = None,
        conditions: Mapping[Any, Any] | PathLike | None = None,
    ) -> None:
        options: dict[str, object] = {"job.backend": backend, "job.threads": threads, "job.batch": batch}
        if isinstance(geometry, str | os.PathLike):
            options["job.geometry"], geometry = [geometry], None
        if isinstance(conditions, str | os.PathLike):
            options["job.conditions"], conditions = [conditions], None
        text = recipe.job_text(job) if isinstance(job, Mapping) else os.fspath(job)
        selection = (skip or 0, library.ALL if events is None else events, *(shard or (0, 1)), bool(only))
        if min(*selection, *(only or ())) < 0:
            raise Error("events, skip, only and shard cannot be negative")
        self.__setstate__(
            Recipe(
                text,
                "\n" in text,
                recipe.by_key([*overrides, {key: value for key, value in options.items() if value is not None}]),
                scan_axes(scan),
                (*selection, *(only or (0, 0)), False, force),
                None if keep is None else keep.split() if isinstance(keep, str) else list(keep),
                None if geometry is None else copy.deepcopy(geometry.checked()),
                recipe.checked_conditions(conditions or {}),
            )
        )
        self._open(self._recipe)

    def __getstate__(self) -> Recipe:
        if self._handle is not None and self._outline.writes:
            raise TypeError("a calopipe.Job that writes a file cannot be pickled, since each copy would write it")
        return self._recipe

    def __setstate__(self, state: Recipe) -> None:
        """A copy opens the job when it is first used."""
        self._recipe = state
        self._handle: Handle | None = None
        self._wiring: Wiring | None = None
        self._labeller: Labeller | None = None
        self._counts: dict[str, histograms.Counts] = {}  # from before the job was last wired
        self._unwritten: weakref.finalize[..., Job] | None = None  # commits the outputs
        self._unusable = ""  # why
        self._stopped = self._finished = False
        self._points: list[dict[str, str]] = []
        self._new_locks()

    def __repr__(self) -> str:
        name = "from text" if self._recipe.is_text else self._recipe.job
        return f"<calopipe.Job {' '.join([name, *self._recipe.overrides.values()])}>"

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None and self._unwritten is not None:
            self._unwritten.detach()
        self.close()

    def _new_locks(self) -> None:
        self._process = os.getpid()
        self._gate = threading.RLock()  # held to change the job, and for a moment by each call that begins
        self._calls: set[Any] = set()  # a held lock for each call that runs

    def _after_fork(self) -> None:
        """An idle job on the CPU has no thread and holds no lock, so the child can go on with it."""
        idle = not self._calls and self._gate.acquire(blocking=False)
        self._new_locks()
        if self._wiring is not None and self._wiring.gpu is not None:
            self._unusable = 'a GPU cannot be used after a fork; start workers with "spawn", or use backend="cpu"'
        elif self._handle is not None and self._outline.writes:
            self._unusable = "the job writes a file, so only the process that made it can run it"
        elif not idle:
            self._handle = self._wiring = None

    def _check_usable(self) -> None:
        if self._unusable:
            raise JobError(self._unusable)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Waits until no events run, and keeps other threads out."""
        if self._process != os.getpid():
            self._after_fork()
        with self._gate:
            for call in list(self._calls):
                with call:
                    pass
            yield

    def _open(self, wanted: Recipe) -> Handle:
        handle = wanted.open()
        self._outline = wiring.outline(handle, wanted)
        self._handle, self._recipe, self._wiring = handle, wanted, None
        return handle

    def _opened(self) -> Handle:
        self._check_usable()
        return self._handle or self._open(self._recipe)

    def _refuse_while_writing(self, change: str) -> None:
        if self._unwritten is not None and self._unwritten.alive:
            raise JobError(f"the job has begun to write its file, so {change}; call finish() first")

    def _wire(self, layout: Layout) -> Wiring:
        with self._alone():
            handle = self._opened()
            self._refuse_while_writing("each call must bring the same columns")
            if self._wiring is not None:
                self._counts = histograms.read(handle, self._counts)
            self._wiring, self._stopped = None, False
            wired = self._wiring = wiring.start(handle, self._recipe, self._outline, layout, self._labeller)
            self._labeller, self._points = wired.labeller, wired.points
            return wired

    def _note_stop(self) -> None:
        self._stopped = True
        if self._unwritten is not None and self._unwritten.detach():
            self._unusable = "the job was stopped, and its file discarded; make a new job"

    def _call(self, handle: Handle, work: Callable[[Handle], Output], long: bool) -> Output:
        try:
            return handle.interruptibly(lambda: work(handle), self._note_stop) if long else work(handle)
        except JobError as error:
            if handle.text("error") == str(error):  # the failure is the job's, not only this call's
                self._note_stop()
            raise

    def _serve(
        self, layout: Layout, place: foreign.Place, work: Callable[[Handle], Output], long: bool
    ) -> tuple[Output, Wiring]:
        """Calls `work` with the handle, once the job is wired for these tables."""
        if self._process != os.getpid():
            self._after_fork()
        call = threading.Lock()
        try:
            with call:
                with self._gate:
                    handle, wired = self._opened(), self._wiring
                    if self._finished:
                        raise JobError("the job has committed its file; name another with set()")
                    if wired is None or wired.layout != layout or self._stopped:
                        wired = self._wire(layout)
                    if place.gpu is not None and place.gpu != wired.gpu:
                        remedy = "move them to the host" if wired.gpu is None else f"set job.device={place.gpu}"
                        raise JobError(
                            f"the columns are {place}, but the job runs {foreign.Place(gpu=wired.gpu)}; {remedy}"
                        )
                    if self._outline.writes and self._unwritten is None:
                        self._unwritten = weakref.finalize(self, _commit_late, handle)
                    self._calls.add(call)
                output = self._call(handle, work, long)
        finally:
            self._calls.discard(call)
        handle.warn()
        return output, wired

    def _process_events(self, events: given.Events) -> Result:
        tables, values = events.tables, events.values
        if not tables:
            raise Error("the events have no table that the job could take")
        unscaled: dict[str, given.Table] = {}  # as the job must get them when it runs an event again
        if "hits" in tables and (keys := self._known().reading):
            unscaled = {name: dataclasses.replace(table, columns=dict(table.columns)) for name, table in tables.items()}
            deposits.apply(tables, keys)
        place = foreign.one_place({table.place: name for name, table in tables.items()})
        if own := {
            name: foreign.send(v, place) if place.gpu is not None else v
            for name, v in values.items()
            if name not in ("run", "event")
        }:
            tables = tables | {"events": given.Table(np.zeros(events.count + 1, np.int64), {}, own, place)}
        held: list[object] = []
        data = [table_data(t.offsets, [*t.columns.values(), *t.scalars.values()], place, held) for t in tables.values()]
        output, wired = self._serve(
            wiring.layout_of(tables),
            place,
            lambda handle: handle.process(events.count, data, place, values.get("run"), values.get("event")),
            events.count + sum(int(table.offsets[-1]) for table in tables.values()) > _LONG_CALL_ROWS,
        )
        if (hits := tables.get("hits")) is not None:  # the caller may reuse its buffers before it asks for labels
            by_id = "id" in hits.columns and wired.labeller.cell_ids is not None
            hits = given.Table(hits.offsets, {"id": foreign.copy(hits.columns["id"])} if by_id else {})
        return Result(output, wired, hits, self._recipe, tables | unscaled)

    def _inputs_only(self, events: given.Events) -> given.Events:
        """Leaves out the collections that the job makes anew, such as the clusters of an earlier run."""
        made = tuple(f"{section}_" for section in self._known().sections)
        events.tables = {name: table for name, table in events.tables.items() if not f"{name}_".startswith(made)}
        return events

    def _root_files(self) -> list[str]:
        """The source's files, if they are ROOT's and the engine cannot read those."""
        text = self._recipe.overrides.get(f"{self._known().source}.files".lower(), "").partition("=")[2]
        names = [os.path.join(self._recipe.folder, name) for name in split_words(text)]
        return names if names and names[0].lower().endswith(".root") and not library.has_module("root_input") else []

    def _from_files(self, files: Any, step: int | None, progress: bool, options: dict[str, Any]) -> Iterator[Result]:
        from calopipe.engine import streaming

        files = streaming.paths(files)
        for written in filter(os.path.exists, self._known().files):
            if any(os.path.exists(path) and os.path.samefile(path, written) for path in files):
                raise JobError(
                    f"the job would overwrite {written}, which it reads; choose another name", library.BAD_JOB
                )
        for events in streaming.steps(files, step, progress, self._known().reading, **options):
            yield self._process_events(self._inputs_only(events))

    def _take(self, count: int) -> Result:
        return Result(*self._serve((), foreign.HOST, lambda handle: handle.take(count), True), None, self._recipe)

    def run(
        self,
        events: Any = None,
        /,
        *,
        run: Any = None,
        event: Any = None,
        per_event: Mapping[str, Any] | None = None,
        simulated: bool = False,
        **collections: Any,
    ) -> Result:
        """Runs events, which are given as to `calopipe.write_events`, or as the path of a file that `iterate` reads.

        Without any, it runs all events of the job's own source. A bad event raises JobError, which names it, and the
        job stays usable.
        """
        if isinstance(events, str | os.PathLike):
            return next(self._from_files([events], None, False, {}))
        if events is None and not collections:
            if files := self._root_files():
                [result] = self._from_files(files, None, False, {})
                self.finish()
                return result
            with self._gate:
                self._wire(())
                result = self._take(library.ALL)
                self.finish()
            return result
        gathered = given.gather(events, collections, run, event, per_event, simulated)
        return self._process_events(gathered if events is None else self._inputs_only(gathered))

    def _known(self) -> wiring.Outline:
        if self._handle is None or self._process != os.getpid():
            with self._alone():
                self._opened()
        return self._outline

    def iterate(
        self,
        files: PathLike | Iterable[PathLike] | None = None,
        *,
        step: int = 1000,
        progress: bool = True,
        **options: Any,
    ) -> Iterator[Result]:
        """A Result for each `step` events of the files, in memory that stays flat, with a bar on a terminal.

        The files may have any format that calopipe-convert reads, and `options` are its options for reading, as in
        `collections=["ECALBarrel"]`. Without files, the events are those of the job's own source. A job that writes a
        file commits it after the last step.
        """
        from calopipe.engine import streaming

        if step < 1:
            raise Error(f"step is {step}; expected at least 1")
        if files is None and not self._root_files():
            if options:
                raise Error(f"{next(iter(options))}= is an option for files, but none is named")
            self._wire(())
            total = self._opened().text("fact", "events")
            yield from streaming.counting(iter(lambda: self._take(step) or None, None), total, progress)
        else:
            try:
                yield from self._from_files(self._root_files() if files is None else files, step, progress, options)
            except (Exception, KeyboardInterrupt):
                self._note_stop()
                raise
        self.finish()

    def set(self, *overrides: str | Mapping[str, object]) -> None:
        """Applies more overrides, without loading the geometry again. Histograms start afresh.

        If they are wrong, the job goes on with the old ones. Before the first `run` only the keys can be checked.
        """
        changes = recipe.by_key(overrides)
        with self._alone():
            handle, wired = self._opened(), self._wiring
            self._refuse_while_writing("its settings cannot change")
            wanted = dataclasses.replace(self._recipe, overrides=self._recipe.overrides | changes)
            if wired is not None:
                self._counts = histograms.read(handle, self._counts)
            self._wiring = None  # so that after a failure the job is wired afresh
            if wired is not None and not self._outline.is_changed_by(changes):
                handle.call("set", library.to_names(changes.values()))
                self._wiring = wiring.describe(handle, wired.layout, list(wired.kept), self._labeller)
            else:
                self._handle = None  # and opened afresh
                outline = wiring.reshape(handle, wanted, self._outline, list(changes.values()))
                self._wiring = wired and wiring.start(handle, wanted, outline, wired.layout, self._labeller)
                self._handle, self._outline = handle, outline
            self._labeller = self._wiring.labeller if self._wiring else self._labeller
            self._recipe, self._counts, self._stopped, self._finished = wanted, {}, False, False

    def map(self, events: Any, labels: str | None = None) -> Any:
        """Runs the job on each partition of a dask-awkward array, of events as `read` gives them or of their hits.

        The new array has what `Result.events` has; and if `labels` names clusters, their `Result.hit_labels` in the
        field "labels". Each worker opens the job once, so it must see the job's files under the same paths.
        """
        from calopipe.engine.partitions import map_job

        return map_job(self.__getstate__(), events, labels)

    def histograms(self, point: PointChoice = None) -> "dict[str, Histogram]":
        """The job's histograms by section, of all events since it was made or last `set`."""
        from calopipe.results import names_at

        with self._alone():
            counts = self._counts if self._wiring is None else histograms.read(self._opened(), self._counts)
        found = histograms.histograms(counts)
        return {name: found[stored] for name, stored in names_at(found, choose_point(self._points, point)).items()}

    @property
    def backend(self) -> str | None:
        """The back end, cpu or cuda, once the job has run events."""
        return None if self._wiring is None else "cpu" if self._wiring.gpu is None else "cuda"

    def finish(self) -> None:
        """Commits the files that the job has begun to write. It can run further events once `set` names other files."""
        with self._alone():
            pending, self._unwritten = self._unwritten, None
            if pending is not None and pending.detach() and not self._unusable:
                self._finished = True
                self._opened().call("finish")

    def close(self) -> None:
        """Commits the job's files and frees its memory. The end of a `with` block does so too, but after an exception
        it discards the files."""
        with self._alone():
            try:
                self.finish()
            finally:
                if self._wiring is not None and self._handle is not None and not self._unusable:
                    self._counts = histograms.read(self._handle, self._counts)
                self._handle = self._wiring = None
                self._unusable = "the job is closed"
