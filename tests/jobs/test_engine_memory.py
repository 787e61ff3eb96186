"""The memory plan: overflow, growth, shrinking, limits, and the debug mode."""

import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from toy import JOB, REPEAT, SOURCE, expected, output, report, values


@pytest.mark.parametrize("rows, reruns", [(63, 0), (64, 0), (65, 1), (100000, 1)])
def test_rows_under_at_and_over_the_capacity(run_job, rows, reruns):
    run_job(JOB, "more.reserve=64", "input.huge_at=4", f"input.huge_rows={rows}", "--batch=10", "--report=report.json")
    assert values() == expected(range(10), (5, 5, 5, 5, rows, 5, 5, 5, 5, 5))
    assert values(column="tag") == list(range(10))
    assert report()["rerun_events"] == reruns


def test_overflows_in_two_modules_and_a_plan_that_learns(run_job):
    job = SOURCE + REPEAT + "[most]\nmodule = toy_repeat\nfactor = 3\nreserve = 0\n" + output("more most")
    run_job(job, "more.factor=50", "input.events=300", "--batch=3", "--threads=2", "--report=report.json")
    assert values() == expected(range(300), factor=50)
    assert values("most") == expected(range(300), factor=150)
    assert 2 <= report()["rerun_events"] <= 15


def test_the_plan_shrinks_after_a_huge_event(run_job):
    run_job(JOB, "input.events=600", "input.huge_at=2", "input.huge_rows=200000", "--batch=4", "--report=report.json")
    assert values()[3:] == expected(range(3, 600))
    assert report()["bytes_per_event"] > 1600000
    assert report()["final_bytes_per_event"] < 2000


def test_the_batch_shrinks_to_the_limit(run_job):
    run_job(JOB, "input.rows=50000", "job.memory_limit=1 MiB", "--report=report.json")
    assert values() == expected(range(10), (50000,))
    assert report()["batch"] == 1


@pytest.mark.parametrize(
    "overrides, start, table",
    [
        (["input.huge_at=4", "input.huge_rows=1000000"], "run 1, event 104 (position 4) needs", "input 4 MB"),
        (["more.factor=100000", "job.on_error=skip"], "run 1, event 100 (position 0) needs", "more 2 MB"),
        (["--batch=1000000000"], "a batch of 1000000000 events needs", "more 132 GB"),
    ],
)
def test_past_the_limit(run_job, overrides, start, table):
    message = run_job(JOB, "job.memory_limit=1 MiB", *overrides, status=1).stderr
    assert start in message and table in message and "raise job.memory_limit" in message
    assert os.listdir() == ["job.ini"]


def test_an_event_with_too_many_rows_is_refused(run_job):
    assert "the most is 1073741823" in run_job(JOB, "input.huge_at=0", "input.huge_rows=2000000000", status=1).stderr


# A child's peak starts at its parent's, and pytest's own would hide the job's.
PEAK_OF_CHILD = """
import os, sys
assert os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:]) == 0
import resource
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.no_sanitizers
def test_memory_stays_flat():
    Path("job.ini").write_text(SOURCE + REPEAT)

    def peak(events):
        command = ["calopipe", "run", "job.ini", f"input.events={events}", "more.factor=2", "--batch=2", "--quiet"]
        command += ["--threads=2", "--backend", harness.BACKEND, "--report=report.json"]
        kilobytes = int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_OF_CHILD, *command]))
        assert report()["events"] == events
        return kilobytes

    assert peak(100000) < peak(1000) + 2000  # kB


def test_check_prints_the_plan_and_what_sharing_saves(run_job):
    chain = "".join(f"[step{i}]\nmodule = toy_repeat\n" for i in range(4))
    job = SOURCE + chain + output("step3")
    text = run_job(job, "input.rows=250000", command="check").stdout
    assert re.search(r"step1 +250000 +1 MB +from step1 to step2", text)
    assert "3 MB for each event; sharing saves 6 MB" in text
    assert (
        "raise job.memory_limit"
        in run_job(job, "input.rows=1e6", "job.memory_limit=1 MB", command="check", status=1).stderr
    )
    assert os.listdir() == ["job.ini"]


@pytest.mark.parametrize(
    "fault, message",
    [
        ("write_input", "[more] wrote to row 2 of input.value, which belongs to [input], in run 1, event 103"),
        ("overrun", "[more] wrote past the end of more.value, at row 5 of 5, in run 1, event 103"),
        ("resize_input", '[more] changed the row count of "input", which is not its own, in run 1, event 103'),
    ],
)
def test_debug_names_the_module_at_fault(run_job, fault, message):
    assert message in run_job(JOB, "job.debug=true", f"more.fault={fault}", status=1).stderr


@pytest.mark.parametrize("poison, word", [("ones", 0xFFFFFFFF), ("zeros", 0)])
def test_debug_poisons_fresh_memory(run_job, poison, word):
    run_job(JOB, "job.debug=true", f"job.poison={poison}", "more.fault=read_fresh")
    assert values() == [[word] * 5] * 10


@pytest.mark.no_sanitizers
def test_a_crash_names_the_module_and_the_events(run_job):
    options = ["more.fault=crash", "job.on_error=skip"]
    if harness.BACKEND == "cuda":
        assert "job.debug=true names the module" in run_job(JOB, *options, status=1).stderr
        assert (
            "[more] failed on the GPU, on run 1, event 103" in run_job(JOB, *options, "job.debug=true", status=1).stderr
        )
    else:

        def no_core():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        message = run_job(JOB, *options, "--batch=2", status=-signal.SIGSEGV, preexec_fn=no_core).stderr
        assert "[more] (module toy_repeat) in `produce`, kernel misbehave, on run 1, event 102" in message
        assert "to run 1, event 103" in message
    assert not Path("out.h5").exists()


@pytest.mark.slow
def test_the_demo_chain_reads_nothing_that_it_did_not_write(calopipe):
    """The ordinary run has a busy event and then a nearly empty one in the same memory."""
    busy, empty = (["input.pileup=200"], ["input.readout=zero_suppressed", "input.noise_threshold=4"])
    for name, settings in (("busy", busy), ("empty", [*empty, "input.pileup=0"])):
        calopipe(
            "run", "calopipe:demo.ini", "--events=1", *settings, "output.collections=hits", f"output.file={name}.h5"
        )
    job = [
        "calopipe:generic.ini",
        "job.geometry=calopipe:demo-geometry.h5",
        "job.conditions=calopipe:demo-conditions.h5",
    ]
    job += ["input.files=busy.h5 empty.h5", "--threads=1", "--batch=1", "job.streams=1"]
    calopipe("run", *job, "output.file=plain.h5")
    assert all(len(event["energy"]) for event in harness.read_events("plain.h5", "clusters"))
    for poison in ("ones", "zeros"):
        calopipe("run", *job, "job.debug=true", f"job.poison={poison}", f"output.file={poison}.h5")
        calopipe("diff", "plain.h5", f"{poison}.h5")


@pytest.mark.slow_in_teams
def test_many_more_exported_columns_than_events(run_job):
    """A GPU's export then needs more room for the columns' places than for the events'."""
    names = [f"step{i}" for i in range(150)]
    chain = "".join(f"[{name}]\nmodule = toy_repeat\noffset = 1\n" for name in names)
    run_job(SOURCE + chain + output(" ".join(names)), "input.events=24", "--batch=1")
    for i in (0, 75, 149):
        assert values(names[i]) == expected(range(24), offset=i + 1)
