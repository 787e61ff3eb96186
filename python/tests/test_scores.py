"""The module score, calopipe.score and calopipe-compare agree."""

import json
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pytest

import calopipe
from calopipe.plot import canvas, command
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


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """draw(*arguments) runs calopipe-plot, and gives the points of each curve in each panel."""
    monkeypatch.chdir(tmp_path)
    figures, save = [], canvas.save
    monkeypatch.setattr(canvas, "save", lambda figure, *rest: figures.append(figure) or save(figure, *rest))

    def call(*arguments):
        assert command.main([*arguments, "-o", "picture.png", "--dpi", "30"]) == 0
        return [[bars.lines[0].get_xydata() for bars in axes.containers] for axes in figures[-1].axes]

    return call


def test_the_picture_of_scores(scored, draw):
    stored = draw("out.h5", "--scores", "--bins", "1")
    for [[(energy, mean)]], rows, name in zip(
        stored, [scored.score_truth, scored.score], ["efficiency", "purity"], strict=False
    ):
        shown = rows[rows.energy > 0]
        assert (1000 * energy, mean) == pytest.approx((ak.mean(shown.energy), ak.mean(shown[name])), rel=1e-5)
    np.testing.assert_equal(
        draw("out.h5", "--scores", "showers", "--geometry", GEOMETRY, "--bins", "1")[:2], stored[:2]
    )


def test_the_picture_of_jets(draw):
    """Jets of 20 GeV are seen at 80%, and those of 100 GeV at 90% unless they are too far away."""
    pt, phi, offsets = np.tile([100e3, 20e3], 8), np.tile([3.1, 1], 8), np.arange(0, 17, 2)
    true = {"offsets": offsets, "pt": pt, "rapidity": np.zeros(16), "phi": phi}
    seen = true | {
        "pt": pt * np.tile([0.9, 0.8], 8),
        "phi": np.tile([-3.1, 1], 8),
        "rapidity": np.eye(16)[[0, 2]].sum(0),
    }
    calopipe.write_events("jets.h5", true_jets=true, jets=seen)
    [response], _, [efficiency] = draw("jets.h5", "--jets")
    np.testing.assert_allclose([response, efficiency], [[(20, 0.8), (100, 0.9)], [(20, 1), (100, 0.75)]], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sample", ["global_converter_maps", "toy-edm4hep-ttree", "epic-reco.edm4eic", "pions-sim.edm4hep"]
)
def test_true_jets_of_edm4hep_are_those_of_fastjet(shared, program, convert, sample):
    fastjet = pytest.importorskip("fastjet")
    convert(shared / f"data/samples/{sample}.root", "-o", "in.h5")
    definitions = {
        f"algorithm = {name}\nradius = 1": fastjet.JetDefinition(getattr(fastjet, f"{name}_algorithm"), 1.0)
        for name in ("antikt", "kt", "cambridge")
    } | {"algorithm = durham\nn_jets = 4": fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm)}
    sections = [f"[jets{n}]\nmodule = jets\nclusters = particles\n{keys}\n" for n, keys in enumerate(definitions)]
    output = "[output]\nmodule = hdf5_output\nfile = out.h5\ncollections = particles jets0 jets1 jets2 jets3\n"
    Path("job.ini").write_text("[input]\nmodule = hdf5_input\nfiles = in.h5\n" + "".join(sections) + output)
    calopipe.run("job.ini", backend="cpu")
    for event in calopipe.read("out.h5", "particles jets0 jets1 jets2 jets3").to_list():
        particles = [fastjet.PseudoJet(p["px"], p["py"], p["pz"], p["energy"]) for p in event["particles"]]
        for row, particle in enumerate(particles):
            particle.set_user_index(row)
        for n, definition in enumerate(definitions.values()):
            sequence = fastjet.ClusterSequence(particles, definition)
            jets = fastjet.sorted_by_pt(sequence.inclusive_jets() if n < 3 else sequence.exclusive_jets_up_to(4))
            assert [jet["pt"] for jet in event[f"jets{n}"]] == pytest.approx([jet.pt() for jet in jets], rel=1e-7)
            found = [[c["cluster"] for c in event[f"jets{n}_constituents"] if c["jet"] == j] for j in range(len(jets))]
            assert sorted(found) == sorted(sorted(part.user_index() for part in jet.constituents()) for jet in jets)
