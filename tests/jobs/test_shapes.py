"""shapes against NumPy."""

import harness
import hit_reference as reference
import numpy as np
import pytest

JOB = """
[job]
debug = true
[input]
module = hdf5_input
files = in.h5
[clusters]
module = eclcc
distance = 100
threshold = -1000
[shapes]
module = shapes
[output]
module = hdf5_output
file = out.h5
collections = clusters
sync = false
"""


def showers(sizes):
    """Long, flat blobs in random directions, a metre apart."""
    random = np.random.default_rng(1)
    places = [
        random.normal(0, [20, 6, 2], (size, 3)) @ np.linalg.qr(random.normal(size=(3, 3)))[0] + [1500, 1000 * k, -800]
        for k, size in enumerate(sizes)
    ]
    rows = sum(sizes)
    return dict(zip("xyz", np.concatenate(places).astype("f4").T, strict=True)) | {
        "energy": (random.exponential(5, rows) ** 2 - 0.5).astype("f4"),
        "layer": random.integers(-20, 40, rows),
        "time": np.where(np.arange(rows) % 7 == 3, np.nan, random.normal(9, 1, rows)).astype("f4"),
    }


def expected_shape(hits, offset, radius):
    places = np.column_stack([hits[axis] for axis in "xyz"]).astype("f8")
    weights, timed = hits["energy"].clip(0).astype("f8"), np.isfinite(hits["time"])
    centre, leader = np.average(places, 0, weights), places[weights.argmax()]
    values, vectors = np.linalg.eigh(np.cov(places.T, aweights=weights, ddof=0))
    logs = (offset + np.log(weights.clip(1e-300) / weights.sum())).clip(0)
    logs *= np.linalg.norm(places - leader, axis=1) <= (radius or np.inf)
    time = np.average(hits["time"][timed], 0, weights[timed] ** 2)
    triples = {
        "center": centre,
        "log": np.average(places, 0, logs) if logs.any() else leader if radius else centre,
        "axis": vectors[:, 2] * np.sign(vectors[:, 2] @ centre),
    }
    return {f"{name}_{axis}": triple[k] for name, triple in triples.items() for k, axis in enumerate("xyz")} | {
        "n_hits": len(weights),
        "length": values[2] ** 0.5,
        "width": values[:2].sum() ** 0.5,
        "thickness": values[0] ** 0.5,
        "first_layer": hits["layer"].min(),
        "last_layer": hits["layer"].max(),
        "time": time,
        "second_time": np.average((hits["time"][timed] - time) ** 2, 0, weights[timed] ** 2),
    }


@pytest.mark.parametrize(("offset", "radius"), [(4.2, 0), (2.9, 0), (2.9, 13)])
def test_the_shapes_are_those_of_numpy(run_job, offset, radius):
    hits = showers([9, 31, 200, 2500])
    harness.write_events("in.h5", [hits])
    run_job(JOB, f"shapes.log_weight_offset={offset}", f"shapes.log_radius={radius}")
    clusters, members = reference.read_clusters()[0]
    assert len(clusters["energy"]) == 4
    for row in range(4):
        own = {name: values[members["hit"][members["cluster"] == row]] for name, values in hits.items()}
        for name, value in expected_shape(own, offset, radius).items():
            assert clusters[name][row] == pytest.approx(value, rel=1e-6, abs=1e-6), name


def test_a_cluster_without_spread_or_energy_points_away_from_the_origin(run_job):
    hits = {"x": [300.0, 0, 0, 0], "y": [400.0, 0, 900, 910], "z": [0.0] * 4, "energy": [5, 1, -1, -2]}
    harness.write_events("in.h5", [hits, {name: np.zeros(0) for name in hits}])
    run_job(JOB)
    clusters, _ = reference.read_clusters()[0]
    axes = np.column_stack([clusters["axis_" + axis] for axis in "xyz"])
    np.testing.assert_allclose(axes, [[0.6, 0.8, 0], [0, 0, 1], [0, 1, 0]], atol=1e-7)
    assert list(clusters["center_y"]) == list(clusters["log_y"]) == [400, 0, 900]
    assert not clusters["length"].any() and not clusters["width"].any()
    assert "time" not in clusters and "first_layer" not in clusters
