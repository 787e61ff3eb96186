"""One event: the whole detector, a side view, and a close-up in each layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from calopipe.errors import Error
from calopipe.plot import canvas
from calopipe.plot.scene import Scene
from calopipe.plot.view import View
from calopipe.study import tables
from calopipe.units import Array

_PALETTE = to_rgba_array(canvas.COLOURS)
_PALEST = 0.3
_MOST_LAYERS = 24
_LAYER_COLUMNS = 6


@dataclass
class Painting:
    """Cells with their colours, in the order of drawing, and the cells that the close-ups are of."""

    cells: Array
    colours: Array
    focus: Array
    summary: str
    caption: str
    scale: Any
    label: str  # of the scale
    energy: Array  # of each of `cells`
    seeds: Array


def _energies(scene: Scene) -> Array:
    energy: Array = np.nan_to_num(scene.hits["energy"].astype(float), posinf=0, neginf=0)
    return energy


def _energy_scale(energy: Array) -> LogNorm:
    top = max(float(energy.max(initial=0)), 1e-6)
    return LogNorm(max(energy[energy > 0].astype(float).min(initial=top / 10), top / 1000), top, clip=True)


def paint_hits(scene: Scene) -> Painting:
    """Colours cells by their energy."""
    energy = _energies(scene)
    scale = ScalarMappable(_energy_scale(energy), "viridis_r")
    rows = np.flatnonzero(energy >= scale.norm.vmin)
    rows = rows[np.argsort(energy[rows])]
    cells, summary = scene.cells[rows], f"{len(rows)} cells of {scale.norm.vmin:.3g} MeV or more"
    colours, caption = scale.to_rgba(energy[rows]), "around the hottest cell"
    return Painting(cells, colours, cells[-1:], summary, caption, scale, "energy [MeV]", energy[rows], cells[:0])


def _turns(scene: Scene, chosen: int) -> Array:
    """Clusters take their colours in the order of their distance from the chosen one, so that its neighbours differ."""
    clusters = scene.clusterings[0]
    count = max(len(clusters.seeds), 1)
    sums = [np.bincount(clusters.owner, scene.place(axis)[clusters.hit], count) for axis in "xyz"]
    centres = np.stack(sums, axis=1) / np.bincount(clusters.owner, minlength=count).clip(1)[:, None]
    return np.argsort(np.argsort(np.linalg.norm(centres - centres[chosen], axis=1), kind="stable"))


def paint_clusters(scene: Scene, view: View, chosen: int | None) -> Painting:
    """Colours cells by the cluster that has most of them, and the paler the less energy they have."""
    clusters = scene.clusterings[0]
    energy, owner, cells = clusters.columns["energy"], clusters.owner, scene.cells[clusters.hit]
    if chosen is not None and not 0 <= chosen < len(energy):
        raise Error(f"--cluster is {chosen}, but the event has {len(energy)} clusters, counted from 0")
    if chosen is None and len(energy):
        chosen = int(np.argmax(clusters.columns.get("et", energy) if view.round else energy))
    colours = _PALETTE[_turns(scene, chosen or 0)[owner] % len(_PALETTE)]
    strength = np.abs(_energies(scene)[clusters.hit] if "energy" in scene.hits else energy[owner]).clip(1e-9)
    greys = LinearSegmentedColormap.from_list("shades", [str(1 - _PALEST), "0"])
    scale = ScalarMappable(_energy_scale(strength), greys)
    if len(cells):
        depth = _PALEST + (1 - _PALEST) * np.asarray(scale.norm(strength)).clip(0, 1)
        colours[:, :3] = 1 - (1 - colours[:, :3]) * depth[:, None]
    order = np.lexsort((strength, clusters.weight >= 0.5))
    caption = "" if chosen is None else f"around cluster {chosen}, of {energy[chosen] / 1000:.4g} GeV"
    seeds = scene.cells[clusters.seeds[clusters.seeds >= 0]]
    summary = f"{len(energy)} cluster{'s' * (len(energy) != 1)}" + " (+ marks a seed)" * bool(seeds.size)
    label = f"shade: {'cell' if 'energy' in scene.hits else 'cluster'} energy [MeV]"
    focus = cells[owner == chosen]
    return Painting(cells[order], colours[order], focus, summary, caption, scale, label, strength[order], seeds)


def _window(view: View, focus: Array) -> tuple[Array, Array]:
    """The middle and the half-widths of a square that shows most of these cells."""
    centres = view.around(focus, view.centre[focus[0]])
    middle = np.median(centres, axis=0)
    if view.round:
        middle[1] = tables.wrap(middle[1])
    spread = np.quantile(np.abs(view.around(focus, middle) - middle), 0.95)
    cell = np.median(view.size[focus].max(axis=1))
    return middle, np.full(2, max(1.5 * spread, (4 if len(focus) > 1 else 10) * cell))


def _layers(view: View, painting: Painting, inside: Array) -> tuple[Array, str]:
    """The samplings of the close-ups in the order of their depth, and a remark if the weakest are left out."""
    layers, place = np.unique(view.sampling[painting.cells[inside]], return_inverse=True)
    kept = np.sort(np.argsort(-np.bincount(place, painting.energy[inside], len(layers)))[:_MOST_LAYERS])
    remark = f"; the {len(kept)} of {len(layers)} layers with the most energy" * (len(kept) < len(layers))
    if view.in_order:
        return layers[kept], remark
    depth = np.bincount(place, view.depth(painting.cells[inside]), len(layers)) / np.bincount(place, None, len(layers))
    return layers[kept[np.argsort(depth[kept], kind="stable")]], remark


def _draw_seeds(axes: Any, view: View, seeds: Array, size: float, middle: Array | None = None) -> None:
    seeds = seeds[view.visible[seeds]]
    centres = view.centre[seeds] if middle is None else view.around(seeds, middle)
    axes.scatter(*centres.T, s=size, marker="P", color="black", edgecolors="white", linewidths=size / 100)


def _draw_layers(part: Any, view: View, painting: Painting, layers: Array, middle: Array, reach: Array) -> None:
    near = np.flatnonzero(view.within(np.arange(len(view.centre)), middle, reach))
    inside = view.within(painting.cells, middle, reach)
    grid = canvas.panels(part, len(layers), _LAYER_COLUMNS, sharex=True, sharey=True)
    for axes, layer in zip(grid, layers, strict=True):
        rows = inside & (view.sampling[painting.cells] == layer)
        view.draw(axes, near[view.sampling[near] == layer], "0.96", middle, edgecolors="0.86")
        view.draw(axes, painting.cells[rows], painting.colours[rows], middle)
        _draw_seeds(axes, view, painting.seeds[view.sampling[painting.seeds] == layer], 50, middle)
        view.frame(axes, middle, reach)
        axes.set_title(view.name(layer), fontsize="medium")
        axes.set_box_aspect(1)
        axes.label_outer()


def draw(view: View, painting: Painting, title: str) -> Figure:
    """The picture."""
    focus = painting.focus[view.visible[painting.focus]]
    window = _window(view, focus) if focus.size else None
    inside = view.within(painting.cells, *window) if window else np.zeros(len(painting.cells), bool)
    layers, remark = _layers(view, painting, inside)
    heights = [4.8, 0.01 + 2.1 * -(-len(layers) // _LAYER_COLUMNS) + 0.6 * bool(window)]
    figure, top, bottom = canvas.halves(heights)
    front, side = top.subplots(1, 2, width_ratios=[6, 5])
    top.suptitle(canvas.plain(f"{title}: {painting.summary}"))
    view.draw(front, painting.cells, painting.colours, linewidths=1 if view.in_order else 0.2)
    _draw_seeds(front, view, painting.seeds, 40 if len(painting.seeds) < 50 else 5)
    view.frame(front)
    view.draw_side(side, view.outline(), "0.9", 4)
    view.draw_side(side, painting.cells, painting.colours, 5)
    figure.colorbar(painting.scale, cax=side.inset_axes((1.03, 0, 0.04, 1)), label=painting.label)
    if window:
        middle, reach = window
        front.add_patch(Rectangle(tuple(middle - reach), 2 * reach[0], 2 * reach[1], fill=False, linewidth=0.8))
        _draw_layers(bottom, view, painting, layers, middle, reach)
        bottom.suptitle(f"By layer, {painting.caption}{remark}", fontsize="medium")
    return figure
