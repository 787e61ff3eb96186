"""Cells as rectangles, in the eta-phi plane or in the x-y plane."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from scipy.spatial import KDTree

from calopipe.detector import KINDS, Geometry
from calopipe.plot.canvas import plain
from calopipe.study.tables import wrap
from calopipe.units import Array

_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def _layers(cells: dict[str, Array]) -> list[Array]:
    order = np.argsort(cells["sampling"], kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cells["sampling"][order])) + 1) if order.size else []


def is_planar(cells: dict[str, Array]) -> bool:
    """Whether the cells are best seen in x and y."""
    layers = _layers(cells)
    boxes = all(np.all(cells.get(name, 0) > 0) for name in ("dx", "dy"))
    if not np.isfinite(cells["eta"]).all() or (boxes and not cells["z"].min() < 0 < cells["z"].max()):
        return True
    spreads = (np.array([np.ptp(cells[axis][rows]) for axis in "xyz"]) for rows in layers)
    return all(z <= 0.05 * max(x, y) + 1e-3 for x, y, z in spreads)


def depth(geometry: Geometry, cells: Array, planar: bool) -> Array:
    """The cells' distance from the origin; or in a planar detector that the origin lies in, their z."""
    x, y, z = (geometry.cells[axis][cells].astype(float) for axis in "xyz")
    straddles = geometry.cells["z"].min(initial=1) <= 0 <= geometry.cells["z"].max(initial=-1)
    distance: Array = (z if straddles else np.abs(z)) if planar else np.sqrt(x * x + y * y + z * z)
    return distance


class View:
    """A geometry's cells in a plane. A planar detector is seen in x and y by default."""

    def __init__(self, geometry: Geometry, plane: str | None = None, in_order: bool = False) -> None:
        self.geometry = geometry
        self.in_order = in_order  # whether the samplings are known to be numbered by depth, as those of hits are
        cells = geometry.cells
        self.sampling = cells["sampling"]
        layers = _layers(cells)
        self.axes = (plane or ("x-y" if is_planar(cells) else "eta-phi")).split("-")
        self.round = self.axes[1] == "phi"
        self.centre = np.stack([cells[axis] for axis in self.axes], axis=1).astype(float)
        self.visible = np.isfinite(self.centre).all(axis=1)
        self.size = np.stack([cells.get(f"d{axis}", np.zeros(len(self.centre))) for axis in self.axes], axis=1)
        self._guess_sizes([rows[self.visible[rows]] for rows in layers if (self.size[rows] <= 0).any()])

    def _guess_sizes(self, layers: list[Array]) -> None:
        """A missing width is the usual distance between the linked cells of the sampling, or else between all cells.

        A geometry from event files has only the cells with a hit, and those without a link can be far apart.
        """
        links = self.geometry.neighbours
        owner = np.arange(len(self.centre)).repeat(links["offsets"][1:] - links["offsets"][:-1])
        linked = np.zeros(len(self.centre), bool)
        linked[owner[links["kind"] <= KINDS.index("corner")]] = True
        gaps = np.full(len(self.centre), np.inf)
        for rows in (rows for rows in layers if rows.size):
            gaps[rows] = KDTree(np.unique(self.centre[rows], axis=0)).query(self.centre[rows], 2)[0][:, 1]
        known = np.isfinite(gaps)
        usual = np.median(gaps[known]) if known.any() else 0.01 if self.round else 10
        for rows in layers:
            own = gaps[rows[linked[rows] & known[rows]]]
            self.size[rows] = np.where(self.size[rows] > 0, self.size[rows], np.median(own) if own.size else usual)

    def name(self, sampling: int) -> str:
        """A sampling's name for a small panel. A long one, as ECalBarrelCollection_layer12, takes several lines."""
        name = self.geometry.samplings["name"][sampling]
        return plain("\n".join(textwrap.wrap(name.replace("_", " "), 20)) if len(name) > 20 else name)

    def depth(self, cells: Array) -> Array:
        """How far along a shower the cells lie."""
        return depth(self.geometry, cells, not self.round)

    def around(self, cells: Array, middle: Array) -> Array:
        """The cells' centres, with phi within half a turn of `middle`, so that the seam does not cut a close-up."""
        centres: Array = self.centre[cells]
        if self.round:
            centres[:, 1] = middle[1] + wrap(centres[:, 1] - middle[1])
        return centres

    def within(self, cells: Array, middle: Array, reach: Array) -> Array:
        """Flags the cells that show in a close-up."""
        inside: Array = (np.abs(self.around(cells, middle) - middle) < reach + self.size[cells] / 2).all(axis=1)
        return inside

    def draw(self, axes: Any, cells: Array, colours: Any, middle: Array | None = None, **style: Any) -> None:
        """Draws the cells in their order, in one colour or in one for each."""
        shown = self.visible[cells]
        colours = colours if isinstance(colours, str) else colours[shown]
        centres = self.centre[cells[shown]] if middle is None else self.around(cells[shown], middle)
        corners = centres[:, None] + self.size[cells[shown], None] * _CORNERS
        style = {"edgecolors": "face", "linewidths": 0.2, **style}
        axes.add_collection(PolyCollection(corners, facecolors=colours, rasterized=len(corners) > 5000, **style))

    def frame(self, axes: Any, middle: Array | None = None, reach: Array | None = None) -> None:
        """Labels the axes, and makes them show the whole detector or a close-up."""
        if middle is None or reach is None:
            low = (self.centre - self.size / 2)[self.visible].min(axis=0, initial=np.inf)
            high = (self.centre + self.size / 2)[self.visible].max(axis=0, initial=-np.inf)
        else:
            low, high = middle - reach, middle + reach
        if self.visible.any():
            axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        labels = (r"$\eta$", r"$\phi$ [rad]") if self.round else ("x [mm]", "y [mm]")
        axes.set(xlabel=labels[0], ylabel=labels[1])

    def draw_side(self, axes: Any, cells: Array, colours: Any, size: float) -> None:
        """Draws the cells' centres along the beam: against the radius, which is signed by y, or against y."""
        x, y, z = (self.geometry.cells[axis][cells] for axis in "xyz")
        height = np.copysign(np.hypot(x, y), y) if self.round else y
        axes.scatter(z, height, s=size, color=colours, marker="s", linewidths=0, rasterized=True)
        axes.set(xlabel="z [mm]", ylabel="r, signed by y [mm]" if self.round else "y [mm]")

    def outline(self) -> Array:
        """Enough of the cells to show the detector's shape."""
        count = len(self.centre)
        return np.random.default_rng(0).permutation(count)[:40_000]
