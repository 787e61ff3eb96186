"""`select` against the same cuts in NumPy."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import read_events
from sample_clusters import INPUT, OUTPUT, write_clusters

CUTS = {
    "": lambda c: np.ones(len(c["eta"]), bool),
    "energy > 5 GeV": lambda c: c["energy"] > 5000,
    "energy>=5GeV && abs(eta)<=0.1": lambda c: (c["energy"] >= 5000) & (abs(c["eta"]) <= np.float32(0.1)),
    "eta < 0 or eta > 1 AND not (axis[2] < 0)": lambda c: (c["eta"] < 0) | (c["eta"] > 1) & (c["axis"][:, 2] >= 0),
    "shape < 2": lambda c: ~np.isnan(c["shape"]),
    "shape != 0.5 and !(shape >= 0)": lambda c: np.isnan(c["shape"]),
    "tag == 9223372036854775809": lambda c: c["tag"] == np.uint64(2**63 + 1),
    "tag < 0x8000000000000002": lambda c: c["tag"] < np.uint64(2**63 + 2),
    "abs(charge) > 126.5 or charge == -3": lambda c: np.isin(c["charge"], [-128, -127, 127, -3]),
    "vertices > 0 and energy < 0": lambda c: (c["vertices"] > 0) & (c["energy"] < 0),
    "energy > 1e30": lambda c: np.zeros(len(c["eta"]), bool),
}


def test_rows_follow_the_cuts_and_members_follow_their_clusters(run_job):
    clusters, members = write_clusters()
    sections = [f"[s{i}]\nmodule = select\ncollection = clusters\ncuts = {cuts}\n" for i, cuts in enumerate(CUTS)]
    names = " ".join(f"s{i}" for i in range(len(CUTS)))
    run_job(INPUT + "".join(sections) + OUTPUT + f"collections = {names}", "--batch", 3)
    for i, reference in enumerate(CUTS.values()):
        found = zip(read_events("out.h5", f"s{i}"), read_events("out.h5", f"s{i}_members"), strict=True)
        for event, cells, (kept, kept_cells) in zip(clusters, members, found, strict=True):
            mask = reference(event)
            np.testing.assert_equal(kept, {k: v[mask] if np.ndim(v) else v for k, v in event.items()})
            stays = mask[cells["cluster"]]
            np.testing.assert_array_equal(kept_cells["cluster"], (np.cumsum(mask) - 1)[cells["cluster"][stays]])
            np.testing.assert_array_equal(kept_cells["weight"], cells["weight"][stays])


def test_outputs_write_the_events_that_pass_their_filters(run_job):
    clusters, _ = write_clusters()
    hard = [np.sum(event["energy"] > 9000) for event in clusters]
    filters = {
        "busy": ("collection = clusters\ncuts = energy > 9 GeV\nmin_rows = 2", [n >= 2 for n in hard]),
        "veto": ("collection = clusters\ncuts = energy > 9 GeV\nmin_rows = 0\nmax_rows = 0", [n == 0 for n in hard]),
        "any": ("collection = clusters", [len(event["eta"]) > 0 for event in clusters]),
        "beam": ("collection = events\ncuts = beam >= 40", [i >= 4 for i in range(len(clusters))]),
    }
    job = INPUT
    for name, (keys, _) in filters.items():
        job += f"[{name}]\nmodule = select\nkeep = events\n{keys}\n"
        job += f"[write_{name}]\nmodule = hdf5_output\nfile = {name}.h5\ncollections = clusters\nfilter = {name}\n"
    run_job(job)
    for name, (_, passes) in filters.items():
        with h5py.File(f"{name}.h5") as file:
            assert 0 < sum(passes) < len(passes)
            assert list(file["events/event"]) == list(np.flatnonzero(passes)), name


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("cuts=enrgy > 1", 'there is no column "enrgy"; did you mean "energy"?'),
        ("cuts=energy > 4,5", 'expected a finite number in MeV, but found "4,5"'),
        ("cuts=energy > 5 mm", 'a unit that fits the column, but found "mm"'),
        ("cuts=energy = 5", "expected one of < <= > >= == !="),
        ("cuts=(eta > 1", 'expected ")" at the end'),
        ("cuts=axis > 1", "one of the components axis[0] to axis[2]"),
        ("cuts=axis[3] > 1", "one of the components axis[0] to axis[2]"),
        ("cuts=" + " or ".join(["eta > 1"] * 33), "at most 32 comparisons"),
        ("collection=cluster", 'did you mean "clusters"?'),
        ("collection=clusters_members", "select from its main table"),
        ("min_rows=2", "only if keep is events"),
    ],
    ids=range(11),
)
def test_a_wrong_selection_is_refused(run_job, key, message):
    write_clusters(rows=[1])
    job = INPUT + "[good]\nmodule = select\ncollection = clusters\n"
    assert message in run_job(job, "good." + key, command="check", status=2).stderr


def test_a_member_of_no_cluster_fails_its_event(run_job):
    write_clusters(rows=[3, 9])
    with h5py.File("in.h5", "r+") as file:
        file["clusters_members/cluster"][-1] = 9
    job = INPUT + "[good]\nmodule = select\ncollection = clusters\n" + OUTPUT + "collections = good"
    assert "event 1" in run_job(job, status=1).stderr


@pytest.mark.slow_in_teams
def test_a_selection_asks_only_for_the_columns_that_are_used(run_job):
    job = "include = calopipe:demo.ini\n[hard]\nmodule = select\ncollection = clusters\ncuts = lateral > 0.1\n"
    job += "[harder]\nmodule = select\ncollection = hard\ncuts = energy > 1 GeV\n"
    keys = ("output.collections=harder", "output.members=false", "--events", 3)
    run_job(job, *keys, "output.file=all.h5")
    run_job(job, *keys, "output.file=few.h5", "output.columns=mass", "--report", "report.json")
    assert "moments_finish" in Path("report.json").read_text()
    assert "moments_layers" not in Path("report.json").read_text()
    whole, few = ([event["mass"].tolist() for event in read_events(name, "harder")] for name in ("all.h5", "few.h5"))
    assert few == whole and any(whole)
