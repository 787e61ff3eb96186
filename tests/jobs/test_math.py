"""The maths functions inside a kernel. tests/unit/math.c checks their accuracy."""

import harness
import numpy as np
import pytest

JOB = """
    [input]
    module = hdf5_input
    files  = arguments.h5
    [values]
    module = math_probe
    [output]
    module      = hdf5_output
    file        = results.h5
    collections = values
"""


def evaluate(run_job, x, y, *options):
    harness.write_events("arguments.h5", [{"x": x, "y": y}], collection="arguments")
    run_job(JOB, *options)
    return harness.read_events("results.h5", "values")[0]


def test_kernels_get_the_right_values(run_job):
    x, y = np.random.default_rng(1).uniform(0.01, 1, (2, 1000))
    found = evaluate(run_job, x, y)
    functions = [np.sqrt, np.exp, np.log, np.cosh, np.sinh, np.arcsinh, np.sin, np.cos, np.arccos]
    np.testing.assert_allclose(found["wide"].T[:10], [f(x) for f in functions] + [np.arctan2(y, x)], rtol=1e-15)
    np.testing.assert_allclose(
        found["narrow"].T[:3], [f(x.astype("f4").astype("f8")) for f in functions[:3]], rtol=2e-7
    )


@pytest.mark.gpu
def test_back_ends_give_the_same_bits(run_job):
    random = np.random.default_rng(2)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1, -1, 5e-324, 1e-42, 1.7e308, 1 - 1e-16]
    parts = [random.uniform(-size, size, (2, 20000)) for size in (1, 8, 110, 760, 1e7)]
    parts += [np.reshape(np.meshgrid(special, special), (2, -1)), 1 - 10 ** random.uniform(-16, 0, (2, 20000))]
    parts += [random.integers(0, 2**64, (2, 50000), "u8").view("f8")]
    x, y = np.concatenate(parts, axis=1)
    device, host = evaluate(run_job, x, y), evaluate(run_job, x, y, "--backend", "cpu")
    np.testing.assert_array_equal(device["wide"].view("u8"), host["wide"].view("u8"))
    np.testing.assert_array_equal(device["narrow"].view("u4"), host["narrow"].view("u4"))
