"""The event display: one HTML page that holds plotly.js, display.js and the events, and needs nothing else."""

import base64
import gzip
import html
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from calopipe import writing
from calopipe.errors import Error
from calopipe.files import PathLike
from calopipe.plot import canvas, view
from calopipe.plot.scene import ROLES, Clustering, Scene
from calopipe.units import Array
from calopipe.writing import Output

MOST_EVENTS = 20
_MOST_BYTES = 24_000_000
_MOST_HITS = 400_000  # of all events; more would take too long to unpack
_MARKED_CLUSTERS = 100  # whose seeds have a sign while no cluster is chosen
_CLUSTER_COLUMNS = ("energy", "et", "eta", "phi", "x", "y", "z", "jet", "parent")


class _Arrays:
    """Numbers end to end, which the page views as typed arrays."""

    def __init__(self) -> None:
        self.data = bytearray()

    def add(self, values: Array, dtype: str | None = None) -> list[object]:
        """The type, first byte and length of the array. Whole numbers take 32 bits, unless `dtype` says otherwise."""
        dtype = dtype or ("f4" if values.dtype.kind == "f" else "i4")
        self.data += bytes(-len(self.data) % 8)
        entry = [dtype, len(self.data), len(values)]
        with np.errstate(over="ignore"):
            self.data += values.astype(f"<{dtype}").tobytes()
        return entry


def _by_importance(scene: Scene) -> Array:
    """The hits: marked seeds, other members and the rest, each by descending energy. The page draws the first."""
    rank = np.zeros(len(scene.cells), int)
    for clustering in scene.clusterings:
        rank[clustering.hit] |= 1
        marked = clustering.seeds[:_MARKED_CLUSTERS]
        rank[marked[marked >= 0]] |= 2
    return np.lexsort((-np.abs(np.nan_to_num(scene.hits.get("energy", rank))), -rank))


def _clustering(clustering: Clustering, kept: Array, place: Array, arrays: _Arrays) -> dict[str, Any]:
    """`place` has each hit's row among those `kept`, or -1, and a last -1 for no hit."""
    hit = place[clustering.hit]
    order = np.lexsort((-clustering.weight, hit))[np.count_nonzero(hit < 0) :]
    reasons = {name: values[kept] for name, values in clustering.reasons.items()}
    if "parent" in reasons:
        reasons["parent"] = place[reasons["parent"]]
    own = clustering.columns
    columns = {name: own[name] for name in _CLUSTER_COLUMNS if name in own and own[name].ndim == 1}
    if not clustering.parents:
        columns.pop("parent", None)
    columns |= {"size": np.bincount(clustering.owner, minlength=len(clustering.seeds)), "seed": place[clustering.seeds]}
    members = {"hit": hit[order], "cluster": clustering.owner[order], "weight": clustering.weight[order].astype("f4")}
    groups = {"clusters": columns, "members": members, "reasons": reasons, "jets": clustering.jets}
    packed = {group: {name: arrays.add(values) for name, values in part.items()} for group, part in groups.items()}
    return packed | {"name": clustering.name, "parents": clustering.parents}


def _layer_order(scene: Scene, planar: bool) -> list[int]:
    """The samplings that have hits, by the depth at which they begin."""
    sampling = scene.geometry.cells["sampling"]
    start = np.full(len(scene.geometry.samplings["name"]), np.inf)
    np.minimum.at(start, sampling, view.depth(scene.geometry, np.arange(len(sampling)), planar))
    present = np.unique(scene.place("sampling"))
    order: list[int] = (present if scene.free else present[np.argsort(start[present], kind="stable")]).tolist()
    return order


def _scene(scene: Scene, most: int, arrays: _Arrays) -> dict[str, Any]:
    kept = _by_importance(scene)[:most]
    place = np.full(len(scene.cells) + 1, -1)
    place[kept] = np.arange(len(kept))
    hits = {name: arrays.add(scene.place(name)[kept]) for name in ("x", "y", "z", "sampling")}
    hits |= {name: arrays.add(values[kept], "u8" if name == "id" else None) for name, values in scene.hits.items()}
    hits["row"] = arrays.add(scene.cells[kept])
    z = scene.geometry.cells["z"]
    end_caps = z.size and z.min() < 0 < z.max() and np.abs(z).min() > np.abs(z).max() / 4  # x and y would overlay them
    planar = view.is_planar(scene.geometry.cells) and not end_caps
    return {
        "title": scene.title,
        "allHits": len(scene.cells),
        "rowName": "row" if scene.free else "cell",
        "planar": bool(planar),
        "layerNames": scene.geometry.samplings["name"],
        "layerOrder": _layer_order(scene, planar),
        "truths": scene.truths,
        "truthTitle": scene.truth_title,
        "hits": hits,
        "clusterings": [_clustering(clustering, kept, place, arrays) for clustering in scene.clusterings],
    }


def _resource(name: str) -> str:
    return resources.files("calopipe.plot").joinpath(name).read_text("utf-8")


def _text(scenes: Sequence[Scene], title: str, notes: Sequence[str], most: int) -> str:
    arrays = _Arrays()
    events = [_scene(scene, most, arrays) for scene in scenes]
    about: dict[str, object] = {
        "title": title,
        "notes": list(notes),
        "colours": canvas.COLOURS,
        "roles": ROLES,
        "events": events,
    }
    about |= {"markedClusters": _MARKED_CLUSTERS}
    return Template(_resource("display.html")).substitute(
        title=html.escape(title),
        about=json.dumps(about).replace("<", "\\u003c"),  # so that no name can end the element
        numbers=base64.b64encode(gzip.compress(arrays.data, 1, mtime=0)).decode(),
        plotly=get_plotlyjs(),
        script=_resource("display_data.js") + _resource("display_plots.js") + _resource("display.js"),
    )


@dataclass(frozen=True, repr=False)
class Page:
    """An event display. A notebook shows it, and `save` writes it."""

    html: str

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts allow-downloads" style="width: 100%; height: 900px; border: 0"'
        return f'<div><iframe {frame} srcdoc="{html.escape(self.html)}"></iframe></div>'

    def save(self, path: PathLike | Output, force: bool = False) -> None:
        """Writes the page. `force` replaces a file that is no event display."""
        output = path if isinstance(path, Output) else Output(Path(path), "html", "calopipe.Page.save", force)
        with writing.replacing(output) as part:
            part.write_text(self.html, "utf-8", errors="replace")


def check_count(events: int) -> None:
    """Fails for more events than a page holds."""
    if not 0 < events <= MOST_EVENTS:
        raise Error(f"a page holds 1 to {MOST_EVENTS} events, and {events} were named")


def make(scenes: Sequence[Scene], title: str, notes: Sequence[str] = ()) -> Page:
    """The page of these events. If it would be too large, it leaves out the weakest hits, and says so."""
    most = min(_MOST_HITS // len(scenes), max(len(scene.cells) for scene in scenes))
    while len(text := _text(scenes, title, notes, most)) > _MOST_BYTES and most:
        most = most * 3 // 4
    return Page(text)
