"""Samplings and neighbours from the bit fields of cell ids: DD4hep's encoding strings, and CMS's DetId."""

import re

import numpy as np

from calopipe.convert import boxes, links
from calopipe.convert.boxes import Boxes
from calopipe.convert.links import Links
from calopipe.errors import Error
from calopipe.units import Array

# Fields that count cells across a layer. Those that come first stand for phi.
_GRID = "phi x cellx ix i u column col y celly iy j v row eta theta z r rho".split()  # noqa: SIM905
_CMS_SAMPLINGS = ["EB", "EE", "HB1", "HB2", "HE1", "HE2", "HE3"]


def _bits(ids: Array, offset: int, width: int) -> Array:
    """A field of the ids, which is signed if its width is negative."""
    top = (ids << np.uint64(64 - offset - abs(width))).view(np.int64 if width < 0 else np.uint64)
    values: Array = (top >> (64 - abs(width))).astype(np.int64)
    return values


def decode(ids: Array, encoding: str) -> dict[str, Array]:
    """The fields of a string such as system:5,side:-2,layer:9,x:32:-16,y:-16, by their names in lower case."""
    fields, offset = {}, 0
    for item in "".join(encoding.split()).split(","):
        match = re.fullmatch(r"(\w+)(?::(\d+))?:(-?[1-9]\d*)", item)
        if match is None:
            raise Error(f'the encoding has "{item}"; expected NAME:WIDTH or NAME:OFFSET:WIDTH')
        offset, width = int(match[2] or offset), int(match[3])
        if offset + abs(width) > 64:
            raise Error(f'in the encoding, "{item}" goes beyond bit 63')
        fields[match[1].lower()] = _bits(ids, offset, width)
        offset += abs(width)
    return fields


def groups(*keys: Array) -> list[Array]:
    """The rows of each distinct combination of the keys, in ascending order of these."""
    order = np.lexsort(keys[::-1])
    changes = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def grid_fields(fields: dict[str, Array]) -> tuple[str, str] | None:
    """The two fields that count cells across a layer, with the one that stands for phi last."""
    names = [name for name in _GRID if name in fields]
    if len(names) == 1 and "module" in fields:  # a ring of modules, each one cell wide
        names.insert(0, "module")
    return (names[1], names[0]) if len(names) == 2 else None


def grid_links(cells: Array, fields: dict[str, Array], grid: tuple[str, str]) -> tuple[Links, Array]:
    """Links between cells that differ by a step in the grid fields alone, and a number for each such grid."""
    others = [values for name, values in fields.items() if name not in grid] or [np.zeros(len(cells))]
    centre = np.stack([fields[name] for name in grid], axis=1)
    for rows in groups(fields.get("layer", np.zeros(len(cells)))):
        if len(rows) >= 50:  # merged cells count in steps, which so many cells show beyond doubt
            centre[rows] //= np.gcd.reduce(centre[rows] - centre[rows[0]]).clip(1)
    number = np.empty(len(cells), np.int64)
    for index, rows in enumerate(groups(*others)):
        number[rows] = index
    centre[:, 0] += number * (np.ptp(centre[:, 0]) + 3)  # side by side, so that one search serves all grids
    squares = Boxes(cells, centre.astype(float), np.ones(centre.shape))
    return boxes.side_links(squares, squares), number


def _cms_hcal(ids: Array) -> tuple[Array, Array, Array, Array]:
    """Side, ring, iphi and depth, in the packing of before or after 2016."""
    old = [_bits(ids, *field) for field in ((13, 1), (7, 6), (0, 7), (14, 5))]
    new = [_bits(ids, *field) for field in ((19, 1), (10, 9), (0, 10), (20, 4))]
    side, ring, phi, depth = np.where(_bits(ids, 24, 1), new, old)
    return side, ring, phi, depth


def cms_samplings(ids: Array) -> tuple[Array, dict[str, list[str]]]:
    """Each cell's sampling, and the samplings: the seven of Run 1, with a hit or not, and any later depths."""
    names = np.where(_bits(ids, 25, 3) == 1, "B", "E")
    hcal = np.char.add(np.char.add("H", names), _cms_hcal(ids)[3].astype(str))
    found, place = np.unique(np.where(_bits(ids, 28, 4) == 4, hcal, np.char.add("E", names)), return_inverse=True)
    listed = list(dict.fromkeys(_CMS_SAMPLINGS + found.tolist()))
    sampling = np.array([listed.index(name) for name in found])[place]
    return sampling, {"name": listed, "calorimeter": [f"{name[0]}CAL" for name in listed]}


def _cms_boxes(cells: Array, ids: Array, name: str) -> Boxes:
    width = np.ones((len(ids), 2))
    if name == "EE":
        centre = np.stack([_bits(ids, 0, 7) + 200 * _bits(ids, 14, 1), _bits(ids, 7, 7)], axis=1)
        return Boxes(cells, centre.astype(float), width)
    if name == "EB":
        side, ring, phi = _bits(ids, 16, 1), _bits(ids, 9, 7), _bits(ids, 0, 9)
    else:
        side, ring, phi, _ = _cms_hcal(ids)
        width[ring >= 21, 1] = 2
    centre = np.stack([(2 * side - 1) * (ring - 0.5), phi + width[:, 1] / 2], axis=1)
    return Boxes(cells, centre, width, 360 if name == "EB" else 72)


def cms_links(ids: Array, sampling: Array, names: list[str]) -> Links:
    """Sides and corners within each sampling."""
    layers = [_cms_boxes(rows, ids[rows], names[sampling[rows[0]]]) for rows in groups(sampling)]
    return links.join(boxes.side_links(layer, layer) for layer in layers)
