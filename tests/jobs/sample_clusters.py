"""A small file of made-up clusters, with members and columns of many types, and the start of a job that reads it."""

import h5py
import harness
import numpy as np

INPUT = "[input]\nmodule = hdf5_input\nfiles = in.h5\n"
OUTPUT = "[output]\nmodule = hdf5_output\nfile = out.h5\n"


def write_clusters(rows=(0, 5, 1, 1100, 0, 40, 2500), seed=1):
    """Writes in.h5, and returns each event's clusters and each event's members."""
    random = np.random.default_rng(seed)
    total = sum(rows)
    sizes = random.integers(0, 4, total)
    offsets = np.cumsum([0, *rows], dtype="u8")
    with harness.create("in.h5", "events") as file:
        file["events/run"] = np.ones(len(rows), "u4")
        file["events/event"] = np.arange(len(rows), dtype="u8")
        file["events/beam"] = np.arange(len(rows), dtype="f8") * 10
        file["clusters/offsets"] = offsets
        file["clusters/energy"] = (random.integers(-20, 200, total) * 50).astype("f4")
        file["clusters/energy"].attrs["unit"] = "MeV"
        file["clusters/eta"] = random.integers(-30, 31, total).astype("f4") / np.float32(10)
        file["clusters/shape"] = np.where(random.random(total) < 0.1, np.nan, random.random(total))
        file["clusters/axis"] = random.normal(size=(total, 3)).astype("f4")
        file["clusters/tag"] = np.uint64(2**63) + random.integers(0, 3, total).astype("u8")
        file["clusters/charge"] = random.integers(-128, 128, total).astype("i1")
        file["clusters/scalars/vertices"] = np.arange(len(rows), dtype="i2") - 2
        file["clusters_members/offsets"] = np.cumsum([0, *sizes], dtype="u8")[offsets]
        file["clusters_members/cluster"] = np.repeat(np.concatenate([np.arange(n) for n in rows]), sizes).astype("u4")
        file["clusters_members/weight"] = random.random(sizes.sum()).astype("f4")
    return harness.read_events("in.h5", "clusters"), harness.read_events("in.h5", "clusters_members")


def read_result(section, name="counts", path="out.h5"):
    """A result's counts and attributes."""
    with h5py.File(path) as file:
        dataset = file["results"][section][name]
        attributes = {
            key: value.decode() if isinstance(value, bytes) else value for key, value in dataset.attrs.items()
        }
        return dataset[:], attributes
