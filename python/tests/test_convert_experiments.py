"""JiveXML and iSpy files: small ones written here, and the recorded samples."""

import json
import zipfile
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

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


def test_the_clusters_and_jets_of_jivexml(convert):
    stored = """<Cluster count="2" storeGateKey="Topo"><et>2 0.5</et><eta>0 1</eta><phi>1 -1</phi>
    <numCells>3 1</numCells><cells multiple="2">8 99 7 4899916394579099649</cells></Cluster>
    <Jet count="1" storeGateKey="Kt"><et>3</et><eta>0</eta><phi>2</phi></Jet></Event>"""
    Path("a.xml").write_text(XML.replace("</Event>", stored))
    Path("b.xml").write_text(XML)
    errors = convert("b.xml", "a.xml", "--clusters", "Topo", "--jets", "jets=Kt", "-o", "out.h5")
    assert "Topo lacks the members whose cells are not among the hits" in errors
    events = calopipe.read("out.h5")
    assert events.Topo.members.hit.tolist() == [[], [[0, 1], [2]]]
    assert events.Topo.energy[1].tolist() == pytest.approx([2000, 500 * np.cosh(1)])
    assert events.jets.tolist() == [[], [{"energy": 3000, "et": 3000, "eta": 0, "phi": 2, "members": []}]]
    assert 'no collection of jets "Topo"; it has Kt' in convert("a.xml", "--jets", "Topo", "-o", "new.h5", status=1)


def test_a_display_file_without_calorimeters_is_refused(convert):
    Path("a.xml").write_text('<Event runNumber="1" eventNumber="2"/>')
    assert "no event has a list of calorimeter hits" in convert("a.xml", "-o", "out.h5", status=1)


def test_the_clusters_and_jets_of_the_samples(convert, shared):
    convert(shared / "data/samples/Hto4l_0.ig", "--clusters", "SuperClusters", "--jets", "PFJets", "-o", "cms.h5")
    event = calopipe.read("cms.h5")[0]
    cluster = event.SuperClusters[0]
    assert (cluster.energy, cluster.eta, cluster.x) == pytest.approx((22103, 0.315507, 602.157), rel=1e-5)
    raw = ak.sum(event.hits.energy[cluster.members.hit] * cluster.members.weight)
    assert raw == pytest.approx(21994.2, rel=1e-4)  # the file's rawEnergy
    assert (len(event.PFJets), event.PFJets[0].et) == (11, pytest.approx(41760.4))
    convert(*shared.glob("data/samples/1A_04*.xml"), "--jets", "jets=AntiKt4TopoEMJets", "-o", "atlas.h5")
    assert calopipe.read("atlas.h5").jets.et[0, :2].tolist() == pytest.approx([137628, 69242.3])
