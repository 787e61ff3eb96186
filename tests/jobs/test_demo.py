"""The demo detector and the jobs that run in it."""

import fcntl
import subprocess
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest

GENERATOR = harness.PREFIX / "bin" / "calopipe-demo-detector"
REVERSE = np.array([1, 0, 3, 2, 4, 6, 5, 8, 7, 10, 9])


def generate(scale):
    subprocess.run([GENERATOR, "g.h5", "c.h5", str(scale)], check=True)
    with h5py.File("g.h5") as file:
        return [{name: data[:] for name, data in file[group].items()} for group in ("cells", "neighbours")]


@pytest.mark.parametrize("scale", [0.001, 0.013, 0.1])
def test_links_are_mutual_and_join_cells_that_touch(scale):
    cells, links = generate(scale)
    source, target = np.repeat(np.arange(len(cells["id"])), np.diff(links["offsets"])), links["cell"].astype(int)
    forward = np.sort(source << 32 | target << 4 | links["kind"])
    assert np.array_equal(forward, np.sort(target << 32 | source << 4 | REVERSE[links["kind"]]))
    assert np.diff(forward).all() and (source != target).all()
    assert set(links["kind"]) >= {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
    for axis in ("eta", "phi"):
        step = np.abs(np.angle(np.exp(1j * (cells[axis][source] - cells[axis][target]))))
        assert (step <= (cells["d" + axis][source] + cells["d" + axis][target]) / 2 + 1e-5).all()


def test_volumes_fill_the_layers_and_axes_point_outwards():
    cells, _ = generate(0.1)
    volume = np.bincount(cells["sampling"], cells["volume"])
    assert volume[0] == pytest.approx(4 / 3 * np.pi * np.sinh(1.5) * (1580**3 - 1500**3), rel=1e-5)
    front, ring = 1500 * np.sinh(1.5), np.sinh(1.5) ** -2 - np.sinh(3) ** -2
    assert volume[3] == pytest.approx(2 / 3 * np.pi * ring * ((front + 80) ** 3 - front**3), rel=1e-5)
    position = np.stack([cells[axis] for axis in "xyz"])
    assert np.allclose(
        [cells["axis_" + axis] for axis in "xyz"], position / np.linalg.norm(position, axis=0), atol=1e-6
    )


def test_a_quarter_of_the_scale_halves_rows_and_columns():
    assert len(generate(0.25)[0]["id"]) == 480 * 32 + 120 * 128 + 60 * 128 + 2 * 60 * 64 + 32 * 32


@pytest.mark.parametrize("scale", ["0", "nan", "2x", "1000"])
def test_a_wrong_scale_is_refused(scale, tmp_path):
    done = subprocess.run([GENERATOR, "g.h5", "c.h5", scale], capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "SCALE" in done.stderr and not list(tmp_path.iterdir())


def test_only_its_own_files_are_replaced():
    def status(*words):
        return subprocess.run([GENERATOR, *words, "0.001"], capture_output=True, check=False).returncode

    recorded = harness.write_conditions(Path("mine.h5"), noise=[[1.0]]).read_bytes()
    assert status("g.h5", "mine.h5") == status("g.h5", "g.h5") == 2
    assert Path("mine.h5").read_bytes() == recorded and not Path("g.h5").exists()
    assert status("g.h5", "c.h5") == status("g.h5", "c.h5") == status("--force", "g.h5", "mine.h5") == 0
    assert status("c.h5", "g.h5") == 2
    with open("c.h5.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert status("g.h5", "c.h5") == 1


def test_the_demo_job_finds_its_jets(calopipe):
    calopipe("run", "calopipe:demo.ini", "--events", 2)
    events = [harness.read_events("demo-clusters.h5", name) for name in ("clusters", "particles")]
    assert len(events[0]) == 2
    for clusters, particles in zip(*events, strict=True):
        leading = np.argmax(particles["energy"])
        turn = np.angle(np.exp(1j * (clusters["phi"] - particles["phi"][leading])))
        near = np.hypot(clusters["eta"] - particles["eta"][leading], turn) < 0.1
        assert clusters["energy"][near].sum() > 0.5 * particles["energy"][leading]
        assert 200 < len(clusters["energy"]) < 1500


def test_the_gun_job_measures_its_photons(calopipe):
    calopipe("run", "calopipe:gun.ini", "input.gun_energy=100 GeV", "--events", 4)
    energies = [clusters["energy"].max() for clusters in harness.read_events("gun.h5", "clusters")]
    assert energies == pytest.approx([100_000] * 4, rel=0.07)


def test_the_gun_job_gives_the_same_bits_everywhere(calopipe, reference):
    job = ["run", "calopipe:gun.ini", "input.gun=pion", "output.collections=readout clusters particles", "--events", 5]
    calopipe(*job, "output.file=first.h5", "--backend", reference, "--batch", 1)
    calopipe(*job, "--batch", 3)
    calopipe("diff", "first.h5", "gun.h5")
