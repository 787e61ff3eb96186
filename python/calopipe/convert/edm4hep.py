"""Events and cells from EDM4hep files."""

from collections.abc import Iterator

import numpy as np

from calopipe import detector, units
from calopipe.convert import edm4hep_choice, edm4hep_clusters, podio
from calopipe.convert.columns import Table
from calopipe.convert.edm4hep_choice import PARTICLE
from calopipe.convert.edm4hep_hits import HitReader
from calopipe.convert.podio import File, Span
from calopipe.convert.trees import TreeTable
from calopipe.errors import Error, listing
from calopipe.events import Batch, Collection
from calopipe.units import Array

_HEADER = {"run": "EventHeader.runNumber", "event": "EventHeader.eventNumber", "weight": "EventHeader.weight"}


def recognised(table: Table) -> bool:
    """Whether the tree has calorimeter hits of EDM4hep, and no column map says to read it as a plain tree."""
    return isinstance(table, TreeTable) and "id" not in table.options.map and bool(File(table).hits)


def _particles(span: Span, name: str) -> Collection:
    true = span[f"{name}.generatorStatus"] == 1
    pdg, _, *motion = (span[f"{name}.{member}"][true] for member in PARTICLE)
    mass, px, py, pz = (units.scaled(values, 1000) for values in motion)
    eta, phi = detector.direction(px, py, pz)
    energy = np.sqrt(px**2 + py**2 + pz**2 + mass**2)
    columns = {"pdg": pdg, "energy": energy, "px": px, "py": py, "pz": pz, "eta": eta, "phi": phi}
    return Collection(np.bincount(span.events(f"{name}.PDG")[true], minlength=len(span)), columns)


def _identity(span: Span) -> dict[str, Array]:
    events: dict[str, Array] = {"run": np.zeros(len(span), np.uint32)}
    events["event"] = np.arange(span.start, span.stop, dtype=np.uint64)
    for name, branch in _HEADER.items():
        if branch in span.file.table:
            counts = span.counts(branch)
            values = events.setdefault(name, np.ones(len(span)))
            values[counts > 0] = units.unsigned(span[branch])[(np.cumsum(counts) - counts)[counts > 0]]
    return events


def read_events(table: TreeTable) -> Iterator[Batch]:
    """Events with the chosen collections joined as `hits`, the generated particles, and the clusters asked for."""
    file, options = File(table), table.options
    reader, particles = HitReader(file, edm4hep_choice.for_hits(file)), edm4hep_choice.particles(file)
    edm4hep_clusters.check(file, particles)
    for span in file.spans([*reader.branches(), *(f"{particles}.{member}" for member in PARTICLE)]):
        batch = Batch(_identity(span), {})
        hits = reader.read(span, batch)
        if particles:
            batch.collections["particles"] = _particles(span, particles)
        for name, stored in options.clusters.items():
            batch.collections |= edm4hep_clusters.stored(span, hits, stored, name)
        if particles and options.true_showers:
            batch.collections |= edm4hep_clusters.showers(span, hits, particles)
        yield batch


def read_cells(table: TreeTable) -> Iterator[dict[str, Array]]:
    """The cells with a hit in any collection, or in the chosen ones. A cell's calorimeter is its collection."""
    file = File(table)
    choice = edm4hep_choice.for_cells(file)
    unplaced = choice.unplaced()
    names = sorted((name for name in choice.stores if name not in unplaced), key=lambda n: not file.is_simulated(n))
    if unplaced and (table.options.collections or not any(choice.stores[name] for name in names)):
        raise Error(
            f"{table.path}: the hits of {listing(unplaced)} have no positions, since all are at the origin; "
            "make the geometry from hits that have them, or from a table of cells"
        )
    if unplaced:
        table.options.report.note(f"the hits of {listing(unplaced)} have no positions, so they give no cells")
    for span in file.spans([f"{name}.{member}" for name in names for member in podio.HIT]):
        for name in names:
            cells = edm4hep_choice.cell_ids(span, name)
            position = {axis: span[f"{name}.position.{axis}"] for axis in "xyz"}
            yield {"id": cells} | position | {"calorimeter": np.full(len(cells), name)}


def read_encodings(table: TreeTable) -> dict[str, str]:
    """The encoding strings of the cell ids, by collection, as far as the file has them."""
    file = File(table)
    return {name: encoding for name, encoding in file.encodings.items() if name in file.hits}
