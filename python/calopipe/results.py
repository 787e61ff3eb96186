"""What a job writes at its end: histograms, and the points of a scan."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from calopipe import files, units
from calopipe.errors import Error
from calopipe.files import PathLike
from calopipe.job import without_point as without_point
from calopipe.units import Array

# A scan point's number, or some of its settings.
PointChoice = int | Mapping[str, object] | None
_LISTED_POINTS = 10


@dataclass
class Histogram:
    """Along each axis `with_flow` has the underflow, the bins, the overflow and the entries that were NaN."""

    with_flow: Array
    edges: list[Array]
    labels: list[str]
    units: list[str]
    weight: str  # the column that weights the entries; empty if they count 1
    squares: Array | None = None  # the sums of the squared weights, like `with_flow`, if the file has them

    @classmethod
    def described(cls, values: Array, attributes: Mapping[str, str], squares: Array | None) -> "Histogram":
        """From a job's result and its attributes."""
        axes = "xy"[: values.ndim]
        return cls(
            values,
            [np.array(attributes.get(f"{axis}_edges", "").split(), float) for axis in axes],
            [attributes.get(f"{axis}_label", "") for axis in axes],
            [attributes.get(f"{axis}_unit", "") for axis in axes],
            attributes.get("weight", ""),
            None if squares is None else squares.astype(float),
        )

    @property
    def counts(self) -> Array:
        """The bins alone."""
        return self.with_flow[(slice(1, -2),) * len(self.edges)]

    @property
    def variances_with_flow(self) -> Array:
        """Like `with_flow`. They are NaN for a weighted histogram whose file lacks the squares."""
        if self.squares is not None:
            return self.squares
        return np.full(self.with_flow.shape, np.nan) if self.weight else self.with_flow.astype(float)

    @property
    def errors(self) -> Array:
        """The statistical uncertainties of `counts`."""
        errors: Array = np.sqrt(self.variances_with_flow[(slice(1, -2),) * len(self.edges)])
        return errors

    def to_numpy(self) -> tuple[Array, ...]:
        """Counts and edges, as numpy.histogram and numpy.histogram2d give them."""
        return (self.counts, *self.edges)

    def _to_boost_histogram_(self) -> Any:
        """What `hist.Hist(histogram)` calls. NaN entries count as overflow, as in that library."""
        import boost_histogram as bh

        axes = [bh.axis.Variable(edges) for edges in self.edges]
        for axis, label, unit in zip(axes, self.labels, self.units, strict=True):
            axis.label = f"{label} [{unit}]" if unit else label
        sums = np.stack([self.with_flow, self.variances_with_flow], axis=-1)
        for along, edges in enumerate(self.edges):
            sums = np.add.reduceat(sums, np.arange(len(edges) + 1), axis=along)
        made = bh.Histogram(*axes, storage=bh.storage.Weight())
        made[...] = sums
        return made

    def to_hist(self) -> Any:
        """As a `hist.Hist`, which mplhep draws with its errors and labels. It needs the package hist."""
        import hist

        return hist.Hist(self)


@dataclass
class Point:
    """A point of a scan: its settings as they were typed, its events, and the rows of each collection it made."""

    number: int
    settings: dict[str, str]
    events: int
    rows: dict[str, int]


def _sections(file: Any) -> list[str]:
    return files.names_in(file["results"]) if files.has_group(file, "results") else []


def _result(file: Any, section: str, kind: str) -> Any:
    """The section's dataset of that kind, or None."""
    if not files.has_group(file, f"results/{section}"):
        return None
    datasets = files.columns(files.group(file, f"results/{section}"))
    return next((d for name, d in datasets.items() if name != "squares" and _attribute(d, "kind") == kind), None)


def _attribute(dataset: Any, name: str) -> str:
    return files.text(dataset.attrs.get(name, ""))


def _settings(label: str) -> dict[str, str]:
    return {key: value for key, _, value in (setting.partition("=") for setting in label.split("; "))}


def _point(file: Any, number: int) -> Point | None:
    if (dataset := _result(file, f"point@{number}", "tally")) is None:
        return None
    events, *rows = dataset[:].tolist()
    names = [without_point(collection)[0] for collection in _attribute(dataset, "collections").split()]
    return Point(number, _settings(_attribute(dataset, "label")), events, dict(zip(names, rows, strict=True)))


def _points(file: Any) -> list[Point]:
    numbers = sorted(int(name[6:]) for name in _sections(file) if re.fullmatch(r"point@\d+", name))
    return [point for number in numbers if (point := _point(file, number))]


@lru_cache(maxsize=1 << 16)
def _meaning(typed: str) -> float | str:
    try:
        return units.measure(typed)[0]
    except ValueError:
        return typed.casefold()


def _same(typed: str, wanted: object) -> bool:
    a, b = _meaning(typed), _meaning(str(wanted))
    return a == b if isinstance(a, str) or isinstance(b, str) else math.isclose(a, b, rel_tol=1e-12)


def fits(settings: Mapping[str, str], choice: Mapping[str, object]) -> bool:
    """Whether a scan point has the chosen values, in any spelling."""
    return all(key in settings and _same(settings[key], value) for key, value in choice.items())


def _labels_in_job(file: Any) -> list[tuple[str, str]]:
    """Each point's number and label. The recorded job has them all in one text, which is quicker than the results."""
    job = files.group(file, "provenance").get("job") if files.has_group(file, "provenance") else None
    return re.findall(r'\[point@(\d+)\]\n(?:.+\n)*?label = "?(.*?)"?\n', "" if job is None else files.text(job[()]))


def point_number(file: Any, choice: PointChoice) -> int | None:
    """The number of the one scan point that fits the choice; None for no choice."""
    if choice is None:
        return None
    if isinstance(choice, Mapping):
        fitting = [int(number) for number, label in _labels_in_job(file) if fits(_settings(label), choice)]
        fitting = fitting or [point.number for point in _points(file) if fits(point.settings, choice)]
    else:
        fitting = [int(choice)] if _point(file, choice) else []
    if len(fitting) != 1:
        points = _points(file)
        listed = "; ".join(f"{point.number} {point.settings}" for point in points[:_LISTED_POINTS]) or "none"
        more = f"; and {len(points) - _LISTED_POINTS} more" if len(points) > _LISTED_POINTS else ""
        raise Error(f"{file.filename}: {len(fitting)} scan points fit {choice}; the points are: {listed}{more}")
    return fitting[0]


def names_at(names: Iterable[str], number: int | None) -> dict[str, str]:
    """Of the stored `names`, those that a scan point sees, keyed by their names in the job. All, for no point."""
    if number is None:
        return {name: name for name in names}
    near = (name for name in names if "@" not in name or f"@{number}" in name)
    return {without_point(name)[0]: name for name in near if without_point(name)[1] in (None, number)}


def stored_names(name: str, number: int | None) -> list[str]:
    """The names under which a scan point may have `name`. Its own, such as clusters@3_members, come last."""
    ends = [place for place, letter in enumerate(name + "_") if letter == "_" and number is not None]
    return [name, *(f"{name[:end]}@{number}{name[end:]}" for end in ends)]


def _values(dataset: Any) -> Array:
    scale = float(dataset.attrs.get("scale", 1))
    values: Array = dataset[:] if scale == 1 else dataset[:] * scale
    return values


def _histogram(file: Any, section: str) -> Histogram | None:
    if (dataset := _result(file, section, "histogram")) is None:
        return None
    squares = files.columns(dataset.parent).get("squares")
    if squares is not None and squares.shape != dataset.shape:
        raise Error(f"{file.filename}: {squares.name} has the shape {squares.shape}; expected {dataset.shape}")
    attributes = {name: _attribute(dataset, name) for name in dataset.attrs}
    return Histogram.described(_values(dataset), attributes, None if squares is None else _values(squares))


def find_histogram(file: Any, section: str, number: int | None) -> Histogram | None:
    """A section's histogram in an open file, at that point of a scan."""
    return next(filter(None, (_histogram(file, name) for name in reversed(stored_names(section, number)))), None)


def read_histograms(path: PathLike, point: PointChoice = None) -> dict[str, Histogram]:
    """A file's histograms by section. Without `point`, those of a scan are named SECTION@POINT."""
    with files.open_file(path, "events") as file:
        names = names_at(_sections(file), point_number(file, point))
        return {name: found for name, stored in names.items() if (found := _histogram(file, stored))}


def read_points(path: PathLike) -> list[Point]:
    """The points of the scan that wrote a file; none if it was an ordinary run."""
    with files.open_file(path, "events") as file:
        return _points(file)
