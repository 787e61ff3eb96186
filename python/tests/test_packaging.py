"""The package installs with pip, from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys

import pytest

import calopipe

PIP = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.slow
def test_a_wheel_built_from_a_git_url_installs_and_converts(source, tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is absent")
    repository, target = tmp_path / "repository", tmp_path / "installed"
    left_out = shutil.ignore_patterns(".*", "build", "*.egg-info")
    for folder in ("python", "framework/base"):  # the package's table of units is a link to the program's
        shutil.copytree(source / folder, repository / folder, symlinks=True, ignore=left_out)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the package"]):
        subprocess.run([*git, *arguments], check=True)
    subprocess.run(
        [*PIP, "wheel", *OFFLINE, "-w", tmp_path, f"git+{repository.as_uri()}#subdirectory=python"], check=True
    )
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, *tmp_path.glob("*.whl")], check=True)
    (tmp_path / "hits.csv").write_text("run,event,id,energy [MeV]\n1,1,1,5\n")
    command = [target / "bin/calopipe-convert", "hits.csv", "-o", "out.h5"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(target)}, check=True)
    assert calopipe.read(tmp_path / "out.h5").hits.energy.tolist() == [[5]]
    assert {"py.typed", "units.def", "convert"} <= {path.name for path in (target / "calopipe").iterdir()}
