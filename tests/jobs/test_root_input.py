"""root_input, judged by the Python converter, which reads the same files with uproot."""

import os
import random
import shutil

import h5py
import numpy as np
import pytest
import root_files
from root_files import COPY, assert_same, datasets

ak, uproot = pytest.importorskip("awkward"), pytest.importorskip("uproot")
converter = pytest.importorskip("calopipe.convert.cli")

ROUNDS = int(os.environ.get("CALOPIPE_FUZZ_ROUNDS", "6"))
CLIC = "system:5,side:-2,module:8,stave:4,layer:9,submodule:4,x:32:-16,y:-16"


@pytest.fixture
def compare(run_job):
    """compare(path, **keys) reads the files both ways, and gives the finished job."""

    def call(path, *arguments, **keys):
        paths = [str(one) for one in (path if isinstance(path, list) else [path])]
        flags = [f"--{key.replace('_', '-')}" + ("" if value == "true" else f"={value}") for key, value in keys.items()]
        assert converter.main(["-q", *paths, *flags, "-o", "judge.h5", "--force"]) == 0
        with h5py.File("judge.h5") as file:
            names = [name for name in file if "offsets" in file[name] and not name.endswith("_members")]
        settings = [f"input.{key}={value}" for key, value in keys.items()]
        output = f"output.collections={' '.join(names)}"
        done = run_job(COPY, f"input.files={' '.join(paths)}", output, *settings, *arguments, "--force")
        assert_same("out.h5", "judge.h5")
        assert len(datasets("out.h5")["hits/energy"])
        return done

    return call


@pytest.fixture
def refusal(run_job):
    """The one line with which a job refuses a file."""

    def call(path, *arguments):
        done = run_job(COPY, f"input.files={path}", *arguments, status=None)
        lines = [line for line in done.stderr.splitlines() if "warning" not in line]
        assert done.returncode and len(lines) == 1 and str(path) in lines[0], done.stderr
        return lines[0]

    return call


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("clic_gamma_barrel", {"encoding": CLIC, "clusters": "pandora=PandoraClusters_EDM4hep"}),
        ("clic_gamma_barrel", {"collections": "EB_SimCaloHits_EDM4hep"}),
        ("global_converter_maps", {"true_showers": "true"}),
        ("epic-reco.edm4eic", {"clusters": "EcalEndcapPClusters"}),
        ("pions-sim.edm4hep", {"true_showers": "true"}),
        ("example-rntuple.edm4hep", {}),
        ("toy-edm4hep-ttree", {"clusters": "ToyClusters", "true_showers": "true"}),
        ("toy-edm4hep-ttree", {"collections": "LeadingHits,HCalBarrelHits,ECalBarrelHits"}),
        ("toy-edm4hep-rntuple", {"clusters": "ToyClusters", "true_showers": "true"}),
        ("toy-edm4hep-rntuple", {"collections": "LeadingHits"}),
    ],
)
def test_samples_give_the_hits_that_uproot_reads(compare, shared, name, keys):
    compare(shared / f"data/samples/{name}.root", "job.threads=3", **keys)


def test_a_fast_simulation_and_what_is_missing_are_refused(refusal, shared):
    toy = shared / "data/samples/toy-edm4hep-ttree.root"
    assert "fast simulation" in refusal(shared / "data/samples/delphes.edm4hep.root")
    assert 'did you mean "ECalBarrelHits"' in refusal(toy, "input.collections=EcalBarrelHit")
    assert "cannot be joined" in refusal(toy, "input.collections=ECalBarrelHits ECalBarrelSimHits")
    assert "take those" in refusal(toy, "input.collections=HCalBarrelHits", "input.clusters=ToyClusters")
    assert "does not apply" in refusal(toy, "input.unit=GeV")


def test_sampling_fractions_scale_each_collection(run_job, shared):
    pions = f"input.files={shared}/data/samples/pions-sim.edm4hep.root"
    chosen = "input.collections=ECalEndcapCollection HCalEndcapCollection"
    run_job(COPY, pions, chosen)
    run_job(COPY, pions, chosen, "input.sampling_fraction=0.5 0.25", "output.file=scaled.h5")
    plain = datasets("out.h5")
    assert set(plain["hits/collection"]) == {0, 1}
    assert (datasets("scaled.h5")["hits/energy"] == plain["hits/energy"] * (2 << plain["hits/collection"])).all()


def lists(events=40, most=3000, seed=1):
    generator = np.random.default_rng(seed)
    counts = generator.integers(0, most, events) * (generator.random(events) > 0.1)
    size = counts.sum()
    columns = {"id": generator.integers(0, 2**63, size).astype("u8") * 2, "E_GeV": generator.exponential(1, size)}
    columns |= {
        "t_ps": generator.normal(0, 900, size).astype("f4"),
        "gain": generator.integers(0, 4, size).astype("i2"),
    }
    return {"evt": np.arange(events) + 1000 * seed} | {key: ak.unflatten(v, counts) for key, v in columns.items()}


def write(path, data, kind="TTree", compression=uproot.ZLIB(1), steps=1):  # noqa: B008
    with uproot.recreate(path, compression=compression) as file:
        tree = (file.mktree if kind == "TTree" else file.mkrntuple)("events", data)
        for _ in range(steps - 1):
            tree.extend(data)
    return path


@pytest.mark.parametrize(
    ("kind", "compression"),
    [("TTree", one) for one in (None, uproot.ZLIB(1), uproot.ZSTD(3), uproot.LZ4(1), uproot.LZMA(1))]
    + [("RNTuple", uproot.ZSTD(3)), ("RNTuple", uproot.ZLIB(1))],
    ids=str,
)
def test_flat_trees_with_every_compression(compare, kind, compression):
    compare(write("in.root", lists(most=300), kind, compression, steps=3))


@pytest.mark.parametrize("kind", ["TTree", "RNTuple"])
def test_threads_shards_and_several_files_give_the_same_events(compare, run_job, calopipe, kind):
    paths = [write(f"in{seed}.root", lists(seed=seed), kind, steps=4) for seed in (1, 2)]
    compare(paths, "job.threads=7", "job.batch=2")
    for shard in range(3):
        run_job(COPY, "input.files=in?.root", f"output.file=shard{shard}.h5", f"--shard={shard}/3")
    calopipe("merge", "whole.h5", "shard0.h5", "shard1.h5", "shard2.h5")
    assert_same("whole.h5", "judge.h5")
    run_job(COPY, "input.files=in?.root", "--skip=157", "--events=5", "output.file=some.h5")
    assert list(datasets("some.h5")["events/event"]) == [1037, 1038, 1039, 2000, 2001]


@pytest.fixture(scope="module")
def written_by_root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    root_files.run_root(
        folder,
        """
        gInterpreter->Declare("struct Cal { int n = 0; std::vector<long> id; std::vector<double> energy; };");
        TFile file("all.root", "recreate");
        TTree vectors("vectors", ""), arrays("arrays", ""), rows("rows", ""), objects("objects", "");
        std::vector<int> id; std::vector<float> energy; ROOT::RVec<double> time; int n; float grid[2][3], some[50];
        short channel[50];
        struct { ULong64_t id; float energy; int event; } hit;
        void *cal = TClass::GetClass("Cal")->New();
        vectors.Branch("cell_id", &id, 500); vectors.Branch("cell_e", &energy, 700); vectors.Branch("t", &time);
        arrays.Branch("n", &n); arrays.Branch("channel", channel, "channel[n]/S");
        arrays.Branch("edep", some, "edep[n]/F");
        arrays.Branch("grid", grid, "grid[2][3]/F");
        rows.Branch("hit", &hit, "id/l:energy/F:event/I", 400);
        objects.Branch("cal", "Cal", &cal);
        auto model = ROOT::RNTupleModel::Create();
        auto item = std::make_unique<ROOT::RField<float>>("_0");
        item->SetTruncated(16);
        model->AddField(std::make_unique<ROOT::RVectorField>("time", std::move(item)));
        auto ids = model->MakeField<std::vector<std::array<int, 2>>>("id");
        auto energies = model->MakeField<std::vector<std::vector<double>>>("energy");
        auto times = model->GetDefaultEntry().GetPtr<void>("time");
        ROOT::RNTupleWriteOptions options;
        options.SetInitialUnzippedPageSize(64); options.SetMaxUnzippedPageSize(256);
        auto writer = ROOT::RNTupleWriter::Append(std::move(model), "fields", file, options);
        for (int event = 0; event < 60; event++) {
            n = event % 7 * 6; id.clear(); energy.clear(); time.clear(); ids->clear(); energies->clear();
            for (int i = 0; i < n; i++) {
                id.push_back(-2000000000 + 77 * i + event); energy.push_back(0.1 * i + event); time.push_back(0.3 * i);
                channel[i] = i + event; some[i] = 1.5 * i;
                hit = {0xFFFF000000000000 + i, 0.7f * i, event}; rows.Fill();
                if (i % 2) { ids->push_back({id[i - 1], id[i]}); energies->push_back({0.1 * i, 0.2 * event}); }
            }
            for (int i = 0; i < 6; i++) grid[i / 3][i % 3] = i + event;
            ((std::vector<long> *)((char *)cal + 8))->assign(id.begin(), id.end());
            ((std::vector<double> *)((char *)cal + 32))->assign(energy.begin(), energy.end());
            *(std::vector<float> *)times.get() = energy;
            vectors.Fill(); arrays.Fill(); objects.Fill(); writer->Fill();
            if (event % 25 == 24) writer->CommitCluster();
        }
        writer.reset();
        file.WriteTObject(&rows); /* with its last basket inside it */
        vectors.Write(); arrays.Write(); objects.Write();
        """,
    )
    return folder / "all.root"


@pytest.mark.parametrize(
    ("tree", "mapped"),
    [
        ("vectors", "time=t"),
        ("arrays", "hits=n"),
        ("arrays", "id=,energy=grid"),
        ("rows", "event=hit.event"),
        ("objects", "energy=energy"),
        ("fields", "time=time"),
    ],
)
def test_the_branches_that_root_writes(compare, written_by_root, tree, mapped):
    compare(written_by_root, tree=tree, map=mapped, unit="GeV,ns" if "time" in mapped else "GeV")


@pytest.mark.parametrize("threads", [1, 7])
def test_events_that_span_pages_and_repeat_hits(compare, tmp_path, threads):
    """Columns are split into planes, and their pages end at other hits. Those of the ids cannot be packed."""
    root_files.run_root(
        tmp_path,
        """
        gInterpreter->Declare("struct Place { float x, y, z; };"
                              "struct Hit { uint64_t cellID; float energy, time; Place position; };");
        struct Own { uint64_t id; float values[5]; };
        auto model = ROOT::RNTupleModel::Create();
        model->AddField(ROOT::RFieldBase::Create("ECal", "std::vector<Hit>").Unwrap());
        auto hits = (std::vector<Own> *)model->GetDefaultEntry().GetPtr<void>("ECal").get();
        ROOT::RNTupleWriteOptions options;
        options.SetInitialUnzippedPageSize(64); options.SetMaxUnzippedPageSize(1000);
        auto writer = ROOT::RNTupleWriter::Recreate(std::move(model), "events", "pages.root", options);
        TRandom3 random(1);
        for (int event = 0; event < 90; event++) {
            hits->resize(event % 9 * 70);
            for (Own &hit : *hits) {
                const float cell = random.Integer(event % 2 ? 900 : 9000000);
                hit = {(uint64_t)cell * 0x9E3779B97F4A7C15, {cell + random.Integer(2), 1, cell / 7, -cell, 3}};
            }
            writer->Fill();
            if (event % 40 == 39) writer->CommitCluster();
        }
        writer.reset();
        """,
    )
    compare("pages.root", f"job.threads={threads}", "job.batch=2", encoding="system:8,layer:-7")
    assert 23000 < len(datasets("out.h5")["hits/id"]) < 24500  # of 25,200


def test_hits_without_ids_need_neither_z_nor_an_event(compare):
    values = np.random.default_rng(1).random((3, 50))
    compare(write("in.root", {"x": values[0], "y": values[1], "weight": values[2]}), unit="cm,keV")


def test_what_a_flat_tree_leaves_in_doubt_is_refused(refusal, written_by_root):
    def tree(**columns):
        return write("in.root", {name: np.asarray(values) for name, values in columns.items()})

    assert 'choose one with the key "tree"' in refusal(written_by_root)
    assert '"energy" has no unit' in refusal(tree(event=[1], id=[1], energy=[1.0]))
    assert "two units" in refusal(tree(event=[1], id=[1], energy_GeV=[1.0]), "input.unit=energy=MeV")
    assert "could be the energy" in refusal(tree(event=[1], id=[1], E_MeV=[1.0], edep_MeV=[1.0]))
    assert "lie apart" in refusal(tree(event=[1, 2, 1], id=[1, 2, 3], E_MeV=[1.0] * 3))
    assert "map = event=" in refusal(tree(id=[1], E_MeV=[1.0]))
    assert "exactly" in refusal(tree(event=[1], id=[3.2e18], E_MeV=[1.0]))
    assert "would round" in refusal(tree(event=[1], id=[1], E_MeV=[1.0], t_ns=[1e12 + 0.5]))
    uneven = {"id": ak.Array([[1, 2]]), "E_MeV": ak.Array([[1.0]])}
    assert "has 2 values in entry 0" in refusal(write("in.root", uneven))


def edm4hep(path, **collections):
    """One event. A collection is its ids and energies."""
    data = {}
    for name, (ids, energies) in collections.items():
        data[f"{name}.cellID"] = ak.values_astype(ak.Array([ids]), "u8")
        for member in ("energy", "position.x", "position.y", "position.z"):
            data[f"{name}.{member}"] = ak.values_astype(ak.Array([energies]), "f4")
    return write(path, data)


def test_energy_never_counts_twice(compare, refusal):
    compare(edm4hep("copy.root", A=([1, 257, 513, 257], [1, 2, 3, 2]), B=([257], [2]), C=([2], [7])))
    assert len(datasets("out.h5")["hits/id"]) == 4
    assert "in one calorimeter" in refusal(edm4hep("in.root", A=([1, 257], [1, 2]), B=([513], [5])))
    assert "same sums" in refusal(edm4hep("in.root", A=([1, 257], [1, 2]), B=([2], [3])))
    assert "cell 1 in both A and B" in refusal(edm4hep("in.root", A=([1], [1]), B=([1], [2])), "input.collections=A B")


def test_files_of_other_contents_are_not_joined(run_job):
    edm4hep("a.root", A=([1], [1]))
    edm4hep("b.root", B=([1], [1]))
    assert "b.root has B as collection 0, and" in run_job(COPY, "input.files=a.root b.root", status=2).stderr


def test_a_foreign_or_truncated_file_gets_one_sentence(refusal, tmp_path):
    path, whole = tmp_path / "a#b?$HOME.root", write(tmp_path / "whole.root", lists()).read_bytes()
    for content, cause in [
        (b"", "not a ROOT file"),
        (whole[:-900], "cut short"),
        (whole[:100] + bytes(len(whole)), "ROOT"),
    ]:
        path.write_bytes(content)
        assert cause in refusal(path)


@pytest.mark.parametrize("kind", ["TTree", "RNTuple"])
def test_only_used_columns_are_read(run_job, refusal, tmp_path, kind):
    data = lists(most=200)
    path = write(tmp_path / "in.root", data, kind, None)
    content = bytearray(path.read_bytes())
    times = ak.to_numpy(ak.flatten(data["t_ps"]))
    place = content.index(times[:4].astype(">f4" if kind == "TTree" else "<f4").tobytes())
    content[place - 12 : place + 8] = b"\xff" * 20
    path.write_bytes(content)
    run_job(COPY, "output.columns=id energy")
    if kind == "TTree":  # uproot writes pages without checksums
        assert '"t_ps" is damaged' in refusal(path)


def test_a_page_with_the_wrong_checksum_is_refused(refusal, shared, tmp_path):
    source = shared / "data/samples/toy-edm4hep-rntuple.root"
    with uproot.open(source) as file:
        tuple_ = file["events"]
        column = next(c for c in tuple_.column_records if tuple_.field_records[c.field_id].field_name == "cellID")
        page = tuple_.page_link_list[0][column.idx].pages[0].locator
    content = bytearray(source.read_bytes())
    content[page.offset + page.num_bytes // 2] ^= 1
    (tmp_path / "in.root").write_bytes(content)
    assert "wrong checksum" in refusal("in.root")


@pytest.mark.parametrize("seed", range(6))
def test_damaged_baskets_never_crash(run_job, written_by_root, tmp_path, seed):
    generator, content = random.Random(seed), bytearray(written_by_root.read_bytes())
    with uproot.open(written_by_root) as file:
        tree = ["vectors", "arrays"][seed % 2]
        starts = [int(seek) for branch in file[tree].values() for seek in branch.member("fBasketSeek") if seek]
    for _ in range(2):
        content[generator.choice(starts) + generator.randrange(130)] = generator.randrange(256)
    (tmp_path / "in.root").write_bytes(content)
    done = run_job(COPY, f"input.tree={tree}", "input.unit=GeV ns", status=None)
    assert done.returncode == 0 or (done.stderr.count("\n") == 1 and "in.root" in done.stderr), done.stderr


def assert_result_or_sentence(done):
    lines = [line for line in done.stderr.splitlines() if "warning" not in line]
    assert len(lines) == bool(done.returncode), done.stderr


def damaged(text, generator):
    start = generator.randrange(len(text))
    new = generator.choice([*',:=-[]{}"_0', "9" * 22, "", text[:start]])
    return text[:start] + new + text[start + generator.randrange(3) :]


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_damaged_keys_headings_and_records_never_crash(run_job, shared, seed):
    generator = random.Random(seed)
    texts = ["e_GeV", "id=cell", "time=ps", '{"t": "ps"}', '{"hits": {"deposits": "simulated", "collections": "A B"}}']
    which = seed % (len(texts) + 1)
    heading, mapped, unit, units, marks, encoding = (
        damaged(text, generator) if i == which else text for i, text in enumerate([*texts, CLIC])
    )
    with uproot.recreate("in.root") as file:
        file.mktree("hits", {name: np.arange(3) for name in ("event", "cell", "t", heading.replace("/", ""))})
        file["calopipe_units"], file["calopipe_attributes"] = units, marks
    keys = [f"input.map={mapped}", f"input.unit={unit}"]
    if which == len(texts):
        keys = [f"input.files={shared}/data/samples/clic_gamma_barrel.root", f"input.encoding={encoding}"]
    assert_result_or_sentence(run_job(COPY, *keys, "--events=1", "--quiet", status=None))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_damaged_references_of_edm4hep_never_crash(run_job, seed):
    """Two hits with three contributions from two particles, and a cluster. Only the first round leaves them whole."""
    generator, podio = random.Random(seed), pytest.importorskip("calopipe.convert.podio")
    places = {f"position.{axis}": [1.0, 2] for axis in "xyz"}
    tables = {
        "E": {"cellID": [1, 2], "energy": [4.0, 1], "contributions_begin": [0, 2], "contributions_end": [2, 3]}
        | places,
        "Steps": {"time": [9.0, 5, 6], "energy": [3.0, 1, 1], "stepPosition.x": [0.0] * 3},
        "MCParticles": {"PDG": [22, 11], "generatorStatus": [1, 0], "parents_begin": [0, 0], "parents_end": [0, 1]}
        | {name: [1.0, 1] for name in ("mass", "momentum.x", "momentum.y", "momentum.z")},
        "C": {"energy": [5.0, 0], "hits_begin": [0, 2], "hits_end": [2, 2]} | places,
    }
    links = {"_E_contributions": ("Steps", [0, 1, 2]), "_Steps_particle": ("MCParticles", [0, 1, 1])}
    for name, (target, rows) in (
        links | {"_MCParticles_parents": ("MCParticles", [0]), "_C_hits": ("E", [0, 1])}
    ).items():
        tables[name] = {"index": rows, "collectionID": [podio.collection_id(target)] * len(rows)}
    branches = {f"{name}.{key}": list(values) for name, table in tables.items() for key, values in table.items()}
    for name in generator.sample(
        [name for name in branches if "_" in name or "Steps" in name], min(seed, 1 + seed % 2)
    ):
        branches[name][-1:] = generator.choice([[], [-2], [0], [1], [2], [99], [0, 0]])
    write("in.root", {name: ak.Array([values]) for name, values in branches.items()})
    keys = ["input.true_showers=true", "input.clusters=C", "output.collections=hits showers C"]
    assert_result_or_sentence(run_job(COPY, *keys, "--quiet", status=None if seed else 0))


def test_a_url_goes_to_root_unchanged(compare, run_job, refusal, shared):
    with root_files.xrootd() as (folder, address):
        for kind in ("ttree", "rntuple"):
            compare(shutil.copy(shared / f"data/samples/toy-edm4hep-{kind}.root", folder / f"{kind}.root"))
            url = f"{address}/{kind}.root?x=[1]"
            run_job(COPY, f"input.files={url}", "output.collections=hits particles", "job.threads=3", "--force")
            assert_same("out.h5", "judge.h5")
            with h5py.File("out.h5") as file:
                assert url in file["provenance/job"][()].decode()
        assert "cannot open it" in refusal(f"{address}/absent.root")
