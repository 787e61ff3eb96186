#!/usr/bin/env python3
"""Measures clue: throughput, latency, memory, and how the cost follows the hits.

    benchmarks/clue.py ../shared/data/granular --bus build/benchmarks/bus

The folder holds busy.h5, rough.h5 and clic.h5. `calopipe` comes from the PATH.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

COPIES = 10
BY_LAYER = {
    "coordinates": "x y",
    "per_layer": "true",
    "density_radius": "13 mm",
    "min_density": "110 MeV",
    "seeding_distance": "13 mm",
    "outlier_distance": "26 mm",
}
IN_3D = {"seeding_distance": "30 mm"}


def bench(label: str, events: Path, keys: dict[str, str], options: list[str]) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        settings = [f'input.files="{events}"', *(f"clusters.{key}={value}" for key, value in keys.items())]
        line = ["calopipe", "bench", "calopipe:clue.ini", *settings, *options, "--report", report.name]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        found: dict[str, Any] = json.loads(Path(report.name).read_text())
    print(
        f"{label:36} {found['events_per_second']:10.1f} {found['resident_events_per_second']:10.1f}"
        f" {found['latency_us']:10.0f} {found['bytes_per_event'] / 1e6:8.2f}",
        flush=True,
    )
    return found


def enlarge(events: Path, path: Path) -> None:
    """Writes the first event COPIES times side by side, as one event."""
    with h5py.File(events) as small, h5py.File(path, "w") as large:
        large.attrs.update(calopipe_format="events", calopipe_version=1)
        rows = int(small["hits/offsets"][1])
        large["events/run"], large["events/event"] = small["events/run"][:1], small["events/event"][:1]
        large["hits/offsets"] = np.array([0, COPIES * rows], "u8")
        for name in ("y", "z", "energy", "layer"):
            large["hits/" + name] = np.tile(small["hits"][name][:rows], COPIES)
        large["hits/x"] = (small["hits/x"][:rows] + 6000 * np.arange(COPIES, dtype="f4")[:, None]).ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--busy", type=Path, help="other busy events than those of busy.h5")
    parser.add_argument("--bus", help="the built benchmarks/bus.cu")
    parser.add_argument("--backends", nargs="+", choices=["cuda", "cpu"], default=["cuda", "cpu"])
    parser.add_argument("--seconds", default="0.2", help="of each of the five repeats")
    given = parser.parse_args()
    busy = (given.busy or given.data / "busy.h5").resolve()
    print(f"{'':36} {'events/s':>10} {'resident':>10} {'latency us':>10} {'MB/event':>8}")
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder) / "large.h5"
        enlarge(busy, large)
        for backend in given.backends:
            options = ["--seconds", given.seconds, "--backend", backend] + ["--threads", "1"] * (backend == "cpu")
            found = bench(f"{backend}, busy", busy, BY_LAYER, options)
            if given.bus and backend == "cuda":
                sizes = [f"{found[key]:.0f}" for key in ("input_bytes_per_event", "output_bytes_per_event")]
                print(f"{'the bus alone':36} {float(subprocess.check_output([given.bus, *sizes])):10.1f}")
            bench(f"{backend}, busy, {COPIES} times the hits", large, BY_LAYER, options)
            for name in ("rough.h5", "clic.h5"):
                bench(f"{backend}, 3D, {name}", (given.data / name).resolve(), IN_3D, options)


if __name__ == "__main__":
    main()
