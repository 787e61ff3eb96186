"""All that the caller said about a job. It is plain data, so the job can be opened again in any process."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from calopipe import foreign, job, units
from calopipe.engine import library
from calopipe.engine.handle import Handle
from calopipe.errors import Error

if TYPE_CHECKING:
    from calopipe.detector import Geometry

Sections = Mapping[str, Mapping[str, object]]


@dataclass(frozen=True)
class Recipe:
    """The arguments of `Job`. The overrides are by SECTION.KEY in lower case, and hold all that `set` has added."""

    job: str
    is_text: bool
    overrides: dict[str, str]
    scan: list[str]
    selection: tuple[int, ...]  # the fields of cp_selection
    keep: list[str] | None
    geometry: "Geometry | None"
    conditions: dict[int, dict[str, units.Array]]
    folder: str = field(default_factory=os.getcwd)  # where relative paths start
    name: str = field(default_factory=lambda: os.urandom(16).hex(), init=False)

    def open(self) -> Handle:
        """The job, not yet started."""
        moved = not self.is_text and not self.job.startswith("calopipe:") and self.folder != os.getcwd()
        handle = Handle(
            os.path.join(self.folder, self.job) if moved else self.job, self.is_text, self.overrides.values()
        )
        handle.call("folder", self.folder)
        handle.call("select", library.Selection(*self.selection))
        if self.geometry is not None:
            give_geometry(handle, self.geometry.cells, self.geometry.samplings, self.geometry.neighbours)
        for run, tables in self.conditions.items():
            for name, table in tables.items():
                numbers = (table.ctypes.data, len(table), table[0].size, library.DTYPES.index(table.dtype))
                handle.call("conditions", name, run, library.Numbers(*numbers), "")
        for axis in self.scan:
            handle.call("scan", axis)
        return handle


def by_key(overrides: Iterable[str | Mapping[str, object]]) -> dict[str, str]:
    """Overrides as `Recipe` holds them."""
    return {text.partition("=")[0].strip().lower(): text for text in job.assignments(overrides)}


def job_text(sections: Sections) -> str:
    """A job file, from a mapping of its sections to their keys and values."""
    lines = []
    for name, keys in sections.items():
        if not isinstance(keys, Mapping):
            raise Error(f'the job\'s "{name}" must be a section that maps keys to values, as in {{"module": "clue"}}')
        lines += [f"[{name}]", *job.assignments([keys])]
    if broken := [line for line in lines if len(line.splitlines()) > 1]:
        raise Error(f"{broken[0]!r} has a line break")
    return "\n".join([*lines, ""])


def checked_conditions(given: Mapping[Any, Any]) -> dict[int, dict[str, units.Array]]:
    """Copies of the tables by first run, from a mapping of names to tables, or of first runs to such mappings."""
    by_run = given if all(isinstance(tables, Mapping) for tables in given.values()) else {0: given}
    checked: dict[int, dict[str, units.Array]] = {}
    for run, tables in by_run.items():
        own = checked[int(units.cast(run, np.uint32, "a first run of the conditions"))] = {}
        for name, values in tables.items():
            table = units.cast(foreign.to_host(values), units.TYPES.get(name), f"the conditions table {name}")
            if table.ndim not in (1, 2) or not table.size:
                raise Error(f"the conditions table {name} has the shape {table.shape}; expected [rows] or [rows, k]")
            own[name] = np.array(table, table.dtype if table.dtype in library.DTYPES else np.float64, order="C")
    return checked


def give_geometry(
    handle: Handle,
    cells: Mapping[str, units.Array],
    samplings: Mapping[str, list[str]],
    neighbours: Mapping[str, units.Array],
) -> None:
    """The arrays must have the shapes and types of a checked `Geometry`. The library copies them."""
    arrays = {name: cells[name] for name in library.CELL_COLUMNS.split() if name in cells}
    arrays |= {f"link_{name}": neighbours[name] for name in ("offsets", "cell", "kind")}
    arrays = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    geometry = library.Geometry(
        len(cells["id"]),
        len(samplings["name"]),
        sampling_name=library.to_names(samplings["name"]),
        calorimeter=library.to_names(samplings["calorimeter"]),
        **{name: values.ctypes.data for name, values in arrays.items()},
    )
    handle.call("geometry", geometry)
