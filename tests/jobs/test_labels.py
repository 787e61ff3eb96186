"""`labels` against the members that it turns round."""

import h5py
import numpy as np
from harness import barrel, read_events, write_conditions, write_events, write_geometry

JOB = """
[job]
geometry = geometry.h5
conditions = conditions.h5
[input]
module = hdf5_input
files = events.h5
[cells]
module = unpack
[grown]
module = topo_grow
[clusters]
module = topo_split
[labels]
module = labels
[output]
module = hdf5_output
file = out.h5
collections = clusters labels
"""


def test_each_hit_takes_the_cluster_with_its_largest_share(run_job):
    random = np.random.default_rng(1)
    write_geometry("geometry.h5", **barrel(16, 16))
    write_conditions("conditions.h5", noise=np.full((1, 256), 100.0))
    events = [{"id": random.permutation(256)[:n], "energy": random.exponential(400, n)} for n in (256, 0, 200, 1, 90)]
    write_events("events.h5", events)
    run_job(JOB, "--batch", 3)
    found = zip(events, read_events("out.h5", "clusters_members"), read_events("out.h5", "labels"), strict=True)
    for hits, members, labels in found:
        best = {}
        for cluster, cell, weight in zip(members["cluster"], members["cell"], members["weight"], strict=True):
            if weight > best.get(cell, (-1, -1))[1]:
                best[cell] = (cluster, weight)
        assert list(zip(labels["label"], labels["weight"], strict=True)) == [best.get(i, (-1, 0)) for i in hits["id"]]
    with h5py.File("out.h5") as file:
        assert (file["labels/label"][:] == -1).any()
        assert (file["labels/weight"][:] % 1 > 0).any()
