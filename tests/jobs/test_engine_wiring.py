"""Wiring: which table a module gets, and the messages for a job that cannot be wired."""

import h5py
import harness
import pytest
from toy import JOB, REPEAT, SOURCE, expected, output, values


def repeat(name, **keys):
    return f"[{name}]\nmodule = toy_repeat\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def test_an_unnamed_input_is_the_latest_and_consumers_come_last(run_job):
    run_job(SOURCE + output("b c") + repeat("a", offset=1) + repeat("b", offset=10) + repeat("c", items="input"))
    assert values("b") == expected(range(10), offset=11)
    assert values("c") == expected(range(10))


@pytest.mark.parametrize(
    "job, message",
    [
        (SOURCE + repeat("a") + repeat("b", items="input") + repeat("c"), 'job.ini:9: [c] could take "a" or "b"'),
        (
            SOURCE + repeat("a", items="inptu"),
            'job.ini:6: [a] needs "inptu", which no earlier module produces; did you mean "input"?',
        ),
        (SOURCE + repeat("a", items="b") + repeat("b"), '[a] needs "b", but [b] comes after it'),
        (SOURCE + repeat("a", enabled="false") + repeat("b", items="a"), '[b] needs "a", but [a] is not enabled'),
        (SOURCE + "[other]\nmodule = toy_source\n", "[other] is a second source of events, after [input]"),
        (REPEAT, "no module is a source of events"),
    ],
)
def test_wrong_wiring(run_job, job, message):
    assert message in run_job(job, status=2).stderr
    assert message in run_job(job, command="check", status=2).stderr


@pytest.mark.parametrize(
    "columns, named, message",
    [
        ({"value": [1.5]}, "", "needs `items`, but no earlier module produces a table with the columns value, tag"),
        ({"valve": [1]}, "items = own\n", 'needs the column "value", which "own" lacks; did you mean "valve"?'),
        (
            {"value": [1.5], "tag": [1]},
            "",
            "reads own.tag as a scalar of u32[1], but [input] makes it a column of i64[1]",
        ),
    ],
)
def test_a_schema_that_differs(run_job, columns, named, message):
    harness.write_events("in.h5", [columns], collection="own")
    assert message in run_job("[input]\nmodule = hdf5_input\nfiles = in.h5\n" + REPEAT + named, status=2).stderr


def test_a_second_column_of_one_name_gets_its_section_in_front(run_job):
    run_job(JOB + "[first]\nmodule = toy_stream\n[second]\nmodule = toy_stream\n")
    assert values(column="next") == values(column="second_next") == expected(range(10), offset=1)


def test_the_recorded_job_leaves_out_how_it_ran(run_job):
    texts = []
    for options in (["--threads=1"], ["--threads=2", "--batch=3", "job.memory_limit=1 GB"], ["job.on_error=skip"]):
        run_job(JOB, *options)
        with h5py.File("out.h5") as file:
            texts.append(file["provenance/job"][()])
    assert texts[0] == texts[1] != texts[2]
