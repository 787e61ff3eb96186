"""Inputs with random damage end in a result or in a short message, and never in a traceback."""

import contextlib
import os
import random

import numpy as np
import pytest
import uproot
from test_convert_edm4hep import write_simulation
from test_convert_experiments import XML
from test_convert_hits import GEANT4

from calopipe import Error
from calopipe.convert import ids, sources
from calopipe.convert.options import Reporter

ROUNDS = int(os.environ.get("CALOPIPE_FUZZ_ROUNDS", "60"))
UNITS = {"units": {"MeV": "GeV", "mm": "cm"}}
JET = '<Jet storeGateKey="J"><et>3</et><eta>0</eta><phi>2</phi><numCells>2</numCells><cells>7 8</cells></Jet></Event>'
TEXTS = {
    "Geant4": (GEANT4.format("vector<int>", "vector<double>") + "0,14;-15,120.5;2\n1,,\n", UNITS),
    "numbers": ("1.5,2,0,4\n-3,1,1,5\n", UNITS | {"map": {"x": "1", "y": "2", "layer": "3", "energy": "4"}}),
    "table": ("event,id,E,x,y,z,layer,t [ns]\n0,-70000,1,2,3,4,5,6\n1,8,1,2,3,4,5,4e9\n0,9,1,2,3,4,5,6\n", UNITS),
    "JiveXML": (XML.replace("</Event>", JET), {"jets": {"jets": "J"}}),
}


def damaged(text, generator):
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(text))
        new = generator.choice([*',;:#-" \n.0e9', "", "9" * 22, "1e99", "nan", text[start - 9 : start]])
        text = text[:start] + new + text[start + generator.randrange(4) :]
    return text


def read(path, **options):
    """The number of events, or None after a clean refusal."""
    with contextlib.suppress(Error):
        return sum(map(len, sources.iterate([path], report=Reporter(quiet=True), **options)))


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text(tmp_path, name):
    (text, options), generator, outcomes = TEXTS[name], random.Random(1), set()
    for variant in [text, *(damaged(text, generator) for _ in range(ROUNDS))]:
        (tmp_path / "in").write_text(variant)
        outcomes.add(read(tmp_path / "in", **options) is None)
    assert outcomes == {True, False}


def test_damaged_encodings():
    generator = random.Random(1)
    for _ in range(10 * ROUNDS):
        with contextlib.suppress(Error):
            fields = ids.parse_encoding(damaged("M:3,S-1:3,K-1:6,x:32:-16,y:-16", generator))
            assert all(0 < offset + abs(width) <= 64 for offset, width in fields.values())


def test_damaged_references_of_edm4hep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_simulation()
    with uproot.open("in.root") as file:
        whole = {name: branch.array().tolist() for name, branch in file["events"].items() if name[0] != "n"}
    generator, outcomes = random.Random(1), set()
    for _ in range(ROUNDS // 4):
        branches, name = dict(whole), generator.choice([name for name in whole if "_" in name or "Steps" in name])
        values = branches.pop(name)[0]
        if generator.random() < 0.8:
            branches[name] = [[*values[: generator.choice([-1, -1, -1, 9])], generator.choice([-2, 0, 2, 99])]]
        with uproot.recreate("in.root") as file:
            file.mktree("events", {name: np.array(values) for name, values in branches.items()})
        outcomes.add(read("in.root", true_showers=True))
    assert outcomes == {None, 1}
