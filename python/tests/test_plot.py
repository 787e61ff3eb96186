"""calopipe-plot. The tests look into the figure that the command saves."""

import numpy as np
import pytest

import calopipe
from calopipe.plot import canvas, command

HISTOGRAMS = """
[job]
geometry = calopipe:demo-geometry.h5
conditions = calopipe:demo-conditions.h5
[input]
module = simulate
events = 3
jets = 2
[cells]
module = unpack
[clusters]
module = topo_grow
[spectrum]
module = histogram
collection = clusters
x = eta
x_range = -3 3
[map]
module = histogram
collection = clusters
x = eta
x_range = -3 3
y = phi
y_range = -4 4
[output]
module = hdf5_output
file = scan.h5
collections = clusters
"""


@pytest.fixture
def draw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    figures, save = [], canvas.save
    monkeypatch.setattr(canvas, "save", lambda figure, *rest: figures.append(figure) or save(figure, *rest))

    def call(*arguments):
        assert command.main([*arguments, "-o", "picture.png", "--dpi", "30"]) == 0
        assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
        return figures[-1].axes

    return call


@pytest.fixture
def planar(draw):
    """Two layers of 3 by 3 cells around the beam axis, and three events: two clusters, none, and one."""
    z, y, x = np.indices((2, 3, 3)).reshape(3, -1)
    cells = {"id": 100 + np.arange(18), "sampling": z, "x": 10.0 * x - 10, "y": 10.0 * y - 10, "z": 50.0 + z}
    links = {"offsets": [0] * 5 + [3] * 14, "cell": [3, 5, 13], "kind": [0, 1, 6]}
    calopipe.write_geometry("g.h5", cells, ["$front", r"$\back$"], links)
    calopipe.write_events(
        "a.h5",
        event=[7, 8, 9],
        geometry="g.h5",
        clusters={"offsets": [0, 2, 2, 3], "energy": [900.0, 100, 5], "eta": [np.inf, 2, 2]},
        clusters_members={"offsets": [0, 3, 3, 4], "cluster": [0, 0, 1, 0], "cell": [4, 13, 0, 8], "weight": [1.0] * 4},
        hits={"offsets": [0, 3, 3, 4], "id": [104, 113, 100, 108], "energy": [450.0, 450, 100, 5]},
    )


def centres(collection):
    return sorted(tuple(path.vertices[:4].mean(axis=0).round(3)) for path in collection.get_paths())


@pytest.mark.usefixtures("planar")
def test_an_event_shows_each_cell_in_its_clusters_colour(draw):
    whole, _, front, back = draw("a.h5", "--geometry", "g.h5")
    assert centres(whole.collections[0]) == [(-10, -10), (0, 0), (0, 0)]
    assert len(np.unique(whole.collections[0].get_facecolors(), axis=0)) == 2
    assert [len(centres(axes.collections[1])) for axes in (front, back)] == [2, 1]
    assert centres(draw("a.h5", "--geometry", "g.h5", "--only", "0:9")[0].collections[0]) == [(10, 10)]
    assert centres(draw("a.h5", "--geometry", "g.h5", "--collection", "hits", "--event", "2")[0].collections[0]) == [
        (10, 10)
    ]


@pytest.mark.usefixtures("planar")
@pytest.mark.parametrize("collection", ["clusters", "hits"])
def test_an_empty_event(draw, collection):
    assert not centres(draw("a.h5", "--geometry", "g.h5", "--collection", collection, "--event", "1")[0].collections[0])


@pytest.mark.usefixtures("planar")
def test_a_geometry_shows_the_neighbours_of_a_cell(draw):
    _, front, back = draw("--geometry", "g.h5", "--cell-id", "104")
    assert centres(front.collections[1]) == [(-10, 0), (10, 0)]
    assert centres(back.collections[1]) == [(0, 0)]


@pytest.mark.usefixtures("planar")
def test_spectra_count_every_finite_value(draw):
    energy, eta, rows = (axes.patches[0].get_data() for axes in draw("a.h5"))
    assert (energy.values.sum(), energy.edges[0], energy.edges[-1]) == (3, 5, 900)
    assert eta.values.sum() == 2
    assert rows.values.tolist() == [1, 1, 1]


@pytest.mark.usefixtures("planar")
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.h5 --geometry g.h5 --event 3", 1, "has 3 events"),
        ("a.h5 --geometry g.h5 --only 1:7", 1, "no event 1:7"),
        ("a.h5 --geometry g.h5 --cluster 2", 1, "has 2 clusters"),
        ("a.h5 --geometry other.h5", 1, "another geometry"),
        ("a.h5 --event 0", 2, "needs --geometry"),
        ("a.h5 --spectra enrgy", 1, 'did you mean "energy"'),
        ("a.h5 --histograms", 1, "no histograms"),
        ("a.h5 --resolution", 1, 'no collection "particles"'),
        ("a.h5 --geometry g.h5 --event 0,1", 2, "need a page"),
        ("a.h5 --spectra -o picture.html", 2, "shows events"),
        ("a.h5 --geometry g.h5 --beside grown -o picture.html", 1, 'no collection "grown"'),
        ("a.h5 -o picture.bmp", 2, ".png"),
        ("a.h5 --resolution --json picture.png", 2, "the name of two outputs"),
        ("a.h5 --resolution --json picture.json -o absent/a.png", 1, "the folder absent does not exist"),
        ("--geometry g.h5 --cell 104", 1, "--cell-id"),
        ("--geometry g.h5 --cell-id 5", 1, "not in the geometry"),
        ("--geometry g.h5 --cell 4 --view eta-phi", 1, "beam axis"),
        ("", 2, "name an event file"),
    ],
)
def test_mistakes_are_named(capsys, tmp_path, arguments, status, message):
    cell = {"id": [1], "x": [1.0], "y": [0.0], "z": [0.0]}
    calopipe.write_geometry("other.h5", cell, ["A"], {"offsets": [0, 0], "cell": [], "kind": []})
    assert command.main(["-o", "picture.png", *arguments.split()]) == status
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*picture*"))


@pytest.mark.parametrize(
    ("option", "message"),
    [("--dpi=1", "from 10 to 1000"), ("--only=5", "RUN:EVENT"), ("--point=a=1,2", "a point's number")],
)
def test_a_wrong_value_says_what_is_expected(capsys, option, message):
    with pytest.raises(SystemExit, match="2"):
        command.main(["a.h5", "-o", "picture.png", option])
    assert message in capsys.readouterr().err.partition("; expected")[2]


@pytest.mark.usefixtures("program")
def test_a_close_up_is_whole_across_the_phi_seam(draw):
    calopipe.run("calopipe:gun.ini", "input.phi=3.1415", "input.eta=0.5", "input.gun_energy=50 GeV", events=1)
    close_ups = draw("gun.h5", "--geometry", "calopipe:demo-geometry.h5")[2:]
    phi = np.array(centres(close_ups[1].collections[1]))[:, 1]
    assert close_ups[1].get_title() == "EMB2"
    assert np.ptp(phi) < 0.7
    assert 0.3 < (np.abs(phi) > np.pi).mean() < 0.7


@pytest.mark.usefixtures("program")
def test_a_scan_has_a_curve_for_each_point(draw, tmp_path):
    (tmp_path / "job.ini").write_text(HISTOGRAMS)
    calopipe.run("job.ini", scan={"clusters.seed_threshold": [4, 5]})
    rows = [point.rows["clusters"] for point in calopipe.read_points("scan.h5")]
    [spectrum] = draw("scan.h5", "--histograms", "spectrum")
    assert [line.get_data().values.sum() for line in spectrum.patches] == rows
    assert [axes.collections[0].get_array().sum() for axes in draw("scan.h5", "--histograms", "map")[:2]] == rows
    energy, _ = draw("scan.h5", "--spectra", "energy", "--point", "clusters.seed_threshold=5")
    assert [line.get_data().values.sum() for line in energy.patches] == rows[1:]
    energy, _ = draw("scan.h5", "--spectra", "energy", "--collection", "clusters@0")
    assert [line.get_data().values.sum() for line in energy.patches] == rows[:1]


def barrel(eta, phi, sampling, names, links):
    cells = {"x": 1000 * np.cos(phi), "y": 1000 * np.sin(phi), "z": 1000 * np.sinh(eta), "sampling": sampling}
    calopipe.write_geometry("g.h5", cells | {"id": np.arange(len(eta))}, names, links)


def test_scattered_cells_are_no_wider_than_linked_ones(draw):
    """As in a geometry from event files: four cells in a row, and two of another sampling far apart."""
    links = {"offsets": [0, 1, 2, 3, 4, 4, 4], "cell": [1, 0, 3, 2], "kind": [3, 2, 3, 2]}
    barrel([0, 0.01, 0.5, 0.51, -2, 2], [0, 0, 0, 0, -2, 2], [0, 0, 0, 0, 1, 1], ["a", "b"], links)
    calopipe.write_events("a.h5", hits={"energy": np.ones((1, 6))})
    cells = draw("a.h5", "--geometry", "g.h5")[0].collections[0].get_paths()
    assert [np.ptp(path.vertices, axis=0).max() for path in cells] == pytest.approx([0.01] * 6, rel=1e-3)


def test_many_samplings_are_keyed_by_their_calorimeters(draw):
    layers = np.arange(40)
    names = {"name": [f"ECalBarrelCollection_layer{k}" for k in layers], "calorimeter": ["E"] * 30 + ["H"] * 10}
    barrel(layers / 100, layers / 100, layers, names, {"offsets": [0] * 41, "cell": [], "kind": []})
    side, layer = draw("--geometry", "g.h5", "--cell", "12")
    assert [text.get_text() for text in side.get_legend().get_texts()] == ["E", "H"]
    assert layer.get_title() == "ECalBarrelCollection\nlayer12"


def test_hits_without_a_geometry_have_seeds_a_scale_and_layers_by_depth(draw):
    layers = {"layer": [10, 2, 2, 0], "collection": [1, 1, 1, 0], "z": [1060, 1020, 1020, 1500]}
    hits = {"offsets": [0, 4], "x": [0, 0, 5, 0], "y": [100] * 4, "energy": [20, 900, 10, 30]} | layers
    members = {"offsets": [0, 4], "cluster": [0] * 4, "hit": range(4), "weight": [1] * 4}
    clusters = {"offsets": [0, 1], "energy": [960], "seed_hit": [1]}
    calopipe.write_events("a.h5", hits=hits, clusters=clusters, clusters_members=members)
    whole, side, *layers = draw("a.h5", "--event", "0")
    assert whole.collections[1].get_offsets().tolist() == [[0, 100]]
    assert side.child_axes[0].get_ylim() == pytest.approx((10, 900))
    assert [axes.get_title()[11:].split() for axes in layers] == [
        ["1", "layer", "2"],
        ["1", "layer", "10"],
        ["0", "layer", "0"],
    ]


def test_layers_are_in_the_order_of_their_depth(draw):
    cells = {"id": [1, 2, 3], "sampling": [0, 1, 2], "x": [0] * 3, "y": [0] * 3, "z": [-300, -100, -200]}
    calopipe.write_geometry("g.h5", cells, ["back", "front", "middle"], {"offsets": [0] * 4, "cell": [], "kind": []})
    calopipe.write_events("a.h5", hits={"energy": np.ones((1, 3))})
    assert [axes.get_title() for axes in draw("a.h5", "--geometry", "g.h5")[2:]] == ["front", "middle", "back"]


def test_surveyed_planes_are_seen_in_x_and_y(draw):
    cells = {"id": [1, 2, 3], "x": [10, 30, 50], "y": [10, 10, 10], "z": [500.2, 499.7, 500.1]}
    calopipe.write_geometry("g.h5", cells, ["a"], {"offsets": [0] * 4, "cell": [], "kind": []})
    assert draw("--geometry", "g.h5")[1].get_xlabel() == "x [mm]"
