"""CSV tables as people save them."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from calopipe import units
from calopipe.convert import formats, numerals
from calopipe.convert.columns import TEXT_COLUMNS, Chunk, Column, Table, closeness, split_unit
from calopipe.convert.options import BATCH_ROWS, Options, Reporter
from calopipe.errors import Error
from calopipe.units import Array

_HEADER_LINES = 200  # the header is among the first this many lines
_KNOWN = "run event id energy adc x y z eta phi sampling noise neighbour".split()  # noqa: SIM905
_DELIMITERS = ",;\t| "


def _rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _headings(row: list[str], delimiter: str) -> list[str]:
    if delimiter == " ":
        return re.findall(r"[^\s#]\S*(?: [\[(]\S+)?", " ".join(row))
    return [" ".join(cell.lstrip("\ufeff#' ").split()) for cell in row]


class CsvTable(Table):
    """The header is the line, and the delimiter the character, that gives the most known headings."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self._mark = options.decimal
        with self._lines() as lines:
            start = list(itertools.islice(lines, _HEADER_LINES))
        best = (-1, False)
        for delimiter, (number, line) in itertools.product(_DELIMITERS, enumerate(start, 1)):
            headings = _headings(next(_rows([line[:100_000]], delimiter), []), delimiter)
            known = self._known(headings)
            score = (known if len(headings) > 1 else 0, len(headings) > 1)
            if score > best and (delimiter != " " or 2 * known > len(headings)):
                best, self.headings, self._delimiter, self._header_line = score, headings, delimiter, number
        self._read_units(start[self._header_line : self._header_line + 1])

    @contextmanager
    def _lines(self, report: Reporter | None = None) -> Iterator[Iterable[str]]:
        with formats.open_bytes(self.path, report) as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="")

    def _known(self, headings: list[str]) -> int:
        names = [*_KNOWN, *(split_unit(heading)[0] for heading in self.options.map.values() if heading)]
        return sum(any(closeness(heading, name) for name in names) for heading in headings[:100] if heading)

    def _read_units(self, lines: list[str]) -> None:
        """Takes the line under the header for a line of units, if it is one."""
        cells = [cell.strip(" #[]()-") for cell in next(_rows(lines, self._delimiter), [])]
        if any(cells) and all(units.lookup(cell) for cell in cells if cell):
            self.units = dict(zip(self.headings, cells, strict=False))
            self._header_line += 1

    def _regular(self, row: list[str], line: int) -> list[str] | None:
        """A row that is unusual in some way as an ordinary one, or None if it holds no data."""
        width = len(self.headings)
        if not "".join(row).strip(" \t\u00a0-=`") or _headings(row, self._delimiter) == self.headings:
            return None
        if row[0].lstrip().startswith("#") and not row[0].rstrip().endswith(("!", "?", "N/A", "##")):
            return None  # a comment, and not a spreadsheet's #REF!
        if "".join(row[width:]).strip() or any(self.headings[len(row) :]):
            hint = "; with decimal commas, separate the columns with semicolons" if len(row) > width else ""
            hint = hint if self._delimiter == "," else ""
            raise Error(f"{self.path}:{line}: the row has {len(row)} values, and the header {width}{hint}")
        return (row + [""] * width)[:width]

    def _blocks(self) -> Iterator[tuple[list[list[str]], list[int]]]:
        """Rows of the header's width, and their line numbers."""
        width, line, rows, numbers = len(self.headings), self._header_line, [], []
        with self._lines(self.options.report) as lines:
            reader = _rows(itertools.islice(lines, self._header_line, None), self._delimiter, strict=True)
            try:
                for row in reader:
                    line = self._header_line + reader.line_num
                    if (len(row) == width and row[0].isdigit()) or (row := self._regular(row, line)):
                        rows.append(row)
                        numbers.append(line)
                        if len(rows) * width >= BATCH_ROWS:
                            yield rows, numbers
                            rows, numbers = [], []
            except csv.Error as error:
                raise Error(f"{self.path}:{line + 1}: {error}; check the quotation marks") from None
        yield rows, numbers

    def _convert(self, columns: Sequence[Column], rows: list[list[str]], lines: list[int]) -> dict[str, Array]:
        def place(column: Column) -> numerals.Where:
            return lambda row: f'{self.path}:{lines[row]}: "{column.heading}"'

        places = [self.headings.index(column.heading) for column in columns]
        texts = {c.name: pa.array([row[i] for row in rows], pa.string()) for c, i in zip(columns, places, strict=True)}
        numeric = [(c, numerals.tidy(texts[c.name])) for c in columns if c.name not in TEXT_COLUMNS]
        usual = "," if self._delimiter == ";" else "."
        self._mark = self._mark or numerals.decimal_mark(((text, place(c)) for c, text in numeric), usual)
        values = {
            c.name: units.scaled(numerals.parse(text, c.dtype, self._mark or ".", place(c)), c.factor)
            for c, text in numeric
        }
        for column in (column for column in columns if column.name in TEXT_COLUMNS):
            words = [word.strip().removeprefix("'") for word in texts[column.name].to_pylist()]
            if bad := [row for row, word in enumerate(words) if not word or "\ufffd" in word]:
                raise Error(
                    f"{place(column)(bad[0])} {'is not UTF-8; save as CSV UTF-8' if words[bad[0]] else 'is empty'}"
                )
            values[column.name] = np.array(words, str)
        return values

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        for rows, lines in self._blocks():
            yield Chunk(self._convert(columns, rows, lines))
