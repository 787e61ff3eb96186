"""The job of toy plugins that the engine's tests share, and what it should give."""

import json
from pathlib import Path

from harness import read_events

SOURCE = "[job]\n[input]\nmodule = toy_source\n"
REPEAT = "[more]\nmodule = toy_repeat\n"


def output(collections="more"):
    return f"[output]\nmodule = hdf5_output\nfile = out.h5\ncollections = {collections}\n"


JOB = SOURCE + REPEAT + output()


def expected(positions, rows=(5,), factor=1, offset=0):
    return [[1000 * p + i + offset for i in range(rows[p % len(rows)]) for _ in range(factor)] for p in positions]


def values(collection="more", column="value", path="out.h5"):
    return [event[column].tolist() for event in read_events(path, collection)]


def report():
    return json.loads(Path("report.json").read_text())
