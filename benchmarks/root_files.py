#!/usr/bin/env python3
"""Prints how fast root_input reads and root_output writes, beside uproot, and the peak memory.

    benchmarks/root_files.py FOLDER [MILLIONS_OF_HITS]

It needs calopipe and root on the PATH, and writes its files into FOLDER unless they are there. Events have 16,000 hits
that do not repeat. Rates are in millions of hits for each CPU second, without the start, and the best of three.
"""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import uproot

HITS, REPEATS = 16_000, 3
# Two collections of CalorimeterHits, stored as podio stores them and with its list of collections.
WRITER = """
#include <ROOT/RNTupleWriter.hxx>
#include <random>
namespace edm4hep {
struct Vector3f { float x, y, z; };
struct CalorimeterHitData { uint64_t cellID; float energy, energyError, time; Vector3f position; int32_t type; };
}
namespace podio::root_utils {
struct CollectionWriteInfo { uint32_t collectionID; std::string dataType; bool isSubset; unsigned schemaVersion;
                             std::string name, storageType; };
}
void make(int events) {
    using Hits = std::vector<edm4hep::CalorimeterHitData>;
    TFile tree_file("ttree.root", "recreate", "", 101), flat_file("flat.root", "recreate", "", 101);
    TTree tree("events", "", 99, &tree_file), lists("podio_metadata", "", 99, &tree_file);
    TTree flat("events", "", 99, &flat_file);
    auto model = ROOT::RNTupleModel::Create();
    Hits *hits[] = {model->MakeField<Hits>("ECal").get(), model->MakeField<Hits>("HCal").get()};
    auto writer = ROOT::RNTupleWriter::Recreate(std::move(model), "events", "rntuple.root");
    std::vector<podio::root_utils::CollectionWriteInfo> rows;
    auto *address = &rows;
    for (unsigned i : {0, 1}) {
        rows.push_back({i + 1, "edm4hep::CalorimeterHitCollection", false, 6, i ? "HCal" : "ECal", ""});
        tree.Bronch(rows[i].name.c_str(), "vector<edm4hep::CalorimeterHitData>", &hits[i]);
    }
    lists.Bronch("events___CollectionTypeInfo", "vector<podio::root_utils::CollectionWriteInfo>", &address);
    std::vector<uint64_t> id;
    std::vector<float> energy, time;
    flat.Branch("id", &id), flat.Branch("energy_GeV", &energy), flat.Branch("time_ns", &time);
    std::mt19937 random(1);
    for (int event = 0; event < events; event++) {
        id.clear(), energy.clear(), time.clear();
        for (uint64_t system : {1, 2}) {
            hits[system - 1]->resize(system == 1 ? 12000 : 4000);
            uint64_t cell = 0;
            for (auto &hit : *hits[system - 1]) {
                cell += 1 + random() % 2000;
                const uint64_t layer = cell % 40, x = cell / 40 % 1000, y = cell / 40000;
                hit = {system | layer << 8 | x << 32 | y << 48, -0.01f * logf((random() + 1.0f) / 4.3e9f), 0,
                       7 + random() / 2e9f, {5.1f * x, 5.1f * y, 2000 + 5.05f * layer}};
                id.push_back(hit.cellID), energy.push_back(hit.energy), time.push_back(hit.time);
            }
        }
        tree.Fill(), flat.Fill(), writer->Fill();
    }
    lists.Fill(), tree_file.Write(), flat_file.Write();
}
"""
# The output has all columns read, and writes nothing, since its filter passes no event.
READING = """
[input]
module = root_input
[none]
module = select
keep = events
collection = hits
cuts = energy < 0
[output]
module = hdf5_output
file = none.h5
filter = none
collections = hits
"""
ENCODING = "input.encoding=system:8,layer:8,x:32:16,y:16"
MEMBERS = "cellID", "energy", "time", "x", "y", "z"


def run(*arguments: str, aside: str, threads: int = 1) -> tuple[float, float, float, float]:
    """The CPU seconds, the seconds on the clock, the peak memory in MB, and the seconds of the section `aside`."""
    options = ["--backend=cpu", f"--threads={threads}", "--force", "--report=report.json"]
    process = subprocess.Popen(
        ["calopipe", "run", *arguments, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"this failed: {process.args!r}")
    report = json.loads(Path("report.json").read_text())
    spent = next(one["us_per_event"] for one in report["modules"] if one["name"] == aside) * report["events"] / 1e6
    return usage.ru_utime + usage.ru_stime, report["seconds"], usage.ru_maxrss / 1000, spent / threads


def best(*arguments: str, aside: str = "none", threads: int = 1) -> tuple[float, float, float]:
    """The first three, with CPU seconds that leave out that section and the start, which a job of no events shows."""
    seconds, clock, memory, spent = min(run(*arguments, aside=aside, threads=threads) for _ in range(REPEATS))
    start = min(run(*arguments, "--events=0", aside=aside)[0] for _ in range(REPEATS))
    return (seconds - start) * (1 - spent / clock), clock, memory


def with_uproot(path: str) -> float:
    """The CPU seconds for the same columns: with libdeflate, and in whole clusters."""
    uproot.compression._DecompressZLIB.library = "deflate"
    tree = uproot.open(path, array_cache=None)["events"]
    if isinstance(tree, uproot.TTree):
        edges = tree.common_entry_offsets()
    else:
        edges = [*(cluster.num_first_entry for cluster in tree.cluster_summaries), tree.num_entries]
    names = [name for name in tree.keys() if path == "flat.root" or name.rpartition(".")[2] in MEMBERS]  # noqa: SIM118
    start = time.process_time()
    for first, end in itertools.pairwise(edges):
        for name in names:
            tree[name].array(entry_start=first, entry_stop=end)
    return time.process_time() - start


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    millions = int(sys.argv[2]) if sys.argv[2:] else 20
    if not Path("flat.root").exists():
        Path("make.C").write_text(WRITER)
        subprocess.run(["root", "-b", "-l", "-q", f"make.C({millions * 10**6 // HITS})"], check=True)
    Path("read.ini").write_text(READING)
    for name in ("ttree", "rntuple", "flat"):
        job = ["read.ini", f"input.files={name}.root", *[ENCODING] * (name != "flat")]
        seconds, clock, memory = best(*job)
        theirs = min(with_uproot(f"{name}.root") for _ in range(REPEATS))
        print(f"{name:8} uproot {millions / theirs:.1f}, root_input {millions / seconds:.1f}; {memory:.0f} MB")
        for threads in sorted({2, len(os.sched_getaffinity(0))} - {1}):
            _, shorter, memory = best(*job, threads=threads)
            print(f"{'':8} on {threads} threads {clock / shorter:.2f} times as fast; {memory:.0f} MB", flush=True)
    job = ["calopipe:clue.ini", "input.files=ttree.root", ENCODING, "output.file=out.edm4hep.root"]
    seconds, _, memory = best(*job, "clusters.min_density=0", aside="clusters")
    print(f"ttree    read, and written with its clusters: {millions / seconds:.1f}; {memory:.0f} MB")
