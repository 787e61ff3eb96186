"""EDM4hep files: small ones written here, and the recorded samples."""

import re

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot

import calopipe
from calopipe.convert import batches, podio, sources, trees

ENCODING = "system:8,layer:8,x:16"


def write_edm4hep(path="in.root", encodings=None, **collections):
    branches = {f"{name}.{key}": ak.Array(values) for name, some in collections.items() for key, values in some.items()}
    with uproot.recreate(path) as file:
        file.mktree("events", branches)
        if encodings:
            keys, values = [f"{name}__CellIDEncoding" for name in encodings], [[text] for text in encodings.values()]
            file.mkrntuple("metadata", {"GPStringKeys": ak.Array([keys]), "GPStringValues": ak.Array([values])})


def references(*events):
    """A vector of references, from events of (collection, row)."""
    numbers = [[podio.collection_id(name) for name, _ in event] for event in events]
    return {"index": [[row for _, row in event] for event in events], "collectionID": numbers}


def edm_hits(ids, energy, **more):
    return {"cellID": ids, "energy": energy} | {f"position.{axis}": energy for axis in "xyz"} | more


def test_edm4hep_joins_collections_and_takes_true_particles(convert):
    first = {"contributions_begin": [[0, 2], [0]], "contributions_end": [[2, 3], [1]]}
    momenta = {"momentum.x": [[3.0, 1], [0]], "momentum.y": [[0.0, 1], [5]], "momentum.z": [[0.0, 1], [0]]}
    write_edm4hep(
        E=edm_hits([[1, 2], [1]], [[0.5, 1], [2]], **first),
        EContributions={"time": [[9.0, 7, 8], [6]]},
        _E_contributions={"index": [[2, 0, 1], [0]]},
        H=edm_hits([[3], []], [[4.0], []], contributions_begin=[[0], []]),
        Tracker={"cellID": [[8], [8]], "eDep": [[1.0], [1]]},
        MCParticles={"PDG": [[211, 23], [22]], "generatorStatus": [[1, 2], [1]], "mass": [[4.0, 91], [0]], **momenta},
    )
    convert("in.root", "-o", "out.h5")
    events = calopipe.read("out.h5")
    assert events.event.tolist() == [0, 1]
    assert events.hits.id.tolist() == [[1, 2, 3], [1]]
    assert events.hits.energy.tolist() == [[500, 1000, 4000], [2000]]
    assert events.hits.time.tolist() == [[8, 7, 0], [6]]
    assert events.hits.flags.tolist() == [[1, 1, 0], [1]]
    pion = {"pdg": 211, "energy": 5000, "px": 3000, "py": 0, "pz": 0, "eta": 0, "phi": 0}
    assert events.particles[0].tolist() == [pion]
    assert events.particles[1, 0].phi == np.float32(np.pi / 2)


def test_edm4hep_cells_in_two_collections(convert):
    write_edm4hep(A=edm_hits([[1, 2]], [[1.0, 2]]), Copy=edm_hits([[2]], [[2.0]]), Raw=edm_hits([[1]], [[0.1]]))
    assert "the cell 1 in both A and Raw; choose with --collections" in convert("in.root", "-o", "out.h5", status=1)
    assert "it has A, Copy, Raw" in convert("in.root", "--collections", "B", "-o", "out.h5", status=1)
    convert("in.root", "--collections", "A,Copy", "-o", "out.h5")
    assert calopipe.read("out.h5").hits.id.tolist() == [[1, 2]]


def test_the_ids_of_collections_are_podios():
    names = ["MCParticles", "ECalBarrelHits", "MuonHits", "ECalBarrelSimHits"]  # of each length modulo 4
    assert list(map(podio.collection_id, names)) == [0xA1CBA250, 0x398488B5, 0xAF39F0F7, 0xB1B80225]


@pytest.mark.parametrize(("encoding", "layers"), [(ENCODING, [3, 4, 200]), ("M:3,S-1:5,K-1:-8,I:9", [3, 4, -56])])
def test_hits_keep_positions_layers_and_collections(convert, encoding, layers):
    collections = {
        "E": edm_hits([[1 | 3 << 8], [1 | 4 << 8]], [[0.5], [1]]),
        "H": edm_hits([[], [2 | 200 << 8]], [[], [4.0]]),
    }
    write_edm4hep(encodings=dict.fromkeys("EH", encoding), **collections)
    write_edm4hep("bare.root", **collections)
    assert "layers are left out" in convert("bare.root", "-o", "out.h5")
    for arguments in ["in.root"], ["bare.root", "--encoding", encoding, "--compress"]:
        convert(*arguments, "-o", "out.h5")
        with h5py.File("out.h5") as file:
            hits = file["hits"]
            assert (hits["layer"].dtype, hits["layer"][:].tolist()) == ("i4", layers)
            assert (hits["z"].dtype, hits["z"].attrs["unit"], hits["z"][:].tolist()) == ("f4", "mm", [0.5, 1, 4])
            assert (hits["collection"].dtype, hits["collection"][:].tolist()) == ("u1", [0, 0, 1])
            assert hits.attrs["collections"] == "E H"
            assert "deposits" not in hits.attrs
            assert hits["id"].compression == ("gzip" if "--compress" in arguments else None)


@pytest.mark.parametrize("most", [5, 2000])
def test_collections_are_joined_event_by_event_and_copies_dropped(convert, most):
    random = np.random.default_rng(most)
    ids = [[random.choice(4 * most, random.integers(most), replace=False) << 40 for _ in range(9)] for _ in "ABC"]
    write_edm4hep(**{name: edm_hits(some, ak.Array(some) / 2**40) for name, some in zip("ABC", ids, strict=True)})
    convert("in.root", "--collections", "A,B,C", "-o", "out.h5")
    expected = [list(dict.fromkeys(np.concatenate(event).tolist())) for event in zip(*ids, strict=True)]
    assert calopipe.read("out.h5").hits.id.tolist() == expected


def test_deposits_are_marked_and_never_mixed_with_digitised_hits(convert):
    deposits = edm_hits([[1, 1]], [[1.0, 1]], contributions_begin=[[0, 0]])
    write_edm4hep(A=deposits)
    write_edm4hep("both.root", A=deposits, D=edm_hits([[2]], [[1.0]]))
    convert("in.root", "-o", "out.h5")
    with h5py.File("out.h5") as file:
        assert (file["hits"].attrs["deposits"], file["hits/energy"][:].tolist()) == ("simulated", [1000, 1000])
    assert "differ in having the attribute deposits" in convert("in.root", "both.root", "-o", "new.h5", status=1)
    assert "A holds simulated deposits" in convert("both.root", "--collections", "A,D", "-o", "new.h5", status=1)


def test_a_copy_of_a_simulated_collection_counts_once(convert):
    deposits = edm_hits([[1, 2]], [[1.0, 2]], contributions_begin=[[0, 0]])
    write_edm4hep(A=deposits, B=deposits)
    convert("in.root", "-o", "out.h5")
    assert calopipe.read("out.h5").hits.energy.tolist() == [[1000, 2000]]


def test_an_lcio_encoding_gives_a_geometry_with_its_layers(convert):
    cells = [(1 | 2 << 3 | i << 6 | k << 24, 10.0 * i, 100.0 + k) for i in range(3) for k in range(2)]
    ids, x, z = ([list(values)] for values in zip(*cells, strict=True))
    write_edm4hep(encodings={"E": "M:3,S-1:3,I:9,J:9,K-1:6"}, E=edm_hits(ids, z) | {"position.x": x})
    convert("--geometry", "in.root", "--distance", "11mm", "-o", "g.h5")
    assert calopipe.read_geometry("g.h5").samplings["name"] == ["E_layer0", "E_layer1"]


def test_lcio_ids_may_repeat_in_another_calorimeter(convert):
    encodings = dict.fromkeys("EH", "M:3,S-1:3,I:9,J:9,K-1:6")
    write_edm4hep(encodings=encodings, E=edm_hits([[9]], [[1.0]]), H=edm_hits([[9]], [[2.0]]))
    convert("in.root", "-o", "out.h5")
    assert calopipe.read("out.h5").hits.energy.tolist() == [[1000, 2000]]


@pytest.mark.parametrize(
    ("tower", "energy", "reason"), [(113, 1.9, "are in one calorimeter"), (114, 2.0, "have the same sums of energy")]
)
def test_tiles_and_their_sums_are_not_both_taken(convert, tower, energy, reason):
    tiles, towers = edm_hits([[113 | 1 << 8, 113 | 2 << 8]], [[0.5, 1.5]]), edm_hits([[tower]], [[energy]])
    write_edm4hep(Tiles=tiles, Towers=towers)
    assert f"Tiles and Towers {reason}" in convert("in.root", "-o", "out.h5", status=1)
    convert("in.root", "--collections", "Towers", "-o", "out.h5")
    write_edm4hep(HcalRecHits=tiles, HcalMergedHits=towers)
    convert("in.root", "-o", "out.h5")
    assert calopipe.read("out.h5").hits.energy.tolist() == [[500, 1500]]


def test_a_subset_is_followed_in_its_order(convert):
    write_edm4hep(
        A=edm_hits([[1, 2], [3]], [[1.0, 2], [3]]),
        B=edm_hits([[7], [8]], [[7.0], [8]]),
        Tracker={"cellID": [[5], []]},
        Some_objIdx=references([("A", 1), ("B", 0), ("A", 0)], [("B", 0)]),
        Tracks_objIdx=references([("Tracker", 0)], []),
        Beyond_objIdx=references([("A", 2)], []),
    )
    options = ["in.root", "-o", "out.h5", "--collections"]
    assert "Tracks is a subset that refers to Tracker" in convert(*options, "Tracks", status=1)
    assert 'points beyond "A.cellID"' in convert(*options, "Beyond", status=1)
    for names, expected in ("Some", [[2, 7, 1], [8]]), ("Some,A", [[2, 7, 1], [8, 3]]):
        convert(*options, names)
        assert calopipe.read("out.h5").hits.id.tolist() == expected


def test_positions_that_were_never_filled_in(convert):
    write_edm4hep(A=edm_hits([[1, 2]], [[1.0, 2]]) | {f"position.{axis}": [[0.0, 0]] for axis in "xyz"})
    assert "have no positions" in convert("--geometry", "in.root", "-o", "g.h5", status=1)
    convert("in.root", "-o", "out.h5")
    assert calopipe.read("out.h5").hits.fields == ["energy", "id"]


def write_simulation(**more):
    """A photon makes an electron. These two and a pion leave energy in two collections that share their steps."""
    motion = {name: [[1.0, 1, 1]] for name in ("mass", "momentum.x", "momentum.y", "momentum.z")}
    parents = {"parents_begin": [[0, 0, 0]], "parents_end": [[0, 0, 1]]}
    write_edm4hep(
        E=edm_hits([[1, 2]], [[4.0, 1]], contributions_begin=[[0, 2]], contributions_end=[[2, 3]]),
        H=edm_hits([[3]], [[8.0]], contributions_begin=[[0]], contributions_end=[[1]]),
        _E_contributions=references([("Steps", 3), ("Steps", 1), ("Steps", 2)]),
        _H_contributions=references([("Steps", 0)]),
        Steps={"time": [[9.0, 5, 6, 7]], "energy": [[8.0, 1, 1, 3]], "stepPosition.x": [[0.0] * 4]},
        _Steps_particle=references([("MCParticles", row) for row in (1, 1, 0, 2)]),
        MCParticles={"PDG": [[22, 211, 11]], "generatorStatus": [[1, 1, 0]]} | motion | parents,
        _MCParticles_parents=references([("MCParticles", 0)]),
        **more,
    )


def test_shared_contributions_give_times_and_true_showers(convert):
    write_simulation()
    convert("in.root", "--true-showers", "-o", "out.h5")
    event = calopipe.read("out.h5")[0]
    assert event.hits.time.tolist() == [5, 6, 9]
    assert (event.showers.pdg.tolist(), event.showers.energy.tolist()) == ([211, 22], [9000, 4000])
    assert event.showers.members.hit.tolist() == [[0, 2], [0, 1]]
    assert event.showers.members.weight.tolist() == [[0.25, 1], [0.75, 1]]
    assert event.showers.x.tolist() == pytest.approx([(4 + 64) / 9, (12 + 1) / 4])


def test_digitised_hits_share_out_as_their_deposits_do(convert):
    write_simulation(D=edm_hits([[9, 1]], [[5.0, 100]]))
    assert "some hits belong to no true shower" in convert("in.root", "--true-showers", "-o", "out.h5")
    showers = calopipe.read("out.h5").showers[0]
    assert (showers.energy.tolist(), showers.members.hit.tolist()) == ([75000, 25000], [[1], [1]])


def test_stored_clusters_point_at_the_rows_of_the_joined_hits(convert):
    position = {"position.x": [[3.0], [0]], "position.y": [[0.0], [1]], "position.z": [[4.0], [0]]}
    write_edm4hep(
        A=edm_hits([[1, 2], [3]], [[1.0, 2], [3]]),
        B=edm_hits([[2, 7], [8]], [[2.0, 7], [8]]),
        C={"energy": [[9.0], [8]], "hits_begin": [[0], [0]], "hits_end": [[2], [1]]} | position,
        _C_hits=references([("B", 1), ("B", 0)], [("B", 0)]),
    )
    convert("in.root", "--clusters", "stored=C", "-o", "out.h5")
    stored = calopipe.read("out.h5").stored
    assert stored.members.hit.tolist() == [[[1, 2]], [[1]]]  # B's first hit is a copy of A's second
    assert (stored.et.tolist(), stored.eta[0, 0]) == ([[5400], [8000]], pytest.approx(np.log(3)))
    with h5py.File("out.h5") as file:
        assert file["stored_members/hit"].attrs["refers_to"] == "hits"
    options = ["in.root", "-o", "new.h5", "--clusters"]
    assert "have hits in B; take those" in convert(*options, "C", "--collections", "A", status=1)
    assert 'no collection of clusters "D"; it has C' in convert(*options, "D", status=1)
    assert "the name hits is taken" in convert(*options, "hits=C", status=2)


@pytest.mark.parametrize("kind", ["mktree", "mkrntuple"])
def test_streaming_unpacks_each_basket_once(tmp_path, monkeypatch, kind):
    random = np.random.default_rng(3)
    counts = random.integers(0, 40, 300)
    energy = ak.unflatten(random.random(counts.sum(), np.float32), counts)
    cells = ak.unflatten(np.arange(counts.sum(), dtype="u8"), counts)
    hits = ak.zip({"cellID": cells, "energy": energy, "position": ak.zip(dict.fromkeys("xyz", energy))}, depth_limit=2)
    data = {"A": hits} if kind == "mkrntuple" else {f"A.{k}": v for k, v in edm_hits(cells, energy).items()}
    with uproot.recreate(tmp_path / "in.root") as file:
        tree = getattr(file, kind)("events", {name: values[:70] for name, values in data.items()})
        for start in range(70, 300, 70):
            tree.extend({name: values[start : start + 70] for name, values in data.items()})
    loads, load = [], trees.TreeTable._load
    monkeypatch.setattr(trees.TreeTable, "_load", lambda *given: loads.append(given[1]) or load(*given))
    for module, name in (trees, "_SPAN_BYTES"), (trees, "_BLOCK_BYTES"), (sources, "BATCH_ROWS"):
        monkeypatch.setattr(module, name, 3000)
    found = [batches.arrays(batch.collections["hits"]) for batch in sources.iterate([tmp_path / "in.root"])]
    assert len(found) > 3
    assert np.array_equal(np.concatenate([np.diff(part["offsets"]) for part in found]), counts)
    assert np.array_equal(np.concatenate([part["x"] for part in found]), ak.flatten(energy))
    assert loads.count("A.energy") == loads.count("A.cellID") == 5


@pytest.mark.parametrize("kind", ["ttree", "rntuple"])
def test_the_toy_files_give_what_podio_reads(convert, shared, kind):
    dump = (shared / "data/samples/toy-edm4hep.podio-dump.txt").read_text()
    path = shared / f"data/samples/toy-edm4hep-{kind}.root"

    def told(name, key):
        return pytest.approx([1000 * float(n) for n in re.findall(rf" {name} .*? {key}=(\S+)", dump)], rel=1e-4)

    convert(path, "--clusters", "ToyClusters", "--true-showers", "-o", "out.h5")
    events = calopipe.read("out.h5")
    members = ak.flatten(events.ToyClusters.members, axis=2)
    assert ak.sum(events.ToyClusters.energy, axis=1).tolist() == told("ToyClusters", "energy")
    assert ak.sum(events.hits.energy[members.hit], axis=1).tolist() == told("ToyClusters", "hit_energy")
    assert ak.sum(events.showers.energy, axis=1).tolist() == told("ECalBarrelHits", "energy")
    convert(path, "--collections", "LeadingHits", "-o", "out.h5")
    assert ak.sum(calopipe.read("out.h5").hits.energy, axis=1).tolist() == told("LeadingHits", "energy")


def test_the_samples_of_epic_clic_and_delphes(convert, shared):
    samples = shared / "data/samples"
    assert "neither ids nor energies" in convert(samples / "delphes.edm4hep.root", "-o", "out.h5", status=1)
    convert(samples / "epic-reco.edm4eic.root", "--clusters", "stored=EcalEndcapPClusters", "-o", "out.h5")
    events = calopipe.read("out.h5")
    assert (ak.count(events.hits.layer), ak.count(events.stored.energy)) == (821, 40)
    members = ak.flatten(events.stored.members, axis=2)
    shared_out = ak.sum(events.hits.energy[members.hit] * members.weight, axis=1)
    assert shared_out.tolist() == pytest.approx(ak.sum(events.stored.energy, axis=1).tolist(), rel=1e-5)
    convert(samples / "clic_gamma_barrel.root", "--clusters", "stored=PandoraClusters_EDM4hep", "-o", "out.h5")
    stored = calopipe.read("out.h5").stored
    assert (ak.count(stored.energy), len(stored.members[0, 0])) == (11, 149)


@pytest.mark.parametrize(
    ("name", "options", "hits", "particles"),
    [
        ("clic_gamma_barrel.root", [], 2386, 10),
        ("clic_gamma_barrel.root", ["--collections", "EB_SimCaloHits_EDM4hep"], 2567, 10),
        ("global_converter_maps.root", [], 17536, 92),
    ],
)
def test_the_edm4hep_samples_convert_and_cluster(convert, shared, program, name, options, hits, particles):
    convert(shared / "data/samples" / name, *options, "-o", "events.h5")
    distance = ["--distance", "12mm"] if name.startswith("clic") else []  # that file has no encoding
    convert("--geometry", shared / "data/samples" / name, *distance, "-o", "geometry.h5")
    events = calopipe.read("events.h5")
    assert (ak.count(events.hits.id), ak.count(events.particles.pdg)) == (hits, particles)
    seed = 50 if hits == 2386 else 1  # deposits are about a 36th of the digitised energies
    files = {"job.geometry": "geometry.h5", "input.files": "events.h5", "output.file": "out.h5"}
    keys = {"input.sampling_fraction": 1, "grown.seed_energy": seed, "grown.grow_energy": 0}
    calopipe.run("calopipe:generic.ini", files, keys, backend="cpu")
    clustered = ak.sum(calopipe.read("out.h5").clusters.energy, axis=1) / ak.sum(events.hits.energy, axis=1)
    assert 0.6 < np.median(clustered) <= 1
