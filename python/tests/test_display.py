"""The event display, in Debian's Chromium. The browser opens only the files that the tests write."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import calopipe
from calopipe.plot import command

# Two showers in a row along x, and a stray hit
X, ENERGY = [0, 10, 20, 200, 210, 600], [100, 400, 50, 300, 80, 7]
HITS = {"offsets": [0, 6, 9], "x": X + X[:3], "y": [500] * 9, "z": [2000] * 9, "energy": ENERGY + ENERGY[:3]}
HITS |= {"id": 2**63 + np.arange(9, dtype=np.uint64), "layer": [0] * 9, "time": np.arange(9.0)}
HOSTILE = "<img src=x onerror=document.title='broken'><!--<script>$title"


@pytest.fixture(scope="module")
def chromium():
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    if not all(programs):
        pytest.skip("needs Debian's chromium and chromium-driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in "headless no-sandbox disable-dev-shm-usage enable-unsafe-swiftshader window-size=1400,1000".split():  # noqa: SIM905
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")  # the page must need no network
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


class Display:
    def __init__(self, driver, path):
        self.driver, self.drawn = driver, 0
        driver.get(Path(path).resolve().as_uri())

    def wait(self):
        from selenium.webdriver.support.wait import WebDriverWait

        self.drawn += 1
        done = f"return document.body.dataset.drawn >= {self.drawn} || /failed/.test(hit.textContent)"
        WebDriverWait(self.driver, 120, 0.05).until(lambda driver: driver.execute_script(done))
        assert self.driver.get_log("browser") == []
        assert "failed" not in self.texts("#hit")[0]
        return self

    def find(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return [found.get_attribute("textContent") for found in self.find(selector)]

    def choose(self, control, text):
        from selenium.webdriver.support.select import Select

        Select(self.find(control)[0]).select_by_visible_text(text)
        self.wait()

    def click(self, selector):
        self.find(selector)[0].click()
        self.wait()

    def hit(self):
        return {span.get_attribute("data-name"): span.text for span in self.find("#hit span")}

    def points(self, plot, side=0):
        """The x of each hit that a plot draws."""
        traces = "document.querySelectorAll(arguments[0])[arguments[1]].data.filter((trace) => trace.meta)"
        return set(self.driver.execute_script(f"return {traces}.flatMap((trace) => [...trace.x])", plot, side))

    def point_at(self, x, y):
        """Moves the mouse to that place of the first flat panel."""
        from selenium.webdriver import ActionChains
        from selenium.webdriver.support.wait import WebDriverWait

        script = """const {xaxis: x, yaxis: y} = document.querySelector(".planes")._fullLayout;
            return [x.l2p(arguments[0]) - x._length / 2, y.l2p(arguments[1]) - y._length / 2]"""
        before, offset = self.hit(), map(round, self.driver.execute_script(script, x, y))
        ActionChains(self.driver).move_to_element_with_offset(self.find(".planes .nsewdrag")[0], *offset).perform()
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: self.hit() != before)


@pytest.fixture
def clustered(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calopipe.write_events("hits.h5", hits=HITS, event=[7, 8])
    calopipe.run("calopipe:clue.ini", "input.files=hits.h5", "output.file=out.h5", backend="cpu")


def write_page(*arguments):
    assert command.main([*arguments, "-o", "event.html"]) == 0
    return "event.html"


@pytest.mark.slow
@pytest.mark.usefixtures("clustered")
def test_choosing_a_cluster_of_clue_and_pointing_at_its_hits(chromium):
    page = Display(chromium, write_page("out.h5", "--event", "0,1")).wait()
    assert page.texts("tbody td:nth-child(2)") == ["0.550", "0.380"]
    assert page.texts("#colour option") == ["cluster", "energy", "density", "time", "role"]
    assert page.points(".space") == set(X)
    page.click("tbody tr:nth-child(2)")
    assert page.texts("h2") == ["clusters: cluster 1 of 2, 2 hits"]
    assert page.points(".space") == {200, 210}
    seed = {"id": str(2**63 + 3), "energy": "300 MeV", "role": "seed", "density": "340 MeV", "clusters": "1 (weight 1)"}
    assert seed.items() <= page.hit().items()
    page.point_at(210, 500)
    follower = {"row": "4", "role": "follower", "density": "230 MeV", "parent": "row 3", "at distance": "10"}
    assert follower.items() <= page.hit().items()
    assert {230, 340} <= page.points(".planes")  # the plot of density against distance
    page.choose("#colour", "energy")
    assert page.texts(".space .cbtitle") == ["|energy| [MeV]"]
    page.choose("#event", "Run 0, event 8")
    assert page.texts("h2") == ["clusters: 1 cluster, 3 hits"]


@pytest.mark.slow
def test_split_clusters_beside_their_parents(chromium, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = np.indices((7, 3)).reshape(2, -1)
    cells = {"id": 100 + np.arange(21), "x": 10.0 * x, "y": 10.0 * y, "z": np.full(21, 900.0)}
    start, end = np.nonzero(np.maximum(abs(x - x[:, None]), abs(y - y[:, None])) == 1)
    links = {"offsets": np.searchsorted(start, np.arange(22)), "cell": end, "kind": np.zeros(len(end))}
    calopipe.write_geometry("g.h5", cells, [HOSTILE], links)
    energy = np.where(y == 1, np.array([20, 900, 30, 8, 30, 700, 20])[x], 15)
    calopipe.write_events("events.h5", hits={"energy": [energy]})
    keys = ("job.geometry=g.h5", "grown.thresholds=noise", "grown.fixed_noise=5", "output.collections=clusters grown")
    calopipe.run("calopipe:generic.ini", *keys, "input.files=events.h5", "output.file=out.h5", backend="cpu")
    Path("out.h5").rename(f"{HOSTILE}.h5")
    page = Display(chromium, write_page(f"{HOSTILE}.h5", "--geometry", "g.h5", "--beside", "grown")).wait()
    assert [chromium.title, *page.texts("h1, #layer option")] == [f"{HOSTILE}.h5"] * 2 + [HOSTILE]
    assert not page.find("img")
    page.click("tbody tr")
    assert page.texts("h2") == ["clusters: cluster 0 of 2, 12 hits", "grown: cluster 0 of 1, 21 hits"]
    assert page.texts("section:first-child tr:first-child > :last-child") == ["parent in grown", "0"]
    assert page.texts("#hit div:nth-child(2) span") == ["0 (weight 1)", "seed, local maximum", "180"]
    page.point_at(30, 10)
    members = calopipe.read(f"{HOSTILE}.h5").clusters.members[0]
    shares = sorted(((-m.weight[m.cell == 10][0], k) for k, m in enumerate(members)))
    weights = ", ".join(f"{k} (weight {-weight:.5g})" for weight, k in shares)
    assert page.texts("#hit div:nth-child(2) span") == [weights, "boundary, shared", "1.6"]


@pytest.mark.slow
def test_jets_and_truth_at_two_points_of_a_scan(chromium, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.ini").write_text("include = calopipe:gun.ini\n[jets]\nmodule = jets\nmin_pt = 5 GeV\n")
    keys = ("input.gun_particles=2", "input.gun_energy=90 GeV", "readout.noise=false", "output.file=scan.h5")
    calopipe.run("job.ini", *keys, events=1, scan={"clusters.et_cut": [200, 1e6]}, backend="cpu")
    page = Display(chromium, write_page("scan.h5", "--collection", "clusters@0", "--beside", "clusters@1")).wait()
    assert page.texts("h2")[1].startswith("clusters@1: ")
    assert not page.find("section:last-child tbody tr")
    assert {"jet", "truth", "significance"} <= set(page.texts("#colour option"))
    assert len(page.find("section:first-child .shapelayer path")) == 2
    assert page.texts("section:first-child tbody td:last-child")[:2] == ["0", "1"]
    page.choose("#colour", "truth")
    assert page.texts(".key span")[0] == "nearest true particle 0 (PDG 22, 90 GeV)"


@pytest.mark.slow
def test_many_hits_are_thinned_and_the_page_says_so(chromium, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(1)
    hits = {name: random.random((1, 450_000)) * 1000 for name in ("x", "y", "z", "energy", "time")}
    calopipe.write_events("hits.h5", hits=hits)
    page = Display(chromium, write_page("hits.h5")).wait()
    assert Path("event.html").stat().st_size < 25e6
    assert "holds 400,000 of the event's 450,000 hits" in page.texts("#notes")[0]
    assert page.texts(".thinned")[0].startswith("Thinned")
    assert float(hits["x"].astype("f4").flat[hits["energy"].argmax()]) in page.points(".space")


@pytest.mark.slow
@pytest.mark.usefixtures("clustered")
def test_a_result_shows_the_same_in_a_notebook(chromium):
    result = calopipe.Job("calopipe:clue.ini", "input.sampling_fraction=0.5", backend="cpu").run(hits=HITS)
    Path("notebook.html").write_text(f"<!doctype html><meta charset=utf-8>{result._repr_html_()}", "utf-8")
    page = Display(chromium, "notebook.html")
    chromium.switch_to.frame(0)
    page.wait().click("tbody tr")
    assert {"energy": "800 MeV", "role": "seed", "density": "950 MeV"}.items() <= page.hit().items()


@pytest.mark.usefixtures("clustered")
def test_a_job_is_believed_only_if_it_gives_the_stored_clusters(capsys):
    with h5py.File("hits.h5", "r+") as file:
        file["hits/energy"][0] = 101
    assert command.main(["out.h5", "-o", "event.html"]) == 1
    errors = capsys.readouterr().err
    assert "now gives other clusters" in errors
    assert 'rows of "hits", which is not there; add it to output.collections' in errors


@pytest.mark.usefixtures("clustered")
@pytest.mark.parametrize(
    ("old", "new"), [("module = clue", "module = ./mine.so"), ("plugin_path =", "plugin_path = .")]
)
def test_a_file_cannot_name_code_to_load(capsys, old, new):
    with h5py.File("out.h5", "r+") as file:
        file["provenance/job"] = file.pop("provenance/job")[()].decode().replace(old, new)
    assert command.main(["out.h5", "-o", "event.html"]) == 1
    assert "never makes calopipe load code" in capsys.readouterr().err


@pytest.mark.usefixtures("clustered")
def test_a_page_replaces_only_a_page_and_leaves_the_jobs_output_alone(capsys):
    before = os.stat("out.h5")
    write_page("out.h5")
    write_page("out.h5")
    assert os.stat("out.h5").st_mtime_ns == before.st_mtime_ns
    Path("event.html").write_text("<html>mine</html>")
    assert command.main(["out.h5", "-o", "event.html"]) == 1
    assert "is no event display" in capsys.readouterr().err
