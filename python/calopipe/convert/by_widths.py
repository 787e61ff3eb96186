"""Neighbours from the positions and widths of cells.

The cells fall into sheets, each one cell thick and of one sampling. Within a sheet, cells that touch are linked.
Across sheets, a cell is linked to those that cover it in the nearest sheet behind it and in the nearest in front.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calopipe.convert import boxes, links
from calopipe.convert.boxes import Boxes
from calopipe.convert.links import Links
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.units import Array

WIDTHS = ("deta", "dphi", "dr", "dx", "dy", "dz")
# Each chart names a cell's coordinates across the shower, the second of which stands for phi, and along it.
_CHARTS = [("y", "x", "z"), ("z", "y", "x"), ("z", "x", "y"), ("eta", "phi", "R"), ("z", "phi", "r"), ("r", "phi", "z")]
_ANGULAR = _CHARTS[3]
COVER = 0.15  # the overlap, along both axes, from which a cell counts as behind another
_MAX_ETA = 10
_MOST_BESIDE = 12  # a square touches 8 others, and a triangle 12
_SAMPLE = 500  # cells of a sheet whose widths are checked
LEAST_VOID = 500  # mm between two end-caps

Chart = tuple[str, str, str]


@dataclass
class Sheet:
    """Cells of one sampling, none of which lies behind another."""

    chart: Chart
    cells: dict[str, Array]  # with `index`, `r`, `R` (the distance from the origin) and every width
    sampling: int
    calorimeter: str

    def boxes(self, chart: Chart) -> Boxes:
        """The cells as they are seen along the chart's depth."""
        cells = self.cells
        centre, width = (np.stack([cells[prefix + axis] for axis in chart[:2]], axis=1) for prefix in ("", "d"))
        if chart != self.chart:  # an angular size for cells that have none
            angle = np.sqrt(self.boxes(self.chart).width.prod(1) * (cells["r"] if self.chart[1] == "phi" else 1))
            width = np.where(width > 0, width, (angle / np.maximum(cells["r"], angle / 3))[:, None])
        return Boxes(cells["index"], centre, width, 2 * np.pi if chart[1] == "phi" else 0)

    def depths(self, chart: Chart) -> tuple[Array, Array]:
        """Each cell's place and width along the chart's depth."""
        cells = self.cells
        if chart != _ANGULAR:
            return cells[chart[2]], cells[f"d{chart[2]}"]
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where(cells["dr"] > 0, cells["dr"] / cells["r"], cells["dz"] / np.abs(cells["z"]))
        return cells["R"], cells["R"] * np.nan_to_num(share, posinf=0)

    @property
    def is_barrel(self) -> bool:
        """Whether the cells spread along the beam rather than across it."""
        return bool(self.cells["r"].std() < np.abs(self.cells["z"]).std())


def _only(cells: dict[str, Array], rows: Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in cells.items()}


def has_widths(cells: dict[str, Array]) -> Array:
    """Which cells have widths along both axes of some chart."""
    given = {name: cells.get(name, np.zeros(len(cells["id"]))) > 0 for name in WIDTHS}
    usable: Array = np.any([given[f"d{chart[0]}"] & given[f"d{chart[1]}"] for chart in _CHARTS], axis=0)
    return usable


def _by_chart(cells: dict[str, Array]) -> Iterator[tuple[Chart, dict[str, Array]]]:
    """Splits a sampling by the widths that its cells have. Of charts that fit, that in which it is thinnest wins."""

    def preference(chart: Chart) -> tuple[int, float]:
        width = np.median(cells.get(f"d{chart[2]}", 0))
        thickness = np.ptp(np.abs(cells["z"]) if chart[1:] == ("phi", "z") else cells[chart[2]]) / (width or np.inf)
        return (0 if chart[1] != "phi" else 1 if chart == _ANGULAR else 2), float(thickness > 0.5)

    left = np.ones(len(cells["index"]), bool)
    for chart in sorted(_CHARTS, key=preference):
        if (rows := left & (cells[f"d{chart[0]}"] > 0) & (cells[f"d{chart[1]}"] > 0)).any():
            left &= ~rows
            yield chart, _only(cells, rows)


def _unstacked(sheet: Sheet) -> Iterator[Sheet]:
    """Splits cells that lie behind each other: each takes the sheet after the last of those in front of it."""
    own = sheet.boxes(sheet.chart)
    depth = sheet.cells[sheet.chart[2]]
    if sheet.chart != _ANGULAR and np.ptp(depth):  # planes or cylinders, which gaps in depth tell apart
        size = sheet.cells[f"d{sheet.chart[2]}"]
        gap = 0.5 * (size.min() or own.width[:, 0].min())
        order = np.argsort(depth)
        level = np.empty(len(depth), np.int64)
        level[order] = np.r_[0, np.cumsum(np.diff(depth[order]) > gap)]
        if level.max() + 1 == len(np.unique(level[_in_front(own, depth, level)].ravel())):
            yield from _split(sheet, level)
            return
    front, back = _in_front(own, depth, None)
    level = np.zeros(len(depth), np.int64)
    while (level[back] <= level[front]).any():
        np.maximum.at(level, back, level[front] + 1)
    yield from _split(sheet, level)


def _in_front(own: Boxes, depth: Array, level: Array | None) -> Array:
    """[2, pairs]: boxes, and boxes behind them. Given levels, only in the next level."""
    if level is None:
        found = boxes.contacts(own, own, boxes.SLACK)
        return np.stack([found.a, found.b])[:, depth[found.a] < depth[found.b]]
    rows = [np.flatnonzero(level == number) for number in range(level.max() + 1)]
    pairs = [np.empty((2, 0), np.int64)]
    for front, back in itertools.pairwise(rows):
        found = boxes.contacts(own.only(front), own.only(back), COVER)
        pairs.append(np.stack([front[found.a], back[found.b]]))
    return np.concatenate(pairs, axis=1)


def _split(sheet: Sheet, level: Array) -> Iterator[Sheet]:
    for number in np.unique(level):
        yield Sheet(sheet.chart, _only(sheet.cells, level == number), sheet.sampling, sheet.calorimeter)


def _charted(geometry: Geometry) -> Iterator[Sheet]:
    """The cells by sampling and chart. They may still lie behind each other."""
    count = len(geometry.cells["id"])
    cells = {
        k: np.asarray(geometry.cells.get(k, np.zeros(count)), float) for k in ("x", "y", "z", "eta", "phi", *WIDTHS)
    }
    cells |= {"index": np.arange(count), "r": np.hypot(cells["x"], cells["y"])}
    cells |= {"R": np.hypot(cells["r"], cells["z"]), "eta": cells["eta"].clip(-_MAX_ETA, _MAX_ETA)}
    for sampling in np.unique(geometry.cells["sampling"]):
        for chart, some in _by_chart(_only(cells, geometry.cells["sampling"] == sampling)):
            sheet = Sheet(chart, some, sampling, geometry.samplings["calorimeter"][sampling])
            cylinder = (
                chart[0] == "r" and np.ptp(some["r"]) < some["dr"].min() / 2 and len(np.unique(some["z"].round())) > 2
            )
            if cylinder and not some["dz"].any():
                name = geometry.samplings["name"][sampling]
                raise Error(f"the cells of {name} form a barrel but have no width along it; add deta, dtheta or dz")
            yield sheet


def level_sheets(geometry: Geometry, layers: Array) -> list[Sheet]:
    """Sheets that few cells show as well as all do: a cell's number in `layers`, or else its depth, says its sheet."""
    found = list(_charted(geometry))
    for name in {sheet.calorimeter for sheet in found}:  # a few boxes are thin along several axes, so all must agree
        own = [s for s in found if s.calorimeter == name and all(s.cells[f"d{axis}"].all() for axis in "xyz")]
        thin = [
            c for c in _CHARTS[:3] if all(np.ptp(np.abs(s.cells[c[2]])) < s.cells[f"d{c[2]}"].min() / 2 for s in own)
        ]
        for sheet in own:
            sheet.chart = max(thin or _CHARTS[:1], key=lambda c: len({round(s.cells[c[2]][0]) for s in own}))
    return [part for sheet in found for part in _split(sheet, _levels(sheet, layers))]


def _levels(sheet: Sheet, layers: Array) -> Array:
    depth = sheet.cells[sheet.chart[2]] * (sheet.chart != _ANGULAR)
    if np.isnan(layers[sheet.cells["index"][0]]):
        return depth.round(1)
    return depth < -LEAST_VOID / 2 if np.ptp(depth) > LEAST_VOID else np.zeros(len(depth))  # two end-caps


def refuse_wrong_widths(geometry: Geometry, sheets: list[Sheet], complete: bool) -> None:
    """Half widths, or widths in another unit, would give too few links or too many. Hits are not `complete`."""
    for sheet in (sheet for sheet in sheets if len(sheet.cells["index"]) >= (4 if complete else 30)):
        own, name = sheet.boxes(sheet.chart), geometry.samplings["name"][sheet.sampling]
        some = own.only(np.arange(0, len(own.cell), len(own.cell) // _SAMPLE + 1))
        found = boxes.contacts(some, own)
        if np.median(np.bincount(found.a, minlength=len(some.cell))) > _MOST_BESIDE:
            raise Error(f"most cells of {name} touch over {_MOST_BESIDE} others; check the widths and their units")
        doubled = boxes.contacts(replace(some, width=2 * some.width), replace(own, width=2 * own.width))
        for axis, letter in enumerate(sheet.chart[:2]):
            touch, would = (len(np.unique(c.a[c.overlap[:, axis] < boxes.SLACK])) for c in (found, doubled))
            if (not touch and would > len(some.cell) / 4) or (complete and not found.a.size):
                raise Error(
                    f"the cells of {name} do not touch along {letter}; d{letter} must be the full width, with any "
                    "dead material around the cell, and not half of it. --distance takes no widths"
                )


def common_chart(a: Sheet, b: Sheet) -> Chart:
    """The chart in which two sheets are compared."""
    return a.chart if a.chart == b.chart else _ANGULAR


def distance_behind(a: Sheet, b: Sheet) -> float | None:
    """How far sheet b is behind sheet a, in mm; negative if it is in front, and None if neither covers the other."""
    chart = common_chart(a, b)
    first, second = a.boxes(chart), b.boxes(chart)
    along = [np.abs(some.centre) if chart[1] == "phi" else some.centre for some in (first, second)]
    low = np.maximum((along[0] - first.width / 2).min(0), (along[1] - second.width / 2).min(0))
    high = np.minimum((along[0] + first.width / 2).max(0), (along[1] + second.width / 2).max(0))
    if (high - low < COVER * np.minimum(first.width.min(0), second.width.min(0))).any():
        return None
    if chart != _ANGULAR:
        return float(np.median(b.cells[chart[2]]) - np.median(a.cells[chart[2]])) or None
    nearest = [np.argmin(np.abs(eta[:, 0] - (low[0] + high[0]) / 2)) for eta in along]
    return float(b.cells["R"][nearest[1]] - a.cells["R"][nearest[0]]) or None


def _has_endcaps(sheets: list[Sheet]) -> bool:
    """Whether the planes across the beam form two stacks, with a void around z = 0 that no shower crosses."""
    planes = np.unique([sheet.cells["z"][0] for sheet in sheets if sheet.chart[2] == "z"])
    front, back = planes[planes <= 0], planes[planes > 0]
    spacing = np.r_[np.diff(front), np.diff(back)].max(initial=0)
    return bool(front.size and back.size and back[0] - front[-1] > max(3 * spacing, LEAST_VOID))


def _outward_kind(a: Sheet, b: Sheet) -> int:
    if a.calorimeter != b.calorimeter:
        return links.CALO_OUT
    planar = a.chart == b.chart and a.chart[1] != "phi"
    return links.LAYER_OUT if planar or a.is_barrel == b.is_barrel else links.SUBDET_OUT


def _covering(sheet: Sheet, others: list[Sheet], behind: bool, mirrored: bool) -> Iterator[Links]:
    """Links to the cells that cover this sheet's, trying `others` in order until half of a cell is covered."""
    covered = np.zeros(len(sheet.cells["index"]))
    for other in others:
        if not (rows := np.flatnonzero(covered < 0.5)).size:
            return
        chart = common_chart(sheet, other)
        own, theirs = sheet.boxes(chart).only(rows), other.boxes(chart)
        found = boxes.contacts(own, theirs, COVER)
        area = (found.overlap * np.minimum(own.width[found.a], theirs.width[found.b]) / own.width[found.a]).prod(1)
        covered += np.bincount(rows[found.a], area, len(covered))
        flipped = chart[2] == "z" and mirrored and sheet.cells["z"][0] < 0  # in that end-cap, outward is towards -z
        kind = _outward_kind(sheet, other) - (behind == flipped)
        yield links.make(own.cell[found.a], theirs.cell[found.b], kind)


def _beside(a: Sheet, b: Sheet) -> Links:
    """Links between sheets of one calorimeter that continue each other, as a barrel and its extension do."""
    chart = common_chart(a, b)
    found = boxes.side_links(a.boxes(chart), b.boxes(chart))
    cells = [
        _only(s.cells, np.searchsorted(s.cells["index"], end)) for end, s in zip(links.ends(found), (a, b), strict=True)
    ]
    size = sum(np.hypot(c["dr"], c["dz"]) + np.hypot(c["dx"], c["dy"]) + c["R"] * c["deta"] for c in cells) / 2
    depth = chart[2]
    thickness = size if chart == _ANGULAR else sum(c[f"d{depth}"] for c in cells) / 4
    near: Links = found[np.abs(cells[0][depth] - cells[1][depth]) <= thickness + 1e-3]
    return near


def _found(geometry: Geometry, measured: bool) -> Iterator[Links]:
    sheets = [part for sheet in _charted(geometry) for part in _unstacked(sheet)]
    refuse_wrong_widths(geometry, [] if measured else sheets, complete=True)
    yield from (boxes.side_links(sheet.boxes(sheet.chart), sheet.boxes(sheet.chart)) for sheet in sheets)
    distances = np.full((len(sheets), len(sheets)), np.nan)
    beside, mirrored = [], _has_endcaps(sheets)
    for (i, a), (j, b) in itertools.combinations(enumerate(sheets), 2):
        distance = distance_behind(a, b)
        opposite = a.chart[2] == b.chart[2] == "z" and a.cells["z"][0] * b.cells["z"][0] < 0
        if distance is None and a.calorimeter == b.calorimeter:
            beside.append(_beside(a, b))
        elif distance is not None and not (mirrored and opposite):
            distances[i, j], distances[j, i] = distance, -distance
    for sheet, row in zip(sheets, distances, strict=True):
        for sign in (1, -1):
            others = [sheets[j] for j in np.argsort(sign * row) if sign * row[j] > 0]
            yield from _covering(sheet, others, sign > 0, mirrored)
    yield from beside


def derive(geometry: Geometry, measured: bool = False) -> Links:
    """The links between the cells that have widths. Those that were `measured` from a grid need no check."""
    return links.both_ways(links.join(_found(geometry, measured)))
