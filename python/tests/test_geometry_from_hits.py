"""A geometry made from event files links two cells in the same way, whichever other cells were hit."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import calopipe
from calopipe.convert import edm4hep

ENCODING = "layer:4,module:4,x:8:-8,y:-8"
ROWS = np.array(list(itertools.product(range(4), range(2), range(-4, 4), range(-4, 4))))
LAYER, MODULE, X, Y = ROWS.T
IDS = LAYER | MODULE << 4 | X % 256 << 8 | Y % 256 << 16
PLANES = {"id": IDS, "x": 10.0 * X + 80 * MODULE, "y": 10.0 * Y, "z": 1000.0 + 12 * LAYER}
SECTOR = X + 4 + 8 * MODULE
TOWERS = {
    "id": LAYER | SECTOR << 4 | (Y + 4) << 8,
    "r": 1500 + 100 * LAYER,
    "phi": SECTOR * np.pi / 8,
    "eta": 1 + Y / 10,
}
# Each detector, the options that link it, and how many neighbours an inner cell has
CASES = {
    "modules": (PLANES, ["--encoding", ENCODING], 26),
    "towers": (TOWERS, ["--encoding", "layer:4,phi:4,eta:4"], 26),
    "cubes": (PLANES | {"dx": 10, "dy": 10, "dz": 12}, [], 10),
    "numbered layers": (PLANES | {"layer": LAYER, "dx": 10, "dy": 10}, [], 10),
    "layers along x": (
        PLANES | {"x": PLANES["z"], "z": PLANES["x"], "layer": LAYER, "dx": 1, "dy": 10, "dz": 10},
        [],
        10,
    ),
    "misaligned layers": (PLANES | {"z": PLANES["z"] + X / 5, "layer": LAYER, "dx": 10, "dy": 10}, [], 10),
    "angular widths": (TOWERS | {"layer": LAYER, "deta": 0.1, "dphi": np.pi / 8}, [], 10),
    "distance": (PLANES | {"layer": LAYER}, ["--distance", "15mm"], 10),
}


def stored_links():
    geometry = calopipe.read_geometry("g.h5")
    ids, links = geometry.cells["id"], geometry.neighbours
    assert (ids[1:] > ids[:-1]).all()
    starts = np.repeat(ids, np.diff(links["offsets"]))
    return ids, set(zip(starts.tolist(), ids[links["cell"]].tolist(), links["kind"].tolist(), strict=True))


def among(links, ids):
    ids = set(ids.tolist())
    return {link for link in links if link[0] in ids and link[1] in ids}


@pytest.fixture
def make(convert):
    """make(cells, rows, *options) makes g.h5 from a table of hits in these rows."""

    def run(cells, rows, *options, status=0):
        table = zip(*(np.broadcast_to(values, len(IDS))[rows].tolist() for values in cells.values()), strict=True)
        lines = [",".join(["event", *cells]), *(",".join(map(str, (1, *row))) for row in table)]
        Path("h.csv").write_text("\n".join(lines))
        return convert("--geometry", "h.csv", "--unit", "mm,rad", *options, "-o", "g.h5", status=status)

    return run


@pytest.mark.parametrize("case", CASES)
def test_links_do_not_depend_on_the_other_hits(make, case):
    cells, options, neighbours = CASES[case]
    random = np.random.default_rng(2)
    make(cells, random.permutation(len(IDS)), *options)
    whole = stored_links()[1]
    inner = cells["id"][(LAYER == 1) & (MODULE == 1) & (X == 0) & (Y == 0)]
    edge = cells["id"][(LAYER == 1) & (MODULE == 0) & (X == 3) & (Y == 0)]
    assert sum(link[0] == inner for link in whole) == neighbours
    assert sum(link[0] == edge and link[2] <= 4 for link in whole) == 8
    for rows in (*(random.permutation(len(IDS))[:count] for count in (40, 120, 300)), np.flatnonzero(LAYER != 1)):
        make(cells, rows, *options)
        ids, found = stored_links()
        assert found == among(whole, ids)


def test_the_first_and_the_last_cell_of_a_ring_are_neighbours(make):
    for sectors, linked in (([0, 15], True), ([0, 14], False), ([1, 15], False)):
        make(TOWERS, np.isin(SECTOR, sectors) & (LAYER == 0) & (Y == 0), *CASES["towers"][1])
        assert len(stored_links()[1]) == 2 * linked


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (PLANES, [], "no widths, and no encoding"),
        (PLANES, ["--encoding", "layer:4,module:4,wafer:8,pad:8"], "no two fields"),
        (PLANES | {"id": IDS & ~0xFF00 | 2 * X % 256 << 8}, ["--encoding", ENCODING], "steps of"),
        (PLANES | {"x": PLANES["x"] + 40 * LAYER}, ["--encoding", ENCODING], "numbered differently"),
        (PLANES | {"y": 30 * Y}, ["--encoding", ENCODING], "module's edge"),
        (PLANES | {"dx": 10, "dy": 10, "dz": 1}, [], "neither touch nor have numbers"),
        (TOWERS | {"deta": 0.1, "dphi": np.pi / 8}, [], "add a column `layer`"),
    ],
)
def test_links_that_need_the_spacing_are_refused(make, cells, options, message):
    errors = make(cells, slice(None), *options, status=1)
    assert message in errors
    assert "calopipe run calopipe:clue.ini" in errors


def test_full_readout_shows_all_cells(make):
    make(PLANES | {"layer": LAYER}, np.tile(np.arange(len(IDS)), 2))
    geometry = calopipe.read_geometry("g.h5")
    assert geometry.cells["id"].tolist() == IDS.tolist()
    assert np.diff(geometry.neighbours["offsets"]).max() == 10


def test_an_id_at_several_positions_is_refused(convert, shared, monkeypatch):
    def read_twice(table, read=edm4hep.read_cells):
        for cells in read(table):
            yield from (cells, cells | {"x": cells["x"] + 1})

    monkeypatch.setattr(edm4hep, "read_cells", read_twice)
    path = shared / "data/samples/toy-edm4hep-ttree.root"
    assert "is listed twice, with x" in convert("--geometry", path, "-o", "g.h5", status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["global_converter_maps.root"],
        ["pions-sim.edm4hep.root"],
        ["toy-edm4hep-ttree.root"],
        ["global_converter_maps.root", "--distance", "32mm"],
        ["clic_gamma_barrel.root", "--distance", "12mm"],
    ],
)
def test_a_part_of_a_sample_has_the_links_of_the_whole(convert, shared, monkeypatch, arguments):
    def read_some(table, read=edm4hep.read_cells):
        for cells in read(table):
            yield {name: values[len(values) // 2 :][: len(values) // share] for name, values in cells.items()}

    command = ["--geometry", shared / "data/samples" / arguments[0], *arguments[1:], "-o", "g.h5"]
    convert(*command)
    whole = stored_links()[1]
    monkeypatch.setattr(edm4hep, "read_cells", read_some)
    for share in (3, 20):  # noqa: B007
        convert(*command)
        ids, found = stored_links()
        assert found
        assert found == among(whole, ids)


@pytest.mark.parametrize("case", CASES)
def test_such_a_geometry_is_no_whole_detector_the_second_time(make, convert, case):
    cells, options, _ = CASES[case]
    make(cells, np.random.default_rng(3).permutation(len(IDS))[:120], *options)
    first = stored_links()[1]
    Path("g.h5").rename("first.h5")
    convert("first.h5", "-o", "cells.csv")
    convert("--geometry", "first.h5", *options * (case == "distance"), "-o", "g.h5")
    assert stored_links()[1] == first
    convert("--geometry", "cells.csv", *options, "-o", "g.h5")
    assert stored_links()[1] == first


def test_nor_are_its_links_taken_from_the_spacing(make, convert):
    make(PLANES, slice(None), "--distance", "15mm")
    assert "calopipe:clue.ini" in convert("--geometry", "g.h5", "-o", "again.h5", status=1)


@pytest.mark.parametrize("sample", ["pions-sim.edm4hep.root", "Hto4l_0.ig"])
def test_a_samples_geometry_keeps_its_links_the_second_time(convert, shared, sample):
    convert("--geometry", shared / "data/samples" / sample, "-o", "g.h5")
    first = stored_links()[1]
    Path("g.h5").rename("first.h5")
    convert("--geometry", "first.h5", "-o", "g.h5")
    assert stored_links()[1] == first


@pytest.mark.usefixtures("program")
def test_an_electron_in_forty_layers_is_one_cluster(convert, shared):
    sample = shared / "data/samples/global_converter_maps.root", "--collections", "ECalBarrelCollection"
    convert("--geometry", *sample, "-o", "geometry.h5")
    convert(*sample, "-o", "events.h5")
    files = "job.geometry=geometry.h5", "input.files=events.h5", "output.file=out.h5"
    calopipe.run("calopipe:generic.ini", *files, "input.sampling_fraction=0.0279", backend="cpu")
    clusters = calopipe.read("out.h5").clusters[0]
    near = np.hypot(clusters.x - 1261, np.hypot(clusters.y + 1015, clusters.z - 684)) < 100
    assert clusters.energy[near & (clusters.energy > 1000)].tolist() == pytest.approx([32078], abs=1)
