"""calopipe.run, and reading the histograms and scans that jobs write."""

from pathlib import Path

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
        assert file["spectrum"].values().tolist() == [1, 1]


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
