"""Making the scene of an event from its tables."""

from collections.abc import Sequence

import numpy as np

from calopipe import detector, reading
from calopipe.detector import Geometry
from calopipe.errors import Error, UsageError
from calopipe.events import Batch, Collection
from calopipe.plot import members, reasons
from calopipe.plot.members import Members
from calopipe.plot.scene import Clustering, Scene, spread
from calopipe.study import tables
from calopipe.units import Array


def _own_geometry(hits: Collection) -> Geometry:
    """Samplings go by collection, the innermost first, and then by layer."""
    zeros = np.zeros(hits.counts.sum())
    cells: dict[str, Array] = {axis: hits.columns.get(axis, zeros).astype(np.float32) for axis in "xyz"}
    cells["eta"], cells["phi"] = detector.direction(*cells.values())
    group, layer = (hits.columns.get(name, zeros).astype(np.int64) for name in ("collection", "layer"))
    joined = dict(enumerate(hits.attributes.get("collections", "").split()))
    distance = np.linalg.norm([cells[axis] for axis in "xyz"], axis=0)
    groups, place = np.unique(group, return_inverse=True)
    order = np.argsort([distance[place == k].min() for k in range(len(groups))])
    keys, cells["sampling"] = np.unique(np.argsort(order)[place] << 32 | layer + 2**31, return_inverse=True)
    names = []
    for key in keys.tolist():
        number = int(groups[order[key >> 32]])
        words = [joined.get(number, f"collection {number}")] * (len(groups) > 1)
        names.append(" ".join(words + [f"layer {key % 2**32 - 2**31}"] * ("layer" in hits.columns)) or "all hits")
    links = {
        "offsets": np.zeros(len(group) + 1, np.int64),
        "cell": np.zeros(0, np.int64),
        "kind": np.zeros(0, np.int64),
    }
    return Geometry(cells, {"name": names, "calorimeter": names}, links)


def _hit_columns(hits: Collection) -> dict[str, Array]:
    found: dict[str, Array] = {name: hits.columns[name] for name in ("energy", "id", "time") if name in hits.columns}
    if "time" in found and "flags" in hits.columns:
        found["time"] = np.where(hits.columns["flags"].astype(np.int64) & 1, found["time"], np.nan)
    return found


def _title(event: Batch) -> str:
    return f"Run {event.events['run'][0]}, event {event.events['event'][0]}"


def _scene_of_cells(event: Batch, name: str | None, geometry: Geometry, held: Sequence[Array]) -> Scene:
    """The cells with a hit in the table `name`, and those that clusters hold."""
    table = event.collections[name] if name else Collection(np.zeros(1, int), {"cell": np.zeros(0, int)})
    own = tables.cell_indices(str(name), table, geometry)
    cells = np.unique(np.concatenate([own, *held]))
    if cells.size and not 0 <= cells[0] <= cells[-1] < len(geometry.cells["id"]):
        raise Error(
            f"the clusters have cell indices up to {cells[-1]}, but the geometry has {len(geometry.cells['id'])}"
        )
    rows, given = np.searchsorted(cells, own), _hit_columns(table)
    hits = {"id": geometry.cells["id"][cells]}
    if "energy" in given:  # a simulation may list a cell several times
        hits["energy"] = spread(np.bincount(rows, given["energy"], len(cells))[rows], rows, len(cells), np.nan)
    if "time" in given:
        hits["time"] = spread(given["time"], rows, len(cells), np.nan)
    return Scene(_title(event), geometry, cells, hits, False)


def _rows_of(scene: Scene, cells: Array) -> Array:
    """The scene's hits that are these cells, or -1."""
    return np.where(np.isin(cells, scene.cells), np.searchsorted(scene.cells, cells), -1)


def _add_clustering(scene: Scene, event: Batch, name: str, found: Members, cells: str | None) -> None:
    """`cells` is the table that a scene with a geometry was made from."""
    table = event.collections[name]
    hit, seeds = (_rows_of(scene, rows) for rows in (found.hit, found.seeds))
    clustering = Clustering(name, dict(table.columns), found.owner, hit, found.weight, seeds)
    clustering.parents = "" if "seed_hit" in table.columns else table.references.get("parent", "")
    read = members.clustered(event, name) if scene.free else cells
    if read and read + reading.MEMBERS not in event.collections:
        given = event.collections[read]
        rows = members.original(event, read)[1] if scene.free else tables.cell_indices(read, given, scene.geometry)
        clustering.reasons = reasons.of_hits(given, _rows_of(scene, rows), len(scene.cells), clustering)
    reasons.add_jets(event, clustering)
    scene.clusterings.append(clustering)


def _plain_hits(event: Batch, name: str) -> str:
    """A table without members can be drawn if its rows are hits or cells."""
    columns = set(event.collections[name].columns)
    if {"et", "px", "pt", "seed_cell"} & columns or ("eta" in columns and not {"id", "cell", "x"} & columns):
        raise Error(f"{name} has no members, so there are no cells to draw; try --spectra")
    members.table(event, name, "energy")
    return name


def _as_cells(event: Batch, found: Members, geometry: Geometry) -> Members:
    """The same as geometry indices. Stored clusters and true showers may be rows of hits that have ids."""
    if found.hits is None:
        return found
    hits = event.collections[found.hits]
    if not {"id", "cell"} & set(hits.columns) and hits.counts[0] != len(geometry.cells["id"]):
        raise Error(f"{found.hits} have no ids, so they cannot be shown beside the cells of a geometry")
    cells = np.append(tables.cell_indices(found.hits, hits, geometry), -1)
    return found._replace(hit=cells[found.hit], seeds=cells[found.seeds])


def _true_showers(event: Batch, scene: Scene, source: str | None) -> Members | None:
    """In the rows of the scene's hits, if the event has true showers of those hits."""
    if reasons.SHOWERS + reading.MEMBERS not in event.collections:
        return None
    try:
        found = members.follow(event, reasons.SHOWERS)
    except members.NoHitsError:
        return None
    if scene.free:
        return found if found.hits == source else None
    return found._replace(hit=_rows_of(scene, _as_cells(event, found, scene.geometry).hit))


def build(event: Batch, names: Sequence[str], geometry: Geometry | None) -> Scene:
    """The scene of a batch of one event. `names` are collections of clusters, or else one of hits or cells."""
    found = {name: members.follow(event, name) for name in names if name + reading.MEMBERS in event.collections}
    plain = [_plain_hits(event, name) for name in names if name not in found]
    sources = {*plain, *(own.hits for own in found.values())}
    source = next(iter(sources)) if len(sources) == 1 else None
    if source and members.has_columns(event, source, "x", "y", "energy") and (found or geometry is None):
        hits = event.collections[source]
        scene = Scene(_title(event), _own_geometry(hits), np.arange(hits.counts.sum()), _hit_columns(hits), True)
    elif len(sources) > 1 and (plain or (geometry is None and None not in sources)):
        raise Error(f"{' and '.join(names)} are not made of the same hits, so they cannot be shown together")
    elif geometry is None:
        raise UsageError("drawing an event needs --geometry")
    else:
        found = {name: _as_cells(event, own, geometry) for name, own in found.items()}
        source = source or next((key for key in ("cells", "hits") if members.has_columns(event, key, "energy")), None)
        scene = _scene_of_cells(event, source, geometry, [own.hit for own in found.values()])
    for name, own in found.items():
        _add_clustering(scene, event, name, own, source)
    reasons.add_truth(event, scene, _true_showers(event, scene, source))
    return scene
