"""CSV tables as people save them."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from calopipe import units
from calopipe.convert import formats, numerals
from calopipe.convert.columns import Chunk, Column, Table, as_names, closeness, split_unit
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


def _row(line: str, delimiter: str) -> list[str]:
    return next(_rows([line], delimiter), [])


def _headings(row: list[str], delimiter: str) -> list[str]:
    if delimiter == " ":
        return re.findall(r"[^\s#]\S*(?: [\[(]\S+)?", " ".join(row))
    return [" ".join(cell.lstrip("\ufeff#' ").split()) for cell in row]


def _is_comment(row: list[str]) -> bool:
    """Not so a spreadsheet's #REF!, #N/A or ####."""
    return row[0].lstrip().startswith("#") and not row[0].rstrip().endswith(("!", "?", "N/A", "##"))


class CsvTable(Table):
    """The header is the line, and the delimiter the character, that gives the most known headings."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        with self._lines() as lines:
            start = [line[:100_000] for line in itertools.islice(lines, _HEADER_LINES)] or [""]
        choices = itertools.product(_DELIMITERS, range(len(start)))
        self._delimiter, number = max(choices, key=lambda choice: self._rank(choice[0], start[choice[1]]))
        self.headings = _headings(_row(start[number], self._delimiter), self._delimiter)
        self._header_line = number + 1
        self._numbers = numerals.Reader(options.decimal, "," if self._delimiter == ";" else ".")
        self._refuse_data(start[:number])
        self._read_units(_row("".join(start[number + 1 : number + 2]), self._delimiter))

    def _rank(self, delimiter: str, line: str) -> tuple[int, ...]:
        """How much a line looks like the header. Blanks also split a title into words, so they need more proof."""
        headings = _headings(_row(line, delimiter), delimiter)
        known = self._known(headings) if len(headings) > 1 else 0
        likely = delimiter != " " or 2 * known > len(headings)
        if not likely and known < 3:
            return ()
        return likely and known > 1, known, len(headings) > 1, known > 1 and not line.lstrip().startswith("#")

    def _refuse_data(self, title: list[str]) -> None:
        for number, line in enumerate(title, 1):
            row = _row(line, self._delimiter)
            if len(row) > 2 and all(map(numerals.is_number, row)):
                raise Error(
                    f"{self.path}:{number}: this row of numbers is above the header, in line {self._header_line}; "
                    "give each table a file of its own, or start the row with #"
                )

    @contextmanager
    def _lines(self, report: Reporter | None = None) -> Iterator[Iterable[str]]:
        with formats.open_bytes(self.path, report) as stream:
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace", newline="")

    def _known(self, headings: list[str]) -> int:
        names = [*_KNOWN, *(split_unit(heading)[0] for heading in self.options.map.values() if heading)]
        return sum(any(closeness(heading, name) for name in names) for heading in headings[:100] if heading)

    def _read_units(self, row: list[str]) -> None:
        """Takes the line under the header for a line of units, if it is one."""
        cells = [cell.strip(" #[]()-") for cell in row]
        if any(cells) and all(units.lookup(cell) for cell in cells if cell):
            self.units = dict(zip(self.headings, cells, strict=False))
            self._header_line += 1

    def _regular(self, row: list[str], line: int) -> list[str] | None:
        """A row that is unusual in some way as an ordinary one, or None if it holds no data."""
        width, headings = len(self.headings), _headings(row, self._delimiter)
        if not "".join(row).strip(" \t\u00a0-=`") or headings == self.headings:
            return None
        wordy = not any(map(numerals.is_number, row)) and (len(headings) == width or not _is_comment(row))
        if wordy and self._known(headings) >= max(self._known(self.headings), 2):
            raise Error(f"{self.path}:{line}: this header differs from the first; give each table a file of its own")
        if _is_comment(row):
            if len(row) == width and numerals.is_number(row[-1]):
                self.options.report.note(f"{self.path}: rows that start with # are left out as comments")
            return None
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

        def cells(column: Column) -> list[str]:
            index = self.headings.index(column.heading)
            return [row[index] for row in rows]

        numeric = [column for column in columns if not column.is_text]
        numbers = self._numbers.read([(c, pa.array(cells(c), pa.string()), place(c)) for c in numeric])
        values = {c.name: units.scaled(found, c.factor) for c, found in zip(numeric, numbers, strict=True)}
        for column in (column for column in columns if column.is_text):
            words = values[column.name] = as_names(word.strip().removeprefix("'") for word in cells(column))
            for row, word in enumerate(words):
                if not word or "\ufffd" in word:
                    raise Error(f"{place(column)(row)} {'is not UTF-8; save as CSV UTF-8' if word else 'is empty'}")
        return values

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        for rows, lines in self._blocks():
            yield Chunk(self._convert(columns, rows, lines))
