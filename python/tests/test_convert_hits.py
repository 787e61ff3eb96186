"""What a table of hits means: positions, ids, event numbers, times and angles, and the files of other programs."""

import shutil
import subprocess
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import calopipe
from calopipe.convert import columns, csv_table

GEANT4 = """#class tools::wcsv::ntuple
#title Deposits by cell
#separator 44
#vector_separator 59
#column int eventID
#column {0} cellID
#column {1} Edep
"""


def write_csv(header, rows, path="hits.csv"):
    Path(path).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


@pytest.fixture
def events(convert):
    """events(*arguments) converts, and reads the result."""

    def run(*arguments):
        convert(*arguments, "-o", "out.h5")
        return calopipe.read("out.h5")

    return run


def test_a_table_with_positions_needs_no_ids(events):
    write_csv("event,x [cm],y [cm],z [m],layer,E [GeV],noise [MeV]", [(4, -1, 2, 3, -7, 0.5, 9)])
    hit = {"x": -10, "y": 20, "z": 3000, "layer": -7, "energy": 500, "noise": 9}
    assert events("hits.csv").tolist() == [{"run": 0, "event": 4, "hits": [hit]}]
    with h5py.File("out.h5") as file:
        assert (file["hits/x"].dtype, file["hits/x"].attrs["unit"], file["hits/layer"].dtype) == ("f4", "mm", "i4")


def test_the_tables_of_clue(convert, events):
    Path("bare.csv").write_text("-2.5,3.75,1.00,0.50\n3,1,0.00,1\n")
    Path("named.csv").write_text("x,y,layer,weight\n" + Path("bare.csv").read_text())
    shutil.copy("bare.csv", "second.csv")
    hits = [
        {"x": -25, "y": 37.5, "z": 0, "layer": 1, "energy": 500},
        {"x": 30, "y": 10, "z": 0, "layer": 0, "energy": 1000},
    ]
    assert "has no header" in convert("bare.csv", "--unit", "cm,GeV", "-o", "out.h5", status=1)
    found = events("bare.csv", "second.csv", "--unit", "cm,GeV", "--map", "x=1,y=2,layer=3,energy=4")
    assert (found.event.tolist(), found.hits.tolist()) == ([0, 1], [hits] * 2)
    assert events("named.csv", "--unit", "cm,GeV").hits.tolist() == [hits]


def test_a_column_that_is_left_over_may_be_z_or_the_event(convert, events):
    write_csv("x [mm],y [mm],E [MeV],depth", [(1, 2, 3, 4)])
    assert "--map z= if" in convert("hits.csv", "-o", "out.h5", status=1)
    assert "--map event= if" in convert("hits.csv", "--map", "z=", "-o", "out.h5", status=1)
    assert events("hits.csv", "--map", "z=,event=").hits.tolist() == [[{"x": 1, "y": 2, "z": 0, "energy": 3}]]


def test_hits_with_ids_keep_what_is_plainly_a_position(events):
    for layer, kept in (2, {"layer": 2}), ("front", {}):
        write_csv("event,id,E [MeV],x,y,z,layer", [(1, 5, 9, 1, 2, 3, layer)])
        assert events("hits.csv").hits.tolist() == [[{"id": 5, "energy": 9}]]
        assert events("hits.csv", "--unit", "mm").hits.tolist() == [
            [{"id": 5, "energy": 9, "x": 1, "y": 2, "z": 3} | kept]
        ]


def test_the_position_of_the_beam_leaves_full_readout_as_it_is(events):
    pq.write_table(pa.table({"x": [0.5], "y": [1.5], "E [MeV]": [[1, 2]]}), "beam.parquet")
    assert events("beam.parquet", "--map", "id=").hits.tolist() == [[{"energy": 1}, {"energy": 2}]]


def test_a_further_column_needs_its_unit_in_every_file(convert):
    write_csv("event,id,E [MeV],truth [GeV]", [(1, 5, 9, 1)], "a.csv")
    write_csv("event,id,E [MeV],truth", [(2, 5, 9, 1)], "b.csv")
    errors = convert("a.csv", "b.csv", "--map", "truth=truth", "-o", "out.h5", status=1)
    assert "b.csv has hits/truth without a unit, and a.csv has it in MeV" in errors


def write_numbers(numbers):
    write_csv("event,id,E [MeV]", [(number, row, 1) for row, number in enumerate(numbers)])


@pytest.mark.parametrize(
    "numbers",
    [[0, 0, 1, 0, 1, 1], [0, 1, 0, 1], [1, 2, 3] * 30, [0, 0, 1, 1, 2, 2, 0, 0], np.repeat([3, 1, 2, 2, 5, 1, 3], 20)],
)
def test_event_numbers_that_start_again(convert, events, monkeypatch, numbers):
    monkeypatch.setattr(csv_table, "BATCH_ROWS", 20)
    write_numbers(numbers)
    assert "the event numbers start again" in convert("hits.csv", "-o", "out.h5", status=1)
    split = events("hits.csv", "--repeated-events", "split")
    assert ak.num(split.hits).tolist() == ak.run_lengths(np.array(numbers)).tolist()
    assert events("hits.csv", "--repeated-events", "join").event.tolist() == list(dict.fromkeys(numbers))


@pytest.mark.parametrize("sizes", [[20, 20], [10] * 5, [200, 5, 5], [2] * 50])
def test_shuffled_rows_are_no_restart(events, sizes):
    for seed in range(5):
        write_numbers(np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)), sizes)))
        assert sorted(ak.num(events("hits.csv").hits).tolist()) == sorted(sizes)


def test_times_on_a_running_clock(convert, events):
    write_csv("event,id,E [MeV],t [ns]", [(1, 1, 9, 4200000040.5), (1, 2, 9, 4200000010.5), (1, 3, 9, 0)])
    assert "would be rounded to 4200000000.0" in convert("hits.csv", "-o", "out.h5", status=1)
    found = events("hits.csv", "--times", "relative")
    assert (found.hits.time.tolist(), found.time_origin.tolist()) == ([[30, 0, 0]], [4200000010.5])
    assert events("hits.csv", "--times", "round").hits.time.tolist() == [[4.2e9, 4.2e9, 0]]
    write_csv("event,id,E [MeV],t [ns]", [(1, 1, 9, 1_700_000_000_000_000_010)])
    assert "even for 64 bits" in convert("hits.csv", "--times", "relative", "-o", "new.h5", status=1)


def test_a_late_hit_is_no_running_clock(events):
    write_csv("event,id,E [MeV],t [ns]", [(1, 1, 9, 4200000040.5), (1, 2, 9, 1.5)])
    assert events("hits.csv").hits.time.tolist() == [[4.2e9, 1.5]]


def test_signed_ids_of_32_bits_are_the_same_in_every_format(events):
    ids, expected = [-2080374783, -1, 5], [[2214592513, 2**32 - 1, 5]]
    write_csv("event,id,E [MeV]", [(1, number, 9) for number in ids])
    pq.write_table(pa.table({"event": [1] * 3, "id": ids, "E [MeV]": [9] * 3}), "hits.parquet")
    with uproot.recreate("hits.root") as file:
        file.mktree("t", {"event": np.ones(3, "i4"), "id": np.array(ids, "i4"), "E_MeV": np.ones(3)})
    for name in "hits.csv", "hits.parquet", "hits.root":
        assert events(name).hits.id.tolist() == expected
        assert events(name, "--id-bits", "64").hits.id.tolist() == [[number % 2**64 for number in ids]]


def test_signed_ids_whose_width_shows_late(convert, events, monkeypatch):
    write_csv("event,id,E [MeV]", [(1, -2080374783, 9), (1, 2**40, 9)])
    assert events("hits.csv").hits.id.tolist() == [[2**64 - 2080374783, 2**40]]
    monkeypatch.setattr(csv_table, "BATCH_ROWS", 1)
    assert "of 32 or of 64 bits" in convert("hits.csv", "-o", "new.h5", status=1)


@pytest.mark.parametrize(
    ("phi", "xy", "is_rad"),
    [
        (np.arange(6), False, False),
        (np.arange(16) * np.pi / 8, False, True),
        ([0.1, 0.2], True, True),
        ([1, 2], True, False),
    ],
)
def test_an_angle_without_a_unit_must_show_that_it_is_in_rad(convert, phi, xy, is_rad):
    true = np.array(phi) if is_rad else np.radians(phi)
    place = [1000 * np.cos(true), 1000 * np.sin(true)] if xy else [[1000] * len(phi)]
    header = f"id,phi,z [mm],{'x [mm],y [mm]' if xy else 'r [mm]'}"
    write_csv(header, zip(range(len(phi)), phi, [0] * len(phi), *place, strict=True), "cells.csv")
    arguments = ["--geometry", "cells.csv", "--distance", "1mm", "-o", "g.h5"]
    if not is_rad:
        assert '"phi" has no unit' in convert(*arguments, status=1)
    convert(*arguments, *["--unit", "deg"] * (not is_rad))
    assert calopipe.read_geometry("g.h5").cells["y"] == pytest.approx(1000 * np.sin(true), abs=1e-3)


def test_the_csv_files_of_geant4(convert, events):
    flat = GEANT4.format("int", "double")
    Path("flat.csv").write_text(flat + "0,14,120.5\n0,15,2\n" + flat + "2,14,78\n")
    Path("lists.csv").write_text(GEANT4.format("vector<int>", "double[]") + "0,14;15,120.5;2\n1,,\n2,14,78\n")
    hits = [[{"id": 14, "energy": 120.5}, {"id": 15, "energy": 2}], [], [{"id": 14, "energy": 78}]]
    assert events("flat.csv", "--unit", "MeV").hits.tolist() == hits[::2]
    assert events("lists.csv", "--unit", "MeV").hits.tolist() == hits
    Path("flat.csv").write_text(flat + "0,14,1\n" + flat.replace("Edep", "Length") + "2,14,78\n")
    assert "flat.csv:15: this header differs" in convert("flat.csv", "--unit", "MeV", "-o", "new.h5", status=1)


def test_a_tree_that_counts_its_entries_in_a_double_as_geant4s_do(events, monkeypatch):
    with uproot.recreate("hits.root") as file:
        file.mktree("t", {"event": np.array([1, 2]), "id": np.array([5, 6]), "E_MeV": np.ones(2)})
    monkeypatch.setattr(uproot.TTree, "num_entries", property(lambda tree: float(tree.member("fEntries"))))
    assert events("hits.root").hits.id.tolist() == [[5], [6]]


def test_arrays_by_layer_are_read_row_by_row(events):
    energy = np.arange(12.0).reshape(2, 2, 3)
    with uproot.recreate("fixed.root") as file:
        file.mktree("beam", {"energy": energy})
    with uproot.recreate("lists.root") as file:
        file.mkrntuple("beam", {"energy": ak.Array(energy.tolist())})
    pq.write_table(pa.table({"energy": energy.tolist()}), "lists.parquet")
    with h5py.File("fixed.h5", "w") as file:
        file["energy"] = energy
    for name in "fixed.root", "lists.root", "lists.parquet", "fixed.h5":
        assert events(name, "--map", "id=", "--unit", "MeV").hits.energy.tolist() == energy.reshape(2, 6).tolist()


def test_the_hdf5_files_of_other_programs(convert, events):
    with h5py.File("showers.h5", "w") as file:
        file["incident"], file["calo/showers"], file["offsets"] = [[1.0], [2.0]], [[0.0, 4], [5, 7]], [0, 2, 4]
        file["calo/showers"].attrs["units"] = "GeV"
    found = events("showers.h5", "--map", "id=,energy=/calo/showers,beam=incident [GeV]")
    assert (found.hits.energy.tolist(), found.beam.tolist()) == ([[0, 4000], [5000, 7000]], [1000, 2000])
    assert "it has showers, incident, offsets; name the right" in convert("showers.h5", "-o", "new.h5", status=1)
    assert "/offsets 3; leave" in convert("showers.h5", "--map", "id=offsets,energy=showers", "-o", "new.h5", status=1)
    with h5py.File("records.h5", "w") as file:
        file["table"] = np.array([(3, 7, 0.5), (3, 8, 1)], [("event", ">i4"), ("id", "u8"), ("edep", "f4")])
    with h5py.File("lists.h5", "w") as file:
        for name, kind, values in ("id", "u8", [7, 8]), ("edep", "f4", [0.5, 1]):
            file.create_dataset(name, (1,), h5py.vlen_dtype(kind))[0] = values
    with h5py.File("unwritten.h5", "w") as file:
        file.create_dataset("energy", (2, 3), "f4")
    assert "never written" in convert("unwritten.h5", "--map", "id=", "--unit", "MeV", "-o", "new.h5", status=1)
    for name in "records.h5", "lists.h5":
        assert events(name, "--unit", "MeV").hits.tolist() == [[{"id": 7, "energy": 0.5}, {"id": 8, "energy": 1}]]


def test_a_message_fits_on_a_screen(convert):
    write_csv(",".join(["event", *(f"trigger_{number}" for number in range(900)), "rechit_rawid"]), [])
    errors = convert("hits.csv", "-o", "out.h5", status=1)
    assert "rechit_rawid" in errors
    assert "and 878 more; name the right one with --map id=NAME" in errors
    write_csv("event,id,E [MeV]", [(1, 1, "x" * 50_000)])
    assert len(convert("hits.csv", "-o", "out.h5", status=1)) < 1300


def test_c_reads_the_same_headings():
    compiler = shutil.which("cc") or pytest.skip("there is no C compiler")
    macros = ["-DHEADING(column,word)=column word", "-DPREFIX(word)="]
    definitions = Path(columns.__file__).with_name("headings.def")
    words = (
        subprocess.check_output([compiler, "-E", "-P", "-xc", *macros, definitions], text=True).replace('"', "").split()
    )
    assert set(zip(words[::2], words[1::2], strict=True)) == columns._HEADINGS >= {("energy", "edep")}
