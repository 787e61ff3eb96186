"""Modules that read nothing of each other's run side by side on a GPU. Results and errors stay those of the CPU."""

import harness
import numpy as np
import pytest

LAYER = 16 * 32
ON_EVERY_PATH = [(), ("--batch", 1), ("--batch", 20), ("job.graphs=false", "--batch", 3)]


def branch(name, sampling):
    """A fit of one layer. Wide showers pair every seed with every hit, which overflows its first guess."""
    return f"""
    [{name}_hits]
    module = pf_seeds
    cells = cells
    samplings = {sampling}
    hit_threshold = 1
    seed_threshold = 1
    [{name}_topo]
    module = eclcc
    cells = {name}_hits
    product = labels
    [{name}]
    module = pf_cluster
    labels = {name}_topo
    position_threshold = 1
    energy_scale = 1
    shower_sigma = 2 m
    max_iterations = 2
    """


def selection(name, clusters):
    return f"[{name}]\n    module = select\n    collection = {clusters}\n    cuts = energy > 500\n    "


JOB = f"""
    [job]
    geometry = g.h5
    [input]
    module = hdf5_input
    files = in.h5
    [cells]
    module = unpack
    {branch("front", "EM1")}
    {branch("back", "EM2")}
    {selection("back_kept", "back")}
    {selection("front_kept", "front")}
    {branch("last", "EM3")}
    [output]
    module = hdf5_output
    file = out.h5
    collections = front_kept back_kept last
"""


def event(random, occupancies, huge=()):
    """Hits in three layers. Those in `huge` get only a cluster whose energy is beyond a float."""
    cells = np.flatnonzero(
        random.random(3 * LAYER) < np.repeat([0 if k in huge else part for k, part in enumerate(occupancies)], LAYER)
    )
    hits = dict(zip(cells, random.uniform(100, 900, len(cells)), strict=True))
    for layer in huge:
        hits |= {layer * LAYER + 9: 3e38, layer * LAYER + 10: 2e38}
    return {"id": list(hits), "energy": list(hits.values())}


@pytest.fixture(autouse=True)
def _detector(_environment):
    harness.write_geometry("g.h5", **harness.barrel(16, 32, 3))


@pytest.mark.slow_in_teams
@pytest.mark.parametrize("path", ON_EVERY_PATH)
def test_overflows_and_errors_in_either_branch(run_job, calopipe, path):
    random = np.random.default_rng(0)
    full = [event(random, dense) for dense in ([1, 0.1, 0.1], [0.1, 1, 0.1], [1, 1, 1])]
    bad = [event(random, [0.1] * 3, huge) for huge in ([0], [1], [2], [0, 1])] + [event(random, [1, 0, 0], [1])]
    usual = [event(random, [0.1] * 3) for _ in range(30)]
    harness.write_events("in.h5", usual[:24] + bad + usual[24:] + full)
    run_job(JOB, "job.on_error=skip", "output.file=first.h5", "--backend", "cpu", "--batch", 1)
    run_job(JOB, "job.on_error=skip", *path)
    calopipe("diff", "first.h5", "out.h5")
    assert len(harness.read_events("out.h5", "last")) == len(usual + full)


@pytest.mark.parametrize(("huge", "blamed"), [([0], "front"), ([1], "back"), ([1, 0], "front"), ([2], "last")])
def test_the_first_module_that_fails_is_blamed(run_job, huge, blamed):
    random = np.random.default_rng(1)
    harness.write_events("in.h5", [event(random, [0.1] * 3) for _ in range(3)] + [event(random, [0] * 3, huge)])
    assert f"[{blamed}] the cluster seeded at cell" in run_job(JOB, "--batch", 1, status=1).stderr
