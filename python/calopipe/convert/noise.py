"""Noise from numbers, from tables and from pedestal events."""

import fnmatch
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from calopipe import units
from calopipe.convert import cells, columns, edm4hep, formats, sources, tables
from calopipe.convert.columns import Table
from calopipe.convert.options import Options
from calopipe.detector import Geometry
from calopipe.errors import Error, UsageError, missing
from calopipe.events import Batch
from calopipe.units import Array

GAINS = 4
_MOST_LOST = 0.01  # the share of pedestal events that may lack a cell, as after a fault of the readout
_SUPPRESSED = "zero suppression falsifies the noise; use events without it, or give the noise as numbers or a table"


def _selected(geometry: Geometry, pattern: str) -> Array:
    """The cells of the samplings or calorimeters that a name or a pattern such as Tile* fits."""
    names, calorimeters = geometry.samplings["name"], geometry.samplings["calorimeter"]
    for spelling in (pattern, cells.label(pattern)):
        fits = [
            any(spelling == name or fnmatch.fnmatchcase(name.casefold(), spelling.casefold()) for name in both)
            for both in zip(names, calorimeters, strict=True)
        ]
        if any(fits):
            return np.flatnonzero(np.array(fits)[geometry.cells["sampling"]])
    raise missing("the geometry", "sampling or calorimeter", pattern, dict.fromkeys(names + calorimeters))


def _set(noise: Array, rows: Array, values: Array | float, gains: Array | None = None) -> None:
    """A noise without a gain replaces those of all gains."""
    if gains is None:
        noise[rows] = np.nan
    noise[rows, 0 if gains is None else gains] = values


def _from_number(noise: Array, geometry: Geometry, spec: str) -> None:
    pattern, _, number = spec.rpartition("=")
    value = units.quantity(number, "MeV", f'--noise "{spec}", which is no file,')
    if not value > 0:
        raise UsageError(f'--noise "{spec}": the noise must be above 0')
    _set(noise, _selected(geometry, pattern.strip() or "*"), value)


def _gains(rows: dict[str, Array], count: int, where: object) -> Array:
    gains = rows.get("gain", np.zeros(count, np.uint8))
    if (gains >= GAINS).any():
        raise Error(f"{where} has the gain {gains.max()}; expected 0 to {GAINS - 1}")
    return gains


def _from_table(noise: Array, geometry: Geometry, table: Table) -> None:
    keys = columns.find(table, [], ["id"]) or columns.find(table, [], text=["sampling"])
    if not keys:
        raise Error(f"{columns.require(table, 'id')}, or give the noise of each sampling")
    rows = tables.whole(table, keys + columns.find(table, ["noise"], ["gain"]))
    key, values = rows[keys[0].name], rows["noise"]
    gains = _gains(rows, len(key), table.path)
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        raise Error(f"{table.path}: {keys[0].name} {key[bad][0]} has the noise {values[bad][0]}; expected 0 or more")
    _, first, place = np.unique(np.rec.fromarrays([key, gains]), return_index=True, return_inverse=True)
    if (clash := values != values[first][place]).any():
        raise Error(f"{table.path} gives {keys[0].name} {key[clash][0]} two different noises")
    by_gain = gains if "gain" in rows else None
    if "id" in rows:
        _set(noise, geometry.index(key, str(table.path)), values, by_gain)
    else:
        for row, name in enumerate(key):
            _set(noise, _selected(geometry, str(name)), values[row], None if by_gain is None else by_gain[row])


def _readings(batch: Batch, geometry: Geometry) -> tuple[Array, Array]:
    """Each hit's place in a table of [cells, gains], and its energy."""
    hits, count = batch.collections.get("hits"), len(geometry.cells["id"])
    if hits is None or "energy" not in hits.columns:
        raise Error("pedestal events need the collection hits, with energies")
    if "id" not in hits.columns and (hits.counts != count).any():
        raise Error(f"the pedestal events have no ids, so each must have a row for all {count} cells")
    energy = hits.columns["energy"].astype(np.float64)
    cell = geometry.index(hits.columns["id"], "a pedestal event") if "id" in hits.columns else np.arange(len(energy))
    place = cell % count * GAINS + _gains(hits.columns, len(energy), "a pedestal event")
    return place, energy


class _Pedestals:
    """Running sums of the readings of each cell and gain."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self.count, self._total, self._squares, self._origin, self._zeros, self._between = np.zeros(
            (6, len(geometry.cells["id"]) * GAINS)
        )
        self._least = np.full(len(self.count), np.inf)  # the smallest magnitude other than 0

    def _add(self, place: Array, energy: Array) -> None:
        new = self.count[place] == 0
        self._origin[place[new]] = energy[new]  # sums about a reading do not cancel
        shifted, size = energy - self._origin[place], np.abs(energy)
        np.minimum.at(self._least, place[size > 0], size[size > 0])
        steps = size / self._least[place]
        terms = 1, shifted, shifted**2, size == 0, np.abs(steps - np.rint(steps)) > 0.01
        for sums, term in zip((self.count, self._total, self._squares, self._zeros, self._between), terms, strict=True):
            np.add.at(sums, place, np.asarray(term, float))

    def add_file(self, path: Path, batches: Iterable[Batch]) -> None:
        """A file may cover a part of the detector, but must have nearly every reading of that part."""
        events, present = 0, np.zeros(len(self._geometry.cells["id"]))
        for batch in batches:
            place, energy = _readings(batch, self._geometry)
            np.add.at(present, place // GAINS, 1.0)
            self._add(place[np.isfinite(energy)], energy[np.isfinite(energy)])
            events += len(batch)
        if (rare := np.flatnonzero((present > 0) & (present < (1 - _MOST_LOST) * events))).size:
            cell = self._geometry.cells["id"][rare[0]]
            raise Error(f"{path} has the cell {cell} in only {present[rare[0]]:.0f} of {events} events: {_SUPPRESSED}")

    def refuse_blanked(self) -> None:
        """Many readings of exactly 0 are right only if all are whole numbers of one step, as with a coarse ADC."""
        often = self._zeros > self.count / 4
        if self._between[often].sum() > max(0.3 * (self.count - self._zeros)[often].sum(), 5):
            cell = self._geometry.cells["id"][np.argmax(often * self._between) // GAINS]
            raise Error(f"the pedestal events have many energies of exactly 0, as in the cell {cell}: {_SUPPRESSED}")

    def figures(self) -> tuple[Array, Array]:
        """[cells, gains]: the standard deviations and the means, or NaN with fewer than two readings."""
        count = np.where(self.count > 1, self.count, np.nan)
        spread = np.sqrt((self._squares - self._total**2 / count).clip(0) / (count - 1))
        return spread.reshape(-1, GAINS), (self._origin + self._total / count).reshape(-1, GAINS)


def _from_pedestals(noise: Array, geometry: Geometry, paths: Sequence[Path], options: Options) -> Array:
    """Sets the noise of each cell and gain with two readings or more. Returns their means, and NaN for the others."""
    sources.check_geometry(paths, geometry)
    sources.check_pieces(paths, complete=False)
    pedestals = _Pedestals(geometry)
    for path in paths:
        pedestals.add_file(path, sources.read_files([path], options))
    pedestals.refuse_blanked()
    spread, mean = pedestals.figures()
    if np.isnan(spread).all():
        raise Error("the pedestal events have no cell twice, so they give no noise")
    noise[~np.isnan(spread)] = spread[~np.isnan(spread)]
    return mean


def _is_noise_table(path: Path, options: Options) -> bool:
    if formats.recognise(path) not in ("csv", "parquet", "root"):
        return False
    with tables.open_table(path, options) as table:
        events = edm4hep.recognised(table) or any(columns.has(table, name) for name in ("event", "energy", "adc"))
        return columns.has(table, "noise") or not events


def _filled(table: Array, by_gain: bool) -> Array:
    """A gain without a value takes that of the cell's first gain with one."""
    first = np.take_along_axis(table, np.argmax(~np.isnan(table), axis=1)[:, None], axis=1)
    return np.where(np.isnan(table), first, table) if by_gain else first[:, 0]


def build(specs: Sequence[str], geometry: Geometry, options: Options) -> dict[str, Array]:
    """The tables of a conditions file. Later numbers and tables override earlier ones, and pedestals override all."""
    noise = np.full((len(geometry.cells["id"]), GAINS), np.nan)
    pedestal_files = []
    for spec in specs:
        if not Path(spec).exists():
            _from_number(noise, geometry, spec)
        elif _is_noise_table(Path(spec), options):
            with tables.open_table(Path(spec), options) as table:
                _from_table(noise, geometry, table)
        else:
            pedestal_files.append(Path(spec))
    found = {"noise": noise}
    if pedestal_files:
        found["pedestal"] = _from_pedestals(noise, geometry, pedestal_files, options)
    if (lacking := np.flatnonzero(np.isnan(noise).all(1))).size:
        names = ", ".join(geometry.samplings["name"][row] for row in np.unique(geometry.cells["sampling"][lacking]))
        raise Error(
            f"{len(lacking)} cells have no noise, such as {geometry.cells['id'][lacking[0]]}, in {names}; "
            "a number for all cells can come first, as in --noise 10MeV"
        )
    if not np.nanmax(noise) > 0:
        raise Error("every cell has a noise of 0, so none could start a cluster")
    by_gain = not np.isnan(noise[:, 1:]).all()
    if by_gain and np.isnan(noise).any():
        options.report.note("a gain for which a cell has no noise takes that of the cell's first gain with one")
    if silent := int((noise == 0).any(1).sum()):
        options.report.note(f"{silent} cells have a noise of 0, so they cannot start or extend a cluster")
    return {name: units.cast(np.nan_to_num(_filled(table, by_gain)), np.float32, name) for name, table in found.items()}
