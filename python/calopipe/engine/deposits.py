"""The keys `collections` and `sampling_fraction` of a job's input, for the hits that Python brings in its place."""

import numpy as np

from calopipe import given
from calopipe.errors import Error
from calopipe.units import Array


def _fractions(text: str) -> list[float]:
    try:
        fractions = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        fractions = []
    if not fractions or not all(1e-9 <= fraction <= 1 for fraction in fractions):
        raise Error(f'sampling_fraction is "{text}"; expected numbers from 1e-09 to 1')
    return fractions


def _scale_showers(showers: given.Table, members: given.Table | None, hits: given.Table, fraction: Array) -> None:
    """Divides sums of the hits' deposits. `fraction` has one value, or one for each hit."""
    if fraction.size and fraction.min() < fraction.max():
        if members is None or not {"cluster", "hit", "weight"} <= members.columns.keys():
            raise Error("the true showers lack members with hits and weights; give one sampling_fraction for all")
        event = np.repeat(np.arange(len(hits.offsets) - 1), np.diff(members.offsets))
        owner, hit = (
            t.offsets[event] + members.columns[key].astype(int) for t, key in [(showers, "cluster"), (hits, "hit")]
        )
        if (owner >= showers.offsets[event + 1]).any() or (hit >= hits.offsets[event + 1]).any():
            raise Error("a member of the true showers names a shower or a hit that its event lacks")
        share = members.columns["weight"].astype(float) * hits.columns["energy"][hit]
        seen, whole = (np.bincount(owner, part, showers.offsets[-1]) for part in (share, share / fraction[hit]))
        fraction = np.divide(seen, whole, out=np.ones(len(seen)), where=(seen != 0) & (whole != 0))
    else:
        fraction = np.append(fraction, 1)[:1]
    for name in showers.columns.keys() & {"energy", "et"}:
        showers.columns[name] = (showers.columns[name] / fraction).astype(np.float32)
    showers.attributes = {key: value for key, value in showers.attributes.items() if key != "deposits"}


def _scale(tables: dict[str, given.Table], text: str) -> None:
    """Divides the hits' energies and noise by one fraction, or by that of each hit's `collection`."""
    hits = tables["hits"]
    fractions, joined = _fractions(text), hits.attributes.get("collections", "").split()
    if hits.place.gpu is not None:
        raise Error("sampling_fraction applies only to hits on the host; divide the energies on the GPU instead")
    if earlier := hits.attributes.get("sampling_fraction"):
        raise Error(f"the hits have been divided by the sampling fraction {earlier} already; leave the key out")
    which = hits.columns.get("collection", np.zeros(1, int)) if len(fractions) > 1 else np.zeros(1, int)
    if len(fractions) > 1 and (
        "collection" not in hits.columns
        or (joined and len(joined) != len(fractions))
        or not np.isin(which, range(len(fractions))).all()
    ):
        raise Error(f"sampling_fraction has {len(fractions)} values; give one, or one for each collection of the hits")
    fraction = np.array(fractions)[which.astype(int)]
    for name, table in tables.items():
        if "deposits" in table.attributes and "et" in table.columns and table is not hits:
            _scale_showers(table, tables.get(f"{name}_members"), hits, fraction)
    for name in hits.columns.keys() & {"energy", "noise"}:
        hits.columns[name] = (hits.columns[name] / fraction).astype(np.float32)
    hits.attributes = {key: value for key, value in hits.attributes.items() if key != "deposits"}
    hits.attributes["sampling_fraction"] = " ".join(f"{fraction:.15g}" for fraction in fractions)


def apply(tables: dict[str, given.Table], keys: dict[str, str]) -> None:
    """Scales the hits and their true showers. It chooses none, since the caller's labels must fit the caller's rows."""
    hits = tables["hits"]
    chosen, joined = keys.get("collections", "").replace(",", " ").split(), hits.attributes.get("collections", "")
    if chosen and joined and "hits" not in chosen and chosen != joined.split():
        raise Error(
            f"the job's input names the collections {' '.join(chosen)}, but the hits join {joined}; load only those"
        )
    if "sampling_fraction" in keys:
        _scale(tables, keys["sampling_fraction"])
