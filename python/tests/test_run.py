"""calopipe.run, and reading the histograms and scans that jobs write."""

import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import uproot

import calopipe

JOB = """
[job]
geometry = g.h5
[input]
module = hdf5_input
files = events.h5
[cells]
module = unpack
[grown]
module = topo_grow
thresholds = energy
seed_energy = 50
[spectrum]
module = histogram
collection = grown
x = energy
x_range = 0 400
x_bins = 2
[output]
module = hdf5_output
file = out.h5
collections = grown
"""


@pytest.fixture
def job(program, tmp_path, monkeypatch):
    """Three events of one cluster each, with 100, 300 and 900 MeV."""
    monkeypatch.chdir(tmp_path)
    links = {"offsets": [0, 0], "cell": [], "kind": []}
    calopipe.write_geometry("g.h5", {"id": [1], "x": [1000], "y": [0], "z": [0]}, ["a"], links)
    calopipe.write_events("events.h5", hits={"energy": [[100], [300], [900]]}, geometry="g.h5")
    Path("job.ini").write_text(JOB)
    return "job.ini"


def test_options_and_awkward_names_reach_the_job(job):
    source, result = Path('it\'s "a" $run; 1.h5'), Path("#out 1.h5")
    Path("events.h5").rename(source)
    report = calopipe.run(job, {"input.files": [source], "output.file": result}, backend="cpu", skip=1, events=1)
    assert report["events"] == 1
    assert calopipe.read(result).grown.energy.tolist() == [[300]]


def test_a_jobs_error_is_raised(job):
    with pytest.raises(calopipe.JobError, match=r"seed_enrgy.*seed_energy") as caught:
        calopipe.run(job, "grown.seed_enrgy=1")
    assert caught.value.status == 2
    with pytest.raises(calopipe.Error, match="was not found"):
        calopipe.run(job, program="./absent")


def test_histograms_are_read_and_converted(job, convert):
    calopipe.run(job)
    spectrum = calopipe.read("out.h5", "spectrum")
    assert [part.tolist() for part in spectrum.to_numpy()] == [[1, 1], [0, 200, 400]]
    assert (spectrum.with_flow.tolist(), spectrum.units) == ([0, 1, 1, 1, 0], ["MeV"])
    convert("out.h5", "-o", "out.root")
    with uproot.open("out.root") as file:
        assert file["spectrum"].values(flow=True).tolist() == [0, 1, 1, 1]
        assert file["spectrum"].errors().tolist() == [1, 1]
        assert file["spectrum"].axis().member("fTitle") == "energy [MeV]"


def test_a_weighted_histogram_keeps_its_errors_in_root(job, convert):
    plane = {"spectrum.y": "energy", "spectrum.y_edges": [0, 50, 200, 1000], "spectrum.weight": "energy"}
    calopipe.run(job, plane)
    sums = np.zeros((5, 6))
    sums[1, 2], sums[2, 3], sums[3, 3] = 100, 300, 900
    with h5py.File("out.h5", "a") as file:
        file["results/spectrum"].pop("squares", None)
    assert np.isnan(calopipe.read("out.h5", "spectrum").errors).all()
    convert("out.h5", "-o", "out.root")
    with uproot.open("out.root") as file:
        assert "no uncertainties" in file["spectrum"].title
    with h5py.File("out.h5", "a") as file:
        file["results/spectrum/squares"] = (sums**2 / 4).astype(np.int64)
        file["results/spectrum/squares"].attrs["scale"] = 4.0
    assert calopipe.read("out.h5", "spectrum").errors.tolist() == [[0, 100, 0], [0, 0, 300]]
    convert("out.h5", "-o", "out.root")
    with uproot.open("out.root") as file:
        histogram = file["spectrum"]
        assert histogram.values(flow=True).tolist() == histogram.errors(flow=True).tolist() == sums[:4, :5].tolist()
        assert histogram.axis("y").edges().tolist() == [0, 50, 200, 1000]
        assert histogram.member("fTsumwx") == 100 * 100 + 300 * 300


def test_one_point_is_read_without_the_others(job):
    calopipe.run(job, scan={"grown.seed_energy": [50, 200], "spectrum.x_bins": [1, 2]})
    with h5py.File("out.h5", "a") as file:  # whoever opens these fails
        for name in ("grown@0", "results/point@0", "results/spectrum@0"):
            file[name]["trap"] = h5py.ExternalLink("absent.h5", "/")
    for point in (3, {"grown.seed_energy": "0.2 GeV", "spectrum.x_bins": 2}):
        assert calopipe.read("out.h5", "spectrum", point=point).counts.tolist() == [0, 1]
        for collections in ("grown", None):
            assert calopipe.read("out.h5", collections, point=point).grown.members.cell.tolist() == [[], [[0]], [[0]]]
    with pytest.raises(calopipe.Error, match="another file"):
        calopipe.read("out.h5", point=0)


def test_parts_count_once_and_must_all_be_there(job, convert, program):
    calopipe.run(job, "output.events_per_file=1")
    parts = sorted(Path().glob("out.0*.h5"))
    subprocess.run([program, "merge", "all.h5", *parts], check=True)
    for twice in (parts, parts[2:]):
        assert "count twice" in convert("all.h5", *twice, "-o", "out.csv", status=1)
    for absent in range(3):
        some = parts[:absent] + parts[absent + 1 :]
        assert f"part {absent} is missing" in convert(*some, "-o", "out.csv", status=1)
    assert "2 events" in convert(*parts[:2], "--incomplete", "-o", "out.csv")
    assert "3 events" in convert(*parts, "-o", "out.csv")
    assert "1 events" in convert(parts[1], "-o", "out.csv")


def test_shards_count_once_and_must_all_be_there(job, convert):
    shards = [f"{shard}.h5" for shard in range(3)]
    for shard, name in enumerate(shards):
        calopipe.run(job, {"output.file": name}, shard=(shard, 3))
    calopipe.run(job)
    calopipe.run(job, "output.file=other.h5", "grown.seed_energy=200")
    assert "count twice" in convert("out.h5", shards[1], "-o", "out.csv", status=1)
    assert "shard 2/3 is missing" in convert(*shards[:2], "-o", "out.csv", status=1)
    assert "6 events" in convert(*shards, "other.h5", "-o", "out.csv")


def test_the_points_of_a_scan(job, convert):
    calopipe.run(job, scan={"grown.seed_energy": [50, 200]})
    points = calopipe.read_points("out.h5")
    assert [(point.settings["grown.seed_energy"], point.rows["grown"]) for point in points] == [("50", 3), ("200", 2)]
    assert calopipe.read("out.h5", point=1).grown.members.cell.tolist() == [[], [[0]], [[0]]]
    assert calopipe.read("out.h5", "spectrum", point={"grown.seed_energy": 200.0}).counts.tolist() == [0, 1]
    with pytest.raises(calopipe.Error, match="choose a point"):
        calopipe.read("out.h5", "grown")
    convert("out.h5", "--point", "grown.seed_energy=200", "-o", "out.csv")
    assert len(Path("out.csv").read_text().splitlines()) == 3


@pytest.mark.usefixtures("program")
def test_the_installed_data_are_read_by_their_names_in_a_job():
    assert "EMB2" in calopipe.read_geometry("calopipe:demo-geometry.h5").samplings["name"]


def test_values_as_python_has_them(job):
    values = {"input.files": Path().glob("events.*"), "spectrum.x_range": np.array([0, 1000.0])}
    calopipe.run(job, values, scan={"grown.seed_energy": "50MeV,0.2GeV"})
    for wanted in (200, "200 MeV", "0.2 GeV"):
        assert calopipe.read("out.h5", "spectrum", point={"grown.seed_energy": wanted}).counts.tolist() == [1, 1]
    with pytest.raises(calopipe.Error, match=r"output\.file is None"):
        calopipe.run(job, {"output.file": None})
