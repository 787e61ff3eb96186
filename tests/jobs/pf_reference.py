"""Plain serial references, in double precision, for eclcc and the particle-flow modules.

Parameters are a dictionary with the modules' keys. A value by sampling is a list over the geometry's samplings.
"""

import h5py
import numpy as np


def label_graph(nodes, edges):
    """The smallest node of each node's component, by a search from each node in ascending order."""
    neighbours = {node: [] for node in nodes}
    for a, b in edges:
        neighbours[a].append(b)
        neighbours[b].append(a)
    labels = {}
    for first in sorted(nodes):
        front = [first]
        while front:
            node = front.pop()
            if node not in labels:
                labels[node] = first
                front += neighbours[node]
    return labels


def wrap(phi):
    return (phi + np.pi) % (2 * np.pi) - np.pi


def direction(point):
    return np.arcsinh(point[2] / np.hypot(point[0], point[1])), np.arctan2(point[1], point[0])


class Detector:
    def __init__(self, path):
        with h5py.File(path) as file:
            self.cells = {name: data[:] for name, data in file["cells"].items()}
            self.offsets, self.link, self.kind = (file["neighbours"][name][:] for name in ("offsets", "cell", "kind"))
        self.position = self.vectors("")

    def vectors(self, prefix):
        return np.stack([self.cells[prefix + axis] for axis in "xyz"], axis=1).astype("f8")

    def linked(self, cell, kinds):
        span = slice(self.offsets[cell], self.offsets[cell + 1])
        return {int(other) for other, kind in zip(self.link[span], self.kind[span], strict=True) if kind in kinds}

    def label(self, cells, kinds):
        return label_graph(cells, [(a, b) for a in cells for b in self.linked(a, kinds) if b in cells])


class ParticleFlow:
    """One event. `hits` maps geometry indices to energies."""

    def __init__(self, detector, parameters, hits):
        self.detector, self.parameters = detector, parameters
        self.hits = {cell: e for cell, e in sorted(hits.items()) if e >= self.value("hit_threshold", cell)}

    def value(self, key, cells):
        value = np.asarray(self.parameters[key], "f4").astype("f8")
        return value[self.detector.cells["sampling"][cells]] if value.ndim else value

    def kinds(self, key):
        return range({"sides": 4, "corners": 5}[self.parameters[key]])

    def neighbours(self, cell, key):
        return self.detector.linked(cell, self.kinds(key)) & self.hits.keys()

    def is_candidate(self, cell):
        e, (x, y, z) = self.hits[cell], self.detector.position[cell]
        return (
            e >= self.value("seed_threshold", cell)
            and e * e * (x * x + y * y) / (x * x + y * y + z * z) >= self.value("seed_et_threshold", cell) ** 2
            and all(self.hits[other] <= e for other in self.neighbours(cell, "seed_neighbours"))
        )

    def seeds(self):
        candidates = {cell for cell in self.hits if self.is_candidate(cell)}
        return {c for c in candidates if not any(o < c for o in self.neighbours(c, "seed_neighbours") & candidates)}

    def centre(self, cells, deposits, seed):
        weights = np.log(np.maximum(deposits / self.value("position_threshold", cells), 1))
        origin = self.detector.position[seed]
        if weights.sum() < 1e-9:
            return origin
        return origin + weights @ (self.detector.position[cells] - origin) / weights.sum()

    def shower_maximum(self, cells, deposits):
        p, peak, shares = self.parameters, cells[deposits.argmax()], deposits / deposits.sum()
        behind = p["preshower_eta_min"] < abs(self.detector.cells["eta"][peak]) < p["preshower_eta_max"]
        t0 = p["preshower_t0"] if behind else self.value("shower_t0", peak)
        faces = self.detector.position[cells]
        radii = np.linalg.norm(faces, axis=1)
        length = p["radiation_length"] * (t0 + np.log(deposits.sum() / 1000)) + radii[deposits.argmax()]
        weights = np.maximum(0, p["log_weight_offset"] + np.log(shares + 1e-300))
        points = faces + (length - radii)[:, None] * self.detector.vectors("axis_")[cells]
        return np.average(points, axis=0, weights=weights if weights.any() else shares)

    def measure(self, cells, seeds, near, fractions):
        """The clusters' energies, centres and positions."""
        deposits = fractions * [self.hits[cell] for cell in cells]
        centres = [self.centre(cells, a, seed) for a, seed in zip(deposits * near, seeds, strict=True)]
        positions = (
            [self.shower_maximum(cells, a) for a in deposits] if self.parameters["depth_correction"] else centres
        )
        return deposits.sum(axis=1), np.array(centres), np.array(positions)

    def share(self, cells, energies, centres):
        distances = ((centres[:, None] - self.detector.position[cells]) ** 2).sum(axis=2)
        distances /= self.parameters["shower_sigma"] ** 2
        heights = energies[:, None] / self.value("energy_scale", cells) * np.exp(-distances / 2)
        shares = heights / np.maximum(heights.sum(axis=0), 1e-300)
        return shares * ((heights.sum(axis=0) > 1e-20) & ((distances < 100) | (shares > 0.9999)))

    def fit(self, cells, seeds):
        p, own = self.parameters, np.equal.outer(seeds, cells)
        near = (
            own | [np.isin(cells, list(self.neighbours(s, "position_neighbours"))) for s in seeds] | (len(seeds) == 1)
        )
        fractions = own * 1.0
        energies, centres, positions = self.measure(cells, seeds, near, fractions)
        for _ in range(p["max_iterations"]):
            fractions = np.where(own.any(axis=0), own, self.share(cells, energies, centres))
            before = np.array(direction(positions.T))
            energies, centres, positions = self.measure(cells, seeds, near, fractions)
            eta, phi = direction(positions.T) - before
            if np.hypot(eta, wrap(phi)).max() <= p["stopping_tolerance"] * max(1, len(seeds) - 1) ** 2:
                break
        fractions[fractions <= p["min_fraction"]] = 0
        energies, _, positions = self.measure(cells, seeds, near, fractions)
        for seed, energy, position, row in zip(seeds, energies, positions, fractions, strict=True):
            members = dict(zip(cells[row > 0].tolist(), row[row > 0], strict=True))
            cluster = {"seed_cell": seed, "energy": energy, "position": position, "members": members}
            yield cluster | {"depth": self.value("depth", seed), "topo_cell": cells[0]}

    def clusters(self):
        components, seeds, found = {}, self.seeds(), []
        for cell, label in sorted(self.detector.label(self.hits, self.kinds("topo_neighbours")).items()):
            components.setdefault(label, []).append(cell)
        for cells in components.values():
            if seeds.intersection(cells):
                found += self.fit(np.array(cells), sorted(seeds.intersection(cells)))
        return sorted(found, key=lambda cluster: cluster["seed_cell"])

    def entries(self, clusters):
        pairs = [pair for cluster in clusters for pair in cluster["members"].items()]
        return np.array([cell for cell, _ in pairs]), np.array([f * self.hits[cell] for cell, f in pairs])

    def shape(self, cluster):
        """Eta, phi and their widths."""
        (eta, phi), (cells, deposits) = direction(cluster["position"]), self.entries([cluster])
        offsets = self.detector.cells["eta"][cells] - eta, wrap(self.detector.cells["phi"][cells] - phi)
        return eta, phi, *np.maximum(np.abs(offsets) @ deposits / cluster["energy"], self.parameters["min_width"])

    def links(self, clusters):
        eta, phi, eta_width, phi_width = np.reshape([self.shape(cluster) for cluster in clusters], (-1, 4)).T
        for b, deep in enumerate(clusters):
            u = (eta - eta[b]) ** 2 / (eta_width**2 + eta_width[b] ** 2)
            v = wrap(phi - phi[b]) ** 2 / (phi_width**2 + phi_width[b] ** 2)
            close = np.flatnonzero(
                (u < self.parameters["n_sigma_eta"] ** 2) & (v < self.parameters["n_sigma_phi"] ** 2)
            )
            ranks = [(deep["depth"] - clusters[a]["depth"], u[a] + v[a], -clusters[a]["energy"], a) for a in close]
            if ranks := [rank for rank in ranks if rank[0] > 0]:
                yield min(ranks)[-1], b

    def merge(self, parts):
        seed = min((part["seed_cell"] for part in parts), key=lambda cell: (-self.hits[cell], cell))
        cells, deposits = self.entries(parts)
        weights = np.log(np.maximum(deposits / self.value("position_threshold", cells), 1))
        depth = (
            weights @ self.value("depth", cells) / weights.sum() if weights.sum() >= 1e-9 else self.value("depth", seed)
        )
        members = {cell: sum(part["members"].get(cell, 0) for part in parts) for cell in sorted(set(cells.tolist()))}
        cluster = {"seed_cell": seed, "energy": deposits.sum(), "position": self.centre(cells, deposits, seed)}
        return cluster | {"depth": depth, "members": members}

    def join(self, clusters):
        groups = {}
        for index, label in sorted(label_graph(range(len(clusters)), self.links(clusters)).items()):
            groups.setdefault(label, []).append(clusters[index])
        joined = [parts[0] if len(parts) == 1 else self.merge(parts) for parts in groups.values()]
        return sorted(joined, key=lambda cluster: cluster["seed_cell"])
