"""How well derived neighbours agree with an experiment's own, and what that does to the leading clusters.

usage: compare_links.py OWN_GEOMETRY DERIVED_GEOMETRY [OWN_CLUSTERS DERIVED_CLUSTERS]
"""

import sys

import calopipe
import numpy as np
from numpy.typing import NDArray

GROUPS = {"same layer": range(5), "layer": (5, 6), "subdet": (7, 8), "calo": (9, 10), "across layers": range(5, 11)}
LEADING = 5  # clusters of each event


def pairs(geometry: calopipe.Geometry, group: str, fcal: bool | None) -> NDArray[np.int64]:
    """The links of a group of kinds, one number each: all, or those that start inside or outside the FCal."""
    links = geometry.neighbours
    start = np.repeat(np.arange(len(geometry.cells["id"])), np.diff(links["offsets"]))
    inside = (np.array(geometry.samplings["calorimeter"]) == "FCAL")[geometry.cells["sampling"][start]]
    return (start << 32 | links["cell"])[np.isin(links["kind"], GROUPS[group]) & ((inside == fcal) | (fcal is None))]


def compare_links(own: calopipe.Geometry, derived: calopipe.Geometry) -> None:
    if own.hash != derived.hash:
        sys.exit("the geometries have different cells")
    for group in GROUPS:
        for fcal, place in (
            ((False, "outside the FCal"), (True, "in the FCal")) if group == "same layer" else [(None, "")]
        ):
            true, found = pairs(own, group, fcal), pairs(derived, group, fcal)
            common, count = len(np.intersect1d(true, found)), max(len(true), 1)
            shares = f"{common / count:.2%} found, {(len(found) - common) / count:.2%} extra"
            print(f"{group} {place}".strip() + f": {len(true)} links, {shares}")


def compare_clusters(own: str, derived: str) -> None:
    """Matches each leading cluster with the other file's cluster of the same seed cell."""
    changes = []
    for first, second in zip(calopipe.read(own, "clusters"), calopipe.read(derived, "clusters"), strict=True):
        energies = dict(zip(second.clusters.seed_cell.tolist(), second.clusters.energy.tolist(), strict=True))
        changes += [abs(energies.get(c.seed_cell, np.inf) / c.energy - 1) for c in first.clusters[:LEADING]]
    within = ", ".join(f"{np.sum(np.array(changes) <= limit)} within {limit:.0%}" for limit in (0.01, 0.05, 0.2))
    print(f"{len(changes)} leading clusters: {np.isfinite(changes).sum()} keep their seed; energy {within}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 5):
        sys.exit(__doc__)
    compare_links(*map(calopipe.read_geometry, sys.argv[1:3]))
    if len(sys.argv) == 5:
        compare_clusters(*sys.argv[3:])
