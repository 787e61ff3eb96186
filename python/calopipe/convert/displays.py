"""What the files of the event displays share: one event at a time, whose clusters name their cells by id."""

from dataclasses import dataclass, field

import numpy as np

from calopipe import units
from calopipe.convert import clusters, copies
from calopipe.convert.options import Options
from calopipe.errors import Error
from calopipe.events import Batch, Collection
from calopipe.units import Array


@dataclass
class Stored:
    """An event's clusters or jets, and for each member its cluster's row, its cell's id and its weight."""

    columns: dict[str, Array]
    members: tuple[Array, Array, Array] = field(
        default_factory=lambda: (np.empty(0, int), np.empty(0, "u8"), np.empty(0))
    )


def one_event(run: int, event: int, hits: dict[str, Array], where: str) -> Batch:
    """An event in which a hit that is listed twice with the same values counts once."""
    numbers = {"run": run, "event": event}
    identity = {name: units.cast([value], units.TYPES[name], f"{where}: {name}") for name, value in numbers.items()}
    table = Collection(np.array([len(hits["id"])]), hits)
    later, earlier = copies.repeats(table)
    same = copies.equal(table, later, earlier, hits)
    copies.drop(table, later[same], earlier[same])
    return Batch(identity, {"hits": table})


def add(batch: Batch, name: str, stored: Stored, options: Options, where: str) -> None:
    """Adds clusters or jets to an event, with those members that are among its hits."""
    hits, (cluster, ids, weight) = batch.collections["hits"], stored.members
    sizes = {len(values) for values in stored.columns.values()}
    count = max(sizes)
    if len(sizes) > 1 or ((cluster < 0) | (cluster >= count)).any():
        raise Error(f"{where}: the lists of {name} do not fit each other")
    hit = clusters.rows_with(hits.columns["id"], ids)
    if not (known := hit >= 0).all():
        options.report.note(f"{name} lacks the members whose cells are not among the hits")
    table = Collection(np.array([count]), stored.columns)
    batch.collections |= clusters.with_members(name, table, hits, (cluster[known], hit[known], weight[known]))
