"""Scores by shared energy: what the module `score` makes, from files, and its totals."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from typing import Any

import awkward as ak
import numpy as np

from calopipe import events, reading, units
from calopipe.detector import Geometry, read_geometry
from calopipe.errors import Error
from calopipe.events import Collection
from calopipe.files import PathLike
from calopipe.study import sharing, tables
from calopipe.study.sharing import EV_PER_MEV, Account
from calopipe.study.tables import Table
from calopipe.units import Array

_SUMS = ("true_energy", "found_energy"), ("cluster_energy", "pure_energy")


def _ratio(part: Any, whole: Any, otherwise: float) -> Any:
    return np.divide(part, whole, out=np.full(np.shape(whole), otherwise, float), where=np.asarray(whole) > 0)


def _harmonic(efficiency: Any, purity: Any) -> Any:
    return _ratio(2 * efficiency * purity, efficiency + purity, 0)


@dataclass
class Score:
    """The scalars of the module `score`, summed over events."""

    n_matched: int = 0
    n_lost: int = 0
    n_extra: int = 0
    n_split: int = 0
    n_merged: int = 0
    true_energy: float = 0
    found_energy: float = 0
    cluster_energy: float = 0
    pure_energy: float = 0

    @property
    def efficiency(self) -> float:
        """The part of the truth's energy that is in each row's best match."""
        return float(_ratio(self.found_energy, self.true_energy, 1))

    @property
    def purity(self) -> float:
        """The part of the clusters' energy that comes from each one's best match."""
        return float(_ratio(self.pure_energy, self.cluster_energy, 1))

    @property
    def score(self) -> float:
        """The harmonic mean of the two. Splitting lowers the first, and merging the second."""
        return float(_harmonic(self.efficiency, self.purity))

    def add(self, scalars: Any) -> "Score":
        """Takes in more events, and returns itself."""
        for name in (field.name for field in fields(self)):
            setattr(self, name, getattr(self, name) + sum(scalars[name].tolist()))
        return self


def total_score(scalars: Any) -> Score:
    """The figures of all events together, from `events.score_scalars` or `result.arrays("score")["scalars"]`."""
    return Score().add(scalars)


def _side(own: Account, other: Account, rows: Sequence[Collection], ratios: Sequence[str]) -> dict[str, Array]:
    return {
        "cluster": rows[0].places().astype(np.uint32),
        "energy": rows[0].columns.get("energy", own.held / EV_PER_MEV),
        "match": np.append(rows[1].places(), reading.NO_ROW)[own.match].astype(np.uint32),
        ratios[0]: _ratio(own.shared, own.held, 0).astype(np.float32),
        ratios[1]: _ratio(own.shared, np.append(other.held, 0)[own.match], 0).astype(np.float32),
    }


def score_tables(
    rows: Sequence[Collection], found: Sequence[Account], counted: Sequence[Array], min_shared: float
) -> dict[str, Collection]:
    """The module's two tables, for a batch of the truth and the clusters."""
    first, second = sharing.links(found, min_shared)
    flags = sharing.verdicts(first, second, counted)
    event, count = [side.events() for side in rows], len(rows[0].counts)
    owners = zip(flags.items(), (event[0][first], *event, *event), strict=True)
    scalars: dict[str, Array] = {
        f"n_{name}": np.bincount(at[flag], minlength=count).astype(np.uint32) for (name, flag), at in owners
    }
    for names, account, at, kept in zip(_SUMS, found, event, counted, strict=True):
        for name, energy in zip(names, (account.held, account.shared), strict=True):
            scalars[name] = np.bincount(at[kept], energy[kept], count) / EV_PER_MEV
    scalars["score"] = _harmonic(*(_ratio(scalars[part], scalars[whole], 1) for whole, part in _SUMS)).astype(
        np.float32
    )
    truth = _side(found[0], found[1], rows, ("efficiency", "purity"))
    clusters = _side(found[1], found[0], rows[::-1], ("purity", "efficiency"))
    truth |= {name: flags[name].astype(np.uint8) for name in ("lost", "split")}
    clusters |= {name: flags[name].astype(np.uint8) for name in ("extra", "merged")}
    return {"score": Collection(rows[1].counts, clusters, scalars), "score_truth": Collection(rows[0].counts, truth)}


def score_spans(
    sides: Sequence[Table],
    cells: Table | None,
    geometry: Geometry | None,
    min_shared: float = 0.5,
    min_energy: float | None = None,
) -> Iterator[tuple[tuple[int, int], dict[str, Collection]]]:
    """Ranges of the events, each with its tables."""
    if cells is None:
        raise Error(
            f"neither {sides[0]} nor {sides[1]} comes with the energies of its members, or their ids need a geometry"
        )
    for table in (*sides, cells):
        table.require(["energy"])
        tables.check_same_events(sides[0], table)
    for span in tables.spans(*sides, *(side.members for side in sides), cells):
        rows = [side.read(*span) for side in sides]
        found = sharing.accounts(sides, rows, span, cells, geometry)
        yield span, score_tables(rows, found, sharing.counted_rows(rows, min_energy), min_shared)


def score(
    truth: PathLike,
    clusters: PathLike,
    *,
    cells: PathLike | None = None,
    geometry: PathLike | None = None,
    min_shared: float = 0.5,
    min_energy: float | str | None = None,
) -> Any:
    """What `read` would give of the module `score`: events with `score`, `score_truth` and `score_scalars`.

    `truth`, `clusters` and `cells` are FILE:NAME, or FILE for its showers, its clusters, and its cells or hits.
    """
    if not 0 <= min_shared < 1:
        raise Error(f"min_shared is {min_shared}; expected at least 0 and less than 1")
    least = None if min_energy is None else units.quantity(str(min_energy), "MeV", "min_energy")
    detector = read_geometry(geometry) if geometry else None
    with ExitStack() as stack:
        sides = (
            tables.open_named(stack, truth, ["showers", "clusters"]),
            tables.open_named(stack, clusters, ["clusters"]),
        )
        for side in sides:
            if detector:
                detector.check_ids(side.file)
        energies = sharing.find_energies(stack, sides, cells, detector)
        parts = []
        for span, made in score_spans(sides, energies, detector, min_shared, least):
            batch = events.read_batch(sides[1].file, {}, *span)
            parts.append(reading.to_awkward(events.Batch(batch.events, made)))
    return parts[0] if len(parts) == 1 else ak.concatenate(parts)
