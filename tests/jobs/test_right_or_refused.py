"""Jobs that would end well with a result that means nothing: they stop, or leave that result out."""

import h5py
import harness
import numpy as np
import pytest
from harness import read_events

HEAD = "[job]\ngeometry = g.h5\nconditions = c.h5\n[input]\nmodule = hdf5_input\nfiles = in.h5\n"
CELLS = HEAD + "[cells]\nmodule = unpack\n"
OUTPUT = "[output]\nmodule = hdf5_output\nfile = out.h5\ncollections = made\n"
GROW = "[made]\nmodule = topo_grow\n"
ECLCC = "[made]\nmodule = eclcc\n"
SEEDS = "module = pf_seeds\nhit_threshold = 1\nseed_threshold = 1\n"
MOMENTS = CELLS + GROW + "[moments]\nmodule = moments\n" + OUTPUT


@pytest.fixture(autouse=True)
def _detector(_environment):
    harness.write_geometry("g.h5", **harness.barrel(layers=2))
    harness.write_conditions("c.h5", noise=np.ones((1, 128)), dead=np.ones((1, 128)))
    harness.write_events("in.h5", [{"id": [9, 30, 50], "energy": [900, 800, 700], "flags": [0, 2, 6]}])


@pytest.mark.parametrize("section", [GROW, ECLCC + "noise_threshold = 2\n"])
@pytest.mark.parametrize("noise", [0, -5, np.nan, np.inf])
def test_a_noise_that_masks_every_cell_is_refused(run_job, section, noise):
    harness.write_conditions("c.h5", noise=[[noise] * 64 + [1.0] * 64])
    run_job(CELLS + section + OUTPUT)
    assert "is masked" in run_job(CELLS + section + OUTPUT, "made.samplings=EM1", status=1).stderr


@pytest.mark.parametrize(
    ("section", "override", "message"),
    [
        (GROW, "cells.bad_cells=dead", "masks every cell"),
        (GROW + "samplings = EM1\n", "made.seed_samplings=EM2", "every cell is masked"),
        (GROW + "samplings = EM1 EM2\n", "made.fixed_noise=0 0", "every cell is masked"),
        (ECLCC, "made.samplings=none", "masks every cell"),
        ("[made]\n" + SEEDS, "made.samplings=none", "masks every cell"),
        (GROW, "made.time_cut=true", 'needs the hits\' column "time"'),
    ],
)
def test_settings_that_can_do_nothing_are_refused(run_job, section, override, message):
    assert message in run_job(CELLS + section + OUTPUT, override, status=2).stderr


@pytest.mark.parametrize("module", ["unpack", "digitize"])
@pytest.mark.parametrize("name", ["x", "cell_id"])
def test_hits_that_locate_themselves_are_no_full_readout(run_job, module, name):
    job = HEAD + f"[made]\nmodule = {module}\n" + OUTPUT
    harness.write_events("in.h5", [{"energy": np.ones(128), "gain": np.zeros(128), "own": np.ones(128)}])
    run_job(job)
    harness.write_events("in.h5", [{"energy": np.ones(128), name: np.arange(128, dtype="f4" if name == "x" else "u4")}])
    done = run_job(job, status=None)
    assert done.returncode and name in done.stderr and '"id"' in done.stderr


@pytest.mark.parametrize(
    ("record", "status"),
    [("cell:u32 energy:f32", 2), ("id:u32 energy:f32 gian:u32", 2), ("id:u32 energy:f32 crc:u32", 0)],
)
def test_a_records_field_may_not_hide_a_column(run_job, record, status):
    done = run_job(
        CELLS, "input.module=raw_input", f"input.record={record}", "input.files=-", command="check", status=status
    )
    assert ("is no column of hits" in done.stderr) == bool(status)


@pytest.mark.parametrize("section", ["[made]\n" + SEEDS, ECLCC + "product = labels\n"])
def test_a_bad_cell_is_not_clustered_unless_it_was_recovered(run_job, section):
    run_job(CELLS + section + OUTPUT)
    assert list(read_events("out.h5", "made")[0]["cell"]) == [9, 50]


def test_joining_needs_clusters_with_depths(run_job):
    depths = "samplings = EM1 EM2\nposition_threshold = 1\n"
    job = CELLS + "[seeds]\n" + SEEDS + "[topo]\nmodule = eclcc\ncells = seeds\nproduct = labels\n"
    job += "[fit]\nmodule = pf_cluster\nenergy_scale = 1\nshower_sigma = 10\n" + depths
    job += "[made]\nmodule = pf_join\ndepth = 1 2\n" + depths + OUTPUT
    harness.write_events("in.h5", [{"id": [9, 64 + 9], "energy": [900, 800]}])
    assert "all clusters of [fit] have one depth" in run_job(job, status=2).stderr
    run_job(job, "fit.depth=1 2")
    assert list(read_events("out.h5", "made")[0]["energy"]) == [1700]


def test_a_moment_that_lacks_what_it_needs_is_left_out_or_refused(run_job):
    needy = {"eng_frac_em", "avg_tile_q", "center_lambda", "first_eng_dens", "second_eng_dens"}
    run_job(MOMENTS, "moments.em_samplings=EM1", "moments.tile_samplings=EM2", "moments.barrel_front_samplings=EM1")
    (clusters,) = read_events("out.h5", "made")
    assert needy < set(clusters) and clusters["eng_frac_em"][0] == 1 and clusters["center_lambda"][0] > 0
    endcap = ("moments.endcap_front_samplings=EM1", "moments.moments=center_lambda")
    assert "needs /cells/dz" in run_job(MOMENTS, *endcap, status=2).stderr
    barrel = harness.barrel(layers=2)
    del barrel["cells"]["volume"]
    harness.write_geometry("g.h5", **barrel)
    run_job(MOMENTS)
    assert set(read_events("out.h5", "made")[0]) == set(clusters) - needy
    for name in needy:
        assert f'"{name}" needs ' in run_job(MOMENTS, f"moments.moments={name}", status=2).stderr


def test_deposits_become_cells_only_with_a_fraction_or_a_scale(run_job):
    with h5py.File("in.h5", "a") as file:
        file["hits"].attrs["deposits"] = "simulated"
    harness.write_conditions("c.h5", noise=np.ones((1, 128)), gain=np.full((1, 128), 4.0))
    assert "put digitize before" in run_job(CELLS + GROW + OUTPUT, status=2).stderr
    clue = "[made]\nmodule = clue\ndensity_radius = 1\nmin_density = 1\n"
    for remedy in "input.sampling_fraction=0.25", "cells.scale=gain":
        assert not run_job(CELLS + clue + OUTPUT, remedy, "--quiet").stderr
        assert list(read_events("out.h5", "made")[0]["energy"]) == [3600, 2800]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.ROOT"])
def test_a_file_is_not_named_as_another_format(run_job, calopipe, name):
    assert "another format" in run_job(CELLS + GROW + OUTPUT, f"output.file={name}", status=2).stderr
    run_job(CELLS + GROW + OUTPUT)
    assert "another format" in calopipe("merge", name.lower(), "out.h5", status=2).stderr


def test_check_refuses_the_file_that_run_would(run_job):
    job = CELLS + GROW + OUTPUT
    run_job(job, "--shard=1/2")
    assert "holds shard 1/2" in run_job(job, command="check", status=2).stderr
    for remedy in "--shard=1/2", "--force", "output.events_per_file=5":
        run_job(job, remedy, command="check")
