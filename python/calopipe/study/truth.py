"""Matching clusters to true particles by their directions."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from calopipe import commands
from calopipe.errors import Error
from calopipe.events import Collection
from calopipe.study import tables
from calopipe.study.tables import Table
from calopipe.units import Array

_VECTORS = (("px", "py", "pz"), ("x", "y", "z"), ("center_x", "center_y", "center_z"))
_MOST_PAIRS = 1 << 18  # in memory at once, unless one row alone has more


@dataclass
class Cone:
    """How far apart two directions may be: in the eta-phi plane, or as an angle in rad."""

    size: float = 0.2
    angle: bool = False


@dataclass
class Sample:
    """True particles, and for those that were found the columns of their clusters."""

    energy: Array
    found: Array
    clusters: dict[str, Array]


def add_cone_options(parser: argparse._ActionsContainer) -> None:
    """The options that `cone_of` reads."""
    group = parser.add_mutually_exclusive_group()
    text = "the greatest distance in eta and phi of a match (default: %(default)s)"
    group.add_argument("--max-distance", type=commands.positive, default=Cone.size, metavar="DR", help=text)
    text = "the greatest angle of a match instead, for a detector on the beam axis"
    group.add_argument("--max-angle", type=commands.positive, metavar="RAD", help=text)


def cone_of(options: argparse.Namespace) -> Cone:
    """The cone that the command line asks for."""
    return Cone(options.max_angle, angle=True) if options.max_angle else Cone(options.max_distance)


def add_sample_options(parser: argparse._ActionsContainer) -> None:
    """The options that say which particles to match, and how."""
    parser.add_argument("--particles", default="particles", metavar="NAME", help="the truth (default: %(default)s)")
    parser.add_argument("--pdg", type=int, nargs="+", default=[], help="only these species and their antiparticles")
    add_cone_options(parser)


def _unit_vectors(table: Table, rows: Collection) -> Array:
    for names in _VECTORS:
        if set(names) <= set(rows.columns):
            vectors = np.stack([rows.columns[name].astype(float) for name in names], axis=1)
            with np.errstate(invalid="ignore"):
                units: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            return units
    eta, phi = tables.eta_phi(table, rows)
    across = 1 / np.cosh(eta.clip(-100, 100))
    return np.stack([across * np.cos(phi), across * np.sin(phi), np.tanh(eta)], axis=1)


@dataclass
class Directions:
    """Rows of a table as points whose distances grow with the cone's measure, and are too long between events."""

    points: Array
    rows: Array
    cone: Cone

    @property
    def reach(self) -> float:
        """The cone's size, as a distance between the points."""
        return float(2 * np.sin(min(self.cone.size, np.pi) / 2)) if self.cone.angle else self.cone.size

    def only(self, chosen: Array) -> "Directions":
        """Some of the points."""
        return Directions(self.points[chosen], self.rows[chosen], self.cone)

    def tree(self) -> Any:
        """For searching. phi is periodic."""
        return KDTree(self.points, boxsize=None if self.cone.angle else [0, 2 * np.pi, 0])


def directions(table: Table, rows: Collection, cone: Cone) -> Directions:
    """The rows that have a direction."""
    if cone.angle:
        points = _unit_vectors(table, rows)
    else:
        eta, phi = tables.eta_phi(table, rows)
        if np.isinf(eta).any():
            raise Error(f"{table} has a row on the beam axis, where eta is infinite; match with --max-angle")
        with np.errstate(invalid="ignore"):
            points = np.stack([eta, phi % (2 * np.pi) % (2 * np.pi)], axis=1)  # the first can round up to 2 pi
    points = np.column_stack([points, 2 * cone.size * rows.events()])
    usable = np.flatnonzero(np.isfinite(points).all(axis=1))
    return Directions(points[usable], usable, cone)


def _pairs(own: Directions, other: Directions, tree: Any, reach: Array) -> Iterator[tuple[Array, Array]]:
    """The places of the points that are within the reach of each of `own`, in their order and a few at a time."""
    if not len(own.rows) or not len(other.rows):
        return
    counts = tree.query_ball_point(own.points, reach, return_length=True)
    for some in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(np.cumsum(counts + 1) // _MOST_PAIRS)) + 1):
        found = itertools.chain.from_iterable(tree.query_ball_point(own.points[some], reach[some]))
        yield np.repeat(some, counts[some]), np.fromiter(found, np.int64)


def nearest(own: Directions, other: Directions) -> tuple[Array, Array]:
    """Rows of `own`, and the row of `other` nearest to each within the cone. Of equals, the nearest in place wins."""
    tree, found = other.tree(), [np.empty((2, 0), np.int64)]
    distance = tree.query(own.points, distance_upper_bound=own.reach * (1 + 1e-9))[0]
    inside = distance <= own.reach
    own = own.only(inside)
    for i, j in _pairs(own, other, tree, distance[inside] * (1 + 1e-12)):
        pairs = np.stack([own.rows[i], other.rows[j]])
        pairs = pairs[:, np.lexsort((pairs[1], np.abs(pairs[0] - pairs[1]), i))]
        found.append(pairs[:, np.diff(pairs[0], prepend=-1) != 0])
    first, second = np.concatenate(found, axis=1)
    return first, second


def leading(true: Array, measured: Array, particles: Directions, clusters: Directions) -> Array:
    """For each particle its cluster, or -1. From the hardest down, each takes the hardest cluster that is left."""
    partner, taken = np.full(len(true), -1), np.zeros(len(measured), bool)
    particles = particles.only(np.lexsort((-true[particles.rows], particles.points[:, -1])))
    clusters = clusters.only(measured[clusters.rows] > 0)
    for i, j in _pairs(particles, clusters, clusters.tree(), np.full(len(particles.rows), particles.reach)):
        step = particles.points[i] - clusters.points[j]
        step[:, 1] = step[:, 1] if particles.cone.angle else tables.wrap(step[:, 1])
        first, second = particles.rows[i], clusters.rows[j]
        order = np.lexsort((np.linalg.norm(step, axis=1), -measured[second], -true[first]))
        for particle, cluster in zip(first[order].tolist(), second[order].tolist(), strict=True):
            if partner[particle] < 0 and not taken[cluster]:
                partner[particle], taken[cluster] = cluster, True
    return partner


def _batch(clusters: Table, particles: Table, span: tuple[int, int], cone: Cone, pdg: Sequence[int]) -> Sample:
    true, measured = particles.read(*span), clusters.read(*span)
    energy = true.columns["energy"].astype(float)
    sides = directions(particles, true, cone), directions(clusters, measured, cone)
    partner = leading(energy, measured.columns["energy"], *sides)
    wanted = np.isfinite(energy) & (energy > 0)
    if pdg:
        wanted &= np.isin(np.abs(true.columns["pdg"]), np.abs(pdg))
    rows = partner[wanted & (partner >= 0)]
    return Sample(energy[wanted], partner[wanted] >= 0, {name: data[rows] for name, data in measured.columns.items()})


def match(pairs: Sequence[tuple[Table, Table]], columns: Sequence[str], cone: Cone, pdg: Sequence[int] = ()) -> Sample:
    """Matches the particles of each (clusters, particles), and keeps those columns of the clusters."""
    parts = []
    for clusters, particles in pairs:
        clusters.require(["energy", *columns])
        particles.require(["energy", "pdg"] if pdg else ["energy"])
        for span in tables.spans(clusters, particles):
            part = _batch(clusters, particles, span, cone, pdg)
            part.clusters = {name: part.clusters[name].astype(float) for name in columns}
            if bad := [name for name in columns if np.isnan(part.clusters[name]).any()]:
                raise Error(f"{clusters} has NaN in the column {bad[0]}")
            parts.append(part)
    return Sample(
        np.concatenate([part.energy for part in parts]),
        np.concatenate([part.found for part in parts]),
        {name: np.concatenate([part.clusters[name] for part in parts]) for name in columns},
    )
