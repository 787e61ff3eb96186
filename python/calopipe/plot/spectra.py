"""Distributions: of a collection's columns, of a job's histograms, and of two collections side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from calopipe.errors import Error
from calopipe.plot import canvas
from calopipe.results import Histogram
from calopipe.study import tables
from calopipe.study.comparison import Comparison
from calopipe.study.tables import Table
from calopipe.units import Array

_BINS = 50
_ROWS = "rows in an event"


def _stretch(axes: Any, low: float, top: float) -> None:
    """Makes the x axis logarithmic. Near 0 it turns linear, and smoothly, lest that look like a peak."""
    if low > top * 1e-8:
        axes.set_xscale("log")
        return
    decade = 10 ** np.floor(np.log10(top))
    axes.set_xscale("asinh", linear_width=decade / 1000)
    axes.xaxis.set_major_locator(FixedLocator([decade * step for step in (-1, -0.01, 0, 0.01, 1)]))


class Binning:
    """Bins for all the values that it is shown: whole numbers, equal widths, or logarithmic for a long tail."""

    def __init__(self) -> None:
        self.low, self.high, self.total, self.count, self.whole = np.inf, -np.inf, 0.0, 0, True

    def show(self, values: Array) -> None:
        """Takes values into account."""
        finite = values[np.isfinite(values)].astype(float)
        self.whole &= bool((finite == np.rint(finite)).all())
        self.low, self.high = finite.min(initial=self.low), finite.max(initial=self.high)
        self.total, self.count = self.total + np.abs(finite).sum(), self.count + finite.size

    def edges(self, axes: Any) -> Array:
        """The edges, for which it sets the scale of the axes."""
        low, high = (self.low, self.high) if self.count else (0, 0)
        top = max(-low, high)
        if self.whole and high - low < 2 * _BINS and top < 2**50:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            return np.arange(low - 0.5, high + 1)
        if top * self.count > 20 * self.total:
            _stretch(axes, low, top)
            scale = axes.xaxis.get_transform()
            first, last = scale.transform([low, high])
            edges: Array = scale.inverted().transform(np.linspace(first, last, _BINS + 1))
            edges[[0, -1]] = low, high
            return edges
        margin = max(top * 1e-6, 0.5) if high - low <= top * 1e-9 else 0
        return np.linspace(low - margin, high + margin, _BINS + 1)


def _colours(count: int) -> Sequence[Any]:
    return [f"C{i}" for i in range(count)] if count <= 10 else list(colormaps["turbo"](np.linspace(0, 1, count)))


def _steps(axes: Any, curves: Sequence[tuple[Array, Array]]) -> list[Any]:
    """Draws (counts, edges), with a logarithmic axis if the counts span decades."""
    colours = _colours(len(curves))
    lines = [axes.stairs(*curve, color=colour) for curve, colour in zip(curves, colours, strict=True)]
    counts = np.concatenate([counts for counts, _ in curves], dtype=float)
    if counts.min() >= 0 and counts.max() > 50 * counts[counts > 0].min(initial=np.inf):
        axes.set_yscale("log")
    return lines


def _legend(figure: Figure, lines: Sequence[Any], labels: Sequence[str]) -> None:
    """Puts the curves' names below the panels, and makes room for them."""
    if len(labels) > 1:
        columns = max(1, min(len(labels), int(figure.get_figwidth() * 13 / (max(map(len, labels)) + 8))))
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // columns))
        names = [canvas.plain(label) for label in labels]
        figure.legend(lines, names, loc="outside lower center", ncols=columns, fontsize="small")


def _batches(table: Table, columns: Sequence[str]) -> Iterator[dict[str, Array]]:
    for span in tables.spans(table):
        rows = table.read(*span)
        yield {name: rows.columns[name].ravel() for name in columns} | {_ROWS: rows.counts}


def draw_spectra(curves: Mapping[str, Table], columns: Sequence[str], title: str) -> Figure:
    """A panel for each column, and in it a curve for each table. It reads them twice, a batch at a time."""
    first = next(iter(curves.values()))
    columns = columns or [name for name in ("energy", "et", "eta", "phi", "time") if name in first.columns]
    binnings = {name: Binning() for name in (*columns, _ROWS)}
    for table in curves.values():
        table.require(columns)
        for batch in _batches(table, columns):
            for name, values in batch.items():
                binnings[name].show(values)
    figure, grid = canvas.sheet(len(binnings))
    edges = {name: binning.edges(axes) for (name, binning), axes in zip(binnings.items(), grid, strict=True)}
    counts = {name: np.zeros((len(curves), len(edges[name]) - 1)) for name in edges}
    for row, table in enumerate(curves.values()):
        for batch in _batches(table, columns):
            for name, values in batch.items():
                counts[name][row] += np.histogram(values.astype(float), edges[name])[0]
    for axes, name in zip(grid, edges, strict=True):
        lines = _steps(axes, [(row, edges[name]) for row in counts[name]])
        unit = "" if name == _ROWS else first.unit(name)
        axes.set(xlabel=canvas.labelled(name, unit), ylabel="events" if name == _ROWS else "rows")
    _legend(figure, lines, list(curves))
    figure.suptitle(canvas.plain(title))
    return figure


def _label_histogram(axes: Any, title: str, histograms: Sequence[Histogram]) -> None:
    first = histograms[0]
    labels = [canvas.labelled(*pair) for pair in zip(first.labels, first.units, strict=True)]
    axes.set(xlabel=labels[0], ylabel=[*labels, canvas.plain(first.weight or "entries")][1])
    if first.edges[0][0] > 0 and np.diff(first.edges[0])[-1] > 2 * np.diff(first.edges[0])[0]:
        axes.set_xscale("log")
    outside = max(
        1 - np.abs(h.counts).sum() / np.abs(h.with_flow).sum() if h.with_flow.any() else 0 for h in histograms
    )
    note = f" ({'up to ' * (len(histograms) > 1)}{100 * outside:.3g}% outside)" if outside > 1e-12 else ""
    axes.set_title(canvas.plain(title + note), fontsize="medium")


def draw_histograms(sections: Mapping[str, Mapping[str, Histogram]], title: str) -> Figure:
    """A panel for each section, with a curve for each of its scan points. In two dimensions each has a panel."""
    parts: list[tuple[str, Mapping[str, Histogram]]] = []
    for name, points in sections.items():
        if len(next(iter(points.values())).edges) == 1:
            parts.append((name, points))
        else:
            parts += [(f"{name}\n{label}".strip(), {label: histogram}) for label, histogram in points.items()]
    figure, grid = canvas.sheet(len(parts))
    key: dict[str, Any] = {}
    for axes, (name, points) in zip(grid, parts, strict=True):
        first, *_ = histograms = list(points.values())
        if len(first.edges) == 1:
            lines = _steps(axes, [(histogram.counts, histogram.edges[0]) for histogram in histograms])
            key |= {label: line for label, line in zip(points, lines, strict=True) if label}
        else:
            scale = LogNorm() if first.counts.min() >= 0 and first.counts.max() > 100 else None
            mesh = axes.pcolormesh(*first.edges, np.ma.masked_equal(first.counts.T, 0), norm=scale, rasterized=True)
            figure.colorbar(mesh, ax=axes, label=canvas.plain(first.weight or "entries"))
        _label_histogram(axes, name, histograms)
    _legend(figure, list(key.values()), list(key))
    figure.suptitle(canvas.plain(title))
    return figure


def _overlay(axes: Any, samples: Sequence[Array]) -> list[Any]:
    binning = Binning()
    for values in samples:
        binning.show(values)
    edges = binning.edges(axes)
    return _steps(axes, [np.histogram(values.astype(float), edges) for values in samples])


def draw_comparison(result: Comparison, names: Sequence[str], units: Mapping[str, str]) -> Figure:
    """For each column the two distributions, and beside them the differences of the matched pairs."""
    if not result.values:
        raise Error("there is no column to draw; name some with --columns")
    figure, grid = canvas.sheet(2 * len(result.values), 4)
    for name, both, residual in zip(result.values, grid[::2], grid[1::2], strict=True):
        lines = _overlay(both, [np.concatenate(side) for side in zip(*result.values[name], strict=True)])
        lines[1].set_linestyle("--")
        both.set(xlabel=canvas.labelled(name, units[name]), ylabel="rows")
        _overlay(residual, [np.concatenate(result.differences[name])])[0].set_edgecolor("black")
        residual.set(xlabel=canvas.labelled(f"{name}, B - A", units[name]), ylabel="matched pairs")
    _legend(figure, lines, [f"A: {names[0]}", f"B: {names[1]}"])
    figure.suptitle(", ".join(f"{count} {name}" for name, count in result.counts.items()))
    return figure
