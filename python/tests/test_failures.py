"""A full disk, an output without a place, and signals: one line, and nothing left behind."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import calopipe
from calopipe.convert import sources


@pytest.fixture
def hits(convert):
    """Events in a file that is larger than 30 kB in every format."""
    random = np.random.default_rng(1)
    columns = {"id": random.integers(0, 2**63, (4, 2000)), "energy": random.random((4, 2000))}
    calopipe.write_events("hits.h5", hits=columns)
    for ending in ("csv", "parquet"):
        convert("hits.h5", "-o", f"hits.{ending}")


@pytest.mark.usefixtures("hits")
def test_a_full_disk_is_named(source):
    """One process of its own does it all, since a file that HDF5 failed to close crashed Python at its exit."""
    cases = [("hits.parquet", "out.h5"), ("hits.h5", "out.root"), ("hits.h5", "out.parquet"), ("hits.h5", "out.csv")]
    script = f"""from calopipe.convert.cli import main
assert [main([name, "-q", "-o", out]) for name, out in {[*cases, ("hits.csv", "out.h5")]}] == [1] * 5"""
    before = sorted(os.listdir())
    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
        env=os.environ | {"PYTHONPATH": str(source / "python")},
        capture_output=True,
        text=True,
    )
    *outputs, scratch = (line for line in done.stderr.splitlines() if not line.startswith("note:"))
    assert outputs == [f"calopipe-convert: {out}: File too large" for _, out in cases]
    assert scratch.endswith("(TMPDIR): File too large")
    assert (done.returncode, sorted(os.listdir())) == (0, before)


@pytest.mark.usefixtures("hits")
def test_an_output_is_named_as_it_was_given(convert):
    assert convert("hits.h5", "-o", "/proc/out.csv", status=1).startswith("calopipe-convert: /proc/out.csv: ")
    convert("hits.h5", "-o", "a" * 250 + ".csv")


@pytest.mark.usefixtures("hits")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_older_output(convert, monkeypatch, request, number):
    def read_then_signal(*arguments, read=sources.read_files):
        yield from read(*arguments)
        signal.raise_signal(number)

    previous = signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(number, previous))
    monkeypatch.setattr(sources, "read_files", read_then_signal)
    Path("out.h5").write_text("older")
    assert "interrupted" in convert("hits.csv", "-o", "out.h5", "--force", status=130)
    assert Path("out.h5").read_text() == "older"


@pytest.mark.usefixtures("program")
def test_an_interrupted_run_leaves_nothing(tmp_path, request):
    def interrupt_once_it_writes():
        while not list(tmp_path.glob("*.partial")):
            time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    threading.Thread(target=interrupt_once_it_writes, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        calopipe.run("calopipe:demo.ini", {"input.events": 2000, "output.file": tmp_path / "out.h5"}, backend="cpu")
    assert not list(tmp_path.iterdir())
