"""Batches of events on their way through the converter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calopipe.events import Batch, Collection
from calopipe.units import Array


def arrays(table: Collection) -> dict[str, Array]:
    """A collection as "offsets" [events + 1] and columns, the form that calopipe.write_events takes."""
    return {"offsets": table.offsets()} | table.columns


def ranges(starts: Array, counts: Array) -> Array:
    """The numbers from each start on, end to end."""
    rows: Array = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    rows += np.arange(len(rows))
    return rows


def concatenate(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Joins pieces that all have the same columns."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def layout(batch: Batch) -> dict[str, str]:
    """What two batches must share to be joined: for each column, its width, unit and attributes in words."""
    found = {f"events/{name}": "" for name in batch.events}
    for name, table in batch.collections.items():
        for column, values in (table.columns | table.scalars).items():
            width = f"[{values.shape[1]}]" if values.ndim > 1 else ""
            found[f"{name}/{column}{width}"] = f"in {table.unit(column)}" if table.unit(column) else "without a unit"
        found |= {f"the attribute {key} of {name}": f"as {value}" for key, value in table.attributes.items()}
    return found


def joined(batches: Sequence[Batch]) -> Batch:
    """Batches of one layout as one."""
    if len(batches) == 1:
        return batches[0]
    collections: dict[str, Collection] = {}
    for name, first in batches[0].collections.items():
        parts = [batch.collections[name] for batch in batches]
        columns, scalars = (concatenate([getattr(part, which) for part in parts]) for which in ("columns", "scalars"))
        counts = np.concatenate([part.counts for part in parts])
        collections[name] = replace(first, counts=counts, columns=columns, scalars=scalars)
    return Batch(concatenate([batch.events for batch in batches]), collections)
