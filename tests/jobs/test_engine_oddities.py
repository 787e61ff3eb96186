"""Kernels that never end or take long, paths that are no text, and modules that fill their whole capacity."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from test_bad_plugins import build
from toy import JOB, SOURCE, expected, output, report, values

MINE = SOURCE + "[mine]\nmodule = ./bad.so\n"
PLUGIN = """
#include <stdio.h>
#include <unistd.h>
#define VALUE(X) X(uint32_t, value, 1, 0, "", "")
#define PLACE(X) X(uint32_t, place, 1, 0, "", "")
CP_TABLE(given, VALUE) CP_TABLE(added, PLACE)
typedef struct { cp_table items, added, made; } state;
static const cp_port ports[] = {CP_INPUT(state, items, given, ""), CP_EXTENSION(state, added, "items", added, ""),
                                CP_PRODUCT(state, made, "", added, ""), CP_PORTS_END};
CP_KERNEL(work, state) { %s; }
static int produce(const void *own, cp_context *context) {
    const state *self = own;
    %s;
    return CP_OK;
}
CP_MODULE = {CP_MODULE_HEAD, .name = "bad", .flags = %s, .state_size = sizeof(state),
             .ports = ports, .produce = produce};
"""
LAUNCH = "CP_LAUNCH(context, work, self, 1)"


def test_a_kernel_that_never_ends_is_named():
    build(PLUGIN % ('fclose(fopen("started", "w")); for (;;) usleep(1000)', LAUNCH, 0))
    Path("job.ini").write_text(MINE + output("mine"))
    with subprocess.Popen(["calopipe", "run", "job.ini", "--backend=cpu"], stderr=subprocess.PIPE, text=True) as job:
        while not Path("started").exists() and job.poll() is None:
            time.sleep(0.01)
        job.terminate()
        message = job.communicate(timeout=30)[1]
    assert job.returncode == 128 + signal.SIGTERM and not Path("out.h5").exists()
    assert "this did not end: [mine] (module bad) in `produce`, kernel work" in message


def test_the_report_counts_the_time_of_an_event_that_ran_again(run_job):
    """The kernel sleeps only once it has room, so only in the rerun. A sleep cannot be shorter than was asked."""
    build(PLUGIN % ("if (cp_set_rows(event, self->made, 10000)) usleep(100000)", LAUNCH, 0))
    run_job(MINE + output("mine"), "input.events=1", "--report=report.json", "--backend=cpu")
    assert report()["rerun_events"] == 1 and report()["modules"][1]["us_per_event"] >= 100000


def test_the_report_is_json_for_any_path(run_job):
    run_job(JOB, os.fsdecode(b'output.file=caf\xe9 \\ "x".h5'), "--report=report.json", "--quiet")
    (path,) = report()["outputs"]
    assert path.endswith(' \\ "x".h5') and b'caf\xe9 \\ "x".h5' in os.listdir(b".")


@pytest.mark.parametrize(
    ("flag", "column"),
    [
        ("CP_HOST_ONLY", "added_write(cp_host_event(context, index), self->added).place"),
        ("CP_OWN_STREAM", "(uint32_t *)cp_device_column(context, self->added, 0, index)"),
    ],
)
def test_each_event_has_the_whole_capacity_in_a_column_added_to_the_source(run_job, flag, column):
    """Backwards, so that an event which ran into the next one's rows would spoil them."""
    fill = f"""for (uint32_t index = cp_batch_events(context); index-- > 0;)
        for (uint32_t row = 0; row < cp_capacity(context, self->items); row++) ({column})[row] = row"""
    build(PLUGIN % ("", fill, flag))
    rows = (1, 300, 0, 7)
    run_job(MINE + output("input"), "input.rows=1 300 0 7", "--batch=5", "--backend=cpu")
    assert values("input") == expected(range(10), rows)
    assert values("input", "place") == [list(range(rows[event % 4])) for event in range(10)]
