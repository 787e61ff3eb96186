"""Finding calopipe's columns, and their units, among the headings of a table."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import units
from calopipe.convert.ids import SignedIds
from calopipe.convert.options import Options
from calopipe.errors import Error, listing, missing
from calopipe.units import Array
from calopipe.writing import ATTRIBUTES_KEY

Lists = tuple[Array, Array | None]  # a column's values and, if its entries are lists, their lengths
IDS = ("id", "neighbour")
_TYPES = units.TYPES | {"neighbour": np.uint64, "adc": np.int32, "layer": np.int32}
_DEFINITIONS = Path(__file__).with_name("headings.def").read_text()
_HEADINGS = set(re.findall(r'^HEADING\("(\w+)", "(\w+)"\)', _DEFINITIONS, re.MULTILINE))
_PREFIXES = ["", *re.findall(r'^PREFIX\("(\w+)"\)', _DEFINITIONS, re.MULTILINE)]
_BRACKETED = re.compile(r"(.*?)\s*[\[({]\s*(?:in )?([^\[\](){}]*?)\s*[\])}]")
_TRAILING = re.compile(r"(.+?)(?:[\s_]+in)?[\s_/,.-]+([^\s_/,.-]+)")


@dataclass
class Column:
    """A column of calopipe's, the heading under which the table has it, and the factor to its unit."""

    name: str
    heading: str
    unit: str = ""
    factor: float = 1
    is_text: bool = False

    @property
    def dtype(self) -> Any:
        """The type that the file formats give it, or None."""
        return _TYPES.get(self.name)


@dataclass
class Chunk:
    """Part of a table. If its entries hold lists, `rows` has these end to end and `entries` the other columns."""

    rows: dict[str, Array]
    counts: Array | None = None
    entries: dict[str, Array] = field(default_factory=dict)


class Table:
    """A CSV file, a Parquet file, a ROOT tree or the datasets of an HDF5 file."""

    noun = "column"

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.headings: list[str] = []
        self.units: dict[str, str] = {}  # by heading, where the file states them apart from it
        self.attributes: dict[str, str] = {}  # of the hits, in a file that we wrote
        self.paths: dict[str, str] = {}  # longer names by which --map may give a heading
        self._ids = SignedIds(options.id_bits)

    def take_attributes(self, stored: str | bytes) -> None:
        """Takes the hits' attributes from what `export` stored."""
        try:
            self.attributes = {key: str(text) for key, text in json.loads(stored).get("hits", {}).items()}
        except (ValueError, AttributeError):
            raise Error(f"{self.path}: its {ATTRIBUTES_KEY} are damaged") from None

    def unit_in(self, heading: str) -> str | None:
        """What the heading gives as its unit."""
        return split_unit(heading)[1]

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        """The columns, in calopipe's units, a bounded number of rows at a time."""
        raise NotImplementedError

    def _converted(self, column: Column, values: Array, where: str) -> Array:
        if column.is_text:
            return as_names(values) if values.dtype.kind == "U" else values
        values = units.cast(values, None, where)
        if column.name in IDS:
            values = self._ids.unsigned(values, where)
        elif column.name == "event":
            values = units.unsigned(values)
        values = units.scaled(values, column.factor)
        if column.name == "time":  # whether it may be rounded shows only when the events are known
            return values if values.dtype == np.float32 else values.astype(np.float64)
        return units.cast(values, column.dtype, where)

    def chunk(self, columns: Sequence[Column], data: Sequence[Lists]) -> Chunk:
        """The columns as they were read, in calopipe's units and types."""
        chunk = Chunk({})
        for column, (values, counts) in zip(columns, data, strict=True):
            where = f'{self.path}: the {self.noun} "{column.heading}"'
            if counts is not None and chunk.counts is not None and not np.array_equal(counts, chunk.counts):
                raise Error(f'{where} and "{next(iter(chunk.rows))}" have lists of different lengths')
            chunk.counts = chunk.counts if counts is None else counts
            (chunk.entries if counts is None else chunk.rows)[column.name] = self._converted(column, values, where)
        return Chunk(chunk.entries) if chunk.counts is None else chunk


def as_names(words: Iterable[str]) -> Array:
    """Text in one spelling, whichever way it encodes accents and blanks."""
    return np.array([unicodedata.normalize("NFC", word).replace("\u00a0", " ").strip() for word in words], str)


def split_unit(heading: str) -> tuple[str, str | None]:
    """The name and the unit in headings such as E [GeV], E (GeV), E/GeV, energy_GeV and Energy in GeV."""
    if match := _BRACKETED.fullmatch(heading.strip()):
        return match[1], match[2] or None
    if (match := _TRAILING.fullmatch(heading.strip())) and units.lookup(match[2]):
        return match[1], match[2]
    return heading, None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def closeness(heading: str, name: str) -> int:
    """2 if the heading spells the name, 1 if it is another word for it, and otherwise 0."""
    word = _letters(split_unit(heading)[0])
    if word == _letters(name):
        return 2
    stems = [word.removeprefix(prefix) for prefix in _PREFIXES]
    return int(any(stem == _letters(name) or (name, stem) in _HEADINGS for stem in stems))


def _mapped(table: Table, name: str) -> tuple[str | None, str | None]:
    wanted = table.paths.get(table.options.map[name].lstrip("/"), table.options.map[name])
    if not wanted:
        return None, None
    if wanted in table.headings:
        return wanted, None
    stem, unit = split_unit(wanted)
    stem = table.paths.get(stem.lstrip("/"), stem)
    for spelling in (str.strip, _letters):
        found = [heading for heading in table.headings if spelling(split_unit(heading)[0]) == spelling(stem)]
        if len(found) == 1:
            return found[0], unit
    raise missing(table.path, table.noun, wanted, table.headings)


def _recognised(table: Table, name: str) -> str | None:
    free = [heading for heading in table.headings if heading not in table.options.map.values()]
    best = max((closeness(heading, name) for heading in free), default=0)
    found = [heading for heading in free if best and closeness(heading, name) == best]
    if len(found) > 1:
        raise Error(f'{table.path}: both "{found[0]}" and "{found[1]}" could be the {name}; choose with --map {name}=')
    return found[0] if found else None


def _heading(table: Table, name: str) -> tuple[str | None, str | None]:
    """The heading of a column, and the unit that --map gives with it."""
    return _mapped(table, name) if name in table.options.map else (_recognised(table, name), None)


def _closes_circle(phi: Array) -> bool:
    """Whether the step from the last angle round to the first, in rad, is like the steps between the others."""
    steps = np.diff(np.unique(phi))
    closing = 2 * np.pi - steps.sum()
    return len(steps) > 1 and bool(0.99 * steps.min() <= closing <= 1.01 * steps.max() < np.pi)


def _shows_radians(table: Table) -> bool:
    """Whether angles without a unit must be in rad: others are, or phi goes round once, or it agrees with x and y."""
    stated = [*map(table.unit_in, table.headings), *table.units.values(), *table.options.units.values()]
    if angles := {known for unit in stated if (known := units.lookup(unit or "")) and known[0] == "rad"}:
        return angles == {("rad", 1)}
    if (heading := _heading(table, "phi")[0]) is None:
        return False
    wanted = [Column("phi", heading), *(find(table, ["x", "y"]) if has(table, "x") and has(table, "y") else [])]
    seen, largest, error = np.empty(0), 0.0, 0.0 if len(wanted) > 1 else np.inf
    for chunk in table.chunks(wanted):
        phi, *point = ((chunk.rows | chunk.entries)[column.name] for column in wanted)
        seen, largest = np.union1d(seen, phi.round(4)), max(largest, float(np.abs(phi).max(initial=0)))
        if point and len(point[0]) == len(point[1]) == len(phi):
            turn = np.angle((point[0] + 1j * point[1]) * np.exp(-1j * phi))
            error = max(error, float(np.abs(turn).max(initial=0)))
    return largest <= 2 * np.pi + 1e-3 and (error <= min(0.05, largest / 10) or _closes_circle(seen))


def _unit(table: Table, name: str, heading: str, mapped_unit: str | None) -> tuple[str, float]:
    """calopipe's unit for the column, and the factor to it."""
    where = f'{table.path}: the {table.noun} "{heading}"'
    in_heading, chosen = table.unit_in(heading), [mapped_unit, table.options.units.get(name)]
    if any(chosen) and not units.lookup(in_heading or ""):
        in_heading = None  # a remark, as in "energy (calibrated)"
    stated = [unit for unit in (in_heading, table.units.get(heading), *chosen) if unit]
    ours = units.UNITS.get(name)
    if name not in _TYPES and (known := next(filter(None, map(units.lookup, stated)), None)):
        ours = known[0]
        if known[1] != 1:
            table.options.report.note(f'"{heading}" is converted to {ours}')
    if ours is None:
        return "", 1
    stated = stated or [unit for unit in [table.options.units.get(ours)] if unit]
    if not stated and ours == "rad":
        if not _shows_radians(table):
            raise Error(f"{where} has no unit; if it is in degrees, add --unit deg, and otherwise --unit rad")
        return ours, 1
    if not stated:
        raise Error(f'{where} has no unit; add an option such as --unit {ours}, or name it as in "{heading} [{ours}]"')
    factors = {units.factor(unit, ours, where) for unit in stated}
    if len(factors) > 1:
        raise Error(f"{where} is given two units, {' and '.join(dict.fromkeys(stated))}")
    return ours, factors.pop()


def require(table: Table, name: str) -> Error:
    """The error for a column that is needed and was not found."""
    if table.options.map.get(name) == "":
        return Error(f"{table.path}: the {name} is needed, so --map {name}= cannot leave it out")
    return Error(f"{missing(table.path, table.noun, name, table.headings)}; name the right one with --map {name}=NAME")


def has(table: Table, name: str) -> bool:
    """Whether `find` would look at some heading for that name."""
    return bool(table.options.map.get(name, any(closeness(heading, name) for heading in table.headings)))


def has_unit(table: Table, name: str) -> bool:
    """Whether the table has this column beyond doubt, with a unit that fits it."""
    try:
        return bool(find(table, [], [name]))
    except Error:
        return False


def column(table: Table, name: str, heading: str, unit: str | None = None, is_text: bool = False) -> Column:
    """The column under this heading, with the factor to its unit."""
    if table.headings.count(heading) > 1:
        raise Error(f'{table.path} has the heading "{heading}" twice')
    return Column(name, heading, *_unit(table, name, heading, unit), is_text=is_text)


def find(table: Table, required: Sequence[str], optional: Sequence[str] = (), text: Sequence[str] = ()) -> list[Column]:
    """The table's columns of these names; those of `text` are optional and may hold words.

    `--map NAME=HEADING` names one, and `--map NAME=` leaves one out.
    """
    columns = []
    for name in dict.fromkeys([*required, *optional, *text]):
        heading, unit = _heading(table, name)
        if heading is None and name in required:
            raise require(table, name)
        if heading is not None:
            columns.append(column(table, name, heading, unit, name in text))
    return columns


def unused(table: Table, columns: Sequence[Column]) -> list[str]:
    """The headings that are not converted."""
    used = {column.heading for column in columns}
    return [heading for heading in table.headings if heading and heading not in used]


def note_unused(table: Table, columns: Sequence[Column]) -> None:
    """Tells which headings are not converted."""
    if left := unused(table, columns):
        table.options.report.note(f"left out: {listing(left)}")
