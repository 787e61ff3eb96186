"""The module `digitize`."""

import harness
import numpy as np
import pytest

JOB = """
    [job]
    geometry = g.h5
    conditions = c.h5
    [input]
    module = hdf5_input
    files = in.h5
    [readout]
    module = digitize
    [output]
    module = hdf5_output
    file = out.h5
    collections = readout
"""
CELLS = 3 * 23 * 31  # neither a multiple of 4 nor of a team
IDS = np.random.default_rng(1).permutation(CELLS).astype("u8") * 3 + np.uint64(2**63)
NOISE = np.linspace(5, 15, CELLS).astype("f4")
EMPTY = {"id": [], "energy": []}


@pytest.fixture(autouse=True)
def _detector(_environment):
    barrel = harness.barrel(23, 31, 3)
    harness.write_geometry("g.h5", **barrel | {"cells": barrel["cells"] | {"id": IDS}})
    harness.write_conditions("c.h5", noise=[NOISE])


@pytest.fixture
def digitize(run_job):
    def call(events, *arguments, run=1, event=None, **keys):
        harness.write_events("in.h5", events, run=run, event=event)
        run_job(JOB, *arguments, *(f"readout.{key}={value}" for key, value in keys.items()))
        return harness.read_events("out.h5", "readout")

    return call


def random_deposits(random, rows):
    return {"id": IDS[random.integers(0, CELLS // 4, rows) * 4], "energy": random.exponential(3, rows) ** 3 - 5}


def test_deposits_are_summed_and_scaled(digitize):
    deposits = {"id": IDS[[2000, 5, 800, 5, 7, 7, 9]], "energy": [3, 1, 2, 0.5, 4, -4, -1]}
    hits, nothing = digitize([deposits, EMPTY], noise=False, samplings="EM2 EM1", sampling_fraction="0.25 0.1")
    assert np.array_equal(hits["id"], IDS[[5, 9, 800, 2000]]) and hits["energy"].tolist() == [15, -10, 8, 3]
    assert not nothing["id"].size


def test_the_installed_job(calopipe):
    harness.write_events("events.h5", [{"id": IDS[[3, 3]], "energy": [1, 2]}])
    calopipe("run", "calopipe:digitize.ini", "job.geometry=g.h5", "readout.sampling_fraction=0.5")
    np.testing.assert_equal(harness.read_events("readout.h5", "readout"), [{"id": IDS[[3]], "energy": [6]}])


def test_unpack_takes_the_readout_and_not_the_deposits(run_job):
    harness.write_events("in.h5", [{"id": IDS[:1], "energy": [1]}])
    unpack = ["cells.module=unpack", "output.collections=cells"]
    run_job(JOB + "[cells]", *unpack, "readout.noise=no", "readout.sampling_fraction=0.5")
    assert harness.read_events("out.h5", "cells")[0]["energy"].tolist() == [2]
    two = JOB + "[other]\n    module = digitize\n    deposits = hits\n    [cells]"
    assert '"readout" or "other"' in run_job(two, *unpack, status=2).stderr


def test_deposits_in_full_readout(digitize):
    [hits] = digitize([{"energy": np.arange(CELLS)}], noise=False, threshold=CELLS - 3)
    assert np.array_equal(hits["id"], IDS[-2:]) and hits["energy"].tolist() == [CELLS - 2, CELLS - 1]


def test_noise_is_in_every_cell_and_keyed_by_seed_run_and_event(digitize):
    hits = digitize([EMPTY] * 41, run=[1] * 39 + [2, 1], event=[*range(38), 2**32, 0, 0])
    pulls = np.array([event["energy"] for event in [*hits, *digitize([EMPTY], seed=2)]]) / NOISE
    assert "id" not in hits[0] and np.array_equal(pulls[0], pulls[40])
    pulls = np.delete(pulls, 40, axis=0)
    assert abs(pulls.mean()) < 0.015 and pulls.std() == pytest.approx(1, abs=0.01)
    assert np.abs(np.corrcoef(pulls) - np.eye(41)).max() < 0.1


@pytest.mark.parametrize(("threshold", "sigmas", "absolute"), [(20, 0, True), (0, 2, True), (20, 2, False)])
def test_thresholds_select_from_the_full_readout(digitize, threshold, sigmas, absolute):
    deposits = [random_deposits(np.random.default_rng(2), 300)]
    energy = digitize(deposits)[0]["energy"]
    [hits] = digitize(deposits, threshold=threshold, noise_threshold=sigmas, absolute=absolute)
    kept = (np.abs(energy) if absolute else energy) > np.maximum(threshold, sigmas * NOISE)
    assert np.array_equal(hits["id"], IDS[kept]) and np.array_equal(hits["energy"], energy[kept])


@pytest.mark.parametrize("keys", [{}, {"noise_threshold": 1.5}])
def test_bits_depend_on_neither_row_order_nor_batches_nor_back_end(digitize, keys, reference):
    random = np.random.default_rng(3)
    events = [random_deposits(random, rows) for rows in (5000, 0, 1, 20_000, 300)]
    backwards = [{name: values[::-1] for name, values in event.items()} for event in events]
    expected = digitize(events, "--backend", reference, "--batch", 1, sampling_fraction=0.03, **keys)
    np.testing.assert_equal(digitize(backwards, "--batch", 3, "--threads", 2, sampling_fraction=0.03, **keys), expected)


@pytest.mark.parametrize(
    ("deposits", "message"),
    [
        ({"id": [7], "energy": [1]}, "cell id 7,"),
        ({"id": IDS[:2], "energy": [1, np.nan]}, "row 1 "),
        ({"id": IDS[:1], "energy": [np.inf]}, "row 0 "),
        ({"id": IDS[[0] * 40], "energy": [1e9] * 40}, "add up to 40000000000 MeV"),
        ({"energy": [1, 2]}, "2"),
    ],
)
def test_bad_deposits_stop_the_job(run_job, tmp_path, deposits, message):
    harness.write_events("in.h5", [deposits])
    assert message in run_job(JOB, status=1).stderr and not (tmp_path / "out.h5").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["sampling_fraction=0"], "sampling_fraction"),
        (["sampling_fraction=1 2"], "found 2 values"),
        (["noise_threshold=2", "noise=no"], "noise_threshold needs noise"),
    ],
)
def test_wrong_settings_are_named(run_job, overrides, message):
    harness.write_events("in.h5", [EMPTY])
    assert message in run_job(JOB, *(f"readout.{text}" for text in overrides), status=2).stderr


def test_other_deposits_get_other_noise_whatever_their_numbers_or_place(digitize):
    events = [{"id": IDS[[cell]], "energy": [energy]} for cell, energy in ((0, 1), (0, 2), (1, 1))]
    split = {"id": IDS[[0, 1, 0]], "energy": [0.75, 0, 0.25]}
    hits = np.array([event["energy"] for event in digitize([*events, split], event=[0] * 4)])
    assert np.abs(np.corrcoef(hits[:3, 2:]) - np.eye(3)).max() < 0.1
    assert np.array_equal(hits[3], hits[0])
    assert np.array_equal(digitize(events[2:], event=[0])[0]["energy"], hits[2])
