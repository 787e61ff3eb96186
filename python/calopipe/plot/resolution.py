"""Response, efficiency and resolution against the true energy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from calopipe.plot import canvas
from calopipe.study.resolution import GEV, TERMS, Curves


def formula(curves: Curves) -> str:
    """The fit, as text."""
    (a, da), (b, db), (c, dc) = curves.terms * [[100], [GEV], [100]]
    terms = f"stochastic {a:.2f} ± {da:.2f}% √GeV, noise {b:.0f} ± {db:.0f} MeV, constant {c:.2f} ± {dc:.2f}%"
    return f"{terms}; χ²/ndf {curves.chi2:.1f}/{curves.freedom}"


def report(curves: Curves) -> dict[str, Any]:
    """The numbers of the picture. Energies are in MeV, the noise term too."""
    terms = dict(zip(TERMS, (curves.terms * [[1], [GEV], [1]]).tolist(), strict=True))
    points = ("energy", "response", "resolution", "efficiency_energy", "efficiency")
    return (
        {name: getattr(curves, name).tolist() for name in points} | terms | {"chi2": curves.chi2, "ndf": curves.freedom}
    )


def draw(measured: Mapping[str, Curves], title: str) -> Figure:
    """Three panels, with points for each of the measurements."""
    figure, (response, efficiency, resolution) = canvas.sheet(3)
    key = []
    for number, curves in enumerate(measured.values()):
        style = {"color": f"C{number}", "fmt": "os^vD"[number % 5], "markersize": 4}
        value, low, high = curves.efficiency.T
        smooth = np.geomspace(0.9 * curves.energy[0], 1.1 * curves.energy[-1], 100)
        key.append(response.errorbar(curves.energy / GEV, *curves.response.T, **style))
        efficiency.errorbar(curves.efficiency_energy / GEV, value, [value - low, high - value], **style)
        resolution.errorbar(curves.energy / GEV, *(100 * curves.resolution.T), **style)
        resolution.plot(smooth / GEV, 100 * curves.fitted(smooth), color=style["color"], linewidth=1)
    response.axhline(1, color="0.6", linewidth=0.8, zorder=0)
    for axes, label in (
        (response, "measured / true energy"),
        (efficiency, "efficiency"),
        (resolution, "resolution [%]"),
    ):
        axes.set(xscale="log", xlabel="true energy [GeV]", ylabel=label)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))
        axes.grid(alpha=0.3)
    efficiency.set_ylim(0, 1.05)
    resolution.set_ylim(bottom=0)
    figure.set_figheight(figure.get_figheight() + 0.22 * len(measured))
    labels = [canvas.plain(f"{name}: {formula(curves)}") for name, curves in measured.items()]
    figure.legend(key, labels, loc="outside lower center", fontsize="small")
    figure.suptitle(canvas.plain(title))
    return figure
