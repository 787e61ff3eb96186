"""Every `sh`, `python` and `ini` block of the manual runs as it is printed, unless this file says why not."""

import re
import shutil
from pathlib import Path

import pytest

import calopipe

SOURCE = Path(__file__).resolve().parents[2]
PAGES = {page.name: page for page in sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")])}

# From that heading on, another test follows the page and checks its results.
FOLLOWED = {
    "hits-tutorial.md": "",
    "plugin-tutorial.md": "",
    "public-events.md": "",
    "python-jobs.md": "",
    "python.md": "",
    "raw-streams.md": "",
    "simulation.md": "## From deposits to a resolution plot",
    "your-detector.md": "",
}

# Blocks with these words are left out.
CANNOT_RUN = {
    "./bootstrap": ".ci/run is this",
    "pip install": "bootstrap does this",
    "autoreconf -i": "the stage dist of .ci/run is this",
    "PREFIX/lib/pkgconfig": "test_sdk.py and test_embedding.py build with these flags",
    "./text_input.so": "test_sdk.py builds and runs that example",
    "= calibration.h5": "it needs a fit, as in the study that simulation.md follows",
    "= hits.raw": "it needs the file that raw-streams.md writes",
    "my_edges": "it needs a plugin of the reader's",
    "calopipe submit": "it needs Slurm, as test_submit.py does",
    "reco.edm4hep.root": "it needs a file of the reader's; test_docs.py gives the README one",
    "old.root": "it needs a file of the reader's",
    "toyDetector_1000.csv": "it needs a file of CLUE's",
}

# The job into which a block of single sections is put.
CHAIN = """
[job]
geometry = calopipe:demo-geometry.h5
conditions = calopipe:demo-conditions.h5
[input]
module = simulate
events = 4
jets = 2
true_showers = true
readout = zero_suppressed
noise_threshold = 3
[cells]
module = unpack
[clusters]
module = topo_grow
[output]
module = hdf5_output
file = out.h5
collections = clusters
"""


def sections(text):
    return dict(re.findall(r"^\[(\w+)\]\n(.*?)(?=^\[|\Z)", text, re.MULTILINE | re.DOTALL))


def with_needs(block, others):
    """The block's sections, after those of the other blocks that it names."""
    named = set(re.findall(r"^(?!module)\w+ *= *(\w+)$", block, re.MULTILINE)) - {*sections(CHAIN + block)}
    needed = [with_needs(other, others) for other in others if named & sections(other).keys()]
    return "".join(needed) + block


def whole_job(block, others):
    if "include" in block or {"job", "input"} <= sections(block).keys():
        return block
    job, own = sections(CHAIN), sections(with_needs(block, others))
    if re.search(r"= (clue|shapes)$|^window", block, re.MULTILINE):  # these take hits with positions
        del job["cells"]
        job["input"] += "positions = true\n"
        job["clusters"] = "module = clue\ndensity_radius = 30 mm\nmin_density = 100 MeV\n"
    if "clusters" in own:  # it comes after the sections that it needs
        del job["clusters"]
    return "".join(f"[{name}]\n{keys}" for name, keys in (job | own).items())


def examples(name):
    text = PAGES[name].read_text()
    text = text[: text.index(FOLLOWED[name])] if name in FOLLOWED else text
    found = re.findall(r"^```(sh|python|ini)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [(language, block) for language, block in found if not any(words in block for words in CANNOT_RUN)]


@pytest.fixture
def files(shell, blocks, convert):
    """The files that the examples take as the reader's own."""
    shell("".join(blocks(PAGES["your-detector.md"], "sh")[:2]))
    convert("--geometry", "cells.csv", "-o", "geometry.h5")
    Path("job.ini").write_text(CHAIN)
    calopipe.run("job.ini", "output.file=run1.h5", "output.collections=hits")
    calopipe.run("job.ini", "output.file=run2.h5", "output.collections=hits", "input.run=2")
    Path("mine.ini").write_text("include = job.ini\n[mine]\nmodule = eclcc\nthreshold = 100 MeV")
    calopipe.run("mine.ini", "output.file=A.h5", "output.collections=cells clusters mine")
    for name in ("B.h5", "before.h5", "after.h5"):
        shutil.copy("A.h5", name)


@pytest.mark.slow
@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
def test_the_examples_run(name, shell, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # one example takes four cards
    names = {"calopipe": calopipe}
    for language, block in examples(name):
        if language == "sh":
            shell(block)
        elif language == "python":
            exec(block, names)
        else:
            named = re.match(r"; (\w+\.ini)\n", block)
            job = Path(named[1] if named else "job.ini")
            job.write_text(whole_job(block, [other for kind, other in examples(name) if kind == "ini"]))
            shell(f"calopipe run {job} --events 2 --quiet")


def test_nothing_is_left_out_in_vain():
    manual = "".join(page.read_text() for page in PAGES.values())
    assert [words for words in CANNOT_RUN if words not in manual] == []
    assert set(FOLLOWED) <= set(PAGES)
