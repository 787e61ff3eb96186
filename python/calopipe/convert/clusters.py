"""Clusters that come with a file, as collections like those that a job makes."""

import numpy as np

from calopipe import detector, reading
from calopipe.events import Collection
from calopipe.units import Array

Members = tuple[Array, Array, Array]  # rows of the clusters and of the hits within the batch, and weights


def at_position(energy: Array, x: Array, y: Array, z: Array) -> dict[str, Array]:
    """The columns of clusters that have these energies and centres."""
    eta, phi = detector.direction(x, y, z)
    distance = np.hypot(across := np.hypot(x, y, dtype=np.float64), z)
    et = np.divide(energy * across, distance, np.zeros(len(energy)), where=distance != 0)
    return {"energy": energy, "et": et, "eta": eta, "phi": phi, "x": x, "y": y, "z": z}


def in_direction(et: Array, eta: Array, phi: Array) -> dict[str, Array]:
    """The columns of clusters or jets of which a file gives no position."""
    return {"energy": et * np.cosh(eta), "et": et, "eta": eta, "phi": phi}


def with_members(name: str, clusters: Collection, hits: Collection, members: Members) -> dict[str, Collection]:
    """The tables NAME and NAME_members. Members ascend in `cluster`, and within a cluster in `hit`."""
    order = np.lexsort((members[1], members[0]))
    cluster, hit, weight = (values[order] for values in members)
    event = clusters.events()[cluster]
    columns = {
        "cluster": (cluster - clusters.starts()[event]).astype(np.uint32),
        "hit": (hit - hits.starts()[event]).astype(np.uint32),
        "weight": weight.astype(np.float32),
    }
    counts = np.bincount(event, minlength=len(clusters.counts))
    joined = {key: text for key, text in hits.attributes.items() if key == "collections"}  # says what the rows count
    return {
        name: clusters,
        name + reading.MEMBERS: Collection(counts, columns, attributes=joined, references={"hit": "hits"}),
    }


def rows_with(known: Array, wanted: Array) -> Array:
    """For each wanted key, the first row of `known` that has it, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    order = np.argsort(known, kind="stable")
    rows = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    return np.where(known[rows] == wanted, rows, -1)
