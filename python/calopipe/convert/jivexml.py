"""JiveXML, the event-display format of ATLAS."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from calopipe import units
from calopipe.convert import formats, hits, tables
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


def _cells(block: Any, where: str) -> dict[str, Array]:
    ids, energy = _numbers(block, "id", np.uint64, where), _numbers(block, "energy", np.float64, where)
    if len(ids) != len(energy):
        raise Error(f"{where}: <{block.tag}> has {len(ids)} ids and {len(energy)} energies")
    # Older releases write only the upper half of the identifier, since the lower half is 0.
    return {"id": np.where(ids < 2**32, ids << np.uint64(32), ids), "energy": units.scaled(energy, 1000)}


def _event(element: Any, where: str, options: Options) -> Batch:
    attributes = {name.casefold(): value for name, value in element.items()}
    parts = [{"id": np.empty(0, np.uint64), "energy": np.empty(0)}]
    try:
        run, event = int(attributes["runnumber"]), int(attributes["eventnumber"])
        for tag in _CALORIMETERS:
            blocks = element.findall(f"{tag}[@storeGateKey='AllCalo']") or element.findall(tag)
            parts += [_cells(block, where) for block in blocks]
    except KeyError:
        raise Error(f"{where}: <Event> lacks runNumber or eventNumber") from None
    except (ValueError, OverflowError) as error:
        raise Error(f"{where}: a number of the event cannot be read: {error}") from None
    if len(parts) == 1:
        options.report.note(f"some events have none of {', '.join(_CALORIMETERS)}, and so no hits")
    return hits.one_event(run, event, tables.concatenate(parts), where)


def _events(stream: IO[bytes], where: str, options: Options) -> Iterator[Batch]:
    found = False
    try:
        for _, element in ElementTree.iterparse(stream):
            if element.tag == "Event":
                found = True
                yield _event(element, where, options)
                element.clear()
    except ElementTree.ParseError as error:
        raise Error(f"{where} is damaged or cut short: {error}") from None
    except DefusedXmlException:
        raise Error(f"{where} declares XML entities, which are never expanded; JiveXML has none") from None
    if not found:
        raise Error(f"{where} is XML without an <Event>; expected JiveXML")


def read_events(path: Path, options: Options) -> Iterator[Batch]:
    """The events of a JiveXML file, or of a zip archive of them."""
    if zipfile.is_zipfile(path):
        for where, data in formats.members(path, "jivexml", options.report):
            yield from _events(io.BytesIO(data), where, options)
    else:
        with formats.open_bytes(path, options.report) as stream:
            yield from _events(stream, str(path), options)
