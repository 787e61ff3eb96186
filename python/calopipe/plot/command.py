"""calopipe-plot: chooses a picture from the command line and from what the file holds."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from calopipe import commands, events, files, results, writing
from calopipe.detector import read_geometry
from calopipe.errors import Error, UsageError, missing
from calopipe.plot import canvas, event, fetching, geometry, resolution, scores, spectra
from calopipe.plot.view import View
from calopipe.results import Histogram, PointChoice
from calopipe.study import tables, truth
from calopipe.study.resolution import measure
from calopipe.study.tables import Table
from calopipe.writing import Output

PROGRAM = "calopipe-plot"


def _points(options: argparse.Namespace) -> dict[str, PointChoice]:
    """The scan points to draw, by their labels. An ordinary file has one, without a label."""
    if options.point is not None:
        return {"": options.point}
    points = results.read_points(options.file)
    return {", ".join(map("=".join, point.settings.items())): point.number for point in points} or {"": None}


def _collection(file: Any, options: argparse.Namespace) -> str:
    """The collection that was asked for, or else the likeliest."""
    name = options.collection or fetching.likeliest(events.collection_names(file))
    if name is None:
        raise Error(f"{file.filename} has no collection to draw")
    return str(name)


def _curves(file: Any, options: argparse.Namespace) -> dict[str, Table]:
    name = _collection(file, options)
    points: dict[str, PointChoice] = {"": None} if "@" in name else _points(options)
    found = {label: tables.open_table(file, name, point) for label, point in points.items()}
    return found if len({table.name for table in found.values()}) > 1 else {"": next(iter(found.values()))}


def _positions(file: Any, options: argparse.Namespace) -> list[int]:
    if options.only:
        return [fetching.find_event(file, run, number) for run, number in options.only]
    count = events.event_count(file)
    for position in (position for position in options.event or [0] if not 0 <= position < count):
        raise Error(f"{file.filename} has {count} events, counted from 0, so none at position {position}")
    return list(options.event or [0])


def _scenes(stack: ExitStack, file: Any, options: argparse.Namespace) -> fetching.FileScenes:
    cells = read_geometry(options.geometry) if options.geometry else None
    if cells:
        cells.check(file)
    beside: Table | str | None = options.beside
    if ":" in (options.beside or ""):
        path, _, name = options.beside.rpartition(":")
        beside = tables.open_table(stack.enter_context(files.open_file(path, "events")), name)
    table = tables.open_table(file, _collection(file, options), options.point)
    return fetching.FileScenes(table, beside, cells, not options.no_rerun)


def _event(file: Any, options: argparse.Namespace) -> Figure:
    [position] = _positions(file, options)
    with ExitStack() as stack:
        scene = _scenes(stack, file, options).scene(position, with_reasons=False)
    view = View(scene.geometry, options.view, in_order=scene.free)
    painting = event.paint_clusters(scene, view, options.cluster) if scene.clusterings else event.paint_hits(scene)
    return event.draw(view, painting, scene.title)


def _write_page(options: argparse.Namespace, output: Output) -> None:
    from calopipe.plot import page

    with ExitStack() as stack:
        file = stack.enter_context(files.open_file(options.file, "events"))
        page.check_count(len(positions := _positions(file, options)))
        source = _scenes(stack, file, options)
        scenes = [source.scene(position, with_reasons=True) for position in positions]
    page.make(scenes, Path(options.file).name, source.notes).save(output)
    print(f"wrote {output}")


def _geometry(path: str, options: argparse.Namespace) -> Figure:
    view = View(read_geometry(path), options.view)
    if options.cell_id is not None:
        cell = int(view.geometry.index([options.cell_id], "--cell-id")[0])
    elif options.cell is not None:
        cell = options.cell
    else:  # a typical one
        links = np.diff(view.geometry.neighbours["offsets"].astype(np.int64))
        typical = np.flatnonzero(links == np.quantile(links, 0.75, method="nearest"))
        cell = int(typical[np.argmin(np.linalg.norm(view.centre[typical], axis=1))])
    if not 0 <= cell < len(view.centre):
        raise Error(f"--cell is {cell}, but {path} has {len(view.centre)} cells; --cell-id takes an id")
    if not view.visible[cell]:
        raise Error(f"cell {cell} is on the beam axis, where eta is infinite; use --view x-y")
    return geometry.draw(view, cell, Path(path).name)


def _histograms(options: argparse.Namespace) -> Figure:
    stored = results.read_histograms(options.file)
    sections: dict[str, dict[str, Histogram]] = {}
    for label, point in _points(options).items():
        for name, histogram in results.read_histograms(options.file, point).items():
            sections.setdefault(name, {})["" if name in stored else label] = histogram
    for name in options.histograms or []:
        if name not in sections:
            raise missing(options.file, "histogram", name, sections)
    if not sections:
        raise Error(f"{options.file} has no histograms; the module histogram makes them")
    return spectra.draw_histograms({name: sections[name] for name in options.histograms or sections}, options.file)


def _resolution(file: Any, options: argparse.Namespace) -> Figure:
    measured = {}
    for label, clusters in _curves(file, options).items():
        columns = options.resolution or ["energy", *({"calibrated_energy"} & set(clusters.columns))]
        point = results.without_point(clusters.name)[1] if options.point is None else options.point
        particles = tables.open_table(file, options.particles, point)
        sample = truth.match([(clusters, particles)], columns, truth.cone_of(options), options.pdg)
        for name, values in sample.clusters.items():
            if values.ndim != 1:
                raise Error(f"{clusters}: {name} is a vector; expected one energy for each cluster")
            measured[f"{name} at {label}" if label else name] = measure(
                sample.energy, sample.found, values, options.bins
            )
    for name, curves in measured.items():
        print(f"{name}: {resolution.formula(curves)}")
    if options.json:
        writing.write_json(options.json, {name: resolution.report(curves) for name, curves in measured.items()})
    return resolution.draw(measured, options.file)


def _scores(file: Any, options: argparse.Namespace) -> Figure:
    stored = {results.without_point(name)[0] for name in events.collection_names(file)}
    likely = ["jets"] if options.jets else ["score", "clusters"] if options.scores is True else ["clusters"]
    options.collection = options.collection or next((name for name in likely if name in stored), likely[-1])
    if options.jets:
        return scores.draw_jets(
            _curves(file, options), options.jets, truth.cone_of(options), options.bins, options.file
        )
    detector = read_geometry(options.geometry) if options.geometry else None
    against = "showers" if options.scores is True else options.scores
    return scores.draw_scores(_curves(file, options), against, detector, options.bins, options.file)


def _draw(options: argparse.Namespace) -> Figure:
    if not options.file:
        return _geometry(options.geometry, options)
    with files.open_file(options.file, "events") as file:
        if options.resolution is not None:
            return _resolution(file, options)
        if options.scores or options.jets:
            return _scores(file, options)
        if options.histograms is None and options.spectra is None:
            if options.geometry or (options.event, options.only, options.cluster) != (None, None, None):
                return _event(file, options)
            options.histograms = [] if results.read_histograms(options.file) and not options.collection else None
        if options.histograms is not None:
            return _histograms(options)
        return spectra.draw_spectra(
            _curves(file, options), options.spectra, f"{options.file}: {_collection(file, options)}"
        )


def _run(options: argparse.Namespace) -> None:
    of_file = (
        options.event,
        options.only,
        options.spectra,
        options.histograms,
        options.resolution,
        options.scores,
        options.jets,
    )
    if not options.file and (not options.geometry or any(choice is not None for choice in of_file)):
        raise UsageError("name an event file; or --geometry alone, to draw that")
    if options.file and (options.cell, options.cell_id) != (None, None):
        raise UsageError("--cell and --cell-id draw the file given with --geometry, and take no other")
    if options.json and options.resolution is None:
        raise UsageError("--json goes with --resolution")
    picture = canvas.picture(options.output, PROGRAM, options.force, [*canvas.FORMATS, "html"])
    still = (
        options.spectra,
        options.histograms,
        options.resolution,
        options.scores,
        options.jets,
        options.cluster,
        options.view,
    )
    if picture.kind == "html" and (not options.file or any(choice is not None for choice in still)):
        raise UsageError("an .html page shows events, and has its own controls for the cluster and the view")
    if picture.kind != "html" and (options.beside or len(options.event or options.only or []) > 1):
        raise UsageError("--beside and several events need a page: end the output's name in .html")
    options.json = Output(Path(options.json), "json", PROGRAM, options.force) if options.json else None
    commands.check_outputs([picture, options.json], [options.file, options.geometry])
    if picture.kind == "html":
        _write_page(options, picture)
    else:
        canvas.save(_draw(options), picture, options.dpi)


@commands.expecting("RUN:EVENT, or several with commas")
def _identities(text: str) -> list[tuple[int, int]]:
    return [(int(run), int(number)) for run, number in (item.split(":") for item in text.split(","))]


@commands.expecting("a position, or several with commas")
def _numbers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


@commands.expecting("a whole number, in decimal or after 0x")
def _cell_id(text: str) -> int:
    return int(text, 0)


def _parser() -> argparse.ArgumentParser:
    about = "Draws an event (FILE, with --geometry or --event or to .html), a geometry, or a file's distributions."
    parser = argparse.ArgumentParser(prog=PROGRAM, description=about)
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="an event file")
    add(
        "-o",
        "--output",
        required=True,
        metavar="PICTURE",
        help="a .png, .pdf, .svg or .jpg file, or the event display as .html",
    )
    commands.add_force_option(parser)
    add("--geometry", help="a geometry file, such as calopipe:demo-geometry.h5")
    add("--collection", metavar="NAME", help="what to draw (default: clusters, or else cells or hits)")
    add("--point", type=commands.scan_point, help="one point of a scan: a number, or KEY=VALUE,... (default: all)")
    add("--dpi", type=commands.between(10, 1000), default=110, help="dots per inch (default: %(default)s)")
    add = parser.add_argument_group("what to draw").add_mutually_exclusive_group().add_argument
    add(
        "--event",
        type=_numbers,
        metavar="POSITION",
        help="the event at this position, or for a page 0,1,5 (default: 0)",
    )
    add("--only", type=_identities, metavar="RUN:EVENT", help="the event with these numbers, or for a page several")
    add("--cell", type=int, metavar="INDEX", help="the neighbours of the cell with this index")
    add("--cell-id", type=_cell_id, metavar="ID", help="the neighbours of the cell with this id")
    add("--spectra", nargs="*", metavar="COLUMN", help="distributions of these columns (default: the kinematics)")
    add("--histograms", nargs="*", metavar="NAME", help="the job's histograms (default: all)")
    add("--resolution", nargs="*", metavar="COLUMN", help="of these energies (default: energy calibrated_energy)")
    add(
        "--scores",
        nargs="?",
        const=True,
        metavar="TRUTH",
        help="efficiency and purity (default: the module's, or showers)",
    )
    add("--jets", nargs="?", const="true_jets", metavar="TRUE_JETS", help="the jets' response (default: %(const)s)")
    add = parser.add_argument_group("events and geometries").add_argument
    add("--view", choices=["eta-phi", "x-y"], help="the plane (default: x-y for a planar detector)")
    add("--cluster", type=int, metavar="ROW", help="the cluster of the close-ups (default: the leading one)")
    add("--beside", metavar="[FILE:]NAME", help="on a page, a second collection of the same hits, such as grown")
    add("--no-rerun", action="store_true", help="show only what the file holds, and do not run its job again")
    group = parser.add_argument_group("resolutions, scores and jets")
    group.add_argument(
        "--bins", type=commands.between(1, 1000), default=8, help="in true energy (default: %(default)s)"
    )
    group.add_argument("--json", metavar="FILE", help="also write the points and the fit")
    truth.add_sample_options(group)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """The command."""
    options = _parser().parse_args(arguments)
    return commands.exit_status(PROGRAM, lambda: _run(options))
