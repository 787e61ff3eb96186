#!/usr/bin/env python3
"""Measures the ATLAS chain: throughput, latency, memory, start-up, and how the cost follows the work.

    benchmarks/atlas.py ../shared/data/atlas --bus build/benchmarks/bus

The folder holds geometry.h5, conditions.h5, simulated-busy.h5 and recorded-2011.h5. `calopipe` comes from the PATH.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

COPIES = 10
Report = dict[str, Any]


@dataclass
class Runner:
    scratch: Path
    seconds: float

    def report(self, command: str, detector: Path, events: Path, *options: str) -> Report:
        files = {f"job.{name}": detector / f"{name}.h5" for name in ("geometry", "conditions")}
        files |= {"input.files": events, "output.file": self.scratch / "out.h5"}
        report = self.scratch / "report.json"
        keys = [f'{key}="{path}"' for key, path in files.items()]
        line = ["calopipe", command, "calopipe:atlas-topo.ini", *keys, *options, "--report", str(report)]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        found: Report = json.loads(report.read_text())
        return found

    def bench(self, label: str, detector: Path, events: Path, *options: str) -> Report:
        found = self.report("bench", detector, events, "--seconds", str(self.seconds), *options)
        print(
            f"{label:36} {found['events_per_second']:9.1f} {found['resident_events_per_second']:9.1f}"
            f" {found['latency_us']:10.0f} {found['latency_p99_us']:8.0f} {found['bytes_per_event'] / 1e6:8.2f}",
            flush=True,
        )
        return found


def enlarge(data: Path, folder: Path) -> None:
    """Writes a detector that is COPIES of the given one, and full events with the same hits in every copy."""
    with h5py.File(data / "geometry.h5") as small, h5py.File(folder / "geometry.h5", "w") as large:
        large.attrs.update(calopipe_format="geometry", calopipe_version=1)
        small.copy("samplings", large)
        cells, copy = len(small["cells/id"]), np.arange(COPIES, dtype="u4")[:, None]
        for name, values in small["cells"].items():
            large["cells/" + name] = (values[:] + copy).ravel() if name == "id" else np.tile(values, COPIES)
        links = small["neighbours"]
        large["neighbours/cell"] = (links["cell"][:] + cells * copy).ravel()
        large["neighbours/kind"] = np.tile(links["kind"], COPIES)
        large["neighbours/offsets"] = np.append(0, np.tile(np.diff(links["offsets"]), COPIES).cumsum()).astype("u4")
    with h5py.File(data / "conditions.h5") as small, h5py.File(folder / "conditions.h5", "w") as large:
        large.attrs.update(calopipe_format="conditions", calopipe_version=1)
        small.copy("intervals", large)
        large["cells/noise"] = np.tile(small["cells/noise"], (1, COPIES, 1))
    with h5py.File(data / "simulated-busy.h5") as small, h5py.File(folder / "busy.h5", "w") as large:
        large.attrs.update(calopipe_format="events", calopipe_version=1)
        small.copy("events", large)
        large["hits/offsets"] = small["hits/offsets"][:] * COPIES
        for name in set(small["hits"]) - {"offsets"}:
            large["hits/" + name] = np.tile(small["hits"][name][:].reshape(-1, cells), COPIES).ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bus", help="the built benchmarks/bus.cu")
    parser.add_argument("--seconds", type=float, default=0.3, help="of each of the five repeats")
    given = parser.parse_args()
    data = given.data.resolve()
    busy, recorded = data / "simulated-busy.h5", data / "recorded-2011.h5"
    threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        runner, gpu = Runner(Path(folder), given.seconds), ("--backend", "cuda")
        print(f"{'':36} {'events/s':>9} {'resident':>9} {'latency us':>10} {'p99':>8} {'MB/event':>8}")
        found = runner.bench("GPU, busy", data, busy, *gpu)
        if given.bus:
            sizes = [f"{found[key]:.0f}" for key in ("input_bytes_per_event", "output_bytes_per_event")]
            print(f"{'the bus alone':36} {float(subprocess.check_output([given.bus, *sizes])):9.1f}")
        runner.bench("GPU, recorded", data, recorded, *gpu)
        runner.bench("CPU, busy, 1 thread", data, busy, "--backend", "cpu", "--threads", "1")
        runner.bench(f"CPU, busy, {threads} threads", data, busy, "--backend", "cpu")
        runner.bench("CPU, recorded, 1 thread", data, recorded, "--backend", "cpu", "--threads", "1")
        enlarge(data, runner.scratch)
        runner.bench(f"GPU, busy, {COPIES} times the cells", runner.scratch, runner.scratch / "busy.h5", *gpu)
        runner.bench(f"GPU, recorded, {COPIES} times the cells", runner.scratch, recorded, *gpu)
        for backend in ("cuda", "cpu"):
            runs = [runner.report("run", data, busy, "--backend", backend, "--quiet") for _ in range(3)]
            print(f"first result on {backend}: {statistics.median(run['first_result_seconds'] for run in runs):.2f} s")


if __name__ == "__main__":
    main()
