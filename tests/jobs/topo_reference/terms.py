"""What the three stages share: the detector, hits, links, ranking, noise and kinematics."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import h5py
import numpy as np

LAST_KIND = {"all2D": 4, "all3D": 8, "super3D": 10}


def f32(value):
    return float(np.float32(value))


def wrap(phi):
    return phi - 2 * math.pi if phi > math.pi else phi + 2 * math.pi if phi < -math.pi else phi


def ratio(top, bottom):
    return top / bottom if bottom != 0 else 0.0


def ranked(cells, value):
    """The larger value first, and of equal values the larger index."""
    return sorted(cells, key=lambda cell: (value(cell), cell), reverse=True)


@dataclass
class Hit:
    energy: float
    time: float
    gain: int
    quality: int
    timed: bool
    bad: bool
    recovered: bool

    def masked(self, options):
        return self.bad and not (self.recovered and options.recovered_is_good)


@dataclass
class Cluster:
    seed_cell: int
    weights: dict  # by cell


class Detector:
    """A geometry file, whose columns become attributes, and the conditions of one run."""

    def __init__(self, geometry, conditions, run=1):
        with h5py.File(geometry) as file:
            self.id, self.sampling = file["cells/id"][:].tolist(), file["cells/sampling"][:].tolist()
            for name in ("x", "y", "z", "eta", "phi", "volume", "deta", "dr", "dz"):
                column = file["cells"].get(name, np.zeros(len(self.id)))
                setattr(self, name, column[:].astype("f8"))
            self.names = list(zip(*(file["samplings"][key].asstr() for key in ("name", "calorimeter")), strict=True))
            self.offsets, self.cell, self.kind = (file["neighbours"][key][:] for key in ("offsets", "cell", "kind"))
        with h5py.File(conditions) as file:
            interval = np.searchsorted(file["intervals/first_run"], run, "right") - 1
            self.tables = {name: table[interval].reshape(len(self.id), -1) for name, table in file["cells"].items()}
        self.position = np.stack([self.x, self.y, self.z], axis=1)
        self.index = {identifier: index for index, identifier in enumerate(self.id)}

    def samplings(self, text):
        """The rows that a list of names covers, in the list's order."""
        return [row for word in text.split() for row, names in enumerate(self.names) if word in (*names, "all")]

    def hits(self, columns):
        """The hits of one event by cell, from its columns."""
        rows = len(columns["energy"])
        cells = [self.index[int(i)] for i in columns["id"]] if "id" in columns else range(rows)
        defaults = {"energy": 0, "time": 0, "gain": 0, "quality": 0, "flags": int("time" in columns)}
        values = zip(*(columns.get(name, [default] * rows) for name, default in defaults.items()), strict=True)
        return {
            cell: Hit(f32(energy), f32(time), int(gain), int(quality), *(bool(flags & bit) for bit in (1, 2, 4)))
            for cell, (energy, time, gain, quality, flags) in zip(cells, values, strict=True)
        }

    def links(self, cell, kinds):
        own = slice(self.offsets[cell], self.offsets[cell + 1])
        return [to for to, kind in zip(self.cell[own].tolist(), self.kind[own].tolist(), strict=True) if kind in kinds]

    def allowed_links(self, cell, options, restricted_samplings=()):
        """The links of the chosen kinds that the restrictions leave."""
        sampling = self.sampling[cell]
        forward = sampling in options.restricted_forward_samplings and abs(self.eta[cell]) > options.forward_eta
        restricted = options.neighbours != "all2D" and (forward or sampling in restricted_samplings)
        return self.links(cell, [6] if restricted else range(LAST_KIND[options.neighbours] + 1))

    def condition(self, name, cell, gain):
        row = self.tables[name][cell]
        return float(row[gain if len(row) > 1 else 0])

    def noise(self, cell, hit, options):
        if self.sampling[cell] not in options.two_gaussian_samplings:
            return self.condition("noise", cell, hit.gain)
        names = ("noise_sigma1", "noise_sigma2", "noise_ratio", "noise_pileup")
        sigma1, sigma2, share, pileup = (self.condition(name, cell, hit.gain) for name in names)
        q = two_gaussian_significance(abs(hit.energy), sigma1, sigma2, share)
        a, p = np.float32(ratio(abs(hit.energy), f32(q))), np.float32(pileup)
        return float(np.sqrt(a * a + p * p))


def two_gaussian_significance(energy, sigma1, sigma2, share):
    x1, x2 = ratio(energy, sigma1), ratio(energy, sigma2)
    if energy == 0 or sigma1 == sigma2 == 0:
        return 0
    if sigma1 == 0:
        return x2
    if sigma2 == 0 or share == 0:
        return x1
    if min(x1, x2) > 7.5:
        return min(x1, x2)
    if max(x1, x2) < 0.9:
        return max(x1, x2)
    inside = sigma1 * math.erf(x1 / math.sqrt(2)) + share * sigma2 * math.erf(x2 / math.sqrt(2))
    # This is the inverse error function times the root of 2.
    return -NormalDist().inv_cdf((1 - inside / (sigma1 + share * sigma2)) / 2)


def unwrapped_phi(detector, cluster, cell):
    origin = detector.phi[cluster.seed_cell]
    return origin + wrap(detector.phi[cell] - origin)


def kinematics(detector, hits, cluster):
    energy = sum(w * hits[cell].energy for cell, w in cluster.weights.items())
    size = {cell: w * abs(hits[cell].energy) for cell, w in cluster.weights.items()}
    eta = ratio(sum(e * detector.eta[cell] for cell, e in size.items()), sum(size.values()))
    phi = ratio(sum(e * unwrapped_phi(detector, cluster, cell) for cell, e in size.items()), sum(size.values()))
    return {"energy": energy, "eta": eta, "phi": wrap(phi), "et": energy / math.cosh(eta)}
