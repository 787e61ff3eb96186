"""Fixtures that run the program under test. Every test works in its own temporary folder."""

import os
import subprocess
import textwrap

import harness
import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and harness.BACKEND != "cuda":
        pytest.skip("needs a GPU: see tests/run-gpu")
    if harness.SANITIZERS and (item.get_closest_marker("slow") or item.get_closest_marker("no_sanitizers")):
        pytest.skip("not run with sanitizers")
    if "thread" in harness.SANITIZERS and item.get_closest_marker("slow_in_teams"):
        pytest.skip("too slow under ThreadSanitizer")


def pytest_runtest_logreport(report):
    """Notes for .ci/run which tests lacked the recorded data."""
    if report.skipped and "../shared is absent" in str(report.longrepr) and "CALOPIPE_TEST_SKIPPED" in os.environ:
        with open(os.environ["CALOPIPE_TEST_SKIPPED"], "a") as file:
            print(report.nodeid.partition("[")[0], file=file)


@pytest.fixture(autouse=True)
def _environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(harness.PROGRAM.parent), prepend=os.pathsep)
    monkeypatch.setenv("CALOPIPE_PLUGIN_PATH", str(harness.TEST_PLUGINS))


@pytest.fixture(scope="session")
def shared():
    """The folder of recorded data and checkers."""
    if not (harness.SHARED / "data").is_dir():
        if "CALOPIPE_TEST_SHARED" in os.environ:
            pytest.fail(f"CALOPIPE_TEST_SHARED is set, but {harness.SHARED} holds no data")
        pytest.skip("../shared is absent")
    return harness.SHARED


@pytest.fixture(scope="session")
def calopipe():
    """calopipe(*arguments, status=0, env={}, **options of subprocess.run) gives the finished process.

    `run` and `bench` get the back end under test unless the arguments name one. status=None accepts any but a crash.
    """

    def call(*arguments, status=0, env=None, **options):
        command = [str(harness.PROGRAM), *map(str, arguments)]
        if arguments[:1] in (("run",), ("bench",)) and not any(word.startswith("--backend") for word in command):
            command += ["--backend", harness.BACKEND]
        options = {"capture_output": True, "text": True, "timeout": 300} | options
        done = subprocess.run(command, env=os.environ | (env or {}), check=False, **options)
        report = f"{' '.join(command)}\nended with status {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Sanitizer" not in report and "runtime error:" not in report, report
        assert done.returncode >= 0 if status is None else done.returncode == status, report
        return done

    return call


@pytest.fixture(params=["one back end", pytest.param("GPU against CPU", marks=pytest.mark.gpu)])
def reference(request):
    """The back end of the run that a test compares with. Without a GPU, the second case is reported as skipped."""
    return harness.BACKEND if request.param == "one back end" else "cpu"


@pytest.fixture
def run_job(calopipe, tmp_path):
    """run_job(job, *arguments, command="run", ...) writes that text to job.ini and runs that as `calopipe` does."""

    def call(job, *arguments, command="run", **options):
        (tmp_path / "job.ini").write_text(textwrap.dedent(job))
        return calopipe(command, "job.ini", *arguments, **options)

    return call
