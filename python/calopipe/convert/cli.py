"""The command calopipe-convert."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from calopipe import commands, detector, events, files, reading, results, units
from calopipe.convert import edm4hep_clusters, export, formats, ids, noise, sources
from calopipe.convert.options import Options, Reporter, shortened
from calopipe.errors import Error, UsageError
from calopipe.events import Batch
from calopipe.writing import Output

_OUTPUTS = {".h5": "h5", ".hdf5": "h5", ".root": "root", ".parquet": "parquet", ".pq": "parquet", ".csv": "csv"}
_EXAMPLES = """examples:
  calopipe-convert hits.csv -o events.h5
  calopipe-convert beam.root --map id=channel --map energy=edep --unit GeV -o events.h5
  calopipe-convert reco.edm4hep.root --collections ECALBarrel --clusters PandoraClusters -o events.h5
  calopipe-convert --geometry cells.csv -o geometry.h5
  calopipe-convert --geometry geometry.h5 --noise ECAL=10MeV HCAL=50MeV -o conditions.h5
  calopipe-convert clusters.h5 -o clusters.root"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="calopipe-convert",
        usage="%(prog)s [--geometry] IN... -o OUT [OPTION...]",
        description="Converts ROOT, EDM4hep, JiveXML, iSpy, CSV, Parquet and HDF5 for calopipe, and its results back.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("inputs", nargs="*", metavar="IN", help="input files; their contents show their format")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="ends in .h5, .root, .parquet or .csv")
    add("-q", "--quiet", action="store_true", help="no progress and no summary")
    commands.add_force_option(parser)
    add("--compress", action="store_true", help="compress the events of an .h5 output, which is slower")
    add = parser.add_argument_group("reading").add_argument
    add("--map", action="append", default=[], metavar="NAME=COLUMN", help="the column or branch that holds NAME")
    add("--unit", action="append", default=[], metavar="[NAME=]UNIT", help="the unit of columns that name none")
    add("--decimal", choices=".,", metavar="MARK", help="the decimal mark of a CSV file, . or ,")
    add("--id-bits", type=int, choices=(32, 64), help="how wide negative ids were")
    add("--repeated-events", choices=("split", "join"), help="what to do with rows of one event number that lie apart")
    add("--times", choices=("relative", "round"), help="count times from each event's first hit, or round large ones")
    add("--tree", help="the tree, in a ROOT file with several")
    add("--collections", action="append", metavar="A,B", help="the collections of an EDM4hep or calopipe file")
    add("--particles", metavar="NAME", help="the true particles of an EDM4hep file; '' for none")
    add("--encoding", metavar="STRING", help="the fields of the cell ids, as in system:5,layer:9,x:32:-16,y:-16")
    add("--clusters", action="append", default=[], metavar="[NAME=]A,B", help="take clusters that the file stores")
    add(
        "--jets",
        action="append",
        default=[],
        metavar="[NAME=]A,B",
        help="take jets that an iSpy or JiveXML file stores",
    )
    add("--true-showers", action="store_true", help="make the collection showers from simulated EDM4hep hits")
    add("--point", type=commands.scan_point, help="one point of a scan: a number, or KEY=VALUE,...")
    add("--incomplete", action="store_true", help="take several pieces of a job's output although others are missing")
    add("--cell-ids", metavar="GEOMETRY", help="add the cells' ids beside their geometry indices")
    add = parser.add_argument_group("geometry and noise").add_argument
    add("--geometry", nargs="*", action="extend", metavar="IN", help="make a geometry; with --noise, the one to use")
    add("--neighbours", type=Path, metavar="TABLE", help="take the links from a table: id, neighbour, kind")
    add("--distance", metavar="LENGTH", help="link the cells whose centres are this close")
    add("--noise", nargs="+", action="extend", metavar="SOURCE", help="[SAMPLING=]ENERGY, a table or pedestal events")
    add("--first-run", type=int, metavar="RUN", help="the run from which the noise holds (0)")
    return parser


def _items(given: Iterable[str]) -> list[str]:
    return [item.strip() for text in given for item in text.split(",") if item.strip()]


def _column_map(given: list[str]) -> dict[str, str]:
    mapping = {}
    for text in given:
        for item in _items([text]) if text.count("=") > 1 else [text]:
            name, equals, heading = item.partition("=")
            if not equals or not name.isidentifier() or name in mapping:
                raise UsageError(f'--map "{item}": expected NAME=COLUMN, once for each NAME, as in energy=edep')
            mapping[name] = heading
    return mapping


def _unit_map(given: list[str]) -> dict[str, str]:
    """Units by the name of a column, or by calopipe's unit of their dimension."""
    mapping: dict[str, str] = {}
    for item in _items(given):
        name, _, unit = item.rpartition("=")
        known = units.lookup(unit)
        if known is None:
            names = ", ".join(name for sizes in units.SIZES.values() for name in sizes if name.isascii())
            raise UsageError(f'--unit "{item}": expected one of {names}')
        if name and units.UNITS.get(name) != known[0]:
            fitting = ", ".join(column for column, ours in units.UNITS.items() if ours == known[0])
            raise UsageError(f'--unit "{item}": {unit} is a unit for {fitting}')
        if mapping.setdefault(name or known[0], unit) != unit:
            raise UsageError(f"--unit has both {mapping[name or known[0]]} and {unit}; say which column has which")
    return mapping


def _stored_names(args: argparse.Namespace) -> list[dict[str, str]]:
    """For --clusters and for --jets: the name to give, and that in the file."""
    taken = ["hits", "particles", *[edm4hep_clusters.SHOWERS] * args.true_showers]
    found: list[dict[str, str]] = [{}, {}]
    for names, option in zip(found, ("clusters", "jets"), strict=True):
        for item in _items(getattr(args, option)):
            name, stored = item.partition("=")[0], item.rpartition("=")[2]
            if name in taken or name.endswith(reading.MEMBERS):
                raise UsageError(f'--{option} "{item}": the name {name} is taken; give another, as in NAME={stored}')
            names[name] = stored
            taken.append(name)
    return found


def _options(args: argparse.Namespace) -> Options:
    making = "noise" if args.noise else "geometry" if args.geometry is not None else "events"
    uses = {"neighbours": "geometry", "encoding": "geometry or events", "distance": "geometry", "first_run": "noise"}
    uses |= dict.fromkeys(["cell_ids", "clusters", "jets", "true_showers", "compress"], "events")
    for name, use in uses.items():
        value = getattr(args, name)
        if value is not False and value not in (None, []) and making not in use:
            raise UsageError(f"--{name.replace('_', '-')} is for making {use}, and this command makes {making}")
    if args.neighbours is not None and args.distance is not None:
        raise UsageError("--neighbours and --distance are two ways to get the links; choose one")
    distance = None if args.distance is None else units.quantity(args.distance, "mm", "--distance")
    if distance is not None and distance <= 0:
        raise UsageError("--distance must be above 0")
    collections = _items(args.collections or []) or None
    clusters, jets = _stored_names(args)
    plain = "decimal tree particles point id_bits repeated_events times true_showers"
    return Options(
        map=_column_map(args.map),
        units=_unit_map(args.unit),
        collections=collections,
        encoding=args.encoding if args.encoding and ids.parse_encoding(args.encoding) else None,
        distance=distance,
        clusters=clusters,
        jets=jets,
        report=Reporter(args.quiet),
        **{name: getattr(args, name) for name in plain.split()},
    )


class _Tally:
    """Counts what passes, and tells of energies that a job would refuse."""

    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._counts: dict[str, int] = {"events": 0}

    def watch(self, passing: Iterable[Batch]) -> Iterator[Batch]:
        for batch in passing:
            self._counts["events"] += len(batch)
            for name, table in batch.collections.items():
                self._counts[name] = self._counts.get(name, 0) + int(table.counts.sum())
                if not np.isfinite(table.columns.get("energy", 0)).all():
                    self._report.note(f"some {name} have an energy that is NaN or infinite")
            yield batch

    def __str__(self) -> str:
        return ", ".join(f"{count} {name}" for name, count in self._counts.items())


def _histograms(own: Sequence[Path], kind: str, options: Options) -> dict[str, results.Histogram]:
    found = [results.read_histograms(path, options.point) for path in own]
    if kind == "root" and len(found) == 1:
        return found[0]
    if any(found):
        options.report.note("histograms are left out; they are converted from one file at a time, to ROOT")
    return {}


def _convert_events(inputs: Sequence[Path], args: argparse.Namespace, kind: str, options: Options) -> str:
    own = [path for path in inputs if formats.recognise(path) == "events"]
    if own and kind == "h5":
        raise Error(f"{own[0]} is in calopipe's format already; `calopipe merge` joins the parts of a job")
    sources.check_pieces(inputs, complete=not args.incomplete)
    tally, histograms = _Tally(options.report), _histograms(own, kind, options)
    found: Iterable[Batch] = tally.watch(sources.read_files(inputs, options, True))
    if args.cell_ids:
        if len(own) < len(inputs):
            raise UsageError("--cell-ids is for calopipe's own files; the hits of others have their ids already")
        cells = detector.read_geometry(args.cell_ids)
        sources.check_geometry(own, cells)
        found = export.with_cell_ids(found, cells)
    if kind == "h5":
        events.write_batches(args.output, found, compress=args.compress)
    elif kind == "root":
        export.write_root(args.output, found, histograms)
    elif kind == "parquet":
        export.write_parquet(args.output, found)
    else:
        export.write_csv(args.output, found, options)
    return str(tally)


def _make_geometry(inputs: Sequence[Path], args: argparse.Namespace, options: Options) -> str:
    from calopipe.convert import geometry  # with scipy, it takes as long to load as a million hits to convert

    made = geometry.build(inputs, args.neighbours, options)
    detector.store_geometry(args.output, made.cells, made.samplings, made.neighbours, made)
    names = made.samplings["name" if len(made.samplings["name"]) <= 32 else "calorimeter"]
    sizes = f"{len(made.cells['id'])} cells, {len(made.neighbours['cell'])} links"
    return f"{sizes}, {len(made.samplings['name'])} samplings ({' '.join(dict.fromkeys(names))})"


def _make_noise(inputs: Sequence[Path], args: argparse.Namespace, options: Options) -> str:
    specs = [*args.noise, *map(str, inputs)]
    geometries = [spec for spec in specs if Path(spec).is_file() and formats.recognise(Path(spec)) == "geometry"]
    if len(geometries) != 1:
        raise UsageError("--noise needs one geometry file, as in --geometry geometry.h5; make that first")
    specs.remove(geometries[0])
    tables = noise.build(specs, detector.read_geometry(geometries[0]), options)
    first_run = args.first_run or 0
    detector.write_conditions(
        args.output, first_run=first_run, last_run=None, geometry=geometries[0], force=args.force, **tables
    )
    return f"noise of {tables['noise'].min():.4g} to {tables['noise'].max():.4g} MeV for {len(tables['noise'])} cells"


def _output(args: argparse.Namespace, kind: str) -> Output:
    if args.noise:
        return Output(args.output, "conditions", "calopipe-convert --noise", args.force)
    if args.geometry is not None:
        return Output(args.output, "geometry", "calopipe-convert --geometry", args.force)
    return Output(args.output, "events" if kind == "h5" else kind, "calopipe-convert", args.force)


def _convert(args: argparse.Namespace) -> None:
    options, kind = _options(args), _OUTPUTS.get(args.output.suffix.lower())
    inputs = [files.locate(name) for name in [*(args.geometry or []), *args.inputs]]
    if kind is None or (kind != "h5" and (args.noise or args.geometry is not None)):
        endings = ".h5" if args.noise or args.geometry is not None else ".h5, .root, .parquet or .csv"
        raise UsageError(f"the name of the output, {args.output}, must end in {endings}")
    if args.output.name.lower().endswith((".edm4hep.root", ".edm4eic.root")):
        raise UsageError(
            f"{args.output} is named as EDM4hep, but the converter writes a flat tree; end it in .root alone"
        )
    if args.compress and kind != "h5":
        raise UsageError("--compress is for an output that ends in .h5")
    if not inputs and not args.noise:
        raise UsageError("no input file is named")
    others = [args.neighbours, args.cell_ids, *(spec for spec in args.noise or [] if Path(spec).exists())]
    read = [*inputs, *(files.locate(name) for name in others if name)]
    sources.check_distinct(read)
    args.output = _output(args, kind)
    commands.check_outputs([args.output], read)
    if args.noise:
        summary = _make_noise(inputs, args, options)
    elif args.geometry is not None:
        summary = _make_geometry(inputs, args, options)
    elif len(inputs) == 1 and kind in ("csv", "parquet") and formats.recognise(inputs[0]) == "geometry":
        cells = detector.read_geometry(inputs[0])
        export.write_cells(args.output, cells)
        summary = f"{len(cells.cells['id'])} cells"
    else:
        summary = _convert_events(inputs, args, kind, options)
    if not args.quiet:
        print(f"{args.output}: {summary}", file=sys.stderr)


def _convert_briefly(args: argparse.Namespace) -> None:
    try:
        _convert(args)
    except Error as error:
        raise type(error)(shortened(str(error))) from None


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 if the output is complete, 2 for a wrong command line, and otherwise 1."""
    args = _parser().parse_intermixed_args(arguments)
    return commands.exit_status("calopipe-convert", lambda: _convert_briefly(args))


if __name__ == "__main__":
    sys.exit(main())
