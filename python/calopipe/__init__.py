"""Cluster calorimeter hits, and read, write and convert the files of calopipe. Units are MeV, mm, ns and rad."""

import importlib
from typing import TYPE_CHECKING, Any

from calopipe.errors import Error, JobError

if TYPE_CHECKING:
    from calopipe.convert.geometry import derive_links
    from calopipe.detector import Geometry, make_geometry, read_geometry, write_conditions, write_geometry
    from calopipe.engine.estimator import CLUE, clue
    from calopipe.engine.resident import Job
    from calopipe.engine.result import Result
    from calopipe.engine.streaming import load
    from calopipe.events import write_events
    from calopipe.job import run
    from calopipe.reading import read
    from calopipe.results import Histogram, Point, read_histograms, read_points
    from calopipe.study.scores import Score, score, total_score
    from calopipe.vectors import four_vectors

__all__ = [
    "CLUE",
    "Error",
    "Geometry",
    "Histogram",
    "Job",
    "JobError",
    "Point",
    "Result",
    "Score",
    "clue",
    "derive_links",
    "four_vectors",
    "load",
    "make_geometry",
    "read",
    "read_geometry",
    "read_histograms",
    "read_points",
    "run",
    "score",
    "total_score",
    "write_conditions",
    "write_events",
    "write_geometry",
]

# A module is loaded, with the libraries that it needs, when one of its names is first used.
_HOMES = {
    "convert.geometry": "derive_links",
    "detector": "Geometry make_geometry read_geometry write_conditions write_geometry",
    "engine.estimator": "CLUE clue",
    "engine.resident": "Job",
    "engine.result": "Result",
    "engine.streaming": "load",
    "events": "write_events",
    "job": "run",
    "reading": "read",
    "results": "Histogram Point read_histograms read_points",
    "study.scores": "Score score total_score",
    "vectors": "four_vectors",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(importlib.import_module(f"calopipe.{module}"), name))
    raise AttributeError(f'calopipe has no "{name}"')


def __dir__() -> list[str]:
    return __all__
