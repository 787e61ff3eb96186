"""What explains a clustering: the clusterers' own columns, the jets, and the truth."""

import numpy as np
from scipy.spatial import KDTree

from calopipe.events import Batch, Collection
from calopipe.plot import members
from calopipe.plot.scene import ROLES, Clustering, Scene, spread
from calopipe.study import tables
from calopipe.units import Array

# The places in ROLES that the values of the columns topo_role and role stand for
_TOPO_ROLES, _CLUE_ROLES = np.array([0, 1, 2, 3]), np.array([4, 5, 3])
SHOWERS = "showers"
_TRUTH_CONE = 0.2  # rad
_LEAST_JET_RADIUS = 0.1


def of_hits(table: Collection, rows: Array, count: int, clustering: Clustering) -> dict[str, Array]:
    """The columns that the clusterer added to its input. A name that was taken has the section's name in front."""

    def column(key: str) -> Array | None:
        names = [f"{clustering.name}_{key}", f"{clustering.parents}_{key}", key]
        return next((table.columns[name] for name in names if name in table.columns), None)

    found = {}
    seeds = clustering.seeds[clustering.seeds >= 0]
    if (role := column("role")) is not None and "seed_hit" in clustering.columns:
        role = spread(_CLUE_ROLES[role.clip(0, 2).astype(int)], rows, count, 0)
        if (role[seeds] == ROLES.index("seed")).all():  # or else they are another clusterer's
            found["role"] = role
            found |= {
                k: spread(v, rows, count, np.nan) for k in ("density", "distance") if (v := column(k)) is not None
            }
            if (parent := column("parent")) is not None:
                found["parent"] = spread(np.append(rows, -1)[np.minimum(parent, len(rows))], rows, count, -1)
    elif (role := column("topo_role")) is not None and "seed_cell" in clustering.columns:
        found["role"] = spread(_TOPO_ROLES[role.clip(0, 3).astype(int)], rows, count, 0)
    if clustering.parents and (maximum := column("maximum")) is not None:
        found["maximum"] = spread(maximum, rows, count, 0)
    if (significance := column("significance")) is None and {"energy", "noise"} <= set(table.columns):
        with np.errstate(divide="ignore", invalid="ignore"):
            significance = table.columns["energy"] / table.columns["noise"]
    return found if significance is None else found | {"significance": spread(significance, rows, count, np.nan)}


def add_jets(event: Batch, clustering: Clustering) -> None:
    """A jet's circle reaches its farthest constituent."""
    for name, jets in event.collections.items():
        part = event.collections.get(f"{name}_constituents")
        if part is None or not {"pt", "rapidity", "phi", "mass"} <= set(jets.columns):
            continue
        made_of = part.references.get("cluster", "clusters")
        if not members.has_columns(event, made_of, "eta", "phi") or (clustering.jets and made_of != clustering.name):
            continue
        source = event.collections[made_of]
        pt, rapidity, phi, mass = (jets.columns[key].astype(float) for key in ("pt", "rapidity", "phi", "mass"))
        eta = np.arcsinh(np.hypot(pt, mass) * np.sinh(rapidity) / np.maximum(pt, 1e-30))
        jet, rows = (
            members.rows(event, f"{name}_constituents", *pair) for pair in (("jet", name), ("cluster", made_of))
        )
        radius = np.full(len(pt), _LEAST_JET_RADIUS)
        away = np.hypot(source.columns["eta"][rows] - eta[jet], tables.wrap(source.columns["phi"][rows] - phi[jet]))
        np.maximum.at(radius, jet, away)
        clustering.jets = {"pt": pt, "eta": eta, "phi": phi, "radius": radius}
        if made_of == clustering.name:
            clustering.columns["jet"] = spread(jet, rows, len(clustering.seeds), -1)
            return


def add_truth(event: Batch, scene: Scene, showers: members.Members | None) -> None:
    """Each hit's largest true shower, or else the nearest true particle."""
    if showers is not None:
        order = np.lexsort((showers.weight, showers.hit >= 0))[np.count_nonzero(showers.hit < 0) :]
        scene.hits["truth"] = spread(showers.owner[order], showers.hit[order], len(scene.cells), -1)
        name, scene.truth_title = SHOWERS, "true shower"
    elif members.has_columns(event, name := "particles", "px", "py", "pz", "energy"):
        momenta = np.stack([event.collections[name].columns[key] for key in ("px", "py", "pz")], axis=1)
        points = np.stack([scene.place(axis) for axis in "xyz"], axis=1)
        units = [np.nan_to_num(v / np.linalg.norm(v, axis=1, keepdims=True).clip(1e-30)) for v in (momenta, points)]
        nearest = KDTree(units[0]).query(units[1], distance_upper_bound=_TRUTH_CONE)[1]
        scene.hits["truth"], scene.truth_title = np.where(nearest < len(momenta), nearest, -1), "nearest true particle"
    else:
        return
    columns = event.collections[name].columns
    kinds = [f"PDG {code}, " for code in columns["pdg"]] if "pdg" in columns else [""] * len(columns["energy"])
    scene.truths = [f"{kind}{energy / 1000:.4g} GeV" for kind, energy in zip(kinds, columns["energy"], strict=True)]
