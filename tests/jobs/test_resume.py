"""Parts, resuming, kills, full disks and rival jobs."""

import contextlib
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import harness
import pytest
from event_files import assert_same, contents, outputs, write_inputs

PARTS = ["cluster.ini", "output.events_per_file=5"]


@pytest.fixture(autouse=True)
def _inputs(_environment):
    write_inputs()


def parts(stem="out"):
    return sorted(Path().glob(f"{stem}.*.h5"))


def assert_parts_make_the_whole(calopipe, stem="out"):
    calopipe("run", "cluster.ini", "output.file=whole.h5")
    calopipe("merge", "merged.h5", *parts(stem))
    assert_same(contents("merged.h5"), contents("whole.h5"))


@pytest.mark.parametrize(("size", "lengths"), [(5, [5, 5, 2]), (6, [6, 6]), (99, [12])])
def test_parts_hold_the_events_in_order(calopipe, size, lengths):
    calopipe("run", "cluster.ini", f"output.events_per_file={size}", "--batch", 4)
    assert outputs() == [f"out.{part:06}.h5" for part in range(len(lengths))]
    assert [len(contents(part)["events/event"]) for part in parts()] == lengths
    assert_parts_make_the_whole(calopipe)


@pytest.mark.parametrize("lost", [[], [2], [1], [0, 1, 2]])
def test_resuming_writes_from_the_first_missing_part_on(calopipe, lost):
    calopipe("run", *PARTS)
    before = [part.stat().st_mtime_ns for part in parts()]
    for part in lost:
        os.remove(f"out.{part:06}.h5")
    calopipe("run", *PARTS, "--resume", "--threads", 1, "--batch", 3)
    kept = [part.stat().st_mtime_ns == then for part, then in zip(parts(), before, strict=True)]
    assert kept == [part < min(lost, default=3) for part in range(3)]
    assert_parts_make_the_whole(calopipe)


def test_outputs_that_stopped_at_different_events(calopipe):
    second = "[second]\nmodule = hdf5_output\nfile = second.h5\ncollections = clusters\nevents_per_file = 2\n"
    Path("two.ini").write_text(Path("cluster.ini").read_text() + second)
    for size, first_keeps, second_keeps in ((5, 2, 3), (0, 0, 5)):
        calopipe("run", "two.ini", f"output.events_per_file={size}")
        for path in (parts() or [Path("out.h5")])[first_keeps:] + parts("second")[second_keeps:]:
            path.unlink()
        calopipe("run", "two.ini", f"output.events_per_file={size}", "--resume")
        assert_parts_make_the_whole(calopipe, "second")
        if size:
            assert_parts_make_the_whole(calopipe)
        else:
            calopipe("diff", "out.h5", "whole.h5")
        for path in parts() + parts("second"):
            path.unlink()


def test_resuming_another_job_is_refused(calopipe):
    calopipe("run", *PARTS)
    parts()[-1].unlink()
    before = {name: Path(name).read_bytes() for name in outputs()}

    def refusal(*arguments):
        message = calopipe("run", *PARTS, *arguments, status=2).stderr
        assert {name: Path(name).read_bytes() for name in outputs()} == before
        return message

    assert "go on with --resume, or remove the parts" in refusal()
    assert "clusters.seed_threshold differs" in refusal("--resume", "clusters.seed_threshold=5")
    assert "output.events_per_file differs" in refusal("--resume", "output.events_per_file=4")
    assert "choice of events differs" in refusal("--resume", "--skip", 1)
    assert "shards" in refusal("--resume", "--shard", "0/2")
    with h5py.File("conditions.h5", "a") as file:
        file["cells/noise"][0, 0] += 1
    assert "conditions.h5 differs" in refusal("--resume")


@contextlib.contextmanager
def running(*arguments):
    command = [harness.PROGRAM, "run", *arguments, "--backend", harness.BACKEND]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            yield job
        finally:
            job.kill()


def wait_for(condition, job):
    deadline = time.monotonic() + 60
    while not condition() and job.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.001)


ENDLESS = """
[job]
geometry = geometry.h5
conditions = conditions.h5
[input]
module = simulate
events = 1000000000
[output]
module = hdf5_output
file = out.h5
collections = hits
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_second_job_keeps_off_a_name_in_use(calopipe, ending):
    calopipe("run", "cluster.ini")
    older = Path("out.h5").read_bytes()
    Path("other.h5").write_bytes(older)
    Path("endless.ini").write_text(ENDLESS)
    with running("endless.ini", "--threads", "1") as first:
        wait_for(lambda: any(Path().glob("out.h5.*.partial")), first)
        for arguments in ([], ["--resume"], ["--resume", "output.events_per_file=5"]):
            assert "still running" in calopipe("run", "cluster.ini", *arguments, status=1).stderr
        assert "still running" in calopipe("merge", "out.h5", "other.h5", status=1).stderr
        assert len(outputs()) == 3
        first.send_signal(ending)
        assert first.wait(30) != 0
    assert Path("out.h5").read_bytes() == older
    assert len(outputs()) == (1 if ending == signal.SIGTERM else 3)
    calopipe("run", "copy.ini")
    assert outputs() == ["out.h5"]


@pytest.mark.slow_in_teams
def test_twenty_kills_lose_and_repeat_no_event(calopipe):
    write_inputs(events=1200)
    moments = random.Random(8)
    arguments = ["cluster.ini", "output.events_per_file=10", "--resume"]
    kills = 0
    while kills < 20:
        known = parts()
        wanted = len(known) + moments.randrange(4)
        with running(*arguments) as job:
            wait_for(lambda wanted=wanted: len(parts()) >= wanted, job)
            time.sleep(moments.uniform(0, 0.005))
        assert job.returncode in (0, -signal.SIGKILL)
        kills += job.returncode != 0
        for part in parts()[len(known) :]:
            first = 10 * int(part.name.split(".")[1])
            assert list(contents(part)["events/event"]) == list(range(first, first + 10))
        if job.returncode == 0:  # it was too quick for us, so begin again
            assert_parts_make_the_whole(calopipe)
            for part in parts():
                part.unlink()
    calopipe("run", *arguments)
    assert outputs() == [f"out.{part:06}.h5" for part in range(120)]
    assert_parts_make_the_whole(calopipe)


@pytest.mark.parametrize("limit", [100, 5000, 300_000, 900_000])
def test_a_write_that_fails_at_any_stage(calopipe, limit):
    def restrict():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    harness.write_events("in.h5", [{"energy": range(50_000)}] * 5)
    failed = calopipe("run", "copy.ini", status=1, preexec_fn=restrict)
    assert "out.h5: cannot write it: File too large" in failed.stderr and not outputs()


FULL_DISK = """
mount -t tmpfs -o size=128k none disk || exit 77
"$@" 2> full.txt && exit 1
ls disk > names.txt
cp disk/* full
mount -o remount,size=16m disk
"$@" --resume && cp disk/* .
"""


def test_a_full_disk_is_reported_and_resumed_from(calopipe):
    """The disk is a small tmpfs that only the test's own mount namespace sees."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("cannot make a mount namespace")
    write_inputs(events=100)
    for folder in ("disk", "full"):
        Path(folder).mkdir()
    job = [harness.PROGRAM, "run", *PARTS, "output.file=disk/out.h5", "--backend", harness.BACKEND]
    status = subprocess.run([*private, "sh", "-c", FULL_DISK, "sh", *job], check=False, timeout=300).returncode
    if status == 77:
        pytest.skip("cannot mount a tmpfs")
    assert status == 0 and "cannot write it: No space left on device" in Path("full.txt").read_text()
    names = Path("names.txt").read_text().split()
    assert 0 < len(names) < 20 and names == [part.name for part in parts()[: len(names)]]
    for name in names:
        assert Path("full", name).read_bytes() == Path(name).read_bytes()
    assert_parts_make_the_whole(calopipe)
