"""What a job writes at its end: histograms, and the points of a scan."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from calopipe import files, units
from calopipe.errors import Error
from calopipe.files import PathLike
from calopipe.units import Array

# A scan point's number, or some of its settings.
PointChoice = int | Mapping[str, object] | None


@dataclass
class Histogram:
    """Along each axis `with_flow` has the underflow, the bins, the overflow and the entries that were NaN."""

    with_flow: Array
    edges: list[Array]
    labels: list[str]
    units: list[str]
    weight: str  # the column that weights the entries; empty if they count 1

    @property
    def counts(self) -> Array:
        """The bins alone."""
        return self.with_flow[(slice(1, -2),) * len(self.edges)]

    def to_numpy(self) -> tuple[Array, ...]:
        """Counts and edges, as numpy.histogram and numpy.histogram2d give them."""
        return (self.counts, *self.edges)


@dataclass
class Point:
    """A point of a scan: its settings as they were typed, its events, and the rows of each collection it made."""

    number: int
    settings: dict[str, str]
    events: int
    rows: dict[str, int]


def _results(file: Any, kind: str) -> dict[str, Any]:
    datasets = ((name, dataset) for name, group in file.get("results", {}).items() for dataset in group.values())
    return {name: dataset for name, dataset in datasets if _attribute(dataset, "kind") == kind}


def _attribute(dataset: Any, name: str) -> str:
    return files.text(dataset.attrs.get(name, ""))


def _points(file: Any) -> list[Point]:
    points = []
    for name, dataset in _results(file, "tally").items():
        if name.startswith("point@"):
            settings = dict(setting.split("=", 1) for setting in _attribute(dataset, "label").split("; "))
            events, *rows = dataset[:].tolist()
            names = [without_point(collection)[0] for collection in _attribute(dataset, "collections").split()]
            points.append(Point(int(name[6:]), settings, events, dict(zip(names, rows, strict=True))))
    return sorted(points, key=lambda point: point.number)


def without_point(name: str) -> tuple[str, int | None]:
    """Splits a name such as clusters@3_members into clusters_members and 3."""
    stem, _, rest = name.partition("@")
    suffix = rest.lstrip("0123456789")
    return (name, None) if suffix == rest else (stem + suffix, int(rest.removesuffix(suffix)))


def _same(typed: str, wanted: object) -> bool:
    try:
        return math.isclose(units.measure(typed)[0], units.measure(str(wanted))[0], rel_tol=1e-12)
    except ValueError:
        return typed.casefold() == str(wanted).casefold()


def _fits(point: Point, choice: int | Mapping[str, object]) -> bool:
    if isinstance(choice, Mapping):
        return all(key in point.settings and _same(point.settings[key], value) for key, value in choice.items())
    return point.number == choice


def names_at(file: Any, names: Iterable[str], point: PointChoice) -> dict[str, str]:
    """Of the stored `names`, those that a scan point sees, keyed by their names in the job. All, for no point."""
    if point is None:
        return {name: name for name in names}
    points = _points(file)
    fitting = [candidate.number for candidate in points if _fits(candidate, point)]
    if len(fitting) != 1:
        listed = "; ".join(f"{candidate.number} {candidate.settings}" for candidate in points) or "none"
        raise Error(f"{file.filename}: {len(fitting)} scan points fit {point}; the points are: {listed}")
    return {without_point(name)[0]: name for name in names if without_point(name)[1] in (None, fitting[0])}


def _histogram(dataset: Any) -> Histogram:
    axes = "xy"[: dataset.ndim]
    scale = float(dataset.attrs.get("scale", 1))
    return Histogram(
        dataset[:] if scale == 1 else dataset[:] * scale,
        [np.array(_attribute(dataset, f"{axis}_edges").split(), float) for axis in axes],
        [_attribute(dataset, f"{axis}_label") for axis in axes],
        [_attribute(dataset, f"{axis}_unit") for axis in axes],
        _attribute(dataset, "weight"),
    )


def read_histograms(path: PathLike, point: PointChoice = None) -> dict[str, Histogram]:
    """A file's histograms by section. Without `point`, those of a scan are named SECTION@POINT."""
    with files.open_file(path, "events") as file:
        datasets = _results(file, "histogram")
        return {name: _histogram(datasets[stored]) for name, stored in names_at(file, datasets, point).items()}


def read_points(path: PathLike) -> list[Point]:
    """The points of the scan that wrote a file; none if it was an ordinary run."""
    with files.open_file(path, "events") as file:
        return _points(file)
