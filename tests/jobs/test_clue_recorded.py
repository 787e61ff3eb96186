"""clue against the labels of CLUEstering, on the events in the shared data."""

import h5py
import harness
import numpy as np
import pytest

TABLES = {
    "busy": (0, ["", "_noise"]),
    "edges": (0, ["", "_3d", "_seeding"]),
    "rough": (1e-4, ["", "_3d", "_gaussian", "_exponential"]),
    "ring": (1e-4, [""]),
    "toy": (1e-4, ["", "_published"]),
    "clic": (1e-4, ["", "_layers"]),
}


@pytest.mark.slow_in_teams
@pytest.mark.parametrize(("name", "table"), [(name, table) for name in TABLES for table in TABLES[name][1]])
def test_the_labels_are_those_of_cluestering(calopipe, shared, name, table):
    path, table = shared / f"data/granular/{name}.h5", "expected" + table
    with h5py.File(path) as file:
        keys = [f"clusters.{key}={value}" for key, value in file[table].attrs.items() if key != "made_by"]
    calopipe("run", "calopipe:clue.ini", f"input.files={path}", "output.file=out.h5", *keys)
    tables = (
        harness.read_events(path, table),
        harness.read_events("out.h5", "clusters"),
        harness.read_events("out.h5", "clusters_members"),
    )
    differing = hits = 0
    for expected, clusters, members in zip(*tables, strict=True):
        found = np.full(len(expected["label"]), -1)
        found[members["hit"]] = clusters["seed_hit"][members["cluster"]]
        seeds = np.append(np.flatnonzero(expected["is_seed"]), -1)
        differing += np.count_nonzero(found != seeds[expected["label"]])
        hits += len(found)
    assert differing <= TABLES[name][0] * hits
