"""The embedding example, built and run as its first comment says."""

import os
import shutil
import subprocess

import harness
import pytest


@pytest.mark.no_sanitizers
def test_the_example_clusters_its_own_event():
    source = shutil.copy(harness.SOURCE / "examples" / "embed.c", ".")
    with open(source) as file:
        lines = file.readlines()
    command = next(line for line in lines if "cc embed.c" in line).strip(" *")
    environment = os.environ | {"PKG_CONFIG_PATH": str(harness.PREFIX / "lib" / "pkgconfig")}
    subprocess.run(command, shell=True, check=True, env=environment)
    done = subprocess.run("./embed", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.splitlines()) == ["20000 MeV at cell 1000", "5000 MeV at cell 90000"]
    assert sorted(os.listdir()) == ["embed", "embed.c"]
    assert len(lines) < 60
