"""Both experiments' chains under NVIDIA's checkers, on small recorded events. Batches of 16 take other kernels."""

import shutil
import subprocess

import pytest
from harness import PROGRAM

CHAINS = {
    "atlas": ("calopipe:atlas-topo.ini", "job.conditions={}/conditions.h5", "input.files={}/recorded-2011.h5"),
    "cms": ("calopipe:cms-pf.ini", "input.files={}/recorded.h5"),
}


@pytest.mark.gpu
@pytest.mark.parametrize(("experiment", "events"), [("atlas", "2"), ("atlas", "16"), ("cms", "2")])
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_the_checker_finds_nothing(shared, experiment, events, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is absent")
    job = [word.format(shared / "data" / experiment) for word in (*CHAINS[experiment], "job.geometry={}/geometry.h5")]
    checker = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", "--print-limit", "4"]
    command = [*checker, PROGRAM, "run", *job, "output.file=out.h5", "--backend", "cuda", "--events", events]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0 and "0 errors" in done.stdout, done.stdout + done.stderr
