"""Tables of hits in CSV, Parquet and ROOT files, and the way back."""

import csv
import gzip
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import root_sample
import uproot

import calopipe

BIG = 2**64 - 3
CLEAN = f"run,event,id,energy [MeV]\n7,1,{BIG},1250.5\n7,1,12,-20.25\n7,{2**40},12,300\n"
EVENTS = [
    {"run": 7, "event": 1, "hits": [{"id": BIG, "energy": 1250.5}, {"id": 12, "energy": -20.25}]},
    {"run": 7, "event": 2**40, "hits": [{"id": 12, "energy": 300}]},
]
IN_GEV = CLEAN.replace("1250.5", "1.2505").replace("-20.25", "-0.02025").replace("300", "3e-1")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "grouped digits": GERMAN.replace("1250,5", "1.250,5"),
    "quoted thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "quoted decimal commas": CLEAN.replace("1250.5", '"1250,5"').replace("-20.25", '"-20,25"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Test beam, run 7; energy scan\n\nsep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n  \n"),
    "comments": "# " + CLEAN + "# end\n",
    "letter case": CLEAN.replace(HEADER, "RUN, Event ,Cell ID,ENERGY (MEV)\n"),
    "E [GeV]": IN_GEV.replace("energy [MeV]", "E [GeV]"),
    "energy_GeV": IN_GEV.replace("energy [MeV]", "energy_GeV"),
    "line of units": IN_GEV.replace("energy [MeV]", "energy\n,,,GeV"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "trailing commas": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "repeated header": HEADER + ROWS[0] + HEADER + ROWS[1] + ROWS[2],
    "rows of events mixed": HEADER + ROWS[0] + ROWS[2] + ROWS[1],
    "ids as text": CLEAN.replace(str(BIG), f"'{BIG}").replace(",12,", ",12.0,"),
    "hexadecimal ids": CLEAN.replace(str(BIG), hex(BIG)),
    "signed ids": CLEAN.replace(str(BIG), "-3"),
    "whole numbers as numpy.savetxt writes them": CLEAN.replace(",12,", f",{12:.18e},").replace("7,1,", "7.0e0,1,"),
    "blanks, and many other columns": CLEAN.replace("\n", ",a,b,c,d,f\n").replace(",", " "),
    "a comment that lists the columns": "# run,event,id,energy\n" + CLEAN,
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it(convert, name):
    Path("hits.csv").write_bytes(SAVED[name].encode())
    convert("hits.csv", "-o", "out.h5")
    assert calopipe.read("out.h5").tolist() == EVENTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(" [MeV]", ""), '"energy" has no unit; add an option such as --unit MeV'),
        (CLEAN.replace("MeV", "meV"), 'the unit "meV"'),
        (CLEAN.replace("MeV", "ns"), 'the unit "ns"'),
        (CLEAN.replace(",id,", ",pad,"), 'no column "id"; it has run, event, pad, energy [MeV]'),
        ("id,energy [MeV]\n1,2\n", 'no column "event"'),
        ("run,event,id,E [GeV],edep [MeV]\n", 'both "E [GeV]" and "edep [MeV]"'),
        (CLEAN.replace(str(BIG), "1.84467E+19"), 'hits.csv:2: "id" has "1.84467E+19"; expected a whole number'),
        (CLEAN.replace(str(BIG), f"{2**60}.0"), "a spreadsheet rounds"),
        (CLEAN.replace(str(BIG), str(2**64)), "expected 0 to 18446744073709551615"),
        (CLEAN.replace("-20.25", "n/a"), 'hits.csv:3: "energy [MeV]" has "n/a"; expected a number'),
        (CLEAN.replace("-20.25", ""), 'hits.csv:3: "energy [MeV]" is empty'),
        (CLEAN.replace("-20.25", "-20,25"), "hits.csv:3: the row has 5 values, and the header 4"),
        (CLEAN[:-8], "hits.csv:4: the row has 2 values"),
        (GERMAN.replace("-20,25", "-20.25"), 'hits.csv:3: "energy [MeV]" has "-20.25"; expected a number with'),
        ("run;event;id;E [MeV]\n1;1;1;1.250\n", '"1.250", which may have decimals or thousands; add --decimal'),
        (CLEAN + ROWS[1], "event 7:1 has the cell 12 twice, and its rows lie apart"),
        (HEADER[:-1] + ',note\n1,1,1,1,"a\n1,1,2,1,b\n', "hits.csv:2: unexpected end of data"),
        ("", "is empty"),
        ("\ufeff", "is empty"),
        (CLEAN.replace(",12,", ",1.2e3,"), '"id" has "1.2e3"; expected a whole number with all its digits'),
        (CLEAN.replace("7,1,", "7,-1,"), '"event" has -1; expected 0 to'),
        (CLEAN + "# " + IN_GEV.replace("MeV", "GeV"), "hits.csv:5: this header differs from the first"),
        (CLEAN + IN_GEV.replace("MeV", "GeV"), "hits.csv:5: this header differs from the first"),
        (CLEAN[4:].replace("\n7,", "\n") + CLEAN, "hits.csv:2: this row of numbers is above the header, in line 5"),
    ],
)
def test_an_ambiguous_or_wrong_table_names_the_cause(convert, text, message):
    Path("hits.csv").write_text(text)
    assert message in convert("hits.csv", "-o", "out.h5", status=1)


def test_options_settle_what_a_table_leaves_open(convert):
    Path("hits.csv").write_text("spill;pad;q;note\n1;5;1.250;x\n")
    options = ["--map", "event=spill,id=pad", "--map", "energy=q", "--unit", "GeV", "--decimal"]
    for mark, energy in ((".", 1250), (",", 1250000)):
        assert "left out: note" in convert("hits.csv", *options, mark, "-o", "out.h5")
        assert calopipe.read("out.h5").tolist() == [{"run": 0, "event": 1, "hits": [{"id": 5, "energy": energy}]}]


def test_a_unit_option_may_not_contradict_a_heading(convert):
    Path("hits.csv").write_text(CLEAN)
    assert "two units, MeV and GeV" in convert("hits.csv", "--unit", "energy=GeV", "-o", "out.h5", status=1)


def test_a_unit_option_stands_for_a_remark(convert):
    Path("hits.csv").write_text(IN_GEV.replace("[MeV]", "(calibrated)"))
    assert 'the unit "calibrated"' in convert("hits.csv", "--unit", "GeV", "-o", "out.h5", status=1)
    convert("hits.csv", "--unit", "energy=GeV", "-o", "out.h5")
    assert calopipe.read("out.h5").tolist() == EVENTS


def test_further_columns_keep_their_units_and_are_never_rounded(convert):
    Path("hits.csv").write_text(f"event,id,E [MeV],true [GeV],plane,track\n1,5,2,0.5,3,{BIG}\n")
    convert("hits.csv", "--map", "truth=true,sampling=plane", "-o", "out.csv")
    assert Path("out.csv").read_text() == "run,event,id,energy [MeV],truth [MeV],sampling\n0,1,5,2,500,3\n"
    assert f'hits.csv:2: "track" has {BIG}, but' in convert("hits.csv", "--map", "track=track", "-o", "a.h5", status=1)


def test_what_is_passed_over_is_told(convert):
    Path("hits.csv").write_text(CLEAN + "#7,3,1,5\n")
    assert "rows that start with # are left out" in convert("hits.csv", "-o", "out.h5")
    Path("all.csv").write_text(CLEAN.replace("\n7", "\n#7"))
    assert "every row starts with #" in convert("all.csv", "-o", "new.h5", status=1)


def test_an_option_without_effect_is_refused(convert):
    Path("hits.csv").write_text(CLEAN)
    convert("hits.csv", "-o", "out.h5")
    errors = convert("hits.csv", "--collections", "ECAL", "-o", "new.h5", status=2)
    assert "--collections has no effect on CSV files" in errors
    assert "--unit has no effect on calopipe's own" in convert("out.h5", "--unit", "GeV", "-o", "out.csv", status=2)
    assert "writes a flat tree" in convert("out.h5", "-o", "out.edm4hep.root", status=2)


def test_a_long_table_in_any_order(convert):
    rows = np.random.default_rng(1).permutation(40_000)
    Path("hits.csv").write_text(HEADER + "".join(f"1,{row % 7},{row},{row}\n" for row in rows))
    convert("hits.csv", "-o", "out.h5")
    events = calopipe.read("out.h5")
    assert events.event.tolist() == list(dict.fromkeys(rows % 7))
    assert [event.hits.id.tolist() for event in events] == [rows[rows % 7 == n].tolist() for n in events.event]


def test_gzip_whole_and_cut_short(convert):
    packed = gzip.compress(CLEAN.encode())
    Path("hits.csv.gz").write_bytes(packed)
    convert("hits.csv.gz", "-o", "out.h5")
    assert calopipe.read("out.h5").tolist() == EVENTS
    Path("hits.csv.gz").write_bytes(packed[:-12])
    assert f"cut short at byte {len(packed) - 12}" in convert("hits.csv.gz", "-o", "new.h5", status=1)


@pytest.mark.parametrize("ending", ["csv", "parquet", "root"])
def test_ids_and_energies_survive_every_format(convert, ending):
    random = np.random.default_rng(2)
    hits = {"id": random.integers(2**63, 2**64 - 1, 500, np.uint64), "energy": random.normal(0, 1e4, 500)}
    calopipe.write_events("in.h5", run=3, event=[BIG, 5], hits=hits | {"offsets": [0, 200, 500], "time": np.ones(500)})
    convert("in.h5", "-o", f"table.{ending}")
    convert(f"table.{ending}", "-o", "out.h5")
    assert calopipe.read("out.h5").tolist() == calopipe.read("in.h5").tolist()


@pytest.mark.parametrize("ending", ["csv", "parquet", "root"])
def test_a_file_of_no_events(convert, ending):
    Path("hits.csv").write_text(HEADER)
    convert("hits.csv", "-o", "in.h5")
    convert("in.h5", "-o", f"table.{ending}")
    convert(f"table.{ending}", "-o", "out.h5")
    assert len(calopipe.read("out.h5").hits.energy) == 0


@pytest.mark.parametrize(("ending", "kind"), [("parquet", "Parquet"), ("root", "ROOT"), ("h5", "HDF5")])
def test_a_truncated_file_gives_its_length(convert, ending, kind):
    Path("hits.csv").write_text(CLEAN)
    convert("hits.csv", "-o", f"in.{ending}")
    Path(f"in.{ending}").write_bytes(Path(f"in.{ending}").read_bytes()[:600])
    assert f"ends at byte 600 and is no complete {kind} file" in convert(f"in.{ending}", "-o", "out.csv", status=1)


@pytest.mark.parametrize("ids", [[str(BIG), "12", "12"], np.array([-3, 12, 12])])
def test_flat_parquet(convert, ids):
    columns = {"Run": [7] * 3, "Event": [1, 1, 2**40], "id": ids, "E [GeV]": [1.2505, -0.02025, 0.3]}
    pq.write_table(pa.table(columns), "hits.parquet", row_group_size=1)
    convert("hits.parquet", "-o", "out.h5")
    assert calopipe.read("out.h5").tolist() == EVENTS


@pytest.mark.parametrize(
    ("ids", "message"), [([2.0**60, 1], "no exact integer"), ([1, None], "lacks a value in row 1")]
)
def test_parquet_with_spoilt_ids(convert, ids, message):
    pq.write_table(pa.table({"event": [1, 1], "id": ids, "energy [MeV]": [1, 2]}), "hits.parquet")
    assert message in convert("hits.parquet", "-o", "out.h5", status=1)


def test_parquet_with_text_and_booleans(convert):
    def write(energies):
        columns = {"event": [1, 1], "id": [1, 2], "energy [MeV]": energies, "flags": [True, False]}
        pq.write_table(pa.table(columns), "hits.parquet")

    write(["1,250", "2,5"])
    convert("hits.parquet", "-o", "out.h5")
    assert calopipe.read("out.h5").hits[["energy", "flags"]].tolist() == [
        [{"energy": 1.25, "flags": 1}, {"energy": 2.5, "flags": 0}]
    ]
    write(["1,250", "2,500"])
    assert "decimals or thousands" in convert("hits.parquet", "-o", "out.h5", status=1)
    Path("hits.gz").write_bytes(gzip.compress(Path("hits.parquet").read_bytes()))
    assert "is compressed; unpack it first" in convert("hits.gz", "-o", "out.h5", status=1)


def write_tree(path, branches, kind="mktree"):
    with uproot.recreate(path) as file:
        getattr(file, kind)("beam", branches)


LISTS = {
    "run": np.array([7, 7]),
    "trigger": np.array([1, 2**40]),
    "pad": ak.unflatten(np.array([BIG, 12, 12], np.uint64), [2, 1]),
    "q": ak.Array([[1.2505, -0.02025], [0.3]]),
}
FLAT = {name: np.asarray(ak.ravel(ak.broadcast_arrays(values, LISTS["q"])[0])) for name, values in LISTS.items()}
MAP = ["--map", "event=trigger", "--map", "id=pad", "--map", "energy=q [GeV]"]


@pytest.mark.parametrize("kind", ["mktree", "mkrntuple"])
@pytest.mark.parametrize("branches", [LISTS, FLAT])
def test_a_tree_with_a_column_map(convert, branches, kind):
    write_tree("beam.root", branches, kind)
    convert("beam.root", *MAP, "-o", "out.h5")
    assert calopipe.read("out.h5").tolist() == EVENTS


def test_a_missing_branch_or_tree_lists_those_that_exist(convert):
    write_tree("beam.root", FLAT)
    errors = convert("beam.root", "--map", "id=pads", "-o", "out.h5", status=1)
    assert 'no branch "pads" (did you mean "pad"?); it has run, trigger, pad, q' in errors
    assert 'no tree "hits"; it has beam' in convert("beam.root", "--tree", "hits", "-o", "out.h5", status=1)


def test_the_energy_of_the_beam_is_not_that_of_the_hits(convert):
    write_tree("beam.root", {"energy": np.array([120.0, 120]), "hit_id": LISTS["pad"], "hit_e": LISTS["q"]})
    assert "its energy must be a list" in convert("beam.root", "--unit", "GeV", "-o", "out.h5", status=1)
    convert("beam.root", "--map", "energy=hit_e [GeV]", "--map", "beam=energy [GeV]", "-o", "out.h5")
    events = calopipe.read("out.h5")
    assert (events.hits.tolist(), events.beam.tolist()) == ([event["hits"] for event in EVENTS], [120_000] * 2)


def test_objects_of_one_class_and_lists_of_leaves(convert):
    Path("beam.root").write_bytes(root_sample.DATA)
    options = ["beam.root", "--unit", "GeV", "-o", "out.h5", "--tree"]
    assert "it has ecal.n, ecal.id[2], ecal.energy[2], hcal.n," in convert(*options, "objects", status=1)
    convert(*options, "objects", "--map", "id=ecal.id,energy=ecal.energy")
    assert calopipe.read("out.h5").hits.tolist() == [[{"id": 1, "energy": 500}, {"id": 2, "energy": 1000}]]
    convert(*options, "leaves")
    assert calopipe.read("out.h5").tolist() == [{"run": 0, "event": 4, "hits": [{"id": BIG, "energy": 2500}]}]


def test_lists_of_different_lengths(convert):
    write_tree("beam.root", LISTS | {"q": ak.Array([[1.0], [2.0, 3.0]])})
    assert "different lengths" in convert("beam.root", *MAP, "-o", "out.h5", status=1)


def test_clusters_reach_root_parquet_and_csv(convert):
    links = {"offsets": [0, 0, 0], "cell": [], "kind": []}
    calopipe.write_geometry("g.h5", {"id": [5, BIG], "x": [1, 2], "y": [0, 0], "z": [0, 0]}, ["a"], links)
    clusters = {"offsets": [0, 0, 2], "energy": [9, 8], "seed_cell": [1, 0], "=1+1": [[1, 2], [3, 4]]}
    members = {"offsets": [0, 0, 2], "cluster": [0, 1], "cell": [1, 0], "weight": [1, 0.5]}
    calopipe.write_events("c.h5", geometry="g.h5", clusters=clusters, clusters_members=members)
    for ending in ("root", "parquet", "csv"):
        convert("c.h5", "--cell-ids", "g.h5", "-o", f"c.{ending}")
    with uproot.open("c.root") as file:
        assert file.classname_of("events") == "TTree"
        assert file["events"]["clusters_members_id"].array().tolist() == [[], [BIG, 5]]
        assert file["events"]["clusters__1_1"].array().tolist() == [[], [[1, 2], [3, 4]]]
    nested = pq.read_table("c.parquet")["clusters"].to_pylist()
    assert [[[row["id"] for row in one["members"]] for one in event] for event in nested] == [[], [[BIG], [5]]]
    header, first, _ = csv.reader(Path("c.csv").read_text().splitlines())
    expected = {"event": "1", "cluster": "0", "energy [MeV]": "9", "'=1+1_1": "2", "seed_id": str(BIG)}
    assert expected.items() <= dict(zip(header, first, strict=True)).items()


def test_inputs_and_older_outputs_are_safe(convert):
    Path("hits.csv").write_text(CLEAN)
    Path("timed.csv").write_text("run,event,id,energy [MeV],time [ns]\n1,1,1,1,1\n")
    Path("out.h5").write_text("older")
    assert "one of the inputs" in convert("hits.csv", "-o", "./hits.csv", status=2)
    assert "listed twice" in convert("hits.csv", "hits.csv", "-o", "out.h5", status=2)
    assert "differ in having hits/time" in convert("hits.csv", "timed.csv", "-o", "out.h5", "--force", status=1)
    assert "absent.csv: No such file" in convert("absent.csv", "-o", "out.h5", status=1)
    assert Path("out.h5").read_text() == "older"


def test_a_plugins_columns_keep_their_types(convert):
    calopipe.write_events("in.h5", mine={"offsets": [0, 1], "size": [1]})
    with h5py.File("in.h5", "a") as file:
        file["mine/flags"], file["mine/energy"], file["mine/half"] = [70_000], [0.1], np.ones(1, np.float16)
    convert("in.h5", "-o", "out.root")
    with uproot.open("out.root") as file:
        found = file["events"].arrays(["mine_flags", "mine_energy", "mine_half"]).tolist()
    assert found == [{"mine_flags": [70_000], "mine_energy": [0.1], "mine_half": [1]}]
