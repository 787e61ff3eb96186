#!/usr/bin/env python3
"""The same events as columns and as packed records: checks that the clusters are identical, and times both in turn.

    benchmarks/packed_records.py ../shared/data/atlas/recorded-2011.h5 [--shuffle] [-- OPTIONS OF BENCH AND RUN]

The sample lies beside geometry.h5 and conditions.h5. A record holds the sample's columns, so both forms have the same
bytes. `calopipe` comes from the PATH.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np

PACK = (
    "[input]\nmodule = hdf5_input\nfiles = hits.h5\n[output]\nmodule = raw_output\nfile = hits.raw\ncollection = hits\n"
)


def write_columns(sample: Path, path: Path, shuffle: bool, megabytes: float) -> tuple[str, int]:
    """Repeats the events in an uncompressed file. Returns the layout of a record, and the sample's events."""
    with h5py.File(sample) as source, h5py.File(path, "w") as file:
        sizes = np.diff(source["hits/offsets"][:]).astype(int)
        columns = {name: data[:] for name, data in source["hits"].items() if name != "offsets"}
        if shuffle:
            if "id" not in columns:
                raise SystemExit(f"{sample}: hits without ids cannot be shuffled")
            order = np.lexsort((np.random.default_rng(0).random(sizes.sum()), np.repeat(np.arange(len(sizes)), sizes)))
            columns = {name: values[order] for name, values in columns.items()}
        copies = max(1, int(megabytes * 1e6 / sum(values.nbytes for values in columns.values())))
        file.attrs.update(calopipe_format="events", calopipe_version=1)
        file["events/run"] = np.tile(source["events/run"], copies)
        file["events/event"] = np.arange(copies * len(sizes))
        file["hits/offsets"] = np.append(0, np.tile(sizes, copies).cumsum())
        for name, values in columns.items():
            target = file.create_dataset("hits/" + name, (copies * len(values),), values.dtype)
            for first in range(0, len(target), len(values)):
                target[first : first + len(values)] = values
    widest_first = sorted(columns.items(), key=lambda column: -column[1].itemsize)
    return " ".join(f"{name}:{values.dtype.kind}{8 * values.itemsize}" for name, values in widest_first), len(sizes)


def calopipe(folder: Path, *arguments: str) -> Any:
    subprocess.run(["calopipe", *arguments, "--report", "report.json"], check=True, cwd=folder, stdout=subprocess.PIPE)
    return json.loads((folder / "report.json").read_text())


def spread(values: list[float]) -> str:
    digits = max(0, 4 - len(f"{statistics.median(values):.0f}"))
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(statistics.median(values), min(values), max(values), n=digits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--shuffle", action="store_true", help="put each event's hits in a random order")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each form")
    parser.add_argument("--seconds", type=float, default=0.15, help="of each of the five repeats of a bench")
    parser.add_argument("--megabytes", type=float, default=4000, help="of each input file; 0 for no file-to-file runs")
    parser.add_argument("--folder", default=".", help="for the input and output files")
    parser.add_argument("options", nargs="*")
    given = parser.parse_intermixed_args()
    job = ["calopipe:atlas-topo.ini", *given.options]
    job += [f'job.{name}="{given.sample.absolute().with_name(name + ".h5")}"' for name in ("geometry", "conditions")]
    with tempfile.TemporaryDirectory(dir=given.folder) as scratch:
        folder = Path(scratch)
        record, events = write_columns(given.sample, folder / "hits.h5", given.shuffle, given.megabytes)
        (folder / "pack.ini").write_text(f"{PACK}record = {record}\n")
        calopipe(folder, "run", "pack.ini", "--quiet")
        forms = {
            "columns": ["input.files=hits.h5"],
            "records": ["input.files=hits.raw", "input.module=raw_input", f"input.record={record}"],
        }
        once = ["--events", str(events)]
        for form, source in forms.items():
            calopipe(folder, "run", *job, *source, *once, f"output.file={form}.h5", "--quiet")
        subprocess.run(["calopipe", "diff", "columns.h5", "records.h5"], check=True, cwd=folder)

        figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for turn in range(given.rounds):
            for form in sorted(forms, reverse=bool(turn % 2)):
                found = calopipe(folder, "bench", *job, *forms[form], *once, "--seconds", str(given.seconds))
                figures["unpack, us"][form].append(found["modules"][1]["us_per_event"])
                figures["resident, events/s"][form].append(found["resident_events_per_second"])
                figures["host to host, events/s"][form].append(found["events_per_second"])
                if given.megabytes:
                    light = ["output.members=false", "output.sync=false", "--quiet"]
                    found = calopipe(folder, "run", *job, *forms[form], *light)
                    figures["file to file, events/s"][form].append(found["events_per_second"])
        print(f"{record}\n{'median (range)':24} {'columns':>28} {'records':>28}")
        for label, found in figures.items():
            print(f"{label:24} {spread(found['columns']):>28} {spread(found['records']):>28}")


if __name__ == "__main__":
    main()
