"""Which collections of an EDM4hep file to take, so that no energy counts twice."""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from calopipe import units
from calopipe.convert import ids
from calopipe.convert.podio import File, Span
from calopipe.errors import Error, listing, missing
from calopipe.units import Array

PARTICLE = ("PDG", "generatorStatus", "mass", "momentum.x", "momentum.y", "momentum.z")
_MOST_COLLECTIONS = 256  # the column `collection` has 8 bits


@dataclass
class Choice:
    """The collections to join. A subset among the `names` stands in `stores` as the collections that it points into."""

    names: list[str]
    stores: dict[str, Span | None]  # with the first events that have hits, if any has

    def unplaced(self) -> list[str]:
        """Those whose positions were never filled in."""
        filled = {name: span for name, span in self.stores.items() if span}
        return [name for name, span in filled.items() if not any(span[f"{name}.position.{a}"].any() for a in "xyz")]


def cell_ids(span: Span, name: str) -> Array:
    """A collection's ids."""
    return units.cast(units.unsigned(span[f"{name}.cellID"]), np.uint64, f"{span.file.path}: {name}.cellID")


def subset_store(file: File, subset: str, number: int) -> str:
    """The collection of hits that a subset refers to by this id."""
    name = file.name_of(number)
    if name is None or name not in file.hits:
        raise Error(
            f"{file.path}: {subset} is a subset that refers to {name or f'the id {number}'}, which is no collection "
            f"of calorimeter hits in this file; it has {listing(file.hits)}"
        )
    return name


def _stores(file: File, name: str) -> list[str]:
    if name in file.hits:
        return [name]
    if (vector := file.subset(name)) is None:
        raise missing(file.path, "collection of calorimeter hits", name, file.hits)
    numbers = (number for span in file.spans([f"{vector}.index"]) for number, _ in span.targets(vector))
    return [subset_store(file, name, number) for number in dict.fromkeys(numbers)]


def _surveyed(file: File, names: list[str]) -> Choice:
    stores = dict.fromkeys(store for name in names for store in _stores(file, name))
    return Choice(names, {name: file.first_with(f"{name}.cellID") for name in stores})


def _originals(file: File) -> list[str]:
    """ePIC stores a calorimeter's RecHits again, summed as MergedHits or divided as SubcellHits."""
    twins = {name: re.sub(r"(Merged|Subcell)Hits$", "RecHits", name) for name in file.hits}
    return [name for name, twin in twins.items() if twin == name or twin not in file.hits]


def for_cells(file: File) -> Choice:
    """The collections that show the detector's cells: those that the user names, or else all."""
    return _surveyed(file, list(dict.fromkeys(file.options.collections or _originals(file))))


def _systems(span: Span, name: str) -> set[int]:
    """Which calorimeter the hits are in. Without an encoding: DD4hep's ids begin with its number, in 5 to 8 bits."""
    fields, values = span.file.fields(name), cell_ids(span, name)
    if fields:
        return set(np.unique(ids.field(values, *fields["system"])).tolist()) if "system" in fields else set()
    low = np.unique(ids.field(values, 0, 8))
    return set(low.tolist()) - {0} if len(np.unique(low % 32)) == 1 else set()


def _overlap(first: str, second: str, samples: dict[str, Span]) -> str | None:
    """Why two collections may hold the same energy. Exact copies do no harm, since they count once."""
    span, names = max(samples[first], samples[second], key=lambda span: span.start), (first, second)
    events, energies = [span.events(f"{n}.energy") for n in names], [span[f"{n}.energy"] for n in names]
    sums = [np.bincount(event, energy, len(span)) for event, energy in zip(events, energies, strict=True)]
    if _systems(samples[first], first) & _systems(samples[second], second):
        reason = "are in one calorimeter"
    elif len(events[0]) != len(events[1]) and sums[0].any() and np.allclose(sums[0], sums[1], rtol=1e-5, atol=0):
        reason = "have the same sums of energy"
    else:
        return None
    columns = zip(events, (cell_ids(span, name) for name in names), energies, strict=True)
    few, many = sorted((set(zip(*(values.tolist() for values in some), strict=True)) for some in columns), key=len)
    return None if few and few <= many else reason


def _by_default(file: File) -> Choice:
    """The digitised collections or, if these are all empty, the simulated ones."""
    simulated = [name for name in file.hits if file.is_simulated(name)]
    choice, kind = _surveyed(file, [name for name in _originals(file) if name not in simulated]), "digitised"
    if simulated and not any(choice.stores.values()):
        deposits = _surveyed(file, simulated)
        if any(deposits.stores.values()) or not choice.names:
            choice, kind = deposits, "simulated"
    samples = {name: span for name, span in choice.stores.items() if span}
    for first, second in itertools.combinations(samples, 2):
        if reason := _overlap(first, second, samples):
            raise Error(
                f"{file.path}: {first} and {second} {reason}, so taking both may count energy twice; "
                f"choose with --collections among {listing(list(samples), 30)}"
            )
    others = [name for name in file.hits if name not in choice.names]
    rest = f"; --collections can also take {listing(others)}" if others else ""
    file.options.report.note(f"taking the {kind} hits of {listing(choice.names, 30)}{rest}")
    return choice


def for_hits(file: File) -> Choice:
    """The collections that the user names, or else those that hold each energy once."""
    choice = for_cells(file) if file.options.collections else _by_default(file)
    if len(choice.names) > _MOST_COLLECTIONS:
        raise Error(f"{file.path}: at most {_MOST_COLLECTIONS} collections can be joined; choose with --collections")
    if len(kinds := {file.is_simulated(name): name for name in choice.stores}) > 1:
        raise Error(
            f"{file.path}: {kinds[True]} holds simulated deposits, which need a sampling fraction, and {kinds[False]} "
            "digitised hits; convert them separately"
        )
    for name, span in choice.stores.items():
        if span and not span[f"{name}.cellID"].any() and not span[f"{name}.energy"].any():
            raise Error(f"{file.path}: the hits of {name} have neither ids nor energies, as in a fast simulation")
    return choice


def particles(file: File) -> str | None:
    """The collection of true particles that the user names, or else the only one or MCParticles."""
    present, wanted = file.having(PARTICLE), file.options.particles
    if wanted and wanted not in present:
        raise missing(file.path, "collection of particles", wanted, present)
    if wanted is not None:
        return wanted or None
    usual = [name for name in ("MCParticles", "MCParticle") if name in present]
    if len(present) > 1 and not usual:
        raise Error(f"{file.path} has the particles {listing(present)}; choose with --particles, or '' for none")
    return next(iter(usual + present), None)
