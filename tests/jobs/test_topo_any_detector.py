"""The options of the topo-clustering that detectors other than ATLAS need, and sets that outgrow shared memory."""

import numpy as np
import pytest
from harness import SOURCE, barrel, read_events, write_events, write_geometry

GENERIC = SOURCE / "configs" / "generic.ini"
SIDE, LAYERS = 9, 4


def planar(layers=LAYERS):
    """A test-beam stack of 20 mm pads. The middle pad of each layer is on the beam axis."""
    layer, row, column = np.indices((layers, SIDE, SIDE)).reshape(3, -1)
    cells = {"x": 20.0 * (column - 4), "y": 20.0 * (row - 4), "z": 1000.0 + 30 * layer, "sampling": layer}
    links = []
    for out, up, right, kind in [(0, 0, -1, 0), (0, 0, 1, 1), (0, -1, 0, 2), (0, 1, 0, 3), (-1, 0, 0, 5), (1, 0, 0, 6)]:
        to = np.stack([layer + out, row + up, column + right])
        inside = np.all((to >= 0) & (to < [[layers], [SIDE], [SIDE]]), axis=0)
        targets = np.array([SIDE**2, SIDE, 1]) @ to[:, inside]
        links += [(a, b, kind) for a, b in zip(np.flatnonzero(inside), targets, strict=True)]
    return {"cells": cells, "links": links, "samplings": [(f"L{i}", "ECAL") for i in range(layers)]}


def shower(cells, x, y, peak):
    return peak * np.exp(-np.hypot(cells["x"] - x, cells["y"] - y) / 8 - np.abs(cells["z"] - 1030) / 40)


@pytest.fixture
def cluster(calopipe):
    def call(detector, energy, *arguments, status=0):
        write_geometry("geometry.h5", **detector)
        write_events("events.h5", [{"id": np.flatnonzero(energy), "energy": energy[energy != 0]}])
        files = ("job.geometry=geometry.h5", "input.files=events.h5", "output.file=out.h5")
        done = calopipe("run", GENERIC, *files, *arguments, status=status)
        return done.stderr if status else read_events("out.h5", "clusters")[0]

    return call


def test_a_shower_on_the_beam_axis_is_finite_and_comes_first_by_energy(cluster):
    detector = planar()
    energy = shower(detector["cells"], 0, 0, 9000) + shower(detector["cells"], 60, 60, 2000)
    found = cluster(detector, energy)
    assert all(np.isfinite(column).all() for column in found.values())
    assert np.allclose(np.stack([found["x"], found["y"]], axis=1), [[0, 0], [60, 60]], atol=1)
    assert found["energy"][0] > found["energy"][1] and found["et"][0] < found["et"][1]
    assert "significance" not in found


@pytest.mark.parametrize("slope", [0, 2])
def test_showers_are_split_sideways_but_not_along_their_depth(cluster, slope):
    detector = planar(30)
    cells, depth = detector["cells"], detector["cells"]["sampling"]
    chance = np.random.default_rng(1).lognormal(0, 0.4, (2, 30))[:, depth]
    showers = [
        peak * luck * np.exp(-np.hypot(cells["x"] + 37 - slope * depth, cells["y"] - y) / 12 - ((depth - top) / 9) ** 2)
        for peak, y, top, luck in zip((9000, 3000), (-40, 40), (12, 16), chance, strict=True)
    ]
    assert len(cluster(detector, sum(showers), "clusters.ridge_fraction=0")["energy"]) > 5
    halves = [(sum(showers) * (1 + side * np.sign(cells["y"])) / 2).sum() for side in (-1, 1)]
    assert cluster(detector, sum(showers))["energy"].tolist() == pytest.approx(halves, rel=0.03)


def test_the_reasons_are_columns_on_request(cluster):
    detector = planar()
    energy = shower(detector["cells"], -40, 0, 9000) + shower(detector["cells"], 40, 0, 5000)
    energy[[0, 80]] = 15, 60  # in the corners: one too weak to seed, and a cluster of its own
    energy[energy < 3] = 0
    keys = ("output.collections=cells grown clusters", "grown.thresholds=noise", "grown.fixed_noise=10")
    assert "parent" not in cluster(detector, energy, *keys)
    assert "topo_role" not in read_events("out.h5", "cells")[0]
    found = cluster(detector, energy, *keys, "grown.explain=true", "clusters.explain=true")
    cells, grown, members = (read_events("out.h5", name)[0] for name in ("cells", "grown_members", "clusters_members"))
    significance = cells["energy"] / np.float32(10)
    assert cells["significance"].tolist() == significance.tolist()
    role = np.isin(cells["cell"], grown["cell"]) * (1 + (significance > 2) + (significance > 4))
    assert cells["topo_role"].tolist() == role.tolist() and set(role) == {0, 1, 2, 3}
    assert cells["cell"][cells["maximum"] == 1].tolist() == [SIDE**2 + 38, SIDE**2 + 42]
    assert cells["shares"].tolist() == np.bincount(members["cell"], minlength=len(energy))[cells["cell"]].tolist()
    assert cells["shares"].max() == 2
    assert found["parent"].tolist() == [0, 0, 1]


def test_the_energy_cut_is_strict(cluster):
    energy = np.zeros(LAYERS * SIDE**2)
    energy[[0, 40, 80]] = 100, 101, 50
    assert cluster(planar(), energy)["energy"].tolist() == [101, 100]
    assert cluster(planar(), energy, "grown.energy_cut=0.1 GeV")["seed_cell"].tolist() == [40]


def test_noise_from_the_job_goes_by_sampling(cluster):
    energy = np.zeros(LAYERS * SIDE**2)
    energy[[0, 80, SIDE**2 + 40, 2 * SIDE**2 + 4]] = 41, 40, 41, 500
    keys = ("grown.thresholds=noise", "grown.samplings=L1 L0", "grown.fixed_noise=20 10")
    assert cluster(planar(), energy, *keys)["seed_cell"].tolist() == [0]


@pytest.mark.parametrize("key", ["moments.shower_direction=0 0 2", "moments.shower_origin=60 60 -500"])
def test_the_axis_follows_the_beam(cluster, key):
    detector = planar()
    cells = detector["cells"]
    cells["dz"] = np.full(len(cells["z"]), 10)
    energy = np.where((cells["x"] == 60) & (cells["y"] == 60), 100.0, 0)
    assert cluster(detector, energy)["second_r"][0] > 5
    found = cluster(detector, energy, key, "moments.endcap_front_samplings=L0")
    assert found["second_r"][0] == pytest.approx(0, abs=1e-6)
    assert found["second_lambda"][0] == pytest.approx(np.var([0, 30, 60, 90]))
    assert found["center_lambda"][0] == pytest.approx(50)


def test_extra_columns(cluster):
    detector = planar()
    cells = detector["cells"]
    energy = shower(cells, 27, -12, 9000).round()
    energy[energy < 11] = 0
    found = cluster(detector, energy, "moments.extra=all", "moments.moments=none")
    assert "second_r" not in found
    assert np.allclose(found["energy_sampling"], [np.bincount(cells["sampling"], energy)])
    weight = np.maximum(4.2 + np.log(np.maximum(energy, 1e-9) / energy.sum()), 0)
    x, y, z = (np.average(cells[axis], weights=weight) for axis in "xyz")
    expected = {"log_x": x, "log_y": y, "log_z": z, "log_phi": np.arctan2(y, x)}
    expected |= {"log_eta": np.arcsinh(z / np.hypot(x, y)), "x": np.average(cells["x"], weights=energy)}
    assert {name: found[name][0] for name in expected} == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("moments.moments=secnd_r", '"second_r"'),
        ("moments.moments=significance", "noise"),
        ("moments.shower_origin=1 2", "three numbers"),
        ("grown.thresholds=noise", "thresholds = energy"),
    ],
)
def test_a_wrong_option_is_refused(cluster, key, message):
    assert message in cluster(planar(), np.ones(LAYERS * SIDE**2), key, status=2)


def test_more_samplings_than_one_pass_tallies(cluster):
    detector = barrel(3, 8, 70)
    energy = np.zeros(70 * 24)
    energy[np.arange(70) * 24 + 12] = 60.0 + np.arange(70)
    found = cluster(detector, energy, "moments.extra=energy_sampling")
    assert found["ncell_sampling"].tolist() == [[1] * 70]
    assert found["energy_sampling"].tolist() == [list(range(60, 130))]
    assert (found["isolation"][0], found["eng_frac_core"][0]) == (1, 1)


@pytest.mark.parametrize(("far_energy", "seeds"), [(900, [4000]), (700, [0])])
def test_a_candidate_sees_a_rival_behind_thousands_of_empty_cells(cluster, far_energy, seeds):
    """Cells 0 and 4000 are both candidates. Each is dropped if the other is higher, and then splits nothing off."""
    cells = {"x": 1000.0 + np.arange(4001), "y": np.zeros(4001), "z": np.zeros(4001)}
    fan = range(2, 3999)
    links = [(0, i, 6) for i in fan] + [(i, 0, 5) for i in fan] + [(3998, 4000, 6), (4000, 3998, 5)]
    links += [(0, 1, 0), (1, 0, 1), (1, 3999, 0), (3999, 1, 1), (3999, 4000, 0), (4000, 3999, 1)]
    energy = np.zeros(4001)
    energy[[0, 1, 3999, 4000]] = 800, 20, 20, far_energy
    keys = ("clusters.primary_samplings=none", "clusters.secondary_samplings=all", "clusters.min_neighbours=1")
    assert cluster({"cells": cells, "links": links}, energy, *keys)["seed_cell"].tolist() == seeds
