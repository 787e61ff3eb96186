"""One event as the pictures need it: its hits, and clusterings that all name the same rows of them."""

from dataclasses import dataclass, field

import numpy as np

from calopipe.detector import Geometry
from calopipe.units import Array

ROLES = ("in no cluster", "boundary", "core", "seed", "outlier", "follower")


@dataclass
class Clustering:
    """A collection of clusters. `owner`, `hit` and `weight` have a row for each member."""

    name: str
    columns: dict[str, Array]
    owner: Array
    hit: Array
    weight: Array
    seeds: Array  # for each cluster its seed's hit, or -1
    reasons: dict[str, Array] = field(default_factory=dict)  # by hit: role, significance, density and so on
    parents: str = ""  # the collection that the column `parent` counts in
    jets: dict[str, Array] = field(default_factory=dict)  # pt, eta, phi and radius; the column `jet` counts in them


@dataclass
class Scene:
    """Hits without a geometry are given one of their own, with a cell for each and a sampling for each layer."""

    title: str
    geometry: Geometry
    cells: Array  # each hit's cell
    hits: dict[str, Array]  # any of energy, id, time and truth
    free: bool  # whether the geometry is made of the hits
    clusterings: list[Clustering] = field(default_factory=list)
    truths: list[str] = field(default_factory=list)  # what the values of `truth` stand for
    truth_title: str = ""

    def place(self, name: str) -> Array:
        """A column of the geometry, for each hit."""
        values: Array = self.geometry.cells[name][self.cells]
        return values


def spread(values: Array, rows: Array, count: int, absent: float) -> Array:
    """A column of a table whose rows are these of the `count` hits, for all the hits."""
    result = np.full(count, absent, np.int64 if isinstance(absent, int) else np.float32)
    result[rows] = values
    return result
