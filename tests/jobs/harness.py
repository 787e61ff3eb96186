"""What job-level tests share: where the program under test is, and small files to feed it.

CALOPIPE_TEST_PREFIX      the build folder or installation under test (default: build/)
CALOPIPE_TEST_BACKEND     cpu (default) or cuda
CALOPIPE_TEST_PLUGINS     the built tests/plugins (default: PREFIX/tests/plugins)
CALOPIPE_TEST_SHARED      the recorded data and its checkers (default: ../shared); if set, it must exist
CALOPIPE_TEST_SKIPPED     a file that gets the names of the tests which lack those data
CALOPIPE_TEST_SANITIZERS  the build's sanitizers, if any
"""

import os
from pathlib import Path

import h5py
import numpy as np

SOURCE = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("CALOPIPE_TEST_PREFIX", SOURCE / "build")).resolve()
PROGRAM = PREFIX / "bin" / "calopipe"
BACKEND = os.environ.get("CALOPIPE_TEST_BACKEND", "cpu")
TEST_PLUGINS = Path(os.environ.get("CALOPIPE_TEST_PLUGINS", PREFIX / "tests" / "plugins")).resolve()
SHARED = Path(os.environ.get("CALOPIPE_TEST_SHARED", SOURCE.parent / "shared")).resolve()
SANITIZERS = os.environ.get("CALOPIPE_TEST_SANITIZERS", "")

HIT_TYPES = {"id": "u8", "energy": "f4", "time": "f4", "gain": "u1", "quality": "u2", "flags": "u1"}


def create(path, kind):
    """An open, empty calopipe file of that kind."""
    file = h5py.File(path, "w")
    file.attrs["calopipe_format"] = kind
    file.attrs["calopipe_version"] = 1
    return file


def write_geometry(path, cells, links=(), samplings=(("EM1", "EM"),)):
    """`cells` maps columns to arrays and needs x, y and z; id, sampling, eta and phi have defaults.

    `links` are rows of (from, to, kind), and `samplings` of (name, calorimeter).
    """
    x, y, z = (np.asarray(cells[axis], "f8") for axis in "xyz")
    with np.errstate(divide="ignore"):
        eta = np.arcsinh(z / np.hypot(x, y))
    defaults = {"id": np.arange(len(x)), "sampling": np.zeros(len(x)), "eta": eta, "phi": np.arctan2(y, x)}
    links = np.asarray(links, "i8").reshape(-1, 3)
    links = links[np.argsort(links[:, 0], kind="stable")]
    with create(path, "geometry") as file:
        for name, values in (defaults | cells).items():
            file["cells/" + name] = np.asarray(values, {"id": "u8", "sampling": "u1"}.get(name, "f4"))
        file["samplings/name"] = [name for name, _ in samplings]
        file["samplings/calorimeter"] = [calorimeter for _, calorimeter in samplings]
        file["neighbours/offsets"] = np.searchsorted(links[:, 0], np.arange(len(x) + 1)).astype("u4")
        file["neighbours/cell"] = links[:, 1].astype("u4")
        file["neighbours/kind"] = links[:, 2].astype("u1")
    return path


def barrel(n_eta=8, n_phi=8, layers=1):
    """The keyword arguments of write_geometry for a closed barrel with the samplings EM1, EM2 and so on.

    A cell's index and id are (layer * n_eta + eta row) * n_phi + phi column.
    """
    layer, row, column = np.indices((layers, n_eta, n_phi)).reshape(3, -1)
    radius, eta, phi = 1500.0 + 100 * layer, 2 * (row + 0.5) / n_eta - 1, np.pi * (2 * (column + 0.5) / n_phi - 1)
    cells = {"x": radius * np.cos(phi), "y": radius * np.sin(phi), "z": radius * np.sinh(eta), "sampling": layer}
    sizes = {"volume": 1e5, "deta": 2 / n_eta, "dphi": 2 * np.pi / n_phi, "dr": 100}
    cells |= {name: np.full(len(layer), size) for name, size in sizes.items()}
    steps = [(0, 0, -1, 0), (0, 0, 1, 1), (0, -1, 0, 2), (0, 1, 0, 3), (-1, 0, 0, 5), (1, 0, 0, 6)]
    steps += [(0, up, right, 4) for up in (-1, 1) for right in (-1, 1)]
    links = []
    for out, up, right, kind in steps:
        inside = (layer + out >= 0) & (layer + out < layers) & (row + up >= 0) & (row + up < n_eta)
        to = ((layer + out) * n_eta + row + up) * n_phi + (column + right) % n_phi
        links.append(np.stack([np.arange(len(to)), to, np.full(len(to), kind)], axis=1)[inside])
    samplings = [(f"EM{i + 1}", "EM") for i in range(layers)]
    return {"cells": cells, "links": np.concatenate(links), "samplings": samplings}


def write_conditions(path, first_run=(0,), last_run=None, **tables):
    """Each table has the shape [intervals, cells] or [intervals, cells, k]. Doubles are stored as f32."""
    with create(path, "conditions") as file:
        file["intervals/first_run"] = np.asarray(first_run, "u4")
        if last_run is not None:
            file["intervals/last_run"] = np.asarray(last_run, "u4")
        for name, values in tables.items():
            table = np.asarray(values)
            file["cells/" + name] = table.astype("f4") if table.dtype == "f8" else table
    return path


def write_events(path, events, collection="hits", run=1, event=None):
    """`events` has a dictionary of columns for each event. The standard columns of hits get their standard types."""
    with create(path, "events") as file:
        file["events/run"] = np.broadcast_to(np.asarray(run, "u4"), len(events))
        file["events/event"] = np.asarray(range(len(events)) if event is None else event, "u8")
        file[collection + "/offsets"] = np.cumsum([0] + [len(next(iter(e.values()))) for e in events], dtype="u8")
        for name in events[0] if events else ["id", "energy"]:
            parts = [np.asarray(e[name], HIT_TYPES.get(name)) for e in events]
            file[f"{collection}/{name}"] = np.concatenate(parts) if parts else np.zeros(0, HIT_TYPES[name])
    return path


def read_events(path, collection):
    """A dictionary of columns and scalars for each event of a file."""
    with h5py.File(path) as file:
        group = file[collection]
        offsets = group["offsets"][:]
        columns = {name: data[:] for name, data in group.items() if name not in ("offsets", "scalars")}
        scalars = {name: data[:] for name, data in group.get("scalars", {}).items()}
    return [
        {name: data[offsets[i] : offsets[i + 1]] for name, data in columns.items()}
        | {name: data[i] for name, data in scalars.items()}
        for i in range(len(offsets) - 1)
    ]
