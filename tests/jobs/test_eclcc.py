"""eclcc on explicit graphs and on cells, against a serial search."""

import h5py
import harness
import numpy as np
import pytest
from pf_reference import Detector, label_graph

GRAPH_JOB = """
    [input]
    module = hdf5_input
    files  = graphs.h5
    [components]
    module = eclcc
    edges  = edges
    [output]
    module      = hdf5_output
    file        = out.h5
    collections = components
"""

CELL_JOB = """
    [job]
    geometry   = geometry.h5
    conditions = conditions.h5
    [input]
    module = hdf5_input
    files  = events.h5
    [cells]
    module = unpack
    [found]
    module = eclcc
    [output]
    module      = hdf5_output
    file        = out.h5
    collections = found
"""


def label(run_job, graphs, nodes=None, status=0):
    ends = [np.asarray(edges, "u4").reshape(-1, 2) for edges in graphs]
    harness.write_events("graphs.h5", [{"source": e[:, 0], "target": e[:, 1]} for e in ends], collection="edges")
    if nodes is not None:
        with h5py.File("graphs.h5", "a") as file:
            file["edges/scalars/nodes"] = np.asarray(nodes, "u4")
    done = run_job(GRAPH_JOB, status=status)
    return done.stderr if status else [event["label"] for event in harness.read_events("out.h5", "components")]


def check_graphs(run_job, graphs, nodes):
    for found, edges, count in zip(label(run_job, graphs, nodes), graphs, nodes, strict=True):
        expected = label_graph(range(count), np.reshape(edges, (-1, 2)).tolist())
        assert found.tolist() == [expected[node] for node in range(count)]


def test_random_graphs(run_job):
    random = np.random.default_rng(1)
    nodes = random.integers(1, 1500, 30)
    graphs = [
        (n * random.random((int(n * random.uniform(0, 2)), 2)) ** random.uniform(0.05, 1)).astype(int) for n in nodes
    ]
    check_graphs(run_job, graphs, nodes)


def test_empty_repeated_one_way_and_self_edges(run_job):
    graphs = [[], [], [(0, 0), (2, 2)], [(3, 1)] * 400 + [(1, 3), (4, 4), (2, 5), (5, 6)], []]
    check_graphs(run_job, graphs, [0, 5, 3, 8, 0])


def test_stars_around_each_degree_limit(run_job):
    degrees = [15, 16, 17, 351, 352, 353, 5000]
    graphs = [[(hub, leaf) for leaf in range(1, d + 2) if leaf != hub] for d in degrees for hub in (1, d + 1)]
    check_graphs(run_job, graphs, [d + 3 for d in degrees for _ in range(2)])


def test_grid_with_a_gap(run_job):
    grid = np.random.default_rng(2).permutation(60 * 60).reshape(60, 60)
    pairs = [(grid[:-1], grid[1:]), (grid[:, :29], grid[:, 1:30]), (grid[:, 30:-1], grid[:, 31:])]
    check_graphs(run_job, [np.concatenate([np.stack(pair, axis=2).reshape(-1, 2) for pair in pairs])], [grid.size])


@pytest.mark.slow
def test_paths_of_a_million_nodes(run_job):
    orders = [np.arange(10**6), np.random.default_rng(3).permutation(10**6)]
    for found in label(run_job, [np.stack([order[:-1], order[1:]], axis=1) for order in orders]):
        assert len(found) == 10**6 and not found.any()


def test_the_edges_give_the_number_of_nodes(run_job):
    assert [found.tolist() for found in label(run_job, [[(4, 2)], []])] == [[0, 1, 2, 3, 2], []]


@pytest.mark.parametrize("node, nodes", [(7, [7]), (2**32 - 1, None)])
def test_an_edge_to_no_node_is_named(run_job, node, nodes):
    assert f"node {node}" in label(run_job, [[(0, node)]], nodes, status=1)


@pytest.fixture
def detector():
    """Three layers that have lost a third of their links, so that many are one-way, and two cells of high degree."""
    random, barrel = np.random.default_rng(4), harness.barrel(10, 16, 3)
    hubs = [(479, cell, 9) for cell in range(360)] + [(cell, 400, 7) for cell in range(370, 395)]
    barrel["links"] = np.concatenate([barrel["links"][random.random(len(barrel["links"])) > 1 / 3], hubs])
    return Detector(harness.write_geometry("geometry.h5", **barrel))


def write_cells():
    """Full, sparse and empty events, with many energies exactly on a threshold. Gives them and the noise."""
    random = np.random.default_rng(5)
    noise = random.choice([0, -25, np.nan, 25, 50, 50, 30.3, 1e-3], (480, 4)).astype("f4")
    noise[[400, 479]] = 25
    harness.write_conditions("conditions.h5", noise=noise[None])
    ids = [np.arange(480), np.arange(0), np.flatnonzero(random.random(480) < 0.6), np.arange(447, 480)]
    energies = [np.where(np.isin(i, [400, 479]), 500, 25 * random.integers(-6, 7, len(i))).astype("f4") for i in ids]
    events = [{"id": i, "energy": e, "gain": i % 4} for i, e in zip(ids, energies, strict=True)]
    harness.write_events("events.h5", events)
    return events, noise


CUTS = [
    (["threshold=100", "topo_neighbours=sides"], range(4), lambda e, layer, s: e >= 100),
    (["threshold=75", "topo_neighbours=phi layers"], [0, 1, 5, 6], lambda e, layer, s: e >= 75),
    (["samplings=EM3 EM1", "threshold=50 125"], range(11), lambda e, layer, s: e >= np.array([125, 999, 50])[layer]),
    (["noise_threshold=2", "both_signs=yes"], range(11), lambda e, layer, s: abs(s) > 2),
    (["noise_threshold=2", "threshold=100", "topo_neighbours=corners"], range(5), lambda e, _, s: (s > 2) & (e >= 100)),
]


@pytest.mark.parametrize("settings, kinds, passes", CUTS)
def test_cells(run_job, detector, settings, kinds, passes):
    events, noise = write_cells()
    run_job(CELL_JOB, "found.product=labels", *(f"found.{setting}" for setting in settings))
    for event, found in zip(events, harness.read_events("out.h5", "found"), strict=True):
        sigma = noise[event["id"], event["gain"]]
        significance = event["energy"] / np.where(sigma > 0, sigma, np.float32("nan"))
        cells = event["id"][passes(event["energy"], event["id"] // 160, significance)].tolist()
        expected = detector.label(set(cells), kinds)
        assert found["cell"].tolist() == cells
        assert found["label"].tolist() == [expected[cell] for cell in cells]


def test_components_become_clusters_with_moments(run_job, detector):
    events, _ = write_cells()
    run_job(CELL_JOB.replace("[output]", "[moments]\n    module = moments\n    [output]"), "found.threshold=125")
    written = harness.read_events("out.h5", "found"), harness.read_events("out.h5", "found_members")
    for event, clusters, members in zip(events, *written, strict=True):
        energies = {int(cell): e for cell, e in zip(event["id"], event["energy"], strict=True) if e >= 125}
        labels = detector.label(energies, range(11))
        expected = {label: sorted(cell for cell in labels if labels[cell] == label) for label in labels.values()}
        found = [members["cell"][members["cluster"] == row].tolist() for row in range(len(clusters["energy"]))]
        assert sorted(found) == sorted(expected.values())
        assert clusters["energy"].tolist() == [sum(energies[cell] for cell in cells) for cells in found]
        assert (members["weight"] == 1).all() and np.isfinite(clusters["second_r"]).all()


@pytest.mark.parametrize(
    "setting, message", [("threshold=1 2", "found 2 values"), ("topo_neighbours=sides corner", 'found "corner"')]
)
def test_wrong_settings_are_named(run_job, detector, setting, message):
    write_cells()
    assert message in run_job(CELL_JOB, f"found.{setting}", status=2).stderr


def test_a_gain_without_noise_is_named(run_job, detector):
    write_cells()
    harness.write_conditions("conditions.h5", noise=np.ones((1, 480, 3)))
    assert "gain 3" in run_job(CELL_JOB, "found.noise_threshold=2", status=1).stderr
