"""calopipe.read and the three writers."""

import os
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest

import calopipe
from calopipe import files

BIG = 2**64 - 3
CELLS = {"id": [7, BIG], "x": [0, 100], "y": [0, 0], "z": [500, 0]}
LINKS = {"offsets": [0, 1, 2], "cell": [1, 0], "kind": [1, 0]}


@pytest.fixture
def clusters(tmp_path):
    calopipe.write_events(
        tmp_path / "c.h5",
        run=4,
        event=[1, BIG, 3],
        per_event={"weight": [0.5, 1, 2]},
        clusters={
            "offsets": [0, 2, 2, 3],
            "energy": [9, 8, 7],
            "layers": [[1, 2], [3, 4], [5, 6]],
            "scalars": {"rounds": [3, 0, 1]},
        },
        clusters_members={"offsets": [0, 3, 3, 4], "cluster": [0, 0, 1, 0], "cell": [5, 6, 6, 1], "weight": [1] * 4},
    )
    return tmp_path / "c.h5"


def test_members_are_nested_in_their_clusters(clusters):
    events = calopipe.read(clusters)
    assert events.event.tolist() == [1, BIG, 3]
    assert events.run.tolist() == [4, 4, 4]
    assert events.weight.tolist() == [0.5, 1, 2]
    assert events.clusters.members.cell.tolist() == [[[5, 6], [6]], [], [[1]]]
    assert events.clusters.layers.tolist() == [[[1, 2], [3, 4]], [], [[5, 6]]]
    assert events.clusters_scalars.rounds.tolist() == [3, 0, 1]


def test_steps_and_ranges_equal_the_whole(clusters):
    whole = calopipe.read(clusters).tolist()
    assert [part.tolist() for part in calopipe.read(clusters, "clusters", step=2)] == [whole[:2], whole[2:]]
    assert calopipe.read(clusters, start=1, stop=2).tolist() == whole[1:2]
    assert calopipe.read(clusters, start=5).tolist() == []


def test_a_missing_collection_lists_the_others(clusters):
    with pytest.raises(calopipe.Error, match=r'did you mean "clusters".*it has clusters, clusters_members'):
        calopipe.read(clusters, "cluster")


def test_units_and_byte_order_are_converted(tmp_path):
    calopipe.write_events(tmp_path / "a.h5", hits={"energy": np.zeros((2, 1))})
    with h5py.File(tmp_path / "a.h5", "a") as file:
        del file["hits/energy"]
        file["hits/energy"] = np.array([1.5, 2], ">f8")
        file["hits/energy"].attrs["unit"] = "GeV"
    assert calopipe.read(tmp_path / "a.h5").hits.energy.tolist() == [[1500], [2000]]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("clusters/offsets", [0, 2, 1, 3], "never fall"),
        ("clusters/energy", [1.0], "offsets reach 3"),
        ("clusters_members/cluster", [0, 0, 2, 0], "names a row"),
        ("clusters/energy", h5py.ExternalLink("other.h5", "/x"), "another file"),
    ],
)
def test_damaged_files_are_refused(clusters, path, value, message):
    with h5py.File(clusters, "a") as file:
        del file[path]
        file[path] = value
    with pytest.raises(calopipe.Error, match=message):
        calopipe.read(clusters)


@pytest.mark.parametrize("path", ["clusters/energy", "clusters/offsets", "events/weight", "clusters/scalars/rounds"])
@pytest.mark.parametrize("chunks", [None, (1,)])
def test_what_was_never_written_is_refused(clusters, path, chunks):
    with h5py.File(clusters, "a") as file:
        values = file.pop(path)[:]
        dataset = file.create_dataset(path, values.shape, values.dtype, chunks=chunks)
        if chunks:
            dataset[:2] = values[:2]
    with pytest.raises(calopipe.Error, match=f"/{path} .* never written"):
        calopipe.read(clusters)


def test_a_file_that_h5py_has_open_is_read(clusters):
    for mode in ("r", "a"):
        with h5py.File(clusters, mode) as other:
            assert calopipe.read(clusters).event.tolist() == [1, BIG, 3]
            assert other["clusters/energy"][0] == 9


def test_other_filters_are_read(tmp_path, source):
    """In a process of its own, since this one has the filters loaded."""
    hdf5plugin = pytest.importorskip("hdf5plugin")
    calopipe.write_events(tmp_path / "a.h5", hits={"energy": np.ones((1, 999))})
    with h5py.File(tmp_path / "a.h5", "a") as file:
        for name, packing in {
            "lzf": {"compression": "lzf"},
            "lz4": hdf5plugin.LZ4(),
            "zstd": hdf5plugin.Zstd(),
        }.items():
            assert file.create_dataset(f"hits/{name}", data=np.full(999, 7), **packing).id.get_storage_size() < 999
    script = "import calopipe; hit = calopipe.read('a.h5').hits[0, -1]; assert hit.lzf == hit.lz4 == hit.zstd == 7"
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(source / "python")}}
    subprocess.run([sys.executable, "-c", script], check=True, **options)
    without = [sys.executable, "-c", f"import sys; sys.modules['hdf5plugin'] = None; {script}"]
    assert "run `pip install hdf5plugin`" in subprocess.run(without, capture_output=True, text=True, **options).stderr


def test_clusters_are_refused_with_a_moved_geometry(tmp_path):
    calopipe.write_geometry(tmp_path / "g.h5", CELLS, ["front"], LINKS)
    calopipe.write_geometry(tmp_path / "moved.h5", CELLS | {"z": [501, 0]}, ["front"], LINKS)
    own, moved = (calopipe.read_geometry(tmp_path / name) for name in ("g.h5", "moved.h5"))
    positions = np.array([0, 100, 0, 0, 500, 0, np.inf, 0, 0, 0], "<f4")
    assert own.positions_hash == f"{zlib.crc32(positions.tobytes()):08x}"
    calopipe.write_events(tmp_path / "hits.h5", geometry=tmp_path / "g.h5", hits={"id": [[7]]})
    calopipe.write_events(tmp_path / "c.h5", geometry=tmp_path / "g.h5", clusters={"seed_cell": [[0]]})
    with files.open_file(tmp_path / "hits.h5", "events") as hits, files.open_file(tmp_path / "c.h5", "events") as file:
        moved.check(hits)
        own.check(file)
        with pytest.raises(calopipe.Error, match="other positions"):
            moved.check(file)
    with h5py.File(tmp_path / "c.h5", "a") as file:
        del file.attrs["positions_hash"]
        moved.check(file)


def test_a_newer_version_is_refused(clusters):
    with h5py.File(clusters, "a") as file:
        file.attrs["calopipe_version"] = 2
    with pytest.raises(calopipe.Error, match="version 2"):
        calopipe.read(clusters)


@pytest.mark.parametrize(
    ("hits", "message"),
    [
        ({"offsets": [0, 1], "id": np.array([2.0**60])}, "no exact integer"),
        ({"offsets": [0, 1], "id": [-1]}, "has -1"),
        ({"offsets": [0, 1], "gain": [300]}, "0 to 255"),
        ({"offsets": [0, 1], "energy": [1e60]}, "too large"),
        ({"offsets": [0, 2], "energy": [1]}, "expected 2 rows"),
        ({"energy": 1}, "offsets"),
        ({"offsets": [0, 2], "energy": [[1, 2], [3]]}, "hits/energy has the type .* expected numbers"),
        ({"energy": np.ma.masked_less([[1.0, -999]], 0)}, "masked values"),
        ({"energy": np.ones((1, 1)), "axis": np.ones((1, 1, 0))}, "has the shape"),
        ({"energy": np.ones((2, 3)), "time": np.ones(2)}, r"expected \(2, 3\) or \(3,\)"),
        ("hits.csv", "must hold numbers"),
    ],
)
def test_a_failed_write_keeps_the_older_file(clusters, hits, message):
    before = clusters.read_bytes()
    with pytest.raises(calopipe.Error, match=message):
        calopipe.write_events(clusters, hits=hits)
    assert clusters.read_bytes() == before
    assert list(clusters.parent.iterdir()) == [clusters]


def test_geometry_and_conditions(tmp_path):
    calopipe.write_geometry(tmp_path / "g.h5", CELLS, ["front"], LINKS)
    geometry = calopipe.read_geometry(tmp_path / "g.h5")
    assert geometry.cells["eta"].tolist() == [np.inf, 0]
    assert geometry.index([BIG, 7]).tolist() == [1, 0]
    calopipe.write_conditions(tmp_path / "c.h5", geometry=tmp_path / "g.h5", first_run=[0, 9], noise=[[1, 2], [3, 4]])
    with h5py.File(tmp_path / "c.h5") as file:
        assert file.attrs["geometry_hash"] == geometry.hash
        assert file["cells/noise"][:].tolist() == [[1, 2], [3, 4]]
    with pytest.raises(calopipe.Error, match=r"\[1, 3\].*\[1, 2\]"):
        calopipe.write_conditions(tmp_path / "c.h5", geometry=tmp_path / "g.h5", noise=[1, 2, 3])


@pytest.mark.parametrize(
    ("cells", "links", "message"),
    [({"id": [7, 7]}, {}, "more than once"), ({"x": [0, np.nan]}, {}, "finite"), ({}, {"cell": [1, 2]}, "below 2")],
)
def test_a_bad_geometry_is_refused(tmp_path, cells, links, message):
    with pytest.raises(calopipe.Error, match=message):
        calopipe.write_geometry(tmp_path / "g.h5", CELLS | cells, ["front"], LINKS | links)


def test_names_are_taken_whole(tmp_path):
    calopipe.write_geometry(tmp_path / "g.h5", CELLS, np.array([b"front"]), LINKS)
    assert calopipe.read_geometry(tmp_path / "g.h5").samplings["name"] == ["front"]
    with pytest.raises(calopipe.Error, match="a list of names"):
        calopipe.write_geometry(tmp_path / "g.h5", CELLS, "front", LINKS)
    with pytest.raises(calopipe.Error, match='per_event has "hits"'):
        calopipe.write_events(tmp_path / "a.h5", hits={"energy": [[1]]}, per_event={"hits": [1]})


def test_ids_in_nested_lists_keep_their_digits(tmp_path):
    calopipe.write_events(tmp_path / "a.h5", hits={"id": [[BIG, 1], [np.uint64(BIG - 1), 2]]})
    assert calopipe.read(tmp_path / "a.h5").hits.id.tolist() == [[BIG, 1], [BIG - 1, 2]]


def test_what_the_formats_allow_beside_the_columns_is_ignored(clusters):
    whole = calopipe.read(clusters).tolist()
    with h5py.File(clusters, "a") as file:
        file["events/beam"], file["clusters/threshold"], file["clusters/label"] = 120.0, 5, ["a", "b", "c"]
    assert calopipe.read(clusters).tolist() == whole


def test_a_geometry_in_other_types_reads_as_the_standard_one(tmp_path):
    calopipe.write_geometry(tmp_path / "g.h5", CELLS, ["front"], LINKS)
    with h5py.File(tmp_path / "g.h5", "a") as file:
        del file["cells/id"]
        file["cells/id"], file["cells/label"], file["cells/survey"] = [2**62 + 1, -3], ["a", "b"], [1.5, np.nan]
    geometry = calopipe.read_geometry(tmp_path / "g.h5")
    assert geometry.cells["id"].tolist() == [2**62 + 1, BIG]
    assert geometry.index([BIG, 2**62 + 1]).tolist() == geometry.index([-3, 2**62 + 1]).tolist() == [1, 0]
    assert geometry.cells["survey"][0] == 1.5
    with h5py.File(tmp_path / "g.h5", "a") as file:
        file["neighbours/cell"][0] = 2
    with pytest.raises(calopipe.Error, match=r"g\.h5: neighbours/cell .* below 2"):
        calopipe.read_geometry(tmp_path / "g.h5")
