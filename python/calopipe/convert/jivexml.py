"""JiveXML, the event-display format of ATLAS."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from calopipe import units
from calopipe.convert import batches, clusters, displays, formats
from calopipe.convert.displays import Stored
from calopipe.convert.options import Options
from calopipe.errors import Error
from calopipe.events import Batch
from calopipe.units import Array

_CALORIMETERS = ("LAr", "HEC", "TILE", "FCAL")


def _numbers(block: Any, name: str, dtype: Any, where: str) -> Array:
    words = block.findtext(name, "").split()
    if len(words) != int(block.get("count", len(words))):
        raise Error(f"{where}: <{block.tag}> has count={block.get('count')}, but {len(words)} values of {name}")
    return np.array(words, dtype)


def _whole_ids(ids: Array) -> Array:
    """Older releases write only the upper half of the identifier, since the lower half is 0."""
    return np.where(ids < 2**32, ids << np.uint64(32), ids)


def _cells(block: Any, where: str) -> dict[str, Array]:
    ids, energy = _numbers(block, "id", np.uint64, where), _numbers(block, "energy", np.float64, where)
    if len(ids) != len(energy):
        raise Error(f"{where}: <{block.tag}> has {len(ids)} ids and {len(energy)} energies")
    return {"id": _whole_ids(ids), "energy": units.scaled(energy, 1000)}


def _stored(event: Any, tag: str, key: str, where: str) -> Stored:
    """An event's <Cluster> or <Jet> of this name, which is empty if it has none."""
    block = next((block for block in event.findall(tag) if block.get("storeGateKey") == key), Element(tag))
    et, eta, phi = (_numbers(block, name, np.float64, where) for name in ("et", "eta", "phi"))
    columns = clusters.in_direction(1000 * et, eta, phi)
    cells = np.array(block.findtext("cells", "").split(), np.int64)
    counts = np.array(block.findtext("numCells", "").split(), np.int64)
    if not (cells > 0).any():
        return Stored(columns)
    if counts.sum() != len(cells) or (counts < 0).any():
        raise Error(f"{where}: {key} has {len(cells)} cells, and its numCells add up to {counts.sum()}")
    owner = np.repeat(np.arange(len(counts)), counts)
    return Stored(columns, (owner, _whole_ids(cells.view(np.uint64)), np.ones(len(cells))))


def _event(element: Any, where: str, options: Options, held: set[str]) -> Batch:
    attributes = {name.casefold(): value for name, value in element.items()}
    parts = [{"id": np.empty(0, np.uint64), "energy": np.empty(0)}]
    try:
        run, event = int(attributes["runnumber"]), int(attributes["eventnumber"])
        for tag in _CALORIMETERS:
            blocks = element.findall(f"{tag}[@storeGateKey='AllCalo']") or element.findall(tag)
            parts += [_cells(block, where) for block in blocks]
        batch = displays.one_event(run, event, batches.concatenate(parts), where)
        for tag, wanted in ("Cluster", options.clusters), ("Jet", options.jets):
            held |= {f"{tag.lower()}s {block.get('storeGateKey')}" for block in element.findall(tag)}
            for name, key in wanted.items():
                displays.add(batch, name, _stored(element, tag, key, where), options, where)
    except KeyError:
        raise Error(f"{where}: <Event> lacks runNumber or eventNumber") from None
    except (ValueError, OverflowError) as error:
        raise Error(f"{where}: a number of the event cannot be read: {error}") from None
    if len(parts) == 1:
        options.report.note(f"some events have none of {', '.join(_CALORIMETERS)}, and so no hits")
    else:
        held.add("hits")
    return batch


def _events(stream: IO[bytes], where: str, options: Options, held: set[str]) -> Iterator[Batch]:
    found = False
    try:
        for _, element in ElementTree.iterparse(stream):
            if element.tag == "Event":
                found = True
                yield _event(element, where, options, held)
                element.clear()
    except ElementTree.ParseError as error:
        raise Error(f"{where} is damaged or cut short: {error}") from None
    except DefusedXmlException:
        raise Error(f"{where} declares XML entities, which are never expanded; JiveXML has none") from None
    if not found:
        raise Error(f"{where} is XML without an <Event>; expected JiveXML")


def read_events(path: Path, options: Options, held: set[str]) -> Iterator[Batch]:
    """The events of a JiveXML file, or of a zip archive of them. Adds to `held` what the options can take."""
    if zipfile.is_zipfile(path):
        for where, data in formats.members(path, "jivexml", options.report):
            yield from _events(io.BytesIO(data), where, options, held)
    else:
        with formats.open_bytes(path, options.report) as stream:
            yield from _events(stream, str(path), options, held)
