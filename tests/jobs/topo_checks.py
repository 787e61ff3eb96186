"""Runs the topo-cluster chain on a small detector, and holds its output against the reference."""

import math
from types import SimpleNamespace

import numpy as np
import topo_reference as reference
from harness import read_events, write_conditions, write_events, write_geometry

LINKS = {"neighbours": "super3D", "restricted_forward_samplings": "none", "forward_eta": 2.5, "recovered_is_good": True}
NOISE_AND_TIME = {"untimed_samplings": "none", "two_gaussian_samplings": "none"}

# What each section does when the job says nothing. They are never written to a job, so they test the modules' own.
DEFAULTS = {
    "grown": LINKS | NOISE_AND_TIME | {
        "seed_threshold": 4, "grow_threshold": 2, "cell_threshold": 0,
        "seed_absolute": True, "grow_absolute": True, "cell_absolute": True,
        "samplings": "all", "seed_samplings": "all", "restricted_samplings": "none", "et_cut": 0,
        "time_cut": False, "time_cut_excludes": True, "time_window": 12.5, "time_cut_max_significance": 20,
        "crosstalk_samplings": "none", "crosstalk_max_eta": 2.5, "crosstalk_ratio": 4, "crosstalk_delay": 15,
    },
    "clusters": LINKS | {
        "primary_samplings": "all", "secondary_samplings": "none", "energy_cut": 500, "min_neighbours": 4,
        "share_border_cells": True, "shower_scale": 50, "absolute_energy": False,
    },
    "moments": NOISE_AND_TIME | {
        "absolute_energy": False, "max_axis_angle": math.radians(20), "min_lateral": 40, "min_longitudinal": 100,
        "em_samplings": "none", "tile_samplings": "none", "bad_quality": 4000,
        "barrel_front_samplings": "none", "endcap_front_samplings": "none",
    },
}  # fmt: skip

JOB = """
    [job]
    geometry = geometry.h5
    conditions = conditions.h5
    [input]
    module = hdf5_input
    files = hits.h5
    [cells]
    module = unpack
    [grown]
    module = topo_grow
    [clusters]
    module = topo_split
    [moments]
    module = moments
    [output]
    module = hdf5_output
    file = out.h5
    collections = grown clusters
"""

# Values pass within RELATIVE of their size plus their entry here, which allows for terms taken in float32.
RELATIVE = 2e-5
AXIS_MOMENTS = {
    **dict.fromkeys(("delta_alpha", "delta_theta", "delta_phi", "lateral", "longitudinal"), 1e-4),
    **dict.fromkeys(("second_r", "second_lambda", "center_lambda"), 0.05),
}
MOMENTS = AXIS_MOMENTS | {
    **dict.fromkeys(("center_x", "center_y", "center_z", "center_mag"), 0.01),
    **dict.fromkeys(("first_eta", "first_phi", "eng_frac_em", "eng_frac_max", "eng_frac_core", "ptd"), 1e-5),
    **dict.fromkeys(("eng_pos", "eng_bad_cells", "bad_cells_corr_e"), 0.01),
    **dict.fromkeys(("n_bad_cells", "n_bad_cells_corr", "cell_sig_sampling", "ncell_sampling"), 0),
    **dict.fromkeys(("first_eng_dens", "second_eng_dens"), 0),
    **dict.fromkeys(("significance", "cell_significance", "isolation", "badlarq_frac"), 5e-5),
    **dict.fromkeys(("avg_lar_q", "avg_tile_q", "time", "second_time"), 1e-3),
}
# These are left out where a missing key makes them 0.
NEEDY_MOMENTS = ("eng_frac_em", "avg_tile_q", "center_lambda", "first_eng_dens", "second_eng_dens")
KINEMATICS = {"energy": 0.01, "et": 0.01, "eta": 1e-5, "phi": 1e-5}


def options(detector, section, settings):
    """A section's options as the reference takes them; `settings` has keys of the form section.key."""
    values = {key: settings.get(f"{section}.{key}", default) for key, default in DEFAULTS[section].items()}
    for key, value in values.items():
        if key.endswith("samplings"):
            values[key] = detector.samplings(value)
        elif isinstance(value, float):
            values[key] = float(np.float32(value))
    return SimpleNamespace(**values)


def read_clusters(path, name):
    """For each event: the collection's columns, and its clusters as the reference holds them."""
    for columns, members in zip(read_events(path, name), read_events(path, name + "_members"), strict=True):
        clusters = [reference.Cluster(seed, {}) for seed in columns["seed_cell"].tolist()]
        rows = list(zip(*(members[key].tolist() for key in ("cluster", "cell", "weight")), strict=True))
        assert [row[:2] for row in rows] == sorted({row[:2] for row in rows}), "members are out of order"
        for cluster, cell, weight in rows:
            clusters[cluster].weights[cell] = weight
        yield columns, clusters


def check_values(where, columns, row, expected, tolerances):
    for name, absolute in tolerances.items():
        if name in NEEDY_MOMENTS and name not in columns:
            assert expected.get(name, 0) == 0, f"{where}: {name} is left out"
            continue
        actual, wanted = columns[name][row].astype("f8"), expected.get(name, 0)
        error = abs(reference.wrap(actual - wanted) if name.endswith("phi") else actual - wanted)
        assert np.all(error <= absolute + RELATIVE * np.abs(wanted)), f"{where}: {name} is {actual}, not {wanted}"


def check_clusters(where, detector, hits, columns, clusters, expected):
    order = list(zip(columns["et"], columns["seed_cell"], strict=True))
    assert order == sorted(order, reverse=True), f"{where}: clusters are out of order"
    expected = {cluster.seed_cell: cluster.weights for cluster in expected}
    assert sorted(columns["seed_cell"].tolist()) == sorted(expected), f"{where}: other seed cells"
    for row, cluster in enumerate(clusters):
        weights = expected[cluster.seed_cell]
        assert cluster.weights.keys() == weights.keys(), (
            f"{where}, row {row}: {cluster.weights.keys() ^ weights.keys()}"
        )
        for cell, weight in cluster.weights.items():
            assert math.isclose(weight, weights[cell], rel_tol=1e-4), f"{where}, row {row}: weight of cell {cell}"
        check_values(f"{where}, row {row}", columns, row, reference.kinematics(detector, hits, cluster), KINEMATICS)


def check_moments(where, columns, expected):
    assert all(np.isfinite(column).all() for column in columns.values()), f"{where}: not finite"
    for row, moments in enumerate(expected):
        stable = moments.get("stable_axis", True)
        tolerances = {name: value for name, value in MOMENTS.items() if stable or name not in AXIS_MOMENTS}
        check_values(f"{where}, row {row}", columns, row, moments, tolerances)
        # The squared mass is a difference of two numbers as large as the squared energy.
        actual, wanted = float(columns["mass"][row]), moments.get("mass", 0)
        error = abs(actual * abs(actual) - wanted * abs(wanted))
        assert error <= 2e-6 * moments.get("eng_pos", 0) ** 2, f"{where}, row {row}: mass is {actual}, not {wanted}"


def check_output(path, detector, events, settings):
    """Holds the first events of an output against the reference, and returns the columns of their `clusters`."""
    grow, split, moments = (options(detector, section, settings) for section in DEFAULTS)
    outputs = zip(events, read_clusters(path, "grown"), read_clusters(path, "clusters"), strict=False)
    results = []
    for number, (event, grown, (columns, clusters)) in enumerate(outputs):
        hits = detector.hits(event)
        parents = reference.grow(detector, hits, grow)
        check_clusters(f"event {number}, grown", detector, hits, *grown, parents)
        expected = reference.split(detector, hits, parents, split)
        check_clusters(f"event {number}, clusters", detector, hits, columns, clusters, expected)
        check_moments(f"event {number}", columns, reference.moments(detector, hits, clusters, moments))
        results.append(columns)
    assert len(results) == len(events)
    return results


def is_ignored(settings, name):
    """Whether the modules refuse the key in these settings. The reference still gets it, and must ignore it too."""
    section, key = name.split(".")
    own = {other: settings.get(f"{section}.{other}", default) for other, default in DEFAULTS[section].items()}
    if section == "moments":
        return False
    if key.startswith(("restricted", "forward")):
        return own["neighbours"] == "all2D" or (key == "forward_eta" and own["restricted_forward_samplings"] == "none")
    if key.startswith(("time_cut_", "time_window", "untimed", "crosstalk")):
        return not own["time_cut"] or (key.startswith("crosstalk") and own["crosstalk_samplings"] == "none")
    return key == "shower_scale" and not own["share_border_cells"]


def overrides(settings):
    return [f"{key}={value}" for key, value in settings.items() if not is_ignored(settings, key)]


def check_chain(run_job, geometry, tables, events, settings, *arguments):
    """Writes the files, runs the chain into out.h5 and checks it."""
    detector = reference.Detector(
        write_geometry("geometry.h5", **geometry), write_conditions("conditions.h5", **tables)
    )
    write_events("hits.h5", events)
    run_job(JOB, *overrides(settings), *arguments)
    return check_output("out.h5", detector, events, settings)
