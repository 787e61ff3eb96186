"""Cells that an event lists more than once."""

from collections.abc import Iterable

import numpy as np

from calopipe.events import Batch, Collection
from calopipe.units import Array

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: its multiples lie far apart


def _suspects(hits: Collection) -> Array:
    """Ascending rows among which are all that share their event and id. Mostly there are none.

    Each row is written into a hash table, where those of one event and id meet in one slot. That is several times
    faster than sorting, which is left with the few rows that met.
    """
    keys = np.repeat(np.arange(len(hits.counts), dtype=np.uint64) * _SPREAD, hits.counts)
    keys += hits.columns["id"]
    keys ^= keys >> np.uint64(29)  # ids often differ only in their high bits
    keys *= _SPREAD
    bits = len(keys).bit_length() + 2
    slots, rows = (keys >> np.uint64(64 - bits)).view(np.int64), np.arange(len(keys), dtype=np.uint32)
    table = np.empty(1 << bits, np.uint32)
    table[slots] = rows
    winners = table.take(slots)
    met = winners != rows
    met[winners[np.flatnonzero(met)]] = True
    suspects = np.flatnonzero(met)
    ordered = np.sort(keys[suspects])
    return suspects if (ordered[1:] == ordered[:-1]).any() else suspects[:0]


def repeats(hits: Collection) -> tuple[Array, Array]:
    """The rows whose id came earlier in their event, and the last such rows before them."""
    rows = _suspects(hits)
    event, ids = np.searchsorted(np.cumsum(hits.counts), rows, "right"), hits.columns["id"][rows]
    order = np.lexsort((ids, event))
    rows, event, ids = rows[order], event[order], ids[order]
    same = (ids[1:] == ids[:-1]) & (event[1:] == event[:-1])
    return rows[1:][same], rows[:-1][same]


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
