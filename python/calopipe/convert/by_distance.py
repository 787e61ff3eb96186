"""Neighbours of cells without widths: within a given distance, or from their ids and their measured spacing."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from calopipe.convert import by_ids, links
from calopipe.convert.lattice import Lattice
from calopipe.convert.links import Links
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.units import Array

_MAX_MEAN_LINKS = 500
_MAX_ASPECT = 5  # a step this many times the shortest crosses a void, not a cell
_MOST_UNEQUAL = 0.05  # the share of cells that may lack a neighbour, as at a ragged edge
_SAMPLE = 2000  # cells from which a spacing is measured


def _pairs(where: Array, first: Array, second: Array, reach: float) -> Array:
    """[2, pairs]: the cells of `first` and of `second` that are within reach of each other."""
    found = KDTree(where[first]).sparse_distance_matrix(KDTree(where[second]), reach, output_type="ndarray")
    pairs = np.stack([first[found["i"]], second[found["j"]]])
    return pairs[:, pairs[0] != pairs[1]]


def _sample(points: Array) -> Array:
    return points[:: len(points) // _SAMPLE + 1]


def within(geometry: Geometry, distance: float, layers: Array | None) -> Links:
    """Links between all cells whose centres are at most `distance` apart. For `layers`, see `links.classified`."""
    where, reach = links.positions(geometry), distance * (1 + 1e-4)  # positions are rounded to float32
    tree = KDTree(where)
    mean = tree.query_ball_point(_sample(where), reach, return_length=True).mean() - 1
    if mean > _MAX_MEAN_LINKS:
        raise Error(f"within {distance:g} mm a cell has {mean:.0f} others, and the limit is {_MAX_MEAN_LINKS}")
    a, b = tree.query_pairs(reach, output_type="ndarray").T
    return links.both_ways(links.classified(geometry, a, b, layers))


def _spacings(points: Array) -> Array:
    """[cells, 3], for a sample: the distances to the nearest cell, the nearest off that line and off that plane."""
    if len(points) < 2:
        return np.empty((0, 3))
    distance, other = KDTree(points).query(_sample(points), list(range(2, min(len(points), 64) + 1)))
    away = (points[other] - _sample(points)[:, None]) / distance[..., None].clip(1e-9)
    rows, found = np.arange(len(away)), []
    for _ in range(3):
        length = np.linalg.norm(away, axis=2)
        nearest = np.argmax(length > 0.8, axis=1)
        found.append(np.where(length[rows, nearest] > 0.8, distance[rows, nearest], np.inf))
        axis = away[rows, nearest] / length[rows, nearest, None].clip(1e-9)
        away = away - np.einsum("cnk,ck->cn", away, axis)[..., None] * axis[:, None]
    return np.stack(found, axis=1)


def _reach(spacings: Array, dimensions: int) -> float:
    """A little over a cell's diagonal. The lower quartile is that of the cells whose neighbours are all known."""
    if not len(spacings):
        return 0
    steps = np.quantile(spacings[:, :dimensions], 0.25, axis=0, method="lower")
    return 1.1 * float(np.linalg.norm(steps[steps <= _MAX_ASPECT * steps[0]])) if np.isfinite(steps[0]) else 0


def _refuse_unequal(spacings: Array, reach: float, name: str) -> None:
    """One reach suits only cells of one size, which are not much longer than wide."""
    steps = spacings[:, :2]
    if len(steps) and (np.isfinite(steps) & (steps > reach)).any(1).mean() > _MOST_UNEQUAL:
        raise Error(
            f"the cells of {name} are of different sizes or much longer than wide, so their spacing does not tell "
            "which touch; add their widths, the --encoding of their ids, --distance or --neighbours"
        )


def _gap(where: Array, first: Array, second: Array) -> float:
    return float(KDTree(where[second]).query(where[first])[0].min())


def _pointing(where: Array, front: Array, back: Array, reach: float) -> Array:
    """[2, pairs]: cells, and the cell of the next layer in their direction. In planes, only towers count."""
    distance = [np.linalg.norm(where[rows], axis=1).clip(1e-9) for rows in (front, back)]
    angle, nearest = KDTree(where[back] / distance[1][:, None]).query(where[front] / distance[0][:, None])
    miss = angle * distance[1][nearest]
    if _is_plane(where, front) and np.median(miss) > 1e-4 * np.median(distance[1]):
        return np.empty((2, 0), np.int64)
    return np.stack([front, back[nearest]])[:, miss < reach / 2]


def _layer_links(where: Array, layers: list[Array], reaches: list[float]) -> Iterator[Links]:
    """Links each cell to the one straight behind it in the next layer and those around that, and along its tower."""
    gaps = [_gap(where, first, second) for first, second in itertools.pairwise(layers)]
    for number, gap in enumerate(gaps):
        reach = np.hypot(min(gap, 3 * np.median(gaps)), max(reaches[number : number + 2]))
        a, b = _pairs(where, layers[number], layers[number + 1], reach * (1 + 1e-4))
        yield links.make(a, b, links.LAYER_OUT)
        if gap <= 3 * np.median(gaps):
            a, b = _pointing(where, layers[number], layers[number + 1], max(reaches[number : number + 2]))
            yield links.make(a, b, links.LAYER_OUT)


def _planes(where: Array, cells: Array) -> list[Array]:
    """Splits a sampling that is a stack of planes further apart than its cells. Mirrored end-caps stay together."""
    z = where[cells, 2].round(2)
    levels = np.unique(np.abs(z))
    planes = [cells[rows] for rows in by_ids.groups(np.abs(z) if levels[0] > np.ptp(levels) else z)]
    gap = np.diff(np.unique(z)).min(initial=np.inf)
    fine = len(planes) > 1 and all(len(rows) > 1 for rows in planes)
    return planes if fine and all(_reach(_spacings(where[rows]), 2) < gap for rows in planes) else [cells]


def _is_plane(where: Array, rows: Array) -> bool:
    return bool(np.ptp(np.abs(where[rows, 2])) <= 0.01 * np.ptp(where[rows, :2]))


def _stacked(where: Array, layers: list[Array]) -> list[Array]:
    """Samplings in order of z if they are planes, and otherwise of their distance from the origin."""
    if all(np.ptp(where[rows, 2]) <= 0.01 * np.ptp(where[rows, :2]) for rows in layers):
        return sorted(layers, key=lambda rows: where[rows[0], 2])
    return sorted(layers, key=lambda rows: np.linalg.norm(where[rows], axis=1).min())


def _calorimeter(
    geometry: Geometry, where: Array, cells: Array, encoding: str | None, name: str
) -> tuple[Links, float]:
    """The links within one calorimeter, and how far they reach."""
    grid = Lattice(cells, geometry.cells["id"][cells], where[cells], encoding) if encoding else None
    numbered = grid is not None and grid.layer is not None
    layers = [
        cells[rows] for rows in by_ids.groups(grid.layers if grid and numbered else geometry.cells["sampling"][cells])
    ]
    layers = layers if numbered else _stacked(where, [plane for rows in layers for plane in _planes(where, rows)])
    spacings = [_spacings(where[rows]) for rows in layers]
    dimensions = 2 if numbered else 3
    reaches = [_reach(some, dimensions) for some in spacings]
    near = np.hstack([_pairs(where, rows, rows, reach) for rows, reach in zip(layers, reaches, strict=True)])
    parts = []
    if grid and len(grid.axes) > 1:  # distance then decides only across modules and the phi seam
        grid.measure_strides()
        a, b = np.searchsorted(cells, near)
        around = grid.values(grid.round_beam or grid.axes[0])
        seam = np.abs(around[a] - around[b]) > max(np.ptp(around) / 2, 2)
        parts, near = [grid.side_links()], near[:, (grid.sheets[a] != grid.sheets[b]) | seam]
    else:
        for some, reach in zip(spacings, reaches, strict=True):
            _refuse_unequal(some, reach, name)
    parts += [links.classified(geometry, near[0], near[1]), *_layer_links(where, layers, reaches)]
    return links.join(parts), _reach(np.concatenate(spacings), dimensions)


def derive(geometry: Geometry, encodings: dict[str, str]) -> tuple[Links, dict[str, float]]:
    """The links of a whole detector, and their reach in each calorimeter. `encodings` has those that are known."""
    where, parts, cells, reaches = links.positions(geometry), [], {}, {}
    for rows in by_ids.groups(links.calorimeters(geometry)):
        name = geometry.samplings["calorimeter"][geometry.cells["sampling"][rows[0]]]
        inner, reaches[name] = _calorimeter(geometry, where, rows, encodings.get(name), name)
        parts.append(inner)
        cells[name] = rows
    for a, b in itertools.permutations(cells, 2):  # each cell to the nearest of another calorimeter, if that is close
        limit = 2 * max(reaches[a], reaches[b])
        distance, nearest = KDTree(where[cells[b]]).query(where[cells[a]], distance_upper_bound=limit)
        close = np.isfinite(distance)
        parts.append(links.classified(geometry, cells[a][close], cells[b][nearest[close]]))
    return links.both_ways(links.join(parts)), reaches
