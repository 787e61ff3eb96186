"""Units, and the types and units of the columns that the file formats define."""

import re
from contextlib import suppress
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from calopipe.errors import Error, UsageError

Array = NDArray[Any]

ATTRIBUTES = ("unit", "units", "Unit")  # in which a dataset of an HDF5 file may name its unit


def _read_sizes() -> dict[str, dict[str, float]]:
    table = resources.files("calopipe").joinpath("units.def").read_text("utf-8")
    sizes: dict[str, dict[str, float]] = {}
    for name, base, power, times in re.findall(r'^UNIT\("(.+)", "(.+)", (.+), (.+)\)$', table, re.MULTILINE):
        if base != "B":  # in a column, "mb" is no number of bytes
            sizes.setdefault(base, {})[name] = float(f"1e{power}") * float(times)
    return sizes


# For each of calopipe's units, the size of the others of its dimension. The program has the same table.
SIZES = _read_sizes()

UNITS = {
    **dict.fromkeys(["energy", "et", "px", "py", "pz", "noise"], "MeV"),
    **dict.fromkeys(["x", "y", "z", "r", "dx", "dy", "dz", "dr"], "mm"),
    **dict.fromkeys(["phi", "dphi", "theta", "dtheta"], "rad"),
    "time": "ns",
    "volume": "mm^3",
}

TYPES: dict[str, DTypeLike] = {
    **dict.fromkeys([*UNITS, "eta", "deta", "axis_x", "axis_y", "axis_z"], np.float32),
    **dict.fromkeys(["run", "seed_cell", "cell", "cluster"], np.uint32),
    **dict.fromkeys(["event", "id"], np.uint64),
    **dict.fromkeys(["gain", "flags"], np.uint8),
    "quality": np.uint16,
    "pdg": np.int32,
}


def _spells(unit: str, name: str) -> bool:
    """Letter case is free, except where it makes another prefix: meV is not MeV."""
    other_prefix = name[0] in "mMpP" and unit[:1] != name[0] and not (unit.islower() or unit.isupper())
    return unit.casefold() == name.casefold() and not other_prefix


def lookup(unit: str) -> tuple[str, float] | None:
    """calopipe's unit of the same dimension and the factor to it."""
    unit = "".join(unit.split())
    fitting = ((ours, size) for ours, sizes in SIZES.items() for name, size in sizes.items() if _spells(unit, name))
    return next(fitting, None)


def factor(unit: str, ours: str, where: str) -> float:
    """The factor from `unit` to `ours`."""
    found = lookup(unit)
    if found is None or found[0] != ours:
        raise Error(f'{where} has the unit "{unit}"; expected one of {", ".join(filter(str.isascii, SIZES[ours]))}')
    return found[1]


def measure(text: str) -> tuple[float, str]:
    """A text such as 0.5GeV as the value in calopipe's unit and that unit, or an empty one. Raises ValueError."""
    match = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)\s*(\S*)\s*", text)
    unit = (lookup(match[2]) if match[2] else ("", 1)) if match else None
    if match is None or unit is None:
        raise ValueError(text)
    return float(match[1]) * unit[1], unit[0]


def quantity(text: str, ours: str, where: str) -> float:
    """A value from the command line. As in a job file, a bare number is in calopipe's unit."""
    with suppress(ValueError):
        value, unit = measure(text)
        if unit in ("", ours):
            return value
    raise UsageError(f"{where} must be a number with a unit, such as 2.5{ours}")


def scaled(values: ArrayLike, size: float) -> Array:
    """Multiplies in float64, so that storing the result rounds once."""
    return np.asarray(values) if size == 1 else np.asarray(values, np.float64) * size


def _array(values: ArrayLike, where: str) -> Array:
    if np.ma.is_masked(values):
        raise Error(f"{where} has masked values; fill them in or leave their rows out")
    try:
        array = np.asarray(values)
    except ValueError:
        raise Error(f"{where} has lists of different lengths; expected a regular array") from None
    if isinstance(values, list | tuple) and array.dtype.kind == "f" and (array >= 2.0**63).any():
        exact = np.array(values, object)  # NumPy makes floats of integers on both sides of 2^63
        if all(isinstance(value, int | np.integer) and value >= 0 for value in exact.flat):
            return exact.astype(np.uint64)
    return array


def unsigned(values: Array) -> Array:
    """Keeps the bits of identifiers that a file stores in a signed type of 32 or 64 bits."""
    return values.view(f"u{values.itemsize}") if values.dtype.kind == "i" and values.itemsize >= 4 else values


def cast(values: ArrayLike, dtype: DTypeLike | None, where: str) -> Array:
    """The numbers as `dtype`, or in their own type. An integer never changes its value on the way."""
    array = _array(values, where)
    if array.dtype.kind not in "biuf":
        raise Error(f"{where} must hold numbers, not {array.dtype}")
    if array.dtype.kind == "b":
        array = array.astype(np.uint8)
    target = np.dtype(array.dtype if dtype is None else dtype)
    if target.kind in "iu" and array.size:
        if array.dtype.kind == "f":
            exact = (array == np.rint(array)) & (np.abs(array) < 2.0 ** (np.finfo(array.dtype).nmant + 1))
            if not exact.all():
                raise Error(f"{where} has {array[~exact][0]}, which is no exact integer; store it as an integer type")
        limits = np.iinfo(target.name)
        for value in (int(array.min()), int(array.max())):
            if not limits.min <= value <= limits.max:
                raise Error(f"{where} has {value}; expected {limits.min} to {limits.max}")
    try:
        with np.errstate(over="raise"):
            return array.astype(target, copy=False)
    except FloatingPointError:
        raise Error(f"{where} has a value that is too large for {target}") from None
