"""Hits without a geometry on their way in: types, collections, sampling fractions, and references through `select`."""

import h5py
import numpy as np
import pytest
from harness import barrel, read_events, write_events, write_geometry

NAMES, FRACTIONS = ["E", "H", "M"], np.array([0.028, 0.02, 0.5])
JOB = """
    [input]
    module = hdf5_input
    files = in.h5
    [good]
    module = select
    collection = hits
    cuts = energy > 50 and layer < 3
    [better]
    module = select
    collection = good
    cuts = x > 100
    [clusters]
    module = clue
    coordinates = x y
    per_layer = true
    use_noise = true
    density_radius = 60
    min_density = 10
    [hard]
    module = select
    collection = clusters
    cuts = energy > 300
    [output]
    module = hdf5_output
    file = out.h5
    collections = hard
"""
COPY = (
    "[input]\nmodule = hdf5_input\nfiles = in.h5\n[output]\nmodule = hdf5_output\nfile = out.h5\ncollections = hits\n"
)


def write_hits(path="in.h5", types="f4 i4", names=NAMES, **attributes):
    random, (real, whole) = np.random.default_rng(1), types.split()
    events = [
        {name: random.integers(0, 600, count).astype(real) for name in ("x", "y", "z", "energy")}
        | {"noise": random.integers(1, 9, count).astype(real), "layer": random.integers(0, 4, count).astype(whole)}
        | {"collection": random.integers(0, 3, count).astype("u1"), "pair": random.random((count, 2))}
        for count in (200, 0, 1, 90)
    ]
    with h5py.File(write_events(path, events), "r+") as file:
        file["hits"].attrs.update(attributes | {"collections": " ".join(names)})
    return read_events(path, "hits")


def attributes(table, path="out.h5"):
    with h5py.File(path) as file:
        return dict(file[table].attrs)


def test_any_number_type_gives_the_same_clusters_through_selections(run_job):
    found = []
    for types in ("f4 i4", "f8 i8", "i2 f8", "u8 u1"):
        write_hits(types=types)
        run_job(JOB, "--force")
        found.append([read_events("out.h5", name) for name in ("hard", "hard_members")])
        np.testing.assert_equal(found[-1], found[0])
    assert len(found[0][0][0]["energy"]) > 5


def test_references_lead_to_the_right_rows_after_selections(run_job):
    given = write_hits()
    run_job(JOB + "    [strong]\n    module = select\n    collection = better\n    cuts = energy > 200\n")
    assert attributes("hard_members/hit") == attributes("hard/seed_hit") == {"refers_to": "better"}
    assert attributes("better/source_row") == {"refers_to": "hits"}
    assert attributes("better")["collections"] == attributes("hard_members")["collections"] == "E H M"
    for hits, better, hard, members in zip(
        given, *(read_events("out.h5", n) for n in ("better", "hard", "hard_members")), strict=True
    ):
        rows = better["source_row"]
        assert rows.tolist() == np.flatnonzero((hits["energy"] > 50) & (hits["layer"] < 3) & (hits["x"] > 100)).tolist()
        sums = np.bincount(members["cluster"], hits["energy"][rows[members["hit"]]], len(hard["energy"]))
        assert sums.tolist() == hard["energy"].tolist()
        assert hits["layer"][rows[hard["seed_hit"]]].tolist() == hard["layer"].tolist()


def test_a_reference_to_the_selected_table_itself_is_renumbered(run_job):
    write_hits()
    job = JOB + "    [strong]\n    module = select\n    collection = better\n    cuts = energy > 200\n"
    run_job(job, "output.collections=better strong")
    assert attributes("strong/parent") == {"refers_to": "strong"}
    before, after = (read_events("out.h5", name)[0] for name in ("better", "strong"))
    kept, none = np.flatnonzero(before["energy"] > 200), 2**32 - 1
    places = {row: place for place, row in enumerate(kept)}
    assert after["parent"].tolist() == [places.get(parent, none) for parent in before["parent"][kept]]
    assert (after["parent"] != none).any() and (after["parent"] == none).sum() > (before["parent"][kept] == none).sum()


@pytest.mark.parametrize("chosen", ["", "E H M", "M E", "H"])
@pytest.mark.parametrize("each", [False, True])
def test_collections_are_chosen_and_scaled(run_job, chosen, each):
    given = write_hits(types="f8 i8", deposits="simulated")
    numbers = [NAMES.index(name) for name in chosen.split() or NAMES]
    fractions = FRACTIONS if each else np.full(3, 0.028)
    typed = " ".join(map(str, fractions[numbers] if each else [0.028]))
    run_job(COPY, f"input.collections={chosen}", f"input.sampling_fraction={typed}", "--batch", 3)
    assert attributes("hits") == {"collections": chosen or "E H M", "sampling_fraction": typed}
    for hits, found in zip(given, read_events("out.h5", "hits"), strict=True):
        rows = np.concatenate([np.flatnonzero(hits["collection"] == k) for k in numbers])
        rows = np.sort(rows) if numbers == [0, 1, 2] else rows  # all of them stay as they are
        expected = {name: values[rows] for name, values in hits.items()}
        expected |= {
            name: (expected[name] / fractions[expected["collection"]]).astype("f4") for name in ("energy", "noise")
        }
        np.testing.assert_equal(found, expected | {"collection": [numbers.index(k) for k in expected["collection"]]})


def test_files_may_join_their_collections_in_different_orders(run_job):
    first, second = write_hits(), write_hits("second.h5", names=["M", "E", "X"])
    run_job(COPY, "input.files=in.h5 second.h5", "input.collections=E")
    expected = [hits["x"][hits["collection"] == k] for k, file in enumerate([first, second]) for hits in file]
    np.testing.assert_equal([hits["x"] for hits in read_events("out.h5", "hits")], expected)


def test_the_mark_of_deposits_outlasts_selections_outputs_and_merging(run_job, calopipe):
    write_hits(deposits="simulated")
    assert "input.sampling_fraction" in run_job(JOB, status=None).stderr
    run_job(COPY + "events_per_file = 2")
    calopipe("merge", "merged.h5", "out.000000.h5", "out.000001.h5")
    assert attributes("hits", "merged.h5") == {"deposits": "simulated", "collections": "E H M"}
    assert "input.sampling_fraction" in run_job(JOB, "input.files=merged.h5", status=None).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["input.sampling_fraction=0.1 0.2"], "one for each of the 3 collections E H M"),
        (["input.sampling_fraction=0.1 0.2", "input.collections=E"], "the hits are one collection"),
        (["input.sampling_fraction=35.8"], "sampling_fraction"),
        (["input.collections=ECal"], "its hits join E H M"),
        (["input.collections=E E"], "twice"),
        (["input.collections=H", "input.files=in.h5 other.h5"], "other.h5 lacks"),
        (["input.sampling_fraction=.1 .2 .3", "input.files=in.h5 other.h5"], "join different collections"),
        (["input.files=in.h5 scaled.h5"], "not marked as simulated deposits"),
        (["input.files=scaled.h5", "input.sampling_fraction=0.1"], "0.028 already"),
        (["input.collections=E stored"], "stored.seed_hit holds rows of all of them"),
    ],
    ids=range(10),
)
def test_what_would_give_wrong_energies_or_rows_is_refused(run_job, keys, message):
    write_hits(deposits="simulated")
    write_hits("other.h5", names=["E", "X", "Y"], deposits="simulated")
    write_hits("scaled.h5", sampling_fraction="0.028")
    with h5py.File("in.h5", "r+") as file:
        file["stored/offsets"], file["stored/seed_hit"] = [0, 1, 1, 1, 1], [7]
        file["stored/seed_hit"].attrs["refers_to"] = "hits"
    done = run_job(COPY, *keys, status=None)
    assert done.returncode and message in done.stderr


def test_a_collection_that_the_file_does_not_name_is_an_error(run_job):
    write_hits(names=["E", "H"])
    assert "joins only 2 collections" in run_job(COPY, "input.collections=H", status=1).stderr


def test_digitize_takes_deposits_and_scales_them_once(calopipe):
    write_geometry("geometry.h5", **barrel())
    with h5py.File(write_events("events.h5", [{"id": [3, 3], "energy": [1, 2]}]), "r+") as file:
        file["hits"].attrs["deposits"] = "simulated"
    job = ("run", "calopipe:digitize.ini", "job.geometry=geometry.h5", "input.files=events.h5", "output.file=out.h5")
    for section in ("readout", "input"):
        calopipe(*job, f"{section}.sampling_fraction=0.25", "--force")
        assert read_events("out.h5", "readout")[0]["energy"].tolist() == [12]
        assert "deposits" not in attributes("readout")
    both = ("readout.sampling_fraction=0.25", "input.sampling_fraction=0.25")
    assert "give it in one place" in calopipe(*job, *both, status=2).stderr
