"""Which files an output may replace, its lock and its mode."""

import fcntl
import os
import shutil
from pathlib import Path

import h5py
import pytest
import uproot

import calopipe
from calopipe import writing
from calopipe.plot.command import main as plot
from calopipe.study.compare import main as compare
from calopipe.writing import Output

HITS = {"offsets": [0, 1], "id": [1], "energy": [5], "eta": [0], "phi": [0]}
MAKING = {
    "calopipe-convert": ["hits.csv"],
    "calopipe-convert --geometry": ["--geometry", "cells.csv"],
    "calopipe-convert --noise": ["--geometry", "g.h5", "--noise", "5MeV"],
}


@pytest.fixture(autouse=True)
def inputs(convert):
    Path("hits.csv").write_text("run,event,id,energy [MeV]\n1,1,1,5\n")
    Path("cells.csv").write_text("id,x [mm],y [mm],z [mm],dx [mm],dy [mm]\n1,0,0,9,1,1\n2,1,0,9,1,1\n")
    convert("--geometry", "cells.csv", "-o", "g.h5")
    calopipe.write_events("own.h5", hits=HITS)


def recorded(name):
    with h5py.File(name, "w") as file:
        file.attrs["calopipe_format"], file.attrs["calopipe_version"] = "events", 1
        file["events/run"], file["events/event"] = [1], [1]
    return Path(name).read_bytes()


@pytest.mark.parametrize("writer", MAKING)
def test_only_the_same_writer_replaces_a_file(convert, writer):
    convert(*MAKING[writer], "-o", "out.h5")
    convert(*MAKING[writer], "-o", "out.h5")
    before = Path("out.h5").read_bytes()
    for other in set(MAKING) - {writer}:
        assert f"{writer} wrote it, not {other};" in convert(*MAKING[other], "-o", "out.h5", status=1)
    with pytest.raises(calopipe.Error, match="force=True"):
        calopipe.write_events("out.h5", hits=HITS)
    assert Path("out.h5").read_bytes() == before
    calopipe.write_events("out.h5", hits=HITS, force=True)
    with h5py.File("out.h5") as file:
        assert file.attrs["written_by"] == "calopipe.write_events"


@pytest.mark.parametrize("writer", MAKING)
def test_an_output_of_the_first_release_is_known_by_its_contents(convert, writer):
    convert(*MAKING[writer], "-o", "out.h5")
    with h5py.File("out.h5", "a") as file:
        del file.attrs["written_by"]
        if writer == "calopipe-convert":  # as it stored events then
            numbers = file.pop("events/event")[:]
            packing = {"chunks": (1 << 15,), "compression": 1, "shuffle": True}
            file.create_dataset("events/event", data=numbers, maxshape=(None,), **packing)
    for other in set(MAKING) - {writer}:
        convert(*MAKING[other], "-o", "out.h5", status=1)
    convert(*MAKING[writer], "-o", "out.h5")


def test_the_output_of_a_job_of_the_first_release_stays(convert, source):
    shutil.copyfile(source / "tests/jobs/version1/events.h5", "out.h5")
    assert "a calopipe job wrote it" in convert("hits.csv", "-o", "out.h5", status=1)


@pytest.mark.parametrize("name", ["out.h5", "out.root", "out.parquet", "out.csv"])
def test_recorded_hits_stay_under_any_name(convert, name):
    before = recorded(name)
    assert "--force" in convert("hits.csv", "-o", name, status=1)
    assert Path(name).read_bytes() == before
    convert("hits.csv", "-o", name, "--force")
    convert("hits.csv", "-o", name)


def test_the_root_file_of_another_program_stays(convert):
    with uproot.recreate("beam.root") as file:
        file["note"] = "recorded"
    assert "another program wrote it" in convert("hits.csv", "-o", "beam.root", status=1)


@pytest.mark.parametrize("name", ["out.png", "out.svg", "out.pdf", "out.jpg", "report"])
def test_pictures_and_reports_replace_their_own_format(name):
    def draw(*more):
        if name == "report":
            return compare(["own.h5:hits", "own.h5:hits", "--json", name, *more])
        return plot(["own.h5", "--spectra", "energy", "--dpi", "10", "-o", name, *more])

    before = recorded(name)
    assert (draw(), Path(name).read_bytes()) == (1, before)
    assert (draw("--force"), draw()) == (0, 0)


def test_a_file_keeps_its_mode_and_its_protection(convert):
    Path("out.csv").write_text("any,table\n")
    os.chmod("out.csv", 0o640)
    convert("hits.csv", "-o", "out.csv")
    assert os.stat("out.csv").st_mode & 0o777 == 0o640
    os.chmod("out.csv", 0o400)
    assert "write-protected" in convert("hits.csv", "-o", "out.csv", status=1)
    convert("hits.csv", "-o", "out.csv", "--force")
    assert os.stat("out.csv").st_mode & 0o777 == 0o400


def test_force_spares_the_inputs(convert):
    assert "one of the inputs" in convert("hits.csv", "-o", "hits.csv", "--force", status=2)


def test_a_second_writer_is_refused_and_partial_files_stay(convert):
    Path("out.h5.77.partial").write_text("of a job on another machine")
    with open("out.h5.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "still running" in convert("hits.csv", "-o", "out.h5", "--force", status=1)
    convert("hits.csv", "-o", "out.h5")
    assert sorted(map(str, Path().glob("out*"))) == ["out.h5", "out.h5.77.partial"]
    with writing.replacing(Output(Path("out.csv"), "csv", "a test")):
        assert "still running" in convert("hits.csv", "-o", "out.csv", status=1)


def test_a_file_that_appears_meanwhile_stays():
    with pytest.raises(calopipe.Error, match="another program"), writing.create(Output(Path("out.h5"), "events", "a")):
        before = recorded("out.h5")
    assert Path("out.h5").read_bytes() == before
