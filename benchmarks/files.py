#!/usr/bin/env python3
"""Times `calopipe run` from file to file, beside plain reads, writes and unpacking of the same bytes.

    benchmarks/files.py ../shared/data/atlas/simulated-busy.h5 [--events 5000] [--folder .] [-- OPTIONS OF RUN]

The sample has all cells in every event, and lies beside geometry.h5 and conditions.h5. Its events are repeated.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from compressors import CODECS, Codec

THREADS = len(os.sched_getaffinity(0))


def packed_events(sample: h5py.File, codec: Codec) -> dict[str, list[bytes]]:
    """For each column, a shuffled and packed chunk for each event."""
    events, found = len(sample["events/run"]), {}
    for name in set(sample["hits"]) - {"offsets"}:
        values = sample["hits"][name][:]
        planes = values.view("u1").reshape(events, -1, values.itemsize).transpose(0, 2, 1)
        found[name] = [codec.pack(event.tobytes()) for event in planes]
    return found


def repeat_events(sample: h5py.File, path: Path, events: int, codec: Codec | None) -> None:
    rows = int(sample["hits/offsets"][1])
    with h5py.File(path, "w") as file:
        file.attrs.update(calopipe_format="events", calopipe_version=1)
        file["events/run"] = np.resize(sample["events/run"][:], events)
        file["events/event"] = np.arange(events)
        file["hits/offsets"] = np.arange(events + 1) * rows
        chunks = packed_events(sample, codec) if codec else {}
        for name in set(sample["hits"]) - {"offsets"}:
            values = sample["hits"][name][:]
            storage = {"chunks": (rows,), "shuffle": True, **codec.storage} if codec else {}
            target = file.create_dataset("hits/" + name, (events * rows,), values.dtype, **storage)
            if codec:
                framed = [codec.frame(chunk, rows * values.itemsize) for chunk in chunks[name]]
                for i in range(events):
                    target.id.write_direct_chunk((i * rows,), framed[i % len(framed)])
            else:
                for first in range(0, len(target), len(values)):
                    target[first : first + len(values)] = values[: len(target) - first]
    os.sync()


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


def plain_unpacking(sample: h5py.File, events: int, codec: Codec) -> float:
    chunks = list(zip(*packed_events(sample, codec).values(), strict=True))
    unpackers = [codec.unpacker(8 * int(sample["hits/offsets"][1])) for _ in range(THREADS)]

    def step(event: int) -> None:
        for chunk in chunks[event % len(chunks)]:
            if not unpackers[event % THREADS](chunk):
                raise ValueError("a chunk of the sample does not unpack")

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
        lzf = "output.compression=lzf"
        repeat_events(sample, source, given.events, None)
        size = run_job("uncompressed", source, job)
        rate, synced = plain_copy(source, Path(folder, "plain"), given.events, size // given.events)
        print(f"{'plain reads and writes':44} {rate:7.0f} events/s on {THREADS} threads; {synced:.0f} with fsync")
        run_job(f"uncompressed, {lzf}", source, [*job, lzf])
        run_job("uncompressed, output.members=false", source, [*job, "output.members=false"])
        for name, codec in CODECS.items():
            repeat_events(sample, source, given.events, codec())
            run_job(f"{name}, {lzf}", source, [*job, lzf])
            run_job(f"{name}, output.members=false", source, [*job, "output.members=false"])
            rate = plain_unpacking(sample, given.events, codec())
            print(f"{name + ', the library alone':44} {rate:7.0f} events/s on {THREADS} threads")


if __name__ == "__main__":
    main()
