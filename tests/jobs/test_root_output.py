"""root_output, judged by uproot and by the Python converter."""

import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import event_files
import harness
import numpy as np
import pytest
import root_files
from root_files import datasets

ak, uproot = pytest.importorskip("awkward"), pytest.importorskip("uproot")
converter = pytest.importorskip("calopipe.convert.cli")
podio = pytest.importorskip("calopipe.convert.podio")

TOYS = ["toy-edm4hep-ttree", "toy-edm4hep-rntuple"]
CHECKSUMS = {"edm4hep::CovMatrix3f": 0xC8ECD6F6, "edm4hep::Vector3f": 0xAE05C4F4, "podio::ObjectID": 0xC1B0BA0F}
FILTERED = """
include = calopipe:clue.ini
[busy]
module = select
keep = events
collection = clusters
cuts = energy > 20 GeV
[output]
filter = busy
"""


@pytest.fixture
def sample(shared):
    return lambda name: shared / f"data/samples/{name}.root"


@pytest.fixture
def clue(calopipe):
    def call(path, *arguments, out="out.edm4hep.root", job="calopipe:clue.ini", **options):
        return calopipe("run", job, f"input.files={path}", f"output.file={out}", *arguments, **options)

    return call


def branches(path, tree="events"):
    """Each branch or field that has no others within it, as lists."""
    with uproot.open(path) as file:
        found = {key: branch for key, branch in file[tree].items() if not branch.keys()}
        return {key.split("/")[-1]: branch.array().tolist() for key, branch in found.items()}


def listed(path):
    """The ids in podio's list of the collections."""
    with uproot.open(path) as file:
        found = {key.split("/")[-1]: branch for key, branch in file["podio_metadata"].items()}
        ids = found.get("events___CollectionTypeInfo.collectionID", found.get("events___CollectionTypeInfo._0"))
        return set(ids.array().tolist()[0])


def parameters(path):
    stored = branches(path, "metadata")
    return dict(zip(stored["GPStringKeys"][0], stored["GPStringValues"][0], strict=True))


def assert_copied(ours, theirs, entries):
    for name, values in theirs.items():
        assert repr(ours[name]) == repr([values[entry] for entry in entries]), name


def assert_hits_make_clusters(events, name="clusters"):
    """Follows each cluster's references, as podio does."""
    stores = {podio.collection_id(key[:-7]): key[:-7] for key in events if key.endswith(".cellID")}
    assert sum(map(len, events[f"{name}.energy"]))
    for entry, energies in enumerate(events[f"{name}.energy"]):
        targets = zip(events[f"_{name}_hits.collectionID"][entry], events[f"_{name}_hits.index"][entry], strict=True)
        hits = [events[f"{stores[number]}.energy"][entry][index] for number, index in targets]
        ranges = zip(events[f"{name}.hits_begin"][entry], events[f"{name}.hits_end"][entry], strict=True)
        np.testing.assert_allclose([sum(hits[begin:end]) for begin, end in ranges], energies, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "checksum"),
    [
        (TOYS[0], [], 0x05892ADB),
        (TOYS[1], ["input.collections=LeadingHits HCalBarrelHits ECalBarrelHits"], 0x05892ADB),
        (TOYS[1], ["input.collections=ECalBarrelSimHits", "input.sampling_fraction=0.125"], 0x05892ADB),
        ("pions-sim.edm4hep", ["input.sampling_fraction=0.02"], 0x18856CDE),
    ],
)
def test_edm4hep_is_the_input_with_clusters_whose_hits_resolve(clue, sample, name, arguments, checksum):
    clue(sample(name), *arguments)
    clue(sample(name), *arguments, out="out.h5")
    ours, theirs, expected = branches("out.edm4hep.root"), branches(sample(name)), datasets("out.h5")
    assert_copied(ours, theirs, range(len(theirs["EventHeader.eventNumber"])))
    assert_hits_make_clusters(ours)
    np.testing.assert_allclose(ak.flatten(ours["clusters.energy"]), expected["clusters/energy"] / 1000, rtol=2e-7)
    np.testing.assert_array_equal(ak.flatten(ours["clusters.position.z"]), expected["clusters/z"])
    stored = parameters("out.edm4hep.root")
    assert parameters(sample(name)).items() < stored.items()
    assert stored["clusters__shapeParameterNames"] == ["et", "eta", "phi"]
    shapes = np.reshape(ak.flatten(ours["_clusters_shapeParameters"]).to_numpy(), (-1, 3))
    np.testing.assert_allclose(
        shapes[:, :2], np.stack([expected["clusters/et"] / 1000, expected["clusters/eta"]], 1), 2e-7
    )
    with uproot.open("out.edm4hep.root") as file, uproot.open(sample(name)) as source:
        assert set(file.keys()) == {*source.keys(), "calopipe_provenance;1"}
        for kind, value in (CHECKSUMS | {"edm4hep::ClusterData": checksum}).items():
            assert [one.member("fCheckSum") for one in file.file.streamers[kind].values()] == [value], kind
    again = ["input.clusters=stored=clusters", "output.collections=stored", "--force"]
    rewritten = [key.removesuffix(".cellID") for key in ours if key.endswith("_calibrated.cellID")]
    assert bool(rewritten) == any("sampling_fraction" in one for one in arguments)
    clue(
        "out.edm4hep.root",
        *again,
        *([f"input.collections={' '.join(rewritten)}"] if rewritten else arguments),
        out="again.h5",
    )
    assert listed("out.edm4hep.root") == listed(sample(name)) | {
        podio.collection_id(one) for one in ["clusters", *rewritten]
    }
    np.testing.assert_array_equal(datasets("again.h5")["stored_members/hit"], expected["clusters_members/hit"])


def test_the_classes_that_the_input_lacks_are_described_as_podio_does(clue, sample):
    def members(path, kind):
        with uproot.open(path) as file:
            (info,) = file.file.streamers[kind].values()
        facts = "fName", "fTypeName", "fType", "fArrayLength"
        return repr([[element.member(fact) for fact in facts] for element in info.elements]).replace("iPhi", "phi")

    clue(sample("pions-sim.edm4hep"), "input.sampling_fraction=0.02")
    for kind in ("edm4hep::ClusterData", "edm4hep::CovMatrix3f", "edm4hep::CalorimeterHitData"):
        assert members("out.edm4hep.root", kind) == members(sample(TOYS[0]), kind)


def test_whole_files_keep_their_baskets_and_root_reads_the_result(clue, sample, tmp_path):
    for name in TOYS:
        clue(sample(name), out=f"{name}.edm4hep.root")
    with uproot.open(f"{TOYS[0]}.edm4hep.root") as ours, uproot.open(sample(TOYS[0])) as theirs:
        assert (
            len({file["events/ECalBarrelHits/ECalBarrelHits.energy"].compressed_bytes for file in (ours, theirs)}) == 1
        )
    frame = 'ROOT::RDataFrame("events", "{}.edm4hep.root").Define("e", "Sum(clusters.energy)")'
    total = f'cout << *{frame}.Sum<float>("e") << endl;'
    printed = root_files.run_root(tmp_path, "".join(map(total.format, TOYS)))
    expected = ak.sum(branches(f"{TOYS[0]}.edm4hep.root")["clusters.energy"])
    np.testing.assert_allclose(list(map(float, printed.split()[-2:])), expected, rtol=1e-5)


@pytest.mark.parametrize("name", TOYS)
def test_several_inputs_filters_shards_and_parts(calopipe, clue, sample, name):
    shutil.copy(sample(name), "a.root")
    shutil.copy(sample(name), "b.root")
    assert "only the first input's runs" in clue("[ab].root", out="whole.edm4hep.root").stderr
    whole = branches("whole.edm4hep.root")
    assert_copied(whole, branches("a.root"), [*range(25)] * 2)
    Path("job.ini").write_text(FILTERED)
    shards = [[f"--shard={i}/2", "--skip=3", "output.events_per_file=15"] for i in range(2)]
    for i, shard in enumerate(shards):
        clue("[ab].root", *shard, job="job.ini", out=f"s{i}.edm4hep.root")
    Path("s0.edm4hep.000001.root").unlink()
    assert "is missing" in clue("s?.edm4hep.0*.root", out="out.h5", status=2).stderr
    clue("[ab].root", *shards[0], "--resume", job="job.ini", out="s0.edm4hep.root")
    calopipe("merge", "out.edm4hep.root", "s?.edm4hep.0*.root")
    passed = [
        entry for entry, energies in enumerate(whole["clusters.energy"]) if entry >= 3 and max([0, *energies]) > 20
    ]
    assert 10 < len(passed) < 47
    assert_copied(branches("out.edm4hep.root"), whole, passed)
    assert parameters("out.edm4hep.root") == parameters("whole.edm4hep.root")


@pytest.mark.parametrize("name", TOYS)
def test_slim_keeps_the_header_the_hits_and_the_clusters(clue, sample, name):
    clue(sample(name), "output.slim=true", "input.collections=LeadingHits")
    ours = branches("out.edm4hep.root")
    names = set(branches("out.edm4hep.root", "podio_metadata")["events___CollectionTypeInfo.name"][0])
    assert names == {key.split(".")[0] for key in ours if not key.startswith(("_", "GP"))}
    assert {"EventHeader", "ECalBarrelHits", "clusters"} <= names and not names & {"MCParticles", "ToyClusters"}
    assert_hits_make_clusters(ours)


def test_clusters_of_selected_hits_of_cells_and_of_clusters_point_rightly(clue, sample):
    toy, chosen = sample(TOYS[0]), "input.collections=ECalBarrelHits"
    Path("selected.ini").write_text(
        "[input]\nmodule = root_input\n[hard]\nmodule = select\ncollection = hits\ncuts = energy > 200 MeV\n"
        "[clusters]\nmodule = clue\ncoordinates = x y z\ndensity_radius = 30\nmin_density = 100\n"
        "seeding_distance = 60\noutlier_distance = 120\n"
        "[jets]\nmodule = jets\n[output]\nmodule = root_output\ncollections = clusters jets\n"
    )
    clue(toy, job="selected.ini")
    ours = branches("out.edm4hep.root")
    assert_hits_make_clusters(ours)
    rows = zip(ours["clusters.energy"], ours["_jets_clusters.index"], ours["jets.energy"], strict=True)
    sums = np.array([(sum(energies[i] for i in members), sum(jets)) for energies, members, jets in rows])
    assert sums.any() and set(ak.flatten(ours["_jets_clusters.collectionID"])) == {podio.collection_id("clusters")}
    np.testing.assert_allclose(sums[:, 0], sums[:, 1], rtol=1e-5)

    clue(toy, chosen, "output.collections=hits", out="hits.h5")
    hits = datasets("hits.h5")
    ids, first = np.unique(hits["hits/id"], return_index=True)
    links = [(a, b, 0) for i in range(len(ids) - 1) for a, b in [(i, i + 1), (i + 1, i)]]
    harness.write_geometry("geometry.h5", {"id": ids} | {axis: hits[f"hits/{axis}"][first] for axis in "xyz"}, links)
    whole = ["clusters.energy_cut=1 TeV", "moments.enabled=false", "job.geometry=geometry.h5"]
    clue(toy, chosen, *whole, job="calopipe:generic.ini", out="cells.edm4hep.root")
    ours = branches("cells.edm4hep.root")
    assert_hits_make_clusters(ours)
    assert np.abs(ak.flatten(ours["clusters.position.x"])).to_numpy().all()


def test_what_cannot_be_written_rightly_is_refused(clue, sample):
    def refusal(*arguments):
        return clue(*arguments, status=2).stderr

    toy = sample(TOYS[0])
    clue(toy, "output.collections=hits", out="hits.h5")
    clue(toy, out="first.edm4hep.root")
    assert "only from EDM4hep" in refusal("hits.h5")
    assert "none can be added" in refusal(sample("clic_gamma_barrel"))
    assert "cannot become one" in refusal(f"{toy} {sample(TOYS[1])}")
    assert "cannot add clusters" in refusal("first.edm4hep.root")
    assert 'cannot write "particles"' in refusal(toy, "output.collections=particles")
    shutil.copy(toy, "out.edm4hep.root")
    assert "will not replace" in refusal(toy)
    assert event_files.outputs() == ["out.edm4hep.root"]


@pytest.mark.parametrize("name", TOYS)
def test_a_full_disk_leaves_no_file(clue, sample, name):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    lines = clue(sample(name), status=1, preexec_fn=limit).stderr.splitlines()
    assert "out.edm4hep.root: cannot write it" in lines[-1] and len(lines) <= 2
    assert not event_files.outputs()


def test_the_flat_tree_is_the_converters_whole_or_merged(calopipe, capsys):
    event_files.write_inputs()
    event_files.replace("in.h5", "hits/id", event_files.put(datasets("in.h5")["hits/offsets"][2], 999))
    Path("weighted.ini").write_text(
        "include = cluster.ini\n[plane]\nmodule = histogram\ncollection = clusters\nweight = energy\n"
        "x = eta\nx_range = -0.5 0.5\nx_bins = 3\ny = phi\ny_range = -2 2\ny_bins = 4\n"
    )
    job = ["run", "weighted.ini", "job.on_error=skip", "output.collections=clusters hits"]
    calopipe(*job)
    calopipe(*job, "output.file=out.root")
    assert converter.main(["-q", "out.h5", "-o", "judge.root"]) == 0
    for shard in range(3):
        calopipe(*job, f"--shard={shard}/3", f"output.file=s{shard}.root")
    calopipe("merge", "merged.root", "s?.root")
    for path in ("out.root", "merged.root"):
        with uproot.open(path) as ours, uproot.open("judge.root") as theirs:
            assert ours["events"].typenames() == theirs["events"].typenames()
            assert json.loads(str(ours["calopipe_units"])) == json.loads(str(theirs["calopipe_units"]))
            for name, part in itertools.product(("spectrum", "plane"), ("values", "variances")):
                np.testing.assert_allclose(*(getattr(file[name], part)(flow=True) for file in (ours, theirs)), 1e-15)
                assert ours[name].values().any()
            assert ours["calopipe_skipped"]["event"].array().tolist() == [2]
        assert branches(path) == branches("judge.root")
    for inputs, output, message in [
        (["merged.root", "s1.root"], "again.parquet", "would count twice"),
        (["s0.root", "s2.root"], "again.parquet", "shard 1/3 is missing"),
        (["out.h5"], "s0.root", "a calopipe job wrote it"),
    ]:
        assert converter.main([*inputs, "-o", output]) == 1 and message in capsys.readouterr().err
    assert "another format" in calopipe("merge", "merged.h5", "s?.root", status=2).stderr
    calopipe("run", "cluster.ini", "input.files=merged.root", "output.file=again.h5")
    np.testing.assert_array_equal(datasets("again.h5")["clusters/energy"], datasets("out.h5")["clusters/energy"])


def test_flat_trees_of_jobs_and_of_the_converter_keep_the_marks_of_deposits(clue, sample):
    Path("copy.ini").write_text(root_files.COPY)
    simulated, fractions = sample("pions-sim.edm4hep"), "input.sampling_fraction=0.02 0.03 0.04 0.05"
    clue(simulated, job="copy.ini", out="flat.root")
    assert converter.main(["-q", "flat.root", "-o", "converted.root"]) == 0
    assert "simulated deposits" in clue("converted.root", out="out.h5", status=2).stderr
    clue("converted.root", fractions, job="copy.ini", out="scaled.root")
    assert "already" in clue("scaled.root", fractions, out="out.h5", status=2).stderr
    flat, scaled = branches("flat.root"), branches("scaled.root")
    expected = ak.flatten(flat["hits_energy"]) / (0.02 + 0.01 * ak.flatten(flat["hits_collection"]))
    np.testing.assert_allclose(ak.flatten(scaled["hits_energy"]), expected, 1e-6)


IN_PYTHON = """
import signal, sys, threading, calopipe, numpy
def handlers():
    return [line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn"))]
threading.Thread().start()  # the first thread brings a handler of the C library's
caught = []
signal.signal(signal.SIGUSR2, lambda *_: caught.append(1))
before = handlers()
for name in sys.argv[1:]:
    settings = {"input.files": name, "input.sampling_fraction": 0.02, "output.file": "out.edm4hep.root"}
    calopipe.Job("calopipe:clue.ini", settings, backend="cpu", force=True, skip=1).run()
signal.raise_signal(signal.SIGUSR2)
assert handlers() == before and caught
"""


def test_inside_python_root_leaves_the_signals_alone(sample):
    library = root_files.ROOT / "lib/libstdc++.so.6"
    environment = os.environ | ({"LD_PRELOAD": str(library)} if library.exists() else {})
    subprocess.run([sys.executable, "-c", IN_PYTHON, *map(sample, TOYS * 2)], env=environment, check=True)
    assert_hits_make_clusters(branches("out.edm4hep.root"))
