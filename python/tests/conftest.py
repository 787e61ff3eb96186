"""Fixtures of the Python package's tests. Each test runs in a folder of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from calopipe.convert.cli import main


def pytest_runtest_logreport(report):
    """Notes for .ci/run which tests lacked the recorded data."""
    if report.skipped and "../shared is absent" in str(report.longrepr) and "CALOPIPE_TEST_SKIPPED" in os.environ:
        with open(os.environ["CALOPIPE_TEST_SKIPPED"], "a") as file:
            print(report.nodeid.partition("[")[0], file=file)


@pytest.fixture(scope="session")
def source():
    """The root of the project."""
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def shared(source):
    """The folder of recorded data."""
    folder = Path(os.environ.get("CALOPIPE_TEST_SHARED", source.parent / "shared")).resolve()
    if not (folder / "data").is_dir():
        assert "CALOPIPE_TEST_SHARED" not in os.environ, f"{folder} holds no data"
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def program():
    """The calopipe program."""
    return shutil.which("calopipe") or pytest.skip("calopipe is not on the PATH")


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    """convert(*arguments, status=0) runs calopipe-convert in tmp_path and gives what it wrote to stderr.

    A command that fails must leave the folder as it was.
    """
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        before = sorted(tmp_path.iterdir())
        found = main([str(argument) for argument in arguments])
        errors = capsys.readouterr().err
        assert found == status, errors
        assert status == 0 or sorted(tmp_path.iterdir()) == before
        return errors

    return run


def _blocks(page, language, heading=""):
    text = page.read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text[text.index(heading) :], re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="session")
def blocks():
    """blocks(page, language, heading="") gives the code blocks of a page of the manual, from that heading on."""
    return _blocks


@pytest.fixture
def shell(source, program, tmp_path):
    """shell(script) runs that in tmp_path, with the package's commands and $PYTHON, and gives what it printed."""
    scripts = re.findall(
        r'^(calopipe-\w+) = "(.*):(.*)"$', (source / "python/pyproject.toml").read_text(), re.MULTILINE
    )
    commands = "".join(
        f"""{name}() {{ "$PYTHON" -c 'import sys, {module}; sys.exit({module}.{function}())' "$@"; }}\n"""
        for name, module, function in scripts
    )

    def run(script, *arguments):
        env = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(source / "python")}
        command = ["bash", "-euc", commands + script, "bash", *arguments]
        done = subprocess.run(command, text=True, stdout=subprocess.PIPE, cwd=tmp_path, env=env, check=False)
        assert done.returncode == 0, script
        return done.stdout

    return run


@pytest.fixture
def follow(shell):
    """follow(page, heading="") runs its shell blocks but the downloads, then its Python, and compares the output."""

    def run(page, heading=""):
        shell("".join(block for block in _blocks(page, "sh", heading) if "curl " not in block))
        printed = shell('"$PYTHON" -c "$1"', "".join(_blocks(page, "python", heading)))
        assert printed == "".join(_blocks(page, "text", heading))

    return run
