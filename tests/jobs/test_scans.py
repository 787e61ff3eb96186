"""Every point of a scan equals the separate run."""

import itertools
import re

import h5py
import harness
import numpy as np
import pytest
from sample_clusters import read_result

JOB = """
[job]
geometry = geometry.h5
conditions = conditions.h5
[input]
module = hdf5_input
files = in.h5
[output]
module = hdf5_output
file = out.h5
collections = clusters hot
[cells]
module = unpack
[grown]
module = topo_grow
[hot]
module = select
collection = cells
cuts = energy > 1 GeV
[clusters]
module = topo_split
primary_samplings = EM
secondary_samplings = none
[moments]
module = moments
[busy]
module = select
keep = events
collection = clusters
min_rows = 4
[shares]
module = histogram
collection = clusters_members
x = weight
x_range = 0 1
filter = busy
"""


@pytest.fixture(autouse=True)
def _files():
    random = np.random.default_rng(7)
    harness.write_geometry("geometry.h5", **harness.barrel(16, 16, 2))
    harness.write_conditions("conditions.h5", noise=np.full((1, 512), 100.0))
    showers = random.exponential(1500, (6, 512)) * (random.random((6, 512)) < 0.04)
    harness.write_events("in.h5", [{"energy": energy} for energy in random.normal(0, 100, (6, 512)) + showers])


def test_points_equal_separate_runs(run_job):
    seeds, cuts = ["3", "9"], ["0.3 GeV", "1 GeV", "2 GeV"]
    scan = ["--scan", "grown.seed_threshold=" + ",".join(seeds), "--scan=clusters.energy_cut=" + ", ".join(cuts)]
    table = run_job(JOB, *scan, "output.file=scan.h5", "--batch", 4).stdout
    totals = set()
    for point, (seed, cut) in enumerate(itertools.product(seeds, cuts)):
        run_job(JOB, f"grown.seed_threshold={seed}", f"clusters.energy_cut={cut}")
        for name, scanned in {"clusters": "clusters@%d", "clusters_members": "clusters@%d_members"}.items():
            np.testing.assert_equal(
                harness.read_events("scan.h5", scanned % point), harness.read_events("out.h5", name)
            )
        np.testing.assert_equal(read_result(f"shares@{point}", path="scan.h5"), read_result("shares"))
        rows = sum(len(event["energy"]) for event in harness.read_events("out.h5", "clusters"))
        counts, attributes = read_result(f"point@{point}", "rows", "scan.h5")
        assert attributes["label"] == f"grown.seed_threshold={seed}; clusters.energy_cut={cut}"
        assert attributes["collections"].split() == [f"grown@{point // 3 * 3}", f"clusters@{point}"]
        assert (counts[0], counts[2]) == (6, rows)
        assert re.search(rf"^ +{point} +{seed} +{cut} +[0-9.]+ +{rows / 6:.2f}$", table, re.MULTILINE)
        totals.add(rows)
    assert len(totals) > 3
    np.testing.assert_equal(harness.read_events("scan.h5", "hot"), harness.read_events("out.h5", "hot"))


def test_only_what_a_key_affects_is_repeated(run_job):
    def sections(*axes):
        return set(
            re.findall(
                r"^  \[(.*)\]", run_job(JOB, *[f"--scan={axis}" for axis in axes], command="check").stdout, re.MULTILINE
            )
        )

    once = {"input", "cells", "grown", "output", "point@0", "point@1"}
    after_clusters = ["clusters", "moments", "busy", "shares"]
    assert sections("hot.cuts=energy > 1,energy > 2") == once | {"hot@0", "hot@1", *after_clusters}
    assert sections("clusters.energy_cut=1,2") == once | {"hot"} | {f"{n}@{i}" for n in after_clusters for i in (0, 1)}
    grid = sections("clusters.energy_cut=1,2", "grown.seed_threshold=3,4,5")
    assert {name for name in grid if "grown" in name} == {"grown@0", "grown@1", "grown@2"}


def test_the_recorded_job_repeats_a_scan(run_job, calopipe):
    run_job(JOB, "--scan", "grown.seed_threshold=3,5", "output.members=false", "output.columns=clusters.energy")
    with h5py.File("out.h5") as file:
        assert set(file["clusters@1"]) == {"offsets", "energy"}
        assert "clusters@1_members" not in file
    run_job(calopipe("show", "--job", "out.h5").stdout, "output.file=again.h5")
    calopipe("diff", "out.h5", "again.h5")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["grown.seed_treshold=3,4"], 'did you mean "seed_threshold"?'),
        (["grwn.seed_threshold=3,4"], 'did you mean "grown"?'),
        (["grown.seed_threshold=3,nan,5"], 'seed_threshold is "nan"'),
        (["grown.seed_threshold="], "has no values"),
        (["clusters.energy_cut=0.3,0.5 GeV"], "give every value a unit, or none"),
        (["input.files=in.h5,in.h5"], "all points share [job] and the source"),
        (["hot.collection=cells,grown"], "all points share one chain"),
        (["shares.enabled=false,true"], "not enabled"),
        (["output.compression=0,1"], "serves all points"),
        (["grown.seed_threshold=3,4", "output.filter=busy"], 'cannot follow "busy"'),
        (["grown.seed_threshold=3", "--scan", "grown.seed_threshold=4"], "given twice"),
        (["grown.seed_threshold=" + "4," * 1001], "at most 1000 points"),
    ],
    ids=range(12),
)
def test_a_wrong_scan_is_refused(run_job, tmp_path, arguments, message):
    assert message in run_job(JOB, "--scan", *arguments, status=2).stderr
    assert not (tmp_path / "out.h5").exists()
