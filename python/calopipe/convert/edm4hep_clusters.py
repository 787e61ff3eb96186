"""The clusters that an EDM4hep file stores, and the true showers that its simulation shows."""

import numpy as np

from calopipe import units
from calopipe.convert import batches, clusters, edm4hep_choice, edm4hep_hits
from calopipe.convert.edm4hep_hits import Hits
from calopipe.convert.podio import File, Span
from calopipe.errors import Error, missing
from calopipe.events import Collection
from calopipe.units import Array

SHOWERS = "showers"
_CLUSTER = ("hits_begin", "hits_end", "energy", "position.x", "position.y", "position.z")


def check(file: File, particles: str | None) -> None:
    """Fails if the file lacks the clusters or the truth that the user asks for."""
    present = file.having(_CLUSTER)
    for name in file.options.clusters.values():
        if name not in present:
            raise missing(file.path, "collection of clusters", name, present)
    if file.options.true_showers and not (particles and file.contributions):
        lacking = "simulated hits with their contributions" if particles else "the particles"
        raise Error(f"{file.path}: --true-showers needs {lacking}, and there are none")


def _hit_rows(span: Span, hits: Hits, name: str, vector: str) -> Array:
    """For each of the clusters' references, the row of its hit, or -1."""
    file, rows = span.file, np.full(len(span[f"{vector}.index"]), -1)
    for number, mask in span.targets(vector):
        store = file.name_of(number)
        if store is None or store not in file.hits:
            file.options.report.note(f"{name} lacks some members, since the file does not hold their hits")
            continue
        rows[mask] = hits.rows_of(span, store)[span.follow(vector, mask, f"{store}.cellID")]
        if (rows[mask] < 0).any():
            raise Error(f"{file.path}: the clusters of {name} have hits in {store}; take those with --collections")
    return rows


def _weights(span: Span, name: str, energies: Array) -> Array:
    """ePIC's clusters share hits, and list the energy that they take of each. EDM4hep's hold theirs whole."""
    weights, vector = np.ones(len(energies)), f"_{name}_hitContributions"
    if f"{name}.nhits" in span.file.table and vector in span.file.table:
        rows = span.ranges(f"{name}.hitContributions", vector)[1]
        if len(rows) == len(energies):
            np.divide(units.scaled(span[vector][rows], 1000), energies, weights, where=energies != 0)
    return weights


def stored(span: Span, hits: Hits, name: str, new_name: str) -> dict[str, Collection]:
    """A collection of clusters, in its stored order, and its members."""
    energy, *position = (span[f"{name}.{member}"] for member in _CLUSTER[2:])
    table = Collection(span.counts(f"{name}.energy"), clusters.at_position(units.scaled(energy, 1000), *position))
    cluster = hit = np.empty(0, np.int64)
    if vector := span.file.relation(name, "hits", 1):
        counts, references = span.ranges(f"{name}.hits", f"{vector}.index")
        cluster, hit = np.repeat(np.arange(len(counts)), counts), _hit_rows(span, hits, name, vector)[references]
    weight = _weights(span, name, np.append(hits.table.columns["energy"], 0)[hit])
    return clusters.with_members(new_name, table, hits.table, (cluster[hit >= 0], hit[hit >= 0], weight[hit >= 0]))


def _particle_rows(span: Span, vector: str | None, particles: str) -> Array:
    """The particle that each reference points at, or -1."""
    if vector is None:
        raise Error(f"{span.file.path}: --true-showers needs the links to {particles}, which the file lacks")
    rows = np.full(len(span[f"{vector}.index"]), -1)
    for number, mask in span.targets(vector):
        if (name := span.file.name_of(number)) != particles:
            raise Error(
                f"{span.file.path}: {vector} refers to {name or 'particles that the file lacks'}, not to {particles}"
                + (f"; add --particles {name}" if name else "")
            )
        rows[mask] = span.follow(vector, mask, f"{particles}.PDG")
    return rows


def _ancestors(span: Span, particles: str) -> Array:
    """For each particle, the nearest among itself and its ancestors that the generator made."""
    rows = np.arange(len(span[f"{particles}.PDG"]))
    if vector := span.file.relation(particles, "parents", 0):
        counts, references = span.ranges(f"{particles}.parents", f"{vector}.index")
        secondary = (span[f"{particles}.generatorStatus"] == 0) & (counts > 0)
        parent = _particle_rows(span, vector, particles)[references[(np.cumsum(counts) - counts)[secondary]]]
        rows[secondary] = np.where(parent >= 0, parent, rows[secondary])
    for _ in range(len(rows).bit_length()):  # each round doubles the number of generations climbed
        rows = rows[rows]
    return rows


def _cells(events: Array, ids: Array) -> Array:
    """A key for each event and cell, which sorts as bytes."""
    return np.stack([events.astype(np.uint64), ids], axis=1).view("S16")[:, 0]


def _deposits(span: Span, hits: Hits, store: str, particles: str) -> dict[str, Array]:
    """The contributions to one simulated collection: the row of the hit or -1, the particle or -1, and the energy."""
    if "deposits" in hits.table.attributes:
        hit = hits.rows_of(span, store)
    else:  # a digitised hit has the id of its deposits
        wanted = _cells(span.events(f"{store}.cellID"), edm4hep_choice.cell_ids(span, store))
        hit = clusters.rows_with(_cells(hits.table.events(), hits.table.columns["id"]), wanted)
    counts, references, targets = edm4hep_hits.contributions(span, store)
    size = len(targets[0][1]) if targets else references.max(initial=0) + 1
    particle, energy = np.full(size, -1), np.zeros(size)
    for name, mask, rows in targets:
        particle[mask] = _particle_rows(span, span.file.relation(name, "particle", 0), particles)[rows]
        energy[mask] = span[f"{name}.energy"][rows]
    return {"hit": np.repeat(hit, counts), "particle": particle[references], "energy": energy[references]}


def _shares(span: Span, hits: Hits, particles: str) -> tuple[Array, Array, Array]:
    """Each pair of a generated particle and a hit that it reached, and its share of the hit's energy."""
    file, size = span.file, max(1, int(hits.table.counts.sum()))
    parts = [_deposits(span, hits, name, particles) for name in file.hits if file.is_simulated(name)]
    if not parts:
        raise Error(f"{file.path}: --true-showers needs simulated hits, and there are none")
    hit, particle, energy = batches.concatenate(parts).values()
    total = np.bincount(hit[hit >= 0], energy[hit >= 0], size)
    if not total[: hits.table.counts.sum()].all():
        file.options.report.note("some hits belong to no true shower, since no simulated deposit has their cell")
    known = (hit >= 0) & (particle >= 0) & (energy > 0)
    pairs, place = np.unique(_ancestors(span, particles)[particle[known]] * size + hit[known], return_inverse=True)
    return pairs // size, pairs % size, np.bincount(place, energy[known], len(pairs)) / total[pairs % size]


def showers(span: Span, hits: Hits, particles: str) -> dict[str, Collection]:
    """A cluster for each generated particle that left energy in the hits, by descending energy, and its members."""
    particle, hit, weight = _shares(span, hits, particles)
    columns = hits.table.columns
    if "x" not in columns:
        raise Error(f"{span.file.path}: --true-showers needs the positions of the hits")
    owners, shower = np.unique(particle, return_inverse=True)
    share = weight * columns["energy"][hit]
    energy, size = (np.bincount(shower, values, len(owners)) for values in (share, np.abs(share)))
    centre = [
        np.bincount(shower, np.abs(share) * columns[a][hit], len(owners)) / np.where(size, size, 1) for a in "xyz"
    ]
    found = clusters.at_position(energy, *centre) | {"pdg": span[f"{particles}.PDG"][owners]}
    event = span.events(f"{particles}.PDG")[owners]
    order = np.lexsort((-energy, event))
    table = Collection(np.bincount(event, minlength=len(span)), {name: values[order] for name, values in found.items()})
    table.attributes = {key: text for key, text in hits.table.attributes.items() if key == "deposits"}
    return clusters.with_members(SHOWERS, table, hits.table, (np.argsort(order)[shower], hit, weight))
