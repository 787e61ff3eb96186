"""Matching two collections of the same events, and counting how they differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from calopipe import events, files, reading
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.events import Collection
from calopipe.study import tables, truth
from calopipe.study.tables import Table
from calopipe.units import Array

COUNTS = ("matched", "lost", "extra", "split", "merged")
_PLOTTED_ROWS = 1_000_000


@dataclass
class Settings:
    """With a cone, rows match by distance. Otherwise by shared energy, or by shared cells if there are no `cells`."""

    columns: Sequence[str]
    cone: truth.Cone | None = None
    cells: Table | None = None
    geometry: Geometry | None = None
    by_rows: bool = False  # whether the members are rows of hits, and no cells of a geometry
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
    residuals: dict[str, Residual] = field(default_factory=dict)
    values: dict[str, list[tuple[Array, Array]]] = field(default_factory=dict)
    differences: dict[str, list[Array]] = field(default_factory=dict)


def check_same_events(a: Table, b: Table) -> None:
    """Fails unless the two files have the same events in the same order, and the same geometry."""
    one, other = a.file.filename, b.file.filename
    hashes = [files.text(table.file.attrs.get("geometry_hash", "")) for table in (a, b)]
    if all(hashes) and hashes[0] != hashes[1]:
        raise Error(f"the geometries differ: {one} has the hash {hashes[0]}, and {other} {hashes[1]}")
    counts = [events.event_count(table.file) for table in (a, b)]
    if counts[0] != counts[1]:
        raise Error(f"the events differ: {one} has {counts[0]}, and {other} has {counts[1]}")
    names = [np.stack([t.file["events"][key][:].astype(np.uint64) for key in ("run", "event")], 1) for t in (a, b)]
    for place in np.flatnonzero((names[0] != names[1]).any(axis=1))[:1]:
        first, second = ("{}:{}".format(*side[place]) for side in names)
        raise Error(f"the events differ at position {place}: {one} has {first}, and {other} has {second}")


def _cell_keys(table: Table, rows: Collection, geometry: Geometry | None) -> Array:
    keys: Array = rows.events() << 32 | tables.cell_indices(table, rows, geometry)
    return keys


def _cell_sizes(settings: Settings, span: tuple[int, int], keys: Array) -> Array:
    """What each of these cells counts for: the magnitude of its energy, and a little even if that is 0."""
    if settings.cells is None:
        return np.ones(len(keys))
    rows = settings.cells.read(*span)
    own = (
        rows.events() << 32 | rows.places() if settings.by_rows else _cell_keys(settings.cells, rows, settings.geometry)
    )
    known, places = np.unique(own, return_inverse=True)
    if (absent := keys[~np.isin(keys, known)]).size:
        position, cell = span[0] + (absent[0] >> 32), absent[0] & 0xFFFFFFFF
        raise Error(f"{settings.cells} lacks cell {cell} at position {position}, which is in a cluster; see --cells")
    energy = np.nan_to_num(np.bincount(places, rows.columns["energy"], len(known)), posinf=0, neginf=0)
    sizes: Array = np.abs(energy[np.searchsorted(known, keys)]) + 1e-6
    return sizes


def _equal_pairs(a: Array, b: Array) -> tuple[Array, Array]:
    """All (i, j) with a[i] == b[j]."""
    order = np.argsort(b, kind="stable")
    start = np.searchsorted(b[order], a, "left")
    counts = np.searchsorted(b[order], a, "right") - start
    first = np.repeat(np.arange(len(a)), counts)
    return first, order[np.arange(len(first)) + np.repeat(start - np.cumsum(counts) + counts, counts)]


def _best(rows: Array, *ranks: Array) -> Array:
    """Flags, for each of the rows, the one of its pairs that has the least ranks."""
    order = np.lexsort((*ranks[::-1], rows))
    best = np.zeros(len(rows), bool)
    best[order[np.diff(rows[order], prepend=-1) != 0]] = True
    return best


def _links_by_sharing(
    sides: Sequence[Table], rows: Sequence[Collection], span: tuple[int, int], settings: Settings
) -> tuple[Array, Array]:
    """Links each cluster to the one of the other side that holds the most of it, if that is enough."""
    keys, owners, weights = [], [], []
    for side, clusters in zip(sides, rows, strict=True):
        table = Table(side.file, side.name + reading.MEMBERS)
        table.require(["cluster", "hit" if settings.by_rows else "cell", "weight"])
        members = table.read(*span)
        if settings.by_rows:
            keys.append(members.events() << 32 | tables.hit_rows(table, members, span))
        else:
            keys.append(_cell_keys(table, members, settings.geometry))
        owners.append(reading.owners(side.name, clusters, members))
        weights.append(members.columns["weight"])
    sizes = np.split(_cell_sizes(settings, span, np.concatenate(keys)), [len(keys[0])])
    held = [weight * size for weight, size in zip(weights, sizes, strict=True)]
    i, j = _equal_pairs(*keys)
    pairs, places = np.unique(owners[0][i] << 32 | owners[1][j], return_inverse=True)
    shared = np.bincount(places, np.minimum(held[0][i], held[1][j]), len(pairs))
    first, second = pairs >> 32, pairs & 0xFFFFFFFF
    whole = np.bincount(owners[0], held[0])[first], np.bincount(owners[1], held[1])[second]
    ranks = -shared, np.abs(whole[0] - whole[1]), np.abs(first - second)
    linked = _best(first, *ranks) & (shared > settings.min_shared * whole[0])
    linked |= _best(second, *ranks) & (shared > settings.min_shared * whole[1])
    return first[linked], second[linked]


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
    counted = [np.ones(side.counts.sum(), bool) for side in rows]
    if settings.min_energy is not None:
        counted = [side.columns["energy"] >= settings.min_energy for side in rows]
    if settings.cone:
        sides = truth.directions(a, rows[0], settings.cone), truth.directions(b, rows[1], settings.cone)
        first, second = _links_by_distance(sides, counted)
    else:
        first, second = _links_by_sharing((a, b), rows, span, settings)
    # A row below the least energy keeps its partner from being lost or extra, and otherwise does not count
    whole = counted[0][first] & counted[1][second]
    links = [np.bincount(side, minlength=len(kept)) for side, kept in zip((first, second), counted, strict=True)]
    parts = [np.bincount(side[whole], minlength=len(kept)) for side, kept in zip((first, second), counted, strict=True)]
    single = whole & (parts[0][first] == 1) & (parts[1][second] == 1)
    flags = single, counted[0] & (links[0] == 0), counted[1] & (links[1] == 0), parts[0] > 1, parts[1] > 1
    for name, flag in zip(COUNTS, flags, strict=True):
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
        check_same_events(a, other)
    for side in (a, b):
        side.require([*settings.columns, *([] if settings.min_energy is None else ["energy"])])
    for name in settings.columns:
        if a.unit(name) != b.unit(name):
            raise Error(f'the column {name} has the unit "{a.unit(name)}" in {a}, and "{b.unit(name)}" in {b}')
    result = Comparison(events.event_count(a.file))
    for span in tables.spans(a, b, a.members, b.members, settings.cells):
        _add_batch(result, a, b, span, settings)
    return result
