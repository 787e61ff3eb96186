"""Opening calopipe's HDF5 files, and their columns."""

import errno
import importlib
import math
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from calopipe import installed, units
from calopipe.errors import Error
from calopipe.units import Array

PathLike = str | os.PathLike[str]
VERSION = 1


def geometry_hash(ids: ArrayLike) -> str:
    """The attribute `geometry_hash` of the files that belong to a geometry with these cell ids."""
    array = np.ascontiguousarray(ids, "<u8")
    return f"{len(array)}-{zlib.crc32(array.tobytes()):08x}"


def positions_hash(cells: Mapping[str, Array]) -> str:
    """The attribute `positions_hash` of the files that were made with a geometry of these cells."""
    checksum = 0
    for name in (name for name in ("x", "y", "z", "eta", "phi") if name in cells):
        checksum = zlib.crc32(np.ascontiguousarray(cells[name], "<f4").tobytes(), checksum)
    return f"{checksum:08x}"


def text(value: Any) -> str:
    """An HDF5 string of fixed or variable length, also as the only item of a list."""
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def locate(path: PathLike) -> Path:
    """A file to read. As in a job file, a path that starts with `calopipe:` is in the installed data."""
    name = os.fspath(path)
    if not name.startswith("calopipe:"):
        return Path(name)
    return installed.prefix(name) / "share" / "calopipe" / name.removeprefix("calopipe:")


@contextmanager
def naming_full_disk(place: PathLike) -> Iterator[None]:
    """Adds to the error for a lack of space where the block was writing."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(place)) from None
        raise


def names_in(group: Any) -> list[str]:
    """The names in a group. Iterating over it gives the same, in a time that grows with the square of their number."""
    found: list[bytes] = []
    group.id.links.iterate(found.append)
    return [text(name) for name in found]


def _entry(group: Any, name: str) -> Any:
    """What has that name, or None. A data file never makes calopipe read another."""
    if not group.id.links.exists(name.encode()):
        return None
    linked = group.id.links.get_info(name.encode()).type == h5py.h5l.TYPE_EXTERNAL
    item = None if linked else group.get(name)
    stored = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
    if linked or stored or (item is not None and item.id.fileno != group.id.fileno):
        path = f"{group.name.rstrip('/')}/{name}"
        raise Error(f"{group.file.filename}: {path} is stored in another file; copy it into this one")
    return item


def require_readable(dataset: Any) -> None:
    """Fails if parts of a dataset were never written, where HDF5 would give zeros, or if its filter is unknown."""
    where = f"{dataset.file.filename}: {dataset.name}"
    if not dataset.size:
        return
    if not dataset.chunks:
        if not dataset.id.get_storage_size():
            raise Error(f"{where} was created but never written")
        return
    chunks = math.prod(-(-length // step) for length, step in zip(dataset.shape, dataset.chunks, strict=True))
    if (written := dataset.id.get_num_chunks()) < chunks:
        raise Error(f"{where} is incomplete: {chunks - written} of its {chunks} chunks were never written")
    creation = dataset.id.get_create_plist()
    for number, _, _, name in map(creation.get_filter, range(creation.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            with suppress(ImportError):
                importlib.import_module("hdf5plugin")  # registers LZ4, zstd, Blosc and others
        if not h5py.h5z.filter_avail(number):
            remedy = "write it with gzip" if sys.modules.get("hdf5plugin") else "run `pip install hdf5plugin`"
            raise Error(f'{where} needs the HDF5 filter "{text(name)}" ({number}); {remedy}')


def _inspect(group: Any, seen: set[Any]) -> None:
    seen.add(group.id)
    for item in (_entry(group, name) for name in names_in(group)):
        if isinstance(item, h5py.Group) and item.id not in seen:
            _inspect(item, seen)
        elif isinstance(item, h5py.Dataset) and (_is_column(item) or group.name == "/samplings"):
            require_readable(item)


@contextmanager
def _naming_damage(file: Any) -> Iterator[None]:
    try:
        yield
    except (KeyError, RuntimeError, OSError) as error:
        raise Error(f"{file.filename} is damaged: {error}") from None


def has_group(file: Any, path: str) -> bool:
    """Whether an open file has a group of that path."""
    item = file
    with _naming_damage(file):
        for name in path.split("/"):
            item = _entry(item, name) if name and isinstance(item, h5py.Group) else None
    return isinstance(item, h5py.Group)


def group(file: Any, path: str) -> Any:
    """A group of an open file, whose columns are all there to be read.

    Each group is inspected when it is first asked for, so that reading one of thousands stays quick.
    """
    inspected = vars(file).setdefault("inspected", set())
    if path not in inspected:
        if not has_group(file, path):
            raise Error(f"{file.filename} has no group /{path}")
        with _naming_damage(file):
            _inspect(file[path], set())
        inspected.add(path)
    return file[path]


def open_hdf5(path: Path) -> Any:
    """Any HDF5 file, as an h5py.File. It is not locked, since some network file systems cannot do that."""
    path.open("rb").close()  # the system says in fewer words than HDF5 why a file cannot be opened
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        failure = error
    # Within a process, HDF5 opens a file a second time only with the locking of the first
    for other in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        with suppress(OSError, ValueError):
            if os.path.samestat(os.fstat(other.get_vfd_handle()), path.stat()):
                return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, other.get_access_plist()))
    raise Error(f"{path} is no complete HDF5 file: {failure}")


@contextmanager
def open_file(path: PathLike, kind: str) -> Iterator[Any]:
    """An existing file of `kind`, as an h5py.File."""
    path = locate(path)
    with open_hdf5(path) as file:
        found = text(file.attrs.get("calopipe_format", "absent"))
        if found != kind:
            raise Error(f'{path}: the attribute calopipe_format is "{found}"; expected "{kind}"')
        version = int(file.attrs.get("calopipe_version", VERSION))
        if version > VERSION:
            raise Error(f"{path} has format version {version}, and this release reads version {VERSION}")
        yield file


def _is_column(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and bool(item.shape) and item.dtype.kind in "biuf"


def columns(group: Any) -> dict[str, Any]:
    """A group's columns. Text, records and single numbers are none."""
    return {name: item for name, item in group.items() if _is_column(item)}


def require(file: Any, *paths: str) -> None:
    """Fails unless the file has these lists."""
    for path in paths:
        within, name = path.split("/")
        if not has_group(file, within) or not getattr(group(file, within).get(name), "shape", None):
            raise Error(f"{file.filename} has no dataset /{path}")


def stated_unit(dataset: Any) -> str:
    """The unit in which a dataset is stored; empty if it names none."""
    stated = [unit for key in units.ATTRIBUTES if (unit := text(dataset.attrs.get(key, "")).strip())]
    if len({units.lookup(unit) or unit for unit in stated}) > 1:
        raise Error(f"{dataset.file.filename}: {dataset.name} is given two units, {' and '.join(stated)}")
    return stated[0] if stated else ""


def unit_of(dataset: Any) -> str:
    """The unit in which `load` gives a dataset; empty if it has none."""
    unit = stated_unit(dataset)
    known = units.lookup(unit)
    return known[0] if known else unit


def require_unit(dataset: Any, ours: str) -> None:
    """Fails unless `load` gives the dataset in this unit. One that names no unit is in ours."""
    if unit := stated_unit(dataset):
        units.factor(unit, ours, f"{dataset.file.filename}: {dataset.name}")


def load(dataset: Any, rows: slice = slice(None)) -> Array:
    """Rows of a numeric dataset, in calopipe's units and the machine's byte order. float16 is widened."""
    try:
        values: Array = dataset[rows]
    except OSError as error:
        raise Error(f"{dataset.file.filename}: {dataset.name} cannot be read: {error}") from None
    values = values.astype(np.float32 if values.dtype.char == "e" else values.dtype.newbyteorder("="), copy=False)
    known = units.lookup(stated_unit(dataset))
    if known is None or known[1] == 1:
        return values
    return units.scaled(values, known[1]).astype(values.dtype if values.dtype == np.float32 else np.float64)


def store(group: Any, name: str, values: Array) -> None:
    """Writes a whole column, compressed, with its standard unit."""
    packing = {"compression": "gzip", "compression_opts": 1, "shuffle": True} if values.size else {}
    dataset = group.create_dataset(name, data=values, **packing)
    if name in units.UNITS:
        dataset.attrs["unit"] = units.UNITS[name]
