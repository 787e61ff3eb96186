"""What hdf5_output writes, and what it never touches."""

import os
import zlib
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest
from event_files import CELLS, assert_same, contents, outputs, put, replace, write_inputs


@pytest.fixture(autouse=True)
def _inputs(_environment):
    write_inputs()


@pytest.mark.parametrize("compression", [0, 1, "lzf"])
def test_any_schema_is_copied_exactly(calopipe, compression):
    """Columns of less than a chunk and of several, with events that end inside, and exactly on, a chunk."""
    random = np.random.default_rng(3)
    offsets = np.cumsum([0, 65536, 0, 3, 140000, 1], dtype="u8")
    with harness.create("in.h5", "events") as file:
        file.update({"events/run": np.ones(5, "u4"), "events/event": np.arange(5, dtype="u8")})
        file.update(
            {"events/weight": random.random(5), "things/offsets": offsets, "things/scalars/sum": np.int16(offsets[1:])}
        )
        for dtype in ("u1", "i1", "u2", "i4", "i8", "f4", "f8"):
            file["things/" + dtype] = random.integers(-100, 100, offsets[-1]).astype(dtype)
        file.create_dataset("things/vector", data=random.random((offsets[-1], 3), "f4"), chunks=(5000, 2))
        file.update(
            {"things_parts/offsets": np.arange(6, dtype="u8"), "things_parts/thing": np.uint32([9, 0, 2, 5, 0])}
        )
        file["things_parts"].attrs["part_of"] = "things"
    calopipe("run", "copy.ini", "output.collections=things", f"output.compression={compression}", "--batch", 2)
    assert_same(contents("out.h5"), contents("in.h5"))
    with h5py.File("out.h5") as file:
        assert file["things/f8"].compression == {0: None, 1: "gzip", "lzf": "lzf"}[compression]
        calopipe("diff", "in.h5", "out.h5")
    calopipe("run", "copy.ini", "output.collections=things", "input.files=out.h5", "output.file=again.h5")
    assert_same(contents("again.h5"), contents("in.h5"))


def test_units_indices_hash_and_provenance_are_recorded(calopipe):
    calopipe("run", "cluster.ini", "output.collections=cells clusters")
    with h5py.File("out.h5") as file:
        assert set(file) == {"events", "cells", "clusters", "clusters_members", "results", "provenance"}
        assert file.attrs["geometry_hash"] == f"{CELLS}-{zlib.crc32(np.arange(CELLS, dtype='<u8').tobytes()):08x}"
        assert file["clusters/energy"].attrs["unit"] == "MeV"
        assert file["clusters/seed_cell"].attrs["index"] == "cell"
        assert file["clusters_members/cluster"].attrs["index"] == "row"
        assert [Path(path).name for path in file["provenance/inputs"].asstr()] == [
            "geometry.h5",
            "conditions.h5",
            "in.h5",
        ]
        assert file["provenance/backend"].asstr()[()] == harness.BACKEND
        assert file["results/spectrum/counts"][:].sum() == len(file["clusters/energy"])
    assert outputs() == ["out.h5"]


def test_columns_and_members_can_be_left_out(calopipe):
    calopipe("run", "cluster.ini", "output.file=all.h5")
    everything = contents("all.h5")
    always = {"events/run", "events/event", "clusters/offsets", "results/spectrum/counts"}
    choices = {
        ("output.columns=energy eta", "output.members=false"): {"clusters/energy", "clusters/eta"},
        ("output.columns=phi clusters_members.cell",): {
            "clusters/phi",
            "clusters_members/offsets",
            "clusters_members/cell",
        },
    }
    for overrides, names in choices.items():
        calopipe("run", "cluster.ini", *overrides)
        assert_same(contents("out.h5"), {name: everything[name] for name in always | names})
    calopipe("run", "cluster.ini", "output.collections=")
    assert contents("out.h5").keys() == always - {"clusters/offsets"}
    assert 'did you mean "energy"?' in calopipe("run", "cluster.ini", "output.columns=enrgy", status=2).stderr
    assert 'did you mean "clusters"?' in calopipe("run", "cluster.ini", "output.collections=cluster", status=2).stderr


def test_two_outputs_with_different_filters(calopipe):
    sections = "".join(
        f"[{name}]\nmodule = select\ncollection = hits\nkeep = events\n{rule}\n"
        f"[write_{name}]\nmodule = hdf5_output\nfile = {name}.h5\ncollections = hits\nfilter = {name}\n"
        for name, rule in {"busy": "min_rows = 11", "quiet": "min_rows = 0\nmax_rows = 10"}.items()
    )
    Path("two.ini").write_text(Path("copy.ini").read_text() + sections)
    calopipe("run", "two.ini", "--batch", 5)
    hits = harness.read_events("in.h5", "hits")
    for name in ("busy", "quiet"):
        wanted = [i for i, event in enumerate(hits) if (len(event["id"]) > 10) == (name == "busy")]
        found = contents(name + ".h5")
        assert wanted and list(found["events/event"]) == wanted
        assert list(found["hits/energy"]) == [energy for i in wanted for energy in hits[i]["energy"]]


def test_skipped_events_are_left_out_and_listed(calopipe):
    calopipe("run", "cluster.ini", "output.file=clean.h5")
    replace("in.h5", "hits/id", put(contents("in.h5")["hits/offsets"][2], 999))
    replace("in.h5", "events/weight", np.arange(12.0))
    calopipe("run", "cluster.ini", "job.on_error=skip")
    found = contents("out.h5")
    assert [list(found["skipped/" + name]) for name in ("position", "run", "event")] == [[2], [1], [2]]
    assert b"999" in found["skipped/reason"][0]
    assert list(found["events/event"]) == list(found["events/weight"]) == [0, 1, *range(3, 12)]
    clean = harness.read_events("clean.h5", "clusters")
    np.testing.assert_equal(harness.read_events("out.h5", "clusters"), clean[:2] + clean[3:])


def test_a_column_of_events_that_some_files_lack_is_nan_there(calopipe):
    harness.write_events("weighted.h5", harness.read_events("in.h5", "hits")[:2])
    harness.write_events("plain.h5", harness.read_events("in.h5", "hits")[:1])
    replace("weighted.h5", "events/weight", [2.0, 3.0])
    calopipe("run", "copy.ini", "input.files=plain.h5 weighted.h5 in.h5")
    np.testing.assert_array_equal(contents("out.h5")["events/weight"], [np.nan, 2, 3] + [np.nan] * 12)


@pytest.mark.parametrize("name", ["in.h5", "link.h5", "geometry.h5", "conditions.h5", "cluster.ini"])
def test_an_input_is_never_overwritten(calopipe, name):
    os.symlink("in.h5", "link.h5")
    before = Path(name).read_bytes()
    for command in ("check", "run"):
        assert "would overwrite" in calopipe(command, "cluster.ini", f"output.file={name}", status=2).stderr
    assert Path(name).read_bytes() == before


def test_names_that_cannot_be_written(calopipe):
    os.mkfifo("pipe.h5")
    assert "a pipe or a device" in calopipe("run", "copy.ini", "output.file=pipe.h5", status=1).stderr
    assert "No such file" in calopipe("run", "copy.ini", "output.file=nowhere/out.h5", status=1).stderr
    assert "a folder's" in calopipe("run", "copy.ini", "output.file=./", "output.events_per_file=2", status=2).stderr
    assert not outputs()


RAW = "[{0}]\nmodule = raw_output\nfile = {0}.raw\ncollection = clusters\nrecord = energy:f32\n"
OUTPUTS = "include = cluster.ini\n[second]\nmodule = hdf5_output\nfile = second.h5\ncollections = cells\n"
OUTPUTS += RAW.format("a") + RAW.format("b")


@pytest.mark.parametrize(
    "arguments",
    ["second.file=out.h5", "a.file=here/out.h5", "a.file=b.raw", "a.file=- b.file=/dev/stdout", "--report here/out.h5"],
)
def test_two_outputs_cannot_share_a_file(run_job, arguments):
    os.symlink(".", "here")
    before = os.listdir()
    assert "would overwrite" in run_job(OUTPUTS, *arguments.split(), status=2).stderr
    assert set(os.listdir()) == {*before, "job.ini"}


def test_a_scan_has_one_raw_stream_for_all_its_points(run_job):
    scan = ["--scan", "clusters.seed_threshold=3,4", "b.collection=cells"]
    assert 'cannot follow "clusters"' in run_job(OUTPUTS, *scan, status=2).stderr
    run_job(OUTPUTS, *scan, "a.enabled=false")
    plain = run_job(OUTPUTS, "b.collection=cells", "b.file=-", "a.file=/dev/null", text=False).stdout
    assert plain and Path("b.raw").read_bytes() == plain


def test_a_failed_job_leaves_the_older_file(calopipe):
    calopipe("run", "cluster.ini", "output.sync=true")
    before = Path("out.h5").read_bytes()
    replace("in.h5", "hits/id", put(-1, 999))
    calopipe("run", "cluster.ini", "--batch", 1, status=1)
    assert outputs() == ["out.h5"] and Path("out.h5").read_bytes() == before
