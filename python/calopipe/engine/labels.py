"""Each hit's cluster. A second, small job makes the labels where the result lies, and only if they are asked for."""

import os

import numpy as np

from calopipe.engine import library, recipe
from calopipe.engine.handle import Columns, Handle, Output
from calopipe.foreign import Place
from calopipe.units import Array

_JOB = "[labels]\nmodule = labels\nclusters = clusters\n"
Schemas = tuple[Columns, ...]  # of the members, and of the selection of hits that they are rows of, if any


class Labeller:
    """The jobs that label the results of one `Job`. They outlive it, as its results do."""

    def __init__(self, cell_ids: Array | None, threads: str) -> None:
        self.cell_ids, self._threads = cell_ids, threads
        self._jobs: dict[object, Handle] = {}

    def _start(self, schemas: Schemas, has_ids: bool, gpu: int | None) -> Handle:
        device = ["job.backend=cpu"] if gpu is None else ["job.backend=cuda", f"job.device={gpu}"]
        selection = ["labels.selection=selection"] * len(schemas[1:])
        handle = Handle(_JOB, True, [*device, *selection, f"job.threads={self._threads}"])
        if self.cell_ids is not None:  # only the ids count
            count = len(self.cell_ids)
            cells = dict.fromkeys(("x", "y", "z", "eta", "phi"), np.zeros(count, np.float32))
            cells |= {"id": self.cell_ids, "sampling": np.zeros(count, np.uint8)}
            links = {"offsets": np.zeros(count + 1, np.uint32), "cell": np.zeros(0, "u4"), "kind": np.zeros(0, "u1")}
            recipe.give_geometry(handle, cells, {"name": ["cells"], "calorimeter": ["CALO"]}, links)
        handle.feed("hits", [("id", np.dtype(np.uint64), 1, 0)] if has_ids else [])
        handle.feed("clusters", [])
        for name, columns in zip(("clusters_members", "selection"), schemas, strict=False):
            handle.feed(name, columns)
        handle.call("keep", "labels")
        handle.call("start")
        return handle

    def label(self, count: int, tables: list[library.TableData], schemas: Schemas, ids: bool, place: Place) -> Output:
        """`tables` are the hits, the clusters, and those of `schemas`."""
        key = (schemas, ids, place.gpu, os.getpid())
        if (handle := self._jobs.get(key)) is None:
            handle = self._jobs.setdefault(key, self._start(schemas, ids, place.gpu))
        return handle.process(count, tables, place)
