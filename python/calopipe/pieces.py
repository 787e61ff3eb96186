"""Event files that are read together: no event may come twice, none may be missing, and the units must agree."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from calopipe import events, files, units
from calopipe.errors import Error
from calopipe.files import PathLike

# Lines of a resolved job that say how its output is stored. The first is left out only where the inputs are known.
_FILE_LINE = re.compile(r"^file =.*$", re.MULTILINE)
_STORAGE_LINE = re.compile(r"^(compression|sync|events_per_file|plugin_path) =.*$", re.MULTILINE)
_STREAM_LINE = re.compile(r"^files =(.* )?-( .*)?$", re.MULTILINE)


@dataclass(frozen=True, order=True)
class _Piece:
    """A file's place in its job's output. A merged file is the last part of the only shard."""

    shard: int
    part: int
    shards: int
    last: bool
    path: str

    def __str__(self) -> str:
        return f"part {self.part}" + (f" of shard {self.shard}/{self.shards}" if self.shards > 1 else "")


def _identity(record: Any) -> object:
    """What is equal in the files of one job, and only in those."""
    if "identity" in record.attrs:
        return files.text(record.attrs["identity"])
    job, section, selection = (files.text(record[name][()]) for name in ("job", "section", "selection"))
    stamps = tuple(record["stamps"][()])
    if all(stamps) and not _STREAM_LINE.search(job):  # two streams are told apart only by the names of their outputs
        job = _FILE_LINE.sub("", job)
    return hash((_STORAGE_LINE.sub("", job), section, selection, stamps))


def _piece(file: Any) -> tuple[object, _Piece]:
    record = files.group(file, "provenance")
    try:
        shard, part, shards, last = (int(record.attrs[name]) for name in ("shard", "part", "shards", "last"))
        return _identity(record), _Piece(shard, part, shards, bool(last), file.filename)
    except (KeyError, TypeError, ValueError):
        raise Error(f"{file.filename}: /provenance is incomplete or damaged") from None


def _printed_piece(path: str, text: str) -> tuple[object, _Piece]:
    """The same from a provenance that is one text, of lines "NAME VALUE"."""
    record = dict(line.partition(" ")[::2] for line in text.split("\n"))
    try:
        shard, part, shards, last = (int(record[name]) for name in ("shard", "part", "shards", "last"))
        return record["identity"], _Piece(shard, part, shards, bool(last), path)
    except (KeyError, ValueError):
        raise Error(f"{path}: its provenance is incomplete or damaged") from None


def _refuse_overlap(pieces: Sequence[_Piece]) -> None:
    for a, b in itertools.pairwise(pieces):
        whole = a.last and a.shard == b.shard
        if a.shards != b.shards or (a.shard, a.part) == (b.shard, b.part) or whole:
            raise Error(
                f"{a.path} and {b.path} hold the same events of one job, which would count twice; "
                "name either the merged file or its pieces"
            )


def _refuse_gaps(pieces: Sequence[_Piece]) -> None:
    """The parts of a single shard may be read without the other shards."""
    one_shard = pieces[0].shard == pieces[-1].shard
    shard, part = pieces[0].shard if one_shard else 0, 0
    for piece in pieces:
        if (piece.shard, piece.part) != (shard, part):
            break
        shard, part = (shard + 1, 0) if piece.last else (shard, part + 1)
    if shard != (pieces[0].shard + 1 if one_shard else pieces[0].shards):
        absent = _Piece(shard, part, pieces[0].shards, False, "")
        raise Error(
            f"{absent} is missing from the job that wrote {pieces[0].path}; "
            "finish that with --resume, or add --incomplete to take the pieces that are there"
        )


def _compare_units(file: Any, names: Iterable[str], known: dict[str, tuple[str, str]]) -> None:
    """`known` has each dataset's unit in an earlier file, and that file. No unit means ours, so only ours fits it."""
    for name in names:
        for dataset in files.columns(files.group(file, name)).values():
            unit = files.stated_unit(dataset)
            other, where = known.setdefault(dataset.name, (unit, file.filename))
            bases = [(units.lookup(side) or (side, 0)) for side in (unit, other) if side]
            if (len(bases) == 1 and bases[0][1] != 1) or (len(bases) == 2 and bases[0][0] != bases[1][0]):
                said = [f'the unit "{side}"' if side else "no unit" for side in (unit, other)]
                raise Error(f"{dataset.name} has {said[0]} in {file.filename}, but {said[1]} in {where}")
            if not other:
                known[dataset.name] = unit, file.filename


def check_together(paths: Sequence[PathLike], complete: bool, printed: Mapping[str, str] | None = None) -> None:
    """Fails if event files cannot be read as one sample. If `complete`, several pieces of a job must be all of them.

    `printed` has the provenances of the sample's files in other formats, by path.
    """
    jobs: dict[object, list[_Piece]] = {}
    known: dict[str, tuple[str, str]] = {}
    for identity, piece in itertools.starmap(_printed_piece, (printed or {}).items()):
        jobs.setdefault(identity, []).append(piece)
    for path in paths if len(paths) > 1 else []:
        with files.open_file(path, "events") as file:
            _compare_units(file, ["events", *events.collection_names(file)], known)
            if files.has_group(file, "provenance"):
                identity, piece = _piece(file)
                jobs.setdefault(identity, []).append(piece)
    for pieces in map(sorted, jobs.values()):
        _refuse_overlap(pieces)
        if complete and len(pieces) > 1:
            _refuse_gaps(pieces)
