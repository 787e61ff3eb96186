"""--geometry with each way to get the links, and --noise."""

import itertools
from pathlib import Path

import h5py
import numpy as np
import pytest

import calopipe
from calopipe.detector import KINDS

SIDES = ["phi-", "phi+", "eta-", "eta+"]


def write_table(path, header, rows):
    Path(path).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def link_arrays(geometry):
    start = np.repeat(np.arange(len(geometry.cells["id"])), np.diff(geometry.neighbours["offsets"]))
    return start, geometry.neighbours["cell"].astype(np.int64), geometry.neighbours["kind"]


@pytest.fixture
def links(convert):
    """links(header, rows, *options) makes g.h5 and gives {id: {neighbour's id: kind}}."""

    def derive(header, rows, *options):
        write_table("cells.csv", header, rows)
        convert("--geometry", "cells.csv", *options, "-o", "g.h5")
        geometry = calopipe.read_geometry("g.h5")
        ids = geometry.cells["id"].tolist()
        found = {cell: {} for cell in ids}
        for a, b, kind in zip(*link_arrays(geometry), strict=True):
            found[ids[a]][ids[b]] = KINDS[kind]
        return found

    return derive


def grid(layers=3):
    """(id, layer, column, row); the id's decimal digits are these three."""
    return [(100 * k + 10 * i + j, k, i, j) for k, i, j in itertools.product(range(layers), range(5), range(5))]


def around(cell):
    steps = {-10: "phi-", 10: "phi+", -1: "eta-", 1: "eta+"} | dict.fromkeys([-11, -9, 9, 11], "corner")
    return {cell + step: kind for step, kind in steps.items()}


@pytest.mark.parametrize("layer_heading", ["layer", "ignored"])
@pytest.mark.parametrize("first_z", [-5, 100])
def test_a_planar_grid_with_dead_gaps(links, layer_heading, first_z):
    rows = [(cell, k, i - 2, 3 * (j - 2), first_z + 5 * k, 0.9, 2.9, 1) for cell, k, i, j in grid()]
    found = links(f"id,{layer_heading},x,y,z,dx,dy,dz", rows, "--unit", "cm")
    assert found[122] == around(122) | {22: "layer-in", 222: "layer-out"}
    assert found[0] == {1: "eta+", 10: "phi+", 11: "corner", 100: "layer-out"}
    cells = calopipe.read_geometry("g.h5").cells
    assert (cells["eta"][62], cells["volume"][62]) == (np.inf, pytest.approx(9 * 29 * 10))


def test_layers_along_x(links):
    rows = [(cell, k, 50 * k, 10 * i, 10 * j, 10, 10, 10) for cell, k, i, j in grid()]
    assert links("id,layer,x,y,z,dx,dy,dz", rows, "--unit", "mm")[122] == around(122) | {
        22: "layer-in",
        222: "layer-out",
    }


def test_two_end_caps_stay_apart(links):
    rows = [
        (cell, k % 2, 10 * i, 10 * j, (2000 + 50 * (k % 2)) * (-1) ** (k // 2), 10, 10) for cell, k, i, j in grid(4)
    ]
    found = links("id,layer,x,y,z,dx,dy", rows, "--unit", "mm")
    assert found[22] == around(22) | {122: "layer-out"}
    assert found[222] == around(222) | {322: "layer-out"}


def test_the_phi_seam_and_changes_of_granularity(links):
    fine = [(i, "EM1", "EM", 0.05, 22.5 + 45 * i, 1000, 0.1, 45) for i in range(8)]
    coarse = [(10 + i, "EM1", "EM", 0.2, 45 + 90 * i, 1000, 0.2, 90) for i in range(4)]
    behind = [(20 + i, "HAD", "HAD", 0.15, 90 + 180 * i, 2000, 0.3, 180) for i in range(2)]
    found = links("id,sampling,calorimeter,eta,phi [deg],r [mm],deta,dphi [deg]", fine + coarse + behind)
    assert found[0] == {7: "phi-", 1: "phi+", 10: "eta+", 13: "corner", 20: "calo-out"}
    assert found[10] == {13: "phi-", 11: "phi+", 0: "eta-", 1: "eta-", 7: "corner", 2: "corner", 20: "calo-out"}
    assert [cell for cell, kind in found[21].items() if kind == "calo-in"] == [4, 5, 6, 7, 12, 13]
    assert calopipe.read_geometry("g.h5").samplings == {"name": ["EM1", "HAD"], "calorimeter": ["EM", "HAD"]}


def test_samplings_side_by_side(links):
    rows = [(cell, "left" if i < 2 else "right", 10 * i, 10 * j, 500, 10, 10) for cell, _, i, j in grid(1)]
    assert links("id,sampling,x,y,z,dx,dy", rows, "--unit", "mm")[22] == around(22)


def test_a_given_distance(links):
    rows = [(cell, k, 10 * i, 10 * j, 1000 + 14.5 * k) for cell, k, i, j in grid()]
    found = links("id,layer,x,y,z", rows, "--unit", "mm", "--distance", "1.5cm")
    assert found[122] == around(122) | {22: "layer-in", 222: "layer-out"}


@pytest.mark.parametrize("layer_heading", ["layer", "ignored"])
def test_the_spacing_decides_for_a_turned_grid(links, layer_heading):
    rows = [(cell, k, 9.95 * i - j, i + 9.95 * j, 1000 + 80 * k) for cell, k, i, j in grid()]
    layers = {k + cell: kind for cell in [22, *around(22)] for k, kind in ((0, "layer-in"), (200, "layer-out"))}
    assert links(f"id,{layer_heading},x,y,z", rows, "--unit", "mm")[122] == around(122) | layers


def test_grids_give_their_widths(links):
    expected = around(122) | {22: "layer-in", 222: "layer-out"}
    oblong = [(cell, 5 * i, 90 * j, 100 * k) for cell, k, i, j in grid()]
    assert links("id,x,y,z", oblong, "--unit", "mm")[122] == expected
    projective = [(cell, k, 72 * i, 0.6 * j, 1 + k) for cell, k, i, j in grid()]
    found = links("id,layer,phi,eta,r", projective, "--unit", "m,deg")
    assert (found[122], found[104][144], found[104][103]) == (expected, "phi-", "eta-")


def test_a_row_across_the_beam_axis_is_no_grid_in_eta_and_phi(links):
    found = links("id,x,y,z", [(i, 10 * i - 25, 0, 100) for i in range(6)], "--unit", "mm")
    assert [sorted(found[cell]) for cell in range(6)] == [[1], [0, 2], [1, 3], [2, 4], [3, 5], [4]]


@pytest.mark.parametrize(
    ("dx", "dy", "message"),
    [(5, 5, "layer0 do not touch"), (5, 10, "not touch along x"), (1, 1, "do not touch"), (100, 100, "touch over 12")],
)
def test_wrong_widths_are_refused(convert, dx, dy, message):
    write_table("c.csv", "id,layer,x,y,z,dx,dy", [(n, k, 10 * i, 10 * j, 99 * k, dx, dy) for n, k, i, j in grid(2)])
    assert message in convert("--geometry", "c.csv", "--unit", "mm", "-o", "g.h5", status=1)


@pytest.mark.parametrize("encoding", [None, "layer:4,eta:8,phi:8", "layer:4,tower:8,sector:8"])
@pytest.mark.parametrize("shape", ["barrel", "end-cap", "twisted barrel"])
def test_a_pointing_tower_is_linked_through_its_layers(links, shape, encoding):
    rows = []
    for k, ring, sector in itertools.product(range(3), range(24), range(6)):
        phi = 0.04 * sector + 0.003 * ring * (shape == "twisted barrel")  # so that it is no grid
        r, z = 1500 + 200 * k, (1500 + 200 * k) * np.sinh(0.6 + 0.02 * ring)
        r, z = (r * (0.4 + 0.02 * ring), r) if shape == "end-cap" else (r, z)
        rows.append((k | ring << 4 | sector << 12, k, r * np.cos(phi), r * np.sin(phi), z))
    found = links("id,layer,x,y,z", rows, "--unit", "mm", *(["--encoding", encoding] if encoding else []))
    for cell, k, *_ in rows:
        assert k == 2 or found[cell][cell + 1] == "layer-out"
        assert cell >> 4 & 255 == 23 or cell + 16 in found[cell]


@pytest.mark.parametrize("of_hits", [False, True])
@pytest.mark.parametrize("numbering", ["doubled", "doubled in x", "axial", "offset"])
def test_a_hexagon_has_six_neighbours(links, numbering, of_hits):
    rows = []
    for column, row in itertools.product(range(9), range(9)):
        up = 2 * row + column % 2
        numbers = {"doubled": (column, up), "doubled in x": (up, column), "axial": (column, row - column // 2 + 4)}
        x, y = numbers.get(numbering, (column, row))
        rows.append((x | y << 8, 30 * column, 10 * 3**0.5 * up, 3800, 1))
    header = "id,x,y,z," + ("event" if of_hits else "other")
    found = links(header, rows, "--unit", "mm", "--encoding", "x:8,y:8")
    for cell, x, y, *_ in rows:
        assert set(found[cell]) == {other for other, u, v, *_ in rows if 0 < np.hypot(u - x, v - y) < 35}


@pytest.mark.parametrize("position", ["r [mm],theta [deg]", "r [mm],z [mm]"])
def test_cells_in_theta(links, convert, position):
    rows = []
    for cell, k, i, j in grid():
        r, theta = 2000 + 100 * k, 80 - 10 * j
        rows.append((cell, k, 5 * i, r, theta if "theta" in position else r / np.tan(np.radians(theta)), 5, 100, 10))
    header = f"id,layer,phi [deg],{position},dphi [deg],dr [mm],dtheta [deg]"
    assert links(header, rows)[123] == around(123) | {23: "layer-in", 223: "layer-out"}
    write_table("cells.csv", header.replace("dtheta", "size"), rows)
    assert "add deta, dtheta or dz" in convert("--geometry", "cells.csv", "-o", "g.h5", status=1)


def test_cells_of_unequal_sizes_need_more_than_their_spacing(links, convert):
    rows = [(i | j << 8, 9.95 * i - 1.3**j, i + 9.95 * 1.3**j, 900) for i in range(9) for j in range(14)]
    write_table("cells.csv", "id,x,y,z", rows)
    assert "different sizes" in convert("--geometry", "cells.csv", "--unit", "mm", "-o", "g.h5", status=1)
    found = links("id,x,y,z", rows, "--unit", "mm", "--encoding", "iX:8,row:8,z:4")
    assert {len(found[4 | j << 8]) for j in range(1, 13)} == {8}


def test_the_fields_of_an_encoding(links):
    def cell(layer, x, y):
        return layer | (x % 2**16) << 32 | (y % 2**16) << 48

    rows = [(cell(k, i - 2, j - 2), 10 * i, 30 * j, 1000 + 80 * k) for _, k, i, j in grid(2)]
    found = links("id,x,y,z", rows, "--unit", "mm", "--encoding", "layer:4,x:32:-16,y:-16")[cell(0, 0, 0)]
    sides = [cell(0, -1, 0), cell(0, 1, 0), cell(0, 0, -1), cell(0, 0, 1)]
    assert [found[side] for side in sides] == SIDES
    assert (found[cell(0, -1, 1)], found[cell(1, 0, 0)]) == ("corner", "layer-out")
    assert cell(0, 2, 0) not in found
    assert calopipe.read_geometry("g.h5").samplings["name"] == ["layer0", "layer1"]


ROW = [(1, "a", 0, 0, 100), (2, "a", 10, 0, 100), (3, "=b", 0, 0, 200)]
HEADER = "id,sampling,x [mm],y [mm],z [mm]"


def test_an_experiments_own_links(links, convert):
    write_table("n.csv", "id,neighbor,kind", [(1, 2, "Corner"), (2, 1, 4), (1, 3, 10), (1, 1, 0), (1, 2, 4)])
    assert links(HEADER, ROW, "--neighbours", "n.csv") == {1: {2: "corner", 3: "calo-out"}, 2: {1: "corner"}, 3: {}}
    write_table("n.csv", "id,neighbour", [(1, 2), (1, 3)])
    expected = {1: {2: "phi+", 3: "layer-out"}, 2: {1: "phi-"}, 3: {1: "layer-in"}}
    assert links(HEADER, ROW, "--neighbours", "n.csv") == expected
    write_table("n.csv", "id,neighbour", [(1, 9)])
    assert "the cell id 9" in convert("--geometry", "g.h5", "--neighbours", "n.csv", "-o", "new.h5", status=1)


def test_a_map_names_a_column_of_the_geometry(convert):
    write_table("cells.csv", HEADER.replace("sampling", "plane"), ROW)
    assert "expected one of id," in convert("--geometry", "cells.csv", "--map", "layer=plane", "-o", "g.h5", status=2)


def test_new_links_keep_the_samplings(convert):
    cells = {"id": [1, 2], "sampling": [2, 2], "x": [0, 10], "y": [0, 0], "z": [9, 9]}
    calopipe.write_geometry("old.h5", cells, ["a", "b", "7"], {"offsets": [0, 0, 0], "cell": [], "kind": []})
    convert("--geometry", "old.h5", "--distance", "10mm", "-o", "g.h5")
    geometry = calopipe.read_geometry("g.h5")
    assert (geometry.samplings["name"], geometry.neighbours["cell"].tolist()) == (["a", "b", "7"], [1, 0])
    assert "converts to a table of cells" in convert("g.h5", "-o", "g.root", status=1)


def test_a_name_is_the_same_in_any_encoding_of_its_accents(links):
    links(HEADER, [(1, "R\u00fcck 1", 0, 0, 100), (2, "Ru\u0308ck\u00a01", 10, 0, 100)])
    assert calopipe.read_geometry("g.h5").samplings["name"] == ["R\u00fcck 1"]


def test_names_stay_text_in_a_table_of_cells(links, convert):
    links(HEADER, ROW)
    convert("g.h5", "-o", "back.csv")
    assert '"\'=b"' in Path("back.csv").read_text()
    convert("--geometry", "back.csv", "-o", "again.h5")
    assert calopipe.read_geometry("again.h5").samplings["name"] == ["a", "=b"]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("id,x,y,z", [(1, 0, 0, 1)], '"x" has no unit'),
        ("id,x [mm],y [mm]", [(1, 0, 0)], 'no column "z"'),
        ("id,r [m],phi,eta", [(1, 1, 90, 0)], "if it is in degrees, add --unit deg"),
        (HEADER, [*ROW, (1, "a", 5, 0, 100)], "the cell 1 is listed twice, with x = 0.0 and 5.0"),
        (HEADER, [(1, "a", "nan", 0, 0)], "the cell 1 has x = nan"),
        (HEADER, [(i, i, 0, 0, i) for i in range(257)], "257 samplings"),
        (HEADER, [*ROW, (4, "A", 5, 0, 100)], 'both "a" and "A"'),
        (HEADER, [], "no cells"),
        (HEADER, [(i, i, 0, 0, 0) for i in range(2)], "2 cells, such as 0, have the position (0, 0, 0)"),
        (HEADER, [(i, "a", 0, 0, 7) for i in range(5)], "have the position (0, 0, 7)"),
        ("id,r [m],phi [rad],eta,dphi", [(1, 1, 1, 0, 11.25)], "dphi = 11.25 rad; if it is in degrees"),
        ("id,r [m],phi [deg],eta,dphi", [(1, 1, 90, 0, 5.625)], '"dphi" has no unit'),
        ("id,z [mm],phi [rad],eta", [(1, 1, 1, -2)], "from its z and eta, which need the same sign"),
        ("id,z [mm],phi [rad],eta", [(1, 1, 0, 0)], "the cell 1 has r = inf"),
    ],
)
def test_a_bad_table_of_cells(convert, header, rows, message):
    write_table("cells.csv", header, rows)
    assert message in convert("--geometry", "cells.csv", "-o", "g.h5", status=1)


@pytest.fixture
def noise(links, convert):
    """noise(*sources) gives the tables of the conditions for the three cells of ROW."""
    links(HEADER, ROW)

    def make(*sources):
        convert("--geometry", "g.h5", "--noise", *sources, "-o", "c.h5")
        with h5py.File("c.h5") as file:
            assert file.attrs["geometry_hash"] == calopipe.read_geometry("g.h5").hash
            return {name: table[0].tolist() for name, table in file["cells"].items()}

    return make


def test_noise_from_numbers_and_tables(noise, convert):
    assert noise("5", "a=0.25 GeV") == {"noise": [250, 250, 5]}
    write_table("n.csv", "layer,sigma [keV]", [("a", 500), ("=b", 1000)])
    assert noise("n.csv") == {"noise": [0.5, 0.5, 1]}
    write_table("n.csv", "id,gain,noise [MeV]", [(3, 0, 7), (3, 2, 70)])
    assert noise("2MeV", "n.csv") == {"noise": [[2] * 4, [2] * 4, [7, 7, 70, 7]]}
    write_table("later.csv", "id,noise [MeV]", [(3, 9)])
    assert noise("2MeV", "n.csv", "later.csv") == {"noise": [2, 2, 9]}
    write_table("n.csv", "id,width [MeV]", [(3, 9)])
    assert 'no column "noise"' in convert("g.h5", "--noise", "n.csv", "-o", "x.h5", status=1)
    assert "too large" in convert("g.h5", "--noise", "1e99", "-o", "x.h5", status=1)
    assert "1 cells have no noise, such as 3, in =b" in convert("g.h5", "--noise", "a=1", "-o", "x.h5", status=1)
    assert "it has a, =b, CALO" in convert("g.h5", "--noise", "c=1", "-o", "x.h5", status=1)
    assert "number with a unit" in convert("g.h5", "--noise", "4,5", "-o", "x.h5", status=2)


def test_noise_from_pedestal_events(noise):
    energy = np.random.default_rng(3).normal([1e6, 0, -5], [2, 30, 400], (30_000, 3)).astype(np.float32)
    calopipe.write_events("pedestals.h5", hits={"energy": energy})
    found = noise("pedestals.h5")
    assert found["noise"] == pytest.approx(energy.std(0, np.float64, ddof=1), rel=1e-6)
    assert found["pedestal"] == pytest.approx(energy.mean(0, np.float64), rel=1e-6)


@pytest.mark.parametrize("suppression", ["rows left out", "zeros", "zeros for negative energies"])
def test_zero_suppressed_pedestals_are_refused(noise, convert, suppression):
    energy = np.random.default_rng(3).normal(0, 10, (2000, 3))
    kept = energy > 0 if "negative" in suppression else np.abs(energy) > 20
    rows = {"offsets": np.r_[0, np.cumsum(kept.sum(1))], "id": 1 + np.nonzero(kept)[1], "energy": energy[kept]}
    calopipe.write_events("p.h5", hits={"energy": energy * kept} if "zeros" in suppression else rows)
    assert "zero suppression" in convert("g.h5", "--noise", "5", "p.h5", "-o", "x.h5", status=1)


def test_pedestals_may_be_coarse_and_come_in_a_file_for_each_part(noise):
    energy = 7.3 * np.random.default_rng(3).normal(0, 0.6, (2000, 3)).round()
    calopipe.write_events("a.h5", hits={"id": [[1, 2]] * 2000, "energy": energy[:, :2]})
    calopipe.write_events("b.h5", hits={"id": [[3]] * 2000, "energy": energy[:, 2:]})
    assert noise("a.h5", "b.h5")["noise"] == pytest.approx(energy.std(0, ddof=1), rel=1e-6)


@pytest.mark.usefixtures("noise")
def test_pedestals_of_another_geometry_are_refused(convert):
    calopipe.write_events("pedestals.h5", hits={"energy": np.eye(3)}, geometry="g.h5")
    write_table("other.csv", HEADER, ROW[::-1])
    convert("--geometry", "other.csv", "-o", "other.h5")
    assert "another geometry" in convert("other.h5", "--noise", "pedestals.h5", "-o", "x.h5", status=1)


def test_noise_by_the_number_of_a_layer(links, convert):
    links(HEADER, [(1, 0, 0, 0, 100), (2, 1, 0, 0, 200)])
    write_table("n.csv", "layer,noise [MeV]", [(0.0, 3), ("01", 4)])
    assert "noise of 3 to 4 MeV" in convert("g.h5", "--noise", "n.csv", "-o", "c.h5")


def test_ispy_gives_cms_cells_axes_and_links(convert, shared):
    convert("--geometry", shared / "data/samples/Hto4l_0.ig", "-o", "g.h5")
    ours, cms = calopipe.read_geometry("g.h5"), calopipe.read_geometry(shared / "data/cms/geometry.h5")
    index = cms.index(ours.cells["id"])
    assert ours.samplings == cms.samplings
    for name, tolerance in {"sampling": 0, "x": 0.02, "z": 0.02, "axis_y": 1e-4, "axis_z": 1e-4}.items():
        np.testing.assert_allclose(ours.cells[name], cms.cells[name][index], rtol=0, atol=tolerance)
    (a, b, kind), true = link_arrays(ours), np.stack(link_arrays(cms), axis=1)
    seen = true[np.isin(true[:, :2], index).all(1)]
    assert sorted(np.stack([index[a], index[b], kind], axis=1).tolist()) == sorted(seen.tolist())
