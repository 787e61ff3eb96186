#!/usr/bin/env python3
"""Times calopipe.Job beside `calopipe bench`, and beside CLUEstering and scikit-learn where they are installed.

    benchmarks/python_calls.py DATA [calls] [batches] [gpu] [memory]

DATA is the folder of recorded data. `calls` uses one thread's CPU time but for `set`; the rest needs an idle machine.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import calopipe
import h5py
import numpy as np
from calopipe import foreign, installed

RADIUS, DENSITY = 30.0, 100.0
KEYS = {"density_radius": RADIUS, "min_density": DENSITY, "seeding_distance": RADIUS, "outlier_distance": RADIUS}
BY_LAYER = "per_layer=true coordinates=x,y density_radius=13 seeding_distance=13 outlier_distance=26 min_density=110"


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.process_time, least: float = 0.2) -> float:
    """The median of five means."""
    work()
    means = []
    for _ in range(5):
        calls, start = 0, clock()
        while clock() - start < least:
            work()
            calls += 1
        means.append((clock() - start) / calls)
    return statistics.median(means)


def hits_of(path: Path, times: int = 1) -> dict[str, Any]:
    """A file's hits, that many times over."""
    with h5py.File(path) as file:
        hits = {name: column[:] for name, column in file["hits"].items()}
    counts = np.tile(np.diff(hits.pop("offsets").astype(np.int64)), times)
    return {"offsets": np.cumsum([0, *counts])} | {name: np.tile(column, times) for name, column in hits.items()}


def run_of(path: Path) -> int:
    """The first event's run, which chooses the conditions."""
    with h5py.File(path) as file:
        return int(file["events/run"][0])


def atlas(data: Path) -> list[str]:
    """The ATLAS job with its detector."""
    return ["calopipe:atlas-topo.ini", *(f"job.{part}={data}/atlas/{part}.h5" for part in ("geometry", "conditions"))]


def peers(points: Any, energies: Any) -> Iterator[tuple[str, Callable[[], object]]]:
    """The same clustering by the peers that are installed."""
    if importlib.util.find_spec("CLUEstering"):
        clusterer = importlib.import_module("CLUEstering").clusterer(RADIUS, DENSITY, RADIUS)

        def theirs() -> object:
            clusterer.read_data({f"x{axis}": values for axis, values in enumerate(points.T)} | {"weight": energies})
            clusterer.run_clue(backend="cpu serial")
            return clusterer.cluster_ids

        yield "CLUEstering", theirs
    if importlib.util.find_spec("sklearn"):
        model = importlib.import_module("sklearn.cluster").DBSCAN(RADIUS, min_samples=int(DENSITY))
        yield "DBSCAN", lambda: model.fit_predict(points, sample_weight=energies)


def change_and_run(data: Path, backend: str) -> None:
    """A step of an optimiser, on the first event of a zero-suppressed file and of one in full readout."""
    for path in data / "atlas/recorded-2011.h5", data / "atlas/simulated-typical.h5":
        job, events, run = calopipe.Job(*atlas(data), backend=backend, threads=1), hits_of(path), run_of(path)
        event = {name: column[: events["offsets"][1]] for name, column in events.items() if name != "offsets"}
        moments = []
        for threshold in np.linspace(4, 4.1, 100):
            start = time.perf_counter()
            job.set({"grown.seed_threshold": threshold})
            changed = time.perf_counter()
            job.run(hits=event, run=run)
            moments.append((changed - start, time.perf_counter() - start))
        alone, both = np.median(moments, axis=0) * 1e3
        print(f"{backend}: set takes {alone:.1f} ms, and with the next event of {path.name} {both:.1f} ms")


def calls(data: Path) -> None:
    """Single events, with their labels."""
    job = calopipe.Job("calopipe:clue.ini", {f"clusters.{k}": v for k, v in KEYS.items()}, backend="cpu", threads=1)
    for sample, rows in ("clic", 10), ("busy", 1596), ("clic", 1596):  # the last has seven photons, close together
        source = hits_of(data / f"granular/{sample}.h5")
        hits = {name: source[name][:rows] for name in ("x", "y", "z", "energy")}
        points, energies = np.stack([hits[axis] for axis in "xyz"], axis=1), hits["energy"]
        ours = {
            "Job.run": lambda hits=hits: job.run(hits=hits).labels(),
            "calopipe.clue": lambda points=points, energies=energies: calopipe.clue(points, energies, **KEYS),
        }
        for name, work in [*ours.items(), *peers(points, energies)]:
            print(f"{rows} hits of {sample}.h5, {name}: {seconds(work) * 1e6:.0f} µs")
    change_and_run(data, "cpu")
    script = "import time; start = time.process_time(); import calopipe; {}; print(time.process_time() - start)"
    for use in "pass", "calopipe.Job":
        spent = float(subprocess.check_output([sys.executable, "-c", script.format(use)]))
        print(f"import calopipe; {use}: {spent:.3f} s")


def samples(data: Path, size: int) -> Iterator[tuple[str, list[str], Path, int]]:
    """A name, a job, its input, and how often that goes into one call."""
    by_layer = ["calopipe:clue.ini", *(f"clusters.{key}" for key in BY_LAYER.split())]
    yield "CLIC photons", ["calopipe:clue.ini"], data / "granular/clic.h5", 200 * size
    yield "busy, by layer", by_layer, data / "granular/busy.h5", 16 * size
    yield "ATLAS busy", atlas(data), data / "atlas/simulated-busy.h5", 2 * size


def bench(job: list[str], path: Path, backend: str) -> dict[str, Any]:
    """The report of `calopipe bench`."""
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        options = ["--backend", backend, "--seconds", "0.1", "--repeats", "3", "--report", report.name]
        command = [installed.program(), "bench", *job, f"input.files={path}", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(report.name).read_text())


def rates(job: calopipe.Job, hits: dict[str, Any], run: int, reference: float) -> str:
    """The rates of calls without labels and with them."""
    works = lambda: job.run(hits=hits, run=run).arrays(), lambda: job.run(hits=hits, run=run).labels()
    plain, labelled = ((len(hits["offsets"]) - 1) / seconds(work, time.perf_counter, 0.1) for work in works)
    return f"{plain:,.0f} events/s, {plain / reference:.0%} of bench; with labels {labelled / reference:.0%}"


def batches(data: Path) -> None:
    """From NumPy on the CPU."""
    for name, job, path, times in samples(data, max(1, len(os.sched_getaffinity(0)) // 2)):
        reference = bench(job, path, "cpu")["events_per_second"]
        found = rates(calopipe.Job(*job, backend="cpu"), hits_of(path, times), run_of(path), reference)
        print(f"{name}, NumPy: {found}")


def gpu(data: Path) -> None:
    """From device arrays to device arrays."""
    for name, job, path, times in samples(data, 32):
        reference, resident = bench(job, path, "cuda")["resident_events_per_second"], calopipe.Job(*job, backend="cuda")
        once = hits_of(path)
        offsets = np.cumsum([0, *np.tile(np.diff(once.pop("offsets")), times)])
        for place in foreign.Place("torch", 0), foreign.Place("cupy", 0):
            tile = foreign.namespace(place).tile
            hits = {"offsets": offsets} | {
                key: tile(foreign.send(column, place), (times,)) for key, column in once.items()
            }
            found = rates(resident, hits, run_of(path), reference)
            print(f"{name}, {len(offsets) - 1} events, {place.library}: {found}")
    change_and_run(data, "cuda")


def memory(data: Path) -> None:
    """The resident memory over 100,000 calls."""
    job, clic = calopipe.Job("calopipe:clue.ini", backend="cpu"), hits_of(data / "granular/clic.h5")
    for call in range(100_001):
        job.run(hits={name: clic[name][call % 999 :][: call % 50] for name in ("x", "y", "z", "energy")}).labels()
        if call in (1000, 10_000, 100_000):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"after {call:,} calls: {pages * os.sysconf('SC_PAGESIZE') / 1e6:.1f} MB")


if __name__ == "__main__":
    for part in sys.argv[2:] or ["calls", "batches", "memory"]:
        {"calls": calls, "batches": batches, "gpu": gpu, "memory": memory}[part](Path(sys.argv[1]))
