"""Running one event of a job again, keeping every collection and all the reasons that the modules can give."""

import configparser
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from calopipe import detector, foreign, given
from calopipe.detector import Geometry
from calopipe.engine import library, wiring
from calopipe.engine.recipe import Recipe, by_key
from calopipe.engine.resident import Job
from calopipe.engine.streaming import sliced
from calopipe.errors import Error
from calopipe.events import Batch

Fed = dict[str, given.Table]
_EXPLAINING = ("topo_grow", "topo_split")  # the modules that give their reasons with the key `explain`


def recorded(text: str) -> Recipe:
    """The job that an output file records. A data file is not trusted to say which code to load."""
    parser = configparser.ConfigParser(delimiters=("=",), interpolation=None, default_section="")
    try:
        parser.read_string(text)
    except configparser.Error:
        raise Error("its record of the job is damaged") from None
    lines = []
    for section in parser.sections():
        lines.append(f"[{section}]")
        for key, value in parser[section].items():
            foreign_code = value if key in ("plugin_path", "include") else key == "module" and re.search(r"\W", value)
            if foreign_code or re.search(r"[^\w@-]", section + key) or not value.isprintable():
                raise Error("the job names plugins by their paths, and a data file never makes calopipe load code")
            lines.append(f"{key} = {value}")
    return Recipe(
        "\n".join([*lines, ""]), True, {}, [], (0, library.ALL, 0, 1, False, 0, 0, False, False), None, None, {}
    )


class Replay:
    """A job on the CPU that writes no file."""

    def __init__(self, recipe: Recipe) -> None:
        handle = recipe.open()
        outline = wiring.outline(handle, recipe)
        handle.ask("outline")  # again, since leaving the outputs out forgot the values
        explaining = [name for name in outline.sections if handle.text("value", name, "module") in _EXPLAINING]
        overrides = {key: text for key, text in recipe.overrides.items() if key.split(".")[0] not in outline.outputs}
        overrides |= by_key(["job.backend=cpu", *(f"{name}.explain=true" for name in explaining)])
        self._recipe = dataclasses.replace(recipe, overrides=overrides, keep=[wiring.EVERYTHING])
        path = handle.text("value", "job", "geometry")
        self._geometry = path[1:-1].replace(path[0] * 2, path[0]) if path.startswith(('"', "'")) else path

    def geometry(self) -> Geometry | None:
        """The job's geometry, if it has one."""
        return self._recipe.geometry or (detector.read_geometry(self._geometry) if self._geometry else None)

    def _run(self, only: tuple[int, int] | None, **events: Any) -> Batch:
        selection = (0, library.ALL, 0, 1, bool(only), *(only or (0, 0)), False, False)
        job = Job.__new__(Job)
        job.__setstate__(dataclasses.replace(self._recipe, selection=selection))
        with job:
            return job.run(**events).batch()

    def from_source(self, run: int, event: int) -> Iterator[Batch]:
        """Each event of the job's own source that has these numbers."""
        batch = self._run((run, event))
        return (sliced(batch, place, place + 1) for place in range(len(batch)))

    def from_arrays(self, tables: Fed, place: int, run: int, event: int) -> Iterator[Batch]:
        """The event at that place in the tables that a job was given."""
        own: dict[str, Any] = {}
        for name, table in tables.items():
            start, stop = map(int, table.offsets[place : place + 2])
            columns = {key: foreign.to_host(values[start:stop]) for key, values in table.columns.items()}
            scalars = {key: foreign.to_host(values[place : place + 1]) for key, values in table.scalars.items()}
            own[name] = {"offsets": np.array([0, stop - start]), **columns, "scalars": scalars}
        yield self._run(None, run=run, event=[event], per_event=own.pop("events", {}).get("scalars"), **own)


def agrees(replayed: Batch, stored: Batch, names: list[str]) -> bool:
    """Whether the collections came out as they did before, in every column that was kept."""
    kept = [name + part for name in names for part in ("", "_members") if name + part in stored.collections]
    return all(
        name in replayed.collections
        and np.array_equal(values, replayed.collections[name].columns.get(key, values[:0]), equal_nan=True)
        for name in kept
        for key, values in stored.collections[name].columns.items()
    )
