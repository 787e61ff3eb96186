"""show, diff and merge, and the files of earlier releases."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest
from event_files import assert_same, contents, outputs, put, replace, write_inputs


@pytest.fixture(autouse=True)
def _inputs(_environment):
    write_inputs()


def words(text):
    return " ".join(text.split())


def test_show_lists_each_kind_of_file(calopipe):
    calopipe("run", "cluster.ini")
    rows = len(contents("out.h5")["clusters/energy"])
    text = words(calopipe("show", "out.h5").stdout)
    for part in (
        "12 events, from 1:0 to 1:11",
        f"clusters: {rows} rows",
        f"energy f32 [{rows}] MeV",
        "spectrum/counts i64 [13]",
    ):
        assert part in text
    assert "cells/id u64 [64]" in words(calopipe("show", "geometry.h5").stdout)
    assert "cells/noise f32 [1, 64]" in words(calopipe("show", "conditions.h5").stdout)
    assert "calopipe_format: geometry" in calopipe("show", "calopipe:demo-geometry.h5").stdout
    calopipe("diff", "calopipe:demo-conditions.h5", harness.PREFIX / "share/calopipe/demo-conditions.h5")
    assert "usage" in calopipe("show", status=2).stderr


def test_show_prints_an_event(calopipe):
    harness.write_events("in.h5", [{"id": [1], "energy": [1]}, {"id": [2**64 - 1, 4], "energy": [0.5, -3]}])
    replace("in.h5", "events/axis", [[1, 2], [3, 4]])
    printed = f"event 1:1\nevents.axis\t3,4\nhits\tenergy\tid\n0\t0.5\t{2**64 - 1}\n1\t-3\t4\n"
    assert calopipe("show", "--event", 1, "in.h5").stdout == printed
    assert "only 2 events" in calopipe("show", "--event", 2, "in.h5", status=2).stderr


def test_the_shown_job_runs_again_from_another_folder(calopipe):
    calopipe("run", "cluster.ini", "clusters.seed_threshold=9")
    Path("other").mkdir()
    Path("other/again.ini").write_text(calopipe("show", "--job", "out.h5").stdout)
    calopipe("run", "again.ini", "output.file=again.h5", cwd="other")
    calopipe("diff", "out.h5", "other/again.h5")
    assert "no calopipe job wrote" in calopipe("show", "--job", "in.h5", status=1).stderr


def test_diff_names_the_first_event_row_and_column(calopipe):
    start = contents("in.h5")["hits/offsets"][2]
    replace("in.h5", "hits/time", put(start + 1, 0.0))
    shutil.copy("in.h5", "b.h5")
    replace("b.h5", "hits/energy", put(-1, 1))
    replace("b.h5", "hits/time", put(start + 1, -0.0), compression="gzip")
    found = calopipe("diff", "in.h5", "b.h5", status=1).stdout
    assert found == "event 1:2 (position 2), row 1, column hits.time is 0 (0x0) in in.h5 and -0 (0x80000000) in b.h5\n"


@pytest.mark.parametrize(
    ("name", "change", "found"),
    [
        ("events/event", put(4, 99), "event 1:4 (position 4), column events.event is 4 in out.h5 and 99"),
        ("clusters/offsets", lambda data: put(3, data[2])(data), "event 1:2 (position 2) has"),
        ("clusters/eta", lambda data: data.astype("f8"), "the type of /clusters/eta is f32 in out.h5 and f64"),
        ("clusters/eta", None, "only out.h5 has /clusters/eta"),
        ("clusters/scalars/extra", np.zeros(12), "only b.h5 has /clusters/scalars/extra"),
        ("results/spectrum/counts", put(0, 5), "row 0 of /results/spectrum/counts is 0 in out.h5 and 5"),
    ],
)
def test_diff_finds_each_kind_of_difference(calopipe, name, change, found):
    calopipe("run", "cluster.ini")
    shutil.copy("out.h5", "b.h5")
    replace("b.h5", name, change)
    assert found in calopipe("diff", "out.h5", "b.h5", status=1).stdout


def test_diff_of_other_lengths_units_formats_and_unreadable_files(calopipe):
    calopipe("run", "copy.ini", "--events", 11)
    assert "in.h5 has 12 events and out.h5 has 11" in calopipe("diff", "in.h5", "out.h5", status=1).stdout
    calopipe("run", "copy.ini")
    replace("in.h5", "hits/energy", unit="GeV")
    assert "unit of /hits/energy is GeV" in calopipe("diff", "in.h5", "out.h5", status=1).stdout
    replace("out.h5", "hits/energy")
    assert "is MeV in out.h5 and GeV in in.h5" in calopipe("diff", "out.h5", "in.h5", status=1).stdout
    assert "calopipe_format" in calopipe("diff", "in.h5", "geometry.h5", status=1).stdout
    shutil.copy("geometry.h5", "b.h5")
    calopipe("diff", "geometry.h5", "b.h5")
    replace("b.h5", "samplings/name", ["EM2"])
    assert '"EM1" in geometry.h5 and "EM2"' in calopipe("diff", "geometry.h5", "b.h5", status=1).stdout
    assert "missing.h5" in calopipe("diff", "in.h5", "missing.h5", status=3).stderr


def test_diff_reads_past_its_first_block(calopipe):
    for path in ("a.h5", "b.h5"):
        harness.write_events(path, [{"wide": np.zeros((100000, 4))}] * 2)
    replace("b.h5", "hits/wide", put((-1, 2), 1))
    assert "(position 1), row 99999, column hits.wide[2]" in calopipe("diff", "a.h5", "b.h5", status=1).stdout


def run_shards(calopipe, count, *arguments):
    for shard in range(count):
        calopipe("run", "cluster.ini", "--shard", f"{shard}/{count}", f"output.file=shard{shard}.h5", *arguments)


@pytest.mark.parametrize(("events", "shards", "events_per_file"), [(12, 3, 0), (12, 2, 4), (3, 5, 0)])
def test_merged_shards_equal_the_whole_job(calopipe, events, shards, events_per_file):
    """With a skipped event and a column of /events; five shards of three events include empty ones."""
    replace("in.h5", "hits/id", put(contents("in.h5")["hits/offsets"][2], 999))
    replace("in.h5", "events/weight", np.arange(12.0))
    arguments = ["job.on_error=skip", "output.compression=1", "--events", events]
    calopipe("run", "cluster.ini", *arguments, "output.file=whole.h5")
    run_shards(calopipe, shards, *arguments, f"output.events_per_file={events_per_file}")
    calopipe("merge", "out.h5", *sorted(Path().glob("shard*.h5"), reverse=True))
    assert_same(contents("out.h5"), contents("whole.h5"))
    with h5py.File("out.h5") as merged, h5py.File("whole.h5") as whole:
        assert merged["clusters/energy"].compression == "gzip"
        for name in (
            "/",
            "provenance",
            "results/spectrum/counts",
            "clusters_members",
            "clusters/seed_cell",
            "clusters/et",
        ):
            writer = {"written_by": "calopipe merge"} if name == "/" else {}
            assert dict(merged[name].attrs) == dict(whole[name].attrs) | writer


def test_the_merged_file_records_the_job_that_would_write_it(calopipe):
    shutil.copy("in.h5", "in ${2}.h5")
    inputs, name = 'input.files=in.h5 "in ${2}.h5"', "all ; of it.h5"
    calopipe("run", "cluster.ini", inputs, f"output.file={name}")
    whole = calopipe("show", "--job", name).stdout
    run_shards(calopipe, 2, inputs)
    calopipe("merge", "--force", name, "shard1.h5", "shard0.h5")
    assert calopipe("show", "--job", name).stdout == whole


def test_merge_refuses_what_is_not_one_whole_job(calopipe):
    def refusal(*names, status=1):
        message = calopipe("merge", "out.h5", *(f"{name}.h5" for name in names), status=status).stderr
        assert not outputs()
        return message

    def second_shard(*arguments, shard="1/2"):
        Path("odd.h5").unlink(missing_ok=True)
        calopipe("run", "cluster.ini", "--shard", shard, "output.file=odd.h5", *arguments)
        return refusal("shard0", "odd")

    run_shards(calopipe, 2)
    assert "shard 1/2 is missing" in refusal("shard0")
    assert "shard 0/2 is missing" in refusal("shard1")
    assert "shard 1/2 is repeated" in refusal("shard0", "shard1", "shard1")
    assert "no calopipe job wrote" in refusal("shard0", "in")
    assert 'clusters.seed_threshold differs: it is "5" in this file, and "4" in shard0.h5' in second_shard(
        "clusters.seed_threshold=5"
    )
    assert "the choice of events differs" in second_shard("--skip", 1)
    assert "one of 3 shards" in second_shard(shard="1/3")
    for name in ("shard0.h5", "in.h5"):
        assert "would overwrite" in calopipe("merge", name, "shard0.h5", "shard1.h5", status=2).stderr
    with h5py.File("in.h5", "a") as file:
        file["hits/energy"][0] += 1
    assert "in.h5 differs" in second_shard()
    run_shards(calopipe, 1, "output.events_per_file=4")
    assert "part 1 of shard 0/1 is missing" in refusal("shard0.000000", "shard0.000002")
    assert "part 2 of shard 0/1 is missing" in refusal("shard0.000000", "shard0.000001")


def test_a_merge_that_fails_or_is_stopped_leaves_no_partial_file(calopipe):
    harness.write_events("in.h5", [{"energy": np.random.default_rng(1).integers(0, 4, 500_000)}])
    calopipe("run", "copy.ini", "output.file=piece.h5", "output.compression=9")
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))}
    assert "File too large" in calopipe("merge", "out.h5", "piece.h5", status=1, **limited).stderr
    assert not outputs()
    status = next(status for status in map(terminate_merge, range(20)) if status is not None)
    assert status == 128 + signal.SIGTERM
    assert not list(Path().glob("out*"))


def terminate_merge(_attempt):
    """The status of a merge that gets SIGTERM while it is frozen halfway, or None if it was too quick for that."""
    Path("out.h5").unlink(missing_ok=True)
    with subprocess.Popen([harness.PROGRAM, "merge", "out.h5", "piece.h5"]) as merge:
        while True:
            os.kill(merge.pid, signal.SIGSTOP)
            if os.waitid(os.P_PID, merge.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code != os.CLD_STOPPED:
                return None
            halfway = any(path.stat().st_size for path in Path().glob("out.h5.*.partial"))
            if halfway:
                os.kill(merge.pid, signal.SIGTERM)
            os.kill(merge.pid, signal.SIGCONT)
            if halfway:
                return merge.wait()
            time.sleep(0.001)


KEPT = Path(__file__).resolve().parent / "version1"


def test_files_of_version_1_are_read_whole(calopipe):
    """The kept files were written by the first release. They never change."""
    calopipe("merge", "merged.h5", KEPT / "events.h5")
    kept = contents(KEPT / "events.h5")
    assert {name.split("/")[0] for name in kept} == {
        "events",
        "hits",
        "cells",
        "clusters",
        "clusters_members",
        "results",
        "skipped",
    }
    assert_same(contents("merged.h5"), kept)

    detector = [
        f'job.geometry="{KEPT}/geometry.h5"',
        f'job.conditions="{KEPT}/conditions.h5"',
        f'input.files="{KEPT}/events.h5"',
    ]
    collections = {name: data for name, data in kept.items() if not name.startswith(("results", "skipped"))}
    calopipe("run", "copy.ini", *detector, "output.collections=hits cells clusters")
    assert_same(contents("out.h5"), collections)
    calopipe("run", "cluster.ini", *detector, "input.collections=hits", "output.collections=hits cells clusters")
    for name in ("clusters/offsets", "clusters/seed_cell", "clusters_members/cell"):
        np.testing.assert_array_equal(contents("out.h5")[name], kept[name])
    for name in ("geometry.h5", "conditions.h5"):
        with harness.create(name, name[:-3]) as file:
            file.update(contents(KEPT / name))
        calopipe("diff", name, KEPT / name)
    assert "[clusters]" in calopipe("show", "--job", KEPT / "events.h5").stdout
