"""CLUE in one line, in scikit-learn's manner."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from calopipe import foreign, given
from calopipe.engine.resident import Job
from calopipe.engine.result import Result
from calopipe.errors import Error
from calopipe.job import assignments


@lru_cache(maxsize=8)
def _job(overrides: tuple[str, ...]) -> Job:
    return Job("calopipe:clue.ini", *overrides)


def _run(points: Any, energies: Any, columns: dict[str, Any], keys: dict[str, Any]) -> Result:
    place = foreign.place_of(points)
    points = np.asanyarray(given.loaded(points, "x")) if place == foreign.HOST else points
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise Error(f"the points have the shape {tuple(points.shape)}; expected [hits, 2] or [hits, 3]")
    arrays = foreign.namespace(place)
    hits = {axis: points[:, index] for index, axis in enumerate("xyz"[: points.shape[1]])}
    settings: dict[str, Any] = {"coordinates": list(hits), "per_layer": columns.get("layer") is not None}
    settings["use_noise"] = columns.get("noise") is not None
    if keys.get("density_radius") is not None:  # the job's other distances go with its own radius
        settings |= {"seeding_distance": "", "outlier_distance": ""}
    settings |= {key: value for key, value in keys.items() if value is not None}
    if "z" not in hits:
        if set(re.findall(r"\w+", str(settings["coordinates"]))) - {"x", "y", "z"}:
            raise Error("points with two columns are x and y, so leave coordinates out; period= closes y, as for phi")
        hits["z"] = arrays.zeros_like(hits["x"])
    hits["energy"] = arrays.ones_like(hits["x"]) if energies is None else energies
    if np.ndim(hits["energy"]) != 1:
        raise Error(f"the energies have the shape {tuple(np.shape(energies))}; expected one for each point")
    device = ["job.backend=cpu"] if place.gpu is None else ["job.backend=cuda", f"job.device={place.gpu}"]
    job = _job((*device, *assignments([{f"clusters.{key}": value for key, value in settings.items()}])))
    return job.run(hits=hits | {name: column for name, column in columns.items() if column is not None})


def clue(
    points: Any, energies: Any = None, *, layers: Any = None, noise: Any = None, offsets: Any = None, **keys: Any
) -> Any:
    """The label of each point: its cluster, counted from 0 by descending energy, or -1.

        labels = calopipe.clue(points, energies, density_radius=30, min_density=100)

    `points` is [hits, 2] or [hits, 3], in mm, and `energies` are in MeV, or else all 1. The keywords are the keys of
    the module clue; without any, they are those of calopipe:clue.ini. With `layers`, each layer is clustered on its
    own; with `noise`, min_density is a multiple of it; and `offsets` divide the points into events. The work is done
    where the points are, on the CPU or on a GPU.
    """
    return _run(points, energies, {"layer": layers, "noise": noise, "offsets": offsets}, keys).labels()


class CLUE:
    """`clue` as an estimator, for one event: `CLUE(density_radius=30).fit_predict(points, sample_weight=energies)`.

    `fit` sets `labels_`, `n_clusters_`, `cluster_centers_` and `cluster_energies_`.
    """

    def __init__(self, **keys: Any) -> None:
        self._keys = keys

    def __repr__(self) -> str:
        return f"CLUE({', '.join(f'{key}={value!r}' for key, value in self._keys.items())})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("clusterer", TargetTags(required=False))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The keys that were given."""
        return dict(self._keys)

    def set_params(self, **keys: Any) -> "CLUE":
        """Changes or adds keys."""
        self._keys |= keys
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **columns: Any) -> "CLUE":
        """Clusters the points `X`, whose energies are `sample_weight`. `layers` and `noise` are as for `clue`."""
        if y is not None and sample_weight is None:
            raise Error("fit does not use its second argument; give the energies as sample_weight=")
        if unknown := columns.keys() - {"layers", "noise"}:
            raise Error(f"fit has no argument {min(unknown)}; expected sample_weight, layers or noise")
        result = _run(X, sample_weight, {"layer": columns.get("layers"), "noise": columns.get("noise")}, self._keys)
        clusters = result.arrays()
        self.labels_, self.cluster_energies_ = result.labels(), clusters["energy"]
        self.n_clusters_ = len(self.cluster_energies_)
        axes = [clusters[axis] for axis in "xyz"[: np.shape(X)[1]]]
        self.cluster_centers_ = foreign.namespace(foreign.place_of(axes[0])).stack(axes, 1)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **columns: Any) -> Any:
        """`fit`, and then `labels_`."""
        return self.fit(X, y, sample_weight, **columns).labels_
