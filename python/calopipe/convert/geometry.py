"""A geometry from tables of cells, or from the cells seen in event files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from calopipe import detector
from calopipe.convert import by_distance, by_ids, by_widths, cells, edm4hep, formats, grids, ispy, links, tables
from calopipe.convert.cells import Cells
from calopipe.convert.links import Links
from calopipe.convert.options import Options
from calopipe.detector import Geometry
from calopipe.errors import Error, UsageError

_MOST_BESIDE = 12  # a square touches 8 others, and a triangle 12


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


def _read(paths: Sequence[Path], kind: str, encodings: dict[str, str], options: Options) -> Iterator[Cells]:
    """The cells of all files. Adds the files' encoding strings to `encodings`."""
    for path in options.report.each(paths):
        if _kind(path, options) != kind:
            raise Error(f"{path} and {paths[0]} are of different kinds; one geometry comes from one kind of file")
        if kind == "ispy":
            yield from ispy.read_cells(path, options)
        elif kind == "geometry":
            old = detector.read_geometry(path)
            yield old.cells | old.names() | {"order": old.cells["sampling"]}
        else:
            with tables.open_table(path, options) as table:
                if kind == "edm4hep" and isinstance(table, tables.TreeTable):
                    encodings |= edm4hep.read_encodings(table)
                    yield from edm4hep.read_cells(table)
                else:
                    yield from cells.read_table(table)


def _encoded_layers(found: Cells, encodings: dict[str, str], options: Options) -> None:
    """Takes the samplings from the field `layer` of the ids."""
    calorimeter = found.get("calorimeter", np.full(len(found["id"]), "CALO"))
    layer = calorimeter.astype(object)
    for rows in by_ids.groups(calorimeter):
        encoding = encodings.get(calorimeter[rows[0]])
        if encoding and "layer" in (fields := by_ids.decode(found["id"][rows], encoding)):
            layer[rows] = fields["layer"]
    if len(by_ids.groups(calorimeter, layer.astype(str))) <= cells.MAX_SAMPLINGS:
        found["sampling"] = layer.astype(str)
    else:
        options.report.note(f"there are over {cells.MAX_SAMPLINGS} layers, so each calorimeter is one sampling")


def _doubt_widths(geometry: Geometry, found: Links, options: Options) -> None:
    """Tells of samplings whose links suggest half widths, or widths in another unit."""
    sampling = geometry.cells["sampling"]
    a, b, kind = found.T
    beside = np.bincount(a[(kind <= links.CORNER) & (sampling[a] == sampling[b])], minlength=len(sampling))
    apart, crowded = [], []
    for rows in by_ids.groups(sampling):
        name = geometry.samplings["name"][sampling[rows[0]]]
        apart += [name] * (len(rows) >= 4 and not beside[rows].any())
        crowded += [name] * bool(np.median(beside[rows]) > _MOST_BESIDE)
    if apart:
        options.report.note(f"no cells touch within {', '.join(apart)}; widths are full widths, not half")
    if crowded:
        options.report.note(
            f"most cells of {', '.join(crowded)} touch over {_MOST_BESIDE} others of their sampling; check the widths"
        )


def _derived(geometry: Geometry, kind: str, encodings: dict[str, str], options: Options) -> Links:
    if options.distance is not None:
        return by_distance.within(geometry, options.distance)
    if kind == "ispy":
        return by_ids.cms_links(geometry.cells["id"], geometry.cells["sampling"], geometry.samplings["name"])
    sized = by_widths.has_widths(geometry.cells)
    if sized.all():
        found = by_widths.derive(geometry)
        _doubt_widths(geometry, found, options)
        return found
    if sized.any():
        raise Error(f"the cell {geometry.cells['id'][~sized][0]} lacks widths that others have; add them or --distance")
    if kind != "edm4hep" and not encodings and (widths := grids.infer_widths(geometry.cells)):
        options.report.note("the cells have no widths but lie on grids, so each is taken to reach the next")
        return by_widths.derive(Geometry(geometry.cells | widths, geometry.samplings, {}))
    found, reaches = by_distance.derive(geometry, encodings, seen=kind == "edm4hep")
    if guessed := [f"{reach:.3g} mm in {name}" for name, reach in reaches.items() if name not in encodings]:
        options.report.note(
            f"the cells have no widths and no encoding, so their spacing decides: links reach {', '.join(guessed)}; "
            "--distance, --encoding or --neighbours changes that"
        )
    return found


def _unlinked(paths: Sequence[Path], kind: str, options: Options) -> tuple[Geometry, dict[str, str]]:
    """The cells and samplings, and the encoding string of each calorimeter that has one."""
    encodings: dict[str, str] = {}
    found = cells.gather(_read(paths, kind, encodings, options), from_table=kind in ("table", "geometry"))
    if options.encoding:
        encodings = dict.fromkeys(np.unique(found.get("calorimeter", ["CALO"])).tolist(), options.encoding)
    if kind == "geometry" and len(paths) == 1:  # jobs may name its samplings, even those without a cell
        return detector.read_geometry(paths[0]), encodings
    if kind == "ispy":
        found["sampling"], samplings = by_ids.cms_samplings(found["id"])
    else:
        if encodings and "sampling" not in found:
            _encoded_layers(found, encodings, options)
        samplings = cells.name_samplings(found, prefix=kind == "edm4hep")
    cells.complete(found)
    return Geometry(found, samplings, {}), encodings


def build(paths: Sequence[Path], neighbours: Path | None, options: Options) -> Geometry:
    """The geometry of the cells in `paths`, with the links of the table `neighbours` or else with derived ones."""
    names = [*cells.COLUMNS, "neighbour", "kind"]
    if unknown := [name for name in options.map if name not in names]:
        raise UsageError(f"--map {unknown[0]}= is no column of a geometry; expected one of {', '.join(names)}")
    kind = _kind(paths[0], options)
    geometry, encodings = _unlinked(paths, kind, options)
    linked = (
        links.read_table(neighbours, geometry, options) if neighbours else _derived(geometry, kind, encodings, options)
    )
    count = len(geometry.cells["id"])
    geometry.neighbours = links.to_datasets(linked, count)
    if alone := int((np.diff(geometry.neighbours["offsets"]) == 0).sum()):
        seen = "; an event file shows only the cells with a hit" if kind in ("ispy", "edm4hep") else ""
        options.report.note(f"{alone} of {count} cells have no neighbour{seen}")
    return geometry
