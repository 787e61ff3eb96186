"""Cells that an event lists more than once."""

from collections.abc import Iterable

import numpy as np

from calopipe.events import Batch, Collection
from calopipe.units import Array

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: its multiples lie far apart


def repeats(hits: Collection) -> tuple[Array, Array]:
    """The rows whose id came earlier in their event, and the last such rows before them."""
    ids = hits.columns["id"]
    keys = np.repeat(np.arange(len(hits.counts), dtype=np.uint64) * _SPREAD, hits.counts)
    keys += ids
    keys.sort()  # sorting values is ten times faster than sorting rows, and mostly shows that nothing repeats
    if not (keys[1:] == keys[:-1]).any():
        return np.empty(0, np.int64), np.empty(0, np.int64)
    event = hits.events()
    order = np.lexsort((ids, event))
    same = (ids[order][1:] == ids[order][:-1]) & (event[order][1:] == event[order][:-1])
    return order[1:][same], order[:-1][same]


def equal(hits: Collection, first: Array, second: Array, names: Iterable[str]) -> Array:
    """Whether pairs of rows agree in these columns."""
    same: Array = np.all([hits.columns[name][first] == hits.columns[name][second] for name in names], axis=0)
    return same


def drop(hits: Collection, copies: Array, originals: Array) -> Array:
    """Removes the copies. Gives each former row's new number, or that of its original."""
    rows = np.arange(hits.counts.sum())
    keep = np.ones(len(rows), bool)
    rows[copies], keep[copies] = originals, False
    while not keep[rows].all():  # a copy of a copy
        rows = rows[rows]
    hits.counts = hits.counts - np.bincount(hits.events()[copies], minlength=len(hits.counts))
    hits.columns = {name: values[keep] for name, values in hits.columns.items()}
    kept: Array = (np.cumsum(keep) - 1)[rows]
    return kept


def name_hit(batch: Batch, row: int) -> str:
    """The event and the cell of a hit, for a message."""
    hits = batch.collections["hits"]
    event = hits.events()[row]
    return f"event {batch.events['run'][event]}:{batch.events['event'][event]} has the cell {hits.columns['id'][row]}"
