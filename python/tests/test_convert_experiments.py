"""JiveXML, iSpy and EDM4hep files: small ones written here, and the recorded samples."""

import json
import zipfile
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

import calopipe
from calopipe.convert import formats

XML = """<?xml version="1.0"?><!DOCTYPE Event SYSTEM "event.dtd">
<Event runNumber="5" eventNumber="4294967297">
<Track count="3"><id>1</id></Track>
<TILE count="1"><energy>-0.5</energy><id>4899916394579099649</id></TILE>
<LAr count="2"><energy>0.25 2</energy><id>7 8</id></LAr>
</Event>"""
XML_HITS = [
    {"id": 7 << 32, "energy": 250},
    {"id": 8 << 32, "energy": 2000},
    {"id": 4899916394579099649, "energy": -500},
]


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def ig_event(hits):
    types = {"Event_V2": [["run", "int"], ["event", "int"]], "EBRecHits_V2": [["detid"], ["time"], ["energy"]]}
    collections = {"Event_V2": [[3, 3_000_000_000]], "EBRecHits_V2": hits, "Other_V1": [["banana", "BARE"]]}
    return json.dumps({"Types": types, "Collections": collections}).replace('"BARE"', "-nan")


def test_jivexml_plain_and_zipped(convert):
    Path("a.xml").write_text(XML)
    pack("b.zip", {"events/b.xml": XML, "README": "text"})
    convert("a.xml", "b.zip", "-o", "out.h5")
    assert calopipe.read("out.h5").tolist() == [{"run": 5, "event": 2**32 + 1, "hits": XML_HITS}] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XML[:-30], "cut short: unclosed token: line 5, column"),
        (XML.replace("7 8", "7"), "<LAr> has count=2, but 1 values of id"),
        (XML.replace("0.25", "x"), "cannot be read"),
        (XML.replace('SYSTEM "event.dtd"', '[<!ENTITY a "7"><!ENTITY b "&a;&a;">]'), "entities"),
        ("<html></html>", "without an <Event>"),
    ],
)
def test_bad_jivexml(convert, text, message):
    Path("a.xml").write_text(text)
    assert message in convert("a.xml", "-o", "out.h5", status=1)


def test_a_hit_listed_twice_counts_once(convert):
    event = ig_event([[9, 1, 0.5], [4, 2, -1], [9, 1, 0.5]])
    pack(
        "a.ig",
        {"Header": "x", "Events/Run_3/": "", "Events/Run_3/Event_1": event, "Events/Run_3/Event_2": ig_event([])},
    )
    convert("a.ig", "-o", "out.h5")
    events = calopipe.read("out.h5")
    assert events.event.tolist() == [3_000_000_000] * 2
    assert events.hits.tolist() == [[{"id": 9, "energy": 500, "time": 1}, {"id": 4, "energy": -1000, "time": 2}], []]


def test_the_ig_files_of_2010_have_tuples_and_single_quotes(convert):
    event = ig_event([[9, 1, 0.5]]).replace('["banana", -nan]', """["it's (old)", (1.5, nan, -inf)]""")
    pack(
        "a.ig", {"Events/Run_3/Event_1": event.replace('"Types"', "'Types'").replace('"Collections"', "'Collections'")}
    )
    convert("a.ig", "-o", "out.h5")
    assert calopipe.read("out.h5").hits.tolist() == [[{"id": 9, "energy": 500, "time": 1}]]


def test_damaged_archives(convert):
    name = "Events/Run_3/Event_1"
    pack("a.ig", {name: ig_event([])[:-9]})
    assert f"{name} is damaged or cut short at line 1, column" in convert("a.ig", "-o", "out.h5", status=1)
    whole = Path("a.ig").read_bytes()
    Path("a.ig").write_bytes(whole[:60] + b"\xff\xff" + whole[62:])
    assert "at byte 0, cannot be unpacked" in convert("a.ig", "-o", "out.h5", status=1)
    Path("a.ig").write_bytes(whole[:100])
    assert "ends at byte 100 and is no complete zip file" in convert("a.ig", "-o", "out.h5", status=1)


def test_archives_expand_only_so_far(convert, monkeypatch):
    pack("a.ig", {"Events/Run_3/Event_1": b" " * (48 << 20)})
    assert "over 200 times its size" in convert("a.ig", "-o", "out.h5", status=1)
    pack("a.ig", {"Events/Run_3/Event_1": ig_event([])})
    monkeypatch.setattr(formats, "MAX_MEMBER_BYTES", 100)
    assert "the limit is 100" in convert("a.ig", "-o", "out.h5", status=1)


def write_edm4hep(**collections):
    branches = {f"{name}.{key}": ak.Array(values) for name, some in collections.items() for key, values in some.items()}
    with uproot.recreate("in.root") as file:
        file.mktree("events", branches)


def edm_hits(ids, energy, **more):
    return {"cellID": ids, "energy": energy} | {f"position.{axis}": energy for axis in "xyz"} | more


def test_edm4hep_joins_collections_and_takes_true_particles(convert):
    first = {"contributions_begin": [[0, 2], [0]], "contributions_end": [[2, 3], [1]]}
    momenta = {"momentum.x": [[3.0, 1], [0]], "momentum.y": [[0.0, 1], [5]], "momentum.z": [[0.0, 1], [0]]}
    write_edm4hep(
        E=edm_hits([[1, 2], [1]], [[0.5, 1], [2]], **first),
        EContributions={"time": [[9.0, 7, 8], [6]]},
        _E_contributions={"index": [[2, 0, 1], [0]]},
        H=edm_hits([[3], []], [[4.0], []], contributions_begin=[[0], []]),
        Tracker={"cellID": [[8], [8]], "eDep": [[1.0], [1]]},
        MCParticles={"PDG": [[211, 23], [22]], "generatorStatus": [[1, 2], [1]], "mass": [[4.0, 91], [0]], **momenta},
    )
    convert("in.root", "-o", "out.h5")
    events = calopipe.read("out.h5")
    assert events.event.tolist() == [0, 1]
    assert events.hits.id.tolist() == [[1, 2, 3], [1]]
    assert events.hits.energy.tolist() == [[500, 1000, 4000], [2000]]
    assert events.hits.time.tolist() == [[8, 7, 0], [6]]
    assert events.hits.flags.tolist() == [[1, 1, 0], [1]]
    pion = {"pdg": 211, "energy": 5000, "px": 3000, "py": 0, "pz": 0, "eta": 0, "phi": 0}
    assert events.particles[0].tolist() == [pion]
    assert events.particles[1, 0].phi == np.float32(np.pi / 2)


def test_edm4hep_cells_in_two_collections(convert):
    write_edm4hep(A=edm_hits([[1, 2]], [[1.0, 2]]), Copy=edm_hits([[2]], [[2.0]]), Raw=edm_hits([[1]], [[0.1]]))
    assert "the cell 1 in both A and Raw; choose with --collections" in convert("in.root", "-o", "out.h5", status=1)
    assert "it has A, Copy, Raw" in convert("in.root", "--collections", "B", "-o", "out.h5", status=1)
    convert("in.root", "--collections", "A,Copy", "-o", "out.h5")
    assert calopipe.read("out.h5").hits.id.tolist() == [[1, 2]]


def test_the_jivexml_samples_give_the_recorded_hits(convert, shared):
    convert(*sorted(shared.glob("data/samples/*.xml")), "-o", "out.h5")
    assert ak.array_equal(calopipe.read("out.h5"), calopipe.read(shared / "data/atlas/recorded-2011.h5", stop=2))


def test_the_ispy_sample_gives_the_recorded_hits(convert, shared):
    convert(shared / "data/samples/Hto4l_0.ig", "-o", "out.h5")
    files = calopipe.read("out.h5"), calopipe.read(shared / "data/cms/recorded.h5")
    assert (len(files[0]), ak.count(files[0].hits.id)) == (18, 7304)
    for number in (862270386, 876658967):
        ours, recorded = (events[events.event == number].hits[0].tolist() for events in files)
        assert sorted(ours, key=lambda hit: hit["id"]) == sorted(recorded, key=lambda hit: hit["id"])


@pytest.mark.parametrize(
    ("name", "options", "hits", "particles"),
    [
        ("clic_gamma_barrel.root", [], 2386, 10),
        ("clic_gamma_barrel.root", ["--collections", "EB_SimCaloHits_EDM4hep"], 2567, 10),
        ("global_converter_maps.root", [], 17536, 92),
    ],
)
def test_the_edm4hep_samples_convert_and_cluster(convert, shared, program, name, options, hits, particles):
    convert(shared / "data/samples" / name, *options, "-o", "events.h5")
    convert("--geometry", shared / "data/samples" / name, "-o", "geometry.h5")
    events = calopipe.read("events.h5")
    assert (ak.count(events.hits.id), ak.count(events.particles.pdg)) == (hits, particles)
    seed = 50 if hits == 2386 else 1  # deposits are about a 36th of the digitised energies
    files = {"job.geometry": "geometry.h5", "input.files": "events.h5", "output.file": "out.h5"}
    calopipe.run("calopipe:generic.ini", files, {"grown.seed_energy": seed, "grown.grow_energy": 0}, backend="cpu")
    clustered = ak.sum(calopipe.read("out.h5").clusters.energy, axis=1) / ak.sum(events.hits.energy, axis=1)
    assert 0.6 < np.median(clustered) <= 1
