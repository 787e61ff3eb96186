"""Lists of links between cells, and an experiment's own table of them."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from calopipe.convert import columns, tables
from calopipe.convert.options import Options
from calopipe.detector import KINDS, Geometry
from calopipe.errors import Error
from calopipe.units import Array

Links = Array  # [links, 3]: from cell, to cell, kind
PHI_DOWN, PHI_UP, ETA_DOWN, ETA_UP, CORNER, LAYER_IN, LAYER_OUT, SUBDET_IN, SUBDET_OUT, CALO_IN, CALO_OUT = range(11)
_OPPOSITE = np.array([1, 0, 3, 2, 4, 6, 5, 8, 7, 10, 9])


def make(a: Array, b: Array, kind: Array | int) -> Links:
    """Links from cells `a` to cells `b`."""
    return np.stack([a, b, np.broadcast_to(kind, a.shape)], axis=1).astype(np.int64)


def join(parts: Iterable[Links]) -> Links:
    """Several lists as one."""
    return np.concatenate([np.empty((0, 3), np.int64), *parts])


def both_ways(links: Links) -> Links:
    """The links and their reverses. Of several links between two cells, the first counts."""
    _, first = np.unique(links[:, :2].min(1) << 32 | links[:, :2].max(1), return_index=True)
    a, b, kind = links[first].T
    return join([links[first], make(b, a, _OPPOSITE[kind])])


def side_kinds(along_eta: Array, along_phi: Array, is_eta: Array, is_phi: Array) -> Array:
    """Kinds 0 to 4, from the signs of the steps along both axes and whether a link is a side along each."""
    return np.select([is_eta, is_phi], [ETA_DOWN + (along_eta > 0), PHI_DOWN + (along_phi > 0)], CORNER)


def to_datasets(links: Links, cells: int) -> dict[str, Array]:
    """The group /neighbours. Links to the cell itself and repeated ones are dropped."""
    links = links[links[:, 0] != links[:, 1]]
    keys = np.sort((links[:, 0] * 16 + links[:, 2]) * cells + links[:, 1])
    a, rest = np.divmod(keys[np.diff(keys, prepend=-1) > 0], 16 * cells)
    kind, b = np.divmod(rest, cells)
    return {"offsets": np.searchsorted(a, np.arange(cells + 1)), "cell": b, "kind": kind}


def positions(geometry: Geometry) -> Array:
    """[cells, 3]."""
    return np.stack([geometry.cells[axis] for axis in "xyz"], axis=1).astype(np.float64)


def calorimeters(geometry: Geometry) -> Array:
    """A number for each cell's calorimeter."""
    numbers: Array = np.unique(geometry.samplings["calorimeter"], return_inverse=True)[1][geometry.cells["sampling"]]
    return numbers


def _frames(start: Array, step: Array, sampling: Array | None) -> Array:
    """[links, 3, 3]: the directions that stand for phi, eta and depth. In a planar detector these are x, y and z."""
    radial = start / np.linalg.norm(start, axis=1, keepdims=True).clip(1e-9)
    phi = np.arctan2(start[:, 1], start[:, 0])
    round_beam = np.stack([-np.sin(phi), np.cos(phi), np.zeros(len(phi))], axis=1)
    frames = np.stack([round_beam, np.cross(radial, round_beam), radial], axis=1)
    flat = np.abs(step[:, 2]) <= 0.05 * np.linalg.norm(step, axis=1)
    across = flat & (np.abs((step * round_beam).sum(1)) < 0.7 * np.linalg.norm(step, axis=1))
    if sampling is None:
        planar = across | (flat & (np.abs(radial[:, 2]) > 0.7))
    else:  # a barrel's flat steps all go round it
        planar = (np.bincount(sampling, across) > 0.1 * np.bincount(sampling))[sampling]
    frames[planar] = np.eye(3)
    return frames


def classified(geometry: Geometry, a: Array, b: Array, layers: Array | None = None) -> Links:
    """Links from `a` to `b`, with the kinds that the cells' samplings and positions suggest.

    Cells from hits come with `layers`, their layers' numbers or NaN. Each kind then follows from its two cells alone.
    """
    where, sampling, calorimeter = positions(geometry), geometry.cells["sampling"], calorimeters(geometry)
    step = where[b] - where[a]
    voters = sampling[np.minimum(a, b)].astype(np.int64) if layers is None else None
    frames = _frames((where[a] + where[b]) / 2, step, voters)
    phi, eta, depth = np.einsum("lij,lj->il", frames, step)
    kind = side_kinds(eta, phi, np.abs(phi) < 0.6 * np.abs(eta), np.abs(eta) < 0.6 * np.abs(phi))
    deeper = (sampling[a] != sampling[b]) | (np.abs(depth) > 2 * np.hypot(phi, eta))
    deeper |= False if layers is None else np.abs(layers[a] - layers[b]) > 0
    deeper |= (frames[:, 2, 2] == 1) & (np.abs(depth) > 0.4 * np.hypot(phi, eta))
    kind = np.where(deeper, np.where(calorimeter[a] == calorimeter[b], LAYER_IN, CALO_IN) + (depth > 0), kind)
    return make(a, b, kind)


def _kind_numbers(kinds: Array, path: Path) -> Array:
    words, place = np.unique(kinds.astype(str), return_inverse=True)
    known = {name: number for number, kind in enumerate(KINDS) for name in (kind, str(number), f"{number}.0")}
    spelled = [re.sub(r"[\s_]", "-", word.casefold()) for word in words]
    if unknown := [word for word in spelled if word not in known]:
        raise Error(f'{path} has the kind "{unknown[0]}"; expected 0 to 10, or one of {", ".join(KINDS)}')
    numbers: Array = np.array([known[word] for word in spelled], np.int64)[place]
    return numbers


def read_table(path: Path, geometry: Geometry, options: Options) -> Links:
    """The links in a table with the columns id, neighbour and perhaps kind."""
    with tables.open_table(path, options) as table:
        if options.map.get("id") not in table.headings:  # --map id= was meant for the table of cells
            table.options = dataclasses.replace(options, map={k: v for k, v in options.map.items() if k != "id"})
        rows = tables.whole(table, columns.find(table, ["id", "neighbour"], text=["kind"]))
    a, b = (geometry.index(rows[name], str(path)) for name in ("id", "neighbour"))
    links = make(a, b, _kind_numbers(rows["kind"], path)) if "kind" in rows else classified(geometry, a, b)
    links = make(*links[a != b].T)
    a, b, _ = links.T
    one_way = ~np.isin(b << 32 | a, a << 32 | b)
    if one_way.size and one_way.all():
        options.report.note(f"{path} lists each pair of cells once, so its links are taken both ways")
        return both_ways(links)
    if one_way.any():
        options.report.note(f"{one_way.sum()} links of {path} have no reverse, and stay one-way")
    return links
