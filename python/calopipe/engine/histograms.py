"""The histograms of a resident job."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from calopipe.engine import library
from calopipe.engine.handle import Handle
from calopipe.units import Array

if TYPE_CHECKING:
    from calopipe.results import Histogram


@dataclass
class Counts:
    """One of the job's results. Its values are `counts` times `scale`."""

    counts: Array
    scale: float
    attributes: dict[str, str]


def _real_values(sums: Array) -> Array:
    """What cp_real_value of real_sum.h gives for each sum along the last axis."""
    whole = sums[..., 1:].astype(object) @ np.array([2**60, 2**40, 2**20, 1], object)
    values: Array = np.ldexp(np.asarray(whole, float), ((sums[..., 0] - 3) * 20 - 1075).astype(np.int32))
    return values


def read(handle: Handle, earlier: dict[str, Counts]) -> dict[str, Counts]:
    """The results of a started job by SECTION/NAME, added to those from before it was last wired."""
    description = handle.ask("describe").contents
    found = {}
    for result in (pointer.contents for pointer in description.results[: description.result_count]):
        name = os.fsdecode(result.name)
        counts = np.ctypeslib.as_array(result.counts, result.shape[: result.rank])
        attributes = library.pairs(result.attributes)
        values = _real_values(counts) if "real_sums" in attributes else counts
        found[name] = Counts(values + (earlier[name].counts if name in earlier else 0), result.scale, attributes)
    return found


def histograms(results: dict[str, Counts]) -> "dict[str, Histogram]":
    """Those results that are histograms, by section."""
    from calopipe.results import Histogram

    values = {name: own.counts if own.scale == 1 else own.counts * own.scale for name, own in results.items()}
    found = {}
    for name, own in results.items():
        section, _, kind = name.partition("/")
        if kind != "squares" and own.attributes.get("kind") == "histogram":
            found[section] = Histogram.described(values[name], own.attributes, values.get(f"{section}/squares"))
    return found
