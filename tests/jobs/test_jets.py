"""The module jets. FastJet judges the CPU; on a GPU, every job must also give the CPU's bits."""

import h5py
import harness
import numpy as np
import pytest
from event_files import assert_same, contents

JOB = """
[input]
module = hdf5_input
files = in.h5
[jets]
module = jets
[output]
module = hdf5_output
file = out.h5
collections = jets
sync = false
"""
INCLUSIVE = ("antikt", "kt", "cambridge")
SETTINGS = [{"algorithm": name, "radius": radius} for name in INCLUSIVE for radius in (0.2, 0.4, 1.0)]
SETTINGS += [{"algorithm": "durham", "n_jets": 4}, {"algorithm": "durham", "y_cut": 0.001}]
ATLAS = ("recorded-2011", "recorded-2015", "simulated-typical", "simulated-busy")


def label(settings):
    return "-".join(map(str, settings.values()))


def clusters(et, eta, phi):
    return {name: np.asarray(values, "f4") for name, values in (("et", et), ("eta", eta), ("phi", phi))}


def particles(*momenta):
    return dict(zip(("px", "py", "pz", "energy"), np.asarray(momenta, "f4").reshape(-1, 4).T, strict=True))


def random_clusters(random, count, reach=4.5):
    """A soft background, some of it negative, and a few hard sprays."""
    et, eta, phi = random.exponential(700, count) - 50, *random.uniform(-1, 1, (2, count)) * [[reach], [np.pi]]
    hard, axis = count // 8, random.integers(0, min(count, 5) or 1, count // 8)
    et[:hard] *= 30
    eta[:hard], phi[:hard] = (values[axis] + random.normal(0, 0.2, hard) for values in (eta, phi))
    return clusters(et, eta, phi)


def momenta(event):
    """px, py, pz and the energy of each row, and whether it takes part."""
    if "px" in event:
        return np.stack([event[name].astype(float) for name in ("px", "py", "pz", "energy")], 1), event["energy"] > 0
    et, eta, phi = (event[name].astype(float) for name in ("et", "eta", "phi"))
    return (et * np.array([np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta)])).T, et > 0


@pytest.fixture
def find(run_job):
    """find(events, **keys) gives each event's jets, with a list of rows for each as "constituents"."""

    def call(events, *arguments, job=JOB, **keys):
        harness.write_events("in.h5", events, "clusters")
        arguments = [*arguments, *(f"jets.{key}={value}" for key, value in keys.items())]
        run_job(job, *arguments)
        if harness.BACKEND != "cpu":
            run_job(job, *arguments, "output.file=cpu.h5", "--backend", "cpu")
            assert_same(contents("out.h5"), contents("cpu.h5"))
        found = harness.read_events("out.h5", "jets")
        for jets, parts in zip(found, harness.read_events("out.h5", "jets_constituents"), strict=True):
            assert (np.diff(parts["jet"].astype(int) << 32 | parts["cluster"]) > 0).all()
            assert (np.diff(jets["pt"]) <= 0).all()
            ends = np.cumsum(np.bincount(parts["jet"], minlength=len(jets["pt"])))
            jets["constituents"] = [rows.tolist() for rows in np.split(parts["cluster"], ends)[:-1]]
        return found

    return call


def fastjet_jets(fastjet, event, algorithm, radius=0, n_jets=0, y_cut=0, min_pt=0):
    """pt, rapidity, phi, mass and energy, by the rows of the constituents."""
    vectors, used = momenta(event)
    inputs = [fastjet.PseudoJet(*vector) for vector in vectors[used].tolist()]
    for row, particle in zip(np.flatnonzero(used).tolist(), inputs, strict=True):
        particle.set_user_index(row)
    if not inputs:
        return {}
    if algorithm == "durham":
        sequence = fastjet.ClusterSequence(inputs, fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm))
        jets = sequence.exclusive_jets_up_to(n_jets) if n_jets else sequence.exclusive_jets_ycut(y_cut)
    else:
        definition = fastjet.JetDefinition(getattr(fastjet, f"{algorithm}_algorithm"), radius)
        sequence = fastjet.ClusterSequence(inputs, definition)
        jets = sequence.inclusive_jets(min_pt)
    return {
        tuple(sorted(part.user_index() for part in jet.constituents())): (
            jet.pt(),
            jet.rap(),
            jet.phi(),
            jet.m(),
            jet.E(),
        )
        for jet in jets
    }


@pytest.fixture
def judge(find):
    """judge(events, **keys) finds jets, which must be FastJet's."""

    def call(events, **keys):
        found = find(events, **keys)
        if harness.BACKEND != "cpu":
            return found
        fastjet = pytest.importorskip("fastjet")
        for event, jets in zip(events, found, strict=True):
            expected = fastjet_jets(fastjet, event, **keys)
            assert sorted(map(tuple, jets["constituents"])) == sorted(expected)
            pt, rapidity, phi, mass, energy = np.reshape([expected[tuple(c)] for c in jets["constituents"]], (-1, 5)).T
            np.testing.assert_allclose(jets["energy"], energy, rtol=1e-7)
            np.testing.assert_allclose(jets["rapidity"], rapidity, rtol=1e-7, atol=1e-9)
            assert (abs(jets["pt"] - pt) <= 1e-7 * pt + 1e-13 * energy).all()
            assert (abs(np.sin((jets["phi"] - phi) / 2)) * pt <= 1e-7 * pt + 1e-13 * energy).all()
            assert (abs(jets["mass"] - mass) <= 1e-7 * (abs(mass) + energy)).all()  # the root of a double's rounding
        return found

    return call


@pytest.fixture(scope="module")
def atlas(shared):
    events = [e for name in ATLAS for e in harness.read_events(shared / f"data/atlas/expected/{name}.h5", "clusters")]
    return [clusters(event["et"], event["eta"], event["phi"]) for event in events]


@pytest.mark.slow
@pytest.mark.parametrize("settings", SETTINGS, ids=label)
def test_atlas_clusters(judge, atlas, settings):
    assert sum(len(jets["pt"]) for jets in judge(atlas, **settings)) >= 4 * len(atlas)


@pytest.mark.parametrize("settings", SETTINGS, ids=label)
def test_random_clusters(judge, settings):
    random = np.random.default_rng(1)
    judge([random_clusters(random, count) for count in (0, 1, 2, 3, 0, 9, 33, 64, 65, 300)], **settings)


@pytest.mark.slow_in_teams
@pytest.mark.parametrize("radius", [0.01, 2.0, 2.2, 4.0, 7.0])
@pytest.mark.parametrize("algorithm", INCLUSIVE)
def test_extreme_radii(judge, algorithm, radius):
    random = np.random.default_rng(2)
    judge([random_clusters(random, 150, reach) for reach in (0.01, 1, 6)], algorithm=algorithm, radius=radius)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [SETTINGS[1], SETTINGS[4], SETTINGS[7], SETTINGS[9]], ids=label)
def test_20000_particles(judge, settings):
    judge([random_clusters(np.random.default_rng(3), 20_000)], **settings)


@pytest.mark.parametrize("settings", SETTINGS[1::3] + SETTINGS[9:10], ids=label)
def test_massive_particles_and_some_along_the_beam(judge, settings):
    random = np.random.default_rng(4)
    p = random.normal(0, 1000, (100, 3)) * [1, 1, 4]
    energy = np.hypot(np.linalg.norm(p, axis=1), random.choice([0, 140, 938], len(p)))
    beam = [(0, 0, 5000, 5000), (0, 0, -7000, 7000), (0, 0, 800, 900), (0, 0, 0, 500), (0, 0, 6000, 6000), (0, 0, 0, 0)]
    judge([particles(*np.column_stack([p, energy]), *beam), particles(*beam[:2]), particles()], **settings)


@pytest.mark.parametrize("algorithm", INCLUSIVE)
def test_seam_and_equal_distances(judge, algorithm):
    events = [
        clusters([900, 800, 700], [0, 0.1, 0], [3.1, -3.1, 0]),  # the seam of our phi
        clusters([900, 800, 700], [0, 0.1, 0], [0.05, 6.25, 3]),  # that of FastJet's, and a phi above pi
        clusters([500] * 3, [-0.375, 0, 0.375], [0] * 3),  # two equal distances: the lower rows merge
        clusters([500] * 5, [1] * 5, [2] * 5),  # all in one place
        clusters([500] * 4, [0, 0.25, 0, 0.25], [1, 1, 1.25, 1.25]),
    ]
    found = judge(events, algorithm=algorithm, radius=0.4)
    expected = [[[0, 1], [2]]] * 3 + [[[0, 1, 2, 3, 4]], [[0, 1, 2, 3]]]
    assert [jets["constituents"] for jets in found] == expected


@pytest.mark.parametrize("algorithm", INCLUSIVE)
def test_a_lattice_gives_the_same_jets_in_any_batch(find, algorithm):
    """Nearly every step is a tie."""
    eta, phi = np.indices((12, 12)).reshape(2, -1) / 4
    lattice = clusters(np.full(len(eta), 1000), eta, phi)
    first, _, second = find([lattice, random_clusters(np.random.default_rng(5), 500), lattice], algorithm=algorithm)
    assert first["constituents"] == second["constituents"]
    assert sorted(row for rows in first["constituents"] for row in rows) == list(range(len(eta)))


def test_the_radius_excludes_and_min_pt_includes(find):
    [jets] = find([clusters([5000, 5000, 4999.999, -9000], [0, 0.5, 3, 0], [0.7] * 4)], radius=0.5, min_pt="5GeV")
    assert jets["constituents"] == [[0], [1]]
    assert jets["pt"].tolist() == [5000, 5000] and jets["mass"].tolist() == [0, 0]


def test_missing_and_scalar_energy(find):
    event = clusters([3000, 4000, -800], [0, 2, 1], [0, np.pi / 2, 1])
    jets, empty = find([event, clusters([], [], [])], min_pt="1TeV")
    found = [jets[name] for name in ("missing_et", "missing_phi", "sum_et", "pileup_cut")]
    np.testing.assert_allclose(found, [5000, np.arctan2(-4, -3), 7000, 0], rtol=1e-6)
    assert empty["missing_et"] == empty["sum_et"] == 0


@pytest.mark.parametrize(("size", "reach", "shape"), [(0.4, 2.5, (13, 16)), (0.9, 4, (9, 7))])
def test_softkiller(find, size, reach, shape):
    random = np.random.default_rng(6)
    events = [random_clusters(random, count) for count in (0, 20, 700, 1500)]
    found = find(events, pileup="softkiller", patch_size=size, patch_rapidity=reach)
    cuts = []
    for event in events:
        highest, inside = np.zeros(shape), abs(event["eta"]) < reach
        band = (event["eta"][inside].astype(float) + reach) / (2 * reach) * shape[0]
        sector = event["phi"][inside].astype(float) / (2 * np.pi) % 1 * shape[1]
        np.maximum.at(highest, (band.astype(int), sector.astype(int)), event["et"][inside])
        cuts.append(np.sort(highest, None)[highest.size // 2])
        event["et"][event["et"] <= cuts[-1]] = 0
    assert [jets["pileup_cut"] for jets in found] == cuts and cuts[1] == 0 and cuts[3] > 500
    for jets, expected in zip(found, find(events), strict=True):
        assert jets["constituents"] == expected["constituents"] and jets["sum_et"] == expected["sum_et"]


def test_constituents_follow_selections(find):
    """The jets are those of the selected clusters, and a selection of the jets keeps their constituents."""
    job = JOB.replace("[jets]", "[hard]\nmodule = select\ncollection = clusters\ncuts = et > 1000\n[jets]")
    job += "[leading]\nmodule = select\ncollection = jets\ncuts = pt < 8000\n"
    event = clusters([500, 9000, 200, 3000, 2000], [0, 0, 1, 1, 1.1], [0] * 5)
    [jets] = find([event], "output.collections=hard jets leading", job=job)
    assert jets["constituents"] == [[0], [1, 2]]
    [kept] = harness.read_events("out.h5", "leading_constituents")
    assert kept["jet"].tolist() == [0, 0] and kept["cluster"].tolist() == [1, 2]
    with h5py.File("out.h5") as file:
        for name in ("jets", "leading"):
            assert file[f"{name}_constituents/cluster"].attrs["refers_to"] == "hard"


@pytest.mark.parametrize(
    "event", [clusters([np.nan], [0], [0]), clusters([1], [np.inf], [0]), particles((1, np.nan, 1, 2))]
)
def test_a_momentum_that_is_not_finite_is_refused(run_job, event):
    harness.write_events("in.h5", [event], "clusters")
    assert "the momentum of row 0" in run_job(JOB, status=1).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("algorithm=durham", "either n_jets or y_cut"),
        ("algorithm=durham n_jets=2 y_cut=0.1", "either n_jets or y_cut"),
        ("algorithm=durham n_jets=2 pileup=softkiller", "durham"),
        ("radius=0", "radius"),
        ("algorithm=durham n_jets=2 radius=0.7", "radius"),
        ("n_jets=2", "n_jets"),
        ("patch_size=0.6", "patch_size"),
    ],
)
def test_wrong_keys_are_refused(run_job, keys, message):
    harness.write_events("in.h5", [clusters([1], [0], [0])], "clusters")
    assert message in run_job(JOB, *(f"jets.{key}" for key in keys.split()), status=2).stderr


def test_an_input_without_momenta_is_refused(run_job):
    harness.write_events("in.h5", [{"energy": [1.0]}], "clusters")
    assert "needs the columns et, eta and phi" in run_job(JOB, status=2).stderr


@pytest.mark.slow_in_teams
def test_the_shipped_job(calopipe, shared):
    data = shared / "data/atlas"
    files = f"job.geometry={data}/geometry.h5", f"job.conditions={data}/conditions.h5"
    calopipe("run", "calopipe:atlas-jets.ini", *files, f"input.files={data}/recorded-2011.h5", "--events", "3")
    tables = (harness.read_events("jets.h5", name) for name in ("clusters", "jets", "jets_constituents"))
    for event, jets, parts in zip(*tables, strict=True):
        sums = [np.bincount(parts["jet"], column[parts["cluster"]]) for column in momenta(event)[0].T]
        np.testing.assert_allclose(jets["pt"], np.hypot(*sums[:2]), rtol=1e-6)
        assert (jets["pt"] >= 5000).all()
