"""A geometry's samplings, and the neighbours of one cell."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from calopipe.detector import KINDS
from calopipe.plot import canvas
from calopipe.plot.view import View

_COLOURS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])
_KIND_COLOURS = colormaps["tab20"]([1, 0, 5, 4, 16, 3, 2, 9, 8, 7, 6])
_COLUMNS = 4
_MOST_NAMED = 32  # with more samplings, the colours stand for calorimeters


def draw(view: View, cell: int, title: str) -> Figure:
    """A side view of all samplings, and a close-up of the cell's links in each sampling that they reach."""
    geometry = view.geometry
    names = [view.name(number) for number in range(len(geometry.samplings["name"]))]
    links = slice(*geometry.neighbours["offsets"][cell : cell + 2])
    neighbours, kinds = geometry.neighbours["cell"][links].astype(np.int64), geometry.neighbours["kind"][links]
    group = np.append(neighbours, cell)
    layers = np.unique(view.sampling[group])
    heights = [5, 0.8 + 3 * -(-len(layers) // _COLUMNS)]
    figure, top, bottom = canvas.halves(heights)

    side = top.subplots()
    shown = view.outline()
    groups = names if len(names) <= _MOST_NAMED else list(map(canvas.plain, geometry.samplings["calorimeter"]))
    labels = list(dict.fromkeys(groups))
    colours = _COLOURS[np.array([labels.index(name) for name in groups]) % len(_COLOURS)]
    view.draw_side(side, shown, colours[view.sampling[shown]], 5)
    view.draw_side(side, np.array([cell]), "black", 40)
    labels = labels[:_MOST_NAMED]
    key = [Patch(color=colours[groups.index(name)]) for name in labels]
    side.legend(key, labels, loc="upper left", bbox_to_anchor=(1, 1), ncols=-(-len(labels) // 16), fontsize="small")
    top.suptitle(canvas.plain(f"{title}: {len(view.centre)} cells and {len(geometry.neighbours['cell'])} links"))

    middle, seen = view.centre[cell], group[view.visible[group]]
    reach = 1.5 * (np.abs(view.around(seen, middle) - middle) + view.size[seen] / 2).max(axis=0)
    near = np.flatnonzero(view.within(np.arange(len(view.centre)), middle, reach))
    for axes, layer in zip(canvas.panels(bottom, len(layers), _COLUMNS), layers, strict=True):
        rows = view.sampling[neighbours] == layer
        own = layer == view.sampling[cell]
        view.draw(axes, near[view.sampling[near] == layer], "0.96", middle, edgecolors="0.75", linewidths=0.5)
        view.draw(axes, neighbours[rows], _KIND_COLOURS[kinds[rows]], middle, edgecolors="white", linewidths=0.5)
        view.draw(axes, np.array([cell]), "black" if own else "none", middle, edgecolors="black", linewidths=1)
        view.frame(axes, middle, reach)
        axes.set_title(names[layer], fontsize="medium")
        axes.set_box_aspect(1)
    key = [Patch(color=_KIND_COLOURS[kind], label=KINDS[kind]) for kind in np.unique(kinds)]
    axes.legend(handles=[Patch(color="black", label="the cell"), *key], loc="upper left", bbox_to_anchor=(1, 1))
    bottom.suptitle(f"The {len(neighbours)} links of cell {cell}, whose id is {geometry.cells['id'][cell]}")
    return figure
