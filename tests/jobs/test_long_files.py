"""A file with more events than hdf5_input keeps the numbers and offsets of."""

import subprocess
import sys
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest
from sample_clusters import INPUT, OUTPUT
from test_engine_memory import PEAK_OF_CHILD

JOB = INPUT + OUTPUT + "collections = hits\n"


def write_long(events, rows, **options):
    offsets = np.concatenate([[0], np.cumsum(rows)]).astype("u8")
    with harness.create("in.h5", "events") as file:
        for name, values in {
            "events/run": np.ones(events, "u4"),
            "events/event": np.arange(events, dtype="u8"),
            "hits/offsets": offsets,
        }.items():
            file.create_dataset(name, data=values, **options)
        file["hits/energy"] = np.arange(offsets[-1], dtype="f4")
    return offsets


@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "chunks": (1000,)}])
def test_any_stretch_of_a_long_file_is_read_and_all_of_it_is_checked(run_job, options):
    offsets = write_long(2**17, np.arange(2**17) % 3, **options)
    for skip in (0, 2**16 - 300, 2**17 - 700):
        run_job(JOB, "--skip", skip, "--events", 700)
        with h5py.File("out.h5") as file:
            assert list(file["events/event"]) == list(range(skip, skip + 700))
            assert list(file["hits/offsets"]) == list(offsets[skip : skip + 701] - offsets[skip])
            assert list(file["hits/energy"]) == list(range(offsets[skip], offsets[skip + 700]))
    with h5py.File("in.h5", "r+") as file:
        file["hits/offsets"][2**16 + 1] = 5
    assert "runs backwards, from 65535 to 5, at event 1:65536" in run_job(JOB, "--events", 1, status=1).stderr


@pytest.mark.no_sanitizers
def test_memory_does_not_follow_the_events_of_a_file():
    Path("job.ini").write_text(JOB)
    peaks = []
    for events in (10**5, 3 * 10**6):  # 60 MB of numbers and offsets
        write_long(events, np.zeros(events, "u1"))
        command = ["calopipe", "run", "job.ini", "--events=1", "--backend=cpu", "--quiet"]
        peaks.append(int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_OF_CHILD, *command])))
    assert peaks[1] < peaks[0] + 10000  # kB
