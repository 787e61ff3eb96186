"""How an input or an output comes by the module of its file's format."""

import shutil
from pathlib import Path

import harness
import pytest
from event_files import write_inputs


@pytest.fixture(autouse=True)
def _inputs(_environment):
    write_inputs()


def test_the_ending_chooses_the_module(calopipe, tmp_path):
    (tmp_path / "own").mkdir()
    shutil.copy(harness.TEST_PLUGINS / "toy_format.so", "own/toy_output.so")
    Path("own/broken_output.so").write_text("no library")
    job = ["run", "cluster.ini", "job.plugin_path=own"]
    calopipe(*job, "output.file=out.toy")
    assert "\nevent 1 " in Path("out.toy").read_text()
    calopipe(*job, "output.file=out.unknown")
    assert Path("out.unknown").read_bytes().startswith(b"\x89HDF")
    assert "broken_output.so is not a shared library" in calopipe(*job, "output.file=out.broken", status=2).stderr


def test_without_the_root_plugins_both_ways_forward_are_named(calopipe):
    Path("in.root").write_bytes(b"root")
    for section, setting in [
        ("input", "files=in.root"),
        ("input", "files=root://127.0.0.1//a"),
        ("output", "file=o.root"),
    ]:
        plugin = next(harness.PREFIX.glob(f"lib*/calopipe/hdf5_{section}.so"))  # one that is named by its path stays
        message = calopipe("run", "copy.ini", f"{section}.module={plugin}", f"{section}.{setting}", status=2).stderr
        assert "--with-root" in message and "calopipe-convert" in message
