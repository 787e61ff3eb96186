"""How podio lays out the collections of EDM4hep in a ROOT file, in all its releases since 2021."""

import struct
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from calopipe.convert import batches, ids, trees
from calopipe.convert.trees import TreeTable
from calopipe.errors import Error
from calopipe.units import Array

HIT = ("cellID", "energy", "position.x", "position.y", "position.z")
# Where a file lists its collections: the tree, and the branches of ids and names.
_ID_TABLES = [
    ("podio_metadata", "events___idTable/m_collectionIDs", "events___idTable/m_names"),
    ("metadata", "CollectionIDs/m_collectionIDs", "CollectionIDs/m_names"),
]
_MOST_COUNTED = 1 << 16  # ids below this were counted from 1; later releases hash the name


def collection_id(name: str) -> int:
    """The id that podio gives a collection since release 0.17: MurmurHash3 (x86, 32 bits, seed 0) of its name."""
    mask, data = 2**32 - 1, name.encode()

    def rotated(value: int, bits: int) -> int:
        return (value << bits | value >> (32 - bits)) & mask

    state = 0
    for number, (word,) in enumerate(struct.iter_unpack("<I", data + bytes(-len(data) % 4))):
        state ^= rotated(word * 0xCC9E2D51 & mask, 15) * 0x1B873593 & mask
        if number < len(data) // 4:
            state = (rotated(state, 13) * 5 + 0xE6546B64) & mask
    state ^= len(data)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        state = (state ^ state >> shift) * factor & mask
    return state


class File:
    """The tree of events. Collections are known by their branches, since skimmed files have no list of them."""

    def __init__(self, table: TreeTable) -> None:
        self.table, self.path, self.options = table, table.path, table.options

    def having(self, members: Sequence[str]) -> list[str]:
        """The collections that have these members."""
        ending = f".{members[0]}"
        names = [heading.removesuffix(ending) for heading in self.table.headings if heading.endswith(ending)]
        names = [name for name in names if all(f"{name}.{member}" in self.table for member in members)]
        return [name for name in names if not (name.startswith("n") and name[1:] in names)]  # uproot's counters

    @cached_property
    def hits(self) -> list[str]:
        """The collections of calorimeter hits, simulated or digitised."""
        return self.having(HIT)

    @cached_property
    def contributions(self) -> list[str]:
        """The collections of the steps that make up simulated hits."""
        timed = self.having(["time"])
        return [name for name in timed if name.endswith("Contributions") or f"{name}.stepPosition.x" in self.table]

    @cached_property
    def _owners(self) -> set[str]:
        return {heading.partition(".")[0] for heading in self.table.headings}

    def is_simulated(self, name: str) -> bool:
        """Whether a collection of hits holds deposits."""
        return f"{name}.contributions_begin" in self.table

    def subset(self, name: str) -> str | None:
        """The vector of references that a subset collection consists of; None for any other name."""
        vectors = [f"{name}_objIdx"] + [f"{name}#0"] * (name not in self._owners)
        return next((vector for vector in vectors if f"{vector}.index" in self.table), None)

    def relation(self, name: str, member: str, number: int) -> str | None:
        """The vector of references of a member. Before podio 0.17 it is named by its number among the relations."""
        vectors = [f"_{name}_{member}", f"{name}#{number}"]
        return next((vector for vector in vectors if f"{vector}.index" in self.table), None)

    def _first_entry(self, tree: str, *branches: str) -> list[list[object]]:
        """The lists that a tree of metadata has in these branches, which are empty if it lacks one."""
        with trees.reading_root(f"{self.path}: the tree {tree}"):
            found = self.table.file.get(tree)
            if found is None or not found.num_entries or not set(branches) <= set(found.keys()):
                return [[] for _ in branches]
            return [found[branch].array().tolist()[0] for branch in branches]

    @cached_property
    def _names(self) -> dict[object, str]:
        names: dict[object, str] = {collection_id(name): name for name in self._owners}
        for place in _ID_TABLES:
            names |= {number: str(name) for number, name in zip(*self._first_entry(*place), strict=False)}
        return names

    def name_of(self, number: int) -> str | None:
        """The collection with this id."""
        return self._names.get(number)

    def contributions_of(self, hits: str, number: int) -> str | None:
        """The contributions that hits refer to by this id, if the file has them. LCIO has one such for all hits."""
        name = self.name_of(number)
        if name is None and number < _MOST_COUNTED:  # the list of the ids was lost
            shared = [name for name in self.contributions if name.removesuffix("Contributions") not in self.hits]
            own = f"{hits}Contributions"
            name = own if own in self.contributions else shared[0] if len(shared) == 1 else None
        return name if name in self.contributions else None

    @cached_property
    def encodings(self) -> dict[str, str]:
        """The encoding strings of the cell ids, by collection, if the file has them in a form that uproot reads."""
        suffix = "__CellIDEncoding"
        pairs = zip(*self._first_entry("metadata", "GPStringKeys", "GPStringValues"), strict=False)
        strings = {str(key): value[0] for key, value in pairs if isinstance(value, list) and value}
        return {key.removesuffix(suffix): value for key, value in strings.items() if key.endswith(suffix) and value}

    def fields(self, name: str) -> dict[str, ids.Field]:
        """The bit fields of a collection's ids; empty if neither the user nor the file gives them."""
        encoding = self.options.encoding or self.encodings.get(name)
        return ids.parse_encoding(encoding) if encoding else {}

    def first_with(self, heading: str) -> "Span | None":
        """The first event that has a value in this branch, and a few after it."""
        for start, stop in self.table.spans([heading]):
            if (filled := np.flatnonzero(Span(self, start, stop).counts(heading))).size:
                return Span(self, start + int(filled[0]), min(start + int(filled[0]) + 8, self.table.entries))
        return None

    def spans(self, headings: Sequence[str]) -> Iterator["Span"]:
        """All events, in spans in which these branches have a bounded size. There is at least one."""
        for start, stop in self.table.spans([heading for heading in headings if heading in self.table]):
            yield Span(self, start, stop)
            self.table.passed(stop)


class Span:
    """Consecutive events, whose branches are read when they are asked for. Rows count through all the events."""

    def __init__(self, file: File, start: int, stop: int) -> None:
        self.file, self.start, self.stop = file, start, stop
        self._read: dict[str, tuple[Array, Array]] = {}
        self._counts: dict[str, Array] = {}

    def __len__(self) -> int:
        return self.stop - self.start

    def _lists(self, heading: str) -> tuple[Array, Array]:
        if heading not in self._read:
            if heading not in self.file.table:
                raise Error(f'{self.file.path} lacks the branch "{heading}", which EDM4hep has')
            values, counts = self.file.table.read(heading, self.start, self.stop)
            counts = np.ones(len(self), np.int64) if counts is None else counts
            if not np.array_equal(counts, self._counts.setdefault(heading.partition(".")[0], counts)):
                raise self._damaged(heading, "has another length than the rest of its collection")
            self._read[heading] = values, counts
        return self._read[heading]

    def _damaged(self, heading: str, cause: str) -> Error:
        return Error(f'{self.file.path}: within entries {self.start} to {self.stop - 1}, "{heading}" {cause}')

    def __getitem__(self, heading: str) -> Array:
        return self._lists(heading)[0]

    def counts(self, heading: str) -> Array:
        """Each event's number of rows."""
        return self._lists(heading)[1]

    def events(self, heading: str) -> Array:
        """For each row, its event's place in the span."""
        return np.repeat(np.arange(len(self)), self.counts(heading))

    def ranges(self, member: str, vector: str) -> tuple[Array, Array]:
        """For a member such as NAME.hits: each object's number of entries in the branch `vector`, and their rows."""
        begin, end = (self[f"{member}_{edge}"].astype(np.int64) for edge in ("begin", "end"))
        objects, sizes = self.counts(f"{member}_begin"), self.counts(vector)
        if ((begin < 0) | (begin > end) | (end > np.repeat(sizes, objects))).any():
            raise self._damaged(f"{member}_end", f'reaches beyond "{vector}"')
        return end - begin, batches.ranges(begin + np.repeat(np.cumsum(sizes) - sizes, objects), end - begin)

    def targets(self, vector: str) -> Iterator[tuple[int, Array]]:
        """The ids of the collections that a vector of references points into, each with a mask of its references."""
        left = self[f"{vector}.index"] >= 0  # the others point at nothing
        heading = f"{vector}.collectionID"
        numbers = self[heading] if heading in self.file.table else np.zeros(len(left), np.uint32)
        while left.any():
            number = numbers[np.argmax(left)]
            mask = left & (numbers == number)
            yield int(number) % 2**32, mask
            left = left & ~mask

    def follow(self, vector: str, mask: Array, target: str) -> Array:
        """The rows of the branch `target` that the masked references point at."""
        references, sizes = self.counts(f"{vector}.index"), self.counts(target)
        index = self[f"{vector}.index"][mask]
        if (index >= np.repeat(sizes, references)[mask]).any():
            raise self._damaged(f"{vector}.index", f'points beyond "{target}"')
        rows: Array = np.repeat(np.cumsum(sizes) - sizes, references)[mask] + index
        return rows
