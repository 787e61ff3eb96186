"""Arrays of PyTorch, CuPy and JAX. None of the three is imported before the caller has used it."""

import ctypes
import importlib
import sys
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from calopipe.errors import Error
from calopipe.units import Array

_MODULES = {"torch": "torch", "cupy": "cupy", "jax": "jax.numpy", "jaxlib": "jax.numpy"}
_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13
DEFAULT_STREAM = 1  # how both DLPack and CUDA name the legacy default stream


class Place(NamedTuple):
    """Whose arrays these are, and where."""

    library: str = "numpy"
    gpu: int | None = None

    def __str__(self) -> str:
        return "on the host" if self.gpu is None else f"on GPU {self.gpu}"


HOST = Place()


class _Tensor(ctypes.Structure):
    """DLPack's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor(capsule: object) -> _Tensor:
    return _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))


@cache
def _library(kind: type) -> str | None:
    return next(filter(None, (_MODULES.get(base.__module__.partition(".")[0]) for base in kind.__mro__)), None)


def place_of(values: Any) -> Place:
    """Anything that is no array of the three is on the host."""
    kind: type = type(values)
    if (library := _library(kind)) is None:
        return HOST
    device, index = values.__dlpack_device__()
    return Place(library, int(index) if device in (_DLPACK_CUDA, _DLPACK_MANAGED) else None)


def to_host(values: Any) -> Any:
    """An array of the three as NumPy's, without a copy if it is on the host. Anything else stays as it is."""
    library = place_of(values).library
    if library == "torch":
        values = values.detach().cpu()
        return (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy()
    if library == "jax.numpy":
        return np.asarray(values, np.float32 if str(values.dtype) == "bfloat16" else None)
    return values.get() if library == "cupy" else values


def namespace(place: Place) -> Any:
    """The module that has the functions for such arrays."""
    return importlib.import_module(place.library)


def one_place(places: dict[Place, str]) -> Place:
    """The place that all these things share. On the host, other libraries may stand beside NumPy."""
    if len(places) > 1 and len({place.gpu for place in places}) > 1:
        found = " and ".join(f"{what} is {place}" for place, what in places.items())
        raise Error(f"{found}; expected all columns on one device")
    return next((place for place in places if place != HOST), HOST)


def numpy_type(dtype: Any) -> np.dtype[Any]:
    """Any library's type as NumPy's. That lacks bfloat16, which counts as its own short float."""
    return np.dtype(str(dtype).removeprefix("torch.").replace("bfloat16", "float16"))


def _with_64_bits(place: Place) -> Any:
    """JAX narrows all numbers to 32 bits unless it is told not to."""
    if place.library != "jax.numpy":
        return nullcontext()
    jax = sys.modules["jax"]
    return (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(True)


def _as_type(values: Any, dtype: np.dtype[Any], place: Place) -> Any:
    return values.to(getattr(namespace(place), dtype.name)) if place.library == "torch" else values.astype(dtype)


def cast(values: Any, dtype: np.dtype[Any] | None, place: Place, where: str) -> Any:
    """Like `units.cast`, on the GPU. The result is contiguous."""
    own = numpy_type(values.dtype)
    if own.kind not in "biuf":
        raise Error(f"{where} must hold numbers, not {own}")
    if dtype is None:
        dtype = np.dtype({"?": np.uint8, "e": np.float32}.get(own.char, own))
    if place.library == "torch":
        values = values.detach()
    with _with_64_bits(place):
        if own != dtype:
            given, values = values, _as_type(values, dtype, place)
            widened = own.kind in "iu" and dtype.itemsize == 8  # ids, whose bits count
            if dtype.kind != "f" and not widened and not bool((_as_type(values, own, place) == given).all()):
                raise Error(f"{where} has a value that is not exactly of the type {dtype}")
    if place.library == "torch":
        return values.contiguous()
    return namespace(place).ascontiguousarray(values) if place.library == "cupy" else values


def copy(values: Any) -> Any:
    """An array that later changes to `values` leave alone. JAX's cannot change."""
    library = place_of(values).library
    return values.clone() if library == "torch" else values if library == "jax.numpy" else values.copy()


def address(values: Any, held: list[object]) -> int:
    """Where a contiguous array lies on the GPU, while `held` lasts. The default stream waits until it is written."""
    held.append(capsule := values.__dlpack__(stream=DEFAULT_STREAM))
    tensor = _tensor(capsule)
    return int(tensor.data + tensor.byte_offset)


class _OnGpu:
    """Hands memory on a GPU over by DLPack. NumPy makes the capsule, which keeps the memory's owner alive."""

    def __init__(self, view: Array, gpu: int) -> None:
        self._view, self._gpu = view, gpu

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._gpu

    def __dlpack__(self, **_: object) -> object:
        """The numbers are complete, so no stream has to wait."""
        capsule = self._view.__dlpack__()
        tensor = _tensor(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule


def adopt(view: Array, place: Place) -> Any:
    """Memory as an array of that library, without a copy. For a GPU, `view` has its address and is never read."""
    if place.library == "numpy":
        return view
    if place.library == "torch" and view.dtype == np.uint32:  # PyTorch cannot index or compute with that type
        view = view.view(np.int32)
    with _with_64_bits(place):
        return namespace(place).from_dlpack(view if place.gpu is None else _OnGpu(view, place.gpu))


def send(values: Array, place: Place) -> Any:
    """A host array, such as offsets, in that library and on that device."""
    module = namespace(place)
    if place.library == "torch":
        return module.as_tensor(values, device="cpu" if place.gpu is None else f"cuda:{place.gpu}")
    if place.library == "cupy":
        with module.cuda.Device(place.gpu):
            return module.asarray(values)
    if place.library == "jax.numpy":
        jax = sys.modules["jax"]
        return jax.device_put(values, jax.local_devices(backend="cpu" if place.gpu is None else "gpu")[place.gpu or 0])
    return values


def side_stream(place: Place) -> Any:
    """The stream on which the caller now queues work, unless that is the default stream. JAX keeps its own order."""
    if place.gpu is None or place.library == "jax.numpy":
        return None
    if place.library == "torch":
        stream = namespace(place).cuda.current_stream(place.gpu)
        return stream if stream.cuda_stream else None
    stream = namespace(place).cuda.get_current_stream(place.gpu)
    return stream if stream.ptr else None
