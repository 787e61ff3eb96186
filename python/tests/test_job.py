"""calopipe.Job against the program: the same events must give the same bits."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest

import calopipe
from calopipe import installed
from calopipe.engine import library

SPECTRUM = """
[job]
include = calopipe:demo.ini
[spectrum]
module = histogram
collection = clusters
x = energy
x_range = 0 10 GeV
x_bins = 5
"""


@pytest.fixture(scope="module")
def stored(program, tmp_path_factory):
    """A file of the program's, with the hits and clusters of five events in full readout."""
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.ini").write_text(SPECTRUM)
    written = {"output.file": folder / "out.h5", "output.collections": "hits clusters particles"}
    calopipe.run(folder / "job.ini", written, events=5)
    return folder / "out.h5"


@pytest.fixture(scope="module")
def events(stored):
    return calopipe.read(stored)


@pytest.fixture(scope="module")
def geometry(program):
    return calopipe.read_geometry("calopipe:demo-geometry.h5")


@pytest.fixture(scope="module")
def sparse(events, geometry):
    """The hits above 20 MeV, with ids and in a shuffled order."""
    shuffle = np.random.default_rng(1).permutation
    rows = [shuffle(np.flatnonzero(abs(ak.to_numpy(energy)) > 20)) for energy in events.hits.energy]
    return {
        "offsets": np.cumsum([0, *map(len, rows)]),
        "id": geometry.cells["id"][np.concatenate(rows)],
        "energy": ak.to_numpy(ak.flatten(events.hits.energy[ak.Array(rows)])),
    }


@pytest.fixture
def job(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return calopipe.Job(SPECTRUM, threads=2)


def same(first, second):
    return ak.array_equal(first, second, equal_nan=True, same_content_types=False)


def expected_labels(clusters, cells):
    """Labels and weights of the hits at those geometry indices, by the definition."""
    found = []
    for event, own in zip(clusters.members.to_list(), cells, strict=True):
        best = {}
        for row, members in enumerate(event):
            for member in members:
                if member["weight"] > best.get(member["cell"], (-1, -1))[1]:
                    best[member["cell"]] = (row, member["weight"])
        found += [best.get(cell, (-1, 0)) for cell in own]
    return np.array(found).T


def test_what_read_gives_yields_the_programs_bits_and_no_file(job, events):
    result = job.run(events)
    assert same(result.events, events[["run", "event", "clusters", "particles"]])
    assert result.arrays("clusters")["offsets"].tolist() == np.cumsum([0, *ak.num(events.clusters)]).tolist()
    assert os.listdir() == []


def test_labels_of_full_readout(job, events, geometry):
    result = job.run(hits=events.hits)
    labels, weights = expected_labels(events.clusters, [range(len(geometry.cells["id"]))] * 5)
    assert result.labels().dtype == np.int32
    assert np.array_equal(result.labels(), labels)
    assert np.array_equal(result.weights(), weights)
    assert ((weights > 0) & (weights < 1)).any()


def test_labels_are_in_the_callers_order_and_outlive_job_and_input(program, sparse, geometry):
    hits = {name: column.copy() for name, column in sparse.items()}
    result = calopipe.Job("calopipe:demo.ini").run(hits=hits)
    for column in hits.values():
        column[:] = 0
    gc.collect()
    cells = np.split(geometry.index(sparse["id"]), sparse["offsets"][1:-1])
    labels = expected_labels(result.events.clusters, cells)[0]
    assert labels.max() > 5
    assert same(result.hit_labels().label, ak.unflatten(labels.astype("i4"), np.diff(sparse["offsets"])))
    kept = result.labels("clusters")
    del result
    gc.collect()
    assert np.array_equal(kept, labels)


def forms(sparse):
    counts = np.diff(sparse["offsets"])
    lists = {name: ak.unflatten(sparse[name], counts) for name in ("id", "energy")}
    flat = {"event": np.repeat(np.arange(5), counts), "id": sparse["id"], "energy": sparse["energy"]}
    yield sparse | {"energy": sparse["energy"].astype(">f8"), "id": sparse["id"].astype(np.int64)}
    yield sparse | {"energy": np.repeat(sparse["energy"], 2)[::2], "offsets": sparse["offsets"].tolist()}
    yield lists
    yield {name: [ak.to_numpy(row) for row in column] for name, column in lists.items()}
    yield ak.zip(lists)
    yield ak.zip(lists)[[4, 3, 2, 1, 0]][::-1]
    yield np.rec.fromarrays(list(flat.values()), names=list(flat))


def test_every_form_of_hits_runs_and_is_written_alike(job, sparse):
    expected = job.run(hits=sparse)
    calopipe.write_events("plain.h5", hits=sparse)
    for hits in forms(sparse):
        assert same(job.run(hits=hits).events, expected.events)
        assert np.array_equal(job.run(hits).labels(), expected.labels())
        calopipe.write_events("form.h5", hits=hits)
        assert same(calopipe.read("form.h5"), calopipe.read("plain.h5"))
    one = {name: sparse[name][: sparse["offsets"][1]] for name in ("id", "energy")}
    assert same(job.run(hits=one).events, expected.events[:1])


def test_arrow_tables(job, sparse):
    counts = np.diff(sparse["offsets"])
    lists = {name: pa.ListArray.from_arrays(sparse["offsets"], sparse[name]) for name in ("id", "energy")}
    flat = {"event": np.repeat(np.arange(5), counts), "id": sparse["id"], "energy": sparse["energy"]}
    try:
        ak.from_arrow(lists["id"])
    except ImportError:
        pytest.skip("this release of awkward needs pandas to take Arrow's arrays")
    for table in pa.table(lists), pa.table(flat), pa.concat_tables([pa.table(lists)[:2], pa.table(lists)[2:]]):
        assert same(job.run(hits=table).events, job.run(hits=sparse).events)


def test_dense_arrays_and_voxel_grids(job, events):
    dense = ak.to_numpy(events.hits.energy)
    expected = job.run(hits={"energy": events.hits.energy}).events
    for hits in (
        dense,
        {"energy": dense},
        dense.reshape(5, 2, -1, 2),
        {"energy": dense, "gain": np.zeros(dense.shape[1])},
    ):
        assert same(job.run(hits=hits).events, expected)


def test_write_events_takes_what_read_gives(job, events):
    calopipe.write_events("again.h5", events)
    assert same(calopipe.read("again.h5"), events)


def test_no_events_and_no_hits(job):
    for offsets in [0], [0, 0]:
        result = job.run(hits={"offsets": offsets, "id": [], "energy": []})
        assert (len(result.events), len(result.labels()), len(result.arrays()["energy"])) == (len(offsets) - 1, 0, 0)


@pytest.mark.parametrize(
    ("hits", "message"),
    [
        ({"offsets": [0, 3], "id": [1, 2], "energy": [1, 2]}, r"hits/id has the shape \(2,\); expected 3 rows"),
        ({"offsets": [0, 2, 1], "id": [1], "energy": [1]}, "must start at 0 and never fall"),
        ({"id": [1.5], "energy": [1]}, "no exact integer"),
        ({"id": [[1], [2, 3]], "energy": [[1, 2], [3]]}, "differ in the lengths of their lists"),
        ({"event": [1, 2, 1], "id": [1, 2, 3], "energy": [1, 2, 3]}, "rows of event 1 are not together"),
        ({"id": [1], "energy": ak.Array([1, None])[1:]}, "hits/energy has masked values"),
        ({"id": [1], "energie": [1]}, 'has no column "energy"'),
    ],
)
def test_wrong_tables_are_refused(job, sparse, hits, message):
    with pytest.raises(calopipe.Error, match=message):
        job.run(hits=hits)
    assert len(job.run(hits=sparse)) == 5


def test_a_bad_event_is_named_or_skipped(job, sparse):
    good = job.run(hits=sparse).events
    bad = sparse | {"energy": sparse["energy"].copy()}
    bad["energy"][sparse["offsets"][3]] = np.nan
    with pytest.raises(calopipe.JobError, match=r"13.*NaN"):
        job.run(hits=bad, event=np.arange(10, 15))
    assert same(job.run(hits=sparse).events, good)
    job.set("job.on_error=skip")
    with pytest.warns(RuntimeWarning, match="NaN"):
        result = job.run(hits=bad)
    assert list(result.skipped) == [3]
    assert set(result.hit_labels().label[3].to_list()) == {-1}


def test_set_keeps_the_geometry_and_survives_wrong_values(program, sparse, geometry, tmp_path):
    calopipe.write_geometry(tmp_path / "g.h5", geometry.cells, geometry.samplings, geometry.neighbours)
    job = calopipe.Job("calopipe:demo.ini", geometry=tmp_path / "g.h5")
    with pytest.raises(calopipe.JobError, match='did you mean "seed_threshold"'):
        job.set("grown.seed_treshold=8")
    before = job.run(hits=sparse).events
    (tmp_path / "g.h5").unlink()
    with pytest.raises(calopipe.JobError, match="seed_threshold"):
        job.set({"grown.seed_threshold": "many"})
    assert same(job.run(hits=sparse).events, before)
    job.set({"grown.seed_threshold": 8})
    after = job.run(hits=sparse).events
    assert same(after, calopipe.Job("calopipe:demo.ini", "grown.seed_threshold=8").run(hits=sparse).events)
    assert not same(after, before)


def test_each_point_of_a_scan_is_the_separate_run(job, sparse):
    scan = calopipe.Job(SPECTRUM, scan={"grown.seed_threshold": [4, 8]})
    result = scan.run(hits=sparse)
    job.set("grown.seed_threshold=8")
    alone = job.run(hits=sparse)
    assert same(result.at({"grown.seed_threshold": 8.0}), alone.events)
    assert np.array_equal(result.labels(point=1), alone.labels())
    assert np.array_equal(scan.histograms(1)["spectrum"].counts, job.histograms()["spectrum"].counts)
    with pytest.raises(calopipe.Error, match="choose one with point="):
        result.labels()


def test_histograms_add_up_over_calls_with_other_columns(job, events, stored):
    job.run(events[:2])
    job.run(hits=events.hits[2:])
    found, expected = job.histograms()["spectrum"], calopipe.read(stored, "spectrum")
    assert np.array_equal(found.with_flow, expected.with_flow)
    pytest.importorskip("hist")
    assert found.to_hist().values(flow=True).tolist() == expected.with_flow[:-1].tolist()
    assert found.to_hist().axes[0].label == "energy [MeV]"


def test_a_weighted_histogram_equals_the_stored_one(tmp_path):
    (tmp_path / "job.ini").write_text(SPECTRUM + "weight = et\n")
    calopipe.run(
        tmp_path / "job.ini", {"output.file": tmp_path / "out.h5", "output.collections": "hits clusters"}, events=1
    )
    stored, job = calopipe.read(tmp_path / "out.h5"), calopipe.Job(tmp_path / "job.ini", backend="cpu")
    job.run(hits=stored.hits)
    found, expected = job.histograms()["spectrum"], calopipe.read(tmp_path / "out.h5", "spectrum")
    assert np.array_equal(found.with_flow, expected.with_flow)
    assert np.array_equal(found.squares, expected.squares)
    assert found.squares.sum() == pytest.approx(np.sum(np.asarray(stored.clusters.et[0], float) ** 2))


def test_clusters_are_four_vectors(job, events):
    clusters, plain = job.run(events).vectors(), events.clusters
    assert ak.any(plain.energy < 0)
    assert ak.all(ak.isclose(clusters.px, plain.et * np.cos(plain.phi), atol=0.1))
    assert ak.all(ak.isclose(clusters.pz, plain.et * np.sinh(plain.eta), atol=0.1))
    assert ak.all((clusters[:, 0] + clusters[:, 1]).energy == plain.energy[:, 0] + plain.energy[:, 1])
    assert same(clusters.members, plain.members)


def test_a_job_from_a_dict_with_a_detector_from_memory(program):
    x, y = np.mgrid[0:50:10, 0:50:10].reshape(2, -1)
    geometry = calopipe.make_geometry({"x": x, "y": y, "z": np.full(25, 900)})
    sections = {"cells": {"module": "unpack"}, "clusters": {"module": "topo_grow"}}
    job = calopipe.Job(sections, geometry=geometry, conditions={0: {"noise": np.ones(25)}, 7: {"noise": [90] * 25}})
    with pytest.raises(calopipe.JobError, match="the conditions depend on the run, but the events have none"):
        job.run(hits={"energy": np.ones(25)})
    energy = np.zeros((2, 5, 5))
    energy[:, 0, 0] = 100
    labels = job.run(hits={"energy": energy + 0.5}, run=[1, 7]).labels().reshape(2, 25)
    assert np.flatnonzero(labels[0] == 0).tolist() == [0, 1, 5, 6]
    assert set(labels[1]) == {-1}
    assert np.diff(calopipe.derive_links(geometry, distance=10)["offsets"]).max() == 4


def test_the_own_source_and_files_in_steps(job, events, stored, tmp_path):
    own = calopipe.Job("calopipe:demo.ini", events=5, keep="hits clusters")
    for _ in range(2):
        assert same(own.run().events.clusters, events.clusters)
    assert np.array_equal(own.run().labels(), job.run(stored).labels())
    assert [len(result) for result in own.iterate(step=3)] == [3, 2]
    copies = [tmp_path / "a.h5", tmp_path / "b.h5"]
    for path in copies:
        calopipe.write_events(path, events)
    steps = [result.events for result in job.iterate(copies, step=3)]
    assert [len(step) for step in steps] == [3, 3, 3, 1]
    assert same(ak.concatenate(steps).clusters, ak.concatenate([events.clusters] * 2))


def test_a_file_is_written_if_it_is_named_and_all_went_well(job, events):
    with calopipe.Job("calopipe:demo.ini", "output.file=out.h5") as writing:
        writing.run(events[:2])
        with pytest.raises(calopipe.JobError, match="same columns"):
            writing.run(hits=events.hits)
        writing.run(events[2:])
    assert same(calopipe.read("out.h5").clusters, events.clusters)
    with pytest.raises(ZeroDivisionError), calopipe.Job("calopipe:demo.ini", "output.file=lost.h5") as writing:
        len(writing.run(events)) / 0
    script = "import calopipe; job = calopipe.Job('calopipe:demo.ini', 'output.file={}'); next(job.iterate(step=1)); {}"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for name, end in ("unclosed.h5", ""), ("failed.h5", "1 / 0"):
        subprocess.run([sys.executable, "-c", script.format(name, end)], env=environment, capture_output=True)
    assert sorted(os.listdir()) == ["out.h5", "unclosed.h5"]


def test_threads_share_a_job_while_it_changes(job, sparse, events):
    inputs = [sparse, {"energy": events.hits.energy[:1]}]
    expected = [job.run(hits=hits).labels() for hits in inputs]

    def work(turn):
        if turn % 7 == 0:
            job.set("grown.seed_threshold=4")
        return np.array_equal(job.run(hits=inputs[turn % 5 == 0]).labels(), expected[turn % 5 == 0])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(30)))


def test_ctrl_c_stops_a_call_and_the_job_goes_on(program, sparse, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    job = calopipe.Job("calopipe:demo.ini", "input.events=100000000")
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        job.run()
    assert len(job.run(hits=sparse)) == 5


def test_a_pickled_or_forked_job_gives_the_same(job, sparse):
    job.set("grown.seed_threshold=6", "job.backend=cpu")
    expected = job.run(hits=sparse).labels()
    assert np.array_equal(pickle.loads(pickle.dumps(job)).run(hits=sparse).labels(), expected)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.array_equal(job.run(hits=sparse).labels(), expected))
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_heavy_libraries_load_only_when_they_are_used(program):
    script = (
        "import sys, calopipe; assert 'numpy' not in sys.modules; calopipe.Job('calopipe:demo.ini', events=1).run();"
        "assert not {'h5py', 'awkward', 'scipy', 'matplotlib', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, check=True
    )


def test_the_structures_are_those_of_the_headers(program, tmp_path):
    checks = ["#include <calopipe/calopipe.h>"]
    for kind in vars(library).values():
        if isinstance(kind, type) and kind.__module__ == library.__name__ and issubclass(kind, ctypes.Structure):
            checks.append(f'_Static_assert(sizeof({kind.__doc__}) == {ctypes.sizeof(kind)}, "");')
            for name, _ in kind._fields_:
                checks.append(f'_Static_assert(offsetof({kind.__doc__}, {name}) == {getattr(kind, name).offset}, "");')
    assert len(checks) > 100
    compiler = ["cc", "-fsyntax-only", f"-I{installed.prefix('')}/include", "-x", "c", "-"]
    subprocess.run(compiler, input="\n".join(checks), text=True, check=True)
