"""Parquet files as tables, and the choice among all kinds of table."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from calopipe import files
from calopipe.convert import formats, numerals
from calopipe.convert.batches import concatenate
from calopipe.convert.columns import Chunk, Column, Lists, Table
from calopipe.convert.csv_table import CsvTable
from calopipe.convert.hdf5_table import Hdf5Table
from calopipe.convert.options import BATCH_ROWS, Options
from calopipe.convert.trees import TreeTable
from calopipe.errors import Error
from calopipe.units import Array
from calopipe.writing import ATTRIBUTES_KEY, UNITS_KEY

__all__ = ["TreeTable", "concatenate", "flat_chunks", "open_table", "whole"]


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _storage(kind: Any) -> Any:
    return getattr(kind, "storage_type", kind)


class ParquetTable(Table):
    """A row is a hit, or an event with lists. A field of a struct is named as in hits.energy."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        try:
            self._file = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise formats.cut_short(path, "Parquet", error) from None
        schema = self._file.schema_arrow
        self._numbers = numerals.Reader(options.decimal)
        self._routes: dict[str, list[str]] = {}
        for column in schema:
            self._add(column, [column.name])
        self.headings = list(self._routes)
        self.units |= json.loads((schema.metadata or {}).get(UNITS_KEY.encode(), "{}"))
        self.take_attributes((schema.metadata or {}).get(ATTRIBUTES_KEY.encode(), "{}"))

    def _add(self, column: Any, route: list[str]) -> None:
        kind = _storage(column.type)
        while _is_list(kind):
            kind = _storage(kind.value_type)
        if pa.types.is_struct(kind):
            for inner in kind:
                self._add(inner, [*route, inner.name])
        else:
            self._routes[".".join(route)] = route
            self.units[".".join(route)] = (column.metadata or {}).get(b"unit", b"").decode(errors="replace")

    def _values(self, batch: Any, column: Column, first: int) -> Lists:
        where = f'{self.path}: the column "{column.heading}"'
        name, *fields = self._routes[column.heading]
        array, offsets = batch[name], None
        while True:
            array = getattr(array, "storage", array)
            if array.null_count:
                row = f" in row {first + pc.index(array.is_null(), True).as_py()}" if offsets is None else ""
                raise Error(f"{where} lacks a value{row}")
            if _is_list(array.type):  # lists within lists, such as layers of channels, are read row by row
                inner = np.concatenate([[0], np.cumsum(np.asarray(pc.list_value_length(array), np.int64))])
                array, offsets = array.flatten(), inner if offsets is None else inner[offsets]
            elif fields and pa.types.is_struct(array.type):
                array = array.field(fields.pop(0))
            else:
                break
        counts = None if offsets is None else np.diff(offsets)
        if pa.types.is_nested(array.type):
            raise Error(f"{where} holds {array.type}; expected numbers or lists of them")
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_boolean(array.type):
            return np.asarray(array), counts
        texts = array.cast(pa.string())
        if column.is_text:
            return np.array(texts.to_pylist(), str), counts
        return self._numbers.read([(column, texts, lambda _: where)])[0], counts

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        about, first = self._file.metadata, 0
        names = list({self._routes[column.heading][0] for column in columns})
        for number in range(about.num_row_groups):
            group = about.row_group(number)
            values = max(group.column(index).num_values for index in range(group.num_columns))
            size = max(1, group.num_rows * BATCH_ROWS // max(values, 1))
            try:
                for batch in self._file.iter_batches(size, [number], names, use_threads=False):
                    yield self.chunk(columns, [self._values(batch, column, first) for column in columns])
                    first += len(batch)
                    self.options.report.reached(first / about.num_rows)
            except (pa.ArrowException, OSError) as error:
                raise Error(f"{self.path} cannot be read after row {first}: {error}") from None
        if not first:
            empty = pa.RecordBatch.from_pylist([], self._file.schema_arrow)
            yield self.chunk(columns, [self._values(empty, column, 0) for column in columns])


@contextmanager
def open_table(path: Path, options: Options) -> Iterator[Table]:
    """A CSV, Parquet, ROOT or HDF5 file as a table."""
    kind = formats.recognise(path)
    if kind == "root":
        with path.open("rb") as stream:  # given a name, uproot would take colons for URLs and object paths
            yield TreeTable(path, options, stream)
    elif kind == "hdf5":
        with files.open_hdf5(path) as file:
            yield Hdf5Table(path, options, file)
    elif kind in ("parquet", "csv"):
        yield (ParquetTable if kind == "parquet" else CsvTable)(path, options)
    else:
        raise Error(f"{path} is no table; expected a CSV, Parquet or ROOT file, or the HDF5 file of another program")


def flat_chunks(table: Table, columns: Sequence[Column]) -> Iterator[dict[str, Array]]:
    """The table with one value of every column in each row, whether or not its entries hold lists."""
    for chunk in table.chunks(columns):
        counts = 1 if chunk.counts is None else chunk.counts
        yield chunk.rows | {name: np.repeat(values, counts) for name, values in chunk.entries.items()}


def whole(table: Table, columns: Sequence[Column]) -> dict[str, Array]:
    """All of `flat_chunks` at once."""
    return concatenate(list(flat_chunks(table, columns)))
