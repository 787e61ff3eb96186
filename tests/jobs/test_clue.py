"""clue on made-up hits, against brute force."""

import event_files
import h5py
import harness
import hit_reference as reference
import numpy as np
import pytest
from hit_reference import random_hits

KEYS = {"density_radius": 3, "min_density": 6, "seeding_distance": 3, "outlier_distance": 6}


@pytest.fixture
def run_clue(calopipe):
    def call(events, *arguments, job="clue", status=0, **keys):
        harness.write_events("in.h5", events)
        keys = [f"clusters.{key}={value}" for key, value in keys.items()]
        files = ["input.files=in.h5", "output.file=out.h5", "output.sync=false"]
        return calopipe("run", f"calopipe:{job}.ini", *files, *keys, *arguments, status=status)

    return call


@pytest.fixture
def check(run_clue):
    def call(events, **keys):
        run_clue(events, "output.collections=hits clusters", "job.debug=true", **keys)
        results = zip(events, harness.read_events("out.h5", "hits"), reference.read_clusters(), strict=True)
        for hits, shown, tables in results:
            expected = reference.clue(hits, **keys)
            for name in ("density", "distance", "parent", "role"):
                np.testing.assert_array_equal(shown[name], expected[name], err_msg=name)
            reference.assert_clusters(hits, expected["seed"], *tables)

    return call


@pytest.mark.parametrize(
    "keys",
    [
        {"coordinates": "x y"},
        {"coordinates": "x y", "per_layer": True, "use_noise": True},
        {"coordinates": "x y", "per_layer": True, "period": 17},
        {"coordinates": "z x", "period": 50, "density_radius": 1, "seeding_distance": 2.5, "outlier_distance": 7.5},
        {"seeding_distance": 5, "outlier_distance": 13},
        {"per_layer": True, "period": 40, "density_radius": 7, "seeding_distance": 2},
        {"density_radius": 0.5, "min_density": 9, "outlier_distance": 1e9},
        {"density_radius": 0.25, "min_density": 0, "seeding_distance": 0.5},
    ],
    ids=str,
)
def test_the_result_is_that_of_brute_force(check, keys):
    sizes = [(0, 9), (1, 9), (9, 4), (200, 20), (700, 3), (1300, 60)]
    check([random_hits(seed, rows, extent) for seed, (rows, extent) in enumerate(sizes)], **KEYS | keys)


def test_identifiers_break_ties_whatever_the_order_of_rows(check):
    hits = random_hits(1, 600, 30) | {"energy": np.full(600, 4, "f4")}
    hits["id"] = np.random.default_rng(2).permutation(600).astype("u8") << np.uint64(54)
    check([hits, {name: values[::-1] for name, values in hits.items()}], **KEYS, coordinates="x y")
    (first, _), (second, _) = reference.read_clusters()
    assert sorted(first["seed_hit"]) == sorted(599 - second["seed_hit"])


def test_densities_keep_their_precision_at_any_size(check):
    hits = random_hits(3, 400, 40)
    hits["energy"] = np.abs(hits["energy"])
    spiked = hits | {"energy": hits["energy"] * np.where(np.arange(400) % 40, 1, 2**18).astype("f4")}
    scaled = [hits | {"energy": hits["energy"] * np.float32(2.0**power)} for power in (-60, 60)]
    check([spiked, *scaled], **KEYS | {"min_density": 0}, coordinates="x y")


def test_hits_may_lie_anywhere(check):
    hits = random_hits(4, 900, 16)
    hits["x"] += np.resize(np.float32([0, 1e6, -4e6, 3e12, -1e18]), 900)
    check([hits], **KEYS)


def test_many_clusters_of_equal_energy_are_in_order(run_clue):
    random = np.random.default_rng(5)
    x, y = 10 * random.permutation(np.indices((100, 60)).reshape(2, -1), axis=1).astype("f4")
    hits = {"x": x, "y": y, "z": x * 0 + 5, "energy": random.integers(7, 10, 6000).astype("f4")}
    run_clue([hits], **KEYS)
    reference.assert_clusters(hits, np.arange(6000), *reference.read_clusters()[0])


def test_an_event_gives_the_same_bits_in_any_batch_and_on_the_cpu(run_clue):
    random = np.random.default_rng(6)
    events = [random_hits(rows, rows) for rows in (5000, 3, 900, 0, 40)]
    events = [
        hits | {name: hits[name] * random.random(len(hits["x"]), "f4") for name in ("x", "energy")} for hits in events
    ]
    keys = KEYS | {"kernel": "gaussian", "sigma": 2, "outlier_distance": 12, "seeding_distance": 12}
    run_clue(events, "--batch=1", "--backend=cpu", "output.collections=hits clusters", **keys)
    alone = event_files.contents("out.h5")
    run_clue(events, "--batch=5", "output.collections=hits clusters", **keys)
    event_files.assert_same(alone, event_files.contents("out.h5"))


@pytest.mark.parametrize("coordinates", ["eta phi", "phi theta"])
def test_angles_follow_from_the_position_and_phi_closes(run_clue, coordinates):
    phi = np.array([-3.14, 3.14, -0.001, 0.001, 1])
    hits = {"x": 1000 * np.cos(phi), "y": 1000 * np.sin(phi), "z": np.full(5, 500.0), "energy": [50, 40, 30, 20, 10]}
    keys = {"density_radius": "10 mrad", "seeding_distance": "", "outlier_distance": "1 deg", "min_density": 1}
    run_clue([hits], coordinates=coordinates, **keys)
    assert list(reference.read_clusters()[0][0]["energy"]) == [90, 50, 10]
    run_clue([hits], coordinates=coordinates, period=0, **keys)
    assert list(reference.read_clusters()[0][0]["energy"]) == [50, 50, 40, 10]


def test_a_second_clue_links_the_clusters_of_layers(run_clue):
    hits = random_hits(7, 900, 400, layers=6)
    hits["energy"] *= 8
    run_clue([hits], job="clue-layers")
    layers, layer_members = reference.read_clusters(name="layer_clusters")[0]
    expected = reference.clue(hits, 15, 5, 15, 45, per_layer=True)
    reference.assert_clusters(hits, expected["seed"], layers, layer_members)
    np.testing.assert_array_equal(layers["layer"], hits["layer"][layers["seed_hit"]])
    reference.assert_clusters(layers, reference.clue(layers, 30, 100, 60, 120)["seed"], *reference.read_clusters()[0])


CELLS = """
[job]
geometry = geometry.h5
conditions = conditions.h5
[input]
module = hdf5_input
files = in.h5
[cells]
module = unpack
[clusters]
module = clue
coordinates = x y
per_layer = true
use_noise = true
density_radius = 1 cm
min_density = 9
[moments]
module = moments
[output]
module = hdf5_output
file = out.h5
collections = clusters
"""


def test_cells_keep_their_end_caps_apart_and_leave_out_bad_and_masked_ones(run_job):
    harness.write_geometry(
        "geometry.h5", {"x": [100, 110, 120, 130, 100, 110], "y": [0] * 6, "z": [900] * 4 + [-900] * 2}
    )
    harness.write_conditions("conditions.h5", noise=[[1.0, 1, 0, 1, 2, 2]])
    hits = {"id": [5, 4, 3, 2, 1, 0], "energy": [15, 8, 500, 500, 30, 4], "flags": [0, 0, 2, 0, 0, 0]}
    harness.write_events("in.h5", [hits])
    run_job(CELLS)
    clusters, members = reference.read_clusters()[0]
    assert list(clusters["energy"]) == [34, 23] and list(clusters["seed_cell"]) == [1, 5]
    assert list(members["cell"]) == [0, 1, 4, 5] and list(clusters["center_z"]) == [900, -900]


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("x", np.nan, "a position"),
        ("z", -np.inf, "a position"),
        ("energy", np.inf, "an energy"),
        ("noise", -1, "a noise"),
    ],
)
def test_an_unfit_hit_fails_its_event_with_the_first_such_row(run_clue, column, value, words):
    events = [random_hits(1, 50), random_hits(2, 900)]
    events[1][column][[37, 800]] = value
    done = run_clue(events, status=1, **KEYS, coordinates="x y", use_noise=True)
    assert f"row 37 has {words}" in done.stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"coordinates": "theta phi z"}, "needs one unit"),
        ({"coordinates": "eta phi"}, 'found "30 mm", expected a number in rad'),
        ({"coordinates": "x"}, "two or three"),
        ({"coordinates": "x x"}, "twice"),
        ({"coordinates": "x r"}, "another column"),
        ({"seeding_distance": 121}, "at most the outlier_distance"),
        ({"density_radius": 0}, "from 1e-12"),
        ({"period": 240}, "less than half the period"),
        ({"use_noise": True}, "without a unit"),
        ({"kernel": "gaussian"}, "needs the key sigma"),
        ({"rate": 1}, "has no effect"),
    ],
    ids=str,
)
def test_keys_that_make_no_sense_are_refused(run_clue, keys, words):
    assert words in run_clue([random_hits(1, 5)], status=2, **keys).stderr


def test_unscaled_deposits_are_refused(calopipe):
    with h5py.File(harness.write_events("in.h5", [random_hits(1, 5)]), "a") as file:
        file["hits"].attrs["deposits"] = "simulated"
    job = ["run", "calopipe:clue.ini", "input.files=in.h5"]
    assert "sampling_fraction" in calopipe(*job, status=2).stderr
    calopipe(*job, "input.sampling_fraction=0.03")
