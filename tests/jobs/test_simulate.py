"""The source `simulate`."""

import math

import harness
import numpy as np
import pytest

JOB = """
    [job]
    geometry = g.h5
    conditions = c.h5
    [input]
    module = simulate
    [output]
    module = hdf5_output
    file = out.h5
    collections = hits particles
"""
CELLS = 8 * 16 * 32
NOISE = np.linspace(5, 15, CELLS)
EXACT = {"em_stochastic": 0, "hadron_stochastic": 0, "constant": 0, "readout": "deposits"}


@pytest.fixture
def simulate(run_job):
    """Runs in a barrel of eight layers of 100 mm, and gives the hits and the particles."""
    harness.write_geometry("g.h5", **harness.barrel(16, 32, 8))
    harness.write_conditions("c.h5", noise=[NOISE])

    def call(*arguments, **keys):
        run_job(JOB, *arguments, *(f"input.{key}={value}" for key, value in keys.items()))
        return harness.read_events("out.h5", "hits"), harness.read_events("out.h5", "particles")

    return call


def totals(hits):
    return np.array([event["energy"].sum(dtype="f8") for event in hits])


@pytest.mark.parametrize("readout", ["full", "zero_suppressed", "deposits"])
def test_an_event_depends_on_its_seed_and_number_alone(simulate, readout):
    keys = {"readout": readout, "jets": 1, "pileup": 20, "gun": "pion"}
    whole = simulate("--batch", 4, "--threads", 2, events=7, **keys)
    part = simulate("--batch", 1, "--skip", 1, events=3, first_event=5, run=9, **keys)
    np.testing.assert_equal([table[5:] for table in whole], list(part))
    assert len(set(totals(whole[0])) | set(totals(simulate(events=7, seed=2, **keys)[0]))) == 14


def test_noise_has_each_cells_width(simulate):
    hits, particles = simulate(events=50)
    pulls = np.array([event["energy"] for event in hits]) / NOISE
    assert "id" not in hits[0] and not particles[0]["pdg"].size
    assert abs(pulls.mean()) < 0.01 and pulls.std() == pytest.approx(1, abs=0.01)
    assert abs((pulls[1:] * pulls[:-1]).mean()) < 0.01


@pytest.mark.parametrize("threshold", [0, 1, 3])
def test_zero_suppressed_noise_is_the_tail_of_a_gaussian(simulate, threshold):
    hits, _ = simulate(events=200, readout="zero_suppressed", noise_threshold=threshold)
    pulls = np.concatenate([event["energy"] / NOISE[event["id"]] for event in hits])
    assert all(len(set(event["id"])) == len(event["id"]) for event in hits[:5])
    assert np.abs(pulls).min() > threshold - 1e-5
    for cut in (threshold, threshold + 0.5):
        expected = 200 * CELLS * math.erfc(cut / math.sqrt(2)) / 2
        assert [(pulls > cut).sum(), (pulls < -cut).sum()] == pytest.approx([expected] * 2, abs=4 * math.sqrt(expected))


def test_the_readouts_agree_on_the_cells_with_deposits(simulate):
    keys = {"events": 1, "jets": 2, "pileup": 30}
    [deposits], [quiet] = simulate(readout="deposits", **keys)[0], simulate(noise=False, **keys)[0]
    [full], [suppressed] = simulate(**keys)[0], simulate(readout="zero_suppressed", **keys)[0]
    assert np.array_equal(np.bincount(deposits["id"].astype(int), deposits["energy"], CELLS), quiet["energy"])
    passing = {cell: full["energy"][cell] for cell in deposits["id"] if abs(full["energy"][cell]) > 2 * NOISE[cell]}
    found = dict(zip(suppressed["id"], suppressed["energy"], strict=True))
    assert len(passing) > 50 and passing == {cell: found[cell] for cell in deposits["id"] if cell in found}


def test_a_contained_shower_has_the_particles_energy_and_direction(simulate):
    keys = {"gun": "photon", "gun_energy": "10 GeV 100 GeV", "eta": "-0.5 0.5", "radiation_length": 8}
    cells = harness.barrel(16, 32, 8)["cells"]
    position = np.stack([cells[axis] for axis in "xyz"], axis=1)
    for hits, true in zip(*simulate(events=40, **keys, **EXACT), strict=True):
        momentum = np.concatenate([true["px"], true["py"], true["pz"]])
        centre = hits["energy"] @ position[hits["id"]]
        assert true["pdg"] == [22] and 10_000 <= true["energy"] <= 100_000 and abs(true["eta"]) <= 0.5
        assert hits["energy"].sum() == pytest.approx(true["energy"][0], rel=1e-4)
        assert np.linalg.norm(momentum) == pytest.approx(true["energy"][0], rel=1e-5)
        assert np.arctan2(momentum[1], momentum[0]) == pytest.approx(true["phi"][0], abs=1e-5)
        assert np.linalg.norm(centre / np.linalg.norm(centre) - momentum / true["energy"]) < 0.12


def test_resolution_and_sampling_fractions_are_as_set(simulate):
    keys = {"gun": "electron", "gun_energy": 4000, "eta": 0, "radiation_length": 8, "readout": "deposits"}
    seen = totals(simulate(events=2000, em_stochastic=0.08, constant=0.03, sampling_fraction=0.25, **keys)[0])
    assert seen.mean() == pytest.approx(1000, abs=4) and seen.std() == pytest.approx(50, abs=3)


def test_pions_lose_their_hadronic_response_and_muons_ionise(simulate):
    keys = {"events": 20, "eta": 0, "interaction_length": 20, "radiation_length": 4} | EXACT
    assert totals(simulate(gun="pion", hadron_response=1, **keys)[0]) == pytest.approx(50_000, rel=1e-3)
    assert 0.6 < totals(simulate(gun="pion", hadron_response=0.5, **keys)[0]).mean() / 50_000 < 0.8
    [muon], _ = simulate(
        gun="muon", events=1, eta=0, radiation_length=20, samplings="EM2", sampling_fraction=0.5, **EXACT
    )
    assert muon["energy"][np.argsort(muon["id"])] == pytest.approx([20, 10, 20, 20, 20, 20, 20, 20])


def test_a_planar_detector_without_links_or_widths(simulate):
    z, y, x = np.indices((20, 21, 21)).reshape(3, -1) * 10.0
    layers = [(f"L{i}", "EM") for i in range(20)]
    harness.write_geometry("g.h5", {"x": x - 100, "y": y - 100, "z": z + 500, "sampling": z // 10}, samplings=layers)
    keys = {"gun": "electron", "origin": "20 0 -1000", "gun_direction": "0 0 1", "radiation_length": 5}
    harness.write_conditions("c.h5", noise=[np.ones(len(x))])
    [hits], [true] = simulate(events=1, moliere_radius=15, **keys, **EXACT)
    assert true["eta"] == np.inf and true["pz"] == 50_000 and hits["energy"].sum() == pytest.approx(50_000, rel=0.01)
    centre = [np.average(axis[hits["id"]], weights=hits["energy"]) for axis in (x - 100, y - 100, z)]
    assert centre == pytest.approx([20, 0, 45], abs=3)


@pytest.mark.parametrize("readout", ["full", "zero_suppressed", "deposits"])
def test_true_showers_share_out_the_hits(simulate, readout):
    keys = {"readout": readout, "events": 3, "jets": 1, "pileup": 5, "gun": "muon", "keep_pileup": True}
    plain = simulate(**keys)
    deposits = simulate(**keys | {"readout": "deposits"})[0]
    alone = simulate(readout="deposits", events=3, gun="muon")[0]
    np.testing.assert_equal(simulate("output.collections=hits particles showers", true_showers=True, **keys), plain)
    tables = (harness.read_events("out.h5", name) for name in ("showers", "showers_members"))
    for hits, particles, total, muon, showers, members in zip(*plain, deposits, alone, *tables, strict=True):
        cells = hits.get("id", np.arange(CELLS))
        assert (cells[members["hit"]] == members["cell"]).all()
        assert (np.diff(members["cluster"].astype(int) << 32 | members["cell"]) > 0).all()
        shares = np.bincount(members["hit"], members["weight"], len(cells))
        np.testing.assert_allclose(shares, np.isin(cells, total["id"]), atol=1e-5)
        energies = np.bincount(members["cluster"], members["weight"] * hits["energy"][members["hit"]])
        np.testing.assert_allclose(showers["energy"], energies, rtol=1e-5, atol=1e-3)
        assert (showers["pdg"] == particles["pdg"][showers["particle"]]).all() and showers["pdg"][0] == 13
        own = members["cluster"] == 0
        left = [dict(zip(table["id"], table["energy"], strict=True)) for table in (muon, total)]
        np.testing.assert_allclose(
            members["weight"][own], [left[0][c] / left[1][c] for c in members["cell"][own]], 1e-6
        )


def test_pileup_is_listed_on_request(simulate):
    keys = {"events": 1, "jets": 1, "jet_energy": "80 GeV", "pileup": 500, "pileup_energy": 300}
    [jet], [everything] = simulate(**keys)[1], simulate(keep_pileup=True, **keys)[1]
    assert jet["energy"].sum() == pytest.approx(80_000) and np.array_equal(jet["energy"], everything["energy"][:12])
    assert len(everything["pdg"]) == 512 and everything["energy"][12:].mean() == pytest.approx(300, rel=0.2)


@pytest.mark.parametrize("override", ["gun_energy=5 2", "eta=1 2 3", "origin=0 0", "gun_direction=0 0 0"])
@pytest.mark.usefixtures("simulate")
def test_wrong_settings_are_named(run_job, override):
    assert override.split("=")[0] in run_job(JOB, f"input.{override}", status=2).stderr


@pytest.mark.usefixtures("simulate")
def test_a_list_needs_a_value_for_each_name(run_job):
    assert "found 2 values" in run_job(JOB, "input.hadron_response=0.1 0.2", status=2).stderr


@pytest.mark.usefixtures("simulate")
def test_noise_needs_conditions(run_job):
    assert "noise = false" in run_job(JOB.replace("conditions = c.h5", ""), status=2).stderr
