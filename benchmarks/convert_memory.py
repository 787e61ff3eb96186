#!/usr/bin/env python3
"""Prints the peak resident memory of calopipe-convert for more and more events. It should stay flat.

    benchmarks/convert_memory.py [EVENTS ...]

Events of 1,000 hits go through every writer and every reader of tables, in one process.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import calopipe
import numpy as np

CHAIN = """
import pathlib, re, sys
from calopipe.convert.cli import main
for before, after in ("h5", "csv"), ("csv", "parquet"), ("parquet", "root"), ("root", "hdf5"):
    assert main(["-q", f"{sys.argv[1]}.{before}", "-o", f"{sys.argv[1]}.{after}"]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def peak_megabytes(events: int) -> float:
    random = np.random.default_rng(events)
    hits = {"id": random.integers(0, 2**63, (events, 1000)), "energy": random.normal(0, 100, (events, 1000))}
    with tempfile.TemporaryDirectory() as folder:
        calopipe.write_events(Path(folder, "events.h5"), hits=hits)
        return int(subprocess.check_output([sys.executable, "-c", CHAIN, Path(folder, "events")])) / 1000


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or ["250", "2500"]):
        print(f"{count:7} events: {peak_megabytes(count):.0f} MB", flush=True)
