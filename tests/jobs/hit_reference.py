"""Clusters of hits by brute force, and random hits to compare on."""

import harness
import numpy as np

F = np.float32


def random_hits(seed, rows, extent=60, layers=3):
    """Hits on a lattice of half millimetres, with energies in quarters: sums are exact, and ties are common."""
    random = np.random.default_rng(seed)
    hits = {axis: (random.integers(-extent, extent, rows) / 2).astype(F) for axis in "xyz"}
    return hits | {
        "energy": (random.integers(-2, 40, rows) / 4).astype(F),
        "layer": (random.integers(-1, layers - 1, rows) * 1000).astype("i4"),
        "noise": (random.integers(1, 5, rows) / 2).astype(F),
    }


def steps(hits, coordinates, period=0):
    """The size of each pair's difference in each coordinate."""
    found = []
    for k, name in enumerate(coordinates.split()):
        periodic = period and k == 1
        values = (hits[name] % F(period) if periodic else hits[name]).astype(F)
        step = np.abs(values[:, None] - values)
        found.append(np.minimum(step, F(period) - step) if periodic else step)
    return found


def distances(hits, coordinates="x y z", period=0, per_layer=False):
    squares = [step * step for step in steps(hits, coordinates, period)]
    distance = np.sqrt(squares[0] + sum(squares[1:]))
    return np.where(per_layer & (hits["layer"][:, None] != hits["layer"]), F(np.inf), distance)


def clue(hits, density_radius, min_density, seeding_distance, outlier_distance, use_noise=False, **space):
    """The columns that clue adds to the hits, for a flat kernel, and each hit's `seed` or -1."""
    distance, rows = distances(hits, **space), np.arange(len(hits["x"]))
    weights = np.where(rows[:, None] == rows, 1, 0.5 * (distance <= F(density_radius)))
    density = (weights @ hits["energy"].astype("f8")).astype(F)
    dense = density >= F(min_density) * (hits["noise"] if use_noise else 1)
    rank = np.argsort(np.lexsort((rows, hits.get("id", rows), density)))
    parent = np.full(len(rows), -1)
    for i in rows:
        higher = (density > density[i]) | ((rank > rank[i]) & (density[i] > 0))
        near = np.flatnonzero(higher & (distance[i] <= F(seeding_distance if dense[i] else outlier_distance)))
        parent[i] = min(near, key=lambda j, i=i: (distance[i, j], -rank[j]), default=-1)
    seed = np.full(len(rows), -1)
    for i in np.argsort(-rank):
        seed[i] = seed[parent[i]] if parent[i] >= 0 else i if dense[i] else -1
    return {
        "density": density,
        "distance": np.where(parent < 0, np.inf, distance[rows, parent]),
        "parent": parent.astype("u4"),
        "role": np.where(parent < 0, 2 * dense, 1),
        "seed": seed,
    }


def components(hits, linked, used, least_seed):
    """Each hit's seed or -1, from a matrix of links."""
    linked, label = linked & used & used[:, None], np.arange(len(used))
    while (label != (lowest := np.where(linked, label, label[:, None]).min(axis=1))).any():
        label = lowest[lowest]
    seed = np.full(len(used), -1)
    for row in np.argsort(hits["energy"], kind="stable"):
        if used[row] and hits["energy"][row] >= least_seed:
            seed[label == label[row]] = row
    return seed


def assert_clusters(hits, seed, clusters, members):
    """The tables are those of the hits grouped by `seed`."""
    seeds = np.unique(seed[seed >= 0])
    energy = np.bincount(seed + 1, hits["energy"], len(seed) + 1)[seeds + 1].astype(F)
    order = np.lexsort((seeds, -energy))
    groups = [np.flatnonzero(seed == row) for row in seeds[order]]
    np.testing.assert_array_equal(clusters["seed_hit"], seeds[order])
    np.testing.assert_array_equal(clusters["energy"], energy[order])
    np.testing.assert_array_equal(members["hit"], np.concatenate([[], *groups]))
    np.testing.assert_array_equal(members["cluster"], np.repeat(np.arange(len(groups)), list(map(len, groups))))
    assert (members["weight"] == 1).all()
    places = np.column_stack([hits[axis] for axis in "xyz"]).astype("f8")
    weights = np.abs(hits["energy"].astype("f8"))
    centres = [
        np.average(places[rows], 0, weights[rows]) if weights[rows].any() else places[row]
        for rows, row in zip(groups, seeds[order], strict=True)
    ]
    x, y, z = np.reshape(centres, (-1, 3)).T
    eta = np.arcsinh(z / np.hypot(x, y).clip(1e-30)).clip(-20, 20)
    expected = {"x": x, "y": y, "z": z, "eta": eta, "phi": np.arctan2(y, x), "et": energy[order] / np.cosh(eta)}
    for name, values in expected.items():
        np.testing.assert_allclose(clusters[name], values, rtol=1e-6, atol=1e-6, err_msg=name)


def read_clusters(path="out.h5", name="clusters"):
    """The clusters and the members of each event."""
    return list(zip(harness.read_events(path, name), harness.read_events(path, name + "_members"), strict=True))
