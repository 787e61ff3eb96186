"""The .ig files of iSpy, the event display of CMS."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import units
from calopipe.convert import clusters, displays, formats
from calopipe.convert.displays import Stored
from calopipe.convert.options import Options
from calopipe.errors import Error
from calopipe.events import Batch
from calopipe.units import Array

_CALORIMETERS = ("EBRecHits", "EERecHits", "HBRecHits", "HERecHits")
_CORNERS = [f"{face}_{corner}" for face in ("front", "back") for corner in range(1, 5)]
# What makes an event JSON for Python: C++'s NaN and infinity, and the quotes of files written in 2010.
_RESPELLINGS = [
    (re.compile(rb"'(Types|Collections|Associations)'"), rb'"\1"'),
    (re.compile(rb"(?<=[\[, ])-?nan(?=\s*[\],])"), b"NaN"),
    (re.compile(rb"(?<=[\[, -])inf(?=\s*[\],])"), b"1e999"),
]


@contextmanager
def _understood(where: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise Error(f"{where} is damaged or cut short at line {error.lineno}, column {error.colno}") from None
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise Error(f"{where} is not laid out as an iSpy event: {error!r}") from None


def _load(data: bytes) -> Any:
    data = data.translate(bytes.maketrans(b"()", b"[]"))  # those files also have tuples for vectors
    for pattern, spelling in _RESPELLINGS:
        data = pattern.sub(spelling, data)
    return json.loads(data.decode(errors="replace"))


def _column(event: Any, collections: tuple[str, ...], name: str) -> list[Any]:
    """One column over several collections, each in the latest version that the event has."""
    values = []
    for collection in collections:
        versions = [key for key in event["Collections"] if re.fullmatch(rf"{re.escape(collection)}_V\d+", key)]
        if versions and (rows := event["Collections"][max(versions)]):
            place = [column[0] for column in event["Types"][max(versions)]].index(name)
            values += [row[place] for row in rows]
    return values


def _ids(event: Any, where: str) -> Array:
    return units.cast(_column(event, _CALORIMETERS, "detid"), np.uint64, f"{where}: detid")


def _members(event: Any, name: str, where: str) -> tuple[Array, Array, Array]:
    """An association pairs [collection, row] of a cluster with that of a fraction of a hit."""
    keys = list(event["Collections"])
    own = keys.index(max(key for key in keys if key.rpartition("_V")[0] == name))
    links = [pair for key, pairs in event.get("Associations", {}).items() if "RecHitFractions" in key for pair in pairs]
    rows = np.array([(first[1], second[1]) for first, second in links if first[0] == own], np.int64).reshape(-1, 2)
    ids = units.cast(_column(event, ("RecHitFractions",), "detid"), np.uint64, f"{where}: detid")
    return rows[:, 0], ids[rows[:, 1]], np.array(_column(event, ("RecHitFractions",), "fraction"), float)[rows[:, 1]]


def _stored(event: Any, name: str, is_jet: bool, where: str) -> Stored:
    def numbers(column: str) -> Array:
        return np.array(_column(event, (name,), column), float)

    if is_jet:
        return Stored(clusters.in_direction(1000 * numbers("et"), numbers("eta"), numbers("phi")))
    columns = clusters.at_position(1000 * numbers("energy"), *(1000 * numbers("pos").reshape(-1, 3).T))
    return Stored(columns, _members(event, name, where)) if len(columns["energy"]) else Stored(columns)


def read_events(path: Path, options: Options, held: set[str]) -> Iterator[Batch]:
    """The EB, EE, HB and HE hits of each event. Adds to `held` what the file has for the options to take."""
    for where, data in formats.members(path, "ispy", options.report):
        with _understood(where):
            event = _load(data)
            run, number = (int(_column(event, ("Event",), name)[0]) for name in ("run", "event"))
            energy, time = (np.array(_column(event, _CALORIMETERS, name), float) for name in ("energy", "time"))
            columns = {"id": _ids(event, where), "energy": units.scaled(energy, 1000), "time": time}
            batch = displays.one_event(run, number + 2**32 if number < 0 else number, columns, where)
            names = [key.rpartition("_V")[0] for key in event["Collections"]]
            held |= {"hits" for name in names if name in _CALORIMETERS}
            held |= {f"{kind}s {name}" for name in names for kind in ("cluster", "jet") if f"{kind}s" in name.lower()}
            for name, stored in (options.clusters | options.jets).items():
                if f"{'jets' if name in options.jets else 'clusters'} {stored}" not in held:
                    stored = "?"  # an empty collection, until the end of the inputs shows whether the name is wrong
                displays.add(batch, name, _stored(event, stored, name in options.jets, where), options, where)
        yield batch


def _front_points(front: Array, towards: Array) -> Array:
    """Where lines from the origin meet the planes of the front faces."""
    normal = np.cross(front[:, 2] - front[:, 0], front[:, 3] - front[:, 1])
    points: Array = towards * ((front.mean(1) * normal).sum(1) / (towards * normal).sum(1))[:, None]
    return points


def read_cells(path: Path, options: Options) -> Iterator[dict[str, Array]]:
    """The cells with a hit. Positions are on the front face, and the axis of an HCAL cell leads from the origin."""
    for where, data in formats.members(path, "ispy", options.report):
        with _understood(where):
            event = _load(data)
            ids = _ids(event, where)
            corners = np.array([_column(event, _CALORIMETERS, name) for name in _CORNERS], float)
            corners = 1000 * corners.reshape(8, len(ids), 3).transpose(1, 0, 2)
            eta, phi = (np.array(_column(event, _CALORIMETERS, name), float) for name in ("eta", "phi"))
        position = corners[:, :4].mean(1)
        axis = corners[:, 4:].mean(1) - position
        hcal = ids >> np.uint64(28) == 4
        axis[hcal] = np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)], 1)[hcal]
        position[hcal] = _front_points(corners[hcal, :4], axis[hcal])
        axis /= np.linalg.norm(axis, axis=1, keepdims=True)
        names = ("x", "y", "z", "axis_x", "axis_y", "axis_z")
        yield {"id": ids} | dict(zip(names, np.hstack([position, axis]).T, strict=True))
