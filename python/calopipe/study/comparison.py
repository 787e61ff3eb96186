"""Matching two collections of the same events, and counting how they differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from calopipe import events
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.study import scores, sharing, tables, truth
from calopipe.study.scores import Score
from calopipe.study.sharing import COUNTS
from calopipe.study.tables import Table
from calopipe.units import Array

_PLOTTED_ROWS = 1_000_000


@dataclass
class Settings:
    """With a cone, rows match by distance. Otherwise by shared energy, or by shared cells if there are no `cells`."""

    columns: Sequence[str]
    cone: truth.Cone | None = None
    cells: Table | None = None
    geometry: Geometry | None = None
    min_shared: float = 0.5
    min_energy: float | None = None


@dataclass
class Residual:
    """Running figures of B - A in one column. A difference that is not finite counts in `broken` alone."""

    entries: int = 0
    broken: int = 0
    total: float = 0
    squares: float = 0
    largest: float = 0
    largest_relative: float = 0

    def add(self, a: Array, difference: Array) -> None:
        """Takes in the values of A and the differences."""
        finite = np.isfinite(difference)
        self.broken += int((~finite).sum())
        size, scale = np.abs(difference[finite]), np.abs(a[finite].astype(float))
        self.entries += size.size
        self.total += float(difference[finite].sum())
        self.squares += float((size**2).sum())
        self.largest = max(self.largest, float(size.max(initial=0)))
        relative = size[size > 0] / np.maximum(scale[size > 0], np.finfo(np.float32).tiny)
        self.largest_relative = max(self.largest_relative, float(relative.max(initial=0)))


@dataclass
class Comparison:
    """The result. `values` and `differences` keep the first million rows, for pictures."""

    events: int = 0
    rows: list[int] = field(default_factory=lambda: [0, 0])
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    score: Score = field(default_factory=Score)  # unless rows match by distance
    residuals: dict[str, Residual] = field(default_factory=dict)
    values: dict[str, list[tuple[Array, Array]]] = field(default_factory=dict)
    differences: dict[str, list[Array]] = field(default_factory=dict)


def _links_by_distance(sides: Sequence[truth.Directions], counted: Sequence[Array]) -> tuple[Array, Array]:
    """Links each row that counts to the nearest of the other side that counts, or else to the nearest that does not."""
    found = []
    for own, other in ((0, 1), (1, 0)):
        left = sides[own].only(counted[own][sides[own].rows])
        for flags in (counted[other], ~counted[other]):
            pair = truth.nearest(left, sides[other].only(flags[sides[other].rows]))
            left = left.only(~np.isin(left.rows, pair[0]))
            found.append(pair[own] << 32 | pair[other])
    pairs = np.unique(np.concatenate(found))
    return pairs >> 32, pairs & 0xFFFFFFFF


def _difference(name: str, a: Array, b: Array) -> Array:
    with np.errstate(invalid="ignore"):
        difference = b.astype(float) - a.astype(float)
        difference = tables.wrap(difference) if "phi" in name.split("_") else difference
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, difference)


def _add_batch(result: Comparison, a: Table, b: Table, span: tuple[int, int], settings: Settings) -> None:
    rows = a.read(*span), b.read(*span)
    counted = sharing.counted_rows(rows, settings.min_energy)
    if settings.cone:
        sides = truth.directions(a, rows[0], settings.cone), truth.directions(b, rows[1], settings.cone)
        first, second = _links_by_distance(sides, counted)
    else:
        found = sharing.accounts((a, b), rows, span, settings.cells, settings.geometry)
        first, second = sharing.links(found, settings.min_shared)
        result.score.add(scores.score_tables(rows, found, counted, settings.min_shared)["score"].scalars)
    flags = sharing.verdicts(first, second, counted)
    single = flags["matched"]
    for name, flag in flags.items():
        result.counts[name] += int(flag.sum())
    for name in settings.columns:
        one, other = rows[0].columns[name], rows[1].columns[name]
        if one.shape[1:] != other.shape[1:]:
            raise Error(f"the column {name} has different widths in {a} and {b}")
        difference = _difference(name, one[first[single]], other[second[single]])
        result.residuals.setdefault(name, Residual()).add(one[first[single]], difference)
        if max(result.rows) < _PLOTTED_ROWS:
            result.values.setdefault(name, []).append((one[counted[0]].ravel(), other[counted[1]].ravel()))
            result.differences.setdefault(name, []).append(difference.ravel())
    result.rows = [before + int(kept.sum()) for before, kept in zip(result.rows, counted, strict=True)]


def compare(a: Table, b: Table, settings: Settings) -> Comparison:
    """How `b` differs from `a`."""
    for other in (b, settings.cells or b):
        tables.check_same_events(a, other)
    for side in (a, b):
        side.require([*settings.columns, *([] if settings.min_energy is None else ["energy"])])
    for name in settings.columns:
        if a.unit(name) != b.unit(name):
            raise Error(f'the column {name} has the unit "{a.unit(name)}" in {a}, and "{b.unit(name)}" in {b}')
    result = Comparison(events.event_count(a.file))
    for span in tables.spans(a, b, a.members, b.members, settings.cells):
        _add_batch(result, a, b, span, settings)
    return result
