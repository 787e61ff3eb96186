"""CSV tables as people and Geant4 save them."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calopipe.convert import csv_header, formats, numerals
from calopipe.convert.columns import Chunk, Column, Lists, Table
from calopipe.convert.options import BATCH_ROWS, Options, Reporter
from calopipe.errors import Error
from calopipe.units import Array

_LONGEST_LIST = 1 << 28  # characters in one cell of a column of lists


def _is_comment(row: list[str]) -> bool:
    """Not so a spreadsheet's #REF!, #N/A or ####."""
    return row[0].lstrip().startswith("#") and not row[0].rstrip().endswith(("!", "?", "N/A", "##"))


class CsvTable(Table):
    """A row is a hit or, in a table of Geant4's with vector columns, an event."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        with self._lines() as lines:
            self._header = csv_header.find(lines, options, path)
        self.headings, self.units = self._header.headings, self._header.units
        self._numbers = numerals.Reader(options.decimal, "," if self._header.delimiter == ";" else ".")
        self._declared = itertools.cycle(self.headings)
        self._commented = 0
        if self._header.lists:
            csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LIST))

    @contextmanager
    def _lines(self, report: Reporter | None = None) -> Iterator[Iterable[str]]:
        with formats.open_bytes(self.path, report) as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="")

    def _is_other_header(self, row: list[str], headings: list[str]) -> bool:
        if row[0].startswith("#column "):  # the files of Geant4's threads, joined
            return row[0].strip().split(None, 2)[-1] != next(self._declared)
        wordy = not any(map(numerals.is_number, row)) and (len(headings) == len(self.headings) or not _is_comment(row))
        return wordy and csv_header.known(headings, self.options) >= max(
            csv_header.known(self.headings, self.options), 2
        )

    def _regular(self, row: list[str], line: int) -> list[str] | None:
        """A row that is unusual in some way as an ordinary one, or None if it holds no data."""
        width, headings = len(self.headings), csv_header.headings(row, self._header.delimiter)
        if self._header.lists and len(row) == width and not _is_comment(row):
            return row  # even if its lists are all empty
        if not "".join(row).strip(" \t\u00a0-=`") or headings == self.headings:
            return None
        if self._is_other_header(row, headings):
            raise Error(f"{self.path}:{line}: this header differs from the first; give each table a file of its own")
        if _is_comment(row):
            if len(row) == width and numerals.is_number(row[-1]):
                self._commented += 1
                self.options.report.note(f"{self.path}: rows that start with # are left out as comments")
            return None
        if "".join(row[width:]).strip() or any(self.headings[len(row) :]):
            commas = len(row) > width and self._header.delimiter == ","
            hint = "; with decimal commas, separate the columns with semicolons" if commas else ""
            raise Error(f"{self.path}:{line}: the row has {len(row)} values, and the header {width}{hint}")
        return (row + [""] * width)[:width]

    def _blocks(self) -> Iterator[tuple[list[list[str]], list[int]]]:
        """Rows of the header's width, and their line numbers."""
        header, width = self._header, len(self.headings)
        line, rows, numbers, size, found = header.lines, [], [], 0, False
        with self._lines(self.options.report) as lines:
            reader = csv_header.rows(itertools.islice(lines, header.lines, None), header.delimiter, strict=True)
            try:
                for row in reader:
                    line = header.lines + reader.line_num
                    if (len(row) == width and row[0][-1:].isdigit() and row[0][0] in "-0123456789") or (
                        row := self._regular(row, line)
                    ):
                        rows.append(row)
                        numbers.append(line)
                        size += width + (sum(map(len, row)) // 8 if header.lists else 0)
                        if size >= BATCH_ROWS:
                            yield rows, numbers
                            rows, numbers, size, found = [], [], 0, True
            except csv.Error as error:
                raise Error(f"{self.path}:{line + 1}: {error}; check the quotation marks") from None
        if self._commented and not (found or rows):
            raise Error(f"{self.path}: every row starts with #, which marks a comment; remove that sign")
        yield rows, numbers

    def _where(self, column: Column, lines: Sequence[int] | Array) -> numerals.Where:
        return lambda row: f'{self.path}:{lines[row]}: "{column.heading}"'

    def _words(self, column: Column, cells: list[str], lines: list[int]) -> Lists:
        words = [word.strip().removeprefix("'") for word in cells]
        for row, word in enumerate(words):
            if not word or "\ufffd" in word:
                cause = "is not UTF-8; save as CSV UTF-8" if word else "is empty"
                raise Error(f"{self._where(column, lines)(row)} {cause}")
        return np.array(words, str), None

    def _texts(self, column: Column, cells: list[str]) -> tuple[Any, Array | None]:
        texts = pa.array(cells, pa.string())
        if column.heading not in self._header.lists:
            return texts, None
        lists = pc.split_pattern(pc.if_else(pc.equal(texts, ""), None, texts), self._header.lists[column.heading])
        return lists.flatten(), np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)

    def _convert(self, columns: Sequence[Column], rows: list[list[str]], lines: list[int]) -> Chunk:
        def cells(column: Column) -> list[str]:
            index = self.headings.index(column.heading)
            return [row[index] for row in rows]

        numeric = [(column, *self._texts(column, cells(column))) for column in columns if not column.is_text]
        places = [self._where(c, lines if counts is None else np.repeat(lines, counts)) for c, _, counts in numeric]
        numbers = self._numbers.read([(c, texts, where) for (c, texts, _), where in zip(numeric, places, strict=True)])
        data = {c.name: (values, counts) for (c, _, counts), values in zip(numeric, numbers, strict=True)}
        return self.chunk(columns, [self._words(c, cells(c), lines) if c.is_text else data[c.name] for c in columns])

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        self._declared = itertools.cycle(self.headings)
        for rows, lines in self._blocks():
            yield self._convert(columns, rows, lines)
