"""Cells from a table, and the samplings that they fall into."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from calopipe import detector
from calopipe.convert import by_ids, columns, tables
from calopipe.convert.by_widths import WIDTHS
from calopipe.convert.columns import Column, Table
from calopipe.convert.options import BATCH_ROWS
from calopipe.errors import Error
from calopipe.units import Array

Cells = dict[str, Array]
MAX_SAMPLINGS = 256
_POSITION_SLACK = 0.1  # mm, for the rounding in event files
_MOST_AT_ONE_PLACE = 4
_NUMBERS = ["x", "y", "z", "r", "eta", "theta", "phi", *WIDTHS, "dtheta", "volume", "axis_x", "axis_y", "axis_z"]
_NAMES = ["sampling", "calorimeter"]
COLUMNS = ["id", *_NUMBERS, *_NAMES]
# ATLAS's samplings, in the order of FastCaloSim's layer numbers.
_ATLAS = {
    "EM": "PreSamplerB EMB1 EMB2 EMB3 PreSamplerE EME1 EME2 EME3",
    "HEC": "HEC0 HEC1 HEC2 HEC3",
    "TILE": "TileBar0 TileBar1 TileBar2 TileGap1 TileGap2 TileGap3 TileExt0 TileExt1 TileExt2",
    "FCAL": "FCAL0 FCAL1 FCAL2",
}


def _fastcalosim(table: Table) -> Cells:
    lengths = ["x", "y", "z", "eta", "phi", *WIDTHS]
    flags = ["isXYZ", "isRPhiZ"]
    found = [Column(name, name) for name in ["id", *lengths, *flags] if name in table.headings]
    cells = tables.whole(table, [*found, Column("sampling", "layer")])
    planar, rings = (cells.pop(flag, np.zeros(len(cells["id"]))).astype(bool) for flag in flags)
    cells["dx"][~planar] = cells["dy"][~planar] = cells["deta"][rings] = 0
    layer = cells["sampling"]
    names = [(name, calorimeter) for calorimeter, some in _ATLAS.items() for name in some.split()]
    # The top three bits of an ATLAS identifier are 1 in liquid argon and 2 in the Tile calorimeter.
    tile = (layer >= 12) & (layer <= 20)
    if layer.max(initial=0) < len(names) and np.array_equal(cells["id"] >> np.uint64(61), 1 + tile):
        cells["sampling"], cells["calorimeter"] = np.array(names)[layer].T
        cells["dz"][tile] /= 2  # the file has twice the width
        cells["order"] = layer
    return cells


def _eta(theta: Array) -> Array:
    with np.errstate(divide="ignore"):
        eta: Array = -np.log(np.tan(theta.astype(np.float64).clip(0, np.pi) / 2))
    return eta


def _add_deta(cells: Cells) -> None:
    """From the width in theta. A cell that reaches the beam axis is taken to end half-way there."""
    theta, half = np.arctan2(np.hypot(cells["x"], cells["y"]), cells["z"]), cells.pop("dtheta") / 2
    theta = np.minimum(theta, np.pi - theta).clip(1e-9)
    cells.setdefault("deta", _eta(np.maximum(theta - half, theta / 2)) - _eta(theta + half))


def _add_position(cells: Cells, table: Table) -> None:
    for name in ("phi", "dphi", "theta", "dtheta"):
        if (largest := np.abs(cells.get(name, 0)).max(initial=0)) > 2 * np.pi + 1e-3:
            raise Error(f"{table.path} has {name} = {largest:g} rad; if it is in degrees, add --unit deg")
    if "theta" in cells:
        if (bad := (cells["theta"] < 0) | (cells["theta"] > np.float32(np.pi))).any():
            raise Error(
                f"{table.path} has theta = {cells['theta'][bad][0]:g} rad; expected 0 to pi, from the beam axis"
            )
        cells.setdefault("eta", _eta(cells.pop("theta")))
    if {"x", "y", "z"} <= set(cells):
        return
    if "phi" not in cells or len({"r", "z", "eta"} & set(cells)) < 2:
        absent = next(axis for axis in "xyz" if axis not in cells)
        raise Error(f"{columns.require(table, absent)}, or give phi and two of r, z and eta or theta")
    with np.errstate(all="ignore"):
        r = cells["r"] if "r" in cells else cells["z"] / np.sinh(cells["eta"])
        cells["z"] = cells["z"] if "z" in cells else r * np.sinh(cells["eta"])
        cells["x"], cells["y"] = r * np.cos(cells["phi"]), r * np.sin(cells["phi"])
    if (bad := ~np.isfinite(r) | (r < 0)).any():
        hint = "" if "r" in cells else ", from its z and eta, which need the same sign"
        raise Error(f"{table.path}: the cell {cells['id'][bad][0]} has r = {r[bad][0]:g}{hint}")


def read_table(table: Table) -> Iterator[Cells]:
    """The rows of a table of cells, or of a table of hits with positions."""
    if {"isEtaPhiR", "layer", "id", "x", "y", "z", "eta", "phi", *WIDTHS} <= set(table.headings):
        yield _fastcalosim(table)
        return
    found = columns.find(table, ["id"], _NUMBERS, _NAMES)
    columns.note_unused(table, found)
    for cells in tables.flat_chunks(table, found):
        _add_position(cells, table)
        cells.pop("r", None)
        for name in (name for name in cells if name in _NUMBERS):
            bad = np.isnan(cells[name]) if name == "eta" else ~np.isfinite(cells[name])
            if (bad := bad | (cells[name] < 0) if name in (*WIDTHS, "dtheta") else bad).any():
                raise Error(f"{table.path}: the cell {cells['id'][bad][0]} has {name} = {cells[name][bad][0]}")
        if "dtheta" in cells:
            _add_deta(cells)
        yield cells


def holds_hits(table: Table) -> bool:
    """Whether the table lists the hits of events, and not a detector's cells."""
    return any(columns.has(table, name) for name in ("event", "energy", "adc", "from_hits"))


def _distinct(parts: list[Cells], strict: bool) -> Cells:
    if different := set().union(*parts) - set(parts[0]).intersection(*parts):
        raise Error(f"only some of the inputs give the cells' {', '.join(sorted(different))}")
    cells = tables.concatenate(parts)
    _, first, place = np.unique(cells["id"], return_index=True, return_inverse=True)
    times = np.bincount(place, cells.pop("times"))
    for name in cells if strict else "xyz":
        values, earlier = cells[name], cells[name][first][place]
        slack = 1e-3 if strict else _POSITION_SLACK
        same = np.isclose(values, earlier, atol=slack) if values.dtype.kind == "f" else values == earlier
        if not same.all():
            row = np.argmin(same)
            raise Error(
                f"the cell {cells['id'][row]} is listed twice, with {name} = {earlier[row]} and {values[row]}; a cell "
                "needs an id of its own and one position, and `calopipe run calopipe:clue.ini` takes hits without"
            )
    rows = np.sort(first)
    return {name: values[rows] for name, values in cells.items()} | {"times": times[place[rows]]}


def gather(parts: Iterable[Cells], from_table: bool) -> Cells:
    """Each cell once, in the order first seen, with the `times` that it was seen.

    A cell's positions must agree, and in a table all its columns.
    """
    kept: list[Cells] = []
    waiting = 0
    for part in parts:
        kept.append(part | {"times": np.ones(len(part["id"]))})
        waiting += len(part["id"]) + 64
        if waiting > max(BATCH_ROWS, len(kept[0]["id"])):
            kept, waiting = [_distinct(kept, from_table)], 0
    if not sum(len(part["id"]) for part in kept):
        raise Error("the input has no cells")
    return _distinct(kept, from_table)


def refuse_unplaced(cells: Cells) -> None:
    """Positions that were never filled in show as many cells at one. A few may share one, as two readouts do."""
    at_origin = (cells["x"] == 0) & (cells["y"] == 0) & (cells["z"] == 0)
    order, changes = by_ids.runs(cells["sampling"], cells["x"], cells["y"], cells["z"])
    edges = np.r_[0, changes, len(order)]
    fullest = np.diff(edges).argmax()
    rows = order[edges[fullest] : edges[fullest + 1]]
    rows = np.flatnonzero(at_origin) if at_origin.sum() > 1 and at_origin.all() else rows
    if len(rows) > _MOST_AT_ONE_PLACE or (len(rows) > 1 and at_origin[rows].all()):
        place = ", ".join(f"{cells[axis][rows[0]]:g}" for axis in "xyz")
        raise Error(
            f"{len(rows)} cells, such as {cells['id'][rows[0]]}, have the position ({place}); each needs its own"
        )


def label(value: object) -> str:
    """The name for a value in a column of samplings: layer3 for the number 3."""
    number = str(value).removesuffix(".0").removesuffix(",0")
    return f"layer{int(number)}" if number.isdecimal() else str(value)


def layer_numbers(cells: Cells) -> Array:
    """Each cell's layer as a number, or NaN if its sampling has none."""
    values, place = np.unique(cells.get("sampling", np.full(len(cells["id"]), "")), return_inverse=True)
    matches = (re.fullmatch(r"(?:.*_)?layer(\d+)", label(value)) for value in values)
    numbers: Array = np.array([float(match[1]) if match else np.nan for match in matches])[place]
    return numbers


def _check_spelling(names: Iterable[str]) -> None:
    """Refuses a slip of typing, which would silently make a sampling of its own."""
    spellings: dict[str, str] = {}
    for name in names:
        if not name.isprintable():
            raise Error(f"the name {name!r} has a character that does not print")
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if spellings.setdefault(plain, name) != name:
            raise Error(f'the cells have both "{spellings[plain]}" and "{name}"; spell them alike, or clearly apart')


def name_samplings(cells: Cells, prefix: bool = False) -> dict[str, list[str]]:
    """Turns the cells' `sampling` and `calorimeter`, as far as they have them, into row numbers and the samplings."""
    count = len(cells["id"])
    calorimeter = cells.pop("calorimeter", np.full(count, "CALO")).astype(str)
    values, place = np.unique(cells.get("sampling", calorimeter), return_inverse=True)
    labels = np.array([label(value) for value in values])[place] if "sampling" in cells else calorimeter
    order = cells.pop("order", np.arange(count))
    groups = sorted(by_ids.groups(calorimeter, labels), key=lambda rows: order[rows].min())
    if len(groups) > MAX_SAMPLINGS:
        raise Error(f"the cells have {len(groups)} samplings, and a geometry holds at most {MAX_SAMPLINGS}")
    pairs = [(str(calorimeter[rows[0]]), str(labels[rows[0]])) for rows in groups]
    for spelled in zip(*pairs, strict=True):
        _check_spelling(spelled)
    if all(re.fullmatch(r"layer\d+", name) for _, name in pairs):  # numbered layers keep their numbers' order
        first = [owner for owner, _ in pairs]
        ranks = sorted(range(len(pairs)), key=lambda i: (first.index(pairs[i][0]), int(pairs[i][1][5:])))
        groups, pairs = [groups[i] for i in ranks], [pairs[i] for i in ranks]
    cells["sampling"] = np.empty(count, np.uint8)
    for number, rows in enumerate(groups):
        cells["sampling"][rows] = number
    prefix = prefix or len({name for _, name in pairs}) < len(pairs)
    names = [f"{owner}_{name}" if prefix and name != owner else name for owner, name in pairs]
    return {"name": names, "calorimeter": [owner for owner, _ in pairs]}


def complete(cells: Cells) -> None:
    """Adds eta, phi and, from the widths, volumes. phi is brought into [-pi, pi]."""
    eta, phi = detector.direction(cells["x"], cells["y"], cells["z"])
    eta, phi = cells.setdefault("eta", eta), cells.get("phi", phi)
    cells["phi"] = np.where(np.abs(phi) > np.float32(np.pi), phi - np.sign(phi) * 2 * np.pi, phi)
    deta, dphi, dr, dx, dy, dz = (np.asarray(cells.get(name, 0), float) for name in WIDTHS)
    r = np.hypot(cells["x"], cells["y"])
    with np.errstate(all="ignore"):
        barrel, endcap = dr * r * np.cosh(eta) * deta, dz * r * deta / np.abs(np.tanh(eta))
        section = np.select([dr * dz > 0, dr > 0], [dr * dz, barrel], endcap)
        volume = np.nan_to_num(np.where(dx * dy > 0, dx * dy * dz, r * dphi * section), posinf=0)
    if volume.any():
        cells.setdefault("volume", volume)
