"""Small jobs and files for the tests of the file layer."""

from pathlib import Path

import h5py
import harness
import numpy as np

CELLS = 64

COPY = """
[input]
module = hdf5_input
files = in.h5
[output]
module = hdf5_output
file = out.h5
collections = hits
sync = false
"""

CLUSTER = """
[job]
geometry = geometry.h5
conditions = conditions.h5
[input]
module = hdf5_input
files = in.h5
[cells]
module = unpack
[clusters]
module = topo_grow
[spectrum]
module = histogram
collection = clusters
x = energy
x_bins = 10
x_range = 0 5 GeV
[output]
module = hdf5_output
file = out.h5
collections = clusters
sync = false
"""


def random_hits(events, seed=1):
    """Some of the events are empty."""
    random = np.random.default_rng(seed)
    return [
        {
            "id": random.permutation(CELLS)[:rows],
            "energy": random.exponential(200, rows),
            "time": random.normal(0, 2, rows),
            "gain": random.integers(0, 4, rows),
            "quality": random.integers(0, 3000, rows),
        }
        for rows in random.integers(-5, CELLS // 2, events).clip(0)
    ]


def write_inputs(events=12):
    """Writes copy.ini and cluster.ini, and the files that they read."""
    Path("copy.ini").write_text(COPY)
    Path("cluster.ini").write_text(CLUSTER)
    harness.write_geometry("geometry.h5", **harness.barrel())
    harness.write_conditions("conditions.h5", noise=np.full((1, CELLS), 50.0))
    harness.write_events("in.h5", random_hits(events))


def contents(path, group="/"):
    """Every dataset below the group, apart from the provenance."""
    found = {}
    with h5py.File(path) as file:
        file[group].visititems(lambda name, item: found.update({name: item[()]} if hasattr(item, "shape") else {}))
    return {name: data for name, data in found.items() if not name.startswith("provenance/")}


def assert_same(first, second):
    """Two results of `contents` have the same names, types and values."""
    assert first.keys() == second.keys()
    for name, data in first.items():
        np.testing.assert_array_equal(data, second[name], err_msg=name, strict=True)


def replace(path, name, change=lambda data: data, unit=None, **options):
    """Stores a dataset anew, with h5py's options. `change` maps the old data, is the new, or is None to delete."""
    with h5py.File(path, "a") as file:
        old = file[name][()] if name in file else None
        if old is not None:
            del file[name]
        data = change(old) if callable(change) else change
        if data is not None or options:
            dataset = file.create_dataset(name, data=data, **options)
            if unit:
                dataset.attrs["unit"] = unit


def put(index, value, dtype=None):
    """A `change` that sets one element."""

    def change(data):
        data = data.astype(dtype or data.dtype)
        data[index] = value
        return data

    return change


def outputs():
    return sorted(path.name for path in Path().glob("out*"))
