"""run --dump: a module's inputs, and the job that replays it."""

import os
from pathlib import Path

import harness
import numpy as np
import pytest
from toy import REPEAT, SOURCE, expected, output, values

JOB = SOURCE + REPEAT + "offset = 1\n[last]\nmodule = toy_repeat\nfactor = 2\nfault = raise\nfault_at = 0\n" + output()


def test_the_dump_runs_up_to_the_module_and_replays_from_any_folder(run_job, calopipe):
    assert "last-dump.ini" in run_job(JOB, "--dump", "last", "--skip=4", "--events=2").stdout
    assert sorted(os.listdir()) == ["job.ini", "last-dump.h5", "last-dump.ini"]
    assert values(path="last-dump.h5") == expected([4, 5], offset=1)
    Path("elsewhere").mkdir()
    assert "event 104" in calopipe("run", "../last-dump.ini", cwd="elsewhere", status=1).stderr
    calopipe("run", "../last-dump.ini", "last.fault=none", cwd="elsewhere")
    assert values("last", path="last-replay.h5") == expected([4, 5], factor=2, offset=1)


@pytest.mark.parametrize(
    "name, hint", [("lats", 'did you mean "last"'), ("input", "more, last"), ("output", "more, last")]
)
def test_only_a_producer_can_be_dumped(run_job, name, hint):
    assert hint in run_job(JOB, "--dump", name, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "section, collection",
    [("cells", "cells"), ("grown", "grown"), ("clusters", "clusters_members"), ("moments", "clusters")],
)
def test_a_replay_of_the_demo_equals_the_chain(calopipe, section, collection):
    main = collection.removesuffix("_members")
    calopipe("run", "calopipe:demo.ini", "--events=1", "output.file=all.h5", f"output.collections={main}")
    calopipe("run", "calopipe:demo.ini", "--events=1", "--dump", section)
    calopipe("run", f"{section}-dump.ini")
    (chain,), (replay,) = (harness.read_events(path, collection) for path in ("all.h5", f"{section}-replay.h5"))
    assert chain.keys() == replay.keys()
    for name, column in chain.items():
        np.testing.assert_array_equal(replay[name], column)
        assert column.size
