"""Widths for cells that come without any, where their positions lie on a grid."""

import numpy as np

from calopipe.convert import by_ids
from calopipe.units import Array

_AXES = [("x", "y"), ("eta", "phi"), ("z", "phi"), ("r", "phi")]


def _lines(values: Array) -> tuple[Array, Array]:
    """Each value's grid line, and the steps between the lines."""
    order = np.argsort(values)
    gaps = np.diff(values[order])
    new = gaps > 1e-4 * np.ptp(values) + 1e-6 * np.abs(values).max()
    line = np.empty(len(values), np.int64)
    line[order] = np.r_[0, np.cumsum(new)]
    return line, gaps[new]


def _widths(steps: Array) -> Array:
    """A line reaches half-way to the next on both sides. A much longer step than its other one crosses a void."""
    before, after = np.r_[steps[0], steps], np.r_[steps, steps[-1]]
    shorter = np.minimum(before, after)
    widths: Array = np.where(np.maximum(before, after) > 1.9 * shorter, shorter, (before + after) / 2)
    return widths


def _fit(cells: dict[str, Array], axes: tuple[str, str]) -> tuple[float, dict[str, Array]] | None:
    """How uneven the grid along these axes is, and its widths; None if the cells fill under 60% of it."""
    if not all(np.isfinite(cells[axis]).all() for axis in axes):
        return None
    lines, steps = zip(*(_lines(cells[axis]) for axis in axes), strict=True)
    filled = len(by_ids.runs(*lines)[1]) + 1
    if min(map(len, steps)) == 0 or filled < 0.6 * (len(steps[0]) + 1) * (len(steps[1]) + 1):
        return None
    if axes[1] == "phi" and len(steps[1]) < 2:  # a row across the beam axis
        return None
    if axes[0] == "z" and np.ptp(cells["r"]) > np.median(steps[1]) * cells["r"].min():  # not a cylinder
        return None
    widths = {f"d{axis}": _widths(step)[line] for axis, line, step in zip(axes, lines, steps, strict=True)}
    return round(float(sum(width.std() / width.mean() for width in widths.values())), 2), widths


def _are_towers(eta: Array, other: Array) -> bool:
    """Whether two samplings mostly have the same lines in eta."""
    both = np.r_[eta, other]
    if not np.isfinite(both).all():
        return False
    line = _lines(both)[0]
    own, theirs = np.unique(line[: len(eta)]), np.unique(line[len(eta) :])
    return len(np.intersect1d(own, theirs)) > max(0.9 * min(len(own), len(theirs)), 2)


def infer_widths(cells: dict[str, Array]) -> dict[str, Array] | None:
    """Columns of widths if every sampling is a grid, and otherwise None."""
    place = {axis: cells[axis].astype(np.float64) for axis in ("x", "y", "z", "eta", "phi")}
    place["r"] = np.hypot(place["x"], place["y"])
    columns = {f"d{axis}": np.zeros(len(cells["id"])) for axis in place}
    samplings = by_ids.groups(cells["sampling"])
    for number, rows in enumerate(samplings):
        some = {axis: values[rows] for axis, values in place.items()}
        fits = [fit for axes in _AXES if (fit := _fit(some, axes))]
        if not fits:
            return None
        beside = [other for other in samplings[max(number - 1, 0) : number + 2] if other is not rows]
        if any(_are_towers(some["eta"], place["eta"][other]) for other in beside):
            fits = [fit for fit in fits if "deta" in fit[1]] or fits
        for name, widths in min(fits, key=lambda fit: fit[0])[1].items():
            columns[name][rows] = widths
    return columns
