"""Which rectangles touch or overlap."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from calopipe.convert import links
from calopipe.units import Array

# As a fraction of the narrower cell's width: a smaller gap is dead material, and a smaller overlap is misalignment.
SLACK = 0.4


@dataclass
class Boxes:
    """Cells as rectangles. Axis 0 is eta or stands for it; axis 1 is phi or stands for it, and may be periodic."""

    cell: Array  # geometry indices
    centre: Array  # [cells, 2]
    width: Array  # [cells, 2]
    period: float = 0

    def only(self, rows: Array) -> "Boxes":
        """Some of the boxes."""
        return Boxes(self.cell[rows], self.centre[rows], self.width[rows], self.period)


@dataclass
class Contacts:
    """Pairs of boxes, as their rows."""

    a: Array
    b: Array
    step: Array  # [pairs, 2], from the centre of a to that of b
    overlap: Array  # [pairs, 2], as a fraction of the narrower width; negative for a gap


def _size_classes(boxes: Boxes) -> list[Array]:
    """Rows of similar widths, so that a search need not look as far as the widest cell of all reaches."""
    octaves = np.floor(np.log2(boxes.width / boxes.width.min(0)) + 0.25)
    label = octaves[:, 0] * 1024 + octaves[:, 1]
    return [np.flatnonzero(label == value) for value in np.unique(label)]


def _within(first: Array, second: Array, reach: Array, period: float) -> tuple[Array, Array]:
    """The pairs of points that are within `reach` along both axes."""
    box = period / reach[1]
    points = [centres / reach for centres in (first, second)]
    for scaled in points if period else []:
        scaled[:, 1] = scaled[:, 1] % box % box  # the first remainder can round up to the period
    trees = [KDTree(scaled, boxsize=[0, box] if period else None, balanced_tree=False) for scaled in points]
    pairs = trees[0].sparse_distance_matrix(trees[1], 1, p=np.inf, output_type="ndarray")
    return pairs["i"], pairs["j"]


def contacts(first: Boxes, second: Boxes, least: float = -SLACK) -> Contacts:
    """The pairs that overlap by more than `least` along both axes."""
    found = [np.empty((2, 0), np.int64)]
    classes = _size_classes(second) if len(first.cell) and len(second.cell) else []
    for rows in _size_classes(first) if classes else []:
        for others in classes:
            widest = first.width[rows].max(0), second.width[others].max(0)
            reach = (widest[0] + widest[1]) / 2 + max(-least, 0) * np.minimum(*widest)
            i, j = _within(first.centre[rows], second.centre[others], reach, first.period)
            found.append(np.stack([rows[i], others[j]]))
    a, b = np.concatenate(found, axis=1)
    step = second.centre[b] - first.centre[a]
    if first.period:
        step[:, 1] -= first.period * np.round(step[:, 1] / first.period)
    narrower = np.minimum(first.width[a], second.width[b])
    overlap = np.minimum(((first.width[a] + second.width[b]) / 2 - np.abs(step)) / narrower, 1)
    keep = (overlap > least).all(1) & (first.cell[a] != second.cell[b])
    return Contacts(a[keep], b[keep], step[keep], overlap[keep])


def as_sides(first: Boxes, second: Boxes, found: Contacts) -> links.Links:
    """Links of kinds 0 to 4: boxes that share an edge are sides, and those that share a point are corners."""
    facing = (found.overlap > SLACK) & (found.overlap >= found.overlap[:, ::-1])
    kind = links.side_kinds(found.step[:, 0], found.step[:, 1], facing[:, 1], facing[:, 0])
    return links.make(first.cell[found.a], second.cell[found.b], kind)


def side_links(first: Boxes, second: Boxes) -> links.Links:
    """The links between all boxes that touch."""
    return as_sides(first, second, contacts(first, second))
