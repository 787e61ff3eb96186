"""The embedding examples, built and run as their first comments say, and the library inside another program."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import harness
import pytest

pytestmark = pytest.mark.no_sanitizers


def build(path):
    text = Path(shutil.copy(path, ".")).read_text()
    command = re.search(r"cc \w+\.c .*", text.replace("\\\n *", ""))[0]
    environment = os.environ | {"PKG_CONFIG_PATH": str(harness.PREFIX / "lib" / "pkgconfig")}
    subprocess.run(command, shell=True, check=True, env=environment)


@pytest.mark.parametrize("folder", ["examples", "tests/released"])
def test_the_example_clusters_its_own_event(folder):
    build(harness.SOURCE / folder / "embed.c")
    done = subprocess.run("./embed", capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.splitlines()) == ["20000 MeV at cell 1000", "5000 MeV at cell 90000"]
    assert sorted(os.listdir()) == ["embed", "embed.c"]


def test_threads_get_the_clusters_of_a_plain_run():
    build(harness.SOURCE / "examples/threads.c")
    line = ["./threads", "6", "24", "calopipe:demo.ini", "input.events=3", f"job.backend={harness.BACKEND}"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.fullmatch(rf"\d+ events/s on {harness.BACKEND}, [\d.]+ events in a batch, 0 wrong\n", done.stdout)


HOST = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1], ctypes.RTLD_LOCAL)
library.cp_job_error.restype = ctypes.c_char_p
job = ctypes.c_void_p()
library.cp_job_open_text(sys.argv[2].encode(), None, ctypes.byref(job)) or library.cp_job_start(job)
library.cp_job_run(job)
print(repr(library.cp_job_error(job)), hasattr(ctypes.CDLL(None), "cp_job_open"))
library.cp_job_close(job)
"""


@pytest.mark.parametrize(
    ("job", "shown"),
    [
        ("include = calopipe:demo.ini\n[input]\nevents = 1\n[output]\nenabled = false\n", False),
        ("[input]\nmodule = toy_source\n[more]\nmodule = toy_repeat\n", True),
    ],
    ids=["plugins that link the library", "plugins that do not"],
)
def test_the_library_can_be_loaded_locally(job, shown):
    line = [sys.executable, "-c", HOST, harness.PREFIX / "lib/libcalopipe.so.0", job]
    assert subprocess.check_output(line, text=True) == f"b'' {shown}\n"
