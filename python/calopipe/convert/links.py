"""Lists of links between cells, and an experiment's own table of them."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from calopipe.convert import columns, tables
from calopipe.convert.options import Options
from calopipe.detector import KINDS, Geometry
from calopipe.errors import Error
from calopipe.units import Array

Links = Array  # one number for each, which sorts by the first cell, the kind and the second cell
_CELL_BITS, _KIND_BITS = 29, 4
_PIECE = 1 << 16  # links that are worked on at once, so that large geometries need little memory
_SHARES = 16
PHI_DOWN, PHI_UP, ETA_DOWN, ETA_UP, CORNER, LAYER_IN, LAYER_OUT, SUBDET_IN, SUBDET_OUT, CALO_IN, CALO_OUT = range(11)
_OPPOSITE = np.array([1, 0, 3, 2, 4, 6, 5, 8, 7, 10, 9])


def make(a: Array, b: Array, kind: Array | int) -> Links:
    """Links from cells `a` to cells `b`."""
    links: Links = a.astype(np.int64)
    links <<= _KIND_BITS
    links |= kind
    links <<= _CELL_BITS
    links |= b
    return links


def ends(links: Links) -> tuple[Array, Array]:
    """The cells that the links come from, and those that they lead to."""
    return (links >> _CELL_BITS + _KIND_BITS).astype(np.int32), (links & (1 << _CELL_BITS) - 1).astype(np.int32)


def kinds(links: Links) -> Array:
    """The links' kinds."""
    numbers: Array = (links >> _CELL_BITS).astype(np.uint8) & (1 << _KIND_BITS) - 1
    return numbers


def join(parts: Iterable[Links]) -> Links:
    """Several lists as one."""
    return np.concatenate([np.empty(0, np.int64), *parts])


def _pieces(count: int) -> Iterator[slice]:
    return (slice(start, start + _PIECE) for start in range(0, count, _PIECE))


def _with_reverses(links: Links) -> Links:
    a, b = ends(links)
    _, first = np.unique(make(np.minimum(a, b), np.maximum(a, b), 0), return_index=True)
    return join([links[first], make(b[first], a[first], _OPPOSITE[kinds(links[first])])])


def both_ways(links: Links) -> Links:
    """The links and their reverses. Of several links between two cells, the first counts."""
    share = np.minimum(*ends(links)).astype(np.uint8) % _SHARES  # the same for all links between two cells
    return join(_with_reverses(links[share == number]) for number in range(_SHARES))


def side_kinds(along_eta: Array, along_phi: Array, is_eta: Array, is_phi: Array) -> Array:
    """Kinds 0 to 4, from the signs of the steps along both axes and whether a link is a side along each."""
    return np.select([is_eta, is_phi], [ETA_DOWN + (along_eta > 0), PHI_DOWN + (along_phi > 0)], CORNER)


def to_datasets(links: Links, cells: int) -> dict[str, Array]:
    """The group /neighbours. Links to the cell itself and repeated ones are dropped. Sorts `links` in place."""
    if cells >> _CELL_BITS:
        raise Error(f"there are {cells} cells, and links are made for fewer than {1 << _CELL_BITS}")
    links.sort()
    keep = np.not_equal(*ends(links))
    keep[1:] &= links[1:] != links[:-1]
    a, b = (end[keep] for end in ends(links))
    return {"offsets": np.searchsorted(a, np.arange(cells + 1, dtype=a.dtype)), "cell": b, "kind": kinds(links)[keep]}


def positions(geometry: Geometry) -> Array:
    """[cells, 3]."""
    return np.stack([geometry.cells[axis] for axis in "xyz"], axis=1).astype(np.float64)


def calorimeters(geometry: Geometry) -> Array:
    """A number for each cell's calorimeter."""
    numbers: Array = np.unique(geometry.samplings["calorimeter"], return_inverse=True)[1][geometry.cells["sampling"]]
    return numbers


class _Steps:
    """Steps from some cells to others."""

    def __init__(self, start: Array, end: Array) -> None:
        middle, self.step = (start + end) / 2, end - start
        self.radial = middle / np.linalg.norm(middle, axis=1, keepdims=True).clip(1e-9)
        phi, length = np.arctan2(middle[:, 1], middle[:, 0]), np.linalg.norm(self.step, axis=1)
        self.round_beam = np.stack([-np.sin(phi), np.cos(phi), np.zeros(len(phi))], axis=1)
        self.flat = np.abs(self.step[:, 2]) <= 0.05 * length
        self.across = self.flat & (np.abs((self.step * self.round_beam).sum(1)) < 0.7 * length)

    def frames(self, planar: Array | None) -> Array:
        """[steps, 3, 3]: the directions that stand for phi, eta and depth, which in planes are x, y and z.

        Without `planar`, each step says itself whether it lies in a plane.
        """
        frames = np.stack([self.round_beam, np.cross(self.radial, self.round_beam), self.radial], axis=1)
        frames[self.across | (self.flat & (np.abs(self.radial[:, 2]) > 0.7)) if planar is None else planar] = np.eye(3)
        return frames


def _planar_samplings(where: Array, sampling: Array, a: Array, b: Array) -> Array:
    """Which samplings are planes. A barrel's flat steps all go round it."""
    across, steps = np.zeros((2, int(sampling.max()) + 1))
    for rows in _pieces(len(a)):
        voters = sampling[np.minimum(a[rows], b[rows])]
        across += np.bincount(voters, _Steps(where[a[rows]], where[b[rows]]).across, len(across))
        steps += np.bincount(voters, minlength=len(steps))
    planar: Array = across > 0.1 * steps
    return planar


def classified(geometry: Geometry, first: Array, second: Array, layers: Array | None = None) -> Links:
    """Links from `first` to `second`, with the kinds that the cells' samplings and positions suggest.

    Cells from hits come with `layers`, their layers' numbers or NaN. Each kind then follows from its two cells alone.
    """
    where, sampling, calorimeter = positions(geometry), geometry.cells["sampling"], calorimeters(geometry)
    planar = _planar_samplings(where, sampling, first, second) if layers is None else None
    links = np.empty(len(first), np.int64)
    for rows in _pieces(len(links)):
        a, b = first[rows], second[rows]
        steps = _Steps(where[a], where[b])
        frames = steps.frames(None if planar is None else planar[sampling[np.minimum(a, b)]])
        phi, eta, depth = np.einsum("lij,lj->il", frames, steps.step)
        side = side_kinds(eta, phi, np.abs(phi) < 0.6 * np.abs(eta), np.abs(eta) < 0.6 * np.abs(phi))
        deeper = (sampling[a] != sampling[b]) | (np.abs(depth) > 2 * np.hypot(phi, eta))
        deeper |= False if layers is None else np.abs(layers[a] - layers[b]) > 0
        deeper |= (frames[:, 2, 2] == 1) & (np.abs(depth) > 0.4 * np.hypot(phi, eta))
        inward = np.where(calorimeter[a] == calorimeter[b], LAYER_IN, CALO_IN)
        links[rows] = make(a, b, np.where(deeper, inward + (depth > 0), side))
    return links


def _kind_numbers(kinds: Array, path: Path) -> Array:
    words, place = np.unique(kinds.astype(str), return_inverse=True)
    known = {name: number for number, kind in enumerate(KINDS) for name in (kind, str(number), f"{number}.0")}
    spelled = [re.sub(r"[\s_]", "-", word.casefold()) for word in words]
    if unknown := [word for word in spelled if word not in known]:
        raise Error(f'{path} has the kind "{unknown[0]}"; expected 0 to 10, or one of {", ".join(KINDS)}')
    numbers: Array = np.array([known[word] for word in spelled], np.uint8)[place]
    return numbers


def _listed(path: Path, geometry: Geometry, options: Options) -> Links:
    parts, order = [], np.argsort(geometry.cells["id"], kind="stable")
    with tables.open_table(path, options) as table:
        if options.map.get("id") not in table.headings:  # --map id= was meant for the table of cells
            table.options = dataclasses.replace(options, map={k: v for k, v in options.map.items() if k != "id"})
        found = columns.find(table, ["id", "neighbour"], text=["kind"])
        for rows in tables.flat_chunks(table, found):
            a, b = (geometry.index(rows[name], str(path), order) for name in ("id", "neighbour"))
            parts.append(make(a, b, _kind_numbers(rows["kind"], path) if "kind" in rows else 0))
    links = join(parts)
    del parts
    links = links if any(column.name == "kind" for column in found) else classified(geometry, *ends(links))
    between_two: Links = links[np.not_equal(*ends(links))]
    return between_two


def _lack_a_reverse(links: Links) -> Array:
    pairs, lacking = make(*ends(links), 0), np.empty(len(links), bool)
    pairs.sort()
    for rows in _pieces(len(links)):
        wanted = make(*ends(links[rows])[::-1], 0)
        lacking[rows] = pairs[np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)] != wanted
    return lacking


def read_table(path: Path, geometry: Geometry, options: Options) -> Links:
    """The links in a table with the columns id, neighbour and perhaps kind."""
    links = _listed(path, geometry, options)
    one_way = _lack_a_reverse(links)
    if one_way.size and one_way.all():
        options.report.note(f"{path} lists each pair of cells once, so its links are taken both ways")
        return both_ways(links)
    if one_way.any():
        options.report.note(f"{one_way.sum()} links of {path} have no reverse, and stay one-way")
    return links
