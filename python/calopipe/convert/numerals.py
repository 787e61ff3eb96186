"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calopipe.convert.columns import IDS, Column
from calopipe.errors import Error
from calopipe.units import Array

Where = Callable[[int], str]  # names the place of a row
_SPACES = " '\u00a0\u2009\u202f\u2019"  # these group digits whatever the decimal mark is
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]}{_SPACES}]\d{{3}})+)"
    return rf"(?i)^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)([ed][+-]?\d+)?|nan|inf|infinity|0x[0-9a-f]+)$"


def _matches(texts: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def is_number(text: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return any(re.match(_pattern(mark), text.strip()) for mark in _OTHER)


def _tidy(texts: Any) -> Any:
    """Strings without surrounding space, a spreadsheet's text marks ('7 and ="7") or a typographic minus."""
    trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(texts), "'=\"\u00a0")
    return pc.replace_substring(trimmed, "\u2212", "-")


def _decimal_mark(columns: Iterable[tuple[Any, Where]], usual: str) -> str | None:
    """The mark that the numbers show, or None if they have no mark at all.

    1,234 and 1.234 fit both marks. If nothing else decides, the `usual` mark is taken for a decimal mark, and the
    other is an error.
    """
    unsure: dict[str, str] = {}
    for texts, where in columns:
        point, comma = _matches(texts, _pattern(".")), _matches(texts, _pattern(","))
        if (point != comma).any():
            return "." if point[np.argmax(point != comma)] else ","
        for mark in _OTHER:
            if (rows := np.flatnonzero(point & _matches(texts, f"[{mark}]"))).size:
                unsure.setdefault(mark, f'{where(rows[0])} has "{texts[rows[0]]}"')
    if other := unsure.get(_OTHER[usual]):
        raise Error(f"{other}, which may have decimals or thousands; add --decimal . or --decimal ,")
    return usual if unsure else None


def _plain(texts: Any, mark: str, where: Where) -> Any:
    if (bad := np.flatnonzero(~_matches(texts, _pattern(mark)))).size:
        text = texts[bad[0]].as_py()
        hint = (
            f' with the decimal mark "{mark}", like the others' if _matches([text], _pattern(_OTHER[mark]))[0] else ""
        )
        raise Error(f'{where(bad[0])} has "{text}"; expected a number{hint}' if text else f"{where(bad[0])} is empty")
    return pc.replace_substring(pc.replace_substring_regex(texts, f"^[+]|[{_OTHER[mark]}{_SPACES}]", ""), mark, ".")


def _integer(text: str, column: Column, where: str) -> int:
    """A number with a point or an exponent may have been a float, and counts only if that cannot have rounded it."""
    if re.fullmatch(r"(?i)-?(\d+|0x[0-9a-f]+)", text):
        value = int(text, 16 if "x" in text.lower() else 10)
    else:
        number = Decimal(text.lower().replace("d", "e"))
        exponent = number.as_tuple().exponent
        if not (isinstance(exponent, int) and exponent <= 0 and abs(number) < 2**53 and number == int(number)):
            lost = "; a spreadsheet rounds long numbers unless their column is text" if abs(_real(text)) >= 1e11 else ""
            raise Error(f'{where} has "{text}"; expected a whole number with all its digits{lost}')
        value = int(number)
    limits = np.iinfo(column.dtype)
    if not (-(2**63) if column.name in IDS else limits.min) <= value <= limits.max:  # ids may come from a signed type
        raise Error(f"{where} has {value}; expected {limits.min} to {limits.max}")
    return value


def _real(text: str) -> float:
    return float.fromhex(text) if "x" in text.lower() else float(text.lower().replace("d", "e"))


def _parse(texts: Any, column: Column, mark: str, where: Where) -> Array:
    """Tidy strings as integers, which never pass through a float, or else as float64. Ids may come out signed."""
    dtype = column.dtype
    whole = dtype is not None and np.dtype(dtype).kind in "iu"
    target = pa.from_numpy_dtype(dtype) if whole else pa.float64()
    if whole or mark == ".":
        with suppress(pa.ArrowInvalid):
            return np.asarray(texts.cast(target))
    plain = _plain(texts, mark, where)
    for kind in [target, *[pa.int64()] * (column.name in IDS)]:
        with suppress(pa.ArrowInvalid):
            return np.asarray(plain.cast(kind))
    if not whole:
        return np.array([_real(text) for text in plain.to_pylist()])
    values = [_integer(text, column, where(row)) for row, text in enumerate(plain.to_pylist())]
    if column.name in IDS and max(values) >= 2**63:
        return np.array([value % 2**64 for value in values], dtype)
    return np.array(values, np.int64 if column.name in IDS else dtype)


class Reader:
    """Reads the numbers of one file, all with one decimal mark: the given one, or the first that they show."""

    def __init__(self, mark: str | None, usual: str = ".") -> None:
        self._mark, self._usual = mark, usual

    def read(self, columns: Sequence[tuple[Column, Any, Where]]) -> list[Array]:
        """The values of columns, each given with its Arrow strings and a way to name its rows."""
        tidy = [(column, _tidy(texts), where) for column, texts, where in columns]
        self._mark = self._mark or _decimal_mark(((texts, where) for _, texts, where in tidy), self._usual)
        found = [_parse(texts, column, self._mark or ".", where) for column, texts, where in tidy]
        for (column, texts, where), values in zip(tidy, found, strict=True):
            if column.dtype is None and (long := (np.abs(values) >= 2**53) & _matches(texts, r"^[+-]?\d+$")).any():
                row = int(np.argmax(long))
                raise Error(f"{where(row)} has {texts[row]}, but a further column is read as floats, which round it")
        return found
