"""Hits without a geometry, in memory: the reference's labels, the one-line call, and Dask."""

import os
import pickle
import signal
import sys

import awkward as ak
import h5py
import numpy as np
import pytest

import calopipe

SELECTING = {
    "hard": {"module": "select", "collection": "hits", "cuts": "energy > 20 MeV"},
    "clusters": {"module": "clue", "density_radius": 30, "min_density": 100},
}


@pytest.fixture(scope="module")
def hits(program):
    """40 events of three showers each."""
    random = np.random.default_rng(2)
    counts = random.integers(100, 200, 40)
    points = random.normal(0, 15, (counts.sum(), 3)) + 400 * random.integers(1, 4, (counts.sum(), 1))
    columns = dict(zip("xyz", points.T, strict=True)) | {"energy": random.exponential(30, counts.sum())}
    return ak.values_astype(ak.unflatten(ak.zip(columns), counts), np.float32)


def same_partition(first, second):
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))
    return len(pairs) == len(set(first)) == len(set(second)) and all((a < 0) == (b < 0) for a, b in pairs)


def test_one_line_gives_the_references_labels(program, shared):

    with h5py.File(shared / "data/granular/toy.h5") as file:
        own = {name: column[:] for name, column in file["hits"].items()}
        keys, expected = dict(file["expected"].attrs), file["expected/label"][:]
    keys = {key: keys[key] for key in ("density_radius", "min_density", "seeding_distance", "outlier_distance")}
    points = np.stack([own["x"], own["y"]], axis=1)
    labels = calopipe.clue(points, own["energy"], layers=own["layer"], offsets=own["offsets"], **keys)
    cuts = own["offsets"][1:-1].astype(int)
    assert all(map(same_partition, np.split(labels, cuts), np.split(expected, cuts)))


def test_the_estimator(hits):
    base = pytest.importorskip("sklearn.base")
    points, energies = np.stack([hits[0][axis] for axis in "xyz"], axis=1), hits[0].energy.to_numpy()
    model = base.clone(calopipe.CLUE(density_radius=1).set_params(density_radius="6 cm"))
    labels = model.fit_predict(points, sample_weight=energies)
    assert np.array_equal(labels, calopipe.clue(points.tolist(), energies, density_radius=60))
    assert sorted(np.round(model.cluster_centers_ / 400).tolist()) == [[1] * 3, [2] * 3, [3] * 3]
    assert np.allclose(np.bincount(labels + 1, energies)[1:], model.cluster_energies_)
    with pytest.raises(calopipe.Error, match="sample_weight="):
        model.fit(points, energies)


def test_a_voxel_grid_with_one_set_of_positions(program):
    x, y, z = np.ogrid[0:400:20, 0:100:20, 900:960:20]
    energy = np.zeros((2, 20, 5, 3))
    energy[0, 2, 2, 1] = energy[1, 17, 2, 1] = 500
    result = calopipe.Job("calopipe:clue.ini").run(hits={"x": x, "y": y, "z": z, "energy": energy})
    assert result.events.clusters.x.tolist() == [[40], [340]]
    assert result.labels().reshape(energy.shape)[:, [2, 17], 2, 1].tolist() == [[0, -1], [-1, 0]]


def test_labels_reach_through_a_selection(hits):
    result = calopipe.Job(SELECTING).run(hits)
    labels, hard = result.hit_labels().label, hits.energy > 20
    expected = calopipe.Job({"clusters": SELECTING["clusters"]}).run(hits[hard]).hit_labels().label
    assert (labels[hard].tolist(), ak.max(labels[~hard])) == (expected.tolist(), -1)
    assert result.tables == ["clusters", "clusters_members"]


def test_simulated_deposits_need_their_sampling_fraction(hits, tmp_path):
    calopipe.write_events(tmp_path / "sim.h5", hits=ak.with_field(hits, hits.energy / 64, "energy"), simulated=True)
    job = calopipe.Job("calopipe:clue.ini")
    expected = job.run(hits).labels()
    for marked in tmp_path / "sim.h5", calopipe.load(tmp_path / "sim.h5"), calopipe.read(tmp_path / "sim.h5").hits[1:]:
        with pytest.raises(calopipe.JobError, match="sampling_fraction"):
            job.run(marked)
    job.set({"input.sampling_fraction": 1 / 64})
    assert np.array_equal(job.run(tmp_path / "sim.h5").labels(), expected)


def test_each_collection_has_its_fraction_as_in_the_program(program, shared, tmp_path):
    path, names = shared / "data/samples/pions-sim.edm4hep.root", ["HCalBarrelCollection", "ECalBarrelCollection"]
    keys = {"input.collections": names, "input.sampling_fraction": [0.02, 0.03]}
    events = calopipe.load(path)
    calopipe.write_events(tmp_path / "in.h5", events[["run", "event", "hits"]])
    calopipe.run("calopipe:clue.ini", keys, {"input.files": tmp_path / "in.h5", "output.file": tmp_path / "out.h5"})
    job = calopipe.Job("calopipe:clue.ini", keys)
    assert job.run(path).events.clusters.tolist() == calopipe.read(tmp_path / "out.h5").clusters.tolist()
    with pytest.raises(calopipe.Error, match="but the hits join ECalBarrelCollection"):
        job.run(events)


def test_a_copy_in_another_folder_reads_the_same_files(hits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calopipe.write_events("own.h5", hits=hits)
    (tmp_path / "job.ini").write_text("[job]\ninclude = calopipe:clue.ini\n")
    pickled = pickle.dumps(calopipe.Job("job.ini", "input.files=own.h5"))
    monkeypatch.chdir("/")
    assert len(pickle.loads(pickled).run()) == 40


def engines():
    return len(sys.modules["calopipe.engine.partitions"]._jobs) if "calopipe.engine.partitions" in sys.modules else 0


def kill_the_first_worker_to_get(partition, marker, first_energy):
    if ak.backend(partition) == "cpu" and partition.energy[0, 0] == first_energy and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return partition


@pytest.mark.slow
def test_dask_gives_the_same_bits_though_a_worker_dies(hits, tmp_path, source, monkeypatch):
    dak, distributed = pytest.importorskip("dask_awkward"), pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(source / "python"), str(source / "python/tests")]))
    job = calopipe.Job("calopipe:clue.ini", {"clusters.min_density": "50 MeV"})
    expected = job.run(hits)
    lazy = dak.from_awkward(hits, npartitions=8)
    fatal = (tmp_path / "killed", float(hits.energy[25, 0]))
    mapped = job.map(dak.map_partitions(kill_the_first_worker_to_get, lazy, *fatal, output_divisions=1), "clusters")
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster,
        cluster.get_client() as client,
    ):
        found = mapped.compute()
        assert max(client.run(engines).values()) == 1
    assert (tmp_path / "killed").exists()
    assert found[expected.events.fields].tolist() == expected.events.tolist()
    assert found.labels.tolist() == expected.hit_labels().tolist()


def test_dask_reads_the_columns_that_the_job_needs(hits, tmp_path):
    dak = pytest.importorskip("dask_awkward")
    events = ak.Array({"event": np.arange(100, 140), "hits": hits})
    for part in range(2):
        ak.to_parquet(events[20 * part : 20 * part + 20], tmp_path / f"{part}.parquet")
    job = calopipe.Job("calopipe:clue.ini")
    found = job.map(dak.from_parquet(str(tmp_path / "*.parquet")))
    assert (
        found.clusters.energy.compute(scheduler="threads").tolist() == job.run(events).events.clusters.energy.tolist()
    )
    assert found.event.compute(scheduler="sync").tolist() == events.event.tolist()


FOUR = {"x": [0.0, 5, 500, 900], "y": [0.0] * 4, "z": [900.0] * 4, "energy": [400.0, 80, 900, 1]}


def test_datasets_of_h5py_bring_their_units_and_marks(program, tmp_path):
    job = calopipe.Job("calopipe:clue.ini")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for name, values in (FOUR | {"points": np.transpose([FOUR[axis] for axis in "xyz"])}).items():
            file[name] = np.divide(values, 1000)
            file[name].attrs["Unit"] = "GeV" if name == "energy" else "m"
        assert calopipe.clue(file["points"], file["energy"]).tolist() == [1, 1, 0, -1]
        assert job.run(hits=file).arrays()["energy"].tolist() == [900, 480]
        file.attrs["deposits"] = "simulated"
        with pytest.raises(calopipe.JobError, match="sampling_fraction"):
            job.run(hits=file)


@pytest.mark.parametrize(
    ("name", "message"), [("event_id", "overlaid"), ("entry", "overlaid"), ("Flags", "letter case")]
)
def test_a_misnamed_column_is_refused(program, name, message):
    job = calopipe.Job("calopipe:clue.ini")
    assert job.run(hits=FOUR | {"Event": [7] * 4, "flags": [0, 0, 2, 0]}).labels().tolist() == [0, 0, -1, -1]
    with pytest.raises(calopipe.Error, match=message):
        job.run(hits=FOUR | {name: [0, 0, 2, 2]})


def test_points_that_would_be_misread_are_refused(program):
    points = np.array([[1, 3.1], [1, -3.1], [2, 0]])
    assert calopipe.clue(points, [400, 80, 900], density_radius=0.2, period=2 * np.pi).tolist() == [1, 1, 0]
    with pytest.raises(calopipe.Error, match="are x and y"):
        calopipe.clue(points, coordinates="eta phi", density_radius=0.2)
    with pytest.raises(calopipe.Error, match="masked"):
        calopipe.clue(np.ma.masked_equal(points, 2))


def test_files_that_python_reads_are_neither_replaced_nor_counted_twice(hits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calopipe.write_events("in.h5", hits=hits)
    keys = {"input.files": "in.h5", "output.collections": "hits"}
    calopipe.run("calopipe:clue.ini", keys, "output.file=all.h5")
    calopipe.run("calopipe:clue.ini", keys, "output.file=part.h5", "output.events_per_file=15")
    with pytest.raises(calopipe.JobError, match="which it reads"):
        calopipe.Job("calopipe:clue.ini", "output.file=./all.h5").run("a*.h5")
    some = "part.00000[02].h5"
    for files, message in (["all.h5", "./all.h5"], "listed twice"), (some, "part 1 is missing"):
        with pytest.raises(calopipe.Error, match=message):
            calopipe.load(files)
    assert len(calopipe.load(some, incomplete=True)) == 25
    assert len(calopipe.Job("calopipe:clue.ini", "input.incomplete=true").run(some)) == 25


@pytest.mark.parametrize("fractions", [[0.25], [0.5, 0.25, 0.125, 0.0625]])
def test_true_showers_are_scaled_with_their_hits(program, shared, convert, fractions):
    convert(shared / "data/samples/pions-sim.edm4hep.root", "--true-showers", "-o", "in.h5")
    keys = {"input.sampling_fraction": fractions, "output.collections": "hits showers clusters"}
    calopipe.run("calopipe:clue.ini", keys, "input.files=in.h5", "output.file=out.h5")
    for events in calopipe.read("out.h5"), calopipe.Job("calopipe:clue.ini", keys).run("in.h5").events:
        energy = ak.flatten(events.showers.energy)  # each event has one pion, which made all its hits
        np.testing.assert_allclose(energy, ak.sum(events.hits.energy, axis=1), 1e-5)
        np.testing.assert_allclose(ak.flatten(events.showers.et * np.cosh(events.showers.eta)), energy, 1e-5)
    scalars = calopipe.score("out.h5:showers", "out.h5:clusters", min_energy=1).score_scalars
    np.testing.assert_allclose(scalars.true_energy, energy, 1e-5)
    with pytest.raises(calopipe.Error, match="one side holds simulated deposits"):
        calopipe.score("in.h5:showers", "out.h5:clusters", min_energy=1)
