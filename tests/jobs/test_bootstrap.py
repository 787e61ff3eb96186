"""What `bootstrap run` gives to configure on several machines, whose programs are mocked."""

import os
import shutil
import subprocess
from pathlib import Path

import harness
import pytest

SMI = """case $1 in -L) echo GPU 0;; --query*) echo {cap};; *) echo "| CUDA Version: {driver}.4 |";; esac"""
NVCC = """case $1 in --version) echo release {version}.0,;; --list*) echo compute_{oldest};; *) exit {status};; esac"""
MAMBA = """while [ "$1" != -p ]; do shift; done; mkdir -p "$2/bin"
for name in nvcc $(uname -m)-conda-linux-gnu-g++; do touch "$2/bin/$name"; chmod +x "$2/bin/$name"; done"""
CONDA = "NVCC=BUILD/cuda/bin/nvcc CUDAHOSTCXX=BUILD/cuda/bin/"


def mock(path, script):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)


def bootstrap(*arguments, mocks):
    """Gives the status, the messages and configure's arguments. The path has only the mocks and the shell's helpers."""
    text = (harness.SOURCE / "bootstrap").read_text()
    Path("bootstrap").write_text(text.replace("/usr/local/cuda", "/no/cuda"))
    mock("configure", 'echo "$*" >../configured')
    mock("build/bin/calopipe", "")
    present = dict.fromkeys(["cc", "c++", "make", "autoreconf", "automake", "libtoolize", "pkg-config"], "")
    for name, script in (present | mocks).items():
        mock(f"path/{name}", script)
    for name in (
        "awk",
        "cat",
        "chmod",
        "dirname",
        "grep",
        "head",
        "mkdir",
        "nproc",
        "sed",
        "sort",
        "tail",
        "touch",
        "tr",
        "uname",
    ):
        os.symlink(shutil.which(name), f"path/{name}")
    command = [shutil.which("bash"), "bootstrap", "run", *arguments]
    done = subprocess.run(command, env={"PATH": str(Path("path").resolve())}, capture_output=True, text=True)
    options = Path("configured").read_text() if Path("configured").exists() else ""
    return done.returncode, done.stderr, options.replace(str(Path("build").resolve()), "BUILD")


@pytest.mark.parametrize(
    ("cap", "driver", "nvcc", "mamba", "options", "message"),
    [
        (8.6, 12, (12, 50, 0), True, "path/nvcc", ""),
        (8.6, 12, None, True, CONDA, "installing from conda-forge"),
        (8.6, 12, (12, 50, 1), True, CONDA, "installing from conda-forge"),
        (8.6, 12, (13, 75, 0), True, CONDA, "installing from conda-forge"),
        (7.0, 13, (13, 75, 0), True, CONDA, "installing from conda-forge"),
        (8.6, 12, None, False, "--without-cuda", "Until then, building for the CPU"),
        (6.1, 12, (12, 50, 0), True, "--without-cuda", "the card is an sm_61"),
        (7.5, 11, None, True, "--without-cuda", "runs only CUDA 11"),
    ],
)
def test_a_card_gets_a_compiler_that_works_or_the_cpu(cap, driver, nvcc, mamba, options, message):
    mocks = {"nvidia-smi": SMI.format(cap=cap, driver=driver)} | ({"micromamba": MAMBA} if mamba else {})
    if nvcc:
        mocks["nvcc"] = NVCC.format(version=nvcc[0], oldest=nvcc[1], status=nvcc[2])
    status, messages, given = bootstrap(mocks=mocks)
    assert status == 0 and message in messages and options in given, messages


def test_cuda_that_was_asked_for_is_not_dropped():
    status, messages, given = bootstrap("--with-cuda", mocks={})
    assert (status, given) == (1, "") and "the GPU needs an nvcc" in messages


@pytest.mark.parametrize(("how", "status"), [("h5cc", 0), ("flags", 0), ("nowhere", 1)])
def test_hdf5_is_found_without_its_pc_file(how, status):
    mocks = {"pkg-config": '[ "$2" != hdf5 ]', "cc": 'cat >/dev/null; case "$*" in *-L/mine*|-E*) ;; *) exit 1;; esac'}
    arguments = ["HDF5_LIBS=-L/mine -lhdf5"] if how == "flags" else []
    found, messages, _ = bootstrap(*arguments, mocks=mocks | ({"h5cc": ""} if how == "h5cc" else {}))
    assert found == status and ("libhdf5-dev" in messages) == bool(status), messages
