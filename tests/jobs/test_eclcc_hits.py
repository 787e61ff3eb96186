"""eclcc on hits that are linked by their positions, against brute force."""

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
[output]
module = hdf5_output
file = out.h5
collections = clusters
sync = false
"""

EVENTS = [reference.random_hits(rows, rows, extent) for rows, extent in [(1, 5), (60, 9), (700, 12), (1200, 50)]]


def within(hits, window, coordinates, period=0):
    steps = reference.steps(hits, coordinates, period)
    return np.all([step <= width for step, width in zip(steps, window, strict=True)], axis=0)


@pytest.mark.parametrize(
    ("keys", "links"),
    [
        ({"distance": 2.5}, lambda hits: reference.distances(hits) <= 2.5),
        (
            {"distance": "0.2 cm", "coordinates": "x y", "per_layer": True, "period": 21},
            lambda hits: reference.distances(hits, "x y", 21, per_layer=True) <= 2,
        ),
        ({"window": 2}, lambda hits: within(hits, [2, 2, 2], "x y z")),
        ({"window": "0.1 0 0.9 cm"}, lambda hits: within(hits, [1, 0, 9], "x y z")),
        (
            {"window": "1 mm 2 mm 1000", "coordinates": "x y layer", "period": 30},
            lambda hits: within(hits, [1, 2, 1000], "x y layer", 30),
        ),
    ],
)
@pytest.mark.parametrize(("threshold", "seed_threshold"), [(-5, 0), (2, 8)])
def test_clusters_are_the_components(run_job, keys, links, threshold, seed_threshold):
    harness.write_events("in.h5", EVENTS)
    keys = keys | {"threshold": threshold, "seed_threshold": seed_threshold}
    run_job(JOB, *(f"clusters.{key}={value}" for key, value in keys.items()))
    for hits, tables in zip(EVENTS, reference.read_clusters(), strict=True):
        seed = reference.components(hits, links(hits), hits["energy"] >= threshold, seed_threshold or -np.inf)
        reference.assert_clusters(hits, seed, *tables)


def test_the_noise_cuts_hits_of_both_signs(run_job):
    hits = {"x": [0.0, 1, 2, 3], "y": [9.0] * 4, "z": [9.0] * 4, "energy": [9, -5, 5, 7], "noise": [1.0, 2, 3, 3]}
    harness.write_events("in.h5", [hits])
    run_job(JOB, "clusters.distance=1", "clusters.noise_threshold=2", "clusters.both_signs=true")
    assert list(reference.read_clusters()[0][0]["energy"]) == [7, 4]


def test_a_window_follows_the_order_of_the_coordinates(run_job):
    hits = {"phi": [3.1, -3.1, 3.1], "eta": [0, 0, 0.05], "energy": [1, 2, 4]} | dict.fromkeys("xyz", np.ones(3))
    harness.write_events("in.h5", [hits])
    run_job(JOB, "clusters.coordinates=phi eta", "clusters.window=0.1 0.01")
    assert list(reference.read_clusters()[0][0]["energy"]) == [4, 3]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ([], "such as distance"),
        (["distance=1", "window=1"], "one of them"),
        (["window=1 2"], "one number or 3"),
        (["window=1 rad"], "one number or 3"),
        (["window=1", "coordinates=z phi"], "one unit"),
        (["distance=1", "topo_neighbours=phi"], "has no effect"),
        (["seed_threshold=5"], "has no effect"),
    ],
)
def test_keys_that_make_no_sense_are_refused(run_job, keys, words):
    harness.write_events("in.h5", EVENTS[:1])
    assert words in run_job(JOB, *("clusters." + key for key in keys), status=2).stderr


CLUSTERERS = [["distance=1"], ["module=clue", "density_radius=1", "min_density=1"]]


@pytest.mark.parametrize("keys", CLUSTERERS)
def test_bad_hits_are_left_out_unless_they_were_recovered(run_job, keys):
    hits = {"x": [0.0, 1, 2, 3, 9], "y": [9.0] * 5, "z": [9.0] * 5, "energy": [1, 2, 4, 8, 16]}
    harness.write_events("in.h5", [hits | {"flags": [1, 2, 6, 0, 3]}, hits | {"flags": [2] * 5}])
    run_job(JOB, *("clusters." + key for key in keys))
    assert [list(clusters["energy"]) for clusters, _ in reference.read_clusters()] == [[12, 1], []]


@pytest.mark.parametrize("keys", CLUSTERERS)
def test_a_selection_keeps_coordinates_of_any_type(run_job, keys):
    hits = dict.fromkeys("xyz", np.ones(4)) | {"energy": [64, 1, 2, 4], "u": [0.0, -7.5, -7, -7], "layer": [0, 1, 1, 3]}
    harness.write_events("in.h5", [hits | {"v": np.array([0, 300, 300, 400], "u2")}])
    job = JOB.replace("[clusters]", "[soft]\nmodule = select\ncollection = hits\ncuts = energy < 9\n[clusters]")
    for coordinates in "u layer", "v u":
        run_job(job, f"clusters.coordinates={coordinates}", *("clusters." + key for key in keys))
        assert list(reference.read_clusters()[0][0]["energy"]) == [4, 3]
