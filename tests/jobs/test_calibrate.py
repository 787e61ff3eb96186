"""The module `calibrate`."""

import harness
import numpy as np
import pytest

JOB = """
    [job]
    geometry = g.h5
    [input]
    module = hdf5_input
    files = in.h5
    [calibrate]
    module = calibrate
    file = calibration.h5
    [output]
    module = hdf5_output
    file = out.h5
    collections = clusters
"""
CALIBRATION = {
    "samplings/name": ["EM1", "EM2"],
    "samplings/weight": [2, 0.5],
    "response/energy": [1000, 100_000],
    "response/eta": [0, 1, 3],
    "response/value": [[0.5, 0.8, 0.4], [1, 1.2, 2]],
}


def write_inputs(events, **changes):
    harness.write_geometry("g.h5", **harness.barrel(layers=2))
    clusters = [{"eta": np.float32(eta), "energy_sampling": np.float32(rows).reshape(-1, 2)} for eta, rows in events]
    harness.write_events("in.h5", [c | {"energy": c["energy_sampling"].sum(axis=1)} for c in clusters], "clusters")
    with harness.create("calibration.h5", "calibration") as file:
        for name, values in (CALIBRATION | changes).items():
            if values is not None:
                file[name] = values


def test_weights_then_the_interpolated_response(run_job):
    eta = [0, -1, 2, 0.5, np.inf, 0, 0]
    rows = [[250, 1000], [5000, 0], [0, 2e5], [5000, 0], [1e6, 0], [-50, 0], [0, 0]]
    write_inputs([(eta, rows), ([], [])])
    run_job(JOB)
    clusters, nothing = harness.read_events("out.h5", "clusters")
    expected = np.array([1000 / 0.5, 10_000 / 1.0, 1e5 / 1.6, 10_000 / 0.875, 2e6 / 2, -100 / 0.5, 0])
    assert clusters["weighted_energy"].tolist() == [1000, 10_000, 1e5, 10_000, 2e6, -100, 0]
    assert clusters["calibrated_energy"] == pytest.approx(expected, rel=1e-6)
    assert clusters["calibrated_et"] == pytest.approx(expected / np.cosh(eta), rel=1e-6)
    assert clusters["energy"].tolist() == np.sum(rows, axis=1).tolist() and not nothing["calibrated_energy"].size


def test_a_table_with_negative_eta_is_signed_and_one_node_is_enough(run_job):
    table = {"response/energy": [1000], "response/eta": [-1, 1], "response/value": [[0.5, 2]]}
    write_inputs([([-1, 1], [[50, 0], [5000, 0]])], **table)
    run_job(JOB)
    assert harness.read_events("out.h5", "clusters")[0]["calibrated_energy"].tolist() == [200, 5000]


def test_bits_depend_on_neither_batches_nor_back_end(run_job, reference):
    random = np.random.default_rng(1)
    write_inputs([(random.normal(0, 2, rows), random.lognormal(8, 2, (rows, 2))) for rows in (3000, 0, 1, 700)])
    run_job(JOB, "output.file=first.h5", "--backend", reference, "--batch", 1)
    run_job(JOB, "--batch", 3)
    np.testing.assert_equal(harness.read_events("out.h5", "clusters"), harness.read_events("first.h5", "clusters"))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("samplings/name", ["EM1", "HAD"], '"HAD", but in the geometry it is "EM2"'),
        ("samplings/weight", [1], "2 samplings and 1 weights"),
        ("samplings/weight", [1, np.nan], "/samplings/weight holds nan"),
        ("response/energy", [5, 5], "must ascend"),
        ("response/energy", [0, 5], "positive"),
        ("response/eta", [], "/response/eta"),
        ("response/eta", None, "response/eta"),
        ("response/value", np.zeros((2, 3)), "positive"),
        ("response/value", np.ones((3, 2)), "shape [2, 3]"),
    ],
)
def test_a_bad_file_is_named_before_any_event(run_job, name, values, message):
    write_inputs([([0], [[1, 1]])], **{name: values})
    text = run_job(JOB, command="check", status=None).stderr
    assert message in text and "calibration.h5" in text
