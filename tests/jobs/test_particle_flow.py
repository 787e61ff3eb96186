"""pf_seeds, eclcc, pf_cluster and pf_join as one chain: against the reference, on hard cases, and on CMS's events."""

import subprocess
import sys

import harness
import numpy as np
import pytest
from pf_reference import Detector, ParticleFlow, direction, wrap

ROWS, COLUMNS, LAYERS = 24, 48, 3
LAYER = ROWS * COLUMNS

# The cells are about 200 mm wide.
SEEDS = {"hit_threshold": [50, 75, 50], "seed_threshold": [200, 250, 200], "seed_et_threshold": [0, 0, 180]}
SEEDS |= {"seed_neighbours": "corners"}
SHARED = {"depth": [1, 2, 4], "position_threshold": [50, 75, 40]}
FIT = {"position_neighbours": "corners", "energy_scale": [50, 75, 50], "shower_sigma": 130, "min_fraction": 1e-7}
FIT |= {"stopping_tolerance": 0, "max_iterations": 4, "depth_correction": False}
CORRECTION = {"shower_t0": [7, 3, 5], "preshower_t0": 1, "preshower_eta_min": 0.5, "preshower_eta_max": 0.8}
CORRECTION |= {"radiation_length": 9, "log_weight_offset": 4.2}
JOIN = {"n_sigma_eta": 2, "n_sigma_phi": 1.5, "min_width": 0.1}
DEFAULTS = SEEDS | SHARED | FIT | CORRECTION | JOIN | {"topo_neighbours": "corners"}


def job(parameters):
    def section(name, module, keys, *more):
        values = {key: " ".join(map(str, np.atleast_1d(parameters[key]))) for key in keys}
        return [f"[{name}]", f"module = {module}", *more, *(f"{key} = {text}" for key, text in values.items())]

    layers = "samplings = EM1 EM2 EM3"
    lines = ["[job]", "geometry = geometry.h5", *section("input", "hdf5_input", [], "files = events.h5")]
    lines += section("cells", "unpack", []) + section("kept", "pf_seeds", SEEDS, layers)
    lines += section("topo", "eclcc", ["topo_neighbours"], "product = labels")
    fit = SHARED | FIT | (CORRECTION if parameters["depth_correction"] else {})
    lines += section("fitted", "pf_cluster", fit, layers) + section("joined", "pf_join", SHARED | JOIN, layers)
    return "\n".join(lines + section("output", "hdf5_output", [], "file = out.h5", "collections = fitted joined"))


@pytest.fixture
def detector(request):
    """With the parameter "irregular", many links are one-way or there twice, and one cell has 40 more."""
    barrel = harness.barrel(ROWS, COLUMNS, LAYERS)
    if getattr(request, "param", "") == "irregular":
        links = barrel["links"][np.random.default_rng(0).random(len(barrel["links"])) < 0.8]
        twice = links[links[:, 2] == 2] + [0, 0, 1]
        barrel["links"] = np.concatenate([links, twice, [(100, cell, 4) for cell in range(200, 240)]])
    axes = np.stack([barrel["cells"]["x"], barrel["cells"]["y"], barrel["cells"]["z"] + 300])
    barrel["cells"] |= dict(zip(["axis_x", "axis_y", "axis_z"], axes / np.linalg.norm(axes, axis=0), strict=True))
    return Detector(harness.write_geometry("geometry.h5", **barrel))


def at(row, column, layer=0):
    return layer * LAYER + row * COLUMNS + column % COLUMNS


def write_hits(events):
    harness.write_events("events.h5", [{"id": list(hits), "energy": list(hits.values())} for hits in events])


def compare(found, members, expected):
    assert found["seed_cell"].tolist() == [cluster["seed_cell"] for cluster in expected]
    assert (np.diff(members["cluster"].astype("i8") * 2**32 + members["cell"]) > 0).all()
    for row, cluster in enumerate(expected):
        eta, phi = direction(cluster["position"])
        values = {key: cluster[key] for key in ("energy", "depth", "topo_cell") if key in found}
        values["et"] = cluster["energy"] / np.cosh(eta)
        assert {key: found[key][row] for key in values} == pytest.approx(values, rel=2e-5)
        assert [found[axis][row] for axis in "xyz"] == pytest.approx(cluster["position"], abs=0.01)
        assert abs(found["eta"][row] - eta) < 1e-5 and abs(wrap(found["phi"][row] - phi)) < 1e-5
        own = members["cluster"] == row
        weights = dict(zip(members["cell"][own].tolist(), members["weight"][own].tolist(), strict=True))
        assert weights == pytest.approx(cluster["members"], rel=1e-3)


@pytest.fixture
def check(run_job, detector):
    """check(events, **parameters) runs the chain, compares it with the reference, and gives the written clusters."""

    def call(events, **changes):
        events = [{int(cell): float(np.float32(e)) for cell, e in hits.items()} for hits in events]
        write_hits(events)
        run_job(job(DEFAULTS | changes))
        written = [
            harness.read_events("out.h5", name) for name in ("fitted", "fitted_members", "joined", "joined_members")
        ]
        for hits, *tables in zip(events, *written, strict=True):
            reference = ParticleFlow(detector, DEFAULTS | changes, hits)
            clusters = reference.clusters()
            compare(*tables[:2], clusters)
            compare(*tables[2:], reference.join(clusters))
        return written[0], written[2]

    return call


def random_hits(random, occupancy, cells=LAYERS * LAYER):
    chosen = np.flatnonzero(random.random(cells) < occupancy)
    return dict(zip(chosen, 30 + 120 * random.pareto(2, len(chosen)), strict=True))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"depth_correction": True, "stopping_tolerance": 1e-4, "max_iterations": 50},
        {"seed_neighbours": "sides", "position_neighbours": "sides", "shower_sigma": 60, "max_iterations": 1},
        {"topo_neighbours": "sides", "min_fraction": 0.05, "depth_correction": True, "log_weight_offset": 0.5},
    ],
)
def test_random_events(check, changes):
    random = np.random.default_rng(1)
    fitted, joined = check([{}, random_hits(random, 0.25), {7: 60}, random_hits(random, 0.8, 500), {}], **changes)
    assert len(fitted[1]["energy"]) > len(joined[1]["energy"]) > 20


@pytest.mark.parametrize("detector", ["irregular"], indirect=True)
def test_irregular_links(check):
    fitted, _ = check([random_hits(np.random.default_rng(5), 0.7, 500) | {100: 1e5}])
    assert 100 in fitted[0]["seed_cell"]


def strip(seeds, hits):
    """One component: the first cells of the first layer, with seeds at every third of them."""
    peaks = {3 * k + 2 * COLUMNS * (3 * k // COLUMNS): 900 + k for k in range(seeds)}
    return {cell: 60 + cell % 7 for cell in range(hits)} | peaks


def test_sizes_around_each_limit_of_the_kernels(check):
    sizes = [(1, 7), (1, 8), (1, 9), (1, 64), (1, 65), (2, 128), (2, 129), (8, 30), (9, 30), (3, 256), (3, 257)]
    sizes += [(32, 300), (33, 300), (2, 9), (4, 9)]
    fitted, _ = check([strip(*size) for size in sizes], depth_correction=True)
    assert [len(event["energy"]) for event in fitted] == [seeds for seeds, _ in sizes]


def test_one_component_of_all_cells(check):
    fitted, _ = check([dict(enumerate(np.random.default_rng(2).uniform(200, 900, LAYER)))], max_iterations=2)
    assert len(fitted[0]["energy"]) > 100 and not fitted[0]["topo_cell"].any()


def test_a_snake_loses_the_hits_far_from_its_seed(check):
    snake = {at(row, column): 100 for row in range(0, ROWS, 2) for column in range(COLUMNS - 2)}
    snake |= {at(row, 0 if row % 4 == 1 else COLUMNS - 3): 100 for row in range(1, ROWS - 1, 2)}
    fitted, _ = check([snake | {at(10, 20): 5000}])
    assert 5000 < fitted[0]["energy"][0] < sum(snake.values()) / 2


def test_every_hit_a_seed(check):
    board = {at(row, column): 300 + row for row in range(ROWS) for column in range(row % 2, COLUMNS, 2)}
    fitted, _ = check([board], seed_neighbours="sides")
    assert fitted[0]["energy"].tolist() == list(board.values())


def test_thresholds_and_equal_energies(check):
    below = np.nextafter(np.float32([200, 50]), np.float32(0))
    events = [{at(5, 5): 200, at(5, 6): 50, at(5, 4): below[1]}, {at(5, 5): below[0]}]
    events += [{at(5, column): 300 for column in (5, 6, 7)}, {at(5, 5): 300, at(5, 6): 300, at(5, 4): 400}]
    fitted, _ = check(events)
    assert [event["seed_cell"].tolist() for event in fitted] == [[at(5, 5)], [], [at(5, 5)], [at(5, 4), at(5, 6)]]
    assert fitted[0]["energy"][0] == 250


def test_a_fit_in_which_only_seeds_have_weight_stops_at_once(check):
    events, heavy = [{at(5, 5): 900, at(5, 6): 150, at(5, 7): 300}], {"position_threshold": 200}
    free, once = (check(events, **heavy, max_iterations=limit)[0][0] for limit in (50, 1))
    assert free["energy"].tolist() == once["energy"].tolist()


def test_clusters_without_weights_stand_at_their_seeds(check, detector):
    _, joined = check([{at(5, 5): 300, at(5, 6): 100, at(5, 5, 1): 400}], position_threshold=400)
    assert [joined[0][axis][0] for axis in "xyz"] == detector.position[at(5, 5, 1)].tolist()
    assert joined[0]["depth"].tolist() == [2]


def test_ties_in_joining(check):
    """Rows 11 and 12 mirror each other about eta = 0, so the deep cluster is equally far from both of the others."""
    deep = {at(11, 5, 1): 300, at(12, 5, 1): 300}
    events = [deep | {at(10, 5): 500, at(13, 5): high} for high in (500, 600)] + [{at(5, 5): 300, at(5, 5, 1): 300}]
    _, joined = check(events)
    assert [event["energy"].tolist() for event in joined] == [[1100, 500], [500, 1200], [600]]
    assert joined[2]["seed_cell"].tolist() == [at(5, 5)]


def test_joining_across_the_seam_in_phi(check):
    events = [{at(5, column): 500, at(5, column + step, 1): 300} for column in range(COLUMNS) for step in (-1, 1)]
    _, joined = check(events)
    assert all(event["energy"].tolist() == [800] for event in joined)


def test_a_shower_is_the_same_in_every_phi_column(check):
    shower = {(5, 0, 0): 900, (5, 1, 0): 150, (5, 2, 0): 400, (6, 1, 0): 90, (5, 1, 1): 300}
    events = [{at(r, c + turn, layer): e for (r, c, layer), e in shower.items()} for turn in range(COLUMNS)]
    _, joined = check(events, depth_correction=True)
    for event in joined:
        assert sorted(event["energy"]) == pytest.approx(sorted(joined[0]["energy"]), rel=1e-5)


def test_a_further_cut_in_eclcc_is_respected(run_job, detector):
    write_hits([{3: 60, at(5, 5): 900, at(5, 6): 60, at(5, 4): 100}])
    run_job(job(DEFAULTS), "topo.threshold=100")
    assert harness.read_events("out.h5", "fitted")[0]["energy"].tolist() == [1000]


@pytest.mark.parametrize(
    "settings, status, message",
    [
        (["kept.hit_threshold=1 2"], 2, "found 2 values"),
        (["kept.hit_threshold=0"], 2, "hit_threshold"),
        (["fitted.depth_correction=on", "fitted.preshower_eta_min=3"], 2, "at most preshower_eta_max"),
        (["topo.cells=cells"], 1, "cell 3 "),
        (["fitted.samplings=EM2 EM3 HAD"], 2, "HAD"),
        (["joined.samplings=EM2", "joined.depth=1", "joined.position_threshold=1"], 1, "sampling is not in"),
    ],
)
def test_wrong_settings_are_named(run_job, detector, settings, status, message):
    write_hits([{3: 10, 9: 900}])
    assert message in run_job(job(DEFAULTS), "fitted.hits=kept", *settings, status=status).stderr


def test_the_depth_correction_needs_axes(run_job):
    harness.write_geometry("geometry.h5", **harness.barrel(layers=3))
    write_hits([{}])
    assert "axis_x" in run_job(job(DEFAULTS), "fitted.depth_correction=yes", status=2).stderr


def test_an_energy_beyond_floats_is_an_error(run_job, detector):
    write_hits([{9: 3e38, 10: 2e38}])
    assert "seeded at cell 9 " in run_job(job(DEFAULTS), status=1).stderr


def test_moments_take_overlapping_clusters(run_job, detector):
    write_hits([random_hits(np.random.default_rng(3), 0.6, 500)])
    harness.write_conditions("conditions.h5", noise=np.full((1, LAYERS * LAYER), 20.0))
    moments = "[moments]\nmodule = moments\nclusters = fitted\n[output]"
    run_job(job(DEFAULTS).replace("[output]", moments), "job.conditions=conditions.h5")
    clusters, members = (harness.read_events("out.h5", name)[0] for name in ("fitted", "fitted_members"))
    hits = harness.read_events("events.h5", "hits")[0]
    deposits = members["weight"] * hits["energy"][np.searchsorted(hits["id"], members["cell"])]
    assert np.bincount(members["cell"]).max() > 2
    expected = np.bincount(members["cluster"], deposits * detector.position[members["cell"], 0]) / clusters["energy"]
    np.testing.assert_allclose(clusters["center_x"], expected, atol=0.01)


def test_bits_do_not_depend_on_batches_row_order_or_back_end(run_job, calopipe, detector, reference):
    random = np.random.default_rng(4)
    events = [random_hits(random, occupancy) for occupancy in (0.05, 0.6, 0, 0.3, 0.4, *[0.01] * 12)]
    text = job(DEFAULTS | {"depth_correction": True, "stopping_tolerance": 1e-8, "max_iterations": 20})
    write_hits(events)
    run_job(text, "output.file=first.h5", "--batch", len(events))
    write_hits([dict(reversed(hits.items())) for hits in events])
    run_job(text, "--batch", 1, "--backend", reference)
    calopipe("diff", "first.h5", "out.h5")


def run_config(calopipe, shared, config, events, *more):
    data = shared / "data" / "cms"
    files = f"job.geometry={data / 'geometry.h5'}", f"input.files={data / events}", "output.file=out.h5"
    calopipe("run", f"calopipe:{config}", *files, *more)


@pytest.mark.slow
@pytest.mark.parametrize("events", ["recorded.h5", "simulated-busy.h5"])
def test_cms_events(calopipe, shared, events):
    run_config(calopipe, shared, "cms-pf.ini", events)
    expected = shared / "data" / "cms" / "expected" / events
    subprocess.run([sys.executable, shared / "tools" / "compare_pf.py", expected, "out.h5"], check=True)
    run_config(calopipe, shared, "cms-pf.ini", events, "output.file=cpu.h5", "--backend", "cpu", "--batch", 3)
    calopipe("diff", "cpu.h5", "out.h5")


@pytest.mark.slow
def test_topological_clusters_in_cms(calopipe, shared):
    """Both algorithms must find the most energetic shower in the crystals, if there is a clear one."""
    run_config(calopipe, shared, "cms-topo.ini", "recorded.h5")
    expected = harness.read_events(shared / "data" / "cms" / "expected" / "recorded.h5", "ecal_clusters")
    ratios = [
        found["energy"][found["eng_frac_em"] > 0.5].max() / flow["energy"].max()
        for found, flow in zip(harness.read_events("out.h5", "clusters"), expected, strict=True)
        if flow["energy"].max(initial=0) > 20000
    ]
    assert len(ratios) > 10 and np.median(ratios) == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_the_demo_job_finds_a_photon(calopipe):
    gun = "input.jets=0", "input.pileup=0", "input.gun=photon", "input.gun_energy=50 GeV", "input.events=2"
    calopipe("run", "calopipe:demo-pf.ini", *gun, "output.file=out.h5")
    for event in harness.read_events("out.h5", "em_joined"):
        assert event["energy"].max() == pytest.approx(50000, rel=0.2)
