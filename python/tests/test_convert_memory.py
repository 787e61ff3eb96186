"""Ten times the events take no more memory."""

import subprocess
import sys

import numpy as np
import pytest

import calopipe

# Takes the events through every writer and every reader of tables, and prints the process's peak memory in kB.
CHAIN = """
import pathlib, re, sys
from calopipe.convert.cli import main
for before, after in ("h5", "csv"), ("csv", "parquet"), ("parquet", "root"), ("root", "hdf5"):
    assert main(["-q", f"{sys.argv[1]}.{before}", "-o", f"{sys.argv[1]}.{after}"]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.slow
def test_memory_is_flat(source, tmp_path):
    peaks = []
    for events in (250, 2500):
        random = np.random.default_rng(events)
        hits = {"id": random.integers(0, 2**63, (events, 1000)), "energy": random.normal(0, 100, (events, 1000))}
        calopipe.write_events(tmp_path / f"{events}.h5", hits=hits)
        command = [sys.executable, "-c", CHAIN, tmp_path / str(events)]
        peaks.append(int(subprocess.check_output(command, cwd=source / "python")))
    assert peaks[1] - peaks[0] < 8_000  # one copy of the added hits would take 27,000 kB
