"""The chosen collections of an EDM4hep file, joined as one table of hits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calopipe.convert import batches, copies, edm4hep_choice, ids, podio
from calopipe.convert.edm4hep_choice import Choice
from calopipe.convert.podio import File, Span
from calopipe.errors import Error, listing
from calopipe.events import Batch, Collection
from calopipe.units import Array

_LONG_STRETCH = 200  # hits of one collection in one event; from here on, slices are copied faster than rows


@dataclass
class _Piece:
    """The hits that one chosen collection has in one stored collection, which differ only for a subset."""

    number: int
    store: str
    counts: Array
    rows: Array | slice  # within the stored collection
    places: Array | None = None  # within the subset


@dataclass
class Hits:
    """The joined hits, and where they came from."""

    table: Collection
    pieces: list[_Piece]
    kept: Array | None  # if copies were dropped: for each hit before that, its row in the table

    def rows_of(self, span: Span, store: str) -> Array:
        """For each hit of a stored collection, its row in the table, or -1."""
        total = sum(int(piece.counts.sum()) for piece in self.pieces)
        rows = np.empty(total, np.int64)
        rows[_order(self.pieces) if len(self.pieces) > 1 else slice(None)] = (
            np.arange(total) if self.kept is None else self.kept
        )
        found, first = np.full(len(span[f"{store}.cellID"]), -1), 0
        for piece in self.pieces:
            size = int(piece.counts.sum())
            if piece.store == store:
                found[piece.rows] = rows[first : first + size]
            first += size
        return found


def contributions(span: Span, hits: str) -> tuple[Array, Array, list[tuple[str, Array, Array]]]:
    """Each simulated hit's number of references to contributions, and their rows among all references.

    Last comes each collection that they point into, with a mask of its references and its rows.
    """
    vector = span.file.relation(hits, "contributions", 0)
    if vector is None:
        return np.zeros(len(span[f"{hits}.cellID"]), np.int64), np.empty(0, np.int64), []
    named = [(span.file.contributions_of(hits, number), mask) for number, mask in span.targets(vector)]
    targets = [(name, mask, span.follow(vector, mask, f"{name}.time")) for name, mask in named if name]
    return *span.ranges(f"{hits}.contributions", f"{vector}.index"), targets


def _first_times(span: Span, hits: str) -> Array:
    """The earliest of each simulated hit's contributions, or NaN."""
    counts, references, targets = contributions(span, hits)
    first = np.full(len(counts), np.nan, np.float32)
    if targets and len(references):
        times = np.full(len(targets[0][1]), np.nan, np.float32)
        for name, mask, rows in targets:
            times[mask] = span[f"{name}.time"][rows]
        first[counts > 0] = np.fmin.reduceat(times[references], (np.cumsum(counts) - counts)[counts > 0])
    return first


class HitReader:
    """Settles the columns of the hits once for the whole file, and then reads them."""

    def __init__(self, file: File, choice: Choice) -> None:
        self._file, self._names, self._stores = file, choice.names, list(choice.stores)
        self._fields = {name: file.fields(name) for name in choice.stores}
        self._simulated = any(map(file.is_simulated, choice.stores))
        own = [f"{name}.time" in file.table for name in choice.stores]
        stepped = file.contributions and any(file.relation(name, "contributions", 0) for name in choice.stores)
        self._timed, self._flagged = any(own) or bool(self._simulated and stepped), not all(own)
        self._placed = not (unplaced := choice.unplaced())
        if unplaced:
            file.options.report.note(f"positions are left out, since those of {listing(unplaced)} are all 0")
        unlayered = [name for name, span in choice.stores.items() if span and not self._has_layer(name)]
        self._layered = not unlayered and any(map(self._has_layer, choice.stores))
        if unlayered:
            file.options.report.note(
                f"layers are left out, since no encoding names the field of the layer in {listing(unlayered)}; "
                "--encoding gives one"
            )

    def _has_layer(self, store: str) -> bool:
        return f"{store}.layer" in self._file.table or "layer" in self._fields[store]

    def branches(self) -> list[str]:
        """The large branches that `read` may read."""
        members = [*podio.HIT, "time", "contributions_begin", "contributions_end"]
        steps = [f"{name}.time" for name in self._file.contributions] * (3 * self._simulated)  # with their references
        return [f"{name}.{member}" for name in self._stores for member in members] + steps

    def _pieces(self, span: Span) -> Iterator[_Piece]:
        for number, name in enumerate(self._names):
            if name in self._fields:
                yield _Piece(number, name, span.counts(f"{name}.cellID"), slice(None))
            elif vector := self._file.subset(name):
                for target, mask in span.targets(vector):
                    store = edm4hep_choice.subset_store(self._file, name, target)
                    counts = np.bincount(span.events(f"{vector}.index")[mask], minlength=len(span))
                    rows = span.follow(vector, mask, f"{store}.cellID")
                    yield _Piece(number, store, counts, rows, np.flatnonzero(mask))

    def _columns(self, span: Span, piece: _Piece) -> dict[str, Array]:
        name, table = piece.store, self._file.table
        cells = edm4hep_choice.cell_ids(span, name)
        columns = {"id": cells, "energy": span[f"{name}.energy"]}
        if self._placed:
            columns |= {axis: span[f"{name}.position.{axis}"] for axis in "xyz"}
        if self._layered and f"{name}.layer" in table:
            columns["layer"] = span[f"{name}.layer"]
        elif self._layered:
            field = self._fields[name].get("layer")  # only an empty collection has none
            columns["layer"] = (ids.field(cells, *field) if field else cells).astype(np.int32)
        if self._timed:
            columns["time"] = span[f"{name}.time"] if f"{name}.time" in table else _first_times(span, name)
        if len(self._names) > 1:
            columns["collection"] = np.full(len(cells), piece.number, np.uint8)
        return {column: values[piece.rows] for column, values in columns.items()}

    def _no_hits(self) -> dict[str, Array]:
        types = {"id": "u8", "energy": "f4"} | dict.fromkeys("xyz" * self._placed, "f4")
        more = {"layer": ("i4", self._layered), "time": ("f4", self._timed), "collection": ("u1", len(self._names) > 1)}
        types |= {name: kind for name, (kind, present) in more.items() if present}
        return {name: np.empty(0, kind) for name, kind in types.items()}

    def _attributes(self) -> dict[str, str]:
        return {"collections": " ".join(self._names)} | ({"deposits": "simulated"} if self._simulated else {})

    def read(self, span: Span, batch: Batch) -> Hits:
        """Adds the span's hits to its batch: in each event, collection by collection, and in their stored order."""
        pieces = [piece for piece in self._pieces(span) if piece.counts.any()]
        columns = _interleaved(pieces, [self._columns(span, piece) for piece in pieces] or [self._no_hits()])
        with np.errstate(over="ignore"):  # the product rounds once, as it would by way of 64 bits
            columns["energy"] = columns["energy"] * np.float32(1000)
        if self._timed and self._flagged:
            timed = np.isfinite(columns["time"])
            columns["time"], columns["flags"] = np.where(timed, columns["time"], np.float32(0)), timed.view(np.uint8)
        counts = sum((piece.counts for piece in pieces), np.zeros(len(span), np.int64))
        table = batch.collections["hits"] = Collection(counts, columns, attributes=self._attributes())
        return Hits(table, pieces, self._drop_copies(batch))

    def _drop_copies(self, batch: Batch) -> Array | None:
        """Digitised hits are often stored again, as with their clusters. Equal deposits in a collection all count."""
        hits = batch.collections["hits"]
        if self._simulated and len(self._names) == 1:
            return None
        later, earlier = copies.repeats(hits)
        same = copies.equal(hits, later, earlier, [name for name in hits.columns if name != "collection"])
        if len(self._names) > 1:
            across = hits.columns["collection"][later] != hits.columns["collection"][earlier]
            clash = across & ~same
            if self._placed and all(fields and "system" not in fields for fields in self._fields.values()):
                clash &= copies.equal(hits, later, earlier, "xyz")  # LCIO's ids start again in each calorimeter
            if clash.any():
                rows = earlier[clash][0], later[clash][0]
                both = " and ".join(self._names[hits.columns["collection"][row]] for row in rows)
                where = copies.name_hit(batch, rows[1])
                raise Error(f"{self._file.path}: {where} in both {both}; choose with --collections")
            same &= across | (not self._simulated)
        return copies.drop(hits, later[same], earlier[same]) if same.any() else None


def _interleaved(pieces: list[_Piece], parts: list[dict[str, Array]]) -> dict[str, Array]:
    """The pieces' columns, event by event."""
    if len(parts) == 1:
        return parts[0]
    counts = np.stack([piece.counts for piece in pieces], axis=1)
    if counts.mean() < _LONG_STRETCH or any(piece.places is not None for piece in pieces):
        order = _order(pieces)
        return {name: values.take(order) for name, values in batches.concatenate(parts).items()}
    ends = np.cumsum(counts, axis=0)
    stretches = [(parts[p], slice(ends[e, p] - counts[e, p], ends[e, p])) for e, p in np.argwhere(counts).tolist()]
    return {name: np.concatenate([part[name][rows] for part, rows in stretches]) for name in parts[0]}


def _order(pieces: list[_Piece]) -> Array:
    """The order in which the pieces' hits, taken end to end, stand in the table."""
    counts = np.stack([piece.counts for piece in pieces])
    if len({piece.number for piece in pieces}) == len(pieces):
        starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
        return batches.ranges(starts.T.ravel(), counts.T.ravel())
    places = [np.arange(piece.counts.sum()) if piece.places is None else piece.places for piece in pieces]
    numbers = np.repeat([piece.number for piece in pieces], counts.sum(axis=1))
    events = np.repeat(np.tile(np.arange(counts.shape[1]), len(pieces)), counts.ravel())
    return np.lexsort((np.concatenate(places), numbers, events))
