#!/usr/bin/env python3
"""Measures anti-kt jets with R = 0.4 beside FastJet's strategy Best, in microseconds for an event.

    benchmarks/jets.py ../shared/data/atlas [--backends cpu cuda]

The folder is that of atlas.py, with the clusters in expected/. `calopipe` comes from the PATH, and FastJet from PyPI.
FastJet is timed on particles that it has been given already, and is not asked for constituents.
"""

import argparse
import importlib.util
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np

JOB = """
[input]
module = hdf5_input
[jets]
module = jets
min_pt = 5 GeV
[output]
module = hdf5_output
file = jets.h5
collections = jets
"""
COPIES = 10
Event = np.ndarray[Any, np.dtype[np.float32]]  # rows of et, eta and phi


def read_clusters(path: Path) -> list[Event]:
    with h5py.File(path) as file:
        rows = np.stack([file["clusters"][name][:] for name in ("et", "eta", "phi")], axis=1).astype("f4")
        return np.split(rows, file["clusters/offsets"][1:-1].astype(int))


def overlay(events: list[Event]) -> list[Event]:
    """Two events with COPIES times the particles in the same area. Each copy is turned, so that none coincide."""
    turned = [event + np.array([0, 0, 0.37 * k], "f4") for k, event in enumerate(events)]
    return [np.concatenate(turned[first : first + COPIES]) for first in (0, len(events) - COPIES)]


def write_clusters(path: Path, events: list[Event]) -> None:
    with h5py.File(path, "w") as file:
        file.attrs.update(calopipe_format="events", calopipe_version=1)
        file["events/run"], file["events/event"] = np.ones(len(events), "u4"), np.arange(len(events), dtype="u8")
        file["clusters/offsets"] = np.cumsum([0, *map(len, events)], dtype="u8")
        for name, values in zip(("et", "eta", "phi"), np.concatenate(events).T, strict=True):
            file["clusters"][name] = values


def time_fastjet(events: list[Event], repeats: int = 5) -> float:
    """The least CPU time of the repeats."""
    import fastjet

    inputs = [fastjet.vectorPJ([fastjet.PtYPhiM(*row) for row in event[event[:, 0] > 0].tolist()]) for event in events]
    definition, times = fastjet.JetDefinition(fastjet.antikt_algorithm, 0.4), []
    for _ in range(repeats):
        start = time.process_time()
        for particles in inputs:
            fastjet._swig.ClusterSequence(particles, definition)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(events)


def bench(folder: Path, *arguments: str) -> dict[str, Any]:
    subprocess.run(
        ["calopipe", "bench", *arguments, "--report", "r.json"], cwd=folder, check=True, stdout=subprocess.DEVNULL
    )
    report: dict[str, Any] = json.loads((folder / "r.json").read_text())
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backends", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    parser.add_argument("--seconds", default="0.1", help="of each of the five repeats")
    given = parser.parse_args()
    data = given.data.resolve()
    samples = {name: read_clusters(data / f"expected/{name}.h5") for name in ("recorded-2011", "simulated-busy")}
    samples[f"{COPIES} busy overlaid"] = overlay(samples["simulated-busy"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "job.ini").write_text(JOB)
        for name, events in samples.items():
            write_clusters(folder / "in.h5", events)
            job, times = ("job.ini", "input.files=in.h5", "--seconds", given.seconds), {}
            if importlib.util.find_spec("fastjet"):
                times["FastJet"] = time_fastjet(events)
            if "cpu" in given.backends:
                times["one thread"] = (
                    1e6 / bench(folder, *job, "--backend", "cpu", "--threads", "1")["events_per_second"]
                )
            if "cuda" in given.backends:
                report = bench(folder, *job, "--backend", "cuda")
                times |= {"GPU": 1e6 / report["events_per_second"], "GPU, one event": report["latency_us"]}
            particles = np.mean([(event[:, 0] > 0).sum() for event in events])
            print(
                f"{name}, {particles:.0f} particles:",
                "; ".join(f"{key} {us:.1f}" for key, us in times.items()),
                flush=True,
            )
        if "cuda" in given.backends:
            files = [f'job.{name}="{data / name}.h5"' for name in ("geometry", "conditions")]
            files += [f'input.files="{data}/simulated-busy.h5"', "--seconds", given.seconds, "--backend", "cuda"]
            for chain in ("atlas-topo.ini", "atlas-jets.ini"):
                rate = bench(folder, f"calopipe:{chain}", *files)["resident_events_per_second"]
                print(f"{chain}, busy and resident: {rate:.0f} events/s")


if __name__ == "__main__":
    main()
