#!/usr/bin/env python3
"""Prints how fast calopipe-convert reads EDM4hep and takes it to HDF5, beside uproot, and its peak memory.

    benchmarks/convert_edm4hep.py [MILLIONS_OF_HITS ...]

Events have 16,000 hits that do not repeat, in two collections. Each figure is the best of five processes, in CPU time
without the start of Python. uproot reads the same branches, with libdeflate too, a million hits at a time.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

COLLECTIONS = {"ECal": 12_000, "HCal": 4_000}
EVENTS_AT_ONCE = 64
MEASURED = """
import pathlib, re, sys, time, uproot
from calopipe.convert import cli, sources
start = time.process_time()
{}
print(time.process_time() - start, re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
ENCODING = "system:8,layer:8,x:32:16,y:16"
CONVERTER = f"assert not cli.main(['-q', sys.argv[1], '--encoding', '{ENCODING}', '-o', sys.argv[2]])"
READER = f"for _ in sources.iterate([sys.argv[1]], encoding='{ENCODING}'): pass"
UPROOT = f"""tree = uproot.open(sys.argv[1], array_cache=None)["events"]
for _ in tree.iterate(filter_name="[EH]Cal*", step_size={EVENTS_AT_ONCE}): pass"""


def collection(random: np.random.Generator, system: int, size: int) -> dict[str, ak.Array]:
    shape = EVENTS_AT_ONCE, size
    cell = np.cumsum(random.integers(1, 2000, shape), axis=1)
    layer, x, y = cell % 40, cell // 40 % 1000, cell // 40_000
    columns = {"cellID": (system | layer << 8 | x << 32 | y << 48).astype(np.uint64)}
    floats = {"energy": random.exponential(0.01, shape), "time": random.normal(8, 1, shape)}
    floats |= {"position.x": 5.1 * x, "position.y": 5.1 * y, "position.z": 2000 + 5.05 * layer}
    columns |= {name: values.astype(np.float32) for name, values in floats.items()}
    return {name: ak.from_regular(values) for name, values in columns.items()}


def record(columns: dict[str, ak.Array]) -> ak.Array:
    position = ak.zip({axis: columns.pop(f"position.{axis}") for axis in "xyz"})
    return ak.zip(columns | {"position": position}, depth_limit=2)


def write(path: Path, kind: str, steps: int) -> None:
    random, tree = np.random.default_rng(1), None
    with uproot.recreate(path, compression=uproot.ZLIB(1) if kind == "TTree" else uproot.ZSTD(5)) as file:
        for _ in range(steps):
            made = {name: collection(random, n, size) for n, (name, size) in enumerate(COLLECTIONS.items(), 1)}
            if kind == "TTree":
                data = {f"{name}.{key}": values for name, some in made.items() for key, values in some.items()}
            else:
                data = {name: record(columns) for name, columns in made.items()}
            if tree is None:
                tree = (file.mktree if kind == "TTree" else file.mkrntuple)("events", data)
            else:
                tree.extend(data)


def measure(work: str, folder: str) -> tuple[float, float]:
    command = [sys.executable, "-c", MEASURED.format(work), Path(folder, "in.root"), Path(folder, "out.h5")]
    seconds, kilobytes = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()
    return float(seconds), int(kilobytes) / 1000


if __name__ == "__main__":
    for millions in map(int, sys.argv[1:] or ["2", "20"]):
        hits = millions * EVENTS_AT_ONCE * sum(COLLECTIONS.values()) / 1e6
        for kind in ("TTree", "RNTuple"):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder, "in.root"), kind, millions)
                rounds = [[measure(work, folder) for work in (UPROOT, READER, CONVERTER)] for _ in range(5)]
            found = [min(runs) for runs in zip(*rounds, strict=True)]
            rates = "uproot {:.1f}, reading {:.1f}, converting {:.1f}".format(*(hits / seconds for seconds, _ in found))
            print(f"{kind:8}{hits:6.1f} million hits: {rates} million hits/s; {found[-1][1]:.0f} MB", flush=True)
