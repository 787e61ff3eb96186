"""Geometry and conditions files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from calopipe import files, units, writing
from calopipe.errors import Error
from calopipe.files import PathLike
from calopipe.units import Array
from calopipe.writing import Output

# A link's kind is its place in this list.
KINDS = "phi- phi+ eta- eta+ corner layer-in layer-out subdet-in subdet-out calo-in calo-out".split()  # noqa: SIM905
_CELL_TYPES = units.TYPES | {"sampling": np.uint8}
_REQUIRED = ("cells/id", "samplings/name", "samplings/calorimeter", "neighbours/offsets")


@dataclass
class Geometry:
    """A geometry file in memory: each of its groups, as dataset name to values."""

    cells: dict[str, Array]
    samplings: dict[str, list[str]]  # name and calorimeter
    neighbours: dict[str, Array]  # offsets, cell and kind
    positions_hash: str = ""  # of the positions as its file has them
    from_hits: str = ""  # if the cells are only those that events hit, the kind of their files: edm4hep, ispy or table
    encodings: dict[str, str] = field(default_factory=dict)  # of the ids of such cells, by calorimeter

    @property
    def hash(self) -> str:
        """The `geometry_hash` of the files that belong to this geometry."""
        return files.geometry_hash(self.cells["id"])

    def attributes(self) -> dict[str, str]:
        """The root attributes of a file that is made with this geometry."""
        return {"geometry_hash": self.hash, "positions_hash": self.positions_hash or files.positions_hash(self.cells)}

    def checked(self) -> "Geometry":
        """The geometry with the columns and types of the file format. Fails if it is no valid one."""
        samplings = _checked_samplings(self.samplings)
        cells = _checked_cells(self.cells, len(samplings["name"]))
        return Geometry(cells, samplings, _checked_links(self.neighbours, len(cells["id"])), self.positions_hash)

    def check(self, file: Any) -> None:
        """Fails if an open file says that it was made with other cells, or has clusters of cells at other places."""
        self.check_ids(file)
        ours = self.attributes()["positions_hash"]
        found = files.text(file.attrs.get("positions_hash", ours))
        if found != ours and _has_clusters(file):
            raise Error(
                f"{file.filename} has clusters of a geometry whose cells are at other positions: its positions_hash "
                f"is {found}, and this one's {ours}; give that geometry, or cluster the hits again"
            )

    def check_ids(self, file: Any) -> None:
        """Fails if an open file says that it belongs to a geometry with other cells."""
        found = files.text(file.attrs.get("geometry_hash", self.hash))
        if found != self.hash:
            raise Error(f"{file.filename} belongs to another geometry: its hash is {found}, and this one's {self.hash}")

    def names(self) -> dict[str, Array]:
        """Each cell's `sampling` and `calorimeter`, as text."""
        lists = {"sampling": self.samplings["name"], "calorimeter": self.samplings["calorimeter"]}
        return {column: np.array(names)[self.cells["sampling"]] for column, names in lists.items()}

    def index(self, ids: ArrayLike, where: str = "the input", order: Array | None = None) -> Array:
        """The geometry indices of cell ids. For many calls, give the `order` that sorts the geometry's ids."""
        known, wanted = self.cells["id"], _ids(ids, where)
        order = np.argsort(known, kind="stable") if order is None else order
        rows: Array = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
        if (unknown := wanted[known[rows] != wanted]).size:
            raise Error(f"{where} has the cell id {unknown[0]}, which is not in the geometry")
        return rows


def _has_clusters(file: Any) -> bool:
    """Hits, cells and noise stay right when the cells are moved. The directions and shapes of clusters do not."""
    groups = (file[name] for name in files.names_in(file) if files.has_group(file, name))
    return any(column in group for group in groups for column in ("seed_cell", "cluster"))


def _ids(values: ArrayLike, where: str) -> Array:
    """As in the file formats, a negative id of 64 bits keeps them."""
    ids = units.cast(values, None, where)
    return units.cast(units.unsigned(ids) if ids.itemsize == 8 else ids, np.uint64, where)


def direction(x: Array, y: Array, z: Array) -> tuple[Array, Array]:
    """eta and phi. Along the beam axis eta is infinite, and at the origin it is 0."""
    x, y, z = (np.asarray(values, np.float64) for values in (x, y, z))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(z == 0, 0.0, np.arcsinh(z / np.hypot(x, y))), np.arctan2(y, x)


def read_geometry(path: PathLike) -> Geometry:
    """Reads a geometry file."""
    with files.open_file(path, "geometry") as file:
        files.require(file, *_REQUIRED)
        for name in set(files.columns(file["cells"])) & set(units.UNITS):
            files.require_unit(file["cells"][name], units.UNITS[name])
        cells, neighbours = (
            {name: files.load(dataset) for name, dataset in files.columns(file[group]).items()}
            for group in ("cells", "neighbours")
        )
        names = {name: [files.text(value) for value in file["samplings"][name][:]] for name in ("name", "calorimeter")}
        origin = files.text(file.attrs.get("from_hits", ""))
        stored = map(files.text, np.atleast_1d(file["samplings"].attrs.get("encodings", [])))
        encodings = {name: text for name, text in zip(names["calorimeter"], stored, strict=False) if text}
    try:
        positions = files.positions_hash(cells)
        own = {name: cells.pop(name) for name in list(cells) if name not in _CELL_TYPES}
        cells = _checked_cells(cells | {"id": _ids(cells["id"], "cells/id")}, len(names["name"]))
        cells |= {name: values for name, values in own.items() if values.shape == cells["id"].shape}
        return Geometry(cells, names, _checked_links(neighbours, len(cells["id"])), positions, origin, encodings)
    except Error as error:
        raise Error(f"{path}: {error}") from None


def _checked_cells(given: Mapping[str, ArrayLike], samplings: int) -> dict[str, Array]:
    cells = {name: units.cast(values, _CELL_TYPES.get(name), f"cells/{name}") for name, values in given.items()}
    if absent := [name for name in ("id", "x", "y", "z") if name not in cells]:
        raise Error(f"the cells need the columns id, x, y and z, and lack {', '.join(absent)}")
    ids = cells["id"]
    if ids.ndim != 1 or not ids.size:
        raise Error("cells/id must be a list of at least one cell")
    cells.setdefault("sampling", np.zeros(len(ids), np.uint8))
    for name, values in cells.items():
        if values.shape != ids.shape:
            raise Error(f"cells/{name} has the shape {values.shape}; expected {len(ids)} rows, as in id")
        if (bad := np.isnan(values) if name == "eta" else ~np.isfinite(values)).any():
            raise Error(f"cell {ids[bad][0]} has {name} = {values[bad][0]}; expected a finite number")
    if (twice := (ordered := np.sort(ids))[1:][np.diff(ordered) == 0]).size:
        raise Error(f"the cell id {twice[0]} is there more than once")
    if cells["sampling"].max() >= samplings:
        raise Error(f"cells/sampling has {cells['sampling'].max()}, but only {samplings} samplings are named")
    for name, values in zip(("eta", "phi"), direction(cells["x"], cells["y"], cells["z"]), strict=True):
        cells.setdefault(name, values.astype(np.float32))
    return cells


def _checked_links(given: Mapping[str, ArrayLike], cells: int) -> dict[str, Array]:
    types = {"offsets": np.uint32, "cell": np.uint32, "kind": np.uint8}
    if not set(types) <= set(given):
        raise Error(f"the neighbours have {', '.join(given)}; expected offsets, cell and kind")
    links = {name: units.cast(given[name], dtype, f"neighbours/{name}") for name, dtype in types.items()}
    offsets = links["offsets"].astype(np.int64)
    if offsets.shape != (cells + 1,) or offsets[0] != 0 or (np.diff(offsets) < 0).any():
        raise Error(f"neighbours/offsets must have {cells + 1} rows, start at 0 and never fall")
    for name, limit in (("cell", cells), ("kind", len(KINDS))):
        if links[name].shape != (offsets[-1],) or (links[name] >= limit).any():
            raise Error(f"neighbours/{name} must have {offsets[-1]} rows, each below {limit}")
    return links


def _checked_samplings(samplings: Mapping[str, Sequence[str]] | Sequence[str]) -> dict[str, list[str]]:
    named = samplings if isinstance(samplings, Mapping) else {"name": samplings}
    if "name" not in named or any(isinstance(listed, str) for listed in named.values()):
        raise Error('the samplings must be a list of names, or have the lists "name" and "calorimeter"')
    names = [files.text(name) for name in named["name"]]
    calorimeters = [files.text(name) for name in named.get("calorimeter", ["CALO"] * len(names))]
    if len(set(names)) != len(names) or len(calorimeters) != len(names):
        raise Error("every sampling needs a name of its own, and one calorimeter")
    return {"name": names, "calorimeter": calorimeters}


def make_geometry(
    cells: Mapping[str, ArrayLike],
    samplings: Mapping[str, Sequence[str]] | Sequence[str] | None = None,
    neighbours: Mapping[str, ArrayLike] | None = None,
    *,
    distance: float | None = None,
) -> Geometry:
    """A geometry in memory, for `Job`. The arguments are those of `write_geometry`, but only `cells` is needed.

    Ids count from 0 unless they are given. Without `neighbours`, the links are those of `derive_links`.
    """
    cells = {"id": np.arange(np.size(cells.get("x", [])))} | dict(cells)
    if samplings is None:
        last = units.cast(cells.get("sampling", 0), np.uint8, "cells/sampling").max(initial=0)
        samplings = [f"L{number}" for number in range(int(last) + 1)]
    names = _checked_samplings(samplings)
    made = Geometry(_checked_cells(cells, len(names["name"])), names, {})
    if neighbours is None:
        from calopipe.convert.geometry import derive_links

        neighbours = derive_links(made, distance=distance)
    made.neighbours = _checked_links(neighbours, len(made.cells["id"]))
    return made


def _output(path: PathLike | Output, kind: str, force: bool) -> Output:
    return path if isinstance(path, Output) else Output(Path(path), kind, f"calopipe.write_{kind}", force)


def write_geometry(
    path: PathLike | Output,
    cells: Mapping[str, ArrayLike],
    samplings: Mapping[str, Sequence[str]] | Sequence[str],
    neighbours: Mapping[str, ArrayLike],
    *,
    force: bool = False,
) -> None:
    """Writes a geometry file.

    `cells` needs id, x, y and z; sampling is 0 and eta and phi follow from the position unless they are given.
    `samplings` is a list of names, or has the lists "name" and "calorimeter". `neighbours` has offsets, cell and kind.
    `force` replaces a file that this function did not write.
    """
    store_geometry(_output(path, "geometry", force), cells, samplings, neighbours)


def store_geometry(
    output: Output,
    cells: Mapping[str, ArrayLike],
    samplings: Mapping[str, Sequence[str]] | Sequence[str],
    neighbours: Mapping[str, ArrayLike],
    origin: Geometry | None = None,
) -> None:
    """As write_geometry. With `origin`, the file also says whether its cells are only those that events hit."""
    names = _checked_samplings(samplings)
    groups = {"cells": _checked_cells(cells, len(names["name"]))}
    groups["neighbours"] = _checked_links(neighbours, len(groups["cells"]["id"]))
    with writing.create(output) as file:
        for group, columns in groups.items():
            for name, values in columns.items():
                files.store(file.require_group(group), name, values)
        for name, strings in names.items():
            file.create_dataset(f"samplings/{name}", data=strings, dtype=h5py.string_dtype())
        if origin and origin.from_hits:
            file.attrs["from_hits"] = origin.from_hits
            encodings = [origin.encodings.get(name, "") for name in names["calorimeter"]]
            file["samplings"].attrs.create("encodings", encodings, dtype=h5py.string_dtype())


def write_conditions(
    path: PathLike | Output,
    *,
    first_run: ArrayLike = 0,
    last_run: ArrayLike | None = None,
    geometry: PathLike | None = None,
    force: bool = False,
    **tables: ArrayLike,
) -> None:
    """Writes a conditions file, as in `write_conditions("c.h5", noise=sigma)`.

    With one number as `first_run`, a table has the shape [cells] or [cells, k]. With a list of m, it has the shape
    [m, cells] or [m, cells, k]. With `geometry`, the tables are checked against it and the file carries its hash.
    `force` replaces a file that this function did not write.
    """
    first = units.cast(first_run, np.uint32, "first_run")
    columns = {name: units.cast(values, units.TYPES.get(name), name) for name, values in tables.items()}
    if first.ndim == 0:
        columns = {name: values[np.newaxis] for name, values in columns.items()}
    intervals = {"first_run": first.reshape(-1)}
    if not first.size or (np.diff(intervals["first_run"].astype(np.int64)) <= 0).any():
        raise Error("first_run must ascend")
    if last_run is not None:
        intervals["last_run"] = units.cast(last_run, np.uint32, "last_run").reshape(-1)
        if intervals["last_run"].size != first.size or (intervals["last_run"] < intervals["first_run"]).any():
            raise Error("last_run needs one run for each first_run, and none before it")
    detector = read_geometry(geometry) if geometry else None
    cells = detector.cells["id"].shape if detector else next((v.shape[1:2] for v in columns.values()), ())
    for name, values in columns.items():
        if values.ndim not in (2, 3) or values.shape[:2] != (first.size, *cells):
            expected = "[intervals, cells] = " + str([first.size, *cells])
            raise Error(f"{name} has the shape {list(values.shape)}; expected {expected}, and at most one more axis")
    with writing.create(_output(path, "conditions", force)) as file:
        for group, members in (("intervals", intervals), ("cells", columns)):
            for name, values in members.items():
                files.store(file.require_group(group), name, values)
        if detector:
            file.attrs.update(detector.attributes())
