"""Efficiency and purity by shared energy, and the response of jets, against the energy."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from calopipe import results
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.events import Collection
from calopipe.plot import canvas
from calopipe.study import scores, sharing, tables, truth
from calopipe.study.resolution import GEV, core, energy_bins
from calopipe.study.tables import Table
from calopipe.units import Array

_LEAST_JETS = 5  # in a bin, for a spread


@dataclass
class Profile:
    """Values against an energy in MeV."""

    energy: Array
    values: Array

    def groups(self, bins: int) -> list[tuple[float, Array]]:
        """For each bin that has rows, their mean energy in GeV and their values. Energies must be positive."""
        usable = np.isfinite(self.energy) & (self.energy > 0)
        energy, values = self.energy[usable], self.values[usable]
        places = energy_bins(energy, bins)
        return [(energy[places == place].mean() / GEV, values[places == place]) for place in np.unique(places)]


def _means(profile: Profile, bins: int) -> list[tuple[float, float, float]]:
    return [(energy, values.mean(), values.std() / np.sqrt(len(values))) for energy, values in profile.groups(bins)]


def _sheet(
    curves: Mapping[str, Sequence[Any]], labels: Sequence[tuple[str, str]], title: str
) -> tuple[Figure, list[Any]]:
    """A curve has, for each panel, rows of x, y and the uncertainty of y."""
    figure, panels = canvas.sheet(len(labels))
    for number, (name, points) in enumerate(curves.items()):
        for axes, rows in zip(panels, points, strict=True):
            style = {"color": f"C{number}", "fmt": "os^vD"[number % 5] + "-", "markersize": 4, "linewidth": 1}
            axes.errorbar(*np.reshape(rows, (-1, 3)).T, label=canvas.plain(name), **style)
    for axes, (x, y) in zip(panels, labels, strict=True):
        if not any(len(line.get_xdata()) for line in axes.lines):
            axes.set(xticks=[], yticks=[], xlabel=x, ylabel=y)
            axes.text(0.5, 0.5, "too few entries", transform=axes.transAxes, ha="center")
            continue
        axes.set(xscale="log", xlabel=x, ylabel=y)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
        axes.grid(alpha=0.3)
    panels[0].legend(fontsize="small")
    figure.suptitle(canvas.plain(title))
    return figure, panels


def _score_batches(table: Table, against: str, geometry: Geometry | None) -> Iterable[Sequence[Collection]]:
    """The truth's and the clusters' scores: those that the module wrote, or else from the clusters' members."""
    point = results.without_point(table.name)[1]
    if {"purity", "merged"} <= set(table.columns):
        pair = Table(table.file, f"{table.name}_truth"), table
        return ([side.read(*span) for side in pair] for span in tables.spans(*pair))
    sides = tables.open_table(table.file, against, point), table
    cells = sharing.find_energies(ExitStack(), sides, None, geometry)
    return ((made["score_truth"], made["score"]) for _, made in scores.score_spans(sides, cells, geometry))


def draw_scores(found: Mapping[str, Table], against: str, geometry: Geometry | None, bins: int, title: str) -> Figure:
    """Four panels, with a curve for each of the collections: scores, or clusters to score against that truth."""
    shown = (0, "efficiency"), (1, "purity"), (0, "split"), (1, "merged")
    curves = {}
    for label, table in found.items():
        total, parts = scores.Score(), []
        for sides in _score_batches(table, against, geometry):
            total.add(sides[1].scalars)
            parts.append([np.stack([sides[s].columns[key] for key in ("energy", name)]) for s, name in shown])
        name = f"{label or table.name}: score {total.score:.4f}"
        print(f"{name}, efficiency {total.efficiency:.4f}, purity {total.purity:.4f}")
        curves[name] = [_means(Profile(*np.hstack(panel).astype(float)), bins) for panel in zip(*parts, strict=True)]
    energies = "true energy [GeV]", "cluster energy [GeV]"
    labels = [(energies[s], f"share that is {name}" if i > 1 else f"mean {name}") for i, (s, name) in enumerate(shown)]
    figure, panels = _sheet(curves, labels, title)
    for axes in panels:
        axes.set_ylim(-0.03, 1.03)
    return figure


def _matched_pt(jets: Table, true: Table, cone: truth.Cone) -> Profile:
    """For each true jet, the pt of its jet over its own, or NaN. Jets that came with a file have et for pt."""
    names = ["pt" if "pt" in table.columns or "et" not in table.columns else "et" for table in (true, jets)]
    true.require(names[:1])
    jets.require(names[1:])
    parts = []
    for span in tables.spans(true, jets):
        rows = true.read(*span), jets.read(*span)
        pt = [side.columns[name].astype(float) for side, name in zip(rows, names, strict=True)]
        partner = truth.leading(
            pt[0], pt[1], truth.directions(true, rows[0], cone), truth.directions(jets, rows[1], cone)
        )
        parts.append(np.stack([pt[0], np.append(pt[1], np.nan)[partner] / np.where(pt[0] > 0, pt[0], 1)]))
    return Profile(*np.hstack(parts))


def draw_jets(found: Mapping[str, Table], against: str, cone: truth.Cone, bins: int, title: str) -> Figure:
    """Response, resolution and efficiency of each of the collections of jets, against the true jets of that name."""
    curves = {}
    for label, jets in found.items():
        true = tables.open_table(jets.file, against, results.without_point(jets.name)[1])
        ratios = _matched_pt(jets, true, cone)
        matched = np.isfinite(ratios.values)
        if not matched.any():
            raise Error(f"no jet of {jets} is within {cone.size} of one of {true}")
        median = np.median(ratios.values[matched])
        print(
            f"{label or jets.name}: {matched.sum()} of {len(matched)} true jets matched, median response {median:.3f}"
        )
        groups = Profile(ratios.energy[matched], ratios.values[matched]).groups(bins)
        peaks = [(pt, len(values), *core(values)) for pt, values in groups]
        curves[label or jets.name] = [
            [(pt, mean, width / np.sqrt(count)) for pt, count, mean, width in peaks],
            [
                (pt, *(100 * width / mean * np.array([1, (2 * count) ** -0.5])))
                for pt, count, mean, width in peaks
                if count >= _LEAST_JETS
            ],
            _means(Profile(ratios.energy, matched.astype(float)), bins),
        ]
    names = "measured / true pT", "resolution [%]", "share that is matched"
    figure, (response, resolution, efficiency) = _sheet(curves, [("true pT [GeV]", name) for name in names], title)
    response.axhline(1, color="0.6", linewidth=0.8, zorder=0)
    resolution.set_ylim(bottom=0)
    efficiency.set_ylim(0, 1.05)
    return figure
