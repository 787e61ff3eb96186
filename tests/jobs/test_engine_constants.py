"""What the callbacks of one module share, and what modules and scan points share."""

import re

import h5py
import harness
import numpy as np

JOB = "[input]\nmodule = hdf5_input\nfiles = in.h5\n[sum]\nmodule = toy_ledger\n"


def write_items(events):
    harness.write_events("in.h5", [{"value": np.arange(i % 9) + i} for i in range(events)], "own", run=range(events))
    with h5py.File("in.h5", "r+") as file:
        file["own/scalars/tag"] = np.zeros(events, "u4")
        return int(file["own/value"][:].sum())


def test_each_batch_consumes_what_it_packed_and_prepare_sees_none_of_it(run_job):
    total = write_items(200)
    harness.write_conditions("conditions.h5", first_run=range(0, 200, 7))
    done = run_job("[job]\nconditions = conditions.h5\n" + JOB, "--threads", 4, "--batch", 3)
    assert f"[sum] sum {total}\n" in done.stderr


def test_points_with_one_key_share_a_constant(run_job):
    write_items(3)
    job = JOB.replace("[sum]", "[more]\nmodule = toy_repeat\n[sum]")
    done = run_job(job, "--scan", "sum.key=1,2", "--scan", "more.offset=" + ",".join(map(str, range(30))))
    assert sorted(re.findall(r"built (\d+)", done.stderr)) == ["1", "2"]
    assert len(set(re.findall(r"sum (\d+)", done.stderr))) == 30


def test_check_counts_the_constants_once(calopipe):
    def counted(*options):
        found = re.search(r"([\d.]+) MB of constants and ([\d.]+) MB of geometry", calopipe("check", *options).stdout)
        return float(found[1]), float(found[2])

    constants, geometry = counted("calopipe:demo.ini")
    with h5py.File(harness.PREFIX / "share/calopipe/demo-geometry.h5") as file:
        stored = sum(data.nbytes for group in ("cells", "neighbours") for data in file[group].values())
        cells = len(file["cells/id"])
    assert abs(geometry * 1e6 / stored - 1) < 0.01
    assert constants * 1e6 > 40 * cells  # the moments' table and the noise alone
    assert counted("calopipe:demo.ini", "--scan", "grown.seed_threshold=3,4,5,6,7,8")[0] < 1.01 * constants
