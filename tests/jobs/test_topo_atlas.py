"""configs/atlas-topo.ini against the results of ATLAS's own code."""

import configparser
import subprocess
import sys

import h5py
import numpy as np
import pytest
import topo_reference as reference
from harness import SOURCE, read_events, write_events
from topo_checks import check_clusters, check_moments, options, read_clusters

JOB = SOURCE / "configs" / "atlas-topo.ini"
EXPECTED = ["recorded-2011", "recorded-2015", "simulated-typical", "simulated-busy"]
EXPECTED += ["simulated-typical.all3d", "simulated-typical.time-cut"]


@pytest.fixture
def data(shared):
    return shared / "data" / "atlas"


@pytest.fixture
def run_atlas(calopipe, data):
    def call(events, output, *arguments):
        detector = f"job.geometry={data}/geometry.h5", f"job.conditions={data}/conditions.h5"
        calopipe("run", JOB, *detector, f"input.files={events}", f"output.file={output}", *arguments)

    return call


@pytest.mark.parametrize(
    "name", [EXPECTED[1], *(pytest.param(n, marks=pytest.mark.slow) for n in EXPECTED if n != EXPECTED[1])]
)
def test_clusters_are_those_of_atlas(run_atlas, shared, data, name):
    expected = data / "expected" / f"{name}.h5"
    with h5py.File(expected) as file:
        settings = file.attrs.get("settings", b"").decode().split()
    run_atlas(data / f"{name.split('.')[0]}.h5", "out.h5", "output.collections=grown clusters", *settings)
    for collection in ("grown", "clusters"):
        checker = [sys.executable, shared / "tools" / "compare_clusters.py"]
        subprocess.run([*checker, expected, "out.h5", "--collection", collection], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["recorded-2011", "simulated-busy"])
def test_bits_are_the_same_for_any_batch_threads_and_back_end(run_atlas, calopipe, data, name, reference):
    run_atlas(data / f"{name}.h5", "first.h5", "--backend", reference, "--threads", 1, "--batch", 1)
    for variant in (("--batch", 1, "--threads", 2), ("--batch", 5), ("--batch", 64)):
        run_atlas(data / f"{name}.h5", "other.h5", *variant)
        calopipe("diff", "first.h5", "other.h5")


@pytest.mark.slow
def test_bits_are_the_same_for_any_row_order(run_atlas, calopipe, data):
    [hits] = read_events(data / "recorded-2015.h5", "hits")
    order = np.random.default_rng(1).permutation(len(hits["id"]))
    for name, rows in (("plain", slice(None)), ("shuffled", order)):
        write_events(f"{name}.h5", [{key: column[rows] for key, column in hits.items()}], run=276731)
        run_atlas(f"{name}.h5", f"{name}-out.h5")
    calopipe("diff", "plain-out.h5", "shuffled-out.h5")


@pytest.mark.gpu
def test_a_hundred_repeats_on_the_gpu_give_the_same_bits(run_atlas, data):
    [hits] = read_events(data / "recorded-2015.h5", "hits")
    write_events("repeats.h5", [hits] * 100, run=276731)
    run_atlas("repeats.h5", "out.h5", "--batch", 7)
    for table in ("clusters", "clusters_members"):
        events = read_events("out.h5", table)
        assert len(events) == 100
        assert len({b"".join(column.tobytes() for column in event.values()) for event in events}) == 1


@pytest.mark.slow
def test_the_reference_itself_finds_the_clusters_of_atlas(data):
    job = configparser.ConfigParser(inline_comment_prefixes=";")
    job.read(JOB)
    settings = {f"{name}.{key}": text for name in job for key, text in job[name].items() if key.endswith("samplings")}
    detector = reference.Detector(data / "geometry.h5", data / "conditions.h5", run=276731)
    hits = detector.hits(read_events(data / "recorded-2015.h5", "hits")[0])
    grown = reference.grow(detector, hits, options(detector, "grown", settings))
    clusters = reference.split(detector, hits, grown, options(detector, "clusters", settings))
    for name, found in (("grown", grown), ("clusters", clusters)):
        [(columns, expected)] = read_clusters(data / "expected" / "recorded-2015.h5", name)
        check_clusters(name, detector, hits, columns, expected, found)
    check_moments(
        "moments", columns, reference.moments(detector, hits, expected, options(detector, "moments", settings))
    )
