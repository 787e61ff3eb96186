"""calopipe-compare."""

import json

import h5py
import numpy as np
import pytest

import calopipe
from calopipe.study import compare, comparison, tables, truth
from calopipe.study.tables import Table


def flat(events):
    """A collection for write_events, from a dictionary of columns for each event."""
    columns = {name: np.concatenate([event[name] for event in events]) for name in events[0]}
    return columns | {"offsets": np.cumsum([0] + [len(next(iter(event.values()))) for event in events])}


def write(path, events, energies=None, **options):
    """An event is a list of clusters, and a cluster a list of cells, or a mapping from cells to weights."""
    energy = np.full(40, 100.0) if energies is None else np.array(energies, float)
    clusters, members = [], []
    for event in events:
        shares = [cluster if isinstance(cluster, dict) else dict.fromkeys(cluster, 1) for cluster in event]
        rows = np.array([(i, *item) for i, share in enumerate(shares) for item in share.items()]).reshape(-1, 3)
        members.append(dict(zip(("cluster", "cell", "weight"), rows.T.astype(float), strict=True)))
        sums = [sum(energy[cell] * weight for cell, weight in share.items()) for share in shares]
        clusters.append({"energy": sums, "eta": [np.mean(list(s)) / 10 for s in shares], "phi": [0.0] * len(sums)})
    if energies is not None:
        options["cells"] = flat([{"cell": np.arange(len(energy)), "energy": energy}] * len(events))
    calopipe.write_events(path, clusters=flat(clusters), clusters_members=flat(members), **options)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        assert compare.main([*map(str, arguments), "--json", "report.json"]) == status
        return json.loads((tmp_path / "report.json").read_text()) if status in (0, 3) else None

    return call


def counts(report):
    return {name: report[name] for name in comparison.COUNTS if report[name]}


CASES = {
    "same, in another order": ([[0, 1], [5]], [[5], [0, 1]], {"matched": 2}),
    "split": ([[0, 1, 2, 3]], [[0, 1], [2, 3]], {"split": 1}),
    "uneven split": ([[0, 1, 2, 3, 4]], [[0, 1, 2, 3], [4]], {"split": 1}),
    "split with a shared cell": ([[0, 1, 2]], [{0: 1, 1: 0.5}, {1: 0.5, 2: 1}], {"split": 1}),
    "merge": ([[0], [1, 2], [3]], [[0, 1, 2, 3]], {"merged": 1}),
    "loss": ([[0, 1], [5]], [[0, 1]], {"matched": 1, "lost": 1}),
    "extra": ([], [[7]], {"extra": 1}),
    "grown": ([[0]], [[0, 1, 2, 3]], {"matched": 1}),
    "barely touching": ([[0, 1, 2]], [[2, 3, 4]], {"lost": 1, "extra": 1}),
    "all cells shared": ([{0: 0.3, 1: 0.3}, {0: 0.7, 1: 0.7}],) * 2 + ({"matched": 2},),
    "nothing": ([], [], {}),
}


@pytest.mark.parametrize("case", CASES)
def test_cases_built_by_hand(run, case):
    a, b, expected = CASES[case]
    write("a.h5", [a])
    write("b.h5", [b])
    assert counts(run("a.h5:clusters", "b.h5")) == expected


@pytest.mark.parametrize("batch_rows", [1, 10**6])
def test_events_are_kept_apart(run, monkeypatch, batch_rows):
    monkeypatch.setattr(tables, "_BATCH_ROWS", batch_rows)
    write("a.h5", [case[0] for case in CASES.values()])
    write("b.h5", [case[1] for case in CASES.values()])
    assert counts(run("a.h5", "b.h5")) == {"matched": 6, "lost": 2, "extra": 2, "split": 3, "merged": 1}


@pytest.mark.parametrize("case", ["loss", "nothing"])
def test_overlays_are_drawn(run, tmp_path, case):
    write("a.h5", [CASES[case][0]])
    write("b.h5", [CASES[case][1]])
    run("a.h5", "b.h5", "--columns", "energy", "-o", "overlay.svg")
    assert "B: b.h5:clusters" in (tmp_path / "overlay.svg").read_text()


def test_energy_decides_where_the_cells_are_known(run):
    write("a.h5", [[[0, 1, 2]]], [1, 1, 50, 1, 2])
    write("b.h5", [[[2, 3, 4]]], [1, 1, 50, 1, 2])
    write("bare.h5", [[[2, 3, 4]]])
    report = run("a.h5", "b.h5")
    assert (report["by"], counts(report), report["residuals"]["energy"]["mean"]) == ("energy", {"matched": 1}, 1)
    assert counts(run("a.h5", "b.h5", "--by", "cells")) == {"lost": 1, "extra": 1}
    assert run("bare.h5", "bare.h5", "--cells", "a.h5")["by"] == "energy"
    run("bare.h5", "bare.h5", "--by", "energy", status=1)


def test_clusters_below_the_least_energy_do_not_count(run):
    write("a.h5", [[[0, 1, 2, 3], [8], [10, 11]]])
    write("b.h5", [[[0, 1, 2], [3], [10], [20, 21]]])
    for least in (150, "0.15GeV"):
        assert counts(run("a.h5", "b.h5", "--min-energy", least)) == {"matched": 1, "extra": 1}


@pytest.mark.parametrize("option", ["--min-energy=nan", "--tolerance=eta=1GeV", "--output=a.bmp"])
def test_a_wrong_option_stops_it_before_it_writes(run, tmp_path, option):
    write("a.h5", [[[0]]])
    run("a.h5", "a.h5", option, status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_particles_are_matched_by_distance_across_the_seam(run):
    phi = np.array([[3.1, 0, 1, -2]])
    particles = {"energy": np.full((1, 4), 1e3), "px": np.cos(phi), "py": np.sin(phi), "pz": 0 * phi}
    clusters = {"energy": [[900.0] * 5], "eta": [[0.1, 0.05, -0.05, 0.19, 2]], "phi": [[-3.1, 0, 0, 1.1, -2]]}
    calopipe.write_events("a.h5", particles=particles, clusters=clusters)
    report = run("a.h5:particles", "a.h5:clusters")
    assert (report["by"], counts(report)) == ("distance", {"matched": 1, "split": 1, "lost": 2, "extra": 2})
    assert report["residuals"]["energy"]["mean"] == -100
    assert run("a.h5:particles", "a.h5", "--max-angle", 0.25)["matched"] == 2


def test_matching_in_pieces_equals_that_of_all_pairs(run, monkeypatch):
    monkeypatch.setattr(truth, "_MOST_PAIRS", 16)
    random = np.random.default_rng(5)
    eta, phi, energy = random.uniform(
        [[[[0]]], [[[-3.14]]], [[[1]]]], [[[[0.3]]], [[[3.14]]], [[[9]]]], (3, 2, 3, 80)
    ).astype("f4")
    sides = {name: {"eta": eta[i], "phi": phi[i], "energy": energy[i]} for i, name in enumerate("ab")}
    calopipe.write_events("a.h5", **sides)
    turn = np.angle(np.exp(1j * (phi[0, :, :, None] - phi[1, :, None])))
    distance = np.hypot(eta[0, :, :, None] - eta[1, :, None], turn)
    linked = (distance <= 0.2) & ((distance == distance.min(1)[:, None]) | (distance == distance.min(2)[..., None]))
    report = run("a.h5:a", "a.h5:b")
    assert (report["split"], report["merged"]) == ((linked.sum(2) > 1).sum(), (linked.sum(1) > 1).sum())
    assert (report["lost"], report["extra"]) == ((~linked.any(2)).sum(), (~linked.any(1)).sum())
    expected, left = np.zeros((3, 80)), energy[1].copy()
    for event in range(3):
        for particle in np.argsort(-energy[0, event]):
            offered = left[event] * (distance[event, particle] <= 0.2)
            expected[event, particle] = offered.max()
            left[event, offered.argmax()] -= offered.max()
    with h5py.File("a.h5") as file:
        sample = truth.match([(Table(file, "b"), Table(file, "a"))], ["energy"], truth.Cone())
    assert sample.clusters["energy"].tolist() == expected[expected > 0].tolist()


def test_rows_with_one_direction_match_in_their_order(run):
    calopipe.write_events("a.h5", clusters={"energy": [[3, 2, 1]], "eta": [[1] * 3], "phi": [[2] * 3]})
    assert counts(run("a.h5", "a.h5")) == {"matched": 3}


@pytest.mark.parametrize(
    ("tolerances", "failed"),
    [
        (["energy=100", "lost=1"], []),
        (["energy=50%", "lost=50%"], []),
        (["energy=99", "lost=1"], ["energy"]),
        (["energy=49%", "lost=49%"], ["lost", "energy"]),
        (["eta=1"], ["lost"]),
        (["energy=0.1GeV", "lost=1"], []),
        (["energy=0.099 GeV", "lost=1"], ["energy"]),
    ],
)
def test_tolerances_set_the_status(run, tolerances, failed):
    write("a.h5", [[[0, 1], [9]]])
    write("b.h5", [[[0, 1, 2]]])
    report = run("a.h5", "b.h5", "--tolerance", *tolerances, status=3 if failed else 0)
    assert [text.split(":")[0] for text in report["failures"]] == failed


def test_a_nan_is_outside_any_tolerance(run):
    write("a.h5", [[[0]]])
    write("b.h5", [[[0]]], [np.nan])
    assert run("a.h5", "b.h5", "--tolerance", "energy=1e30", status=3)["residuals"]["energy"]["not_finite"] == 1


def test_mismatches_are_named(run, capsys):
    for name, events, numbers in (("a", 2, [4, 5]), ("fewer", 1, [4]), ("others", 2, [4, 6]), ("moved", 2, [4, 5])):
        write(f"{name}.h5", [[[0]]] * events, event=numbers)
        with h5py.File(f"{name}.h5", "r+") as file:
            file.attrs["geometry_hash"] = "40-1" if name == "moved" else "40-0"
    for other, message in {
        "fewer.h5": "a.h5 has 2, and fewer.h5 has 1",
        "others.h5": "position 1: a.h5 has 0:5, and others.h5 has 0:6",
        "moved.h5": "the geometries differ",
        "a.h5:clusers": 'did you mean "clusters"',
        "absent.h5": "absent.h5: No such file",
    }.items():
        run("a.h5", other, status=1)
        assert message in capsys.readouterr().err


@pytest.mark.usefixtures("program")
def test_our_clusters_are_those_of_atlas(run, shared, tmp_path):
    data = shared / "data" / "atlas"
    job = {"job.geometry": data / "geometry.h5", "job.conditions": data / "conditions.h5", "output.file": "ours.h5"}
    calopipe.run("calopipe:atlas-topo.ini", job | {"input.files": data / "recorded-2011.h5"})
    options = ["--cells", data / "recorded-2011.h5", "--geometry", data / "geometry.h5", "-o", "overlay.png"]
    limits = ["--tolerance", "energy=0.001%", "eta=1e-5", "phi=1e-5"]
    report = run(data / "expected" / "recorded-2011.h5", "ours.h5", *options, *limits)
    assert (report["by"], counts(report)) == ("energy", {"matched": 8734})
    assert (tmp_path / "overlay.png").read_bytes().startswith(b"\x89PNG")
