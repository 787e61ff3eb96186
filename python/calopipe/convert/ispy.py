"""The .ig files of iSpy, the event display of CMS."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import units
from calopipe.convert import formats, hits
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
        versions = [key for key in event["Collections"] if re.fullmatch(rf"{collection}_V\d+", key)]
        if versions and (rows := event["Collections"][max(versions)]):
            place = [column[0] for column in event["Types"][max(versions)]].index(name)
            values += [row[place] for row in rows]
    return values


def _ids(event: Any, where: str) -> Array:
    return units.cast(_column(event, _CALORIMETERS, "detid"), np.uint64, f"{where}: detid")


def read_events(path: Path, options: Options) -> Iterator[Batch]:
    """The EB, EE, HB and HE hits of each event."""
    for where, data in formats.members(path, "ispy", options.report):
        with _understood(where):
            event = _load(data)
            run, number = (int(_column(event, ("Event",), name)[0]) for name in ("run", "event"))
            energy, time = (np.array(_column(event, _CALORIMETERS, name), float) for name in ("energy", "time"))
            columns = {"id": _ids(event, where), "energy": units.scaled(energy, 1000), "time": time}
        yield hits.one_event(run, number + 2**32 if number < 0 else number, columns, where)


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
