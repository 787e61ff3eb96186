#!/usr/bin/env python3
"""Times `calopipe run` from file to file, beside plain reads, writes and inflation of the same bytes.

    benchmarks/files.py ../shared/data/atlas/simulated-busy.h5 [--events 5000] [--folder .] [-- OPTIONS OF RUN]

The sample is a gzip file with a chunk for each event, beside geometry.h5 and conditions.h5. Its events are repeated.
"""

import argparse
import ctypes
import ctypes.util
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np

THREADS = len(os.sched_getaffinity(0))


def repeat_events(sample: h5py.File, path: Path, events: int, compressed: bool) -> None:
    known = len(sample["events/run"])
    rows = int(sample["hits/offsets"][1])
    with h5py.File(path, "w") as file:
        file.attrs.update(calopipe_format="events", calopipe_version=1)
        file["events/run"] = np.resize(sample["events/run"][:], events)
        file["events/event"] = np.arange(events)
        file["hits/offsets"] = np.arange(events + 1) * rows
        for name in set(sample["hits"]) - {"offsets"}:
            source = sample["hits"][name]
            storage = {"chunks": (rows,), "compression": "gzip", "shuffle": source.shuffle} if compressed else {}
            target = file.create_dataset("hits/" + name, (events * rows,), source.dtype, **storage)
            if compressed:
                chunks = [source.id.read_direct_chunk((i * rows,))[1] for i in range(known)]
                for i in range(events):
                    target.id.write_direct_chunk((i * rows,), chunks[i % known])
            else:
                values = source[:]
                for first in range(0, len(target), len(values)):
                    target[first : first + len(values)] = values[: len(target) - first]


def events_per_second(events: int, step: Callable[[int], None]) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda first: [step(event) for event in range(first, events, THREADS)], range(THREADS)))
    return events / (time.perf_counter() - start)


def plain_copy(source: Path, target: Path, events: int, written: int) -> tuple[float, float]:
    """The rates of threads that read each event's share of the input and write its output: without fsync, and with."""
    read = source.stat().st_size // events
    buffers = [memoryview(bytearray(b"x" * max(read, written))) for _ in range(THREADS)]
    with source.open("rb") as reader, target.open("wb") as writer:

        def step(event: int) -> None:
            os.preadv(reader.fileno(), [buffers[event % THREADS][:read]], event * read)
            os.pwrite(writer.fileno(), buffers[event % THREADS][:written], event * written)

        start = time.perf_counter()
        rate = events_per_second(events, step)
        os.fsync(writer.fileno())
        synced = events / (time.perf_counter() - start)
    target.unlink()
    return rate, synced


def plain_inflation(sample: h5py.File, events: int) -> float:
    library = ctypes.CDLL(ctypes.util.find_library("deflate") or "libdeflate.so.0")
    library.libdeflate_alloc_decompressor.restype = ctypes.c_void_p
    library.libdeflate_zlib_decompress.argtypes = [
        ctypes.c_void_p,
        *[ctypes.c_void_p, ctypes.c_size_t] * 2,
        ctypes.c_void_p,
    ]
    columns = [data for name, data in sample["hits"].items() if name != "offsets"]
    chunks = [[data.id.read_direct_chunk((int(row),))[1] for data in columns] for row in sample["hits/offsets"][:-1]]
    room = 8 * int(sample["hits/offsets"][1])
    own = threading.local()

    def step(event: int) -> None:
        if not hasattr(own, "inflater"):
            own.inflater, own.buffer = library.libdeflate_alloc_decompressor(), ctypes.create_string_buffer(room)
        for chunk in chunks[event % len(chunks)]:
            if library.libdeflate_zlib_decompress(
                own.inflater, chunk, len(chunk), own.buffer, room, ctypes.byref(ctypes.c_size_t())
            ):
                raise ValueError("a chunk of the sample does not inflate")

    return events_per_second(events, step)


def run_job(label: str, source: Path, arguments: list[str]) -> int:
    """Prints the rate, and returns the size of the output."""
    output, report = source.with_name("out.h5"), source.with_name("report.json")
    files = [f'input.files="{source}"', f'output.file="{output}"']
    subprocess.run(
        ["calopipe", "run", "calopipe:atlas-topo.ini", *files, "--quiet", "--report", report, *arguments], check=True
    )
    found = json.loads(report.read_text())
    times = ", ".join(f"{module['name']} {module['us_per_event']:.0f}" for module in found["modules"])
    print(
        f"{label:44} {found['events_per_second']:7.0f} events/s on {found['backend']}; us for each event: {times}",
        flush=True,
    )
    size = output.stat().st_size
    output.unlink()
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--events", type=int, default=5000)
    parser.add_argument("--folder", default=".", help="needs 3.5 MB for each event")
    parser.add_argument("options", nargs="*")
    given = parser.parse_intermixed_args()
    job = [
        f'job.{name}="{given.sample.with_name(name + ".h5")}"' for name in ("geometry", "conditions")
    ] + given.options
    with tempfile.TemporaryDirectory(dir=given.folder) as folder, h5py.File(given.sample) as sample:
        source = Path(folder, "in.h5")
        repeat_events(sample, source, given.events, compressed=False)
        os.sync()
        size = run_job("uncompressed, output.sync=false", source, [*job, "output.sync=false"])
        run_job("uncompressed", source, job)
        run_job("uncompressed, output.compression=lzf", source, [*job, "output.compression=lzf"])
        rate, synced = plain_copy(source, Path(folder, "plain"), given.events, size // given.events)
        print(f"{'plain reads and writes':44} {rate:7.0f} events/s on {THREADS} threads; {synced:.0f} with fsync")

        repeat_events(sample, source, given.events, compressed=True)
        os.sync()
        run_job("gzip, output.compression=lzf", source, [*job, "output.compression=lzf"])
        run_job("gzip, output.sync=false", source, [*job, "output.sync=false"])
        run_job("gzip, output.sync=false, without members", source, [*job, "output.sync=false", "output.members=false"])
        print(f"{'plain libdeflate':44} {plain_inflation(sample, given.events):7.0f} events/s on {THREADS} threads")


if __name__ == "__main__":
    main()
