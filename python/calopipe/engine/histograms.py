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


def read(handle: Handle, earlier: dict[str, Counts]) -> dict[str, Counts]:
    """The results of a started job by SECTION/NAME, added to those from before it was last wired."""
    description = handle.ask("describe").contents
    found = {}
    for result in (pointer.contents for pointer in description.results[: description.result_count]):
        name = os.fsdecode(result.name)
        counts = np.ctypeslib.as_array(result.counts, result.shape[: result.rank])
        total = counts + (earlier[name].counts if name in earlier else 0)
        found[name] = Counts(total, result.scale, library.pairs(result.attributes))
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
