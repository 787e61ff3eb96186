"""The commands and code of the manual, run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import calopipe


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(source, program, tmp_path):
    """follow(page) runs its shell blocks but the downloads, then its Python, and compares the printed output."""
    scripts = re.findall(
        r'^(calopipe-\w+) = "(.*):(.*)"$', (source / "python/pyproject.toml").read_text(), re.MULTILINE
    )
    commands = "".join(
        f"""{name}() {{ "$PYTHON" -c 'import sys, {module}; sys.exit({module}.{function}())' "$@"; }}\n"""
        for name, module, function in scripts
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(source / "python")}}

    def run(page):
        shell = "".join(block for block in blocks(page, "sh") if "curl " not in block)
        subprocess.run(["bash", "-euc", commands + shell], check=True, **options)
        printed = subprocess.check_output([sys.executable, "-c", "".join(blocks(page, "python"))], text=True, **options)
        assert printed == "".join(blocks(page, "text"))

    return run


def test_your_own_detector(follow, source):
    follow(source / "docs/your-detector.md")


def same_layer_links(geometry, cells):
    links = geometry.neighbours
    start = np.repeat(np.arange(len(cells)), np.diff(links["offsets"]))
    return (start << 32 | links["cell"])[(links["kind"] <= 4) & cells[start]]


def check_atlas_geometry(ours, atlas):
    assert ours.samplings == atlas.samplings
    for name in ("id", "sampling", "x", "y", "z", "eta", "phi", "deta", "dphi", "dr", "dx", "dy", "dz"):
        assert np.array_equal(ours.cells[name], atlas.cells[name]), name
    outside_fcal = np.array(atlas.samplings["calorimeter"])[atlas.cells["sampling"]] != "FCAL"
    derived, true = (same_layer_links(geometry, outside_fcal) for geometry in (ours, atlas))
    assert all(np.diff(np.sort(links)).all() for links in (derived, true))
    common = len(np.intersect1d(derived, true, assume_unique=True))
    assert common >= 0.99 * len(true)
    assert len(derived) - common < 0.01 * len(true)


@pytest.mark.slow
def test_public_events_and_the_links_derived_for_atlas(follow, source, shared, tmp_path):
    page = source / "docs/public-events.md"
    for name in re.findall(r"^curl .*/(.*)$", page.read_text(), re.MULTILINE):
        (tmp_path / name).symlink_to(shared / "data/samples" / name)
    follow(page)
    check_atlas_geometry(
        *map(calopipe.read_geometry, (tmp_path / "atlas-geometry.h5", shared / "data/atlas/geometry.h5"))
    )


def test_the_examples_of_the_package(source, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reading, writing, running = blocks(source / "docs/python.md", "python")
    names = {"calopipe": calopipe}
    exec(writing + running + reading, names)
    assert calopipe.read(Path("clusters.h5")).clusters.energy.tolist() == [[940], []]
