"""Finding calopipe's columns, and their units, among the headings of a table."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import units
from calopipe.convert.options import Options
from calopipe.errors import Error, missing
from calopipe.units import Array

_TYPES = units.TYPES | {"neighbour": np.uint64, "adc": np.int32}
_ALIASES = {
    "run": "runnumber runnum runno runnr runid",
    "event": "evt eventnumber eventnum eventno eventnr eventid evtid evtnum evtno",
    "id": "cell detid identifier channel channelid",
    "energy": "e edep",
    "time": "t",
    "sampling": "layer",
    "calorimeter": "detector",
    "dx": "widthx sizex",
    "dy": "widthy sizey",
    "dz": "widthz sizez",
    "x": "posx positionx",
    "y": "posy positiony",
    "z": "posz positionz",
    "noise": "sigma rms",
    "neighbour": "neighbor neighbourid neighborid",
}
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
    """A CSV file, a Parquet file or a ROOT tree."""

    noun = "column"

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        self.headings: list[str] = []
        self.units: dict[str, str] = {}  # by heading, where the file states them apart from it

    def unit_in(self, heading: str) -> str | None:
        """What the heading gives as its unit."""
        return split_unit(heading)[1]

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        """The columns, in calopipe's units, a bounded number of rows at a time."""
        raise NotImplementedError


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
    words = [_letters(name), *_ALIASES.get(name, "").split()]
    return int(word in words or re.sub(r"^(hits?|cells?)", "", word) in words)


def _mapped(table: Table, name: str) -> tuple[str | None, str | None]:
    wanted = table.options.map[name]
    if not wanted:
        return None, None
    if wanted in table.headings:
        return wanted, None
    stem, unit = split_unit(wanted)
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


def _has_degrees(table: Table) -> bool:
    stated = [*map(table.unit_in, table.headings), *table.units.values(), *table.options.units.values()]
    return any(units.lookup(unit or "") == units.lookup("deg") for unit in stated)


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
    if not stated and ours == "rad" and not _has_degrees(table):  # cells.py refuses angles that cannot be radians
        table.options.report.note(f'"{heading}" names no unit and is read in rad; --unit deg changes that')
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


def find(table: Table, required: Sequence[str], optional: Sequence[str] = (), text: Sequence[str] = ()) -> list[Column]:
    """The table's columns of these names; those of `text` are optional and may hold words.

    `--map NAME=HEADING` names one, and `--map NAME=` leaves one out.
    """
    columns = []
    for name in dict.fromkeys([*required, *optional, *text]):
        heading, unit = _mapped(table, name) if name in table.options.map else (_recognised(table, name), None)
        if heading is None and name in required:
            raise require(table, name)
        if heading is not None:
            if table.headings.count(heading) > 1:
                raise Error(f'{table.path} has the heading "{heading}" twice')
            columns.append(Column(name, heading, *_unit(table, name, heading, unit), is_text=name in text))
    return columns


def note_unused(table: Table, columns: Sequence[Column]) -> None:
    """Tells which headings are not converted."""
    used = {column.heading for column in columns}
    if unused := [heading for heading in table.headings if heading and heading not in used]:
        more = f" and {len(unused) - 8} more" if len(unused) > 8 else ""
        table.options.report.note(f"left out: {', '.join(unused[:8])}{more}")
