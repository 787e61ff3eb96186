"""Every link of the manual leads somewhere, in the source and as installed."""

import re
import subprocess

import harness
import pytest


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{name}-{names[:i].count(name)}" if name in names[:i] else name for i, name in enumerate(names)}


def faults(root):
    """The broken links of the pages under `root`, and the pages to which none leads."""
    pages = [*root.glob("*.md"), *root.glob("docs/*.md")]
    found, reached = [], {root / "README.md"}
    for page in pages:
        for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            reached |= {target} - {page}
            if not (target.is_relative_to(root) and target.is_file()) or (anchor and anchor not in anchors(target)):
                found.append(f"{page.name}: {link}")
    return found + [f"nothing leads to {page.name}" for page in pages if page not in reached]


def test_faults_are_found(tmp_path):
    (tmp_path / "README.md").write_text("# A `b`, c\n[1](#a-b-c) [2](#d) [3](gone.md)\n```\n# d\n[4](code.md)\n```\n")
    (tmp_path / "alone.md").write_text("[1](README.md#a-b-c)")
    assert faults(tmp_path.resolve()) == ["README.md: #d", "README.md: gone.md", "nothing leads to alone.md"]


def test_links_in_the_source():
    assert faults(harness.SOURCE) == []


def test_links_as_installed(tmp_path):
    if not (harness.PREFIX / "Makefile").exists():
        pytest.skip("needs a build folder")
    targets = [f"install-dist_{folder}DATA" for folder in ("doc", "page", "example", "exampleplugin")]
    subprocess.run(["make", "-s", "-C", harness.PREFIX, *targets, f"docdir={tmp_path}", "DESTDIR="], check=True)
    assert (tmp_path / "docs/modules.md").exists()
    assert faults(tmp_path.resolve()) == []


def test_the_pages_that_the_source_names_exist():
    folders = ("api", "benchmarks", "cli", "configs", "examples", "files", "framework", "kernels", "make", "plugins")
    files = [harness.SOURCE / "bootstrap", harness.SOURCE / "configure.ac"]
    files += [path for name in (*folders, "python/calopipe") for path in (harness.SOURCE / name).rglob("*.*")]
    texts = [path.read_text(errors="replace") for path in files if path.is_file() and path.suffix != ".pyc"]
    named = {page for text in texts for page in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert [page for page in named if not (harness.SOURCE / page).exists()] == []
