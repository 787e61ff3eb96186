"""Parquet files and ROOT trees as tables, and the choice among all three kinds."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import uproot

from calopipe import units
from calopipe.convert import formats, numerals
from calopipe.convert.columns import Chunk, Column, Table, as_names
from calopipe.convert.csv_table import CsvTable
from calopipe.convert.options import BATCH_ROWS, Options
from calopipe.errors import Error, missing
from calopipe.units import Array
from calopipe.writing import UNITS_KEY

_STEP_BYTES = 2 << 20


def _chunk(table: Table, columns: Sequence[Column], data: list[tuple[Array, Array | None]]) -> Chunk:
    """Joins columns, each given as its values and, if its entries are lists, their lengths."""
    chunk = Chunk({})
    for column, (values, counts) in zip(columns, data, strict=True):
        where = f'{table.path}: the {table.noun} "{column.heading}"'
        if column.is_text:
            values = as_names(values) if values.dtype.kind == "U" else values
        else:
            values = units.cast(units.unsigned(values) if column.dtype is np.uint64 else values, None, where)
            values = units.cast(units.scaled(values, column.factor), column.dtype, where)
        if counts is not None and chunk.counts is not None and not np.array_equal(counts, chunk.counts):
            raise Error(f'{where} and "{next(iter(chunk.rows))}" have lists of different lengths')
        chunk.counts = chunk.counts if counts is None else counts
        (chunk.entries if counts is None else chunk.rows)[column.name] = values
    return Chunk(chunk.entries) if chunk.counts is None else chunk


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

    def _add(self, column: Any, route: list[str]) -> None:
        kind = _storage(column.type)
        kind = _storage(kind.value_type) if _is_list(kind) else kind
        if pa.types.is_struct(kind):
            for inner in kind:
                self._add(inner, [*route, inner.name])
        else:
            self._routes[".".join(route)] = route
            self.units[".".join(route)] = (column.metadata or {}).get(b"unit", b"").decode(errors="replace")

    def _values(self, batch: Any, column: Column, first: int) -> tuple[Array, Array | None]:
        where = f'{self.path}: the column "{column.heading}"'
        name, *fields = self._routes[column.heading]
        array, counts = batch[name], None
        while True:
            array = getattr(array, "storage", array)
            if array.null_count:
                row = f" in row {first + pc.index(array.is_null(), True).as_py()}" if counts is None else ""
                raise Error(f"{where} lacks a value{row}")
            if _is_list(array.type) and counts is None:
                array, counts = array.flatten(), np.asarray(pc.list_value_length(array), np.int64)
            elif fields and pa.types.is_struct(array.type):
                array = array.field(fields.pop(0))
            else:
                break
        if pa.types.is_nested(array.type):
            raise Error(f"{where} has lists within lists; expected one value or one list in each row")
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
                    yield _chunk(self, columns, [self._values(batch, column, first) for column in columns])
                    first += len(batch)
                    self.options.report.reached(first / about.num_rows)
            except (pa.ArrowException, OSError) as error:
                raise Error(f"{self.path} cannot be read after row {first}: {error}") from None
        if not first:
            empty = pa.RecordBatch.from_pylist([], self._file.schema_arrow)
            yield _chunk(self, columns, [self._values(empty, column, 0) for column in columns])


@contextmanager
def _reading_root(where: object) -> Iterator[None]:
    """uproot and its decompressors raise exceptions of many kinds on a damaged file."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"{where} cannot be read: {' '.join(str(error).split())[:300] or type(error).__name__}") from None


def _tree_name(file: Any, path: Path, wanted: str | None) -> str:
    kinds = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
    trees = [name for name, kind in file.classnames(cycle=False).items() if kind in kinds]
    if not trees and "ROOT::Experimental::RNTuple" in file.classnames().values():
        raise Error(f"{path} has an RNTuple of before ROOT 6.34, which cannot be read; write it again, or as a TTree")
    if wanted is None and len(trees) == 1:
        return str(trees[0])
    if wanted is None and "events" not in trees:
        raise Error(f"{path} has the trees {', '.join(trees)}; choose with --tree" if trees else f"{path} has no tree")
    if wanted is not None and wanted not in trees:
        raise missing(path, "tree", wanted, trees)
    return wanted or "events"


def _leaves(tree: Any) -> dict[str, tuple[Any, str | None]]:
    """By heading, the branch or field that holds values, and which of its leaves if it has a list of them."""
    found = {path: branch for path, branch in tree.items() if not branch.keys()}
    if not isinstance(tree, uproot.TTree):
        return {path: (field, None) for path, field in found.items()}
    names = Counter(branch.name for branch in found.values())
    leaves: dict[str, tuple[Any, str | None]] = {}
    for path, branch in found.items():
        name = branch.name if names[branch.name] == 1 else path.replace("/", ".")  # as in two objects of one class
        listed = [leaf.member("fName") for leaf in branch.member("fLeaves")]
        leaves |= {f"{name}.{leaf}": (branch, leaf) for leaf in listed} if len(listed) > 1 else {name: (branch, None)}
    return leaves


class TreeTable(Table):
    """A TTree or an RNTuple. An entry is a hit, or an event with lists."""

    noun = "branch"

    def __init__(self, path: Path, options: Options, stream: Any) -> None:
        super().__init__(path, options)
        size = path.stat().st_size
        with _reading_root(f"{path}, which ends at byte {size},"):
            header = uproot.ReadOnlyFile(stream, array_cache=None)
            if header.fEND > size:
                raise formats.cut_short(path, "ROOT", f"its header promises {header.fEND} bytes")
            self.file = header.root_directory
            self._tree = self.file[_tree_name(self.file, path, options.tree)]
            self._leaves = _leaves(self._tree)
            self.headings = list(self._leaves)
            self.units = json.loads(str(self.file[UNITS_KEY])) if UNITS_KEY in self.file else {}

    def unit_in(self, heading: str) -> str | None:
        """The brackets of energy[100] and energy[n] give the length of an array."""
        unit = super().unit_in(heading) or ""
        return None if heading.endswith(f"[{unit}]") and (unit.isdigit() or unit in self.headings) else unit

    def steps(self, headings: Sequence[str]) -> Iterator[dict[str, Any]]:
        """The branches as awkward arrays, some entries at a time, and at least once."""
        entries = self._tree.num_entries
        size = 3 * self.path.stat().st_size
        if isinstance(self._tree, uproot.TTree):
            size = sum(self._leaves[heading][0].uncompressed_bytes for heading in headings)
        step = min(BATCH_ROWS, max(1, entries * _STEP_BYTES // max(size, 1)))
        for start in range(0, max(entries, 1), step):
            span = {"entry_start": start, "entry_stop": min(start + step, entries)}
            arrays = {}
            for heading in headings:
                with _reading_root(f'{self.path}: the branch "{heading}", from entry {start},'):
                    branch, leaf = self._leaves[heading]
                    arrays[heading] = branch.array(**span)[leaf or ...]
            self.options.report.reached(start / max(entries, 1))
            yield arrays

    def _values(self, array: Any, column: Column) -> tuple[Array, Array | None]:
        if array.ndim > 2 or array.fields:
            raise Error(
                f'{self.path}: "{column.heading}" holds {array.type.content}; expected numbers or lists of them'
            )
        if array.ndim == 1:
            return ak.to_numpy(array), None
        return ak.to_numpy(ak.flatten(array)), ak.to_numpy(ak.num(array))

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        for arrays in self.steps([column.heading for column in columns]):
            yield _chunk(self, columns, [self._values(arrays[column.heading], column) for column in columns])


@contextmanager
def open_table(path: Path, options: Options) -> Iterator[Table]:
    """A CSV, Parquet or ROOT file as a table."""
    kind = formats.recognise(path)
    if kind == "root":
        with path.open("rb") as stream:  # given a name, uproot would take colons for URLs and object paths
            yield TreeTable(path, options, stream)
    elif kind in ("parquet", "csv"):
        yield (ParquetTable if kind == "parquet" else CsvTable)(path, options)
    else:
        raise Error(f"{path} is no table; expected a CSV, Parquet or ROOT file")


def flat_chunks(table: Table, columns: Sequence[Column]) -> Iterator[dict[str, Array]]:
    """The table with one value of every column in each row, whether or not its entries hold lists."""
    for chunk in table.chunks(columns):
        counts = 1 if chunk.counts is None else chunk.counts
        yield chunk.rows | {name: np.repeat(values, counts) for name, values in chunk.entries.items()}


def concatenate(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    """Joins pieces that all have the same columns."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def whole(table: Table, columns: Sequence[Column]) -> dict[str, Array]:
    """All of `flat_chunks` at once."""
    return concatenate(list(flat_chunks(table, columns)))
