"""Starting a job for the tables that the caller brings, and what is known about it then."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

import numpy as np

from calopipe import foreign, given
from calopipe.engine import library
from calopipe.engine.handle import Columns, Handle, view
from calopipe.engine.labels import Labeller
from calopipe.engine.recipe import Recipe
from calopipe.errors import JobError, missing
from calopipe.job import split_words, without_point

EVERYTHING = "*"  # as the collections to keep
# Each fed table with its columns and scalars, as name, type and shape of a row, its units and attributes. It is empty
# for the job's own source.
Layout = tuple[tuple[str, tuple[Any, ...], tuple[Any, ...], dict[str, str], dict[str, str]], ...]


def layout_of(tables: dict[str, given.Table]) -> Layout:
    """What two calls must share to need no new wiring."""
    return tuple(
        (
            name,
            tuple([(key, column.dtype, column.shape[1:]) for key, column in table.columns.items()]),
            tuple([(key, column.dtype, column.shape[1:]) for key, column in table.scalars.items()]),
            table.units,
            table.attributes,
        )
        for name, table in tables.items()
    )


@dataclass(frozen=True)
class Outline:
    """What a job's text says, before it is wired."""

    sections: frozenset[str]  # that are enabled, but for the source
    source: str | None
    outputs: frozenset[str]  # the sections that can write files, in lower case
    idle: list[str]  # those that the caller did not ask to, and that are left out
    files: list[str]  # that the others write
    collections: list[str]  # that the outputs name
    reading: dict[str, str]  # the keys of an input of files that also hold for the hits that Python brings

    @property
    def writes(self) -> bool:
        """Whether the job writes a file."""
        return len(self.idle) < len(self.outputs)

    def is_changed_by(self, keys: Iterable[str]) -> bool:
        """Whether overrides of these keys, each SECTION.KEY in lower case, may change the outline."""
        own = self.outputs | {str(self.source).lower()}
        return any(key.partition(".")[0] in own or key.endswith((".enabled", ".module")) for key in keys)


def _reading(handle: Handle, source: str | None) -> dict[str, str]:
    keys = (
        ("collections", "sampling_fraction", "incomplete") if source and handle.text("value", source, "files") else ()
    )
    return {key: text for key in keys if (text := handle.text("value", str(source), key).replace('"', ""))}


def outline(handle: Handle, recipe: Recipe) -> Outline:
    """Checks the job's keys, and leaves out each output whose file no override names."""
    listed = handle.ask("outline")
    sections = [listed[i] for i in takewhile(lambda i: listed[i].name, count())]
    source = next((os.fsdecode(section.name) for section in sections if section.source), None)
    keys = {os.fsdecode(section.name): library.from_names(section.writes) for section in sections if not section.source}
    outputs = [name for name in keys if keys[name]]
    named = re.findall(r"[\w@-]+", " ".join(handle.text("value", name, "collections") for name in outputs))
    idle = [name for name in outputs if not any(f"{name}.{key}".lower() in recipe.overrides for key in keys[name])]
    texts = [handle.text("value", name, key) for name in outputs if name not in idle for key in keys[name]]
    files = [os.path.join(recipe.folder, word) for text in texts for word in (text, *split_words(text))]
    reading = _reading(handle, source)
    handle.call("set", library.to_names(f"{name}.enabled=false" for name in idle))
    return Outline(frozenset(keys), source, frozenset(map(str.lower, outputs)), idle, files, named, reading)


def reshape(handle: Handle, recipe: Recipe, earlier: Outline, changes: list[str]) -> Outline:
    """Applies overrides that change the outline. `recipe` has them already."""
    handle.call("reset")
    handle.call("set", library.to_names([*(f"{name}.enabled=true" for name in earlier.idle), *changes]))
    return outline(handle, recipe)


@dataclass(frozen=True)
class Kept:
    """A table that the results have."""

    index: int
    columns: Columns
    references: dict[str, str]  # by column, the table whose rows it holds


@dataclass(frozen=True)
class Wiring:
    """A started job."""

    layout: Layout
    kept: dict[str, Kept]
    selections: dict[str, Kept]  # of the hits, which are kept only for the labels of their clusters
    made: list[str]  # all its collections
    points: list[dict[str, str]]  # the settings of each point of a scan
    gpu: int | None
    labeller: Labeller


def _feed(handle: Handle, layout: Layout) -> None:
    for name, columns, scalars, units, attributes in layout:
        given.check_letter_case(name, [key for key, *_ in columns])
        flagged = [(column, 0) for column in columns] + [(scalar, library.SCALAR) for scalar in scalars]
        handle.feed(
            name, [(key, foreign.numpy_type(dtype), (*row, 1)[0], flags) for (key, dtype, row), flags in flagged], units
        )
        for key, text in attributes.items():
            handle.call("attribute", name, key, text)


def _tables(description: library.Description) -> dict[str, library.TableInfo]:
    return {
        os.fsdecode(table.name): table for table in description.tables[: description.table_count] if not table.hidden
    }


def _collections(tables: dict[str, library.TableInfo]) -> list[str]:
    names = (without_point(os.fsdecode(table.collection))[0] for table in tables.values())
    return [name for name in dict.fromkeys(names) if name != "events"]


def _wanted(description: library.Description, recipe: Recipe, known: Outline, fed: set[str]) -> list[str]:
    """The collections to keep: the caller's, or those that the outputs name, or else those that no module uses up."""
    tables = _tables(description)
    present = _collections(tables)
    if recipe.keep == [EVERYTHING]:
        return present
    if recipe.keep is not None:
        if absent := [name for name in recipe.keep if name not in present]:
            raise JobError(str(missing("the job", "collection", absent[0], present)), library.BAD_JOB)
        return recipe.keep
    if named := [name for name in known.collections if name in present]:
        return named
    clusters = [without_point(name)[0] for name in tables if f"{name}_members" in tables]
    modules = description.modules[1 : description.module_count]
    used = {name for module in modules if module.makes[0] for name in library.from_names(module.reads)}
    made = [name for module in modules for name in library.from_names(module.makes) if name not in used]
    ends = {without_point(name)[0] for name in made} | set(clusters[-1:])
    return [name for name in present if name in ends - fed]


def _references(table: library.TableInfo) -> dict[str, str]:
    columns, targets = table.schema.columns, table.references[: table.schema.count]
    return {os.fsdecode(columns[i].name): os.fsdecode(target) for i, target in enumerate(targets) if target}


def _kept(index: int, table: library.TableInfo) -> Kept:
    columns = table.schema.columns[: table.schema.count]
    described = tuple((os.fsdecode(c.name), library.DTYPES[c.type], c.width, c.flags & library.SCALAR) for c in columns)
    return Kept(index, described, _references(table))


def _labeller(handle: Handle, description: library.Description, earlier: Labeller | None) -> Labeller:
    geometry = description.geometry.contents if description.geometry else None
    ids = None if geometry is None else view(handle, geometry.id, (geometry.cells,), np.dtype(np.uint64))
    if earlier is not None and np.array_equal(ids, earlier.cell_ids):  # type: ignore[arg-type]
        return earlier
    return Labeller(None if ids is None else ids.copy(), handle.text("fact", "threads"))


def _selections(tables: dict[str, library.TableInfo], names: list[str]) -> list[str]:
    targets = {_references(tables[name]).get("hit") for name in names} - {"hits", *names}
    return [name for name in tables if name in targets and "source_row" in _references(tables[name])]


def describe(handle: Handle, layout: Layout, names: list[str], labeller: Labeller | None) -> Wiring:
    """A started job that keeps the tables `names`, and then their selections."""
    description = handle.ask("describe").contents
    tables, axes = _tables(description), description.scan.axes
    keys = [os.fsdecode(key) for key in description.scan.keys[:axes]]
    values = [os.fsdecode(value) for value in description.scan.values[: axes * description.scan.points]]
    return Wiring(
        layout,
        {name: _kept(index, tables[name]) for index, name in enumerate(names)},
        {name: _kept(index, tables[name]) for index, name in enumerate(_selections(tables, names), len(names))},
        _collections(tables),
        [dict(zip(keys, values[first : first + axes], strict=True)) for first in range(0, len(values), axes or 1)],
        int(handle.text("value", "job", "device")) if handle.text("fact", "backend") == "cuda" else None,
        _labeller(handle, description, labeller),
    )


def start(handle: Handle, recipe: Recipe, known: Outline, layout: Layout, labeller: Labeller | None) -> Wiring:
    """Wires the job afresh. Its geometry stays loaded."""
    handle.call("reset")
    handle.call("forget_tables")
    _feed(handle, layout)
    handle.call("check")
    description = handle.ask("describe").contents
    wanted = {"events", *_wanted(description, recipe, known, {name for name, *_ in layout})}
    tables = _tables(description)
    names = [name for name, table in tables.items() if without_point(os.fsdecode(table.collection))[0] in wanted]
    for name in names + _selections(tables, names):
        handle.call("keep", name)
    handle.call("start")
    return describe(handle, layout, names, labeller)
