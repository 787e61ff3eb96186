"""A geometry from tables of cells, or from the cells seen in event files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from calopipe import detector
from calopipe.convert import (
    by_distance,
    by_ids,
    by_widths,
    cells,
    edm4hep,
    formats,
    from_hits,
    grids,
    ispy,
    links,
    tables,
)
from calopipe.convert.cells import Cells
from calopipe.convert.ids import decode
from calopipe.convert.links import Links
from calopipe.convert.options import Options, Reporter
from calopipe.detector import Geometry
from calopipe.errors import Error, UsageError
from calopipe.units import Array


@dataclass
class _Input:
    """What the files tell beside their cells."""

    kind: str
    encodings: dict[str, str] = field(default_factory=dict)  # by calorimeter
    hits: str = ""  # if the cells are only those that events happened to hit, the kind of the events' files
    layers: Array = field(default_factory=lambda: np.empty(0))  # each cell's layer number, or NaN


def _kind(path: Path, options: Options) -> str:
    kind = formats.recognise(path)
    if kind == "jivexml":
        raise Error(f"{path}: JiveXML has no cell positions; make ATLAS's geometry from FastCaloSim's CaloCells.root")
    if kind == "events":
        raise Error(f"{path} is an event file of calopipe's, without cell positions; use the file that it came from")
    if kind in ("ispy", "geometry"):
        return kind
    with tables.open_table(path, options) as table:
        return "edm4hep" if edm4hep.recognised(table) else "table"


def _read(paths: Sequence[Path], given: _Input, options: Options) -> Iterator[Cells]:
    """The cells of all files. Adds to `given` what else they tell."""
    kind = given.kind
    for path in options.report.each(paths):
        if _kind(path, options) != kind:
            raise Error(f"{path} and {paths[0]} are of different kinds; one geometry comes from one kind of file")
        if kind == "ispy":
            yield from ispy.read_cells(path, options)
        elif kind == "geometry":
            old = detector.read_geometry(path)
            given.encodings |= old.encodings
            if old.from_hits:
                given.hits = old.from_hits if given.hits in ("", old.from_hits) else "table"
            yield old.cells | old.names() | {"order": old.cells["sampling"]}
        else:
            with tables.open_table(path, options) as table:
                if kind == "edm4hep" and isinstance(table, tables.TreeTable):
                    given.encodings |= edm4hep.read_encodings(table)
                    yield from edm4hep.read_cells(table)
                else:
                    given.hits = "table" if cells.holds_hits(table) else given.hits
                    yield from cells.read_table(table)


def _take_encoded_layers(found: Cells, given: _Input, options: Options) -> None:
    """Takes the samplings from the field `layer` of the ids."""
    calorimeter = found.get("calorimeter", np.full(len(found["id"]), "CALO"))
    layer = calorimeter.astype(object)
    for rows in by_ids.groups(calorimeter):
        encoding = given.encodings.get(calorimeter[rows[0]])
        if encoding and "layer" in (fields := decode(found["id"][rows], encoding)):
            layer[rows] = given.layers[rows] = fields["layer"]
    if len(by_ids.groups(calorimeter, layer.astype(str))) <= cells.MAX_SAMPLINGS:
        found["sampling"] = layer.astype(str)
    else:
        options.report.note(f"there are over {cells.MAX_SAMPLINGS} layers, so each calorimeter is one sampling")


def _recall_layers(geometry: Geometry, given: _Input) -> None:
    """Takes the layers' numbers from the ids, since a geometry of very many layers has no sampling for each."""
    calorimeter = geometry.names()["calorimeter"]
    for rows in by_ids.groups(calorimeter):
        encoding = given.encodings.get(calorimeter[rows[0]])
        if encoding and "layer" in (fields := decode(geometry.cells["id"][rows], encoding)):
            given.layers[rows] = fields["layer"]


def _from_spacing(geometry: Geometry, encodings: dict[str, str], options: Options) -> Links:
    if widths := grids.infer_widths(geometry.cells):
        options.report.note("the cells have no widths but lie on grids, so each is taken to reach the next")
        return by_widths.derive(Geometry(geometry.cells | widths, geometry.samplings, {}), measured=True)
    found, reaches = by_distance.derive(geometry, encodings)
    if guessed := [f"{reach:.3g} mm in {name}" for name, reach in reaches.items() if name not in encodings]:
        options.report.note(
            f"the cells have no widths and no encoding, so their spacing decides: links reach {', '.join(guessed)}; "
            "--distance, --encoding or --neighbours changes that"
        )
    return found


def _derived(geometry: Geometry, given: _Input, options: Options) -> Links:
    if given.hits == "ispy" and options.distance is None:
        return by_ids.cms_links(geometry.cells["id"], geometry.cells["sampling"], geometry.samplings["name"])
    cells.refuse_unplaced(geometry.cells)
    if options.distance is not None:
        plain = from_hits.without_collections(geometry, given.encodings) if given.hits == "edm4hep" else geometry
        return by_distance.within(plain, options.distance, given.layers if given.hits else None)
    sized = by_widths.has_widths(geometry.cells)
    if sized.all():
        return from_hits.by_their_widths(geometry, given.layers) if given.hits else by_widths.derive(geometry)
    if sized.any():
        raise Error(f"the cell {geometry.cells['id'][~sized][0]} lacks widths that others have; add them or --distance")
    if given.hits:
        return from_hits.by_their_ids(geometry, given.encodings, given.layers)
    return _from_spacing(geometry, given.encodings, options)


def _unlinked(paths: Sequence[Path], given: _Input, options: Options) -> Geometry:
    """The cells and samplings. Completes `given`."""
    kind = given.kind
    found = cells.gather(_read(paths, given, options), from_table=kind in ("table", "geometry"))
    times = found.pop("times")
    full_readout = kind == "table" and 1 < times.min() == times.max()
    given.hits = kind if kind in ("ispy", "edm4hep") else "" if full_readout else given.hits
    if given.hits:  # the order decides ties, so it must not be that in which the events came
        order = np.argsort(found["id"])
        found = {name: values[order] for name, values in found.items()}
    if options.encoding:
        given.encodings = dict.fromkeys(np.unique(found.get("calorimeter", ["CALO"])).tolist(), options.encoding)
    if kind == "geometry" and len(paths) == 1:  # jobs may name its samplings, even those without a cell
        old = detector.read_geometry(paths[0])
        given.layers = cells.layer_numbers(old.cells | old.names())
        return old
    given.layers = cells.layer_numbers(found)
    if given.hits == "ispy":
        found["sampling"], samplings = by_ids.cms_samplings(found["id"])
    else:
        if given.encodings and "sampling" not in found:
            _take_encoded_layers(found, given, options)
        samplings = cells.name_samplings(found, prefix=kind == "edm4hep")
    cells.complete(found)
    return Geometry(found, samplings, {})


def build(paths: Sequence[Path], neighbours: Path | None, options: Options) -> Geometry:
    """The geometry of the cells in `paths`, with the links of the table `neighbours` or else with derived ones."""
    names = [*cells.COLUMNS, "neighbour", "kind"]
    if unknown := [name for name in options.map if name not in names]:
        raise UsageError(f"--map {unknown[0]}= is no column of a geometry; expected one of {', '.join(names)}")
    given = _Input(_kind(paths[0], options))
    geometry = _unlinked(paths, given, options)
    if given.kind == "geometry" and given.hits:
        _recall_layers(geometry, given)
    geometry.from_hits, geometry.encodings = given.hits, given.encodings
    linked = links.read_table(neighbours, geometry, options) if neighbours else _derived(geometry, given, options)
    count = len(geometry.cells["id"])
    geometry.neighbours = links.to_datasets(linked, count)
    if alone := int((np.diff(geometry.neighbours["offsets"]) == 0).sum()):
        seen = "; an event file shows only the cells with a hit" if given.hits else ""
        options.report.note(f"{alone} of {count} cells have no neighbour{seen}")
    return geometry


def derive_links(geometry: Geometry, *, distance: float | None = None) -> dict[str, Array]:
    """The `neighbours` of a geometry's cells, as calopipe-convert derives them from the cells' widths or spacing.

    With `distance`, in mm, all cells whose centres are at most that far apart are linked.
    """
    if distance is not None and not 0 <= distance < np.inf:
        raise Error(f"distance is {distance}; expected a length of at least 0")
    linked = _derived(geometry, _Input("table"), Options(distance=distance, report=Reporter(quiet=True)))
    return links.to_datasets(linked, len(geometry.cells["id"]))
