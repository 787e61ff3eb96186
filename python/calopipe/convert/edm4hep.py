"""EDM4hep files. Collections are known by their branches, so that the layouts of all releases are read alike."""

from collections.abc import Iterator
from typing import Any

import awkward as ak
import numpy as np

from calopipe import detector, units
from calopipe.convert import hits, tables
from calopipe.convert.columns import Table
from calopipe.convert.tables import TreeTable
from calopipe.errors import Error, missing
from calopipe.events import Batch, Collection
from calopipe.units import Array

_HIT = ("cellID", "energy", "position.x", "position.y", "position.z")
_PARTICLE = ("PDG", "generatorStatus", "mass", "momentum.x", "momentum.y", "momentum.z")
_HEADER = {"run": "EventHeader.runNumber", "event": "EventHeader.eventNumber", "weight": "EventHeader.weight"}


def _collections(table: Table, members: tuple[str, ...]) -> list[str]:
    headings = set(table.headings)
    names = [heading.removesuffix(f".{members[0]}") for heading in table.headings]
    names = [name for name in names if all(f"{name}.{member}" in headings for member in members)]
    return [name for name in names if not (name.startswith("n") and name[1:] in names)]  # uproot's counters


def recognised(table: Table) -> bool:
    """Whether the tree has calorimeter hits of EDM4hep, and no column map says to read it as a plain tree."""
    return isinstance(table, TreeTable) and "id" not in table.options.map and bool(_collections(table, _HIT))


def _is_simulated(table: Table, name: str) -> bool:
    return f"{name}.contributions_begin" in table.headings


def _flat(array: Any) -> Array:
    values: Array = ak.to_numpy(ak.flatten(array))
    return values


def _named(table: TreeTable) -> list[str]:
    present = _collections(table, _HIT)
    for name in table.options.collections or []:
        if name not in present:
            raise missing(table.path, "collection of calorimeter hits", name, present)
    return list(dict.fromkeys(table.options.collections or present))


def _hit_collections(table: TreeTable) -> list[str]:
    """Those that the user names, or else the digitised ones, or if these are all empty the simulated ones."""
    names = _named(table)
    if table.options.collections:
        return names
    simulated = [name for name in names if _is_simulated(table, name)]
    digitised = [name for name in names if name not in simulated]
    steps = table.steps([f"{name}.cellID" for name in digitised])
    if not simulated or any(ak.count(ids) for arrays in steps for ids in arrays.values()):
        others = f"; for the simulated ones add --collections {','.join(simulated)}" if simulated else ""
        table.options.report.note(f"taking the digitised hits of {', '.join(digitised)}{others}")
        return digitised
    table.options.report.note(f"taking the simulated hits of {', '.join(simulated)}; no sampling fraction is applied")
    return simulated


def _particle_collection(table: TreeTable) -> str | None:
    present, wanted = _collections(table, _PARTICLE), table.options.particles
    if wanted and wanted not in present:
        raise missing(table.path, "collection of particles", wanted, present)
    if wanted is not None or "MCParticles" in present:
        return "MCParticles" if wanted is None else wanted or None
    if len(present) > 1:
        table.options.report.note(
            f"taking the particles of {present[0]}; --particles chooses {' or '.join(present[1:])}"
        )
    return present[0] if present else None


def _time_branches(table: Table, name: str) -> list[str]:
    """A hit's own time, or the way to the times of its contributions, or nothing."""
    ranges = [f"{name}Contributions.time", f"{name}.contributions_begin", f"{name}.contributions_end"]
    choices = [[f"{name}.time"], [*ranges, f"_{name}_contributions.index"], [*ranges, f"{name}#0.index"]]
    return next((choice for choice in choices if all(branch in table.headings for branch in choice)), [])


def _first_times(times: Any, begin: Any, end: Any, index: Any) -> Array:
    """The earliest of each simulated hit's contributions, or NaN."""
    known = ak.fill_none(ak.mask(index, (index >= 0) & (index < ak.num(times))), -1)
    padded = ak.concatenate([times, np.full((len(times), 1), np.nan)], axis=1)
    shift = np.repeat(np.cumsum(ak.to_numpy(ak.num(index))) - ak.to_numpy(ak.num(index)), ak.to_numpy(ak.num(begin)))
    spans = [ak.index.Index64(_flat(edge).astype(np.int64) + shift) for edge in (begin, end)]
    lists = ak.Array(ak.contents.ListArray(*spans, ak.to_layout(_flat(padded[known]))))
    first: Array = ak.to_numpy(ak.fill_none(ak.min(lists, axis=1), np.nan))
    return np.where(np.isfinite(first), first, np.nan)


def _hits(arrays: dict[str, Any], times: dict[str, list[str]]) -> tuple[Collection, Array]:
    """Several collections as one, and the collection that each row came from."""
    parts, counts = [], [ak.to_numpy(ak.num(arrays[f"{name}.cellID"])) for name in times]
    for number, (name, branches) in enumerate(times.items()):
        ids = units.unsigned(_flat(arrays[f"{name}.cellID"]))
        part = {"id": ids, "energy": units.scaled(_flat(arrays[f"{name}.energy"]), 1000)}
        part["time"] = _flat(arrays[branches[0]]) if len(branches) == 1 else np.full(len(ids), np.nan)
        if len(branches) > 1:
            part["time"] = _first_times(*(arrays[branch] for branch in branches))
        event = np.repeat(np.arange(len(counts[number])), counts[number])
        parts.append(part | {"event": event, "source": np.full(len(ids), number)})
    columns = tables.concatenate(parts)
    order = np.argsort(columns.pop("event"), kind="stable")
    columns = {name: values[order] for name, values in columns.items()}
    if not any(times.values()):
        del columns["time"]
    elif any(len(branches) != 1 for branches in times.values()):
        columns["flags"] = (~np.isnan(columns["time"])).astype(np.uint8)
        columns["time"] = np.nan_to_num(columns["time"])
    source = columns.pop("source")
    return Collection(np.sum(counts, axis=0), columns), source


def _particles(arrays: dict[str, Any], name: str) -> Collection:
    true = arrays[f"{name}.generatorStatus"] == 1
    pdg, _, *motion = (_flat(arrays[f"{name}.{member}"][true]) for member in _PARTICLE)
    mass, px, py, pz = (units.scaled(values, 1000) for values in motion)
    eta, phi = detector.direction(px, py, pz)
    energy = np.sqrt(px**2 + py**2 + pz**2 + mass**2)
    columns = {"pdg": pdg, "energy": energy, "px": px, "py": py, "pz": pz, "eta": eta, "phi": phi}
    return Collection(ak.to_numpy(ak.sum(true, axis=1)), columns)


def _identity(arrays: dict[str, Any], first: int, count: int) -> dict[str, Array]:
    events: dict[str, Array] = {"run": np.zeros(count, np.uint32), "event": np.arange(first, first + count, dtype="u8")}
    for name, branch in _HEADER.items():
        if branch in arrays:
            values = events.setdefault(name, np.ones(count))
            values[ak.to_numpy(ak.num(arrays[branch])) > 0] = units.unsigned(_flat(arrays[branch][:, :1]))
    return events


def _refuse_clashes(batch: Batch, source: Array, names: list[str], table: Table) -> None:
    energy = batch.collections["hits"].columns["energy"]
    later, earlier = hits.repeats(batch.collections["hits"])
    if (clash := np.flatnonzero((source[later] != source[earlier]) & (energy[later] != energy[earlier]))).size:
        both = f"{names[source[earlier[clash[0]]]]} and {names[source[later[clash[0]]]]}"
        raise Error(f"{table.path}: {hits.name_hit(batch, later[clash[0]])} in both {both}; choose with --collections")


def read_events(table: TreeTable) -> Iterator[Batch]:
    """Events with the chosen collections joined as `hits`, and the generated particles."""
    names, particles = _hit_collections(table), _particle_collection(table)
    times = {name: _time_branches(table, name) for name in names}
    branches = [branch for name in names for branch in (f"{name}.cellID", f"{name}.energy", *times[name])]
    branches += [branch for branch in _HEADER.values() if branch in table.headings]
    branches += [f"{particles}.{member}" for member in _PARTICLE if particles]
    first = 0
    for arrays in table.steps(branches):
        joined, source = _hits(arrays, times)
        batch = Batch(_identity(arrays, first, len(joined.counts)), {"hits": joined})
        if particles:
            batch.collections["particles"] = _particles(arrays, particles)
        _refuse_clashes(batch, source, names, table)
        first += len(batch)
        # Equal deposits in one cell are no copies, but digitised hits are often stored again, as with their clusters.
        yield batch if any(_is_simulated(table, name) for name in names) else hits.drop_copies(batch)


def read_cells(table: TreeTable) -> Iterator[dict[str, Array]]:
    """The cells with a hit in any collection, or in the chosen ones. A cell's calorimeter is its collection."""
    names = sorted(_named(table), key=lambda name: not _is_simulated(table, name))
    members = {"id": "cellID", "x": "position.x", "y": "position.y", "z": "position.z"}
    for arrays in table.steps([f"{name}.{member}" for name in names for member in members.values()]):
        for name in names:
            cells = {column: _flat(arrays[f"{name}.{member}"]) for column, member in members.items()}
            yield cells | {"id": units.unsigned(cells["id"]), "calorimeter": np.full(len(cells["id"]), name)}


def read_encodings(table: TreeTable) -> dict[str, str]:
    """The encoding strings of the cell ids, by collection, as far as the file has them in a form that uproot reads."""
    if "metadata" not in table.file:
        return {}
    metadata = table.file["metadata"]
    if not {"GPStringKeys", "GPStringValues"} <= set(metadata.keys()) or not metadata.num_entries:
        return {}
    keys, values = (metadata[name].array().tolist()[0] for name in ("GPStringKeys", "GPStringValues"))
    suffix = "__CellIDEncoding"
    pairs = zip(keys, values, strict=False)
    return {key.removesuffix(suffix): value[0] for key, value in pairs if key.endswith(suffix) and value}
