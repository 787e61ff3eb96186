"""calopipe-compare: how two clusterings of the same events differ."""

import argparse
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calopipe import commands, units, writing
from calopipe.detector import read_geometry
from calopipe.errors import Error, UsageError
from calopipe.study import comparison, sharing, tables, truth
from calopipe.study.comparison import Comparison, Residual, Settings
from calopipe.study.sharing import COUNTS
from calopipe.study.tables import Table
from calopipe.writing import Output

PROGRAM = "calopipe-compare"
OUTSIDE_TOLERANCE = 3
_KINEMATICS = ("energy", "et", "eta", "phi")
_MEANINGS = {
    "matched": "pairs, one to one",
    "lost": "of A have no partner",
    "extra": "of B have no partner",
    "split": "of A are several in B",
    "merged": "of B are several in A",
}
_SCORES = {
    "efficiency": "of A is in each row's best match",
    "purity": "of B comes from each row's best match",
    "score": "is their harmonic mean",
}


@dataclass
class Tolerance:
    """The most that a count may be, or that a column may differ in any matched pair."""

    name: str
    limit: float
    relative: bool = False
    unit: str = ""


@commands.expecting("NAME=LIMIT, with a limit such as 2, 0.5GeV or 0.1%, for any name but matched")
def _tolerance(text: str) -> Tolerance:
    name, limit = (part.strip() for part in text.split("="))
    value, unit = units.measure(limit.removesuffix("%"))
    if value < 0 or name == "matched" or (unit and (limit.endswith("%") or name in COUNTS)):
        raise ValueError(text)
    return Tolerance(name, value / 100, relative=True) if limit.endswith("%") else Tolerance(name, value, unit=unit)


def _settings(stack: ExitStack, options: argparse.Namespace, a: Table, b: Table) -> Settings:
    common = [name for name in a.columns if name in b.columns]
    columns = common if options.columns == ["all"] else options.columns or [n for n in _KINEMATICS if n in common]
    columns = list(dict.fromkeys([*columns, *(limit.name for limit in options.tolerance if limit.name not in COUNTS)]))
    for limit in (limit for limit in options.tolerance if limit.unit and limit.name in common):
        if a.unit(limit.name) != limit.unit:
            raise UsageError(f"--tolerance has a limit in {limit.unit} for {limit.name}, which has no such unit")
    least = None if options.min_energy is None else units.quantity(options.min_energy, "MeV", "--min-energy")
    settings = Settings(columns, min_shared=options.min_shared, min_energy=least)
    if not 0 <= options.min_shared < 1:
        raise UsageError(f"--min-shared is {options.min_shared}; expected at least 0 and less than 1")
    if options.geometry:
        settings.geometry = read_geometry(options.geometry)
        for side in (a, b):
            settings.geometry.check_ids(side.file)  # two alignments of one detector may be compared
    bare = [side for side in (a, b) if not side.members]
    if options.by == "distance" or (bare and not options.by):
        settings.cone = truth.cone_of(options)
    elif bare:
        raise Error(f"{bare[0]} has no members, so it can only be matched with --by distance")
    else:
        energies = sharing.find_energies(stack, (a, b), options.cells, settings.geometry)
        if options.by == "cells":
            return settings
        settings.cells = energies
        if settings.cells:
            settings.cells.require(["energy"])
        elif options.by:
            raise Error("neither file has the cells' energies; name a file that does with --cells")
    return settings


def _figures(residual: Residual) -> dict[str, Any]:
    entries = max(residual.entries, 1)
    return {
        "mean": residual.total / entries,
        "rms": math.sqrt(residual.squares / entries),
        "largest": residual.largest,
        "largest_relative": residual.largest_relative,
        "not_finite": residual.broken,
    }


def _failures(result: Comparison, given: Sequence[Tolerance]) -> list[str]:
    """A count without a tolerance of its own must be 0."""
    failures = []
    for limit in ({name: Tolerance(name, 0) for name in COUNTS[1:]} | {limit.name: limit for limit in given}).values():
        if limit.name in COUNTS:
            found = result.counts[limit.name] / (max(result.rows[0], 1) if limit.relative else 1)
        else:
            residual = result.residuals[limit.name]
            found = math.inf if residual.broken else residual.largest_relative if limit.relative else residual.largest
        scale, sign = (100, "%") if limit.relative else (1, "")
        if found > limit.limit:
            failures.append(f"{limit.name}: {found * scale:.6g}{sign} is above {limit.limit * scale:.6g}{sign}")
    return failures


def _print(report: dict[str, Any]) -> None:
    for side in "ab":
        print(f"{side.upper()}  {report[side]['name']}: {report[side]['rows']} rows in {report['events']} events")
    ways = {"distance": "distance", "energy": "shared energy", "cells": "shared cells (--cells weighs them by energy)"}
    print(f"Matched by {ways[report['by']]}\n")
    for name in COUNTS:
        print(f"{name:<10}{report[name]:>10}  {_MEANINGS[name]}")
    for name in (name for name in _SCORES if name in report):
        print(f"{name:<10}{report[name]:>10.4f}  {_SCORES[name]}")
    print(f"\n{'B - A':<20}{'mean':>12}{'rms':>12}{'largest':>12}{'relative':>12}{'not finite':>12}")
    for name, figures in report["residuals"].items():
        print(f"{name:<20}" + "".join(f"{value:>12.4g}" for value in figures.values()))
    if "failures" in report:
        print("", *(f"FAILED {text}" for text in report["failures"]), sep="\n", end="\n" if report["failures"] else "")
        print("Outside the tolerances" if report["failures"] else "Within the tolerances")


def _run(options: argparse.Namespace) -> int:
    picture = None
    figures = Output(Path(options.json), "json", PROGRAM, options.force) if options.json else None
    if options.output:
        from calopipe.plot import canvas, spectra  # matplotlib takes a second to load

        picture = canvas.picture(options.output, PROGRAM, options.force)
    with ExitStack() as stack:
        a, b = (tables.open_named(stack, side, ["clusters"]) for side in (options.a, options.b))
        settings = _settings(stack, options, a, b)
        inputs = [table.file.filename for table in (a, b, settings.cells) if table]
        commands.check_outputs([figures, picture], [*inputs, options.geometry])
        result = comparison.compare(a, b, settings)
        names = str(a), str(b)
        shown_units = {name: a.unit(name) for name in settings.columns}
    report: dict[str, Any] = {side: {"name": names[i], "rows": result.rows[i]} for i, side in enumerate("ab")}
    report |= {"events": result.events, "by": "distance" if settings.cone else "energy" if settings.cells else "cells"}
    report |= result.counts | {"residuals": {name: _figures(residual) for name, residual in result.residuals.items()}}
    if not settings.cone:
        report |= {name: getattr(result.score, name) for name in _SCORES}
    if options.tolerance:
        report["failures"] = _failures(result, options.tolerance)
    _print(report)
    if figures:
        writing.write_json(figures, report)
    if picture:
        canvas.save(spectra.draw_comparison(result, names, shown_units), picture)
    return OUTSIDE_TOLERANCE if report.get("failures") else 0


def main(arguments: Sequence[str] | None = None) -> int:
    """The command."""
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Compares two clusterings of the same events.")
    add = parser.add_argument
    add("a", metavar="A.h5[:NAME]", help="the reference: clusters (the default name) or particles")
    add("b", metavar="B.h5[:NAME]", help="what is compared with it")
    add("--by", choices=["energy", "cells", "distance"], help="how to match (default: the first that the files allow)")
    add("--cells", metavar="FILE[:NAME]", help="the cells or hits of the same events, if A and B do not hold them")
    add("--geometry", help="needed for hits that name their cells by id")
    add("--min-shared", type=float, default=0.5, metavar="SHARE", help="of a cluster, to match (default: %(default)s)")
    truth.add_cone_options(parser)
    add("--min-energy", metavar="ENERGY", help="count only rows with at least this energy; a bare number is in MeV")
    add("--columns", nargs="+", metavar="NAME", help="whose residuals to give, or all (default: energy et eta phi)")
    text = f"a limit on a count or a column, such as lost=2 or energy=0.1%%; status {OUTSIDE_TOLERANCE} beyond it"
    add("--tolerance", type=_tolerance, nargs="+", action="extend", default=[], metavar="NAME=LIMIT", help=text)
    add("--json", metavar="FILE", help="also write the report as JSON")
    add("-o", "--output", metavar="PICTURE", help="draw overlays and residuals")
    commands.add_force_option(parser)
    options = parser.parse_args(arguments)
    return commands.exit_status(PROGRAM, lambda: _run(options))
