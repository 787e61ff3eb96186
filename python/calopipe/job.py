"""How a job's settings are spelled, and running a job with the calopipe program."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from calopipe import installed
from calopipe.errors import Error, JobError

PathLike = str | os.PathLike[str]


def _value(key: str, value: object) -> str:
    """A Python value as a job file spells it. A path or a list item is one word, whatever it holds."""
    if value is None:
        raise Error(f'{key} is None; leave it out, or give "" for an empty value')
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return " ".join(_word(item) if isinstance(item, str) else _value(key, item) for item in value)
    return _word(os.fspath(value)) if isinstance(value, os.PathLike) else str(value)


def _word(word: str) -> str:
    if word and not any(letter.isspace() or letter in "\"',;#" for letter in word):
        return word
    return '"{}"'.format(word.replace('"', '""'))


def split_words(text: str) -> list[str]:
    """The items of a list as a job file spells it."""
    words = re.findall(r"""(?:"[^"]*")+|(?:'[^']*')+|[^\s,]+""", text)
    return [word[1:-1].replace(word[0] * 2, word[0]) if word[0] in "\"'" else word for word in words]


def assignments(overrides: Iterable[str | Mapping[str, object]]) -> list[str]:
    """Overrides as KEY=VALUE."""
    listed = ([one] if isinstance(one, str) else [f"{k}={_value(k, v)}" for k, v in one.items()] for one in overrides)
    return [text for texts in listed for text in texts]


def scan_axes(scan: Mapping[str, Iterable[object]] | None) -> list[str]:
    """A scan as KEY=VALUE,VALUE,... for each key."""
    return [
        f"{key}={values if isinstance(values, str) else ','.join(_value(key, value) for value in values)}"
        for key, values in (scan or {}).items()
    ]


def without_point(name: str) -> tuple[str, int | None]:
    """Splits a name such as clusters@3_members into clusters_members and 3."""
    stem, _, rest = name.partition("@")
    suffix = rest.lstrip("0123456789")
    return (name, None) if suffix == rest else (stem + suffix, int(rest.removesuffix(suffix)))


def _call(command: list[str]) -> tuple[int, str]:
    """The exit status and stderr. If Python is interrupted, the program gets the time to remove its partial files."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace") as process:
        try:
            errors = process.communicate()[1]
        except BaseException:
            process.terminate()
            process.communicate()
            raise
    return process.returncode, errors


def run(
    job: PathLike,
    *overrides: str | Mapping[str, object],
    backend: str | None = None,
    threads: int | None = None,
    batch: int | None = None,
    events: int | None = None,
    skip: int | None = None,
    only: tuple[int, int] | None = None,
    shard: tuple[int, int] | None = None,
    scan: Mapping[str, Iterable[object]] | None = None,
    force: bool = False,
    program: PathLike = "calopipe",
) -> dict[str, Any]:
    """Runs a job and returns its report. A job that fails raises JobError with the program's message.

    An override is "section.key=value" or a mapping from "section.key" to a value. The keywords are the options of
    `calopipe run`; `only` is (run, event) and `shard` is (i, n). The job's warnings go to stderr.
    """
    found = installed.program() if program == "calopipe" else shutil.which(program)
    if found is None:
        raise Error(f'the program "{program}" was not found; put it on the PATH, or give its path as program=')
    command = [os.fspath(found), "run", os.fspath(job), *assignments(overrides)]
    options = {"backend": backend, "threads": threads, "batch": batch, "events": events, "skip": skip}
    options["only"] = "{}:{}".format(*only) if only else None
    options["shard"] = "{}/{}".format(*shard) if shard else None
    for name, value in options.items():
        command += [] if value is None else [f"--{name}", str(value)]
    command += ["--force"] * force
    for axis in scan_axes(scan):
        command += ["--scan", axis]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        status, errors = _call([*command, "--report", str(report)])
        if status:
            raise JobError(errors.strip() or f"{program} ended with status {status}", status)
        sys.stderr.writelines(line for line in errors.splitlines(keepends=True) if "warning" in line.lower())
        result: dict[str, Any] = json.loads(report.read_bytes().decode(errors="replace"))
        return result
