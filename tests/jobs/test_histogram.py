"""`histogram` against NumPy."""

import math
from pathlib import Path

import harness
import numpy as np
import pytest
from sample_clusters import INPUT, OUTPUT, read_result, write_clusters


def section(name, keys, collection="clusters"):
    return f"[{name}]\nmodule = histogram\ncollection = {collection}\n" + keys.replace("; ", "\n") + "\n"


def slots(values, edges):
    values = np.asarray(values, "f8")
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))


def check(name, x, y=None, weights=1):
    counts, attributes = read_result(name)
    axes = [(x, "x_edges")] if y is None else [(x, "x_edges"), (y, "y_edges")]
    places = tuple(slots(values, np.array(attributes[edges].split(), float)) for values, edges in axes)
    expected = np.zeros_like(counts)
    np.add.at(expected, places, weights)
    np.testing.assert_array_equal(counts, expected, name)
    return attributes


def test_rows_are_binned(run_job):
    clusters, members = write_clusters()
    rows = {name: np.concatenate([event[name] for event in clusters]) for name in ("energy", "eta", "shape", "axis")}
    vertices = np.concatenate([np.full(len(event["eta"]), event["vertices"]) for event in clusters])
    job = INPUT + OUTPUT + section("energy", "x = energy; x_bins = 8; x_range = 0 8 GeV")
    job += section("shape", "x = shape; x_bins = 3; x_range = 0.001 1; x_log = true")
    job += section("plane", "x = abs(eta); x_edges = 0 0.5 2.5; y = axis[1]; y_bins = 5; y_range = -1 1")
    job += section("fine", "x = eta; x_bins = 45; x_range = -2 2; y = energy; y_bins = 45; y_range = 0 9000")
    job += section("mixed", "x = vertices; x_edges = -1 0 1 4; weight = energy; weight_step = 150")
    job += section("shares", "x = weight; x_range = 0 1", "clusters_members")
    run_job(job, "--batch", 2)
    attributes = check("energy", rows["energy"])
    assert attributes["x_edges"] == "0 1000 2000 3000 4000 5000 6000 7000 8000"
    assert (attributes["kind"], attributes["x_unit"], attributes["scale"]) == ("histogram", "MeV", 1)
    np.testing.assert_allclose(np.array(check("shape", rows["shape"])["x_edges"].split(), float), [1e-3, 1e-2, 0.1, 1])
    check("plane", abs(rows["eta"]), rows["axis"][:, 1])
    check("fine", rows["eta"], rows["energy"])
    assert check("mixed", vertices, weights=np.round(rows["energy"] / 150) * 150)["scale"] == 1
    check("shares", np.concatenate([event["weight"] for event in members]))


def test_events_are_binned(run_job):
    clusters, _ = write_clusters()
    sums = [math.fsum(event["energy"]) for event in clusters]
    edges = " ".join(map(str, sorted({value + step for value in sums for step in (0, 0.5)})))
    job = INPUT + OUTPUT + section("number", "x = count(); x_edges = 0 1 2 41 2500")
    job += section("total", f"x = sum(energy); x_edges = {edges}")
    job += section("ends", "x = max(energy); x_range = 0 10 GeV; y = min(eta); y_range = -3 3")
    job += section("spoilt", "x = sum(shape); x_range = 0 9; y = max(shape); y_range = 0 1")
    job += "[late]\nmodule = select\nkeep = events\ncollection = events\ncuts = beam > 15\n"
    job += section("beams", "x = beam; x_range = 0 100; filter = late; weight = beam", "events")
    run_job(job)
    check("number", [len(event["eta"]) for event in clusters])
    check("total", sums)

    def each(reduce, name):
        return [reduce(event[name]) if len(event[name]) else np.nan for event in clusters]

    check("ends", each(np.max, "energy"), each(np.min, "eta"))
    check("spoilt", [event["shape"].sum() for event in clusters], each(np.max, "shape"))
    check("beams", np.arange(20, 70, 10), weights=np.arange(20, 70, 10))


def test_counts_do_not_depend_on_batches_or_shards(run_job, calopipe):
    write_clusters()
    job = INPUT + OUTPUT + section("h", "x = eta; x_range = -3 3; weight = axis[0]")
    run_job(job, "output.file=whole.h5", "--batch", 1, "--backend", "cpu")
    for shard in range(3):
        run_job(job, f"output.file={shard}.h5", "--shard", f"{shard}/3", "--threads", 2)
    calopipe("merge", "out.h5", "0.h5", "1.h5", "2.h5")
    assert read_result("h")[0].any()
    np.testing.assert_array_equal(read_result("h")[0], read_result("h", path="whole.h5")[0])


@pytest.mark.parametrize("bins", [4, 300])
def test_weights_of_any_size_add_up_alike_in_any_order_and_pieces(run_job, calopipe, bins):
    """Small events send their entries, and large ones their sums, which with many bins are not in shared memory."""
    random = np.random.default_rng(4)
    events = []
    for rows in (3, 4000, 0, 20, 3500, 1):
        place = random.integers(0, 4, rows)
        size = np.array([5e-6, 1e-120, 1e120, 1])[place] * np.where(place == 3, 10 ** random.uniform(-30, 30, rows), 1)
        events.append({"place": place, "w": size * random.uniform(-0.3, 1, rows)})
    job = INPUT + OUTPUT + section("h", f"x = place; x_range = 0 {bins}; x_bins = {bins}; weight = w", "hits")
    harness.write_events("in.h5", events)
    run_job(job, "output.file=whole.h5", "--batch", 1, "--backend", "cpu")
    place, weight = (np.concatenate([event[name] for event in events]) for name in ("place", "w"))
    for name, terms in (("counts", weight), ("squares", weight**2)):
        expected = [math.fsum(terms[place == slot]) for slot in range(-1, bins + 2)]
        np.testing.assert_allclose(read_result("h", name, "whole.h5")[0], expected, rtol=1e-14)
    harness.write_events("in.h5", [{name: values[::-1] for name, values in event.items()} for event in events[::-1]])
    for shard in range(2):
        run_job(job, f"output.file=s{shard}.h5", "output.events_per_file=2", "--shard", f"{shard}/2")
    calopipe("merge", "out.h5", *sorted(Path().glob("s?.*.h5")))
    for name in ("counts", "squares", "counts_exact"):
        np.testing.assert_array_equal(read_result("h", name)[0], read_result("h", name, "whole.h5")[0])
    assert read_result("h")[1]["kind"] == "histogram"


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ("x = Energy; x_range = 0 1", 2, 'did you mean "energy"?'),
        ("x = energy", 2, "x_range: expected the lower and the upper edge"),
        ("x = energy; x_range = 1 10 GeV", 2, "give every number a unit, or none"),
        ("x = energy; x_edges = 0 2 2", 2, "must ascend"),
        ("x = energy; x_range = 0 1; x_log = yes", 2, "must start above 0"),
        ("x = energy; x_range = 0 1; y_range = 0 1", 2, "y_range has no effect, as it counts only if y is set"),
        ("x = eta; x_range = 0 1; x_bins = 1e4; y = eta; y_range = 0 1; y_bins = 1e4", 2, "more than the 16777216"),
        ("x = eta; x_range = 0 1; weight = shape", 1, "a weight is not finite"),
    ],
    ids=range(8),
)
def test_a_wrong_histogram_is_refused(run_job, keys, status, message):
    write_clusters(rows=[99])
    assert message in run_job(INPUT + OUTPUT + section("h", keys), status=status).stderr
