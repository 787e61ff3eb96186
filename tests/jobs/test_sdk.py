"""Plugins built as a stranger builds them: from the templates, the tutorial and the examples, with calopipe.pc."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest
from harness import read_events
from sample_clusters import read_result

LIBRARY = next(harness.PREFIX.glob("lib*/**/libcalopipe.so")).parent if harness.PROGRAM.exists() else None
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
# Without a card, the tutorial and the examples do not spend the time on nvcc.
WITHOUT_NVCC = {} if harness.BACKEND == "cuda" else {"NVCC": ""}
RELEASED = "tests/released"
DETECTOR = "[job]\ngeometry = geometry.h5\nconditions = conditions.h5\n"
CELLS = "[input]\nmodule = hdf5_input\nfiles = in.h5\n[cells]\nmodule = unpack\n"
OUTPUT = "[output]\nmodule = hdf5_output\nfile = out.h5\n"


def shell(script, folder=".", env=None):
    environment = os.environ | {"PKG_CONFIG_PATH": str(LIBRARY / "pkgconfig"), "MAKEFLAGS": ""} | (env or {})
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    assert "warning" not in done.stderr, done.stderr
    return done.stdout


def exported(path):
    return {line.split()[-1] for line in shell(f"nm -D --defined-only '{path}'").splitlines()}


@pytest.mark.slow
def test_the_template_builds_and_checks_itself(calopipe):
    log = shell("calopipe new-module mine && cd mine && make && make check")
    assert len(Path("mine/mine.c").read_text().splitlines()) < 100
    assert exported("mine/mine.so") == {"cp_plugin_module"}
    assert "libcalopipe.so" in shell("readelf -d mine/mine.so")
    assert "GPU agree" in log if harness.BACKEND == "cuda" else "GPU agree" in log or "no GPU ran" in log
    assert not NVCC or "libstdc++" not in shell("readelf -d mine/mine.cuda.so")
    calopipe("run", "mine/job.ini", "output.collections=mine cells", "--events", 2)
    for hot, cells in zip(read_events("mine/mine.h5", "mine"), read_events("mine/mine.h5", "cells"), strict=True):
        assert len(hot["cell"]) > 0
        np.testing.assert_equal(hot, {name: cells[name][cells["energy"] > 1000] for name in hot})


@pytest.mark.slow
def test_the_templates_check_finds_what_only_teams_get_wrong():
    shell("calopipe new-module mine")
    source = Path("mine/mine.c")
    source.write_text(source.read_text().replace("first + team.rank;", "first;"))
    assert "agree" not in shell("! make -C mine check CFLAGS=-O1 2>&1", env={"NVCC": "", "CUDA_VISIBLE_DEVICES": ""})
    assert Path("mine/check-teams.h5").exists()


@pytest.mark.parametrize("flag", ["-Ofast", "-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations"])
def test_fast_math_stops_the_build_of_a_plugin_but_not_of_a_host(flag):
    compile_only = f"cc {flag} $(pkg-config --cflags calopipe) -fsyntax-only '{harness.SOURCE}'/"
    assert "give wrong results; use -O3" in shell(f"! {compile_only}cli/templates/module.c 2>&1")
    shell(f"{compile_only}examples/embed.c")


def test_nothing_for_cuda_brings_in_the_cxx_library():
    files = list((LIBRARY / "calopipe").glob("**/*cuda.so"))
    if not files:
        pytest.skip("built without CUDA")
    assert [path.name for path in files if "libstdc++" in shell(f"readelf -d '{path}'")] == []


@pytest.mark.slow
def test_the_template_builds_under_any_prefix():
    prefix = Path("it's $HOME (a:b) #1").resolve()
    for part in (harness.PROGRAM.parent, LIBRARY):
        (prefix / part.relative_to(harness.PREFIX)).mkdir(parents=True)
    shutil.copy(harness.PROGRAM, prefix / "bin")
    shutil.copytree(LIBRARY / "pkgconfig", prefix / LIBRARY.relative_to(harness.PREFIX) / "pkgconfig")
    for name in ("libcalopipe.so", "libcalopipe.so.0"):
        shutil.copy(LIBRARY / name, prefix / LIBRARY.relative_to(harness.PREFIX))
    for part in ("include", "share"):
        (prefix / part).symlink_to(harness.PREFIX / part)
    shell('"$THERE/bin/calopipe" new-module mine && make -C mine CFLAGS=-O0', env={"THERE": str(prefix), "NVCC": ""})
    assert exported("mine/mine.so") == {"cp_plugin_module"}


@pytest.mark.slow
@pytest.mark.skipif(not NVCC, reason="needs nvcc")
def test_a_kernel_may_ask_for_more_teams_than_a_card_holds():
    Path("full.cu").write_text("#include <calopipe/kernel.h>\nCP_KERNEL_AS(full, int, CP_SHAPE_WIDE, 512, 8) {}\n")
    shell(f"'{NVCC}' $(pkg-config --cflags-only-I calopipe) -std=c++17 -arch=all -c full.cu")
    assert Path("full.o").stat().st_size > 0


def test_new_module_refuses_what_would_not_work(calopipe):
    Path("mine").mkdir()
    Path("mine/job.ini").write_text("precious")
    assert "File exists" in calopipe("new-module", "mine", status=2).stderr
    assert Path("mine/job.ini").read_text() == "precious"
    for name in ("a b", "../up", "$(x)", "cells", "results"):
        assert f'"{name}"' in calopipe("new-module", name, status=2).stderr
    assert os.listdir() == ["mine"]


def apply_diff(diff, path):
    text = path.read_text()
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] in marks) for marks in (" -", " +"))
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    path.write_text(text)


@pytest.mark.slow
def test_the_tutorial_runs_as_printed(calopipe, tmp_path):
    folder = tmp_path
    page = (harness.SOURCE / "docs/plugin-tutorial.md").read_text()
    for prose, kind, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", page, re.DOTALL):
        if kind == "sh":
            folder = Path(shell(block + "pwd", folder, WITHOUT_NVCC).splitlines()[-1])
        else:
            apply_diff(block, folder / re.findall(r"`(spikes\.c|job\.ini)`", prose)[-1])
    calopipe("run", "spikes/job.ini", "spikes.threshold=3", "output.collections=spikes cells", "--events", 1)
    (spikes,), (cells,) = (read_events("spikes/spikes.h5", name) for name in ("spikes", "cells"))
    with h5py.File(harness.PREFIX / "share/calopipe/demo-conditions.h5") as file:
        noise = file["cells/noise"][0]
    significance = cells["energy"] / noise.reshape(len(noise), -1)[cells["cell"], 0]
    np.testing.assert_array_equal(spikes["significance"], significance[significance > 3])
    assert spikes["dips"] == np.sum(significance < -3) > 0
    assert read_result("spectrum", path="spikes/spikes.h5")[0].sum() == len(spikes["cell"])
    check_islands(calopipe)


def check_islands(calopipe):
    """Two islands, one of them across the phi seam, and a cell that is too weak."""
    harness.write_geometry("geometry.h5", **harness.barrel())
    harness.write_conditions("conditions.h5", noise=np.ones((1, 64)))
    harness.write_events("in.h5", [{"id": [24, 31, 38, 3, 4], "energy": [2000, 3000, 4000, 1500, 900]}])
    job = DETECTOR + CELLS + "[islands]\nmodule = islands/islands.so\nthreshold = 1 GeV\n[moments]\nmodule = moments\n"
    Path("job.ini").write_text(job + OUTPUT + "collections = islands")
    calopipe("run", "job.ini")
    (clusters,), (members,) = read_events("out.h5", "islands"), read_events("out.h5", "islands_members")
    assert (list(clusters["energy"]), list(clusters["seed_cell"])) == ([9000, 1500], [38, 3])
    assert (list(members["cluster"]), list(members["cell"])) == ([0, 0, 0, 1], [24, 31, 38, 3])
    assert clusters["second_r"][0] > 0


EXAMPLES = """
[clusters]
module = topo_grow
[jets]
module = build/cone_jets.so
radius = 0.9
seed_et = 1 GeV
[isolation]
module = build/isolation.so
inner = 0.3
outer = 0.9
[scaled]
module = build/rescale.so
"""


def distances(eta, phi, centre_eta, centre_phi):
    dphi = (np.float64(phi) - np.float64(centre_phi) + np.pi) % (2 * np.pi) - np.pi
    return np.hypot(np.float64(eta) - np.float64(centre_eta), dphi)


def build_examples(folder="examples/plugins", *targets):
    flags = f"-DCMAKE_PREFIX_PATH='{harness.PREFIX}' {'-DNVCC=OFF' if WITHOUT_NVCC else ''}"
    chosen = "".join(f" --target {target}" for target in targets)
    shell(f"cmake -S '{harness.SOURCE / folder}' -B build {flags} && cmake --build build -j 4{chosen}")


TEXT_JOB = """
[input]
module = build/text_input.so
file = hits.txt
[cells]
module = unpack
[clusters]
module = topo_grow
[dense]
module = build/dense.so
weights = 1 2 3 -4 5 0.5
[text]
module = build/text_output.so
file = clusters.txt
"""


@pytest.mark.slow
def test_the_examples_of_a_source_a_library_and_an_output(run_job):
    build_examples("examples/plugins", "text_input", "text_output", "dense", *([] if WITHOUT_NVCC else ["dense_cuda"]))
    harness.write_geometry("geometry.h5", **harness.barrel())
    harness.write_conditions("conditions.h5", noise=np.ones((1, 64)))
    hits = [(event, cell, event + cell / 64) for event in range(5, 45) for cell in (2, 20, 45)[: 1 + event % 3]]
    Path("hits.txt").write_text("".join(f"{event} {cell} {energy}\n" for event, cell, energy in hits))
    run_job(DETECTOR + TEXT_JOB + OUTPUT + "collections = clusters", "--batch", 7)
    assert sorted(map(tuple, np.loadtxt("clusters.txt")[:, :2])) == [(event, 1000 * gev) for event, _, gev in hits]
    with h5py.File("out.h5") as file:
        energy, eta, phi, scores = (file["clusters"][name][:] for name in ("energy", "eta", "phi", "scores"))
    features = np.stack([energy / 1000, eta, np.cos(phi)], axis=1)
    np.testing.assert_allclose(scores, features @ np.array([[1, 2, 3], [-4, 5, 0.5]]).T, rtol=1e-6)
    Path("notes.txt").write_text("1 2 3 4\n")
    assert "will not replace" in run_job(DETECTOR + TEXT_JOB, "text.file=notes.txt", status=2).stderr
    Path("hits.txt").write_text("1 2 3\n1 two 3\n")
    assert "hits.txt:2: expected EVENT ID ENERGY" in run_job(DETECTOR + TEXT_JOB, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("template", ["module.c", "clusterer.c"])
def test_a_released_template_gives_what_today_s_does(calopipe, template):
    calopipe("new-module", "mine", *(["--clusterer"] if template == "clusterer.c" else []))
    for name in ("today.h5", "released.h5"):
        shell("make -B CFLAGS=-O1", "mine", WITHOUT_NVCC)
        calopipe("run", "mine/job.ini", f"output.file={name}", "--events", 1)
        Path("mine/mine.c").write_text((harness.SOURCE / RELEASED / template).read_text().replace("@NAME@", "mine"))
    calopipe("diff", "today.h5", "released.h5")


@pytest.mark.parametrize("compiler", ["cc -x c -std=c11", "c++ -x c++ -std=c++17"])
def test_all_installed_headers_go_together(compiler):
    headers = sorted((harness.PREFIX / "include/calopipe").glob("*.h"))
    Path("all.c").write_text("".join(f"#include <calopipe/{h.name}>\n" for h in headers if h.name != "test_teams.h"))
    assert shell(f"{compiler} -Wall -fsyntax-only $(pkg-config --cflags calopipe) all.c") == ""


def cone_jets(clusters):
    jets = []
    for c in np.argsort(-clusters["et"], kind="stable"):
        eta, phi, et = (clusters[name][c] for name in ("eta", "phi", "et"))
        near = [jet for jet in jets if distances(eta, phi, *jet[:2]) < 0.9]
        if near:
            near[0][2] += et
        elif et > 1000:
            jets.append([eta, phi, float(et)])
    return [jet[2] for jet in jets]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cmake") and harness.BACKEND == "cuda", reason="this GPU machine has no CMake")
@pytest.mark.parametrize("folder", ["examples/plugins", RELEASED])
def test_the_examples_build_with_cmake_and_agree_with_numpy(run_job, calopipe, folder):
    build_examples(folder)
    random = np.random.default_rng(3)
    harness.write_geometry("geometry.h5", **harness.barrel(16, 16, 2))
    harness.write_conditions("conditions.h5", first_run=[0, 5], noise=np.full((2, 512), 100.0))
    factors = np.array([[2, 3], [4, 5]], "f4")
    with h5py.File("conditions.h5", "r+") as file, h5py.File("geometry.h5") as geometry:
        file["rescale/factor"], file["rescale/version"] = factors, np.array([[7], [8]], "u4")
        eta, phi = geometry["cells/eta"][:], geometry["cells/phi"][:]
    energies = random.normal(0, 50, (3, 512)) + random.exponential(3000, (3, 512)) * (random.random((3, 512)) < 0.02)
    harness.write_events("in.h5", [{"energy": energy} for energy in energies], run=[1, 1, 6])
    job = DETECTOR + CELLS + EXAMPLES + OUTPUT + "collections = clusters jets scaled"
    run_job(job, "output.file=cpu.h5", "--backend", "cpu", "--batch", 1)
    run_job(job)
    calopipe("diff", "cpu.h5", "out.h5")
    tables = [
        read_events("out.h5", name) for name in ("clusters", "clusters_members", "jets", "scaled", "scaled_members")
    ]
    for interval, energy, clusters, members, jets, scaled, shares in zip([0, 0, 1], energies, *tables, strict=True):
        rings = [distances(eta, phi, *centre) for centre in zip(clusters["eta"], clusters["phi"], strict=True)]
        expected = [np.sum((energy / np.cosh(eta))[(ring >= 0.3) & (ring < 0.9)]) for ring in rings]
        assert len(expected) > 2
        np.testing.assert_allclose(clusters["ring_et"], expected, atol=0.01)
        np.testing.assert_allclose(jets["et"], cone_jets(clusters), rtol=1e-6)
        factor = factors[interval]
        np.testing.assert_array_equal(scaled["energy"], clusters["energy"] * factor[clusters["seed_cell"] // 256])
        np.testing.assert_array_equal(shares["weight"], members["weight"] * factor[members["cell"] // 256])
        assert scaled["version"] == 7 + interval


def test_a_plugin_that_uses_every_structure_of_the_last_release_runs(run_job):
    source = f"-I'{harness.PREFIX}/include' '{harness.SOURCE / RELEASED}/probe.c'"
    shell(f"cc -O1 -ffp-contract=off -shared -fPIC {source} -o probe.so")
    if harness.BACKEND == "cuda":
        shell(
            f"nvcc -x cu {source} $(pkg-config --variable=nvccflags calopipe) -shared -Xcompiler=-fPIC -o probe.cuda.so"
        )
    cells = {"x": np.arange(3000) + 1, "y": np.ones(3000), "z": np.ones(3000), "sampling": np.arange(3000) % 2}
    harness.write_geometry("geometry.h5", cells, samplings=[("EM1", "EM"), ("EM2", "EM")])
    harness.write_conditions("conditions.h5", noise=np.full((1, 3000), 0.5))
    harness.write_events("in.h5", [{"id": [2500, 7, 40], "energy": [1, 2, 3]}] * 2, event=[11, 2**40])
    job = DETECTOR + CELLS + "[probe]\nmodule = ./probe.so\nwanted = 40 2500\n" + OUTPUT + "collections = probe"
    run_job(job)
    expected = [{"value": np.array([[60, 41.5], [20, 2501.5]]), "number": number} for number in (11, 2**40)]
    np.testing.assert_equal(read_events("out.h5", "probe"), expected)
    assert list(read_result("probe", "rows")[0]) == [4]
    assert "cell 41 has no hit" in run_job(job, "probe.wanted=41", status=1).stderr


def declared(folder):
    text = "".join(header.read_text() for header in folder.glob("calopipe/**/*.h"))
    return set(re.findall(r"^CP_API [^(;]*?(\w+)\(", text, re.MULTILINE))


@pytest.mark.no_sanitizers
def test_exactly_the_public_functions_are_exported():
    symbols = exported(LIBRARY / "libcalopipe.so")
    assert symbols == declared(harness.PREFIX / "include")
    assert all(symbol.startswith("cp_") for symbol in symbols)
    assert set((harness.SOURCE / RELEASED / "functions.txt").read_text().split()) <= symbols
    for plugin in (LIBRARY / "calopipe").glob("*.so"):
        assert exported(plugin) == {"cp_plugin_module"}, plugin


def test_the_module_reference_is_current(calopipe):
    page = calopipe("modules", "--markdown", env={"CALOPIPE_PLUGIN_PATH": ""}).stdout
    page = re.sub(r"^\| \[`root_.*?\n|^## root_.*?(?=^## )", "", page, flags=re.MULTILINE | re.DOTALL)
    assert page == (harness.SOURCE / "docs/modules.md").read_text(), "run `make docs`"


@pytest.mark.parametrize("path", ["calopipe:demo.ini", "linked/share/calopipe/demo.ini"])
def test_an_installed_job_writes_into_the_working_folder(run_job, path):
    os.symlink(harness.PREFIX, "linked")
    run_job(f"include = {path}", "--events", 0)
    assert Path("demo-clusters.h5").exists()


def test_modules_describes_one(calopipe):
    assert re.search(r"x_bins +integer from 1 to 100000 +100 ", calopipe("modules", "histogram").stdout)
    assert re.match('calopipe: there is no module "selct".*"select"', calopipe("modules", "selct", status=2).stderr)
