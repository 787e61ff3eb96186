#!/usr/bin/env python3
"""Prints what a large geometry costs to make, and to use in a job.

    benchmarks/large_geometry.py [CELLS]

The detector has 47 planes of square cells, with ten links a cell. Memory is the peak resident size beyond that for a
tiny detector, and time is CPU time. `calopipe` and `calopipe-convert` must be on the PATH.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import calopipe
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

LAYERS, PITCH, GAP = 47, 10.0, 14.5
ROADS = {"from widths": ["sized.parquet"], "from the spacing": ["plain.parquet"]}
ROADS["by distance"] = ["plain.parquet", "--distance", "15"]


def cost(command: list[str], folder: str) -> tuple[int, float]:
    """Bytes and seconds."""
    with tempfile.NamedTemporaryFile("r") as use:
        subprocess.run(["/usr/bin/time", "-o", use.name, "-f", "%M %U %S", *command], cwd=folder, check=True)
        kilobytes, user, system = use.read().split()
    return 1024 * int(kilobytes), float(user) + float(system)


def measure(side: int) -> dict[str, tuple[int, float]]:
    layer, x, y = np.indices((LAYERS, side, side)).reshape(3, -1)
    cells = {"id": np.arange(len(x)), "layer": layer, "x": PITCH * x + 500, "y": PITCH * y, "z": 3000 + GAP * layer}
    widths = dict.fromkeys(("dx", "dy", "dz"), np.full(len(x), PITCH))
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(pa.table(cells), Path(folder, "plain.parquet"))
        pq.write_table(pa.table(cells | widths), Path(folder, "sized.parquet"))
        calopipe.write_events(Path(folder, "e.h5"), hits={"id": [np.arange(100)], "energy": [np.full(100, 100.0)]})
        convert = ["calopipe-convert", "--geometry", "-q", "--unit", "mm", "-o", "g.h5"]
        found = {f"made {road}": cost(convert + words, folder) for road, words in ROADS.items()}
        job = "calopipe run calopipe:generic.ini --backend cpu --threads 1 --quiet job.geometry=g.h5 input.files=e.h5"
        return found | {"a job of one event": cost(job.split(), folder)}


if __name__ == "__main__":
    side = round((int(sys.argv[1] if sys.argv[1:] else 6_000_000) / LAYERS) ** 0.5)
    count, least = LAYERS * side * side, measure(6)
    for work, (size, seconds) in measure(side).items():
        print(f"{count:,} cells, {work}: {(size - least[work][0]) / count:.0f} bytes a cell, {seconds:.1f} s")
