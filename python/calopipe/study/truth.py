"""Matching clusters to true particles by their directions."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from calopipe import commands
from calopipe.errors import Error
from calopipe.events import Collection
from calopipe.study import tables
from calopipe.study.tables import Table
from calopipe.units import Array

_VECTORS = (("px", "py", "pz"), ("x", "y", "z"), ("center_x", "center_y", "center_z"))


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


def _points(table: Table, rows: Collection, cone: Cone) -> Array:
    """Points whose distances are no greater than the cone's measure, and far apart in different events."""
    if cone.angle:
        points = _unit_vectors(table, rows)
    else:
        eta, phi = tables.eta_phi(table, rows)
        if np.isinf(eta).any():
            raise Error(f"{table} has a row on the beam axis, where eta is infinite; match with --max-angle")
        points = np.stack([np.cos(phi), np.sin(phi), eta], axis=1)
    return np.column_stack([points, 2 * cone.size * rows.events()])


def near_pairs(a: Table, a_rows: Collection, b: Table, b_rows: Collection, cone: Cone) -> tuple[Array, Array, Array]:
    """The rows of `a`, the rows of `b` and the distances of all pairs that are in one event and within the cone."""
    points = [_points(a, a_rows, cone), _points(b, b_rows, cone)]
    usable = [np.flatnonzero(np.isfinite(side).all(axis=1)) for side in points]
    trees = [KDTree(side[rows]) for side, rows in zip(points, usable, strict=True)]
    pairs = trees[0].sparse_distance_matrix(trees[1], cone.size, output_type="ndarray")
    first, second = usable[0][pairs["i"]], usable[1][pairs["j"]]
    step = points[0][first] - points[1][second]
    if cone.angle:
        distance = 2 * np.arcsin((pairs["v"] / 2).clip(max=1))
    else:
        distance = np.hypot(step[:, 2], 2 * np.arcsin((np.hypot(step[:, 0], step[:, 1]) / 2).clip(max=1)))
    inside = distance <= cone.size
    return first[inside], second[inside], distance[inside]


def _leading(true: Array, measured: Array, first: Array, second: Array, distance: Array) -> Array:
    """For each particle its cluster, or -1. From the hardest down, each takes the hardest cluster that is left."""
    partner = np.full(len(true), -1)
    taken = set()
    order = np.lexsort((distance, -measured[second], -true[first]))
    for particle, cluster in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if partner[particle] < 0 and cluster not in taken and measured[cluster] > 0:
            partner[particle] = cluster
            taken.add(cluster)
    return partner


def _batch(clusters: Table, particles: Table, span: tuple[int, int], cone: Cone, pdg: Sequence[int]) -> Sample:
    true, measured = particles.read(*span), clusters.read(*span)
    energy = true.columns["energy"].astype(float)
    partner = _leading(energy, measured.columns["energy"], *near_pairs(particles, true, clusters, measured, cone))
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
