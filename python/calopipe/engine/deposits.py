"""The keys `collections` and `sampling_fraction` of a job's input, for the hits that Python brings in its place."""

import numpy as np

from calopipe import given
from calopipe.errors import Error


def _fractions(text: str) -> list[float]:
    try:
        fractions = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        fractions = []
    if not fractions or not all(1e-9 <= fraction <= 1 for fraction in fractions):
        raise Error(f'sampling_fraction is "{text}"; expected numbers from 1e-09 to 1')
    return fractions


def _scale(hits: given.Table, text: str) -> None:
    """Divides the hits' energies and noise by one fraction, or by that of each hit's `collection`."""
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
    for name in hits.columns.keys() & {"energy", "noise"}:
        hits.columns[name] = (hits.columns[name] / np.array(fractions)[which.astype(int)]).astype(np.float32)
    hits.attributes = {key: value for key, value in hits.attributes.items() if key != "deposits"}
    hits.attributes["sampling_fraction"] = " ".join(f"{fraction:.15g}" for fraction in fractions)


def apply(hits: given.Table, keys: dict[str, str]) -> None:
    """Scales the hits. It does not choose among them, since the caller's labels must fit the caller's rows."""
    chosen, joined = keys.get("collections", "").replace(",", " ").split(), hits.attributes.get("collections", "")
    if chosen and joined and "hits" not in chosen and chosen != joined.split():
        raise Error(
            f"the job's input names the collections {' '.join(chosen)}, but the hits join {joined}; load only those"
        )
    if "sampling_fraction" in keys:
        _scale(hits, keys["sampling_fraction"])
