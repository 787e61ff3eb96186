"""Clusters and jets as the four-vectors of the package `vector`."""

from typing import Any

import awkward as ak
import numpy as np
from vector.backends.awkward import behavior

from calopipe.errors import Error

# `vector` would take columns of these names for components of the momentum.
_POSITIONS = ("x", "y", "z", "rho", "theta", "t", "tau")
_MOMENTA = ("pt", "et", "eta", "phi", "rapidity", "mass", "energy", "px", "py", "pz")


def four_vectors(collection: Any) -> Any:
    """Clusters or jets of `read` or `Result.events` as Momentum4D records, with `px`, `mass`, `deltaR`, sums and so on.

    A cluster has no mass, and points from the origin. Other columns stay, but x, y and z become position_x and so on.
    """
    fields = set(collection.fields)
    if {"pt", "rapidity", "phi", "mass", "energy"} <= fields:
        along = np.hypot(collection.pt, collection.mass) * np.sinh(collection.rapidity)
        momentum = {"pt": collection.pt, "phi": collection.phi, "pz": along}
    elif {"et", "eta", "phi", "energy"} <= fields:  # a cluster of noise may have a negative energy
        sign = np.copysign(1, collection.et)
        phi = ak.where(sign < 0, collection.phi - np.copysign(np.pi, collection.phi), collection.phi)
        momentum = {"pt": abs(collection.et), "phi": phi, "eta": sign * collection.eta}
    else:
        raise Error(f"four-vectors need clusters or jets, but these have the columns {', '.join(collection.fields)}")
    others = {
        f"position_{key}" if key in _POSITIONS else key: collection[key]
        for key in collection.fields
        if key not in _MOMENTA
    }
    columns = momentum | {"energy": collection.energy} | others
    return ak.zip(columns, depth_limit=collection.energy.ndim, with_name="Momentum4D", behavior=behavior)
