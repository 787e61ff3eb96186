"""The energy that the clusters of two clusterings share. The module `score` finds the same numbers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from calopipe import events, reading, results
from calopipe.detector import Geometry
from calopipe.errors import Error
from calopipe.events import Collection
from calopipe.files import PathLike
from calopipe.reading import NO_ROW
from calopipe.study import tables
from calopipe.study.tables import Table
from calopipe.units import Array

EV_PER_MEV = 1e6
COUNTS = ("matched", "lost", "extra", "split", "merged")


@dataclass
class Account:
    """The clusters of one side, over a batch. Energies are whole eV, so their sums do not depend on the order."""

    held: Array  # by its members
    match: Array  # the row in the batch of the other side's cluster that shares the most with it, or -1
    shared: Array  # with that

    def linked(self, min_shared: float) -> Array:
        """The rows that share enough with their match."""
        return np.flatnonzero(self.shared > min_shared * self.held)


def _members(side: Table) -> Table:
    if side.members is None:
        raise Error(f"{side} has no members, so it shares no energy with anything")
    return side.members


def by_hit(sides: Sequence[Table]) -> bool:
    """Whether the members of both are compared as rows of the same hits, and not as cells."""
    columns = [_members(side).columns for side in sides]
    return all("hit" in names for names in columns) and not all("cell" in names for names in columns)


def _common_hits(sides: Sequence[Table], named: Table | None) -> Table | None:
    """The hits that both sides' members are rows of, if a file holds them. Fails if they are not the same hits."""
    names = [tables.original_hits(side) for side in sides]
    held = [
        Table(side.file, name) for side, name in zip(sides, names, strict=True) if events.is_collection(side.file, name)
    ]
    held = [named, *held] if named else held
    joined = [events.attributes_of(table.file, table.name).get("collections") for table in (*sides, *held)]
    counts = [table.file[table.name]["offsets"][:] for table in held]
    if len(kinds := dict.fromkeys(filter(None, joined))) > 1:
        cause = "those of " + " and of ".join(f'"{kind}"' for kind in kinds)
    elif results.without_point(names[0])[0] != results.without_point(names[1])[0] and len(held) < 2:
        cause = f'"{names[0]}" and "{names[1]}"'
    elif any(not np.array_equal(counts[0], other) for other in counts):
        cause = " and ".join(dict.fromkeys(map(str, held))) + " differ in their numbers of rows"
    else:
        return next((table for table in held if "energy" in table.columns), None)
    raise Error(f"{sides[0]} and {sides[1]} are rows of different hits: {cause}; match them with --by distance")


def find_energies(
    stack: ExitStack, sides: Sequence[Table], place: PathLike | None, geometry: Geometry | None
) -> Table | None:
    """The hits or cells with the members' energies: those at FILE[:NAME], or else any that the two files offer."""
    named = tables.open_named(stack, place, ["hits"] if by_hit(sides) else ["cells", "hits"]) if place else None
    if by_hit(sides):
        return _common_hits([_members(side) for side in sides], named)
    offered = [Table(s.file, name) for name in ("cells", "hits") for s in sides if events.is_collection(s.file, name)]
    return named or next((t for t in offered if "energy" in t.columns and (geometry or "id" not in t.columns)), None)


def _hit_cells(table: Table, members: Collection, span: tuple[int, int], geometry: Geometry | None) -> Array:
    """The geometry index of each member's hit."""
    name = tables.original_hits(table)
    source = Table(table.file, name) if events.is_collection(table.file, name) else None
    if source is None or ("id" not in source.columns and "x" in source.columns):
        raise Error(
            f"only one side consists of a geometry's cells, and {table} has no hits with ids; use --by distance"
        )
    hits, row = source.read(*span), tables.hit_rows(table, members, span)
    if (row >= hits.counts[members.events()]).any():
        raise Error(f"{table}/hit names a row that its event does not have in {source}")
    cells: Array = tables.cell_indices(source, hits, geometry)[hits.starts()[members.events()] + row]
    return cells


def _keys(table: Table, members: Collection, span: tuple[int, int], hits: bool, geometry: Geometry | None) -> Array:
    """For each member, its event above its hit or cell."""
    if hits:
        index = tables.hit_rows(table, members, span)
    elif "cell" in members.columns:
        index = tables.cell_indices(table, members, geometry)
    else:
        index = _hit_cells(table, members, span, geometry)
    keys: Array = members.events() << 32 | index
    return keys


def _energies(cells: Table, span: tuple[int, int], hits: bool, geometry: Geometry | None) -> tuple[Array, Array]:
    """Ascending keys, the last of which is above all others, and the magnitude of the energy at each."""
    rows = cells.read(*span)
    index = rows.places() if hits else tables.cell_indices(cells, rows, geometry)
    known, places = np.unique(rows.events() << 32 | index, return_inverse=True)
    energy = np.nan_to_num(np.bincount(places, rows.columns["energy"], len(known) + 1), posinf=0, neginf=0)
    return np.append(known, np.iinfo(np.int64).max), np.abs(energy)


def _equal_pairs(a: Array, b: Array) -> tuple[Array, Array]:
    """All (i, j) with a[i] == b[j]."""
    order = np.argsort(b, kind="stable")
    start = np.searchsorted(b[order], a, "left")
    counts = np.searchsorted(b[order], a, "right") - start
    first = np.repeat(np.arange(len(a)), counts)
    return first, order[np.arange(len(first)) + np.repeat(start - np.cumsum(counts) + counts, counts)]


def _account(held: Array, own: Array, other: Array, shared: Array, ties: Sequence[Array]) -> Account:
    order = np.lexsort((other, *ties[::-1], -shared, own))
    best = order[np.diff(own[order], prepend=-1) != 0]
    account = Account(held, np.full(len(held), -1), np.zeros(len(held)))
    account.match[own[best]], account.shared[own[best]] = other[best], shared[best]
    return account


def accounts(
    sides: Sequence[Table],
    rows: Sequence[Collection],
    span: tuple[int, int],
    cells: Table | None,
    geometry: Geometry | None,
) -> list[Account]:
    """Each cluster's best match. Without `cells`, every hit or cell counts as 1 MeV."""
    hits = by_hit(sides)
    known = _energies(cells, span, hits, geometry) if cells else None
    keys, owners, held = [], [], []
    for side, clusters in zip(sides, rows, strict=True):
        table = _members(side)
        table.require(["cluster", "hit" if "hit" in table.columns else "cell", "weight"])
        members = table.read(*span)
        key, weight = _keys(table, members, span, hits, geometry), members.columns["weight"].astype(float)
        if not np.isfinite(weight).all():
            raise Error(f"{table} has a weight that is not finite")
        used = (weight > 0) & (key & NO_ROW != NO_ROW)
        if known:
            place = np.searchsorted(known[0], key)
            absent = used & (known[0][place] != key)
            if absent.any() and (hits or "pdg" not in side.columns):  # true showers reach cells that were not read out
                position, index = divmod(key[absent][0], 1 << 32)
                what = f"{'hit' if hits else 'cell'} {index} at position {span[0] + position}"
                raise Error(f"{cells} lacks {what}, which is in a cluster; see --cells")
            weight, used = weight * known[1][place], used & ~absent
        keys.append(key[used])
        owners.append(reading.owners(side.name, clusters, members)[used])
        held.append(np.floor(weight[used] * EV_PER_MEV).clip(1))
    i, j = _equal_pairs(*keys)
    pairs, places = np.unique(owners[0][i] << 32 | owners[1][j], return_inverse=True)
    shared = np.bincount(places, np.minimum(held[0][i], held[1][j]), len(pairs))
    a, b = pairs >> 32, pairs & NO_ROW
    whole = [np.bincount(owners[s], held[s], rows[s].counts.sum()) for s in (0, 1)]
    ties = np.abs(whole[0][a] - whole[1][b]), np.abs(rows[0].places()[a] - rows[1].places()[b])
    return [_account(whole[0], a, b, shared, ties), _account(whole[1], b, a, shared, ties)]


def links(found: Sequence[Account], min_shared: float) -> tuple[Array, Array]:
    """The pairs of rows of which one shares enough with the other, its match."""
    a, b = (account.linked(min_shared) for account in found)
    pairs = np.union1d(a << 32 | found[0].match[a], found[1].match[b] << 32 | b)
    return pairs >> 32, pairs & NO_ROW


def counted_rows(rows: Sequence[Collection], min_energy: float | None) -> list[Array]:
    """Flags the rows of each side that are not below that energy."""
    if min_energy is not None and min_energy > 0 and len({"deposits" in side.attributes for side in rows}) > 1:
        raise Error(
            "one side holds simulated deposits, so one least energy cannot serve both; "
            "let the job that has the sampling_fraction write that collection too"
        )
    return [np.ones(r.counts.sum(), bool) if min_energy is None else ~(r.columns["energy"] < min_energy) for r in rows]


def verdicts(first: Array, second: Array, counted: Sequence[Array]) -> dict[str, Array]:
    """Flags the links that are `matched`, the first side's rows that are `lost` or `split`, and the second's that are
    `extra` or `merged`. A row that is not counted only keeps its partner from being lost or extra."""
    whole = counted[0][first] & counted[1][second]
    every = [np.bincount(side, minlength=len(kept)) for side, kept in zip((first, second), counted, strict=True)]
    parts = [np.bincount(side[whole], minlength=len(kept)) for side, kept in zip((first, second), counted, strict=True)]
    single = whole & (parts[0][first] == 1) & (parts[1][second] == 1)
    flags = single, counted[0] & (every[0] == 0), counted[1] & (every[1] == 0), parts[0] > 1, parts[1] > 1
    return dict(zip(COUNTS, flags, strict=True))
