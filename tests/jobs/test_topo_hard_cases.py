"""Events at the edges of the topo-cluster chain. Each is also held against the reference."""

import numpy as np
import pytest
from harness import barrel, read_events, write_events, write_geometry
from topo_checks import MOMENTS, check_chain

NOISE = 100
FILES = ("job.geometry=geometry.h5", "input.files=events.h5", "output.file=out.h5")
FRONT = {"moments.barrel_front_samplings": "EM1", "moments.em_samplings": "EM1"}


@pytest.fixture
def chain(run_job):
    """chain(geometry, events, settings, *arguments), where an event maps cells to energies."""

    def call(geometry, events, settings=None, *arguments):
        geometry["cells"].setdefault("dr", np.zeros(len(geometry["cells"]["x"])))
        tables = {"noise": np.full((1, len(geometry["cells"]["x"])), NOISE, "f4")}
        hits = [{"id": list(event), "energy": list(event.values())} for event in events]
        return check_chain(run_job, geometry, tables, hits, FRONT | (settings or {}), *arguments)

    return call


def sizes(collection):
    return [np.bincount(event["cluster"]).tolist() for event in read_events("out.h5", collection + "_members")]


def snake(count):
    """A helix of cells, each linked to the one before and the one after."""
    step = np.arange(count)
    cells = {"x": 1500 * np.cos(step / 70), "y": 1500 * np.sin(step / 70), "z": step / 2 - 900.0}
    return {"cells": cells, "links": [(i, i + 1, 1) for i in step[:-1]] + [(i, i - 1, 0) for i in step[1:]]}


@pytest.mark.parametrize("batch", [1, 2, 64])
def test_empty_events_keep_nothing_of_their_neighbours(chain, batch):
    busy, quiet = {cell: 150.0 * (cell % 7) for cell in range(64)}, dict.fromkeys(range(64), 399.0)
    results = chain(barrel(), [{}, {}, busy, {}, quiet, quiet, busy, {}], None, "--batch", batch)
    assert [len(columns["energy"]) > 0 for columns in results] == [0, 0, 1, 0, 0, 0, 1, 0]


def test_a_file_of_no_events(chain):
    chain(barrel(), [])
    assert read_events("out.h5", "clusters") == []


@pytest.mark.parametrize("batch", [1, 64])
def test_every_cell_is_its_own_cluster(chain, batch):
    events = [{3: 900.0}, dict.fromkeys(range(1200), 900.0), {5: 900.0}]
    chain(barrel(30, 40) | {"links": []}, events, None, "--batch", batch)
    assert sizes("clusters") == [[1], [1] * 1200, [1]]


@pytest.mark.slow_in_teams
@pytest.mark.parametrize("batch", [1, 64])
def test_more_clusters_than_are_sorted_in_shared_memory(calopipe, batch):
    rng = np.random.default_rng(4)
    energies = [rng.integers(500, 900, count) for count in (4095, 4096, 4097, 9000)]
    write_geometry("geometry.h5", barrel(90, 100)["cells"])
    write_events("events.h5", [{"id": np.arange(len(energy)), "energy": energy} for energy in energies])
    calopipe("run", "calopipe:generic.ini", *FILES, "--batch", batch)
    for energy, found in zip(energies, read_events("out.h5", "clusters"), strict=True):
        assert found["seed_cell"].tolist() == np.argsort(energy, kind="stable")[::-1].tolist()


@pytest.mark.parametrize(("scales", "depth"), [((1, 2), 1450), ((2, 1), 50)])
def test_the_last_cell_of_a_tower_gives_the_front(chain, scales, depth):
    ring = barrel(1, 8)["cells"]
    cells = {name: np.concatenate([ring[name] * (scale if name in "xyz" else 1) for scale in scales]) for name in ring}
    [result] = chain({"cells": cells}, [{8 * scales.index(1) + 3: 900.0}])
    assert result["center_lambda"] == pytest.approx([depth], abs=0.05)


def test_equal_seeds_everywhere_give_one_cluster_without_a_maximum(chain):
    geometry = barrel(16, 16, 3)
    geometry["cells"]["x"] += 100  # or the centre would have no direction
    [result] = chain(geometry, [dict.fromkeys(range(768), 900.0)])
    assert sizes("clusters") == [[768]]
    assert result["seed_cell"] == [767]


def test_the_most_maxima_and_shared_cells(chain):
    peaks = {cell: 900.0 if cell % 2 == 0 and cell // 32 % 2 == 0 else 250.0 for cell in range(1024)}
    chain(barrel(32, 32), [peaks])
    assert sizes("grown") == [[1024]]
    assert len(sizes("clusters")[0]) == 256
    assert sum(sizes("clusters")[0]) == 256 + 2 * 768 - 16  # cells of the last row may touch one maximum only


def test_cells_exactly_on_the_thresholds_fail_them(chain):
    above = {cut: float(np.nextafter(np.float32(cut), np.inf, dtype="f4")) for cut in (200, 400)}
    chain(
        snake(5),
        [{0: 400.0}, {0: above[400], 1: 0.0}, {0: 900.0, 1: 200.0, 2: 50.0}, {0: 900.0, 1: above[200], 2: 50.0}],
    )
    assert sizes("grown") == [[], [1], [2], [3]]


def test_a_maximum_may_lie_exactly_on_the_energy_cut(chain):
    events = [{0: 500.0, 1: 300.0, 2: second} for second in (500.0, 499.99)]
    chain(snake(3), events, {"clusters.min_neighbours": 1})
    assert sizes("clusters") == [[2, 2], [3]]


@pytest.mark.parametrize("length", [700, pytest.param(5000, marks=pytest.mark.slow)])
def test_a_snake_grows_from_one_end_and_splits_between_both(chain, length):
    body = dict.fromkeys(range(length + 1), 250.0)
    events = [body | {0: 900.0}, body | {0: 900.0, length: 800.0}, body | {0: 900.0, 2: 800.0}]
    chain(snake(length + 1), events, {"clusters.min_neighbours": 1})
    assert sizes("grown") == [[length + 1]] * 3
    assert [sorted(event) for event in sizes("clusters")] == [[length + 1], [length // 2 + 1] * 2, [2, length]]


@pytest.mark.parametrize(
    "middles", [(8, 32, 64, 160, 175, 256), pytest.param((512, 1024, 2048, 5631, 11262), marks=pytest.mark.slow)]
)
def test_cluster_sizes_around_those_at_which_kernels_change_method(chain, middles):
    rng, events = np.random.default_rng(5), []
    counts = [middle + step for middle in middles for step in (-1, 0, 1)]
    side = int(np.sqrt(max(counts) / 2)) + 1
    for count in counts:
        cells = (np.arange(count) % 2) * side * side + np.arange(count) // 2
        energies = rng.uniform(210, 390, count)
        energies[count // 2] = 2000
        one_peak = dict(zip(cells.tolist(), energies, strict=True))
        events += [one_peak, one_peak | {int(cell): rng.uniform(900, 1900) for cell in rng.choice(cells, 4)}]
    chain(barrel(side, side, 2), events, {"clusters.min_neighbours": 1})
    assert sizes("grown")[::2] == sizes("clusters")[::2] == [[count] for count in counts]


def test_isolation_is_the_same_in_a_sparse_and_a_busy_event(chain):
    """The CPU looks the surrounding cells up in another way for each. The samplings take two passes."""
    rng, index = np.random.default_rng(8), np.arange(40 * 12 * 16).reshape(40, 12, 16)
    patch = {int(cell): rng.uniform(210, 390) for cell in index[29:35, 1:3, :7].ravel()}
    sparse = patch | {int(index[31, 1, 1]): 9000, int(index[33, 2, 5]): 7000}
    chain(barrel(12, 16, 40), [sparse, sparse | dict.fromkeys(index[:4, 7:, :9].ravel().tolist(), 450)])
    alone, beside = (event["isolation"] for event in read_events("out.h5", "clusters"))
    assert len(alone) == 2 and all(0 < value < 1 for value in alone)
    assert beside[1:].tolist() == alone.tolist()


def test_a_snake_with_one_way_links_is_one_cluster(chain):
    """No link leads back, so nothing shortens the way from a core cell to the seed."""
    geometry = snake(300) | {"links": [(i, i + 1, 1) for i in range(299)]}
    chain(geometry, [dict.fromkeys(range(300), 250.0) | {0: 900.0}])
    assert sizes("grown") == [[300]]


def test_isolation_with_many_links_in_a_layer(chain):
    """Each cell links to 24 in its ring, and to one of them twice; one cell also links to the whole ring."""
    rng, geometry, cell = np.random.default_rng(9), barrel(1, 300), np.arange(300)
    steps = [(step, 0) for step in range(-12, 0)] + [(step, 1) for step in range(1, 13)] + [(3, 4)]
    links = [(i, (i + step) % 300, kind) for i in cell for step, kind in steps] + [(40, i, 2) for i in cell if i != 40]
    energies = rng.uniform(-150, 150, 300)
    energies[[30, 37, 70, 200]] = 3000, 2000, 900, 5000
    event = dict(zip(cell.tolist(), energies, strict=True))
    chain(geometry | {"links": links}, [event, event | {40: 700.0}], {"clusters.min_neighbours": 1})
    assert any(0 < value < 1 for value in read_events("out.h5", "clusters")[0]["isolation"])


@pytest.mark.parametrize(("clusters", "length"), [(2049, 1), (4096, 1), (4097, 1), (120, 100), (11, 1091)])
def test_batches_agree_around_the_limits_of_shared_memory(calopipe, run_job, clusters, length):
    """Batches of 16 and more unite and gather in a team's memory if the event fits, and small ones rank by tiles."""
    cell = np.arange(clusters * (length + 1))
    seeds = cell[cell % (length + 1) < length]
    write_geometry("geometry.h5", **snake(len(cell)))
    write_events("events.h5", [{"id": seeds, "energy": 500 + seeds % 97}] + [{"id": [0], "energy": [500]}] * 47)
    job = "[input]\nmodule = hdf5_input\n[cells]\nmodule = unpack\n[grown]\nmodule = topo_grow\nthresholds = energy\n"
    for batch in (1, 48):
        output = f"[output]\nmodule = hdf5_output\ncollections = grown\nfile = {batch}.h5\n"
        run_job(job + output, *FILES[:2], "--batch", batch)
    calopipe("diff", "1.h5", "48.h5")
    found = read_events("48.h5", "grown_members")[0]
    assert np.bincount(found["cluster"]).tolist() == [length] * clusters
    assert np.all(np.diff(read_events("48.h5", "grown")[0]["et"]) <= 0)


def test_a_shower_is_the_same_in_every_phi_bin(chain):
    shower = {
        (0, 3, 0): 5000,
        (0, 3, -1): 900,
        (0, 3, 1): 300,
        (0, 4, 0): 700,
        (1, 3, 0): 1500,
        (1, 2, 1): 450,
        (1, 3, 1): 250,
    }
    events = [
        {
            (layer * 8 + row) * 32 + (column + turn) % 32: float(energy)
            for (layer, row, column), energy in shower.items()
        }
        for turn in range(32)
    ]
    results = chain(barrel(8, 32, 2), events)
    assert sizes("clusters") == [[7]] * 32
    for turn, result in enumerate(results):
        for name in ("phi", "first_phi"):
            assert abs(result[name][0]) <= np.float32(np.pi)
            assert np.angle(np.exp(1j * (result[name] - results[0][name] - turn * np.pi / 16))) == pytest.approx(
                0, abs=1e-5
            )
        for name in ("energy", "et", "eta", "second_r", "second_lambda", "center_lambda", "delta_phi", "isolation"):
            assert result[name] == pytest.approx(results[0][name], rel=1e-4, abs=1e-4)


def test_energies_that_cancel_or_are_negative(chain):
    cancelling, negative = chain(barrel(), [{9: 900.0, 10: -900.0}, {9: -900.0, 10: -300.0}], {"grown.et_cut": -1})
    assert (cancelling["energy"], cancelling["et"], cancelling["eng_pos"], cancelling["significance"]) == (0, 0, 900, 0)
    assert negative["energy"] == -1200
    assert not any(negative[name].any() for name in MOMENTS if name not in ("ncell_sampling", "avg_tile_q"))


def test_a_cluster_whose_weights_are_all_zero(run_job):
    # A masked cell passes a seed threshold of 0 whatever its energy.
    events = [{"id": [9], "energy": [0.0], "time": [3.0], "flags": [3]}]
    settings = {"grown.seed_threshold": 0, "grown.et_cut": -1}
    [result] = check_chain(run_job, barrel(), {"noise": np.full((1, 64), 100.0)}, events, settings)
    assert [result[name].tolist() for name in ("energy", "eta", "phi", "time")] == [[0]] * 4


def test_a_point_a_line_and_a_plane_have_no_axis(chain):
    corners = np.array([(0, 0, 0), (30, 10, 5), (60, 20, 10), (0, 40, 0), (30, 50, 5), (10, 10, 70)])
    corners += (1500, 200, 300)
    links = [(a, b, 4) for a in range(6) for b in range(6) if a != b]
    geometry = {"cells": dict(zip("xyz", corners.T, strict=True)), "links": links}
    results = chain(geometry, [{cell: 900.0 - 50 * cell for cell in range(count)} for count in (1, 2, 3, 5, 6)])
    assert [bool(result["delta_alpha"][0]) for result in results] == [False, False, False, False, True]
