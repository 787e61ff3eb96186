"""Links between the cells that event files show, which are only those with a hit.

Whether two such cells are linked must follow from those two alone. Otherwise an event's clusters would depend on the
other events in the files. So the other cells serve only to confirm a property of the detector, or to refuse.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.spatial import KDTree

from calopipe.convert import boxes, by_ids, by_widths, lattice, links
from calopipe.convert.by_widths import Sheet
from calopipe.convert.ids import decode, parse_encoding
from calopipe.convert.lattice import Lattice
from calopipe.convert.links import Links
from calopipe.detector import Geometry
from calopipe.errors import Error, listing
from calopipe.units import Array

_SIDE, _DIAGONAL = 1.2, 1.55  # a little over a square's side and its diagonal, in units of the side


def refusal(cause: str, remedy: str = "") -> Error:
    """The error for links that could only be measured from the spacing of the hits."""
    return Error(
        f"{cause}. Links measured from the cells that happen to be hit would make an event's clusters depend on the "
        "other events. Cluster these hits without a geometry, with `calopipe run calopipe:clue.ini`; "
        f"or {remedy}add --distance, or give a table of all cells"
    )


def _is_pointing(grid: Lattice, pairs: Array) -> bool:
    units = grid.where / np.linalg.norm(grid.where, axis=1, keepdims=True).clip(1e-9)
    return bool(pairs.size) and bool(np.quantile(np.linalg.norm(units[pairs[0]] - units[pairs[1]], axis=1), 0.9) < 1e-4)


def _layer_links(grid: Lattice, layer: str, name: str) -> Links:
    """To the cell with the same numbers in the next layer, and those around it. Positions must bear that out."""
    found = np.hstack([grid.pairs(steps | {layer: 1}) for steps in grid.steps()])
    if not _is_pointing(grid, grid.pairs({layer: 1})):
        modules, closest = grid.without(layer, *grid.axes), [np.empty(0, np.int64)]
        for front, back in itertools.pairwise(by_ids.groups(modules, grid.layers)):
            if modules[front[0]] == modules[back[0]] and grid.layers[back[0]] == grid.layers[front[0]] + 1:
                distance, nearest = KDTree(grid.where[back]).query(grid.where[front])
                if (straight := distance < 1.001 * distance.min()).sum() >= 5:  # no chance gives so many equal ones
                    closest.append(front[straight] << 32 | back[nearest[straight]])
        linked = np.isin(np.concatenate(closest), found[0] << 32 | found[1])
        in_a_row = (np.diff(np.unique(grid.layers)) == 1).any()
        if linked.sum() < 0.8 * len(linked) or (in_a_row and not found.size and len(grid.ids) > 10 * lattice.SURE):
            raise refusal(f"in {name}, cells that lie behind each other are numbered differently in their ids")
    return grid.links(found, links.LAYER_OUT)


def _across_the_phi_seam(grid: Lattice, axis: str) -> Iterator[Links]:
    """The last and the first cell of a ring are neighbours if the angle between them is one step of their numbers."""
    values, phi = grid.values(axis), np.arctan2(grid.where[:, 1], grid.where[:, 0])
    others = [name for name in [*grid.axes, grid.layer] if name and name != axis]
    place = np.stack([grid.values(name) for name in others], axis=1)
    for rows in by_ids.groups(grid.without(axis, *others)):
        layers = [rows[inner] for inner in by_ids.groups(grid.layers[rows])]
        last = np.concatenate([some[values[some] == values[some].max()] for some in layers])
        first = np.concatenate([some[values[some] == values[some].min()] for some in layers])
        near = KDTree(place[last]).sparse_distance_matrix(KDTree(place[first]), 1, np.inf, output_type="ndarray")
        a, b = last[near["i"]], first[near["j"]]
        count = values[a] - values[b] + 1
        fits = (count > 2) & (np.abs((phi[b] - phi[a]) % (2 * np.pi) * count / (2 * np.pi) - 1) < 0.02)
        a, b = a[fits], b[fits]
        deeper = grid.layers[b] - grid.layers[a]
        side = np.where((place[a] == place[b]).all(1), links.PHI_UP, links.CORNER)
        yield grid.links(np.stack([a, b]), np.where(deeper, links.LAYER_IN + (deeper > 0), side))


def _pitches(grid: Lattice) -> Array:
    """The length of a step in the ids. Any two cells of a sheet give the same, if the cells are equal squares."""
    order = np.argsort(grid.sheets, kind="stable")
    pairs = np.stack([order[:-1], order[1:]])[:, np.diff(grid.sheets[order]) == 0]
    steps = np.linalg.norm([np.subtract(*grid.values(axis)[pairs]) for axis in grid.axes], axis=0)
    pitches: Array = grid.lengths(pairs) / steps
    return pitches


def _between_modules(grid: Lattice, name: str) -> Iterator[Links]:
    """Cells of one layer in two modules touch if they are as close as those of one module that do."""
    pitches = _pitches(grid)
    known = bool(pitches.size) and pitches.max() < 1.01 * pitches.min()
    size = float(f"{np.median(pitches):.3g}") if pitches.size else 0.02 * np.linalg.norm(grid.where, axis=1).min()
    for rows in by_ids.groups(grid.layers):
        if np.ptp(grid.sheets[rows]):
            pairs = rows[KDTree(grid.where[rows]).query_pairs(_DIAGONAL * size, output_type="ndarray").T]
            pairs = pairs[:, grid.sheets[pairs[0]] != grid.sheets[pairs[1]]]
            if pairs.size and not known:
                raise refusal(
                    f"in {name}, hits lie on both sides of a module's edge, and the ids do not say which touch"
                )
            a, b = grid.where[pairs]
            side = links.PHI_DOWN + (a[:, 0] * b[:, 1] > a[:, 1] * b[:, 0])
            yield grid.links(pairs, np.where(grid.lengths(pairs) < _SIDE * size, side, links.CORNER))


def _calorimeter_by_ids(grid: Lattice, name: str) -> Iterator[Links]:
    if len(grid.axes) < 2:
        raise refusal(f"the encoding of {name} has no two fields, such as x and y or phi and theta, that count cells")
    may_be_hexagons = grid.staggered() and any(grid.pairs({axis: 2}).size for axis in grid.axes)
    if grid.staggered() < lattice.SURE and (may_be_hexagons or grid.measure_strides()):
        raise refusal(f"the ids of {name} go in steps of more than 1, so they do not say which cells touch")
    yield grid.side_links()
    if grid.layer:
        yield _layer_links(grid, grid.layer, name)
    if grid.round_beam:
        yield from _across_the_phi_seam(grid, grid.round_beam)
    yield from _between_modules(grid, name)


def calorimeters(geometry: Geometry, encodings: Mapping[str, str], fallback: Array) -> Array:
    """A number for each cell's calorimeter: from the field `system` of its id, or else from the text `fallback`.

    A calorimeter's cells may be in several collections, and which of them shows a cell first is chance.
    """
    names, systems = geometry.names()["calorimeter"], fallback.astype(object)
    for rows in by_ids.groups(names):
        encoding = encodings.get(names[rows[0]])
        if encoding and "system" in (fields := decode(geometry.cells["id"][rows], encoding)):
            systems[rows] = np.char.add(str(parse_encoding(encoding)), fields["system"].astype(str))
    numbers: Array = np.unique(systems.astype(str), return_inverse=True)[1]
    return numbers


def without_collections(geometry: Geometry, encodings: Mapping[str, str]) -> Geometry:
    """The cells of EDM4hep files, with a sampling for each calorimeter that their ids tell apart."""
    numbers = calorimeters(geometry, encodings, np.full(len(geometry.cells["id"]), ""))
    names = [str(number) for number in range(numbers.max() + 1)]
    return Geometry(geometry.cells | {"sampling": numbers}, {"name": names, "calorimeter": names}, {})


def by_their_ids(geometry: Geometry, encodings: Mapping[str, str], layers: Array) -> Links:
    """Links from the fields of the ids. `encodings` has the encoding string of each calorimeter."""
    names, cell_ids = geometry.names()["calorimeter"], geometry.cells["id"]
    if unknown := [name for name in np.unique(names).tolist() if name not in encodings]:
        remedy = "add --encoding, choose with --collections, " if encodings else "add --encoding, "
        raise refusal(f"the hits of {listing(unknown)} have no widths, and no encoding of their ids", remedy)
    where = links.positions(geometry)
    parts: list[Links] = []
    for rows in by_ids.groups(calorimeters(geometry, encodings, names)):
        name = str(names[rows[0]])
        grid = Lattice(rows, cell_ids[rows], where[rows], encodings[name])
        if not grid.layer and len(grid.axes) < 3 and np.ptp(np.nan_to_num(layers[rows])):
            raise refusal(f"the encoding of {name} has no field `layer`", "give the layers' field that name, ")
        parts += _calorimeter_by_ids(grid, name)
    return links.both_ways(links.join(parts))


def _touching(a: Sheet, b: Sheet, next_layer: bool) -> Iterator[Links]:
    """Cells that touch side by side or in depth. With `next_layer`, b follows a whatever the gap."""
    chart = by_widths.common_chart(a, b)
    (depth_a, size_a), (depth_b, size_b) = a.depths(chart), b.depths(chart)
    gap = max(depth_a.min() - depth_b.max(), depth_b.min() - depth_a.max())
    if gap > size_a.max() + size_b.max() + 0.1 and not next_layer:
        return
    first, second = a.boxes(chart), b.boxes(chart)
    found = boxes.contacts(first, second)
    ahead, sizes = depth_b[found.b] - depth_a[found.a], np.stack([size_a[found.a], size_b[found.b]])
    level = (a is b) | (np.abs(ahead) <= sizes.sum(0) / 4 + 0.1)
    if a.calorimeter == b.calorimeter:
        yield boxes.as_sides(first, second, found)[level]
    touching = np.abs(ahead) - sizes.mean(0) <= boxes.SLACK * sizes.min(0)
    behind = ~level & (touching | next_layer) & (found.overlap > by_widths.COVER).all(1)
    if next_layer and chart[1] != "phi":  # two end-caps have the same layers
        behind &= (depth_a[found.a] * depth_b[found.b] > 0) | (np.abs(ahead) < by_widths.LEAST_VOID)
    kind = links.LAYER_IN if a.calorimeter == b.calorimeter else links.CALO_IN
    yield links.make(first.cell[found.a], second.cell[found.b], kind + ((ahead > 0) | next_layer))[behind]


def by_their_widths(geometry: Geometry, layers: Array) -> Links:
    """Links between cells that touch, or that lie behind each other in `layers` with successive numbers."""
    sheets = by_widths.level_sheets(geometry, layers)
    parts: list[Links] = []
    for own in (sheet.boxes(sheet.chart) for sheet in sheets):
        if boxes.contacts(own, own, boxes.SLACK).a.size:
            raise refusal("cells of one sampling cover each other", "check the widths, add a column `layer`, ")
    by_widths.refuse_wrong_widths(geometry, sheets, complete=False)
    numbered = sorted(((np.nan_to_num(layers[s.cells["index"][0]], nan=np.inf), s) for s in sheets), key=lambda p: p[0])
    for (i, a), (j, b) in itertools.combinations_with_replacement(numbered, 2):
        parts += _touching(a, b, bool(np.isfinite(i) and j == i + 1 and a.calorimeter == b.calorimeter))
    found = links.join(parts)
    unnumbered = [sheet for number, sheet in numbered if np.isinf(number)]
    in_depth = set(np.concatenate(links.ends(found[links.kinds(found) > links.CORNER])).tolist())
    apart = [sheet for sheet in unnumbered if in_depth.isdisjoint(sheet.cells["index"].tolist())]
    if 2 * len(apart) > len(unnumbered) and any(
        by_widths.distance_behind(a, b) for a in apart for b in sheets if a is not b
    ):
        raise refusal("the layers neither touch nor have numbers", "number them in a column `layer`, ")
    return links.both_ways(found)
