"""Files as people write them give the clean file's result, and malformed ones a message."""

import os
import shutil
import zlib
from pathlib import Path

import h5py
import harness
import hdf5plugin
import numpy as np
import pytest
from event_files import CELLS, assert_same, contents, outputs, put, random_hits, replace, write_inputs

HITS = ["hits/" + name for name in ("id", "energy", "time", "gain", "quality")]


@pytest.fixture(autouse=True)
def _inputs(_environment):
    write_inputs()


def as_type(dtype):
    return lambda data: data.astype(dtype)


STORAGE = {
    "chunks of one row": {"chunks": (1,)},
    "chunks across events": {"chunks": (7,), "maxshape": (None,)},
    "gzip": {"chunks": (7,), "compression": "gzip"},
    "gzip and shuffle": {"chunks": (45,), "compression": "gzip", "shuffle": True},
    "lzf": {"chunks": (45,), "compression": "lzf", "shuffle": True},
    "LZ4 in several blocks": {"chunks": (99,), "shuffle": True, **hdf5plugin.LZ4(nbytes=128)},
    "zstd": {"chunks": (45,), **hdf5plugin.Zstd()},
    "shuffle alone": {"chunks": (7,), "shuffle": True},
    "one chunk longer than the data": {"chunks": (999,), "maxshape": (None,), "compression": "gzip", "shuffle": True},
    "checksums": {"chunks": (7,), "compression": "gzip", "fletcher32": True},
    "big-endian": {"change": lambda data: data.astype(data.dtype.newbyteorder(">"))},
    "NumPy's default types": {"change": lambda data: data.astype("f8" if data.dtype.kind == "f" else "i8")},
    "doubles throughout": {"change": as_type("f8"), "chunks": (7,), "compression": "gzip"},
    "column vectors": {"change": lambda data: data[:, None]},
}


@pytest.mark.parametrize("storage", STORAGE)
def test_any_storage_gives_the_same_hits(calopipe, storage):
    clean = contents("in.h5")
    for name in HITS:
        replace("in.h5", name, **STORAGE[storage])
    for name in ("hits/offsets", "events/run", "events/event"):
        replace("in.h5", name, STORAGE[storage].get("change", as_type("i2")))
    calopipe("run", "copy.ini", "--batch", 5, "--threads", 2)
    assert_same(contents("out.h5"), clean)


@pytest.mark.parametrize("codec", [{"compression": "lzf"}, hdf5plugin.LZ4(), hdf5plugin.Zstd()])
def test_every_dataset_of_a_detector_may_be_packed(calopipe, codec):
    """With strings, checksums and chunks that split rows, which HDF5 itself has to unpack."""
    calopipe("run", "cluster.ini", "output.file=clean.h5")
    for path in ("in.h5", "geometry.h5"):
        for name in contents(path):
            strings = {"dtype": h5py.string_dtype(), "chunks": (64,), "maxshape": (None,)}
            replace(path, name, **(strings if name.startswith("samplings") else {"fletcher32": True}), **codec)
    replace("conditions.h5", "cells/noise", chunks=(1, 40), **codec)
    replace("in.h5", "hits/zeros", np.zeros((len(contents("in.h5")["hits/id"]), 2000)), chunks=True, **codec)
    calopipe("run", "cluster.ini")
    calopipe("diff", "out.h5", "clean.h5")
    calopipe("run", "copy.ini")
    assert_same(contents("out.h5"), contents("in.h5"))


@pytest.mark.parametrize("mode", ["r", "a"])
def test_a_file_that_h5py_has_open_is_read(calopipe, mode):
    with h5py.File("in.h5", mode):
        calopipe("run", "copy.ini")
    assert_same(contents("out.h5"), contents("in.h5"))


@pytest.mark.parametrize("key", ["units", "Unit"])
def test_a_unit_under_another_name_counts(calopipe, key):
    energy = contents("in.h5")["hits/energy"]
    with h5py.File("in.h5", "a") as file:
        file["hits/energy"].attrs[key] = "GeV"
    calopipe("run", "copy.ini")
    np.testing.assert_array_equal(contents("out.h5")["hits/energy"], np.float32(energy.astype("f8") * 1000))
    with h5py.File("in.h5", "a") as file:
        file["hits/energy"].attrs["unit"] = "MeV"
    assert "two units, MeV and GeV" in calopipe("run", "copy.ini", status=1).stderr


@pytest.mark.parametrize("name", ["cell_id", "cellID0", "channel", "ID"])
def test_ids_under_another_name_are_no_full_readout(calopipe, name):
    harness.write_events("named.h5", [{name: np.arange(64)[::-1], "energy": np.arange(64)}])
    assert f'column "{name}"' in calopipe("run", "cluster.ini", "input.files=named.h5", status=2).stderr
    assert f'rename its "{name}"' in calopipe("run", "cluster.ini", "input.files=in.h5 named.h5", status=1).stderr
    calopipe("run", "copy.ini", "input.files=named.h5")


def test_clusters_are_refused_with_a_moved_geometry(calopipe):
    calopipe("run", "cluster.ini", "output.file=made.h5", "output.collections=hits clusters")
    calopipe("run", "copy.ini", "input.files=made.h5", "output.collections=hits clusters", "output.file=copy.h5")
    with h5py.File("geometry.h5", "a") as geometry, h5py.File("copy.h5") as copy:
        positions = np.array([geometry["cells"][name] for name in ("x", "y", "z", "eta", "phi")], "<f4")
        assert copy.attrs["positions_hash"] == f"{zlib.crc32(positions.tobytes()):08x}"
        geometry["cells/phi"][3] += 0.1
    job = ["copy.ini", "job.geometry=geometry.h5", "input.files=copy.h5"]
    assert "other positions" in calopipe("run", *job, "output.collections=clusters", status=1).stderr
    calopipe("run", *job, "input.collections=hits")
    with h5py.File("copy.h5", "a") as file:
        del file.attrs["positions_hash"]
    calopipe("run", *job, "output.collections=clusters")


def test_a_reference_to_another_table_is_kept_and_checked(calopipe):
    hits = np.diff(contents("in.h5")["hits/offsets"])
    replace("in.h5", "best/offsets", np.r_[0, np.cumsum(hits > 0)])
    replace("in.h5", "best/hit", hits[hits > 0].astype("i8") - 1)
    with h5py.File("in.h5", "a") as file:
        file["best/hit"].attrs["refers_to"] = "hits"
    calopipe("run", "copy.ini", "output.collections=best", "output.file=alone.h5")
    calopipe("run", "copy.ini", "output.collections=best", "input.files=alone.h5")
    calopipe("merge", "merged.h5", "out.h5")
    with h5py.File("merged.h5") as file:
        assert file["best/hit"].attrs["refers_to"] == "hits" and list(file["best/hit"]) == list(hits[hits > 0] - 1)
    with h5py.File("in.h5", "a") as file:
        file["best/hit"][0] += 1
    assert "a row of hits" in calopipe("run", "copy.ini", "output.collections=best hits", status=1).stderr


def test_other_units_types_and_extras_give_the_same_clusters(calopipe):
    calopipe("run", "cluster.ini", "output.file=clean.h5")
    replace("in.h5", "hits/energy", lambda data: data.astype("f8") / 1000, unit="GeV")
    replace("in.h5", "hits/id", as_type("i1"))
    replace("in.h5", "hits/note", ["text"] * 3)
    replace("in.h5", "hits/version", 3)
    replace("in.h5", "hits/scalars/energy", np.zeros(12))
    rows = len(contents("in.h5")["hits/id"])
    replace("in.h5", "hits/unread", np.zeros(rows), **hdf5plugin.BZip2())
    replace("in.h5", "other/thing", [1, 2])
    replace(
        "conditions.h5", "cells/noise", lambda data: data.astype(">f8") / 1000, unit=np.bytes_("GeV"), chunks=(1, 5)
    )
    replace("geometry.h5", "cells/x", lambda data: data.astype("f8") / 10, unit="cm")
    replace("geometry.h5", "neighbours/cell", as_type("i8"), compression="gzip")
    replace("geometry.h5", "samplings/name", as_type("S3"))
    with h5py.File("in.h5", "a") as file:
        file.attrs.update(calopipe_format=np.bytes_("events"), calopipe_version=np.array([1.0]))
        file.move("hits/time", "other/time")
        file["hits/time"] = h5py.SoftLink("/other/time")
    assert "/hits/scalars/energy is not read" in calopipe("run", "cluster.ini").stderr
    assert len(contents("out.h5")["clusters/energy"]) > 5
    calopipe("diff", "out.h5", "clean.h5")


def test_a_user_block_half_floats_and_bools(calopipe):
    with h5py.File("in.h5", "w", userblock_size=1024) as file:
        file.attrs.update(calopipe_format="events", calopipe_version=1)
        file.update({"events/run": [1], "events/event": [2], "hits/offsets": [0, 2], "hits/ok": [True, False]})
        file["hits/energy"] = np.array([1.5, -2], "f2")
        file.create_dataset("hits/id", data=np.array([2**63 + 5, 7], "u8").astype("i8"), compression="gzip")
    calopipe("run", "copy.ini")
    expected = {"energy": np.float32([1.5, -2]), "ok": np.uint8([1, 0]), "id": np.uint64([2**63 + 5, 7])}
    assert_same(contents("out.h5", "hits"), expected | {"offsets": np.uint64([0, 2])})


def test_many_files_are_read_in_order(calopipe):
    """More than stay open, with empty ones between, and with columns that only some have."""
    events = random_hits(60)
    for event in events[30:]:
        del event["time"]
    for i in range(40):
        first, last = 3 * (i // 2), 3 * ((i + 1) // 2)
        harness.write_events(f"part{i:02}.h5", events[first:last], event=range(first, last))
    harness.write_events("timed.h5", events[:30])
    harness.write_events("untimed.h5", events[30:], event=range(30, 60))
    calopipe("run", "cluster.ini", "input.files=part*.h5", "output.collections=cells clusters", "--batch", 8)
    calopipe(
        "run",
        "cluster.ini",
        "input.files=timed.h5 untimed.h5",
        "output.collections=cells clusters",
        "output.file=two.h5",
    )
    calopipe("diff", "out.h5", "two.h5")
    cells = harness.read_events("out.h5", "cells")
    assert [sorted(event["id"]) for event in events] == [list(event["cell"]) for event in cells]
    assert [set(event["flags"]) <= {int(i < 30)} for i, event in enumerate(cells)] == [True] * 60
    failed = calopipe("run", "copy.ini", "input.files=part*.h5", status=1)
    assert "only some of the input has the column hits.time" in failed.stderr


def test_a_file_of_no_events(calopipe):
    harness.write_events("in.h5", [])
    calopipe("run", "cluster.ini")
    found = contents("out.h5")
    assert list(found["clusters/offsets"]) == [0] and found["clusters/energy"].shape == found["events/run"].shape == (
        0,
    )


MALFORMED = [
    ("in.h5", "hits/offsets", {"change": put(2, 10**6)}, "runs backwards"),
    ("in.h5", "hits/offsets", {"change": put(-1, 10**6)}, "ends at 1000000"),
    ("in.h5", "hits/offsets", {"change": put(-1, 2**40)}, "the limit is 1073741822"),
    ("in.h5", "hits/offsets", {"change": put(0, 1)}, "starts at 1"),
    ("in.h5", "hits/offsets", {"change": put(1, -1, "i8")}, "value -1 in row 1"),
    ("in.h5", "hits/offsets", {"change": lambda data: data[1:]}, "has 12 rows; expected 13"),
    ("in.h5", "hits/offsets", {"change": None}, "there is no dataset"),
    ("in.h5", "hits/time", {"change": lambda data: data[1:]}, "rows, but /hits/offsets ends at"),
    ("in.h5", "hits/gain", {"change": put(3, 300, "i4")}, "value 300 in row 3, which is not an exact u8"),
    ("in.h5", "hits/id", {"change": put(3, 1.5, "f8")}, "value 1.5"),
    ("in.h5", "hits/id", {"change": put(3, 2.0**60, "f8")}, "not an exact u64"),
    ("in.h5", "hits/energy", {"unit": "ADC"}, 'unit "ADC", which does not convert to MeV'),
    ("in.h5", "hits/energy", {"change": as_type("S8")}, "does not hold numbers"),
    ("in.h5", "hits/energy", {"change": lambda data: np.stack([data, data], 1)}, "2 numbers in a row"),
    ("in.h5", "hits/energy", dict(hdf5plugin.BZip2()), "(307); write it with gzip"),
    ("in.h5", "events/run", {"change": None}, "there is no dataset"),
    ("in.h5", "events/run", {"change": None, "shape": (12,), "dtype": "u4"}, "never written"),
    (
        "in.h5",
        "events/run",
        {"change": None, "shape": (2**29,), "dtype": "u4", "chunks": (2**20,)},
        "512 of its 512 chunks",
    ),
    (
        "in.h5",
        "events/run",
        {"change": None, "shape": (2**40,), "dtype": "u4", "chunks": (2**20,)},
        "the limit for one file",
    ),
    ("in.h5", "events/event", {"change": lambda data: data[1:]}, "has 11 rows; expected 12"),
    ("in.h5", "events/weight", {"change": [1.0]}, "has 1 rows; expected 12"),
    ("geometry.h5", "cells/phi", {"change": np.degrees}, "is -157.5 for cell 0; expected radians"),
    ("geometry.h5", "cells/id", {"change": put(5, 9)}, "the id 9 twice"),
    (
        "geometry.h5",
        "cells/id",
        {"change": None, "shape": (2**33,), "dtype": "u8", "chunks": (2**20,)},
        "the limits are",
    ),
    ("geometry.h5", "cells/x", {"change": put(5, np.inf)}, "inf for cell 5"),
    ("geometry.h5", "cells/eta", {"change": put(5, np.nan)}, "nan for cell 5"),
    ("geometry.h5", "cells/phi", {"change": None}, "there is no dataset"),
    ("geometry.h5", "cells/volume", {"change": lambda data: data[1:]}, "has 63 rows; expected 64"),
    ("geometry.h5", "cells/sampling", {"change": put(5, 1)}, "is 1 for cell 5"),
    ("geometry.h5", "samplings/calorimeter", {"change": ["EM", "HAD"]}, "has 2 rows"),
    ("geometry.h5", "samplings/name", {"change": [1]}, "not a list of strings"),
    ("geometry.h5", "neighbours/cell", {"change": put(0, CELLS)}, "links cell 0 to cell 64"),
    (
        "geometry.h5",
        "neighbours/cell",
        {"change": None, "shape": (2**33,), "dtype": "u4", "chunks": (2**20,)},
        "the limit is",
    ),
    ("geometry.h5", "neighbours/kind", {"change": put(0, 11)}, "is 11 for the link from cell 0"),
    ("geometry.h5", "neighbours/offsets", {"change": put(3, 0)}, "runs backwards at cell 2"),
    ("geometry.h5", "neighbours/offsets", {"change": put(-1, 9999)}, "runs from 0 to 9999"),
    ("conditions.h5", "cells/noise", {"change": lambda data: data[:, 1:]}, "another geometry: it has 63 cells"),
    ("conditions.h5", "cells/noise", {"change": lambda data: data[0]}, "a row for each interval"),
    ("conditions.h5", "intervals/first_run", {"change": [5]}, "run 1 is before the first interval"),
    ("conditions.h5", "intervals/first_run", {"change": [0, 0]}, "it must ascend"),
    ("conditions.h5", "intervals/last_run", {"change": [0]}, "run 1 is in no interval"),
]


def refusal(calopipe, *arguments, job="cluster.ini", status=1):
    message = calopipe("run", job, *arguments, status=status).stderr
    assert not outputs() and "HDF5-DIAG" not in message
    return message


@pytest.mark.parametrize(
    ("path", "name", "how", "cause"), MALFORMED, ids=[f"{case[1]} {case[3]}" for case in MALFORMED]
)
def test_a_malformed_dataset_is_named_with_its_file_and_the_cause(calopipe, path, name, how, cause):
    replace(path, name, **how)
    message = refusal(calopipe)
    assert f"/{path}: " in message and "/" + name in message and cause in message


@pytest.mark.parametrize("path", ["in.h5", "geometry.h5", "conditions.h5"])
def test_a_newer_version_is_refused_by_name(calopipe, path):
    with h5py.File(path, "a") as file:
        file.attrs["calopipe_version"] = 2
    assert f"{path}: calopipe_version is 2, and this release reads up to 1" in refusal(calopipe)


@pytest.mark.parametrize("path", ["in.h5", "conditions.h5"])
def test_the_hash_of_another_geometry_is_refused(calopipe, path):
    with h5py.File(path, "a") as file:
        file.attrs["geometry_hash"] = "64-00000000"
    assert f"{path}: it is for another geometry" in refusal(calopipe)


def test_files_that_are_no_event_files(calopipe):
    Path("short.h5").write_bytes(Path("in.h5").read_bytes()[:-100])
    Path("empty.h5").touch()
    h5py.File("plain.h5", "w").close()
    os.mkfifo("pipe.h5")
    causes = {
        "short.h5": "incomplete or damaged (truncated file",
        "empty.h5": "not an HDF5 file",
        "copy.ini": "not an HDF5 file",
        "plain.h5": "no attribute calopipe_format",
        "geometry.h5": 'calopipe_format is "geometry"; expected "events"',
        "pipe.h5": "a pipe or a device",
    }
    for path, cause in causes.items():
        message = refusal(calopipe, f"input.files={path}")
        assert f"{path}: " in message and cause in message


def test_missing_and_damaged_chunks(calopipe):
    energy = contents("in.h5")["hits/energy"]
    replace("in.h5", "hits/energy", None, shape=energy.shape, dtype="f4", chunks=(50,), compression="gzip")
    with h5py.File("in.h5", "a") as file:
        file["hits/energy"][50:] = energy[50:]
    assert "/hits/energy is incomplete: 1 of its" in refusal(calopipe)
    with h5py.File("in.h5", "a") as file:
        file["hits/energy"].id.write_direct_chunk((0,), b"not what gzip writes")
    assert "the chunk of /hits/energy at row 0: its compressed data is damaged" in refusal(calopipe)


def test_the_latest_hdf5_layout_is_read_or_explained(calopipe):
    clean = contents("in.h5")
    with h5py.File("in.h5", "w", libver="latest") as file:
        file.attrs.update(calopipe_format="events", calopipe_version=1)
        for name, data in clean.items():
            file.create_dataset(name, data=data, compression="gzip")
    leaky = {"LSAN_OPTIONS": "detect_leaks=0"}  # HDF5 1.10 itself loses 64 bytes when it refuses this layout
    done = calopipe("run", "copy.ini", status=None, env=leaky)
    if done.returncode:
        assert 'libver="latest", leave that out' in done.stderr
    else:
        assert_same(contents("out.h5"), clean)


@pytest.mark.parametrize("way", ["link", "group link", "soft link to a link", "storage", "virtual"])
def test_data_in_another_file_is_refused(calopipe, way):
    shutil.copy("in.h5", "other.h5")
    energy = contents("in.h5")["hits/energy"]
    with h5py.File("in.h5", "a") as file:
        del file["hits/energy"]
        if way == "link":
            file["hits/energy"] = h5py.ExternalLink("other.h5", "/hits/energy")
        elif way == "group link":
            del file["hits"]
            file["hits"] = h5py.ExternalLink("other.h5", "/hits")
        elif way == "soft link to a link":
            file["misc/outside"] = h5py.ExternalLink("other.h5", "/hits")
            file["hits/energy"] = h5py.SoftLink("/misc/outside/energy")
        elif way == "storage":
            file.create_dataset("hits/energy", data=energy, external=[("energy.bin", 0, energy.nbytes)])
        else:
            layout = h5py.VirtualLayout(energy.shape, "f4")
            layout[:] = h5py.VirtualSource("other.h5", "/hits/energy", energy.shape)
            file.create_virtual_dataset("hits/energy", layout)
    message = refusal(calopipe)
    assert "in.h5: /hits" in message and "external" in message and "copy the data in" in message


def test_an_input_listed_twice_is_refused(calopipe):
    os.link("in.h5", "link.h5")
    assert "in.h5 twice" in refusal(calopipe, "input.files=in.h5 i*.h5", status=2)
    assert "twice, the second time as" in refusal(calopipe, "input.files=in.h5 link.h5", status=2)


@pytest.mark.parametrize("files", ["bare.h5 stated.h5", "stated.h5 bare.h5"])
def test_a_unit_that_only_some_files_state(calopipe, files):
    harness.write_events("bare.h5", [{"id": [1], "truth": [2000.0]}])
    harness.write_events("stated.h5", [{"id": [1], "truth": [2.0]}])
    replace("stated.h5", "hits/truth", unit="GeV")
    calopipe("run", "copy.ini", f"input.files={files}")
    assert list(contents("out.h5")["hits/truth"]) == [2000, 2000]
    replace("bare.h5", "events/beam", [2000.0])
    replace("stated.h5", "events/beam", [2.0], unit="GeV")
    assert (
        '/events/beam has the unit "GeV" in only some'
        in calopipe("run", "copy.ini", f"input.files={files}", status=1).stderr
    )


def test_near_misses_of_standard_names_are_not_passed_over(calopipe):
    harness.write_events("in.h5", [{"id": [1], "energy": [2], "Gain": [1]}])
    with h5py.File("in.h5", "a") as file:
        file["hits/energy"].attrs["units"] = "GeV"
    assert '/hits/Gain is not the standard column "gain"' in calopipe("run", "copy.ini", status=1).stderr
    with h5py.File("in.h5", "a") as file:
        file.move("hits/Gain", "hits/gain")
    calopipe("run", "copy.ini")
    assert list(contents("out.h5")["hits/energy"]) == [2000]


def test_files_that_a_shell_spread_over_two_overrides_get_a_warning(calopipe):
    lost = calopipe("run", "copy.ini", "input.files=a.h5", "input.files=in.h5", status=2)
    assert "input.files=a.h5 would be replaced by" in lost.stderr


def test_a_used_collection_must_be_in_every_file(calopipe):
    harness.write_events("other.h5", random_hits(2), collection="other_hits")
    assert "other.h5: there is no collection /hits" in refusal(calopipe, "input.files=in.h5 other.h5")


def test_self_links_and_repeats_are_dropped(calopipe):
    """A cell that was its own neighbour could not be a local maximum."""
    split = Path("cluster.ini").read_text().replace("[clusters]", "[grown]")
    Path("split.ini").write_text(
        split + "[clusters]\nmodule = topo_split\nenergy_cut = 100\n[moments]\nmodule = moments\n"
    )
    arguments = ["split.ini", "spectrum.enabled=false"]
    calopipe("run", *arguments, "output.file=clean.h5")
    barrel = harness.barrel()
    own = np.stack([np.arange(CELLS), np.arange(CELLS), np.zeros(CELLS, int)], axis=1)
    harness.write_geometry("geometry.h5", **barrel | {"links": np.concatenate([own, barrel["links"], barrel["links"]])})
    calopipe("run", *arguments)
    calopipe("diff", "out.h5", "clean.h5")


def test_conditions_follow_the_run_and_come_from_the_last_file(calopipe):
    hit = {"id": [9], "energy": [1000]}
    harness.write_events("in.h5", [hit] * 5, run=[1, 10, 19, 20, 2])
    harness.write_conditions("later.h5", [0, 10, 20], noise=np.repeat([[50.0], [500], [50]], CELLS, axis=1))
    calopipe("run", "cluster.ini", "job.conditions=conditions.h5 later.h5")
    assert list(np.diff(contents("out.h5")["clusters/offsets"])) == [1, 0, 0, 1, 1]


def test_a_cell_without_positive_noise_seeds_nothing(calopipe):
    harness.write_events("in.h5", [{"id": [cell], "energy": [1000]} for cell in range(5)])
    replace("conditions.h5", "cells/noise", put((0, slice(4)), [0, -1, np.nan, np.inf]))
    calopipe("run", "cluster.ini")
    assert list(np.diff(contents("out.h5")["clusters/offsets"])) == [0, 0, 0, 0, 1]


REREAD = """
[job]
geometry = geometry.h5
conditions = conditions.h5
[input]
module = hdf5_input
files = clustered.h5
[moments]
module = moments
[output]
module = hdf5_output
file = out.h5
collections = cells clusters
"""


def write_clustered(calopipe):
    harness.write_events("in.h5", [{"id": [9, 10, 40], "energy": [900, 800, 700]}], event=[7])
    calopipe("run", "cluster.ini", "output.file=clustered.h5", "output.collections=cells clusters")
    Path("reread.ini").write_text(REREAD)


def test_cells_and_clusters_from_a_file_feed_later_modules(calopipe):
    write_clustered(calopipe)
    calopipe("run", "reread.ini")
    Path("whole.ini").write_text(Path("cluster.ini").read_text() + "[moments]\nmodule = moments\n")
    calopipe("run", "whole.ini", "output.file=whole.h5", "output.collections=cells clusters", "spectrum.enabled=false")
    assert "second_r" in contents("out.h5", "clusters")
    calopipe("diff", "out.h5", "whole.h5")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("cells/cell", put(2, CELLS), "is 64 in row 2 of event 1:7; expected a geometry index below 64"),
        ("cells/cell", put(1, 9), "ascending order, each once"),
        ("cells/gain", put(1, 4), "a gain below 4"),
        ("cells/energy", put(1, np.nan), "a finite number"),
        ("clusters/seed_cell", put(0, 2**32 - 1), "a geometry index below 64"),
        ("clusters_members/cluster", put(2, 2), "a row of the main table, below 2"),
        ("clusters_members/cluster", put(0, 1), "ascending order"),
        ("clusters_members/cell", put(1, 9), "a cluster's cells in ascending order"),
    ],
)
def test_indices_from_a_file_are_checked(calopipe, name, change, cause):
    write_clustered(calopipe)
    replace("clustered.h5", name, change)
    message = refusal(calopipe, job="reread.ini")
    assert f"clustered.h5: /{name} " in message and cause in message
