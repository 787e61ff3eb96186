"""Numbers as people and spreadsheets write them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def tidy(texts: Any) -> Any:
    """Strings without surrounding space, a spreadsheet's text marks ('7 and ="7") or a typographic minus."""
    trimmed = pc.utf8_trim(pc.utf8_trim_whitespace(texts), "'=\"\u00a0")
    return pc.replace_substring(trimmed, "\u2212", "-")


def decimal_mark(columns: Iterable[tuple[Any, Where]], usual: str) -> str | None:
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


def _integer(text: str, dtype: Any, where: str) -> int:
    whole, point, fraction = text.partition(".")
    try:
        value = int(whole, 16 if "x" in whole.lower() else 10)
    except ValueError:
        value = None
    if value is None or fraction.strip("0") or (point and value >= 2**53):
        lost = "; a spreadsheet rounds long numbers unless their column is text" if abs(_real(text)) >= 1e11 else ""
        raise Error(f'{where} has "{text}"; expected a whole number with all its digits{lost}')
    if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        raise Error(f"{where} has {value}; expected {np.iinfo(dtype).min} to {np.iinfo(dtype).max}")
    return value


def _real(text: str) -> float:
    return float.fromhex(text) if "x" in text.lower() else float(text.lower().replace("d", "e"))


def parse(texts: Any, dtype: Any, mark: str, where: Where) -> Array:
    """Tidy strings as integers of `dtype`, which never pass through a float, or else as float64."""
    whole = dtype is not None and np.dtype(dtype).kind in "iu"
    target = pa.from_numpy_dtype(dtype) if whole else pa.float64()
    try:
        if whole or mark == ".":
            return np.asarray(texts.cast(target))
    except pa.ArrowInvalid:
        pass
    plain = _plain(texts, mark, where)
    try:
        return np.asarray(plain.cast(target))
    except pa.ArrowInvalid:
        if whole:
            return np.array([_integer(text, dtype, where(row)) for row, text in enumerate(plain.to_pylist())], dtype)
        return np.array([_real(text) for text in plain.to_pylist()])
