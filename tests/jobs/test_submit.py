"""calopipe submit, with stand-ins for Slurm's commands and with a real Slurm."""

import os
import subprocess
from pathlib import Path

import pytest
from event_files import write_inputs
from slurm_node import ask, running_slurm, wait_until


@pytest.fixture
def submit(_environment, calopipe, monkeypatch):
    """Submits four shards to a stand-in sbatch, and gives the arguments of each call to that."""
    write_inputs()
    Path("mocks").mkdir()
    scripts = {"sbatch": 'printf "%s\\n" "$@" "" >> sbatch.txt; echo "70;cluster"', "scontrol": "cat config.txt"}
    scripts["squeue"] = 'echo "$* $(env | grep ^SQUEUE_)" > squeue.txt; cat queue.txt'
    for name, text in scripts.items():
        Path("mocks", name).write_text(f"#!/bin/sh\n{text}\n")
        Path("mocks", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("mocks").resolve()), prepend=os.pathsep)

    def call(*arguments, queue="", **options):
        Path("queue.txt").write_text(queue)
        Path("sbatch.txt").write_text("")
        done = calopipe("submit", "cluster.ini", "--shards", 4, *arguments, **options)
        return done, [lines.split("\n") for lines in Path("sbatch.txt").read_text().split("\n\n")[:-1]]

    return call


def run_script(call, *shards):
    for shard in shards or [""]:
        subprocess.run(["sh", call[-1]], env=os.environ | {"SLURM_ARRAY_TASK_ID": str(shard)}, check=True)


def test_only_missing_shards_are_submitted_again(calopipe, submit):
    _, (array, merge) = submit()
    assert "--array=0-3" in array and "--dependency=afterok:70" in merge
    run_script(array, 1)
    _, (array, merge) = submit()
    assert "--array=0,2-3" in array
    _, (array, merge) = submit(queue="60 3\n61 N/A\n")
    assert "--array=0,2" in array and "--dependency=afterok:70,afterany:60" in merge
    run_script(array, 0, 2)
    done, calls = submit(queue="60 3\n61 N/A\n")
    assert not calls and "in the queue" in done.stdout
    run_script(array, 3)
    _, (merge,) = submit()
    assert not any(word.startswith("--dependency") for word in merge)
    run_script(merge)
    done, calls = submit()
    assert not calls and "is complete" in done.stdout
    calopipe("run", "cluster.ini", "output.file=whole.h5")
    calopipe("diff", "out.h5", "whole.h5")
    done, calls = submit("clusters.seed_threshold=5", status=2)
    assert not calls and "clusters.seed_threshold differs" in done.stderr


def test_a_changed_job_is_refused_while_the_first_is_in_the_queue(submit):
    submit()
    queue = "70 0\n70 1\n70 2\n70 3\n71 N/A\n"
    for change in ("clusters.seed_threshold=5", "--events=3", "--shards=2"):
        done, calls = submit(change, queue=queue, status=2)
        assert not calls and "scancel" in done.stderr
    assert "in the queue" in submit("job.memory_limit=1 GB", queue=queue)[0].stdout


def test_options_reach_sbatch_and_odd_names_stay_text(calopipe, submit):
    name = 'it\'s a "$HOME" $(touch x) `touch x` *.h5'
    Path("in.h5").rename("a b's $1.h5")
    quoted = '"' + name.replace('"', '""') + '"'
    arguments = ['input.files="a b\'s $1.h5"', "output.events_per_file=2", "--skip", 1, "--events", 10]
    options = ["--gpus", "1", "--comment", name, "--gres=gpu:1", "-pshort"]
    _, (array, merge) = submit(*arguments, f"output.file={quoted}", "--merge-option=--mem=1G", "--", *options)
    assert array[1:7] == options and merge[1:5] == ["--comment", name, "-pshort", "--mem=1G"]
    run_script(array, 0, 1, 2, 3)
    run_script(merge)
    calopipe("run", "cluster.ini", *arguments, "output.events_per_file=0")
    calopipe("diff", "out.h5", name)
    assert not list(Path().rglob("x"))


def test_many_shards_go_into_several_arrays_with_one_limit(submit):
    _, (*arrays, merge) = submit("--shards=2002", "--", "-a", "%7")
    assert [[word for word in call if word.startswith(("--array", "--dep", "-a"))] for call in [*arrays, merge]] == [
        ["--array=0-999%7"],
        ["--array=0-999%7", "--dependency=afterany:70"],
        ["--array=0-1%7", "--dependency=afterany:70"],
        ["--dependency=afterok:70:70:70"],
    ]
    run_script(arrays[2], 1)
    assert Path("out.h5.shards/output/shard-2001.h5").exists()
    _, (*arrays, merge) = submit("--shards=2002", queue=f"60 5 {arrays[1][-1]}\n")
    assert "--array=0-4,6-999" in arrays[1] and "--array=0" in arrays[2]
    assert "--array=%N" in submit("--", "--array=1-2", status=2)[0].stderr


def test_the_queue_is_asked_on_the_cluster_that_took_the_job(submit):
    _, (_, merge) = submit("--", "--clusters=cluster,other")
    assert merge.index("--clusters=cluster") > merge.index("--clusters=cluster,other")
    _, calls = submit(queue="CLUSTER: cluster\n70 0\n70 1\n70 2\n70 3\n", env={"SQUEUE_PARTITION": "other"})
    asked = Path("squeue.txt").read_text()
    assert "--clusters=cluster " in asked and "--all" in asked and "SQUEUE_" not in asked
    assert len(calls) == 1 and "--dependency=afterany:70" in calls[0] and "--clusters=cluster" in calls[0]


def test_a_merge_that_would_be_refused_is_refused_at_once(submit):
    Path("out.h5").write_bytes(Path("in.h5").read_bytes())
    done, calls = submit(status=2)
    assert not calls and "--force" in done.stderr
    _, (array, merge) = submit("--force")
    run_script(array, 0, 1, 2, 3)
    run_script(merge)
    assert "is complete" in submit()[0].stdout


def test_the_shards_of_a_second_format_are_merged(submit):
    toy = ["output.module=toy_format", "output.file=out.toy.txt"]
    _, (array, merge) = submit(*toy)
    run_script(array, 0, 1, 2, 3)
    run_script(merge)
    numbers = [line.split()[1] for line in Path("out.toy.txt").read_text().split("\n") if line.startswith("event ")]
    assert numbers == list(map(str, range(12))) and "is complete" in submit(*toy)[0].stdout


def test_the_shards_of_a_root_file_are_merged(submit):
    pytest.importorskip("root_files")
    _, (array, merge) = submit("output.file=out.root")
    run_script(array, 0, 1, 2, 3)
    run_script(merge)
    assert "is complete" in submit("output.file=out.root")[0].stdout
    with pytest.importorskip("uproot").open("out.root") as file:
        assert file["events/event"].array().tolist() == list(range(12))


def test_a_dry_run_prints_the_scripts_and_does_nothing(submit):
    done, calls = submit("--dry-run")
    assert '--shard "$shard/4"' in done.stdout and " merge " in done.stdout and "--array=0-3" in done.stdout
    assert not calls and not Path("out.h5.shards").exists()


def test_what_cannot_be_submitted(submit):
    causes = {
        "--shards=0": "from 1 to 100000",
        "--resume": "no option --resume",
        "--gpus=1": "go after --",
        "output.enabled=false": "no output",
        "clusters.seed_treshold=1": "did you mean",
        "output.file=in.h5": "would overwrite",
    }
    for argument, cause in causes.items():
        done, calls = submit(argument, status=2)
        assert not calls and cause in done.stderr
    Path("mocks/sbatch").write_text("#!/bin/sh\necho no such partition >&2; exit 1\n")
    done, _ = submit(status=1)
    assert "no such partition" in done.stderr and "Slurm did not take the job" in done.stderr


@pytest.mark.slow
def test_a_real_slurm_runs_four_shards_of_which_one_is_killed(calopipe, monkeypatch):
    """Its arrays hold three shards, and the folder's name has a pattern of Slurm's."""
    job = ["calopipe:demo.ini", "input.events=160", "--backend", "cpu"]
    sharded = [
        "submit",
        *job,
        "output.file=merged %a file.h5",
        "output.events_per_file=2",
        "--threads",
        1,
        "--shards",
        4,
    ]
    shards = Path("merged %a file.h5.shards/output")
    with running_slurm(monkeypatch):
        array = calopipe(*sharded, "--", "--time=5").stdout.split("\n")[0].split()[-1]
        wait_until((shards / "shard-2.000000.h5").exists)
        ask("scancel", "--signal=KILL", "--batch", f"{array}_2")
        wait_until(lambda: not ask("squeue", "--noheader"))
        assert not Path("merged %a file.h5").exists() and not (shards / "shard-2.000019.h5").exists()
        assert "submitted shards 2 of 4" in calopipe(*sharded).stdout
        assert "nothing to submit" in calopipe(*sharded).stdout
        wait_until(lambda: not ask("squeue", "--noheader"))
    assert "output " in (shards.parent / "shard-from-3-0.log").read_text()
    calopipe("run", *job, "output.file=whole.h5")
    calopipe("diff", "merged %a file.h5", "whole.h5")
