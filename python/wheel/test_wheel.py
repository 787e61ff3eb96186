"""The wheel in $CALOPIPE_TEST_WHEEL, with no other engine in reach: `pytest python/wheel`.

The Python that runs these tests supplies the wheel's dependencies.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

SOURCE = Path(__file__).resolve().parents[2]
SAMPLES = Path(os.environ.get("CALOPIPE_TEST_SHARED", SOURCE.parent / "shared")).resolve() / "data/samples"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, wheel = tmp_path_factory.mktemp("site"), Path(os.environ["CALOPIPE_TEST_WHEEL"])
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 34
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, wheel], check=True)
    return folder


@pytest.fixture(autouse=True)
def only_the_wheel(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", f"{site}/bin:/usr/bin:/bin")


def python(script):
    return subprocess.check_output([sys.executable, "-c", f"import calopipe\n{script}"], text=True)


def test_it_needs_only_the_c_library_and_shows_only_its_own_names(site):
    engine = site / "calopipe/_engine"
    library = engine / "lib/libcalopipe.so.0"
    binaries = [engine / "bin/calopipe", library, *engine.glob("lib/calopipe/**/*.so")]
    needed = re.findall(r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", *binaries], text=True))
    outside = {name for name in needed if not (engine / "lib" / name).exists() and not name.startswith("ld-linux")}
    assert outside == {"libc.so.6", "libm.so.6"}
    shown = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    assert [name for name in shown if not name.startswith("cp_")] == []


def test_the_command_and_python_agree_on_the_demo_job(site):
    subprocess.run(["calopipe", "run", "calopipe:demo.ini", "--events", "3"], check=True)
    python(f"""
assert calopipe.__file__.startswith("{site}")
events = calopipe.Job("calopipe:demo.ini", events=3).run().events
assert events.clusters.energy.tolist() == calopipe.read("demo-clusters.h5").clusters.energy.tolist()
assert calopipe.run("calopipe:demo.ini", events=1)["events"] == 1""")


def test_a_new_module_builds_and_h5py_still_works_beside_it():
    """A plugin that does not link the library makes that global, as this test does."""
    subprocess.run("calopipe new-module mine && make -s -C mine NVCC=", shell=True, check=True)
    python("""
calopipe.Job("mine/job.ini", "output.file=out.h5", backend="cpu").run()
import ctypes
ctypes.CDLL("libcalopipe.so.0", ctypes.RTLD_GLOBAL)
import h5py
assert hasattr(ctypes.CDLL(None), "cp_job_open") and not hasattr(ctypes.CDLL(None), "H5open")
with h5py.File("own.h5", "w") as file:
    file.create_dataset("numbers", data=[7] * 999, compression="lzf")
assert h5py.File("own.h5")["numbers"][-1] == 7 and len(calopipe.read("out.h5"))""")


def test_python_reads_root_files_and_the_command_says_so():
    job = ["calopipe:clue.ini", f"input.files={SAMPLES}/clic_gamma_barrel.root"]
    assert "calopipe.Job" in subprocess.run(["calopipe", "run", *job], capture_output=True, text=True).stderr
    assert python(f"print(len(calopipe.Job(*{job}).run().labels()))") == "2386\n"


def test_the_notebook_runs_and_improves_the_score():
    Path("global_converter_maps.root").symlink_to(SAMPLES / "global_converter_maps.root")
    local = Config({"KernelManager": {"transport": "ipc"}})
    notebook = NotebookClient(nbformat.read(SOURCE / "examples/tuning.ipynb", 4), config=local).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    before, after = re.search(r"from (\S+) to (\S+),", "".join(output.get("text", "") for output in outputs)).groups()
    assert 0.9 < float(before) < float(after)
    assert "image/png" in outputs[-1]["data"]
