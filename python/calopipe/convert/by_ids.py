"""Samplings and neighbours from the bit fields of cell ids: DD4hep's encoding strings, and CMS's DetId."""

import numpy as np

from calopipe.convert import boxes, links
from calopipe.convert.boxes import Boxes
from calopipe.convert.ids import field
from calopipe.convert.links import Links
from calopipe.units import Array

_CMS_SAMPLINGS = ["EB", "EE", "HB1", "HB2", "HE1", "HE2", "HE3"]


def runs(*keys: Array) -> tuple[Array, Array]:
    """The rows in ascending order of the keys, and the places in that order at which the keys change."""
    order = np.lexsort(keys[::-1])
    changes = np.any([(ordered := key[order])[1:] != ordered[:-1] for key in keys], axis=0)
    return order, np.flatnonzero(changes) + 1


def groups(*keys: Array) -> list[Array]:
    """The rows of each distinct combination of the keys, in ascending order of these."""
    return np.split(*runs(*keys))


def _cms_hcal(ids: Array) -> tuple[Array, Array, Array, Array]:
    """Side, ring, iphi and depth, in the packing of before or after 2016."""
    old = [field(ids, *place) for place in ((13, 1), (7, 6), (0, 7), (14, 5))]
    new = [field(ids, *place) for place in ((19, 1), (10, 9), (0, 10), (20, 4))]
    side, ring, phi, depth = np.where(field(ids, 24, 1), new, old)
    return side, ring, phi, depth


def cms_samplings(ids: Array) -> tuple[Array, dict[str, list[str]]]:
    """Each cell's sampling, and the samplings: the seven of Run 1, with a hit or not, and any later depths."""
    names = np.where(field(ids, 25, 3) == 1, "B", "E")
    hcal = np.char.add(np.char.add("H", names), _cms_hcal(ids)[3].astype(str))
    found, place = np.unique(np.where(field(ids, 28, 4) == 4, hcal, np.char.add("E", names)), return_inverse=True)
    listed = list(dict.fromkeys(_CMS_SAMPLINGS + found.tolist()))
    sampling = np.array([listed.index(name) for name in found])[place]
    return sampling, {"name": listed, "calorimeter": [f"{name[0]}CAL" for name in listed]}


def _cms_boxes(cells: Array, ids: Array, name: str) -> Boxes:
    width = np.ones((len(ids), 2))
    if name == "EE":
        centre = np.stack([field(ids, 0, 7) + 200 * field(ids, 14, 1), field(ids, 7, 7)], axis=1)
        return Boxes(cells, centre.astype(float), width)
    if name == "EB":
        side, ring, phi = field(ids, 16, 1), field(ids, 9, 7), field(ids, 0, 9)
    else:
        side, ring, phi, _ = _cms_hcal(ids)
        width[ring >= 21, 1] = 2
    centre = np.stack([(2 * side - 1) * (ring - 0.5), phi + width[:, 1] / 2], axis=1)
    return Boxes(cells, centre, width, 360 if name == "EB" else 72)


def cms_links(ids: Array, sampling: Array, names: list[str]) -> Links:
    """Sides and corners within each sampling."""
    layers = [_cms_boxes(rows, ids[rows], names[sampling[rows[0]]]) for rows in groups(sampling)]
    return links.join(boxes.side_links(layer, layer) for layer in layers)
