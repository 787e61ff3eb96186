"""Recognising a file by its contents, and reading compressed files within a limit."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from calopipe import files
from calopipe.convert.options import Reporter
from calopipe.errors import Error

MAX_MEMBER_BYTES = 256 << 20  # one event; the largest real ones have tens of MB
MAX_RATIO = 200  # real files expand about 5 to 20 times
_FREE_BYTES = 32 << 20  # this much may expand at any ratio
_GZIP = b"\x1f\x8b"
_BLANK = b"\xef\xbb\xbf \t\r\n"  # with a byte-order mark


def _allowance(path: Path) -> int:
    return _FREE_BYTES + MAX_RATIO * path.stat().st_size


def _too_large(path: Path) -> Error:
    return Error(f"{path} expands to over {MAX_RATIO} times its size, which is the limit; unpack it if you trust it")


def cut_short(path: Path, kind: str, cause: object) -> Error:
    """The error for a file whose directory, which comes last, is missing or unreadable."""
    return Error(f"{path} ends at byte {path.stat().st_size} and is no complete {kind} file: {cause}")


class _Source(io.RawIOBase):
    """The bytes of a plain or gzip file. Reading them moves the progress bar."""

    def __init__(self, path: Path, raw: io.BufferedReader, report: Reporter | None) -> None:
        self._path, self._raw, self._report = path, raw, report
        self._stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
        self._size, self._left = max(path.stat().st_size, 1), _allowance(path)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._stream.readinto(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Error(f"{self._path} is damaged or cut short at byte {self._raw.tell()}: {error}") from None
        self._left -= count
        if self._left < 0:
            raise _too_large(self._path)
        if self._report:
            self._report.reached(self._raw.tell() / self._size)
        return count


@contextmanager
def open_bytes(path: Path, report: Reporter | None = None) -> Iterator[IO[bytes]]:
    """The contents of a file that may be gzip-compressed."""
    with path.open("rb") as raw:
        yield io.BufferedReader(_Source(path, raw, report), 1 << 16)


@contextmanager
def _open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise cut_short(path, "zip", error) from None
    with archive:
        yield archive


def _member_kind(name: str) -> str | None:
    if name.startswith("__MACOSX/") or name.endswith("/"):
        return None
    if name.lower().endswith(".xml"):
        return "jivexml"
    return "ispy" if "Events/" in name and name.rpartition("/")[2].startswith("Event") else None


def members(path: Path, kind: str, report: Reporter) -> Iterator[tuple[str, bytes]]:
    """The events in a zip archive of that kind, each as a name for messages and its bytes."""
    with _open_zip(path) as archive:
        entries = [entry for entry in archive.infolist() if _member_kind(entry.filename) == kind]
        if sum(entry.file_size for entry in entries) > _allowance(path):
            raise _too_large(path)
        for number, entry in enumerate(entries):
            where = f"{path}: {entry.filename}"
            if entry.file_size > MAX_MEMBER_BYTES:
                raise Error(f"{where} expands to {entry.file_size} bytes; the limit is {MAX_MEMBER_BYTES}")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds only these
                raise Error(f"{where} is not compressed with deflate; pack the archive again with plain zip")
            try:
                with archive.open(entry) as member:
                    data = member.read(entry.file_size + 1)  # a bounded read, whatever the data expand to
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
                raise Error(f"{where}, at byte {entry.header_offset}, cannot be unpacked: {error}") from None
            report.reached(number / len(entries))
            yield where, data


def _zip_kind(path: Path) -> str:
    with _open_zip(path) as archive:
        names = archive.namelist()
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise Error(f"{path} is a spreadsheet or another office document; save the table as CSV")
    kinds = {_member_kind(name) for name in names}
    if "ispy" in kinds or (path.suffix == ".ig" and "Header" in names):
        return "ispy"
    if "jivexml" in kinds:
        return "jivexml"
    raise Error(f"{path} is a zip archive without iSpy or JiveXML events; unpack it first")


def _hdf5_kind(path: Path) -> str:
    try:
        with files.open_hdf5(path) as file:
            kind = files.text(file.attrs.get("calopipe_format", ""))
    except (Error, OSError, KeyError, RuntimeError) as error:
        raise cut_short(path, "HDF5", str(error).rpartition("HDF5 file: ")[2]) from None
    if kind not in ("events", "geometry", ""):
        raise Error(f"{path} is a {kind} file of calopipe's; expected events or a geometry")
    return kind or "hdf5"


def recognise(path: Path) -> str:
    """One of events, geometry (both calopipe's own), hdf5, root, parquet, ispy, jivexml and csv."""
    with open_bytes(path) as stream:
        start = stream.read(1024)
    if len(start) < 1024 and not start.strip(_BLANK):
        raise Error(f"{path} is empty")
    with path.open("rb") as raw:
        packed = raw.read(2) == _GZIP and start.startswith((b"\x89HDF", b"PK\x03", b"root\0", b"PAR1"))
    if packed or start.startswith((b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise Error(f"{path} is compressed; unpack it first, since only text in gzip is read as it is")
    if start.startswith(b"\x89HDF"):
        return _hdf5_kind(path)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _zip_kind(path)
    if start.startswith(b"root\0"):
        return "root"
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith(b"version https://git-lfs"):
        raise Error(f"{path} is a Git LFS pointer, not the data; fetch it with git lfs pull")
    if start.lstrip(_BLANK).startswith(b"<"):
        return "jivexml"
    if b"\0" in start:
        raise Error(f"{path} is not ROOT, HDF5, Parquet, iSpy, JiveXML or UTF-8 text; save a UTF-16 table as CSV UTF-8")
    return "csv"
