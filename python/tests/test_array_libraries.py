"""Arrays of PyTorch, CuPy and JAX go in and come out. Each case needs its library, and most a GPU.

On a machine with a GPU, `pytest --noconftest` runs this file with nothing but NumPy and those libraries.
"""

import gc
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import calopipe
from calopipe import foreign, installed

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
GPU = os.path.exists("/dev/nvidiactl")
pytestmark = pytest.mark.skipif(installed.program() is None, reason="calopipe is not on the PATH")
needs_gpu = pytest.mark.skipif(not GPU, reason="there is no GPU")
ON_GPU = [pytest.param(foreign.Place(name, 0), marks=needs_gpu, id=name) for name in ("torch", "cupy", "jax.numpy")]
PLACES = [*ON_GPU, *(pytest.param(foreign.Place(name), id=f"{name}-host") for name in ("torch", "jax.numpy"))]


@pytest.fixture(scope="module")
def hits():
    """700 events, which take several batches."""
    random = np.random.default_rng(3)
    offsets = np.cumsum([0, *random.integers(0, 300, 700)])
    points = random.normal(0, 20, (3, offsets[-1])) + 300 * random.integers(1, 6, offsets[-1])
    others = {"energy": random.exponential(30, offsets[-1]), "layer": random.integers(0, 2, offsets[-1])}
    return {"offsets": offsets} | dict(zip("xyz", points, strict=True)) | others


def send(columns, place):
    pytest.importorskip(place.library)
    wide_ids = (
        sys.modules["jax"].enable_x64(True) if place.library == "jax.numpy" and "id" in columns else nullcontext()
    )
    with wide_ids:
        return {name: foreign.send(column, place) for name, column in columns.items()}


def assert_same(found, expected, place):
    pairs = [(found.labels(), expected.labels()), (found.weights(), expected.weights())]
    for table in expected.tables:
        pairs += zip(found.arrays(table).values(), expected.arrays(table).values(), strict=True)
    del found
    gc.collect()
    for ours, theirs in pairs:
        assert foreign.place_of(ours) == place
        assert np.array_equal(foreign.to_host(ours), theirs, equal_nan=True)
    assert pairs[0][1].max() > 2


def clue_job(backend):
    return calopipe.Job("calopipe:clue.ini", "clusters.per_layer=true", backend=backend)


@pytest.mark.parametrize("place", PLACES)
def test_hits_with_positions_give_the_cpus_bits(hits, place):
    given = send(hits, place)
    assert_same(clue_job("auto").run(hits=given), clue_job("cpu").run(hits=hits), place)
    points, rows = np.stack([hits[axis] for axis in "xyz"], axis=1), slice(0, 500)
    labels = calopipe.clue(foreign.send(points, place)[rows], given["energy"][rows])
    assert np.array_equal(foreign.to_host(labels), calopipe.clue(points[rows], hits["energy"][rows]))


@pytest.mark.parametrize("place", PLACES)
def test_cells_with_ids_and_dense_ones_give_the_cpus_bits(place):
    pytest.importorskip(place.library)
    dense = calopipe.Job("calopipe:demo.ini", events=3, keep="hits").run().arrays("hits")["energy"].reshape(3, -1)
    events, cells = (found[::-1] for found in np.nonzero(dense > 30))
    ids = calopipe.read_geometry("calopipe:demo-geometry.h5").cells["id"].astype(np.int64)
    sparse = {"offsets": np.searchsorted(-events, [-2, -1, 0, 1]), "id": ids[cells], "energy": dense[events, cells]}
    job, reference = calopipe.Job("calopipe:demo.ini"), calopipe.Job("calopipe:demo.ini", backend="cpu")
    for own in {"energy": dense}, sparse:
        assert_same(job.run(hits=send(own, place)), reference.run(hits=own), place)


@pytest.mark.parametrize("place", ON_GPU[:2])
def test_work_on_a_side_stream_comes_first_and_last(hits, place):
    given, job, arrays = send(hits, place), clue_job("cuda"), sys.modules[place.library]
    expected = clue_job("cpu").run(hits=hits).labels()
    given["energy"] = foreign.cast(given["energy"], np.dtype("f4"), place, "energy")
    job.run(hits=given).labels()
    square, late = foreign.send(np.ones((8192, 8192), "f4"), place), arrays.zeros_like(given["energy"])
    torch = place.library == "torch"
    (arrays.cuda.synchronize if torch else arrays.cuda.runtime.deviceSynchronize)()
    with arrays.cuda.stream(arrays.cuda.Stream()) if torch else arrays.cuda.Stream(non_blocking=True):
        for _ in range(10):
            square @ square
        late += given["energy"]
        labels = job.run(hits=given | {"energy": late}).labels()
        for _ in range(10):
            square @ square
        copied = labels + 0
    del labels
    job.run(hits=given | {"energy": given["energy"] * 0}).labels()  # takes the memory that is free again
    (arrays.cuda.synchronize if torch else arrays.cuda.runtime.deviceSynchronize)()
    assert np.array_equal(foreign.to_host(copied), expected)


@pytest.mark.parametrize("place", ON_GPU[:1])
def test_threads_mistakes_and_forks_with_a_gpu(hits, place):
    given, job = send(hits, place), clue_job("cuda")
    expected = job.run(hits=hits).labels()
    with ThreadPoolExecutor(4) as pool:
        for labels in pool.map(lambda own: job.run(hits=own).labels(), [given] * 8):
            assert np.array_equal(foreign.to_host(labels), expected)
    with pytest.raises(calopipe.JobError, match="move them to the host"):
        clue_job("cpu").run(hits=given)
    with pytest.raises(calopipe.Error, match="expected all columns on one device"):
        job.run(hits=given | {"x": hits["x"]})
    with pytest.raises(calopipe.JobError, match="not finite"):
        job.run(hits=given | {"x": given["x"] / 0})

    def forked():
        with pytest.raises(calopipe.JobError, match="after a fork"):
            job.run(hits=hits)

    child = multiprocessing.get_context("fork").Process(target=forked)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert np.array_equal(job.run(hits=hits).labels(), expected)
