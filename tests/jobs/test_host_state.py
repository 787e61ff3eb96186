"""A host program's floating-point state and locale change no result, and are as it left them afterwards."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import harness
import pytest
from sample_clusters import read_result

pytestmark = pytest.mark.no_sanitizers

HOST = """
#define _GNU_SOURCE
#include <calopipe/calopipe.h>
#include <fenv.h>
#include <locale.h>
#include <string.h>

static void describe(char text[64]) {
    volatile float tiny = 1e-42f, one = 1;
    snprintf(text, 64, "%d %d %d %.1f", fegetexcept(), fegetround(), tiny * one > 0, 0.5);
}

int main(void) {
    char before[64], after[64];
    cp_job *job;
    %s;
    describe(before);
    const char *const overrides[] = {"job.backend=cpu", "job.threads=2", "output.file=host.h5", NULL};
    const int failed = cp_job_open("job.ini", overrides, &job) || cp_job_start(job) ||
                       cp_job_run(job) || cp_job_finish(job);
    fputs(cp_job_error(job), stderr);
    cp_job_close(job);
    describe(after);
    return failed || strcmp(before, after) != 0;
}
"""
JOB = """
    include = calopipe:generic.ini
    [job]
    geometry = g.h5
    [input]
    files = in.h5
    [tiny]
    module = histogram
    collection = hits
    x = energy
    x_edges = 0 1e-43 0.5
"""


def make_comma_locale():
    if not shutil.which("localedef"):
        pytest.skip("needs localedef")
    letters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    Path("ascii").write_text(f"<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{letters}END CHARMAP\n")
    Path("source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    subprocess.run(["localedef", "-c", "-f", "./ascii", "-i", "./source", "./comma"], capture_output=True, check=False)


@pytest.mark.parametrize(
    "change",
    [
        "feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW)",
        "fesetround(FE_UPWARD)",
        "__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040)",
        'if (!setlocale(LC_NUMERIC, "comma")) return 3',
    ],
    ids=["traps", "rounding", "flush to zero", "comma"],
)
def test_the_host_and_the_job_leave_each_other_alone(run_job, calopipe, change):
    if "ia32" in change and platform.machine() != "x86_64":
        pytest.skip("sets a register of x86")
    if "comma" in change:
        make_comma_locale()
    harness.write_geometry("g.h5", **harness.barrel())
    harness.write_events("in.h5", [{"id": [9, 10, 17, 40, 60], "energy": [900.1, 70.3, 1e-42, 300, -20]}] * 3)
    run_job(JOB, "output.file=plain.h5")
    library = harness.PREFIX / "lib"
    flags = [f"-I{harness.PREFIX}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lcalopipe", "-lm"]
    subprocess.run(
        ["cc", "-x", "c", "-", "-o", "host", *flags], input=HOST.replace("%s", change), text=True, check=True
    )
    subprocess.run("./host", env=os.environ | {"LOCPATH": os.getcwd()}, check=True)
    calopipe("diff", "plain.h5", "host.h5")
    counts, attributes = read_result("tiny", path="host.h5")
    assert list(counts) == [3, 0, 3, 9, 0] and attributes["x_edges"].endswith(" 0.5")
