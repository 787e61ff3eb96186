"""Whole studies, from deposits to results."""

import json

import numpy as np
import pytest

import calopipe

CLIC_FIELDS = "system:0:5,side:5:-2,module:7:8,stave:15:4,layer:19:9,submodule:28:4,x:32:-16,y:48:-16"


@pytest.mark.slow
def test_from_deposits_to_a_resolution_plot(follow, source, tmp_path):
    follow(source / "docs/simulation.md", "## From deposits to a resolution plot")
    photons, pions = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("photons", "pions"))
    calibrated = photons["calibrated_energy"]
    assert calibrated["energy"][0] < 13_000
    assert calibrated["energy"][-1] > 160_000
    assert len(calibrated["energy"]) == 8
    assert np.array(calibrated["response"])[:, 0] == pytest.approx(1, abs=0.01)
    assert photons["energy"]["response"][0][0] < 0.99
    before, after = (np.array(pions[name]["resolution"])[:, 0] for name in ("energy", "calibrated_energy"))
    assert (after < 0.9 * before).all()
    fitted, tried = (calopipe.read(tmp_path / name, "particles").event for name in ("pions-fit.h5", "pions.h5"))
    assert max(fitted) < min(tried)


@pytest.mark.usefixtures("program")
def test_simulated_clic_photons_point_at_the_truth(convert, shared, source, blocks, tmp_path):
    sample = [shared / "data/samples/clic_gamma_barrel.root", "--collections", "EB_SimCaloHits_EDM4hep"]
    convert(*sample, "-o", "events.h5")
    convert("--geometry", *sample, "--encoding", CLIC_FIELDS, "-o", "geometry.h5")
    (tmp_path / "job.ini").write_text(blocks(source / "docs/simulation.md", "ini", "### Your own simulation")[0])
    calopipe.run("job.ini")
    events = calopipe.read("clusters.h5")
    leading, photon = events.clusters[:, 0], events.particles[:, 0]
    found = np.array([leading.x, leading.y, leading.z], float)
    true = np.array([photon.px, photon.py, photon.pz], float)
    angle = np.arctan2(np.linalg.norm(np.cross(found, true, axis=0), axis=0), (found * true).sum(axis=0))
    whole = np.array(events.event) != 8  # that photon converts before the calorimeter
    assert whole.sum() == 9
    assert (angle[whole] < 0.01).all()
    assert np.array(leading.energy / photon.energy)[whole] == pytest.approx(0.85, abs=0.15)
