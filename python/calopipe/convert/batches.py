"""Batches of events on their way through the converter, and into an event file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np

from calopipe import events, units, writing
from calopipe.events import Batch, Collection
from calopipe.files import PathLike
from calopipe.units import Array
from calopipe.writing import Output

Marks = dict[str, dict[str, str | list[str]]]  # attributes by column; those of the collection itself are under ""
_CHUNK_ROWS = 1 << 8, 1 << 16  # the least and the most


@dataclass
class Marked(Collection):
    """A collection with attributes other than units."""

    marks: Marks = field(default_factory=dict)


def marks(table: Collection) -> Marks:
    """A collection's attributes, such as {"": {"deposits": "simulated"}}."""
    return table.marks if isinstance(table, Marked) else {}


def arrays(table: Collection) -> dict[str, Array]:
    """A collection as "offsets" [events + 1] and columns, the form that calopipe.write_events takes."""
    return {"offsets": np.concatenate([[0], np.cumsum(table.counts)]).astype(np.uint64)} | table.columns


def ranges(starts: Array, counts: Array) -> Array:
    """The numbers from each start on, end to end."""
    rows: Array = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    rows += np.arange(len(rows))
    return rows


def concatenate(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Joins pieces that all have the same columns."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def typed(batch: Batch, where: PathLike) -> Batch:
    """The batch, checked and in the types of the file format."""
    result = events.typed(batch, where)
    for name, table in result.collections.items():
        kept = marks(batch.collections[name])
        result.collections[name] = Marked(table.counts, table.columns, table.scalars, table.units, kept)
    return result


def layout(batch: Batch) -> dict[str, str]:
    """What two batches must share to be joined: for each column, its width, unit and attributes in words."""
    found = {f"events/{name}": "" for name in batch.events}
    for name, table in batch.collections.items():
        for column, values in (table.columns | table.scalars).items():
            width = f"[{values.shape[1]}]" if values.ndim > 1 else ""
            found[f"{name}/{column}{width}"] = f"in {table.unit(column)}" if table.unit(column) else "without a unit"
        for column, attributes in marks(table).items():
            for key, value in attributes.items():
                found[f"the attribute {key} of {name}/{column}".rstrip("/")] = f"as {value}"
    return found


def joined(batches: Sequence[Batch]) -> Batch:
    """Batches of one layout as one."""
    if len(batches) == 1:
        return batches[0]
    collections: dict[str, Collection] = {}
    for name, first in batches[0].collections.items():
        parts = [batch.collections[name] for batch in batches]
        columns, scalars = (concatenate([getattr(part, which) for part in parts]) for which in ("columns", "scalars"))
        collections[name] = Marked(
            np.concatenate([part.counts for part in parts]), columns, scalars, first.units, marks(first)
        )
    return Batch(concatenate([batch.events for batch in batches]), collections)


class _Growing:
    """A dataset that is written in whole chunks, since HDF5 would otherwise read and write each several times."""

    def __init__(self, file: Any, path: str, first: Array, compress: bool) -> None:
        self._chunk = np.zeros((int(np.clip(len(first), *_CHUNK_ROWS)), *first.shape[1:]), first.dtype)
        self._compress, self._written, self._waiting = compress, 0, 0
        packing = {"compression": "gzip", "compression_opts": 1, "shuffle": True} if compress else {}
        shapes = {"shape": (0, *first.shape[1:]), "maxshape": (None, *first.shape[1:]), "chunks": self._chunk.shape}
        self._dataset = file.create_dataset(path, dtype=first.dtype, **shapes, **packing)

    def add(self, values: Array, where: str) -> None:
        if values.dtype != self._chunk.dtype:
            values = units.cast(values, self._chunk.dtype, where)
        while len(values):
            count = min(len(values), len(self._chunk) - self._waiting)
            self._chunk[self._waiting : self._waiting + count], values = values[:count], values[count:]
            self._waiting += count
            if self._waiting == len(self._chunk):
                self.flush()

    def flush(self) -> None:
        start, self._written, self._waiting = self._written, self._written + self._waiting, 0
        if self._written > start:
            self._dataset.id.set_extent((self._written, *self._chunk.shape[1:]))
            if self._compress:
                self._dataset[start:] = self._chunk[: self._written - start]
            else:  # h5py's indexing takes longer than the writing
                self._dataset.id.write_direct_chunk((start, *[0] * (self._chunk.ndim - 1)), self._chunk)


def _describe(group: Any, table: Collection) -> None:
    for column in table.columns:
        if unit := table.unit(column):
            group[column].attrs["unit"] = unit
    for column, attributes in marks(table).items():
        for key, value in attributes.items():
            (group[column] if column else group).attrs.create(key, value, dtype=h5py.string_dtype())


def write(output: Output, batches: Iterable[Batch], compress: bool) -> None:
    """Writes an event file from at least one batch. All are typed, and of one layout."""
    with writing.create(output) as file:
        datasets: dict[str, _Growing] = {}
        rows: dict[str, int] = {}
        for batch in batches:
            columns = {f"events/{name}": values for name, values in batch.events.items()}
            for name, table in batch.collections.items():
                offsets = arrays(table)["offsets"] + np.uint64(rows.get(name, 0))
                columns[f"{name}/offsets"], rows[name] = offsets[name in rows :], int(offsets[-1])
                columns |= {f"{name}/{column}": values for column, values in table.columns.items()}
            if not datasets:
                datasets = {path: _Growing(file, path, values, compress) for path, values in columns.items()}
                for name, table in batch.collections.items():
                    _describe(file[name], table)
            for path, values in columns.items():
                datasets[path].add(values, f"{output}: {path}")
        for dataset in datasets.values():
            dataset.flush()
