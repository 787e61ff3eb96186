"""Where a CSV table starts, and what its columns are called."""

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from calopipe import units
from calopipe.convert import numerals
from calopipe.convert.columns import closeness, split_unit
from calopipe.convert.options import Options
from calopipe.errors import Error

LINES = 200  # the header is among the first this many lines
GEANT4 = "#class tools::wcsv::ntuple"
_KNOWN = "run event id energy adc x y z eta phi sampling noise neighbour".split()  # noqa: SIM905
_DELIMITERS = ",;\t| "


@dataclass
class Header:
    """The headings, and how the rows after the first `lines` lines are written."""

    headings: list[str]
    delimiter: str
    lines: int
    units: dict[str, str] = field(default_factory=dict)
    lists: dict[str, str] = field(default_factory=dict)  # the columns whose cells are lists, and their separator


def rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    """The one place where text is split into cells. Blanks and tabs that align columns count as one delimiter."""
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _row(line: str, delimiter: str) -> list[str]:
    return next(rows([line], delimiter), [])


def headings(row: list[str], delimiter: str) -> list[str]:
    """A row read as a header."""
    if delimiter == " ":
        return re.findall(r"[^\s#]\S*(?: [\[(]\S+)?", " ".join(row))
    return [" ".join(cell.lstrip("\ufeff#' ").split()) for cell in row]


def known(words: list[str], options: Options) -> int:
    """How many of the words name a column that we look for."""
    mapped = [split_unit(heading)[0] for heading in options.map.values() if heading]
    names = [*_KNOWN, *(name for name in mapped if not name.isdecimal())]
    return sum(any(closeness(word, name) for name in names) for word in words[:100] if word)


def _rank(line: str, delimiter: str, options: Options) -> tuple[int, ...]:
    """How much a line looks like the header. Blanks also split a title into words, so they need more proof."""
    words = headings(_row(line, delimiter), delimiter)
    count = known(words, options) if len(words) > 1 else 0
    likely = delimiter != " " or 2 * count > len(words)
    if not likely and count < 3:
        return ()
    return likely and count > 1, count, len(words) > 1, count > 1 and not line.lstrip().startswith("#")


def _geant4(lines: Iterable[str]) -> Header:
    """Geant4 declares each column in a comment, as in `#column double Edep`, and the delimiters by their codes."""
    comments = [line.split(None, 1) for line in itertools.takewhile(lambda line: line.startswith("#"), lines)]
    codes = {words[0]: words[-1].strip() for words in comments}
    marks = [codes.get(key, "") for key in ("#separator", "#vector_separator")]
    delimiter, inner = (
        chr(int(m)) if re.fullmatch(r"[1-9]\d{0,2}", m) else d for m, d in zip(marks, ",;", strict=True)
    )
    declared = [words[-1].strip().partition(" ") for words in comments if words[0] == "#column"]
    lists = {name: inner for kind, _, name in declared if "vector" in kind or kind.endswith("[]")}
    return Header([name for _, _, name in declared], delimiter, len(comments), lists=lists)


def _numbered(start: Sequence[str]) -> Header | None:
    """A table of numbers alone has the headings 1, 2 and so on."""
    first = next((line for line in start if line.strip() and not line.lstrip().startswith("#")), "")
    for delimiter in ";\t|, ":  # the comma may also be a decimal mark
        row = _row(first.rstrip().removesuffix(delimiter), delimiter)
        if len(row) > 1 and all(map(numerals.is_number, row)):
            return Header([str(number) for number in range(1, len(row) + 1)], delimiter, start.index(first))
    return None


def find(lines: Iterable[str], options: Options, path: object) -> Header:
    """The header is the line, and the delimiter the character, that gives the most known headings."""
    lines = iter(lines)
    start = [line[:100_000] for line in itertools.islice(lines, LINES)] or [""]
    if start[0].startswith(GEANT4):
        return _geant4(itertools.chain(start, lines))
    choices = itertools.product(_DELIMITERS, range(len(start)))
    delimiter, number = max(choices, key=lambda choice: _rank(start[choice[1]], choice[0], options))
    header = Header(headings(_row(start[number], delimiter), delimiter), delimiter, number + 1)
    if not known(header.headings, options) and (numbered := _numbered(start)):
        if not options.map:
            raise Error(
                f"{path} has no header; add one, or give the columns by their numbers, "
                "as in --map x=1,y=2,layer=3,energy=4 for the tables of CLUE"
            )
        return numbered
    for above, line in enumerate(start[:number], 1):
        if len(row := _row(line, delimiter)) > 2 and all(map(numerals.is_number, row)):
            raise Error(
                f"{path}:{above}: this row of numbers is above the header, in line {header.lines}; "
                "give each table a file of its own, or start the row with #"
            )
    below = [cell.strip(" #[]()-") for cell in _row("".join(start[number + 1 : number + 2]), delimiter)]
    if any(below) and all(units.lookup(cell) for cell in below if cell):
        header.units, header.lines = dict(zip(header.headings, below, strict=False)), header.lines + 1
    return header
