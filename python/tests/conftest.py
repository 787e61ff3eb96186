"""Fixtures of the Python package's tests. Each test runs in a folder of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from calopipe.convert.cli import main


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


def _blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="session")
def blocks():
    """blocks(page, language) gives the code blocks of a page of the manual."""
    return _blocks


@pytest.fixture
def follow(source, program, tmp_path):
    """follow(page) runs its shell blocks but the downloads, then its Python, and compares the printed output."""
    scripts = re.findall(
        r'^(calopipe-\w+) = "(.*):(.*)"$', (source / "python/pyproject.toml").read_text(), re.MULTILINE
    )
    commands = "".join(
        f"""{name}() {{ "$PYTHON" -c 'import sys, {module}; sys.exit({module}.{function}())' "$@"; }}\n"""
        for name, module, function in scripts
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(source / "python")}}

    def run(page):
        shell = "".join(block for block in _blocks(page, "sh") if "curl " not in block)
        subprocess.run(["bash", "-euc", commands + shell], check=True, **options)
        printed = subprocess.check_output(
            [sys.executable, "-c", "".join(_blocks(page, "python"))], text=True, **options
        )
        assert printed == "".join(_blocks(page, "text"))

    return run
