"""A cp_job and the events that go through it, with exceptions in place of status codes."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_void_p
from typing import Any

import numpy as np

from calopipe import foreign, units
from calopipe.engine import library
from calopipe.errors import JobError
from calopipe.foreign import Place
from calopipe.units import Array

Columns = Sequence[tuple[str, np.dtype[Any], int, int]]  # name, type, width and flags
# The callback runs no Python code, in which a KeyboardInterrupt would get lost.
_COLLECT = library.Warn(list.append)


class _Memory:
    """What NumPy needs to view memory, and keeps alive while it does."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, owner: object, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.owner = owner
        self.__array_interface__ = {"data": (address, False), "shape": shape, "typestr": dtype.str, "version": 3}


def view(owner: object, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Memory of the library's as an array, which keeps `owner` alive."""
    return np.asarray(_Memory(owner, address, shape, dtype))


class Output:
    """The events that a call gave back. Their memory is freed when this and all arrays in it are gone."""

    __slots__ = ("_address", "_process", "_release", "_streams", "events", "place")

    def __init__(self, address: c_void_p, place: Place) -> None:
        self._address, self.place, self._process = address, place, os.getpid()
        self._release = library.load().cp_events_release
        self._streams: list[Any] = []
        self.events = library.Events.from_address(address.value or 0)

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:
        if self.place.gpu is None or self._process == process():
            for stream in self._streams:  # the library itself waits only for the default stream
                stream.synchronize()
            self._release(self._address)

    def offsets(self, table: library.TableData) -> Array:
        """A table's offsets, on the host."""
        return view(self, table.offsets, (self.events.count + 1,), library.DTYPES[7])

    def columns(self, table: library.TableData, indices: Iterable[int]) -> list[Any]:
        """Those columns, as arrays of the caller's library."""
        if (stream := foreign.side_stream(self.place)) is not None and stream not in self._streams:
            self._streams.append(stream)
        count, arrays = self.events.count, []
        all_rows = int(self.offsets(table)[count])
        for index in indices:
            column = table.schema.columns[index]
            rows = count if column.flags & library.SCALAR else all_rows
            shape = (rows,) if column.width == 1 else (rows, column.width)
            arrays.append(
                foreign.adopt(view(self, table.columns[index], shape, library.DTYPES[column.type]), self.place)
            )
        return arrays


def table_data(offsets: Array, columns: Iterable[Any], place: Place, held: list[object]) -> library.TableData:
    """Contiguous arrays as a table for `Handle.process`. It is valid while they and `held` last."""
    if place.gpu is None:
        addresses = [column.ctypes.data for column in columns]
    else:
        addresses = [foreign.address(column, held) for column in columns]
    return library.TableData(offsets.ctypes.data, (c_void_p * len(addresses))(*addresses))


class Handle:
    """An open job."""

    def __init__(self, job: str, is_text: bool, overrides: Iterable[str]) -> None:
        self._job, self.process_id = c_void_p(), os.getpid()
        self._library = library.load()
        self._warnings: list[bytes] = []
        self._said: set[bytes] = set()
        opener = self._library.cp_job_open_text if is_text else self._library.cp_job_open
        self._check(opener(library.encode(job), library.to_names(overrides), self._job))
        self._library.cp_job_on_warning(self._job, _COLLECT, self._warnings)

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:
        if self._job and self.process_id == process():  # after a fork, its files and its GPU are the parent's
            self._library.cp_job_close(self._job)

    def _check(self, status: int) -> None:
        if status:
            raise JobError(self._library.cp_job_error(self._job).decode(errors="replace"), status)

    def warn(self) -> None:
        """Passes the job's warnings on to Python's, each once."""
        while self._warnings:
            if (text := self._warnings.pop(0)) not in self._said:
                if len(self._said) < 1000:  # those of skipped events all differ
                    self._said.add(text)
                warnings.warn(text.decode(errors="replace"), RuntimeWarning, stacklevel=3)

    def call(self, name: str, *arguments: Any) -> None:
        """Calls cp_job_NAME, which returns a status."""
        encoded = (library.encode(given) if isinstance(given, str) else given for given in arguments)
        self._check(getattr(self._library, f"cp_job_{name}")(self._job, *encoded))

    def ask(self, name: str) -> Any:
        """Calls cp_job_NAME, which returns a pointer."""
        if not (answer := getattr(self._library, f"cp_job_{name}")(self._job)):
            self._check(self._library.cp_job_status(self._job) or 1)
        return answer

    def text(self, name: str, *keys: str) -> str:
        """What cp_job_fact or cp_job_value gives."""
        return os.fsdecode(getattr(self._library, f"cp_job_{name}")(self._job, *map(library.encode, keys)) or b"")

    def feed(self, table: str, columns: Columns, own_units: dict[str, str] | None = None) -> None:
        """Declares a table that each call brings. A column is in the standard unit of its name, or in its own."""
        described = (library.Column * max(len(columns), 1))()
        for index, (name, dtype, width, flags) in enumerate(columns):
            unit = "" if flags or dtype.kind != "f" else (own_units or {}).get(name, units.UNITS.get(name, ""))
            typed = (library.DTYPES.index(dtype), width, flags)
            described[index] = library.Column(library.encode(name), *typed, library.encode(unit))
        self.call("feed", table, library.Schema(described, len(columns)))

    def _run(self, function: Any, arguments: tuple[Any, ...], place: Place) -> Output:
        address, failure = c_void_p(), library.Failure()
        if function(self._job, *arguments, address, failure):
            raise JobError(failure.text.decode(errors="replace"), failure.status)
        return Output(address, place)

    def process(
        self, count: int, tables: Sequence[library.TableData], place: Place, run: Any = None, number: Any = None
    ) -> Output:
        """Runs the caller's events. Any number of threads may."""
        events = library.Events(count, (library.TableData * len(tables))(*tables), len(tables))
        if run is not None:
            events.run = run.ctypes.data
        if number is not None:
            events.number = number.ctypes.data
        if place.gpu is not None:
            events.location, events.stream = library.ON_DEVICE, foreign.DEFAULT_STREAM
        return self._run(self._library.cp_job_process, (events,), place)

    def take(self, count: int) -> Output:
        """Runs the next events of the job's own source."""
        return self._run(self._library.cp_job_take, (count, library.ON_HOST), foreign.HOST)

    def interruptibly(self, work: Callable[[], Output], on_stop: Callable[[], None]) -> Output:
        """Does long work so that Ctrl-C stops it. Python sees a signal only while its main thread is not in C."""
        if threading.current_thread() is not threading.main_thread():
            return work()
        outcome: list[Any] = []
        done = threading.Event()

        def serve() -> None:
            try:
                outcome.append(work())
            except Exception as error:
                outcome.append(error)
            finally:
                done.set()

        try:
            threading.Thread(target=serve, name="calopipe").start()
            done.wait()
        except BaseException:
            on_stop()
            self._library.cp_job_stop(self._job)
            _await_despite_signals(done)
            raise
        if isinstance(outcome[0], Exception):
            raise outcome.pop()
        made: Output = outcome.pop()
        return made


def _await_despite_signals(done: threading.Event) -> None:
    """The job must not change while the library still works on it."""
    while any(thread.name == "calopipe" for thread in threading.enumerate()) and not done.is_set():
        try:
            done.wait(0.1)
        except KeyboardInterrupt:
            continue
