"""One event: the whole detector, a side view, and a close-up in each layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from calopipe import reading
from calopipe.errors import Error
from calopipe.plot import canvas
from calopipe.plot.view import View
from calopipe.study import tables
from calopipe.study.tables import Table
from calopipe.units import Array

_PALETTE = np.delete(colormaps["tab10"](np.arange(10)), 7, axis=0)  # grey is for the detector
_LAYER_COLUMNS = 6


@dataclass
class Painting:
    """Cells with their colours, in the order of drawing, and the cells that the close-ups are of."""

    cells: Array
    colours: Array
    focus: Array
    summary: str
    caption: str
    scale: Any = None


def _energies(table: Table, position: int, view: View) -> Array:
    table.require(["energy"])
    rows = table.read(position, position + 1)
    cells = tables.cell_indices(table, rows, view.geometry)
    return np.nan_to_num(np.bincount(cells, rows.columns["energy"], len(view.centre)), posinf=0, neginf=0)


def _energy_scale(energy: Array) -> LogNorm:
    top = max(float(energy.max(initial=0)), 1e-6)
    return LogNorm(max(energy[energy > 0].astype(float).min(initial=top / 10), top / 1000), top, clip=True)


def paint_hits(table: Table, position: int, view: View) -> Painting:
    """Colours cells by their energy."""
    energy = _energies(table, position, view)
    scale = ScalarMappable(_energy_scale(energy), "viridis_r")
    cells = np.flatnonzero(energy >= scale.norm.vmin)
    cells = cells[np.argsort(energy[cells])]
    summary = f"{len(cells)} cells of {scale.norm.vmin:.3g} MeV or more"
    return Painting(cells, scale.to_rgba(energy[cells]), cells[-1:], summary, "around the hottest cell", scale)


def paint_clusters(table: Table, position: int, view: View, chosen: int | None, hits: Table | None) -> Painting:
    """Colours cells by the cluster that has most of them, and the paler the less energy they have in `hits`."""
    parts = Table(table.file, table.name + reading.MEMBERS)
    table.require(["energy"])
    parts.require(["cluster", "cell", "weight"])
    clusters, members = table.read(position, position + 1), parts.read(position, position + 1)
    energy = clusters.columns["energy"]
    if chosen is not None and not 0 <= chosen < len(energy):
        raise Error(f"--cluster is {chosen}, but the event has {len(energy)} clusters, counted from 0")
    owner, cells = reading.owners(table.name, clusters, members), tables.cell_indices(parts, members, view.geometry)
    colours = _PALETTE[np.argsort(np.argsort(-energy))[owner] % len(_PALETTE)]
    strength = np.abs(_energies(hits, position, view)[cells] if hits else energy[owner]).clip(1e-9)
    if len(cells):
        colours[:, :3] = 1 - (1 - colours[:, :3]) * (0.3 + 0.7 * np.asarray(_energy_scale(strength)(strength)))[:, None]
    order = np.lexsort((strength, members.columns["weight"] >= 0.5))
    if chosen is None and len(energy):
        chosen = int(np.argmax(clusters.columns.get("et", energy) if view.round else energy))
    caption = "" if chosen is None else f"around cluster {chosen}, of {energy[chosen] / 1000:.4g} GeV"
    summary = f"{len(energy)} cluster{'s' * (len(energy) != 1)}"
    return Painting(cells[order], colours[order], cells[owner == chosen], summary, caption)


def _window(view: View, focus: Array) -> tuple[Array, Array]:
    """The middle and the half-widths of a square that shows most of these cells."""
    centres = view.around(focus, view.centre[focus[0]])
    middle = np.median(centres, axis=0)
    if view.round:
        middle[1] = tables.wrap(middle[1])
    spread = np.quantile(np.abs(view.around(focus, middle) - middle), 0.95)
    cell = np.median(view.size[focus].max(axis=1))
    return middle, np.full(2, max(1.5 * spread, (4 if len(focus) > 1 else 10) * cell))


def _draw_layers(part: Any, view: View, painting: Painting, layers: Array, middle: Array, reach: Array) -> None:
    near = np.flatnonzero(view.within(np.arange(len(view.centre)), middle, reach))
    inside = view.within(painting.cells, middle, reach)
    grid = canvas.panels(part, len(layers), _LAYER_COLUMNS, sharex=True, sharey=True)
    for axes, layer in zip(grid, layers, strict=True):
        rows = inside & (view.sampling[painting.cells] == layer)
        view.draw(axes, near[view.sampling[near] == layer], "0.96", middle, edgecolors="0.86")
        view.draw(axes, painting.cells[rows], painting.colours[rows], middle)
        view.frame(axes, middle, reach)
        axes.set_title(view.name(layer), fontsize="medium")
        axes.set_box_aspect(1)
        axes.label_outer()
    part.suptitle(f"By layer, {painting.caption}", fontsize="medium")


def draw(view: View, painting: Painting, title: str) -> Figure:
    """The picture."""
    focus = painting.focus[view.visible[painting.focus]]
    window = _window(view, focus) if focus.size else None
    layers = np.unique(view.sampling[painting.cells[view.within(painting.cells, *window)]] if window else [])
    heights = [4.8, 0.01 + 2.1 * -(-len(layers) // _LAYER_COLUMNS) + 0.6 * bool(window)]
    figure, top, bottom = canvas.halves(heights)
    front, side = top.subplots(1, 2, width_ratios=[6, 5])
    top.suptitle(canvas.plain(f"{title}: {painting.summary}"))
    view.draw(front, painting.cells, painting.colours)
    view.frame(front)
    view.draw_side(side, view.outline(), "0.9", 4)
    view.draw_side(side, painting.cells, painting.colours, 5)
    if painting.scale:
        top.colorbar(painting.scale, ax=side, label="energy [MeV]")
    if window:
        middle, reach = window
        front.add_patch(Rectangle(tuple(middle - reach), 2 * reach[0], 2 * reach[1], fill=False, linewidth=0.8))
        _draw_layers(bottom, view, painting, layers, middle, reach)
    return figure
