"""Cell ids: those kept in a signed type, and the bit fields within them."""

import re

import numpy as np

from calopipe import units
from calopipe.errors import Error
from calopipe.units import Array

Field = tuple[int, int]  # the first bit, and the width, which is negative if the field is signed


class SignedIds:
    """Gives the ids of one table their bits. Text and 64-bit columns do not say how wide a negative id was."""

    def __init__(self, chosen_bits: int | None) -> None:
        self._chosen = chosen_bits
        self._used: int | None = None
        self._least = self._most = 0

    def _bits(self, values: Array, where: str) -> int:
        self._least, self._most = min(self._least, int(values.min())), max(self._most, int(values.max()))
        bits = 32 if -(2**31) <= self._least < -(2**15) and self._most < 2**31 else 64
        if self._used not in (None, bits):
            raise Error(f"{where} has negative ids that may be of 32 or of 64 bits; add --id-bits 32 or --id-bits 64")
        if ((values < 0) & (values >= -(2**31))).any():
            self._used = bits
        return bits

    def unsigned(self, values: Array, where: str) -> Array:
        """The ids as unsigned integers."""
        if values.dtype.kind == "f":  # as a TNtuple or a column with gaps holds them
            values = units.cast(values, np.int64, where)
        if not values.size:
            return values
        is_int32 = values.dtype.kind == "i" and values.itemsize == 4
        bits = self._chosen or (32 if is_int32 else self._bits(values, where))
        if values.dtype.kind == "u":
            return values
        if bits == 32 and values.min() < -(2**31):
            raise Error(f"{where} has {values.min()}, which does not fit in the 32 bits of --id-bits")
        wide = values.astype(np.int64, copy=False)
        return (wide if bits == 64 else np.where(wide < 0, wide + 2**32, wide)).view(np.uint64)


def parse_encoding(encoding: str) -> dict[str, Field]:
    """The fields of a string such as system:5,layer:9,x:32:-16 or LCIO's M:3,S-1:3,K-1:6.

    Names are in lower case and have _ for other signs. LCIO's K-1 or K becomes `layer`.
    """
    fields, offset = {}, 0
    for item in "".join(encoding.split()).strip(",").split(","):
        match = re.fullmatch(r"([^:]+)(?::(\d{1,2}))?:(-?[1-9]\d?)", item)
        if match is None:
            raise Error(f'the encoding has "{item}"; expected NAME:WIDTH or NAME:OFFSET:WIDTH')
        offset, width = int(match[2] or offset), int(match[3])
        if offset + abs(width) > 64:
            raise Error(f'in the encoding, "{item}" goes beyond bit 63')
        fields[re.sub(r"\W", "_", match[1].lower())] = offset, width
        offset += abs(width)
    layer = next((name for name in ("layer", "k_1", "k") if name in fields), None)
    return {"layer" if name == layer else name: place for name, place in fields.items()}


def field(ids: Array, offset: int, width: int) -> Array:
    """The values of one field of 64-bit ids."""
    top = (ids << np.uint64(64 - offset - abs(width))).view(np.int64 if width < 0 else np.uint64)
    top >>= top.dtype.type(64 - abs(width))
    return top.view(np.int64)


def decode(ids: Array, encoding: str) -> dict[str, Array]:
    """The fields of the ids, by the names that `parse_encoding` gives."""
    return {name: field(ids, *place) for name, place in parse_encoding(encoding).items()}
