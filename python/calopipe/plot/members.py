"""Following one event's references from clusters down to hits or cells."""

from typing import NamedTuple

import numpy as np

from calopipe import reading
from calopipe.errors import Error, missing
from calopipe.events import Batch, Collection
from calopipe.study import tables
from calopipe.units import Array


class NoHitsError(Error):
    """The members are rows of hits that are not there."""


class Members(NamedTuple):
    """A clustering in terms of the original hits."""

    hits: str | None  # their table, or None if `hit` and `seeds` are geometry indices
    owner: Array
    hit: Array
    weight: Array
    seeds: Array  # for each cluster, or -1


def table(event: Batch, name: str, *columns: str) -> Collection:
    """A table that must have these columns."""
    found = event.collections[name]
    for column in (column for column in columns if column not in found.columns):
        raise missing(name, "column", column, found.columns)
    return found


def has_columns(event: Batch, name: str, *columns: str) -> bool:
    """Whether there is such a table, with all of them."""
    return name in event.collections and set(columns) <= set(event.collections[name].columns)


def clustered(event: Batch, name: str) -> str | None:
    """The table whose rows a collection's members are, or None if they are cells of a geometry."""
    members = event.collections[name + reading.MEMBERS]
    hits = members.references.get("hit", "hits")
    placed = "hit" in members.columns and has_columns(event, hits, "x", "y")  # then no geometry is needed
    return hits if placed or "cell" not in members.columns else None


def rows(event: Batch, name: str, column: str, target: str) -> Array:
    """The rows of `target` that a column holds, or -1."""
    found = table(event, name, column)
    if target not in event.collections:
        raise NoHitsError(f'{name} are rows of "{target}", which is not there; add it to output.collections')
    found.references.setdefault(column, target)
    return reading.referred_rows(found, column, event.collections[target], name)


def original(event: Batch, name: str) -> tuple[str, Array]:
    """The hits that a table of hits was selected from, and its rows in them."""
    source = event.collections[name].references.get(tables.SOURCE_ROW, "")
    if source in event.collections and has_columns(event, name, tables.SOURCE_ROW):
        return source, rows(event, name, tables.SOURCE_ROW, source)
    return name, np.arange(event.collections[name].counts.sum())


def follow(event: Batch, name: str, through: tuple[str, ...] = ()) -> Members:
    """The members of a collection. Clusters of clusters are followed down to the hits."""
    part = name + reading.MEMBERS
    clusters, members = table(event, name, "energy"), table(event, part, "cluster", "weight")
    owner, weight = reading.owners(name, clusters, members), members.columns["weight"]
    no_seeds = np.full(len(clusters.columns["energy"]), -1)
    if (target := clustered(event, name)) is None:
        seeds = clusters.columns.get("seed_cell", no_seeds).astype(np.int64)
        return Members(None, owner, members.columns["cell"].astype(np.int64), weight, seeds)
    own = rows(event, part, "hit", target)
    seeds = rows(event, name, "seed_hit", target) if "seed_hit" in clusters.columns else no_seeds
    if target + reading.MEMBERS not in event.collections or target in through:
        hits, places = original(event, target)
        return Members(hits, owner, places[own], weight, np.append(places, -1)[seeds])
    inner = follow(event, target, (*through, name))
    outer, share = np.full(len(inner.seeds), -1), np.zeros(len(inner.seeds))
    outer[own], share[own] = owner, weight
    kept = outer[inner.owner] >= 0
    weights = inner.weight * share[inner.owner]
    seeds = np.append(inner.seeds, -1)[seeds]
    return Members(inner.hits, outer[inner.owner][kept], inner.hit[kept], weights[kept], seeds)
