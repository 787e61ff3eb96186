"""The commands and code of the manual, run as they are printed."""

import re
from pathlib import Path

import numpy as np
import pytest

import calopipe


def test_your_own_detector(follow, source):
    follow(source / "docs/your-detector.md")


@pytest.mark.slow
def test_from_an_edm4hep_file_to_a_plot(follow, source, shared, tmp_path):
    (tmp_path / "clic_gamma_barrel.root").symlink_to(shared / "data/samples/clic_gamma_barrel.root")
    follow(source / "docs/hits-tutorial.md")
    assert len(list(tmp_path.glob("*.html"))) == 2
    found, true = calopipe.read(tmp_path / "showers.h5").clusters, calopipe.read(tmp_path / "deposits.h5").particles
    assert np.sum(found.energy) == pytest.approx(np.sum(true.energy), rel=0.05)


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


def test_the_examples_of_the_package(source, blocks, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reading, writing, running = blocks(source / "docs/python.md", "python")
    names = {"calopipe": calopipe}
    exec(writing + running + reading, names)
    assert calopipe.read(Path("clusters.h5")).clusters.energy.tolist() == [[940], []]


def test_clustering_in_python(source, blocks, program):
    names = {"calopipe": calopipe, "np": np}
    exec("".join(blocks(source / "docs/python-jobs.md", "python")), names)
    assert names["labels"].tolist() == names["model"].labels_.tolist() == [1, 1, 0, -1]
    assert names["result"].labels().tolist() == [0, 0, 0, -1]


def test_the_readme_from_python(source, blocks, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks(source / "README.md", "python")[0], names)
    assert names["clusters"].energy.tolist() == [[2000, 2000]]
    assert names["labels"].tolist() in ([0, 1] * 200, [1, 0] * 200)


@pytest.mark.slow
def test_the_readme_from_a_root_file(source, blocks, shell, shared, tmp_path):
    (tmp_path / "reco.edm4hep.root").symlink_to(shared / "data/samples/clic_gamma_barrel.root")
    shell(blocks(source / "README.md", "sh", "## Seeing an event")[0])
    assert calopipe.read(tmp_path / "clusters.h5").clusters.energy[0, 0] == pytest.approx(3876, abs=1)
    assert (tmp_path / "event.html").exists()
