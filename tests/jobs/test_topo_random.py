"""Seeded property tests: the topo-cluster modules equal the reference on random detectors, events and options."""

import os

import numpy as np
import pytest
from harness import BACKEND, barrel, write_events
from topo_checks import DEFAULTS, JOB, check_chain, overrides

SEEDS = int(os.environ.get("CALOPIPE_TEST_SEEDS", "25"))
SAMPLINGS = [("A", "EM"), ("B", "EM"), ("C", "EM"), ("D", "HAD"), ("E", "HAD")]

# The values that a key may take besides its default. Most lie exactly on values that hits have.
CHOICES = {
    "seed_threshold": [1.5, 3, 6], "grow_threshold": [0, 1, 3, 5], "cell_threshold": [-1, 0.5, 1, 3],
    "et_cut": [-700, 333, 1777], "neighbours": ["all2D", "all3D"], "forward_eta": [0.0, 0.3],
    "time_window": [5, 20], "time_cut_max_significance": [5, 8], "crosstalk_max_eta": [0.4],
    "crosstalk_ratio": [0.125, 0.5, 1],
    "crosstalk_delay": [0, 7.5], "energy_cut": [50, 100, 200, 800], "min_neighbours": [0, 1, 2, 7],
    "shower_scale": [5, 400], "max_axis_angle": [0.1, 1.5], "min_lateral": [0, 500], "min_longitudinal": [0, 30],
    "bad_quality": [0, 300],
}  # fmt: skip


def random_geometry(rng):
    """A shaken barrel with its cells in random order, some links one-way, and a few that lead anywhere."""
    geometry = barrel(rng.integers(4, 9), rng.integers(5, 11), rng.integers(2, 5))
    cells, links = geometry["cells"], geometry["links"]
    count = len(cells["x"])
    cells |= {axis: cells[axis] + rng.normal(0, 25, count) for axis in "xyz"}
    cells["sampling"] = np.where(rng.random(count) < 0.3, rng.integers(len(SAMPLINGS), size=count), cells["sampling"])
    cells["volume"] = rng.choice([0, 1e3, 4e4, 1e6], count)
    cells["deta"], cells["dz"] = rng.uniform(0, 0.3, count), rng.uniform(10, 90, count)
    cells["id"] = np.unique(rng.integers(2**64, size=count, dtype="u8"))

    outer = np.isin(links[:, 2], (5, 6))
    links[outer, 2] += rng.choice([0, 0, 2, 4], outer.sum())
    stray = rng.integers([count, count, 11], size=(int(count * rng.choice([0, 0.1, 0.5])), 3))
    links = np.concatenate([links[rng.random(len(links)) < rng.choice([0.35, 0.7, 1])], stray])
    links = rng.permutation(np.unique(links[links[:, 0] != links[:, 1]], axis=0))

    order = rng.permutation(count)
    links[:, :2] = np.argsort(order)[links[:, :2]]
    return {"cells": {name: column[order] for name, column in cells.items()}, "links": links, "samplings": SAMPLINGS}


def random_conditions(rng, count):
    shape = (1, count, 4) if rng.random() < 0.7 else (1, count)
    return {
        "noise": rng.choice(
            [100, 50, 200, 0, -100, np.nan, np.inf], shape, p=[0.76, 0.1, 0.1, 0.015, 0.015, 0.005, 0.005]
        ).astype("f4"),
        "noise_sigma1": rng.choice([0.0, 43, 71, 71], shape),
        "noise_sigma2": rng.choice([0.0, 113, 190, 190], shape),
        "noise_ratio": rng.choice([0, 0.05, 0.4], shape),
        "noise_pileup": rng.choice([0.0, 37], shape),
    }


def random_event(rng, ids, columns):
    """Half of the events have energies from a short list, so that ties and exact thresholds are everywhere."""
    ids = rng.permutation(ids[rng.random(len(ids)) < rng.choice([0.5, 0.85, 1])])
    count = len(ids)
    energy = rng.normal(0, rng.choice([90, 150, 250]), count) + rng.exponential(900, count) * (rng.random(count) < 0.15)
    hits = {
        "id": ids,
        "energy": np.round(energy / 100) * 100 if rng.random() < 0.5 else energy,
        "time": rng.choice([0, 1.25, -3, 5, 12.5, -12.5, 20, 27.5, -40], count),
        "gain": rng.integers(4, size=count),
        "quality": rng.choice([0, 7, 255, 300, 0x0C03, 0xFF01, 4000, 4001], count),
        "flags": rng.choice(8, count, p=[0.15, 0.7, 0.02, 0.04, 0.01, 0.02, 0.02, 0.04]),
    }
    return {name: hits[name] for name in ("id", "energy", *columns)}


def random_value(rng, key, default):
    if key.endswith("samplings"):
        names = [name for name, _ in SAMPLINGS] + ([] if "front" in key else ["HAD"])
        many = key in ("samplings", "seed_samplings", "secondary_samplings", "crosstalk_samplings")
        return " ".join(rng.permutation(names)[: rng.integers(3, 7) if many else rng.integers(1, 3)])
    return not default if isinstance(default, bool) else CHOICES[key][rng.integers(len(CHOICES[key]))]


def random_settings(rng):
    # With the defaults of these, crosstalk and secondary maxima would hardly ever occur.
    often = ("time_cut", "crosstalk_samplings", "crosstalk_ratio", "primary_samplings", "secondary_samplings")
    chance = dict.fromkeys((*often, "energy_cut", "min_neighbours"), 0.75)
    return {
        f"{section}.{key}": random_value(rng, key, default)
        for section, keys in DEFAULTS.items()
        for key, default in keys.items()
        if rng.random() < chance.get(key, 0.6 if section == "moments" else 0.3)
    }


def random_case(seed, events):
    rng = np.random.default_rng(seed)
    geometry = random_geometry(rng)
    ids = geometry["cells"]["id"]
    columns = [name for name in ("time", "gain", "quality", "flags") if rng.random() < 0.85]
    columns = columns if "time" in columns else [name for name in columns if name != "flags"]
    hits = [random_event(rng, ids, columns) for _ in range(events)]
    tables, settings = random_conditions(rng, len(ids)), random_settings(rng)
    return geometry, tables, hits, settings if "time" in columns else settings | {"grown.time_cut": False}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_modules_equal_the_reference(run_job, seed):
    check_chain(run_job, *random_case(seed, events=6))


# Rules that random options seldom bring into play.
FOCUS = {
    "crosstalk": {"grown.time_cut": True, "grown.seed_threshold": 1.5, "grown.crosstalk_samplings": "EM"},
    "secondary maxima": {
        "clusters.primary_samplings": "B",
        "clusters.secondary_samplings": "all",
        "clusters.energy_cut": 100,
        "clusters.min_neighbours": 0,
    },
}


@pytest.mark.parametrize("seed", [2001, 2002])
@pytest.mark.parametrize("focus", FOCUS)
def test_rare_rules_equal_the_reference(run_job, focus, seed):
    geometry, tables, _, _ = random_case(seed, events=0)
    rng = np.random.default_rng(seed)
    events = [random_event(rng, geometry["cells"]["id"], ["time", "flags"]) for _ in range(6)]
    settings = FOCUS[focus] | {"grown.crosstalk_ratio": 1, "grown.crosstalk_max_eta": 0.7}
    check_chain(run_job, geometry, tables, events, settings)


@pytest.mark.parametrize("seed", [1001, 1002])
def test_bits_depend_on_nothing_but_the_event(run_job, calopipe, seed, reference):
    geometry, tables, events, settings = random_case(seed, events=11)
    results = check_chain(run_job, geometry, tables, events, settings, "--backend", reference, "--threads", 1)
    assert sum(len(columns["energy"]) for columns in results) > len(events)
    write_events("reversed.h5", [{name: column[::-1] for name, column in event.items()} for event in events])
    variants = [("--batch", 1), ("--batch", 5, "--threads", 2), ("--batch", 64), ("input.files=reversed.h5",)]
    for variant in [*variants, ("job.debug=true",)]:
        run_job(JOB, *overrides(settings), "output.file=other.h5", "--backend", BACKEND, *variant)
        calopipe("diff", "out.h5", "other.h5")
