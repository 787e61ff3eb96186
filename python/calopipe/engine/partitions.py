"""A job over the partitions of a dask-awkward array."""

import dataclasses
import threading
from contextlib import suppress
from typing import Any

import awkward as ak
import dask
import dask_awkward as dak
import numpy as np
from dask.blockwise import BlockwiseDepDict

from calopipe.engine.recipe import Recipe
from calopipe.engine.resident import Job

_KEPT_JOBS = 4
_jobs: dict[str, Job] = {}  # this process's, by the name of their recipe
_lock = threading.Lock()


def _within_worker(recipe: Recipe) -> Recipe:
    """A worker shares its machine with others, so its job takes only the worker's threads."""
    with suppress(ImportError, ValueError):
        from distributed import get_worker

        threads = {"job.threads": f"job.threads={get_worker().state.nthreads}"}
        return dataclasses.replace(recipe, overrides=threads | recipe.overrides)
    return recipe


def _resident(recipe: Recipe) -> Job:
    with _lock:
        if (job := _jobs.pop(recipe.name, None)) is None:
            job = Job.__new__(Job)
            job.__setstate__(_within_worker(recipe))
        _jobs[recipe.name] = job
        if len(_jobs) > _KEPT_JOBS:
            del _jobs[next(iter(_jobs))]
        return job


def _run(events: Any, recipe: Recipe, first: int | None, labels: str | None) -> Any:
    result = _resident(recipe).run(events, event=None if first is None else first + np.arange(len(events)))
    return result.events if labels is None else ak.with_field(result.events, result.hit_labels(labels), "labels")


def _partition(events: Any, recipe: Any, first: int | None, labels: str | None, meta: Any) -> Any:
    """Dask also calls this without data, to learn which columns to read."""
    if ak.backend(events) != "typetracer":
        return _run(events, recipe, first, labels)
    ak.typetracer.touch_data(events)
    return ak.Array(ak.typetracer.typetracer_from_form(meta))


def map_job(recipe: Recipe, events: Any, labels: str | None) -> Any:
    """See `Job.map`."""
    numbered = "event" in events.fields
    if not numbered and not events.known_divisions:  # a module's random numbers may follow from the event's number
        events.eager_compute_divisions()
    firsts = None if numbered else BlockwiseDepDict({(i,): int(at) for i, at in enumerate(events.divisions[:-1])})
    sample = _run(ak.Array(events.form.length_zero_array()), recipe, None if numbered else 0, labels)
    sent_once = dask.delayed(recipe, name=f"calopipe-job-{recipe.name}", traverse=False)
    arguments = (events, sent_once, firsts, labels, sample.layout.form.to_json())
    meta = ak.Array(sample.layout.to_typetracer(forget_length=True))
    return dak.map_partitions(_partition, *arguments, label="calopipe", meta=meta, output_divisions=1)
