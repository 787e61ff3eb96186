"""Cells as the points of a lattice, whose axes are the fields of their ids."""

import itertools
import re
from collections.abc import Iterator, Mapping

import numpy as np

from calopipe.convert import by_ids, ids, links
from calopipe.convert.links import Links
from calopipe.units import Array

# Fields that count cells, without a prefix as in iphi or cellX. The first that an encoding has stands for phi.
_AXES = "phi x i u column col y j v row eta theta z r rho".split()  # noqa: SIM905
_AFFIXES = re.compile(r"^(cell|i|n)_?(?=.)|_?(id|idx|index|bin)$")
SURE = 20  # so many cells do not all have even numbers by chance


def _rank(name: str) -> int | None:
    return next((_AXES.index(word) for word in (name, _AFFIXES.sub("", name)) if word in _AXES), None)


class Lattice:
    """The cells of one calorimeter. Rows are places in `cells`, which has their geometry indices."""

    def __init__(self, cells: Array, cell_ids: Array, where: Array, encoding: str) -> None:
        self.cells, self.ids, self.where = cells, cell_ids, where
        self.fields = ids.parse_encoding(encoding)
        self._order = np.argsort(cell_ids)
        self.layer = "layer" if "layer" in self.fields else None
        ranks = {name: rank for name in self.fields if (rank := _rank(name)) is not None}
        self.axes = sorted(ranks, key=ranks.__getitem__)
        self.round_beam = next((name for name in self.axes if ranks[name] == 0), None)
        if len(self.axes) == 1 and "module" in self.fields:  # a ring of modules, each one cell wide
            self.axes.insert(0, "module")
            self.round_beam = self.round_beam or "module"
        self.layers = self.values(self.layer) if self.layer else np.zeros(len(cells), np.int64)
        self.sheets = self.without(*self.axes)  # equal for the cells of one layer of one module
        self.strides = {axis: np.ones(len(cells), np.int64) for axis in self.axes}

    def values(self, name: str) -> Array:
        """One field of every cell."""
        return ids.field(self.ids, *self.fields[name])

    def _mask(self, name: str) -> np.uint64:
        offset, width = self.fields[name]
        return np.uint64((1 << abs(width)) - 1 << offset)

    def without(self, *names: str) -> Array:
        """The ids with these fields set to 0."""
        rest: Array = self.ids & ~np.uint64(sum(int(self._mask(name)) for name in names))
        return rest

    def measure_strides(self) -> bool:
        """Merged cells count in steps of more than 1, which enough cells show beyond doubt. Whether any do."""
        for rows in by_ids.groups(self.layers):
            for axis in self.axes:
                values = np.unique(self.values(axis)[rows])
                if len(rows) >= 50 and len(values) > 1:
                    self.strides[axis][rows] = np.gcd.reduce(np.diff(values))
        return any((strides > 1).any() for strides in self.strides.values())

    def pairs(self, steps: Mapping[str, int]) -> Array:
        """[2, pairs]: rows, and the rows that lie these steps further along the fields."""
        wanted, inside = self.without(*steps), np.ones(len(self.ids), bool)
        for name, step in steps.items():
            values = self.values(name) + step * self.strides.get(name, 1)
            wanted |= values.view(np.uint64) << np.uint64(self.fields[name][0]) & self._mask(name)
            inside &= ids.field(wanted, *self.fields[name]) == values
        found = self._order[np.searchsorted(self.ids, wanted, sorter=self._order).clip(max=len(wanted) - 1)]
        first = np.flatnonzero(inside & (self.ids[found] == wanted))
        return np.stack([first, found[first]])

    def lengths(self, pairs: Array) -> Array:
        """The distances between the cells of pairs of rows."""
        lengths: Array = np.linalg.norm(self.where[pairs[0]] - self.where[pairs[1]], axis=1)
        return lengths

    def links(self, pairs: Array, kind: Array | int) -> Links:
        """Links for pairs of rows."""
        return links.make(self.cells[pairs[0]], self.cells[pairs[1]], kind)

    def steps(self) -> Iterator[dict[str, int]]:
        """To every cell around one, and to that itself."""
        for steps in itertools.product((0, 1, -1), repeat=len(self.axes)):
            yield dict(zip(self.axes, steps, strict=True))

    def staggered(self) -> int:
        """DD4hep numbers hexagons so that x + y is even. How many cells speak for that; 0 if any speaks against it."""
        if len(self.axes) != 2 or any((strides > 1).any() for strides in self.strides.values()):
            return 0
        parity = sum(map(self.values, self.axes)) % 2
        sheets = len(np.unique(self.sheets))
        return len(self.ids) - sheets if len(by_ids.groups(self.sheets, np.asarray(parity))) == sheets else 0

    def _kind(self, steps: Mapping[str, int]) -> int:
        moved = {axis: step for axis, step in steps.items() if step}
        if len(self.axes) > 2 and not self.layer and self.axes[-1] in moved:  # as z beside x and y
            return links.LAYER_IN + (moved[self.axes[-1]] > 0)
        if len(moved) > 1:
            return links.CORNER
        [(axis, step)] = moved.items()
        return (links.PHI_DOWN if axis == self.axes[0] else links.ETA_DOWN) + (step > 0)

    def _hexagon_links(self) -> Iterator[Links]:
        """Of the two axes, one has cells that touch two steps apart."""
        across, up = self.axes
        slanted = np.hstack([self.pairs({across: 1, up: step}) for step in (1, -1)])
        yield self.links(slanted, links.PHI_UP)
        for axis, other in ((up, across), (across, up)):
            straight = self.pairs({axis: 2, other: 0})
            if straight.size and slanted.size and self.lengths(straight).min() < 1.5 * self.lengths(slanted).min():
                yield self.links(straight, links.ETA_UP)

    def _longest_corner(self) -> float:
        """Hexagons in other numberings have equal steps along both axes, and only the shorter diagonals touch."""
        sides = [self.lengths(self.pairs({axis: 1})) for axis in self.axes]
        if len(sides) != 2 or not all(map(len, sides)):
            return np.inf
        least, most = np.concatenate(sides).min(), np.concatenate(sides).max()
        return float(1.6 * most) if most < 1.02 * least else np.inf

    def side_links(self) -> Links:
        """One way, between the cells that touch within a sheet."""
        if self.staggered() >= SURE:
            return links.join(self._hexagon_links())
        longest, parts = self._longest_corner(), []
        for steps in (steps for steps in self.steps() if tuple(steps.values()) > (0,) * len(steps)):
            pairs = self.pairs(steps)
            parts.append(self.links(pairs[:, self.lengths(pairs) <= longest], self._kind(steps)))
        return links.join(parts)
