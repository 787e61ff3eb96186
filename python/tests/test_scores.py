"""The module score, calopipe.score and calopipe-compare agree."""

import json
from pathlib import Path

import awkward as ak
import h5py
import pytest

import calopipe
from calopipe.study import compare, tables

GEOMETRY = "calopipe:demo-geometry.h5"
JOB = """
include = calopipe:demo.ini
[input]
events = 3
readout = zero_suppressed
true_showers = true
keep_pileup = true
pileup = 100
[score]
module = score
min_energy = 0.5 GeV
min_shared = 0.4
[output]
file = out.h5
collections = hits showers clusters score
"""


@pytest.fixture
def scored(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.ini").write_text(JOB)
    calopipe.run("job.ini", backend="cpu")
    return calopipe.read("out.h5", ["score", "score_truth"])


@pytest.mark.parametrize("dropped", ["hit", "cell"])
def test_python_gives_the_modules_numbers(scored, monkeypatch, dropped):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 1 if dropped == "hit" else 10**7)
    with h5py.File("out.h5", "a") as file:
        del file[f"showers_members/{dropped}"]
    found = calopipe.score("out.h5", "out.h5", geometry=GEOMETRY, min_energy="0.5 GeV", min_shared=0.4)
    assert sorted(found.fields) == sorted(scored.fields)
    for name in scored.fields:
        assert ak.to_list(found[name]) == ak.to_list(scored[name]), name


def test_the_command_gives_the_modules_totals(scored):
    total = calopipe.total_score(scored.score_scalars)
    options = ["--geometry", GEOMETRY, "--min-energy", "500", "--min-shared", "0.4", "--json", "report.json"]
    assert compare.main(["out.h5:showers", "out.h5", *options]) == 0
    report = json.loads(Path("report.json").read_text())
    for name in ("matched", "lost", "extra", "split", "merged"):
        assert report[name] == getattr(total, f"n_{name}")
    for name in ("efficiency", "purity", "score"):
        assert 0.2 < report[name] == pytest.approx(getattr(total, name), rel=1e-12)
    assert min(total.n_matched, total.n_lost, total.n_split, total.n_merged) > 0


def test_clusters_of_hits_need_no_geometry(tmp_path):
    path = tmp_path / "hits.h5"
    calopipe.write_events(
        path,
        hits={"offsets": [0, 3], "id": [7, 8, 9], "energy": [10, 30, 60]},
        showers={"offsets": [0, 2], "energy": [40, 60]},
        showers_members={"offsets": [0, 3], "cluster": [0, 0, 1], "hit": [0, 1, 2], "weight": [1, 1, 1]},
        clusters={"offsets": [0, 1], "energy": [90]},
        clusters_members={"offsets": [0, 2], "cluster": [0, 0], "hit": [1, 2], "weight": [1, 1]},
    )
    total = calopipe.total_score(calopipe.score(path, path).score_scalars)
    assert (total.efficiency, total.purity, total.n_merged) == (0.9, 60 / 90, 1)
    with h5py.File(path, "a") as file:
        file["clusters_members/hit"].attrs["refers_to"] = "others"
    with pytest.raises(calopipe.Error, match="rows of different hits"):
        calopipe.score(path, path)
