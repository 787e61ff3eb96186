"""The resolution fit and calopipe-calibrate, on toys whose answers are known."""

import json

import h5py
import numpy as np
import pytest

import calopipe
from calopipe.plot import command as plot
from calopipe.study import calibrate, resolution, truth
from calopipe.study.tables import Table

SAMPLINGS = ["FRONT", "BACK", "UNUSED"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def toy(random, events, terms=(0.1, 0.2, 0.01)):
    true = np.exp(random.uniform(np.log(2e3), np.log(5e5), events))
    width = np.sqrt(terms[0] ** 2 * 1e3 / true + (terms[1] * 1e3 / true) ** 2 + terms[2] ** 2)
    return true, true * random.normal(1, width)


def write(path, true, eta=0.0, **clusters):
    def rows(values):
        return np.broadcast_to(values, true.shape)[:, None] if np.ndim(values) < 2 else values[:, None]

    particles = {"pdg": rows(22), "energy": rows(true), "eta": rows(eta), "phi": rows(1.0)}
    clusters = {name: rows(values) for name, values in ({"eta": eta, "phi": 1.0} | clusters).items()}
    calopipe.write_events(path, particles=particles, clusters=clusters)


def test_the_fit_recovers_known_terms_and_its_uncertainties_are_right():
    random = np.random.default_rng(1)
    fits = [
        resolution.measure(true, true > 0, measured, 6) for true, measured in (toy(random, 2400) for _ in range(12))
    ]
    pulls = np.array([(fit.terms[:, 0] - [0.1, 0.2, 0.01]) / fit.terms[:, 1] for fit in fits])
    assert np.abs(pulls).max() < 3.5
    assert 0.6 < np.sqrt((pulls**2).mean()) < 1.4
    assert (np.median([fit.terms[:, 1] for fit in fits], axis=0) < [0.015, 0.06, 0.002]).all()


def test_the_command_reports_response_efficiency_and_terms():
    random = np.random.default_rng(2)
    true, measured = toy(random, 20_000, (0.2, 0, 0.02))
    write("a.h5", true, energy=0.8 * measured, phi=np.where(random.random(len(true)) < 0.25, 2.0, 1.0))
    assert plot.main(["a.h5", "--resolution", "--json", "fit.json", "-o", "fit.png"]) == 0
    with open("fit.json") as file:
        fit = json.load(file)["energy"]
    assert np.array(fit["response"])[:, 0] == pytest.approx(0.8, abs=0.01)
    assert np.array(fit["efficiency"])[:, 0] == pytest.approx(0.75, abs=0.03)
    for name, term in (("stochastic", 0.2), ("noise", 0), ("constant", 0.02)):
        assert abs(fit[name][0] - term) < 2.5 * fit[name][1]


def test_tails_do_not_pull_the_core():
    random = np.random.default_rng(3)
    values = np.concatenate([random.normal(1, 0.02, 20_000), random.uniform(0, 0.9, 1000)])
    assert resolution.core(values) == pytest.approx((1, 0.02), abs=0.0005)


def test_each_particle_takes_the_hardest_cluster_that_is_left():
    particles = {"pdg": [[22, -211, 22]], "energy": [[5.0, 9, 1]], "eta": [[0, 0.1, 2]], "phi": [[0.0] * 3]}
    clusters = {"energy": [[2.0, 8, 4, -3]], "eta": [[0, 0.05, 0.15, 2]], "phi": [[0.0] * 4]}
    calopipe.write_events("a.h5", particles=particles, clusters=clusters)
    with h5py.File("a.h5") as file:
        pair = [(Table(file, "clusters"), Table(file, "particles"))]
        sample, pions = (truth.match(pair, ["energy"], truth.Cone(), pdg) for pdg in ([], [211]))
    assert sample.found.tolist() == [True, True, False]
    assert sample.clusters["energy"].tolist() == [4, 8]
    assert pions.energy.tolist() == [9]
    assert pions.clusters["energy"].tolist() == [8]


def layered(random, events):
    """Clusters whose samplings see 1/1.2 and 1/2 of their energy, with a loss that depends on energy and eta."""
    true, measured = toy(random, events, (0.05, 0, 0.005))
    eta, front = random.uniform(-2, 2, events), random.uniform(0.1, 0.9, events)
    seen = measured * (1 - 0.05 * np.abs(eta)) * (0.9 + 0.02 * np.log(true / 1e3))
    return true, np.stack([seen * front / 1.2, seen * (1 - front) / 2, 0 * seen], axis=1), eta


def test_the_calibration_undoes_known_losses():
    random = np.random.default_rng(4)
    fitted = calibrate.fit(*layered(random, 4000))
    true, energies, eta = layered(random, 20_000)
    ratios = fitted.apply(energies, eta) / true
    assert fitted.weights[1] / fitted.weights[0] == pytest.approx(2 / 1.2, rel=0.005)
    for rows in [*np.array_split(np.argsort(true), 5), *np.array_split(np.argsort(eta), 5)]:
        assert ratios[rows].mean() == pytest.approx(1, abs=0.003)


def test_one_beam_energy_at_one_place_gives_one_node():
    front = np.random.default_rng(5).uniform(0, 1, 200)
    fitted = calibrate.fit(np.full(200, 1e4), np.stack([front * 5e3, (1 - front) * 2.5e3], 1), np.full(200, np.inf))
    assert fitted.weights == pytest.approx([2, 4], rel=1e-3)
    assert fitted.response.tolist() == [[pytest.approx(1, 1e-3)]]


def fit_file(events, *arguments):
    links = {"offsets": [0] * 4, "cell": [], "kind": []}
    cells = {"id": [1, 2, 3], "sampling": [0, 1, 2], "x": [1.0] * 3, "y": [0.0] * 3, "z": [0.0] * 3}
    calopipe.write_geometry("g.h5", cells, SAMPLINGS, links)
    true, energies, eta = layered(np.random.default_rng(6), events)
    write("a.h5", true, eta, energy=energies.sum(axis=1), energy_sampling=energies)
    return calibrate.main(["a.h5", "--geometry", "g.h5", "-o", "calibration.h5", *arguments])


def test_an_empty_sampling_is_named_and_nothing_is_nan(capsys):
    assert fit_file(300, "--eta-nodes", "40") == 0
    assert "the samplings UNUSED are empty" in capsys.readouterr().err
    with h5py.File("calibration.h5") as file:
        assert all((file[name][:] > 0).all() for name in ("samplings/weight", "response/value", "response/energy"))


@pytest.mark.parametrize(("events", "arguments"), [(0, []), (60, []), (300, ["--pdg", "11"])])
def test_too_few_events_are_refused(capsys, tmp_path, events, arguments):
    assert fit_file(events, *arguments) == 1
    assert plot.main(["a.h5", "--resolution", "-o", "fit.png", *arguments]) == 1
    assert capsys.readouterr().err.count("too few events") == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h5", "g.h5"]


def test_an_input_is_not_overwritten():
    assert fit_file(300, "-o", "a.h5") == 2
