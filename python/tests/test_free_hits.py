"""Hits without a geometry: their marks, and the references to them."""

import json

import h5py
import numpy as np
import pytest

import calopipe
from calopipe.study import compare

HITS = {"offsets": [0, 4, 6], "x": [0, 5, 90, 95, 0, 5], "y": [1500] * 6, "z": [0] * 6, "energy": [1, 2, 3, 4, 5, 6]}


def clustering(hit, seed_hit, name="clusters"):
    """Two clusters in the first event, and one in the second."""
    clusters = {"offsets": [0, 2, 3], "energy": [7, 3, 11], "seed_hit": seed_hit}
    members = {"offsets": [0, 4, 6], "cluster": [0, 0, 1, 1, 0, 0], "hit": hit, "weight": np.ones(6)}
    return {name: clusters, f"{name}_members": members}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calopipe.write_events("a.h5", hits=HITS, **clustering([2, 3, 0, 1, 0, 1], [3, 1, 1]))
    reordered = {"offsets": [0, 4, 6], "energy": [4, 3, 2, 1, 6, 5], "source_row": [3, 2, 1, 0, 1, 0]}
    calopipe.write_events("b.h5", hits=HITS, good=reordered, **clustering([0, 1, 2, 3, 0, 1], [0, 2, 0]))
    with h5py.File("b.h5", "r+") as file:
        file["good/source_row"].attrs["refers_to"] = "hits"
        file["clusters_members/hit"].attrs["refers_to"] = file["clusters/seed_hit"].attrs["refers_to"] = "good"


def test_references_are_followed_on_request():
    assert calopipe.read("a.h5").clusters.members.hit.tolist() == [[[2, 3], [0, 1]], [[0, 1]]]
    clusters = calopipe.read("a.h5", "clusters", follow=True).clusters
    assert clusters.members.hit.energy.tolist() == [[[3, 4], [1, 2]], [[5, 6]]]
    assert clusters.seed_hit.x.tolist() == [[95, 5], [5]]
    selected = calopipe.read("b.h5", follow=True, start=1).clusters.members.hit
    assert selected.energy.tolist() == selected.source_row.energy.tolist() == [[[6, 5]]]


def test_a_reference_that_leads_nowhere_is_an_error():
    calopipe.write_events("bare.h5", **clustering([2, 3, 0, 1, 0, 1], [3, 1, 1]))
    calopipe.write_events("beyond.h5", hits=HITS, **clustering([2, 3, 0, 1, 0, 2], [3, 1, 1]))
    for path, message in ("bare.h5", 'rows of "hits", which'), ("beyond.h5", "a row that its event does not have"):
        with pytest.raises(calopipe.Error, match=message):
            calopipe.read(path, follow=True)


def test_clusters_are_compared_by_their_hits_through_a_selection():
    assert compare.main(["a.h5", "b.h5", "--json", "r.json", "--tolerance", "energy=0"]) == 0
    with open("r.json") as file:
        report = json.load(file)
    assert (report["by"], report["matched"]) == ("energy", 3)


def test_rows_of_different_hits_are_not_compared(capsys):
    for path, joined in ("a.h5", "E H"), ("b.h5", "H E"):
        with h5py.File(path, "r+") as file:
            file["hits"].attrs["collections"] = joined
    assert compare.main(["a.h5", "b.h5"]) == 1
    assert 'different hits: those of "E H" and of "H E"' in capsys.readouterr().err


@pytest.mark.parametrize("ending", ["root", "parquet"])
def test_other_formats_keep_the_marks_of_deposits(convert, ending):
    calopipe.write_events("sim.h5", hits=HITS | {"collection": np.uint8([0, 0, 1, 1, 0, 1])}, simulated=True)
    with h5py.File("sim.h5", "r+") as file:
        file["hits"].attrs["collections"] = "E H"
    convert("sim.h5", "-o", f"sim.{ending}")
    convert(f"sim.{ending}", "-o", "back.h5")
    with h5py.File("back.h5") as file:
        assert dict(file["hits"].attrs) == {"deposits": "simulated", "collections": "E H"}
        assert file["hits/collection"][:].tolist() == [0, 0, 1, 1, 0, 1]
    assert "cannot mark hits as simulated deposits" in convert("sim.h5", "-o", "sim.csv")
