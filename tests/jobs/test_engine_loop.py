"""The event loop: order, selection, intervals, failures, signals and reports."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest
from toy import JOB, REPEAT, SOURCE, expected, output, report, values

ROWS = (0, 0, 7, 1, 0, 300, 33, 0)
MIXED = "input.rows=" + " ".join(map(str, ROWS))


@pytest.mark.parametrize(
    "options",
    [
        "--batch=1 --threads=1",
        "--batch=1 --threads=4",
        "--batch=5 --threads=3",
        "--batch=64",
        "--batch=8 job.streams=1 job.graphs=false",
        "--batch=8 job.export_blocks=1 job.wait=spin",
        "job.debug=true",
        "",
    ],
)
def test_results_keep_their_order_whatever_the_batches(run_job, options):
    run_job(JOB, "input.events=200", MIXED, "more.factor=3", "more.offset=2", *options.split())
    assert values() == expected(range(200), ROWS, 3, 2)
    assert values(column="tag") == list(range(200))


@pytest.mark.parametrize("override, result", [("input.events=0", []), ("input.rows=0", [[]] * 10)])
def test_empty_input(run_job, override, result):
    run_job(JOB, override)
    assert values() == result


@pytest.mark.parametrize(
    "options, positions",
    [
        ("--events 3", [0, 1, 2]),
        ("--skip 8", [8, 9]),
        ("--events 0", []),
        ("--events 0", []),
        ("--skip 1 --events 7 --shard 0/3", [1, 2]),
        ("--skip 1 --events 7 --shard 1/3", [3, 4]),
        ("--skip 1 --events 7 --shard 2/3", [5, 6, 7]),
        ("--events 1 --shard 0/2", []),
        ("--only 2:106", [6]),
    ],
)
def test_selection(run_job, options, positions):
    run_job(JOB, "input.events_per_run=4", *options.split())
    assert values() == expected(positions)


def test_only_fails_without_a_match(run_job):
    assert "no event 106 in run 9" in run_job(JOB, "--only", "9:106", status=1).stderr
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    "options, message",
    [
        ("--shard 2/2", "--shard takes I/N"),
        ("--batch 0", "--batch takes N"),
        ("--events -1", "--events takes N"),
        ("--events 1e3", "--events takes N"),
        ("--events", "--events takes N"),
        ("--only 5", "--only takes RUN:EVENT"),
        ("--treads 2", 'did you mean "--threads"'),
        ("--backend gpu", 'backend cannot be "gpu"; the choices are: auto cuda cpu'),
        ("job.on_eror=skip", 'did you mean "on_error"'),
        ("--report job.ini", "would overwrite"),
        ("--report a.json --trace ./a.json", "would overwrite"),
    ],
)
def test_wrong_command_line(run_job, options, message):
    assert message in run_job(JOB, "--backend=cpu", *options.split(), status=2).stderr
    assert os.listdir() == ["job.ini"]
    assert Path("job.ini").read_text() == JOB


def test_each_run_gets_its_interval(run_job):
    runs = np.arange(1, 25, 2)
    with harness.create("conditions.h5", "conditions") as file:
        file["intervals/first_run"] = runs.astype("u4")
        file["intervals/last_run"] = (runs + 1).astype("u4")
        file["toy/shift"] = (10 * runs).astype("u4").reshape(-1, 1)
    options = ["job.conditions=conditions.h5", "more.table=toy/shift", "input.events_per_run=3", "--batch=4"]
    run_job(JOB, *options, "input.events=72")
    assert values() == [expected([p], offset=10 * (p // 6 * 2 + 1))[0] for p in range(72)]
    assert "run 25" in run_job(JOB, *options, "input.events=73", status=1).stderr


@pytest.mark.parametrize(
    "override, message",
    [
        ("more.fault=raise", "run 1, event 103 (position 3): [more] dislikes the value 3000"),
        ("input.raise_at=3", "run 1, event 103 (position 3): [input] found the bad word 77 in the data"),
        ("input.fail_at=3", "[input] cannot read on"),
    ],
)
def test_a_failure_leaves_the_older_file(run_job, override, message):
    run_job(JOB, "--events=1")
    older = Path("out.h5").read_bytes()
    assert message in run_job(JOB, override, "--batch=2", status=1).stderr
    assert Path("out.h5").read_bytes() == older
    assert sorted(os.listdir()) == ["job.ini", "out.h5"]


@pytest.mark.no_sanitizers
def test_a_module_that_exits_does_not_pass_for_success(run_job):
    assert (
        "exit was called by [input] (module toy_source) in `fill`" in run_job(JOB, "input.exit_at=3", status=1).stderr
    )
    assert not Path("out.h5").exists()


def test_a_report_cannot_replace_an_older_output(run_job):
    run_job(JOB, "--events=1")
    older = Path("out.h5").read_bytes()
    assert "would overwrite" in run_job(JOB, "--report=out.h5", status=2).stderr
    assert Path("out.h5").read_bytes() == older


def test_the_earliest_bad_event_is_reported(run_job):
    done = run_job(JOB, "more.fault=raise", "input.raise_at=4", "--batch=1", "--threads=4", status=1)
    assert "position 3" in done.stderr


@pytest.mark.parametrize("batch", [1, 10])
def test_skipping_leaves_the_neighbours_unchanged(run_job, batch):
    options = ["job.on_error=skip", "more.fault=raise", "input.raise_at=6", "more.factor=2"]
    done = run_job(JOB, *options, f"--batch={batch}", "--report=report.json")
    assert values() == expected([0, 1, 2, 4, 5, 7, 8, 9], factor=2)
    assert "left out run 1, event 103" in done.stderr
    assert report()["skipped_events"] == 2
    with h5py.File("out.h5") as file:
        assert file["skipped/event"][:].tolist() == [103, 106]
        assert file["skipped/reason"].asstr()[0] == "[more] dislikes the value 3000"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_job(number):
    Path("job.ini").write_text(JOB)
    command = ["calopipe", "run", "job.ini", "input.events=1000000", "input.sleep_ms=5", "--backend", harness.BACKEND]
    with subprocess.Popen(
        [*command, "--report=report.json"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),  # as in a script's background job
    ) as process:
        while not any(Path().glob("report.json.*.partial")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert "stopped" in process.communicate(timeout=10)[1]
    assert process.returncode == 128 + number
    assert sorted(os.listdir()) == ["job.ini", "report.json"]
    assert report()["complete"] is False


def test_summary_report_and_trace(run_job):
    done = run_job(JOB, "--batch=5", "--report", "report.json", "--trace", "trace.json")
    for text in (harness.BACKEND, "10 in", "events/s", "more (toy_repeat)", "out.h5"):
        assert text in done.stdout
    facts = report()
    assert (facts["backend"], facts["events"], facts["batches"], facts["complete"]) == (harness.BACKEND, 10, 2, True)
    assert facts["outputs"] == [str(Path("out.h5").resolve())]
    assert list(facts["modules"][1]["parts"]) == ["add_offset", "repeat"]
    spans = [span for span in json.loads(Path("trace.json").read_text())["traceEvents"] if span["ph"] == "X"]
    for name in ("input: claim", "more: repeat", "output: consume"):
        assert [span["args"]["batch"] for span in spans if span["name"] == name] == [0, 1]
    assert all(span["dur"] >= 0 for span in spans)


def test_threads_follow_the_affinity(run_job):
    one = {min(os.sched_getaffinity(0))}
    run_job(JOB, "--report=report.json", preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert report()["threads"] == 1


def test_a_missing_card_is_an_error_only_when_asked_for(run_job):
    assert "cannot use the CUDA back end" in run_job(JOB, "--backend=cuda", "job.device=99", status=1).stderr
    assert "back end  cpu" in run_job(JOB, "--backend=auto", "job.device=99").stdout


@pytest.mark.parametrize("extended", ["input", "more"])
def test_host_only_module_in_the_chain(run_job, extended):
    host = f"[even]\nmodule = toy_host\nitems = {extended}\n[last]\nmodule = toy_repeat\nitems = even\noffset = 1\n"
    run_job(SOURCE + REPEAT + host + output(f"{extended} last"), "input.events=40", MIXED, "--batch=7")
    items = expected(range(40), ROWS)
    assert values("last") == [[value + 1 for value in event if value % 2 == 0] for event in items]
    assert values(extended, "total") == [sum(event) for event in items]
    assert values(extended, "low") == [[value % 256 for value in event] for event in items]
    assert values(extended, "bytes") == [[list(value.to_bytes(3, "little")) for value in event] for event in items]


def test_module_with_its_own_stream(run_job):
    run_job(JOB + "[next]\nmodule = toy_stream\n", "input.events=40", MIXED, "--batch=4")
    assert values(column="next") == expected(range(40), ROWS, offset=1)


@pytest.mark.gpu
def test_a_refused_launch_is_blamed_on_its_module(run_job):
    done = run_job(JOB + "[good]\nmodule = toy_repeat\n", "more.fault=bad_launch", status=1)
    assert "[more] cannot launch the kernel too_wide" in done.stderr


BRIEF = ["--seconds=0.01", "--repeats=3", "--batch=4"]


def test_bench_reports_and_writes_no_output(run_job):
    run_job(JOB, MIXED, "more.factor=2", *BRIEF, "--report=report.json", command="bench")
    facts = report()
    assert 0 < facts["events_per_second_min"] <= facts["events_per_second"] <= facts["events_per_second_max"]
    assert 0 < facts["latency_us"] <= facts["latency_p99_us"]
    assert facts["resident_events_per_second"] > 0
    assert facts["bytes_per_event"] >= 4 * 600
    assert (facts["events"], facts["batch"]) == (10, 4)
    assert facts["output_bytes_per_event"] == 4 * 2 * sum(ROWS) // 10
    assert sorted(os.listdir()) == ["job.ini", "report.json"]


def test_bench_notices_a_result_that_changes(run_job):
    done = run_job(JOB, "more.fault=drift", "input.events=5", "--seconds=0.5", "--batch=4", command="bench", status=1)
    assert "event 103 (position 3) gave another result" in done.stderr
