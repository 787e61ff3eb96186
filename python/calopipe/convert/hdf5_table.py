"""The HDF5 files of other programs as tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from calopipe import files
from calopipe.convert.columns import Chunk, Column, Lists, Table
from calopipe.convert.options import BATCH_ROWS, Options
from calopipe.errors import Error

_VARIABLE_ROWS = 64  # lists of variable length do not tell their size


class Hdf5Table(Table):
    """A dataset is a column, as is a field of its records. Its first index counts hits, or events if it has more."""

    noun = "dataset"

    def __init__(self, path: Path, options: Options, file: Any) -> None:
        super().__init__(path, options)
        found: dict[str, tuple[Any, str | None]] = {}

        def add(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.shape:
                found.update(
                    {f"{name}/{field}" if field else name: (item, field) for field in item.dtype.names or [None]}
                )

        file.visititems(add)  # it follows no links to other files
        last = {name: name.rpartition("/")[2] for name in found}
        uses = Counter(last.values())
        self._sources = {last[name] if uses[last[name]] == 1 else name: source for name, source in found.items()}
        self.headings = list(self._sources)
        self.paths = dict(zip(found, self.headings, strict=True))
        self.units = {name: files.stated_unit(dataset) for name, (dataset, field) in self._sources.items() if not field}

    def _read(self, heading: str, rows: slice) -> Lists:
        dataset, field = self._sources[heading]
        try:
            values = (dataset.fields(field) if field else dataset)[rows]
        except OSError as error:
            raise Error(f"{self.path}: {dataset.name} cannot be read: {error}") from None
        if h5py.check_string_dtype(values.dtype):
            values = np.array([files.text(word) for word in values.flat], str).reshape(values.shape)
        if (kind := h5py.check_vlen_dtype(values.dtype)) and values.ndim == 1:
            return np.concatenate([np.empty(0, kind), *values]), np.array([len(row) for row in values], np.int64)
        width = int(np.prod(values.shape[1:]))
        flat = values.reshape(-1).astype(values.dtype.newbyteorder("="), copy=False)
        return flat, None if width == 1 else np.full(len(values), width)

    def _step(self, columns: Sequence[Column]) -> int:
        """How many rows to read at once. Whole chunks are read, so that none is unpacked again and again."""
        datasets = [self._sources[column.heading][0] for column in columns]
        step = min(
            _VARIABLE_ROWS if dataset.dtype.hasobject else max(1, BATCH_ROWS // max(1, int(np.prod(dataset.shape[1:]))))
            for dataset in datasets
        )
        return max(step, *(dataset.chunks[0] if dataset.chunks else 1 for dataset in datasets))

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        first, *others = (self._sources[column.heading][0] for column in columns)
        for dataset in (first, *others):
            if dataset.external or dataset.is_virtual:
                raise Error(f"{self.path}: {dataset.name} is stored in another file; copy it into this one")
            files.require_readable(dataset)
            files.require_readable(dataset)
            if len(dataset) != len(first):
                raise Error(
                    f"{self.path}: {dataset.name} has {len(dataset)} rows, and {first.name} {len(first)}; leave one "
                    "out with --map NAME=, or write hits that have offsets or counts with calopipe.write_events"
                )
        step = self._step(columns)
        for start in range(0, max(len(first), 1), step):
            yield self.chunk(columns, [self._read(column.heading, slice(start, start + step)) for column in columns])
            self.options.report.reached(start / max(len(first), 1))
