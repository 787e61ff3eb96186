"""Writing a file so that no other is lost. The program follows the same rules; docs/production.md has them."""

import errno
import fcntl
import json
import os
import secrets
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from calopipe import files
from calopipe.errors import Error

WRITTEN_BY = "written_by"
UNITS_KEY = "calopipe_units"  # under this name, the Parquet and ROOT files that we write map headings to units
ATTRIBUTES_KEY = "calopipe_attributes"  # likewise, collections to their attributes
PROVENANCE_KEY = "calopipe_provenance"  # only the ROOT files of jobs have this text
_HDF5_KINDS = ("events", "geometry", "conditions", "calibration")
_STARTS = {"parquet": b"PAR1", "png": b"\x89PNG", "pdf": b"%PDF", "jpg": b"\xff\xd8\xff", "jpeg": b"\xff\xd8\xff"}
_CALLED = {"html": "event display"}
_LONGEST_NAME = 230  # bytes; with ".XXXXXXXX.partial" it stays within the 255 that a name may have


@dataclass(frozen=True)
class Output:
    """A file to write, and who writes it."""

    path: Path
    kind: str  # events, geometry, conditions, calibration, root, parquet, csv, json or a picture's format
    writer: str  # a command with the option that says what it makes, or a function
    force: bool = False

    def __str__(self) -> str:
        return str(self.path)

    def check(self) -> None:
        """Fails if the file has no place, or would replace one that it must not."""
        if not self.path.parent.is_dir():
            raise Error(f"{self}: the folder {self.path.parent} does not exist")
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise Error(f"{self} exists and is no ordinary file")
        if not self.force and (reason := _reason_to_keep(self)):
            option = "force=True" if self.writer.startswith("calopipe.") else "--force"
            raise Error(f"{self} exists and {reason}; choose another name, or replace it with {option}")


def _reason_to_keep(output: Output) -> str | None:
    status = output.path.stat()
    if not status.st_mode & 0o222 or not os.access(output.path, os.W_OK):  # the superuser has access to all
        return "is write-protected"
    if not status.st_size:
        return None
    if output.kind in (*_HDF5_KINDS, "root"):  # these may hold anything, such as the only copy of recorded events
        writer = _root_writer(output) if output.kind == "root" else _hdf5_writer(output)
        return None if writer == output.writer else f"{writer or 'another program'} wrote it, not {output.writer}"
    return (
        None
        if _has_format(output.path, output.kind)
        else f"is no {_CALLED.get(output.kind, output.kind.upper() + ' file')}"
    )


def _hdf5_writer(output: Output) -> str:
    """Who wrote the file that has the output's name; empty if that is not known."""
    try:
        with files.open_hdf5(output.path) as file:
            if WRITTEN_BY in file.attrs:
                return files.text(file.attrs[WRITTEN_BY])
            if "provenance" in file:
                return "a calopipe job"
            return output.writer if _is_from_first_release(file, output.kind) else ""
    except (Error, KeyError, OSError):
        return ""


def _is_from_first_release(file: Any, kind: str) -> bool:
    """Release 0.2 named no writer. Its Python package shows in the version's type and in how it stored columns."""
    version = file.attrs.get("calopipe_version")
    if files.text(file.attrs.get("calopipe_format")) != kind or not isinstance(version, np.int32):
        return False
    if kind == "calibration":
        return True
    column = file[{"events": "events/event", "geometry": "cells/id", "conditions": "intervals/first_run"}[kind]]
    packed = (column.compression, column.compression_opts, column.shuffle) == ("gzip", 1, True)
    return packed and (kind != "events" or column.chunks == (1 << 15,))


def _root_writer(output: Output) -> str:
    import uproot  # it takes a second to load

    try:
        with output.path.open("rb") as stream, uproot.open(stream) as file:
            return "a calopipe job" if PROVENANCE_KEY in file else output.writer if UNITS_KEY in file else ""
    except (OSError, ValueError, uproot.DeserializationError):
        return ""


def _has_format(path: Path, kind: str) -> bool:
    with path.open("rb") as stream:
        start = stream.read(4096)
    if kind == "csv":
        return b"\0" not in start
    if kind == "svg":
        return b"<svg" in start
    if kind == "html":
        return b'<meta name="generator" content="calopipe">' in start
    if kind == "json":
        return start.lstrip().startswith(b"{")
    return start.startswith(_STARTS[kind])


def _beside(path: Path, ending: str) -> Path:
    """PATH.ending. A name that would be too long is cut short."""
    name = os.fsencode(path.name)
    if len(name) > _LONGEST_NAME:
        name = b"%s%08x" % (name[: _LONGEST_NAME - 8], zlib.crc32(name))
    return path.with_name(f"{os.fsdecode(name)}.{ending}")


def _open(path: Path, flags: int, mode: int, output: Output) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from None


@contextmanager
def _locked(output: Output) -> Iterator[None]:
    """The holder removes the lock file at its end, so a lock counts only if the file still has its name."""
    path = _beside(output.path, "lock")
    while True:
        with os.fdopen(_open(path, 0, 0o666, output), "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Error(f"{output}: a program that is still running writes it") from None
            except OSError:
                pass  # some network file systems have no locks, and the partial file is ours all the same
            held = os.fstat(lock.fileno())
            try:
                if os.stat(path).st_ino != held.st_ino:
                    continue
            except FileNotFoundError:
                continue
            try:
                yield
                return
            finally:
                if not held.st_size:  # otherwise it is a user's file of that name
                    path.unlink(missing_ok=True)


@contextmanager
def replacing(output: Output) -> Iterator[Path]:
    """Gives a new file to write, which takes the output's name only if the block ends without an exception."""
    output.check()
    with _locked(output):
        part = _beside(output.path, f"{secrets.token_hex(4)}.partial")
        mode = stat.S_IMODE(output.path.stat().st_mode) if output.path.exists() else None
        descriptor = _open(part, os.O_EXCL, 0o666 if mode is None else mode | 0o600, output)
        try:
            with files.naming_full_disk(output.path):
                yield part
                os.fsync(descriptor)
            if mode is not None:
                _set_mode(descriptor, mode)
            output.check()  # a file may have appeared meanwhile
            part.replace(output.path)
        finally:
            os.close(descriptor)
            part.unlink(missing_ok=True)


def _set_mode(descriptor: int, mode: int) -> None:
    try:
        os.fchmod(descriptor, mode)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):  # file systems without modes
            raise


@contextmanager
def create(output: Output) -> Iterator[Any]:
    """A new HDF5 file, which appears when it is complete."""
    with replacing(output) as part:
        # With a chunk cache, a write can fail while a dataset is closed. h5py ignores that, and HDF5 then crashes.
        file = h5py.File(part, "w", libver=("earliest", "v108"), locking=False, rdcc_nbytes=0)
        try:
            file.attrs["calopipe_format"] = output.kind
            file.attrs["calopipe_version"] = np.int32(files.VERSION)
            file.attrs[WRITTEN_BY] = output.writer
            yield file
            file.close()
        except RuntimeError as error:
            raise Error(f"{output} cannot be written: {' '.join(str(error).split())}") from None
        finally:
            with suppress(RuntimeError, OSError):  # after a failed write, closing fails too
                file.close()


def write_json(output: Output, report: dict[str, Any]) -> None:
    """Writes a report, which appears when it is complete."""
    with replacing(output) as part:
        part.write_text(json.dumps(report, indent=2, allow_nan=False) + "\n")
