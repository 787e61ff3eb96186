"""libdeflate, LZ4 and zstd, called directly: they pack the chunks of files.py, and show how fast unpacking can be."""

import ctypes
import struct
import zlib
from collections.abc import Callable
from typing import Any, ClassVar

SIZE = ctypes.c_size_t
Unpacker = Callable[[bytes], bool]  # for one thread; says whether it succeeded


class Codec:
    storage: ClassVar[dict[str, Any]]  # for h5py's create_dataset

    def pack(self, data: bytes) -> bytes:
        raise NotImplementedError

    def frame(self, packed: bytes, size: int) -> bytes:
        """The chunk as HDF5's filter stores it."""
        return packed

    def unpacker(self, room: int) -> Unpacker:
        raise NotImplementedError


class Gzip(Codec):
    storage: ClassVar = {"compression": "gzip"}

    def pack(self, data: bytes) -> bytes:
        return zlib.compress(data, 4)

    def unpacker(self, room: int) -> Unpacker:
        library, target = ctypes.CDLL("libdeflate.so.0"), ctypes.create_string_buffer(room)
        library.libdeflate_alloc_decompressor.restype = ctypes.c_void_p
        state, size = ctypes.c_void_p(library.libdeflate_alloc_decompressor()), ctypes.byref(SIZE())
        inflate = library.libdeflate_zlib_decompress
        return lambda chunk: inflate(state, chunk, SIZE(len(chunk)), target, SIZE(room), size) == 0


class Lz4(Codec):
    storage: ClassVar = {"compression": 32004, "allow_unknown_filter": True}

    def pack(self, data: bytes) -> bytes:
        target = ctypes.create_string_buffer(2 * len(data))
        size = ctypes.CDLL("liblz4.so.1").LZ4_compress_default(data, target, len(data), len(target))
        return target.raw[:size]

    def frame(self, packed: bytes, size: int) -> bytes:
        return struct.pack(">QII", size, size, len(packed)) + packed

    def unpacker(self, room: int) -> Unpacker:
        library, target = ctypes.CDLL("liblz4.so.1"), ctypes.create_string_buffer(room)
        return lambda chunk: bool(library.LZ4_decompress_safe(chunk, target, len(chunk), room) > 0)


class Zstd(Codec):
    storage: ClassVar = {"compression": 32015, "allow_unknown_filter": True}

    def pack(self, data: bytes) -> bytes:
        target = ctypes.create_string_buffer(2 * len(data))
        size = ctypes.CDLL("libzstd.so.1").ZSTD_compress(target, SIZE(len(target)), data, SIZE(len(data)), 3)
        return target.raw[:size]

    def unpacker(self, room: int) -> Unpacker:
        library, target = ctypes.CDLL("libzstd.so.1"), ctypes.create_string_buffer(room)
        return lambda chunk: bool(library.ZSTD_decompress(target, SIZE(room), chunk, SIZE(len(chunk))) > 0)


CODECS: dict[str, type[Codec]] = {"gzip": Gzip, "LZ4": Lz4, "zstd": Zstd}
