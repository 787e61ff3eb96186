"""libcalopipe, with the structures and functions of <calopipe/calopipe.h> that the package uses."""

import ctypes
import os
from collections.abc import Iterable
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_double, c_int, c_uint32, c_uint64, c_void_p
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from calopipe import installed
from calopipe.errors import Error

RELEASE = "0.3"  # whose structures these are
DTYPES = [np.dtype(name) for name in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")]  # by cp_type
SCALAR = 1
ON_HOST, ON_DEVICE = 0, 1
BAD_JOB = 2
ALL = 2**64 - 1
Names = POINTER(c_char_p)


def _fields(kind: Any, names: str) -> tuple[tuple[str, Any], ...]:
    return tuple((name, kind) for name in names.split())


class Failure(Structure):
    """cp_error"""

    _fields_ = (("status", c_int), ("text", c_char * 2048))


class Column(Structure):
    """cp_column"""

    _fields_ = (("name", c_char_p), *_fields(c_uint32, "type width flags"), *_fields(c_char_p, "unit help"))


class Schema(Structure):
    """cp_schema"""

    _fields_ = (("columns", POINTER(Column)), ("count", c_uint32))


class Numbers(Structure):
    """cp_array"""

    _fields_ = (("data", c_void_p), *_fields(c_uint32, "rows width type"))


class TableData(Structure):
    """cp_table_data"""

    _fields_ = (("offsets", c_void_p), ("columns", POINTER(c_void_p)), ("name", c_char_p), ("schema", Schema))


class Events(Structure):
    """cp_events"""

    _fields_ = (
        ("count", c_uint64),
        ("tables", POINTER(TableData)),
        ("table_count", c_uint32),
        *_fields(c_void_p, "run number"),
        ("location", c_int),
        *_fields(c_void_p, "event stream"),
        ("skip_reasons", Names),
    )


class Selection(Structure):
    """cp_selection"""

    _fields_ = (
        *_fields(c_uint64, "skip events shard shards"),
        ("only", c_bool),
        *_fields(c_uint64, "only_run only_number"),
        *_fields(c_bool, "resume force"),
    )


CELL_COLUMNS = "id sampling x y z eta phi volume deta dphi dr dx dy dz axis_x axis_y axis_z"


class Geometry(Structure):
    """cp_geometry"""

    _fields_ = (
        *_fields(c_uint32, "cells samplings"),
        ("hash", c_char_p),
        *_fields(c_void_p, CELL_COLUMNS),
        *_fields(Names, "sampling_name calorimeter"),
        *_fields(c_void_p, "link_offsets link_cell link_kind"),
    )


class SectionInfo(Structure):
    """cp_section_info"""

    _fields_ = (("name", c_char_p), ("writes", Names), ("source", c_bool))


class ModuleInfo(Structure):
    """cp_module_info"""

    _fields_ = (
        ("section", c_char_p),
        ("module", c_void_p),
        *_fields(Names, "reads makes extends writes"),
        ("library", c_char_p),
    )


class TableInfo(Structure):
    """cp_table_info"""

    _fields_ = (
        *_fields(c_char_p, "name collection maker last_reader"),
        ("hidden", c_bool),
        ("schema", Schema),
        *_fields(Names, "references attributes"),
    )


class Counts(Structure):
    """cp_result"""

    _fields_ = (
        ("name", c_char_p),
        ("rank", c_uint32),
        ("shape", c_uint64 * 4),
        ("scale", c_double),
        ("attributes", Names),
        ("counts", POINTER(ctypes.c_int64)),
    )


class ScanInfo(Structure):
    """cp_scan_info"""

    _fields_ = (*_fields(c_uint32, "axes points"), *_fields(Names, "keys values"))


class Description(Structure):
    """cp_description"""

    _fields_ = (
        ("modules", POINTER(ModuleInfo)),
        ("tables", POINTER(TableInfo)),
        ("results", POINTER(POINTER(Counts))),
        *_fields(c_uint32, "module_count table_count result_count"),
        ("scan", ScanInfo),
        ("geometry", POINTER(Geometry)),
    )


Warn = ctypes.CFUNCTYPE(None, ctypes.py_object, c_char_p)
# What each function returns, and its arguments after the job.
_CALLS: dict[str, tuple[Any, ...]] = {
    "on_warning": (None, Warn, ctypes.py_object),
    "geometry": (c_int, POINTER(Geometry)),
    "conditions": (c_int, c_char_p, c_uint32, POINTER(Numbers), c_char_p),
    "feed": (c_int, c_char_p, POINTER(Schema)),
    "attribute": (c_int, c_char_p, c_char_p, c_char_p),
    "folder": (c_int, c_char_p),
    "keep": (c_int, c_char_p),
    "scan": (c_int, c_char_p),
    "select": (c_int, POINTER(Selection)),
    "set": (c_int, Names),
    "process": (c_int, POINTER(Events), POINTER(c_void_p), POINTER(Failure)),
    "take": (c_int, c_uint64, c_int, POINTER(c_void_p), POINTER(Failure)),
    "outline": (POINTER(SectionInfo),),
    "describe": (POINTER(Description),),
    "fact": (c_char_p, c_char_p),
    "value": (c_char_p, c_char_p, c_char_p),
    "error": (c_char_p,),
    **dict.fromkeys(["forget_tables", "check", "start", "reset", "finish", "status"], (c_int,)),
    **dict.fromkeys(["stop", "close"], (None,)),
}


@cache
def load() -> ctypes.CDLL:
    """The library. Its functions release the GIL."""
    prefix = installed.prefix("calopipe.Job")
    path = next(
        (found for folder in ("lib", "lib64", "lib/*") for found in prefix.glob(f"{folder}/libcalopipe.so.0")), None
    )
    if path is None:
        raise Error(f"the installation in {prefix} has no libcalopipe.so.0")
    if f"Version: {RELEASE}." not in (path.parent / "pkgconfig" / "calopipe.pc").read_text():
        raise Error(f"{path} is not of the package's release, {RELEASE}; install the engine and the package together")
    library = ctypes.CDLL(str(path), os.RTLD_LOCAL)
    for name, (returned, *arguments) in _CALLS.items():
        function = getattr(library, f"cp_job_{name}")
        function.restype, function.argtypes = returned, [c_void_p, *arguments]
    library.cp_job_open.argtypes = library.cp_job_open_text.argtypes = [c_char_p, Names, POINTER(c_void_p)]
    library.cp_events_release.restype, library.cp_events_release.argtypes = None, [c_void_p]
    return library


def has_module(name: str) -> bool:
    """Whether the engine was installed with that module."""
    return Path(load()._name).with_name("calopipe").joinpath(f"{name}.so").exists()


def encode(text: str) -> bytes:
    """Text for the library, which would take a zero byte for its end."""
    if "\0" in text:
        raise Error(f"{text[:80]!r} has a zero byte")
    return os.fsencode(text)


def to_names(texts: Iterable[str]) -> Any:
    """A list of strings that ends with NULL."""
    encoded = [encode(text) for text in texts]
    return (c_char_p * (len(encoded) + 1))(*encoded)


def from_names(names: Any) -> list[str]:
    """The strings of a list that ends with NULL, or is NULL itself."""
    listed = takewhile(lambda name: name is not None, (names[i] for i in count())) if names else ()
    return [os.fsdecode(name) for name in listed]


def pairs(names: Any) -> dict[str, str]:
    """A list of key, text, key, text and so on."""
    texts = from_names(names)
    return dict(zip(texts[::2], texts[1::2], strict=True))
