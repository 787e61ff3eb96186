"""ROOT's TTrees and RNTuples as tables, read so that no basket or cluster is unpacked twice."""

import bisect
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from calopipe.convert import formats
from calopipe.convert.columns import Chunk, Column, Lists, Table
from calopipe.convert.options import BATCH_ROWS, Options
from calopipe.errors import Error, missing
from calopipe.units import Array
from calopipe.writing import ATTRIBUTES_KEY, PROVENANCE_KEY, UNITS_KEY

_SPAN_BYTES = 2 << 20  # of all branches together; more would not stay in the cache
_BLOCK_BYTES = 1 << 20  # of one branch; a request to uproot costs as much as unpacking a tenth of this

# libdeflate unpacks zlib, podio's default, twice as fast. uproot's public setting for it affects only writing.
uproot.compression._DecompressZLIB.library = "deflate"


@contextmanager
def reading_root(where: object) -> Iterator[None]:
    """uproot and its decompressors raise exceptions of many kinds on a damaged file."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"{where} cannot be read: {' '.join(str(error).split())[:300] or type(error).__name__}") from None


def provenance(path: Path) -> str:
    """The record of the job that wrote a ROOT file; empty if none did."""
    with path.open("rb") as stream, reading_root(path), uproot.open(stream) as file:
        return str(file[PROVENANCE_KEY]) if PROVENANCE_KEY in file else ""


def _tree_name(file: Any, path: Path, wanted: str | None) -> str:
    kinds = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
    trees = [name for name, kind in file.classnames(cycle=False).items() if kind in kinds]
    if not trees and "ROOT::Experimental::RNTuple" in file.classnames().values():
        raise Error(f"{path} has an RNTuple of before ROOT 6.34, which cannot be read; write it again, or as a TTree")
    if wanted is None and len(trees) == 1:
        return str(trees[0])
    if wanted is None and "events" not in trees:
        raise Error(f"{path} has the trees {', '.join(trees)}; choose with --tree" if trees else f"{path} has no tree")
    if wanted is not None and wanted not in trees:
        raise missing(path, "tree", wanted, trees)
    return wanted or "events"


def leaves(tree: Any) -> dict[str, tuple[Any, str | None]]:
    """By heading, the branch or field that holds values, and which of its leaves if it has a list of them."""
    found = {path: branch for path, branch in tree.items() if not branch.keys()}
    if not isinstance(tree, uproot.TTree):
        return {path: (field, None) for path, field in found.items()}
    names = Counter(branch.name for branch in found.values())
    by_heading: dict[str, tuple[Any, str | None]] = {}
    for path, branch in found.items():
        name = branch.name if names[branch.name] == 1 else path.replace("/", ".")  # as in two objects of one class
        listed = [leaf.member("fName") for leaf in branch.member("fLeaves")]
        if len(listed) > 1:
            by_heading |= {f"{name}.{leaf}": (branch, leaf) for leaf in listed}
        else:
            by_heading[name] = branch, None
    return by_heading


@dataclass
class _Block:
    """Whole baskets or clusters of one branch. Without `offsets`, an entry is one value."""

    start: int
    stop: int
    values: Array
    offsets: Array | None

    def part(self, start: int, stop: int) -> Lists:
        first, last = start - self.start, min(stop, self.stop) - self.start
        if self.offsets is None:
            return self.values[first:last], None
        return self.values[self.offsets[first] : self.offsets[last]], np.diff(self.offsets[first : last + 1])


def _flattened(array: Any, where: str) -> tuple[Array, Array | None]:
    """The values end to end, and where each entry's begin. Arrays by layer and channel are read row by row."""
    if array.fields:
        raise Error(f"{where} holds {array.type.content}; expected numbers or lists of them")
    offsets = None
    while array.ndim > 1:
        inner = np.concatenate([[0], np.cumsum(ak.to_numpy(ak.num(array)))])
        offsets, array = inner if offsets is None else inner[offsets], ak.flatten(array)
    return ak.to_numpy(array), offsets


class TreeTable(Table):
    """A TTree or an RNTuple. An entry is a hit, or an event with lists."""

    noun = "branch"

    def __init__(self, path: Path, options: Options, stream: Any) -> None:
        super().__init__(path, options)
        size = path.stat().st_size
        with reading_root(f"{path}, which ends at byte {size},"):
            header = uproot.ReadOnlyFile(stream, array_cache=None)
            if header.fEND > size:
                raise formats.cut_short(path, "ROOT", f"its header promises {header.fEND} bytes")
            self.file = header.root_directory
            self._tree = self.file[_tree_name(self.file, path, options.tree)]
            self.entries = int(self._tree.num_entries)  # Geant4 counts them in a double
            self._leaves = leaves(self._tree)
            self.headings = list(self._leaves)
            self.units = json.loads(str(self.file[UNITS_KEY])) if UNITS_KEY in self.file else {}
            self.take_attributes(str(self.file[ATTRIBUTES_KEY]) if ATTRIBUTES_KEY in self.file else "{}")
        self._blocks: dict[str, _Block] = {}
        self._edges: dict[str, tuple[Array, Array]] = {}

    def __contains__(self, heading: str) -> bool:
        return heading in self._leaves

    def unit_in(self, heading: str) -> str | None:
        """The brackets of energy[100] and energy[n] give the length of an array."""
        unit = super().unit_in(heading) or ""
        return None if heading.endswith(f"[{unit}]") and (unit.isdigit() or unit in self) else unit

    def _blocks_of(self, heading: str) -> tuple[Array, Array]:
        """The entries at which a branch's baskets or clusters begin, and about how many bytes lie before each."""
        if heading not in self._edges:
            branch = self._leaves[heading][0]
            with reading_root(f'{self.path}: the branch "{heading}"'):
                if isinstance(self._tree, uproot.TTree):
                    edges, total = np.array(branch.entry_offsets, np.int64), int(branch.uncompressed_bytes)
                else:  # clusters are of one size, and a field's share is not known; twice the file is a safe guess
                    starts = [cluster.num_first_entry for cluster in self._tree.cluster_summaries]
                    edges, total = np.array([*starts, self.entries], np.int64), 2 * self.path.stat().st_size
            self._edges[heading] = edges, np.linspace(0, max(total, 1), len(edges))
        return self._edges[heading]

    def _reach(self, heading: str, start: int, size: float) -> int:
        """Where about that many bytes of a branch end. Writers fill baskets alike, so large events make more."""
        edges, before = self._blocks_of(heading)
        return min(max(start + 1, int(np.interp(np.interp(start, edges, before) + size, before, edges))), self.entries)

    def _load(self, heading: str, start: int, stop: int) -> _Block:
        branch, leaf = self._leaves[heading]
        where = f'{self.path}: the branch "{heading}"'
        with reading_root(f"{where}, from entry {start},"):
            if self.entries:
                edges, stop = self._blocks_of(heading)[0], max(stop, self._reach(heading, start, _BLOCK_BYTES))
                start, stop = int(edges[bisect.bisect(edges, start) - 1]), int(edges[bisect.bisect_left(edges, stop)])
            array = branch.array(entry_start=start, entry_stop=stop)
            if len(array) != stop - start:
                raise Error(f"{where} ends at entry {start + len(array)}, and its tree has {self.entries}")
            return _Block(start, stop, *_flattened(array[leaf] if leaf else array, where))

    def read(self, heading: str, start: int, stop: int) -> Lists:
        """Entries `start` to `stop` - 1 of a branch."""
        parts: list[Lists] = []
        while not parts or start < stop:
            block = self._blocks.get(heading)
            if block is None or not block.start <= start < block.stop:
                # A copy of the last entries lets the old block go before the next is unpacked.
                parts = [(values.copy(), counts) for values, counts in parts]
                block = None
                self._blocks.pop(heading, None)
                block = self._blocks[heading] = self._load(heading, start, stop)
            parts.append(block.part(start, stop))
            start = block.stop
        if len(parts) == 1:
            return parts[0]
        counts = [counts for _, counts in parts if counts is not None]
        return np.concatenate([values for values, _ in parts]), np.concatenate(counts) if counts else None

    def spans(self, headings: Sequence[str]) -> Iterator[tuple[int, int]]:
        """Ranges of entries in which these branches have a bounded size. There is at least one."""
        sizes = {heading: self._blocks_of(heading)[1][-1] for heading in headings}
        total = (sum if isinstance(self._tree, uproot.TTree) else max)([*sizes.values(), 1])
        shares = {heading: _SPAN_BYTES * max(size / total, 1 / 16) for heading, size in sizes.items()}
        start = 0
        while True:
            stop = min(start + BATCH_ROWS, self.entries, *(self._reach(h, start, share) for h, share in shares.items()))
            yield start, stop
            if (start := stop) >= self.entries:
                return

    def passed(self, entry: int) -> None:
        """Says that the entries before this one are done."""
        self._blocks = {heading: block for heading, block in self._blocks.items() if block.stop > entry}
        self.options.report.reached(entry / max(self.entries, 1))

    def chunks(self, columns: Sequence[Column]) -> Iterator[Chunk]:
        for start, stop in self.spans([column.heading for column in columns]):
            yield self.chunk(columns, [self.read(column.heading, start, stop) for column in columns])
            self.passed(stop)
