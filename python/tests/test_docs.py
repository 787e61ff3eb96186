"""The commands and code of the manual, run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import calopipe


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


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
        shell = "".join(block for block in blocks(page, "sh") if "curl " not in block)
        subprocess.run(["bash", "-euc", commands + shell], check=True, **options)
        printed = subprocess.check_output([sys.executable, "-c", "".join(blocks(page, "python"))], text=True, **options)
        assert printed == "".join(blocks(page, "text"))

    return run


def test_your_own_detector(follow, source):
    follow(source / "docs/your-detector.md")


@pytest.mark.slow
def test_public_events(follow, source, shared, tmp_path):
    page = source / "docs/public-events.md"
    for name in re.findall(r"^curl .*/(.*)$", page.read_text(), re.MULTILINE):
        (tmp_path / name).symlink_to(shared / "data/samples" / name)
    follow(page)


def test_the_examples_of_the_package(source, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reading, writing, running = blocks(source / "docs/python.md", "python")
    names = {"calopipe": calopipe}
    exec(writing + running + reading, names)
    assert calopipe.read(Path("clusters.h5")).clusters.energy.tolist() == [[940], []]
