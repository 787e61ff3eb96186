"""The module score, against cases worked by hand and against dense matrices."""

import h5py
import harness
import numpy as np
import pytest
from event_files import assert_same, contents

JOB = """
[input]
module = hdf5_input
files = in.h5
[score]
module = score
[output]
module = hdf5_output
file = out.h5
collections = score
sync = false
"""
NONE = 2**32 - 1
COUNTS = ("n_matched", "n_lost", "n_extra", "n_split", "n_merged")
SIDES = ("showers", "clusters")


def add_table(path, name, events):
    with h5py.File(path, "a") as file:
        file[f"{name}/offsets"] = np.cumsum([0] + [len(next(iter(e.values()))) for e in events], dtype="u8")
        for column in events[0]:
            file[f"{name}/{column}"] = np.concatenate([event[column] for event in events])


def write(events, columns=("hit", "hit"), ids=None):
    """An event is the hits' energies, and for each side a matrix of weights with a row for each cluster."""
    named = [{} if ids is None else {"id": ids[: len(event[0])]} for event in events]
    harness.write_events("in.h5", [{"energy": event[0]} | more for event, more in zip(events, named, strict=True)])
    for side, (name, column) in enumerate(zip(SIDES, columns, strict=True), 1):
        clusters, members = [], []
        for event in events:
            weights = np.asarray(event[side], "f4")
            cluster, hit = np.nonzero(weights)
            index = hit if column == "hit" else ids[hit]
            order = np.lexsort((index, cluster))
            clusters.append({"energy": weights @ np.asarray(event[0], "f4")})
            members.append(
                {
                    "cluster": cluster.astype("u4"),
                    column: index[order].astype("u4"),
                    "weight": weights[cluster, hit][order],
                }
            )
        add_table("in.h5", name, clusters)
        add_table("in.h5", name + "_members", members)


@pytest.fixture
def score(run_job):
    """Runs a job, and gives each event's scores of the truth and of the clusters."""

    def call(*arguments, job=JOB):
        run_job(job, *arguments)
        if harness.BACKEND != "cpu":
            run_job(job, *arguments, "output.file=cpu.h5", "--backend", "cpu")
            assert_same(contents("out.h5"), contents("cpu.h5"))
        return list(zip(*(harness.read_events("out.h5", name) for name in ("score_truth", "score")), strict=True))

    return call


def random_events(hits=60):
    random = np.random.default_rng(1)

    def weights(clusters):
        return random.random((clusters, hits)) * (random.random((clusters, hits)) < 0.15)

    sizes = (0, 0), (3, 0), (0, 2), (5, 8), (70, 90)
    return [(random.normal(100, 200, hits).astype("f4"), weights(a), weights(b)) for a, b in sizes]


def test_a_case_of_each_kind(score):
    """Showers 0 and 1 are merged, 2 is split, 3 is matched and 4 lost. Cluster 4 is extra."""
    energy = [100, 300, 60, 40, 90, -10, 50, 25]
    truth, clusters = np.eye(5, 8), np.zeros((5, 8))
    truth[2:] = 0
    truth[2, [2, 3]] = truth[3, [4, 5]] = truth[4, 6] = 1
    clusters[0, [0, 1]] = clusters[1, 2] = clusters[2, 3] = clusters[3, 4] = clusters[4, 7] = 1
    write([(energy, truth, clusters)])
    [(true, found)] = score()
    assert true["match"].tolist() == [0, 0, 1, 3, NONE] and found["match"].tolist() == [1, 2, 2, 3, NONE]
    np.testing.assert_allclose([true["efficiency"], true["purity"]], [[1, 1, 0.6, 0.9, 0], [0.25, 0.75, 1, 1, 0]], 1e-6)
    np.testing.assert_allclose(
        [found["efficiency"], found["purity"]], [[1, 0.6, 0.4, 0.9, 0], [0.75, 1, 1, 1, 0]], 1e-6
    )
    flags = true["lost"], true["split"], found["extra"], found["merged"]
    assert [np.flatnonzero(flag).tolist() for flag in flags] == [[4], [2], [4], [0]]
    assert [found[name] for name in COUNTS] == [1] * 5
    sums = [found[f"{name}_energy"] for name in ("true", "found", "cluster", "pure")]
    np.testing.assert_allclose([*sums, found["score"]], [650, 550, 615, 490, 2 / (650 / 550 + 615 / 490)], 1e-6)

    [(true, found)] = score("score.min_energy=55")  # leaves out shower 4 and clusters 2 and 4
    assert [found[name] for name in COUNTS] == [2, 0, 0, 0, 1]
    np.testing.assert_allclose([found["true_energy"], found["cluster_energy"]], [600, 550], 1e-6)


def test_equal_shares_go_to_the_likest_cluster(score):
    write([([10, 10, 5], [[1, 1, 0]], [[1, 0, 1], [0, 1, 0], [0, 1, 0]])])
    [(true, _)] = score()
    assert true["match"].tolist() == [0]
    write([([10, 10], [[0, 0], [0, 0], [1, 1]], [[1, 0], [0, 1]])])
    [(true, _)] = score()
    assert true["match"].tolist() == [NONE, NONE, 1]


def test_shared_hits_against_dense_matrices(score):
    events = random_events()
    write(events)
    for (energy, *weights), sides in zip(events, score(), strict=True):
        held = [side.astype("f4") * abs(energy.astype(float)) for side in weights]
        shared = np.minimum(held[0][:, None], held[1][None]).sum(axis=2)
        for own, rows, table, column in zip(held, (shared, shared.T), sides, ("efficiency", "purity"), strict=True):
            best = rows.max(axis=1, initial=0)
            np.testing.assert_allclose(table[column], best / own.sum(axis=1).clip(1e-9), atol=1e-6)
            assert ((table["match"] == NONE) == (best == 0)).all()
            np.testing.assert_allclose(rows[best > 0, table["match"][best > 0]], best[best > 0], atol=1e-4)


@pytest.mark.parametrize("columns", [("cell", "cell"), ("hit", "cell"), ("cell", "hit")])
def test_cells_and_hits_give_the_same_scores(score, columns):
    harness.write_geometry("g.h5", **harness.barrel())
    write(random_events())
    expected = score()
    write(random_events(), columns, np.random.default_rng(2).permutation(64))
    job = "[job]\ngeometry = g.h5\n" + JOB.replace("[score]", "[cells]\nmodule = unpack\n[score]")
    np.testing.assert_equal(score(job=job), expected)


def test_clusters_of_selected_hits_meet_the_truth_of_all(run_job):
    write([([5, 400, 300, 20, 500], [[1, 1, 1, 0, 0], [0, 0, 0, 1, 1]], [[0] * 5])])
    with h5py.File("in.h5", "a") as file:
        del file["clusters"], file["clusters_members"]
        file["hits/x"], file["hits/y"], file["hits/z"] = [0.0, 5, 10, 900, 905], np.zeros(5), np.full(5, 2000.0)
    hard = "[hard]\nmodule = select\ncollection = hits\ncuts = energy > 1\n"
    clue = "module = clue\ndensity_radius = 30\nmin_density = 100\nseeding_distance = 60\noutlier_distance = 120"
    run_job(JOB.replace("[score]", f"{hard}[clusters]\n{clue}\n[score]"), "--scan", "hard.cuts=energy > 1,energy > 100")
    for point, found in enumerate([1225, 1200]):
        [event] = harness.read_events("out.h5", f"score@{point}")
        assert (event["true_energy"], event["found_energy"], event["n_matched"]) == (1225, found, 2)


@pytest.mark.slow_in_teams
def test_a_scan_of_simulated_events(run_job):
    job = "include = calopipe:demo.ini\n[input]\ntrue_showers = true\n[score]\nmodule = score\n"
    run_job(
        job, "--events", 2, "--scan", "grown.seed_threshold=4,400", "output.file=out.h5", "output.collections=score"
    )
    usual, strict = (harness.read_events("out.h5", f"score@{point}") for point in (0, 1))
    for one, other in zip(usual, strict, strict=True):
        assert one["true_energy"] == other["true_energy"] > one["found_energy"] > other["found_energy"]
        assert one["n_lost"] < other["n_lost"]


@pytest.mark.parametrize(
    ("dataset", "value", "message"),
    [
        ("clusters_members/hit", 2, "2"),
        ("clusters_members/cluster", 7, "7"),
        ("clusters_members/weight", np.nan, "is NaN"),
        ("hits/energy", np.inf, "above 1 PeV"),
    ],
)
def test_wrong_members_are_refused(run_job, dataset, value, message):
    write([([10, 10], [[1, 1]], [[1, 0]])])
    with h5py.File("in.h5", "a") as file:
        file[dataset][0] = value
    assert message in run_job(JOB, status=1).stderr.rpartition(":")[2]


def test_what_is_missing_is_named(run_job):
    write([([10, 10], [[1, 1]], [[1, 0]])], ("cell", "cell"), np.arange(2))
    assert "the key `cells`" in run_job(JOB, status=2).stderr
    with h5py.File("in.h5", "a") as file:
        del file["showers"], file["showers_members"]
    assert "`truth = NAME`" in run_job(JOB, status=2).stderr


def test_min_energy_counts_in_the_scale_of_the_hits(calopipe, run_job):
    calopipe("run", "calopipe:granular-gun.ini", "--events=1")
    keys = "[score]\nmodule = score\nmin_energy = 3 GeV\n[output]\ncollections = score\n"
    run_job("include = calopipe:clue.ini\n" + keys, "input.sampling_fraction=0.028")
    deposits = harness.read_events("hits.h5", "hits")[0]["energy"].sum()
    assert harness.read_events("clusters.h5", "score")[0]["true_energy"] == pytest.approx(deposits / 0.028, rel=1e-4)
    itself = "[input]\nmodule = hdf5_input\nfiles = hits.h5\n[score]\nmodule = score\nclusters = showers\n"
    assert "leave min_energy out" in run_job(itself, "score.min_energy=3 GeV", status=2).stderr
