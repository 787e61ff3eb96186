"""Each kind of bad plugin gets one sentence with the file and the cause, before any event."""

import shutil
import subprocess
from pathlib import Path

import harness
import pytest
from sample_clusters import INPUT, OUTPUT, read_result, write_clusters

JOB = INPUT + "[mine]\nmodule = ./bad.so\n"
AFTER_A_COPY = JOB.replace("[mine]", "[copy]\nmodule = select\ncollection = clusters\n[mine]")
HEAD = "#include <calopipe/module.h>\n"
EMPTY = 'CP_MODULE = {CP_MODULE_HEAD, .name = "bad", %s};'
INPUT_OF = """
#define COLUMNS(X) X(%s, 1, 0, "", "")
CP_TABLE(wanted, COLUMNS)
typedef struct { cp_table clusters; } state;
static const cp_port ports[] = {CP_PORT(state, clusters, CP_ROLE_INPUT, 0, "from", "", NULL, wanted, ""), {0}};
"""


def build(source, *flags, name="bad.so"):
    headers = f"-I{harness.SOURCE / 'framework'}"
    command = ["cc", "-w", "-shared", "-fPIC", headers, *flags, "-o", name, "-x", "c", "-"]
    subprocess.run(command, input=HEAD + source, text=True, check=True)


@pytest.fixture(autouse=True)
def _input():
    write_clusters(rows=[2])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int something;", "has no module descriptor"),
        ("int lost(void *, cp_context *);" + EMPTY % ".configure = lost", "has the unresolved symbol lost"),
        (EMPTY % ".abi = 2", "was built for ABI version 2, and this calopipe has 3; rebuild this plugin"),
        (EMPTY % '.writes = "file"', 'lists "file" in .reads, .writes or .neutral, but has no such key'),
        (
            'const struct { cp_param one; long after[8]; } p = {{"a", CP_PARAM_BOOL, 0, "no", "", 0, 0, ""}, {7}};'
            + EMPTY % ".params = &p.one, .state_size = 1",
            "has parameters that do not end with CP_PARAMS_END",
        ),
        (EMPTY % ".abi = 4", "was built for ABI version 4, and this calopipe has 3; rebuild this plugin"),
        (EMPTY % ".module_size = sizeof(cp_module) - 8", "has structures of other sizes"),
        (EMPTY % ".param_size = 44", "has structures of other sizes"),
        (EMPTY % ".cuda = 1", "was compiled by nvcc, so it must be called NAME.cuda.so"),
        ('CP_MODULE = {.name = "bad"};', "has a descriptor that does not start with CP_MODULE_HEAD"),
        (INPUT_OF % "float, eta" + EMPTY % ".ports = ports", "has its port 1 outside its state; set .state_size"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_library_is_refused(run_job, tmp_path, source, message):
    build(source)
    lines = run_job(JOB, "--backend", "cpu", status=2).stderr.splitlines()
    assert len(lines) == 1
    assert f"job.ini:5: [mine] {tmp_path}/bad.so {message}" in lines[0]


def test_a_file_that_is_no_library_is_refused(run_job, calopipe, tmp_path):
    Path("bad.so").write_text("int main() {}\n" * 20)
    assert f"{tmp_path}/bad.so is not a shared library" in run_job(JOB, status=2).stderr
    listing = calopipe("modules", env={"CALOPIPE_PLUGIN_PATH": "."}).stdout
    assert "unusable" in listing and "histogram" in listing


def test_a_missing_module_names_the_folders(run_job, tmp_path):
    Path("own").mkdir()
    overrides = ["mine.module=histogam", "job.plugin_path=own"]
    text = run_job(JOB, *overrides, env={"CALOPIPE_PLUGIN_PATH": "/first:/second"}, status=2).stderr
    assert f'no module "histogam" in the folders {tmp_path}/own /first /second {harness.PREFIX}/' in text
    assert 'did you mean "histogram"?' in text
    assert f"there is no plugin {tmp_path}/bad.so" in run_job(JOB, status=2).stderr
    assert 'job.ini:5: [mine] has no key "modul"' in run_job(JOB.replace("module = .", "modul = ."), status=2).stderr


def test_the_search_path_is_taken_in_order(run_job, calopipe):
    for folder in ("own", "variable"):
        Path(folder).mkdir()
        build(EMPTY % f'.name = "from_{folder}"', name=f"{folder}/tally.so")
    options = {"command": "check", "env": {"CALOPIPE_PLUGIN_PATH": "variable"}}
    assert "from_variable" in run_job(JOB, "mine.module=tally", **options).stdout
    assert "from_own" in run_job(JOB, "mine.module=tally", "job.plugin_path=own", **options).stdout
    assert "from_own" in calopipe("modules", "own/tally.so").stdout


def test_a_schema_that_differs_is_refused(run_job):
    build(INPUT_OF % "double, eta" + EMPTY % ".ports = ports, .state_size = sizeof(state)")
    text = run_job(AFTER_A_COPY, status=2).stderr
    assert all(word in text for word in ("[mine]", "eta", "f32", "f64"))


READS = (
    """
#include <stdio.h>
#define COLUMNS(X) X(%s, energy, 1, 0, "%s", "")
CP_TABLE(wanted, COLUMNS)
typedef struct { cp_table clusters; } state;
static const cp_port ports[] = {CP_PORT(state, clusters, CP_ROLE_INPUT, 0, "from", "", NULL, wanted, ""), {0}};
static int consume(void *s, cp_context *c, void *packed) {
    const wanted_const rows = wanted_read(cp_host_event(c, 0), ((state *)s)->clusters);
    for (uint32_t i = 0; i < rows.rows; i++)
        printf("%%.17g\\n", (double)rows.energy[i]);
    return 0;
}
"""
    + EMPTY % ".ports = ports, .state_size = sizeof(state), .consume = consume"
)


@pytest.mark.parametrize(
    ("kind", "unit", "factor"), [("double", "MeV", 1), ("double", "GeV", 1e-3), ("int64_t", "", 1)]
)
def test_a_source_s_column_is_converted_for_its_reader(run_job, kind, unit, factor):
    harness.write_events("in.h5", [{"energy": [1500, 4]}], collection="own")
    build(READS % (kind, unit))
    assert [float(line) for line in run_job(JOB, "--quiet").stdout.split()] == [1500 * factor, 4 * factor]


def test_what_cannot_be_converted_is_refused(run_job):
    harness.write_events("in.h5", [{"id": [1, 2], "energy": [1500, 4.5]}], collection="clusters")
    build(READS % ("int64_t", ""))
    assert "is 4.5 in row 1 of event 1:0; expected a number that is exactly" in run_job(JOB, status=1).stderr
    build(READS % ("float", "mm"))
    assert "reads clusters.energy in mm, but [input] makes it in MeV" in run_job(JOB, status=2).stderr
    build(READS % ("float", "GeV"))
    assert "reads copy.energy in GeV, but [copy] makes it in MeV" in run_job(AFTER_A_COPY, status=2).stderr


def test_a_plugin_without_a_cpu_build_is_refused(run_job):
    build(EMPTY % ".cuda = 1", name="bad.cuda.so")
    assert "bad.cuda.so has no build for the CPU back end" in run_job(JOB, "--backend", "cpu", status=2).stderr


@pytest.mark.gpu
def test_a_plugin_without_a_cuda_build_is_refused(run_job):
    build("static int produce(const void *s, cp_context *c) { return 0; }" + EMPTY % ".produce = produce")
    assert "bad.so has no build for the CUDA back end" in run_job(JOB, status=2).stderr
    shutil.copy("bad.so", "bad.cuda.so")
    assert "bad.cuda.so was not compiled by nvcc" in run_job(JOB, status=2).stderr


def test_a_fast_math_plugin_does_not_flush_tiny_numbers(run_job):
    start_up = subprocess.check_output(["cc", "-print-file-name=crtfastmath.o"], text=True).strip()
    build(EMPTY % "", start_up)  # what linking with -Ofast adds
    harness.write_events("in.h5", [{"energy": [1e-42]}])
    job = JOB + OUTPUT + "[tiny]\nmodule = histogram\ncollection = hits\nx = energy\nx_edges = 0 1e-43 1"
    run_job(job)
    assert list(read_result("tiny")[0]) == [0, 0, 1, 0, 0]
