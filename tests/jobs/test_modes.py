"""Keys that the chosen mode ignores are refused, unless the mode was changed after they were given."""

from pathlib import Path

import pytest
from harness import read_events
from test_bad_plugins import build

DEMO = "include = calopipe:demo.ini\n[input]\nevents = 1\npileup = 0\n"
IN_ENERGY = DEMO + "[grown]\nthresholds = energy\nseed_energy = 1 GeV\n"


@pytest.mark.parametrize(
    ("arguments", "condition"),
    [
        ("grown.seed_energy=5", "thresholds is energy"),
        ("grown.thresholds=energy grown.seed_threshold=4", "thresholds is noise"),
        ("--scan grown.energy_cut=1,2", "order_by is energy"),
        ("--scan grown.time_cut=false grown.time_window=5", "time_cut is true"),
        ("grown.untimed_samplings=EM", "time_cut is true"),
        ("grown.time_cut=on grown.crosstalk_ratio=2", "crosstalk_samplings is set"),
        ("clusters.share_border_cells=no clusters.shower_scale=1", "share_border_cells is true"),
        ("input.pileup_energy=5", "pileup is not 0"),
        ("input.jets=0 input.phi=1", "gun is not none or jets is not 0"),
        ("moments.moments=mass moments.min_lateral=1", "moments has all or moments has lateral"),
    ],
)
def test_an_override_or_a_scan_in_vain_is_refused(run_job, arguments, condition):
    message = run_job(DEMO, *arguments.split(), status=2).stderr
    assert "command line" in message and f"has no effect, as it counts only if {condition}" in message


def test_a_file_may_not_give_what_its_own_or_an_earlier_mode_ignores(run_job):
    assert "job.ini:8: [grown] seed_threshold has no" in run_job(IN_ENERGY + "seed_threshold = 5", status=2).stderr
    assert "seed_energy has no effect" in run_job(DEMO + "[grown]\nseed_energy = 5", status=2).stderr
    Path("base.ini").write_text(IN_ENERGY)
    assert "grow_threshold has no" in run_job("include = base.ini\n[grown]\ngrow_threshold = 1", status=2).stderr


def test_keys_of_a_mode_that_was_changed_later_stay_valid(run_job):
    run_job(DEMO + "[grown]\nuntimed_samplings = EM", "output.file=plain.h5")
    run_job(IN_ENERGY, "grown.thresholds=noise", "output.file=back.h5")
    (plain,), (back,) = (read_events(name, "clusters") for name in ("plain.h5", "back.h5"))
    assert list(plain["energy"]) == list(back["energy"]) != []
    run_job(DEMO, "--scan", "grown.thresholds=noise,energy", "grown.seed_energy=1GeV", "output.file=scan.h5")
    assert list(read_events("scan.h5", "clusters@0")[0]["energy"]) == list(plain["energy"])


def test_a_resolved_job_runs_again_but_takes_no_override_in_vain(run_job, calopipe):
    run_job(IN_ENERGY, "output.file=first.h5")
    resolved = calopipe("show", "--job", "first.h5").stdout
    run_job(resolved, "output.file=again.h5")
    calopipe("diff", "first.h5", "again.h5")
    assert "has no effect" in run_job(resolved, "grown.seed_threshold=9", status=2).stderr


@pytest.mark.parametrize("row", ['"b", "a is true"', '"a", "a is yes"', '"a", "a is true and"', '"a", "b is set"'])
def test_a_wrong_table_of_modes_is_refused(run_job, row):
    build(f"""typedef struct {{ bool a; }} state;
        static const cp_param params[] = {{CP_BOOL(state, a, "true", ""), CP_PARAMS_END}};
        static const cp_mode modes[] = {{{{{row}}}, CP_MODES_END}};
        CP_MODULE = {{CP_MODULE_HEAD, .name = "bad", .state_size = 1, .params = params, .modes = modes}};""")
    assert "in .modes" in run_job(DEMO + "[mine]\nmodule = ./bad.so", status=2).stderr
