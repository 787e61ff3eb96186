"""What every format gets from the output service, tried on event files and on the toy format."""

import fcntl
import os
import shutil
import stat
import subprocess
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest
from event_files import assert_same, contents, outputs, put, random_hits, replace, write_inputs

TOY = ["output.module=toy_format", "output.file=out.txt"]


@pytest.fixture(autouse=True)
def _inputs(_environment):
    write_inputs()


@pytest.fixture(params=["hdf5_output", "toy_format"])
def run(request, calopipe):
    """Runs cluster.ini with one of the formats."""
    return lambda *arguments, **options: calopipe(
        "run", "cluster.ini", f"output.module={request.param}", *arguments, **options
    )


def body(path):
    """The lines of a toy file before its provenance."""
    return sorted(Path(path).read_text().split("\njob ")[0].split("\n"))


def test_a_second_format_gets_parts_resuming_shards_and_provenance(calopipe):
    replace("in.h5", "hits/id", put(contents("in.h5")["hits/offsets"][2], 999))
    job = ["run", "cluster.ini", "job.on_error=skip", "output.members=false"]
    calopipe(*job)
    rows = np.diff(contents("out.h5")["clusters/offsets"])
    events = [f"event {number} {count}" for number, count in zip(contents("out.h5")["events/event"], rows, strict=True)]
    expected = sorted([*events, "lost 2", f"total {rows.sum()}"])
    shards = [[*job, *TOY, "output.events_per_file=4", f"--shard={i}/2", f"output.file=s{i}.txt"] for i in range(2)]
    for shard in shards:
        calopipe(*shard)
    Path("s1.000001.txt").unlink()
    kept = Path("s1.000000.txt").stat().st_ino
    assert "part 1 of shard 1/2 is missing" in calopipe("merge", "out.txt", "s?.0*.txt", status=1).stderr
    assert "seed_threshold differs" in calopipe(*shards[1], "--resume", "clusters.seed_threshold=5", status=2).stderr
    calopipe(*shards[1], "--resume")
    assert Path("s1.000000.txt").stat().st_ino == kept
    assert "11 events from 4 files" in calopipe("merge", "out.txt", "s?.0*.txt").stdout
    assert body("out.txt") == expected and "\nwritten_by calopipe merge\n" in Path("out.txt").read_text()

    off_the_path = {"env": {"CALOPIPE_PLUGIN_PATH": ""}}
    assert "--format" in calopipe("merge", "out.txt", "s?.0*.txt", status=1, **off_the_path).stderr
    calopipe("merge", "out.txt", "s?.0*.txt", "--format", harness.TEST_PLUGINS / "toy_format.so", **off_the_path)


@pytest.mark.no_sanitizers
def test_a_format_may_be_written_in_cpp(calopipe):
    flags = ["-x", "c++", "-std=c++20", "-shared", "-fPIC", f"-I{harness.PREFIX}/include"]
    subprocess.run(["c++", *flags, harness.SOURCE / "tests/plugins/toy_format.c", "-o", "cpp.so"], check=True)
    calopipe("run", "cluster.ini", *TOY)
    calopipe("run", "cluster.ini", "output.module=./cpp.so", "output.file=cpp.txt")
    assert body("cpp.txt") == body("out.txt")


def test_the_lock_is_taken(run):
    with open("out.h5.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "still running" in run(status=1).stderr


def test_only_an_earlier_output_of_the_same_shard_is_replaced(run, calopipe):
    def refusal(*arguments):
        before = Path("out.h5").read_bytes()
        message = run(*arguments, status=2).stderr
        assert Path("out.h5").read_bytes() == before and outputs() == ["out.h5"] and "--force" in message
        return message

    shutil.copy("in.h5", "out.h5")
    assert "no earlier output" in refusal()
    Path("out.h5").chmod(0o640)
    run("--force", "--shard=0/2")
    run("--shard=0/2", "clusters.seed_threshold=5")
    assert stat.S_IMODE(Path("out.h5").stat().st_mode) == 0o640
    assert "holds shard 0/2" in refusal("--shard=1/2") and "holds shard 0/2" in refusal()
    Path("out.h5").chmod(0o440)
    assert "write-protected" in refusal("--shard=0/2")
    Path("out.h5").unlink()
    Path("out.h5").touch()
    run()
    run("output.file=other.h5")
    assert "calopipe run wrote it" in calopipe("merge", "out.h5", "other.h5", status=2).stderr
    calopipe("merge", "--force", "out.h5", "other.h5")
    calopipe("merge", "out.h5", "other.h5")
    assert "calopipe merge wrote it" in refusal()


def test_force_removes_the_parts_of_an_earlier_run_but_no_input(calopipe):
    calopipe("run", "copy.ini", "output.events_per_file=2")
    calopipe("run", "copy.ini", "output.events_per_file=6", "--force")
    again = calopipe("run", "copy.ini", "output.events_per_file=3", "input.files=out.0*.h5", "--force", status=2)
    assert "would overwrite" in again.stderr and outputs() == ["out.000000.h5", "out.000001.h5"]


def test_partial_files_of_other_machines_and_programs_stay(calopipe):
    others = ["out.h5.0123abcd-4000000.partial", "out.h5.0123abcd.partial", "out.h5.lock"]
    for name in others:
        Path(name).write_text("in use")
    calopipe("run", "copy.ini")
    assert outputs() == ["out.h5", *others]


def test_a_name_may_be_as_long_as_the_file_system_allows(calopipe):
    calopipe("run", "copy.ini", f"output.file=out{'x' * 249}.h5")
    assert len(outputs()) == 1


def test_an_output_without_events_or_anything_to_write_is_refused(calopipe):
    assert "nothing to write" in calopipe("run", "copy.ini", "output.collections=", status=2).stderr
    harness.write_events("in.h5", [{"id": [999], "energy": [1]}] * 4)
    job = ["run", "cluster.ini", "job.on_error=skip"]
    assert "all 4 events" in calopipe(*job, status=1).stderr and not outputs()
    for _ in range(2):
        assert "all " in calopipe(*job, "output.events_per_file=3", "--resume", status=1).stderr
    for shard in range(2):
        calopipe(*job, f"--shard={shard}/2", f"output.file=shard{shard}.h5")
    assert "all 4 events" in calopipe("merge", "merged.h5", "shard?.h5", status=1).stderr


def test_a_job_that_takes_no_event_is_refused(calopipe):
    for shard in ("0/1", "1/2"):
        assert "none of the input's 12" in calopipe("run", "copy.ini", "--skip=12", "--shard", shard, status=2).stderr
    harness.write_events("in.h5", [{"id": [999], "energy": [1]}])
    assert (
        "all 1 events" in calopipe("run", "cluster.ini", "job.on_error=skip", "output.enabled=false", status=1).stderr
    )
    assert not outputs()
    calopipe("run", "copy.ini", "--events=0")
    calopipe("run", "copy.ini", "input.files=out.h5", "output.file=none.h5", "--skip=3")


@pytest.mark.parametrize(
    ("flag", "name"), [("--report=side", "side"), ("--trace=side", "side"), ("--dump=clusters", "clusters-dump.ini")]
)
def test_the_file_of_a_flag_replaces_only_its_like(calopipe, flag, name):
    shutil.copy("copy.ini", name)
    assert "--force" in calopipe("run", "cluster.ini", flag, status=2).stderr
    assert Path(name).read_text() == Path("copy.ini").read_text() and not [*outputs(), *Path().glob("*dump.h5")]
    Path(name).chmod(0o600)
    calopipe("run", "cluster.ini", flag, "--force")
    calopipe("run", "cluster.ini", flag)
    assert stat.S_IMODE(Path(name).stat().st_mode) == 0o600
    with open(f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "still running" in calopipe("run", "cluster.ini", flag, status=1).stderr


def shard_in_folder(calopipe, shard, change=lambda: None):
    """Runs a shard on copies of the inputs and of a plugin, as on a batch node."""
    folder = Path(f"node{shard}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in ("cluster.ini", "in.h5", "geometry.h5", "conditions.h5", harness.TEST_PLUGINS / "toy_format.so"):
        shutil.copy(name, folder)
    change()
    output = ["output.module=./toy_format.so", f"output.file=../shard{shard}.txt"]
    calopipe("run", "cluster.ini", *output, f"--shard={shard}/2", cwd=folder)


def flip(path, where):
    """Changes one bit, and keeps the file's size and time."""
    then, data = os.stat(path), bytearray(Path(path).read_bytes())
    data[where(data)] ^= 1
    Path(path).write_bytes(data)
    os.utime(path, ns=(then.st_atime_ns, then.st_mtime_ns))


def test_inputs_and_plugins_are_known_by_their_contents(calopipe):
    for path in ("in.h5", "conditions.h5"):
        replace(path, "other/filling", np.frombuffer(b"." * 3_000_000, "u1"))
    shard_in_folder(calopipe, 0)
    shard_in_folder(calopipe, 1)
    calopipe("merge", "out.txt", "shard?.txt")
    changes = {
        "in.h5": lambda data: data.rindex(b"...."),
        "conditions.h5": lambda data: data.index(b"....") + 1_234_567,
        "toy_format.so": lambda data: data.index(b"this is no toy file"),
    }
    for name, where in changes.items():
        shard_in_folder(calopipe, 1, lambda name=name, where=where: flip(f"node1/{name}", where))
        assert f"{name} differs" in calopipe("merge", "out.txt", "shard?.txt", status=1).stderr


def test_only_the_first_piece_lists_many_inputs(calopipe):
    for i in range(60):
        harness.write_events(f"a long name for the file of events number {i:02}.h5", random_hits(1, seed=i))
    job = ["run", "copy.ini", "input.files=a*.h5", "output.events_per_file=20"]
    calopipe(*job)
    with h5py.File("out.000001.h5") as file:
        assert not len(file["provenance/inputs"]) and len(file["provenance/job"][()]) < 1000
    Path("out.000002.h5").unlink()
    calopipe(*job, "--resume")
    calopipe("merge", "out.h5", *reversed(outputs()))
    assert calopipe("show", "--job", "out.h5").stdout.count("a long name") == 60
    harness.write_events("a long name for the file of events number 59.h5", random_hits(1, seed=99))
    assert "number 59.h5 differs" in calopipe(*job, "--resume", status=2).stderr
    Path("out.000000.h5").unlink()
    assert "its inputs and plugins differs" in calopipe(*job, "--resume", status=2).stderr


def test_a_job_reads_each_event_of_another_once(calopipe):
    def read(files, *arguments, status=0):
        job = ["copy.ini", f"input.files={files}", "output.file=read.h5"]
        return calopipe("run", *job, *arguments, status=status).stderr

    for shard in range(3):
        calopipe("run", "copy.ini", "output.events_per_file=2", f"--shard={shard}/3", f"output.file=out{shard}.h5")
    calopipe("merge", "whole.h5", "out*.h5")
    read("out*.h5")
    calopipe("diff", "read.h5", "whole.h5")
    assert "count twice" in read("whole.h5 out1.000001.h5", status=2)
    assert "shard 2/3 is missing" in read("out[01].*.h5", status=2)
    assert "part 1 of shard 0/3 is missing" in read("out?.000000.h5", status=2)
    for files in ("out1.*.h5", "out1.000001.h5"):
        read(files)
    read("out?.000000.h5", "input.incomplete=true")
    assert list(contents("read.h5")["events/event"]) == [0, 1, 4, 5, 8, 9]


def as_of_the_first_release(path):
    with h5py.File(path, "a") as file:
        record = file["provenance"]
        del record["settings"], record["contents"], record.attrs["skipped"], record.attrs["identity"]
        del file.attrs["written_by"], file.attrs["positions_hash"]
        record["version"][()] = "0.2.0"


def test_parts_of_the_first_release_are_merged_and_resumed_from(calopipe):
    job = ["run", "cluster.ini", "output.events_per_file=5"]
    calopipe("run", "cluster.ini", "output.file=whole.h5")
    calopipe(*job)
    for path in [*outputs(), "whole.h5"]:
        as_of_the_first_release(path)
    calopipe("merge", "merged.h5", "out.0*.h5")
    assert_same(contents("merged.h5"), contents("whole.h5"))
    assert "count twice" in calopipe("run", "copy.ini", "input.files=merged.h5 out.000001.h5", status=2).stderr
    assert "another job wrote it" in calopipe("merge", "whole.h5", "out.0*.h5", status=2).stderr
    calopipe("run", "cluster.ini", "output.file=whole.h5")

    Path("out.000002.h5").unlink()
    assert "seed_threshold differs" in calopipe(*job, "--resume", "clusters.seed_threshold=5", status=2).stderr
    assert "again, since calopipe 0.2.0 wrote them" in calopipe(*job, "--resume").stderr
    calopipe("merge", "merged.h5", "out.0*.h5")
    assert_same(contents("merged.h5"), contents("whole.h5"))
