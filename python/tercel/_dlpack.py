"""Tensors of other frameworks, on the host or on a GPU, through DLPack."""

import contextlib
import ctypes
import math
import sys
from collections.abc import Callable
from ctypes import (
    POINTER,
    c_char_p,
    c_int,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from tercel import _driver, _memory
from tercel._errors import InvalidArgument
from tercel._memory import Place
from tercel._types import DTYPES, Array, view_bytes

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
NO_WAIT = -1
"""In place of a stream that already waits for the producer's work."""

_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_VERSION = (1, 1)
_READ_ONLY, _IS_COPIED = 1, 2
# DLPack's code for each type that NumPy lacks. It packs those of under 8 bits, and Tercel does not.
_OTHER_CODES: dict[np.dtype[Any], int] = {
    np.dtype(ml_dtypes.bfloat16): 4,
    np.dtype(ml_dtypes.float8_e4m3fn): 10,
    np.dtype(ml_dtypes.float8_e4m3fnuz): 11,
    np.dtype(ml_dtypes.float8_e5m2): 12,
    np.dtype(ml_dtypes.float8_e5m2fnuz): 13,
    np.dtype(ml_dtypes.float8_e8m0fnu): 14,
}
_TYPE_CODES = _OTHER_CODES | {
    dtype: _CODES[dtype.kind]
    for dtype in DTYPES.values()
    if dtype.type.__module__ == "numpy" and dtype.kind in _CODES
}
_TYPES = {(code, 8 * dtype.itemsize): dtype for dtype, code in _TYPE_CODES.items()}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _DLTensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: object) -> tuple[_DLTensor, _Versioned | None]:
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _DLTensor.from_address(_capsule_pointer(capsule, name)), None
    if name != b"dltensor_versioned":
        raise InvalidArgument("the DLPack capsule has been used already")
    versioned = _Versioned.from_address(_capsule_pointer(capsule, name))
    if versioned.major != _VERSION[0]:
        raise InvalidArgument(f"DLPack version {versioned.major} is not known")
    return versioned.tensor, versioned


def _capsule_of(export: Callable[..., object], version: object, **how: object) -> object:
    """A producer from before DLPack 1.0 does not know the keyword."""
    try:
        return export(max_version=version, **how)
    except TypeError:
        return export(**how)


@dataclass(frozen=True, eq=False)
class DLPackTensor:
    """A dense tensor for `torch.from_dlpack`, `cupy.from_dlpack` and the like."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    address: int
    gpu: int | None
    """The index of the CUDA device that holds it, or None for the host."""
    owner: object
    """What keeps the memory alive."""
    consumer_streams: set[int] = field(default_factory=set, repr=False)
    """The streams that it was exported to, whose work must end before the memory is used again."""
    read_only: bool = False

    @classmethod
    def empty(cls, dtype: np.dtype[Any], shape: tuple[int, ...], gpu: int | None) -> "DLPackTensor":
        return cls(dtype, shape, *_memory.allocate(gpu, math.prod(shape) * dtype.itemsize))

    @classmethod
    def of_array(cls, array: Array) -> "DLPackTensor":
        """A view of a dense one."""
        place = array.ctypes.data, None, array
        return cls(array.dtype, array.shape, *place, read_only=not array.flags.writeable)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def fill_from(self, source: "DLPackTensor") -> None:
        if (source.dtype, source.shape) != (self.dtype, self.shape):
            raise InvalidArgument(
                f"{source.dtype}{list(source.shape)} does not fit {self.dtype}{list(self.shape)}"
            )
        if self.read_only:
            raise InvalidArgument("the tensor is read-only")
        _memory.copy(Place(self.address, self.gpu), Place(source.address, source.gpu), self.nbytes)

    def copy_to(self, gpu: int | None) -> "DLPackTensor":
        copied = DLPackTensor.empty(self.dtype, self.shape, gpu)
        copied.fill_from(self)
        return copied

    def numpy(self) -> Array:
        """A view if it lies on the host, and otherwise a copy."""
        return (self if self.gpu is None else self.copy_to(None))._view(self.dtype)

    def _view(self, dtype: np.dtype[Any]) -> Array:
        view = view_bytes(self.address, self.nbytes, self.owner).view(dtype).reshape(self.shape)
        view.flags.writeable = not self.read_only
        return view

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self.gpu is None else (CUDA, self.gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The data is complete, so `stream` does not have to wait for it."""
        kind, index = dl_device or self.__dlpack_device__()
        moves = (kind, index) != self.__dlpack_device__()
        if kind not in (CPU, CUDA) or (moves and copy is False):
            raise BufferError(f"the tensor cannot be shared on DLPack device {(kind, index)}")
        if self.dtype not in _TYPE_CODES:
            raise BufferError(f"DLPack has no type for {self.dtype} with a byte for each element")
        if copy or moves:
            return self.copy_to(index if kind == CUDA else None)._export(max_version, _IS_COPIED)
        self.consumer_streams.add(stream or _driver.LEGACY_STREAM)
        return self._export(max_version, 0)

    def _export(self, version: object, flags: int) -> object:
        """NumPy makes the capsule, so that its deleter is C and safe at any time in any thread."""
        stand_in = np.dtype(f"u{self.dtype.itemsize}") if self.dtype in _OTHER_CODES else self.dtype
        capsule = _capsule_of(self._view(stand_in).__dlpack__, version)
        tensor, versioned = _contents(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code = _TYPE_CODES[self.dtype]
        if not self.nbytes and self.gpu is not None:
            tensor.data = None
        if versioned:
            versioned.flags |= flags
        return capsule


def gpu_of(value: Any) -> int | None:
    locate = getattr(value, "__dlpack_device__", None)
    kind, index = locate() if locate else (CPU, 0)
    return int(index) if kind in (CUDA, CUDA_MANAGED) else None


def require_reachable(gpu: int | None, own_gpu: int | None, runner: str) -> None:
    if gpu not in (None, own_gpu):
        place = "the CPU" if own_gpu is None else f"cuda:{own_gpu}"
        raise InvalidArgument(f"it lies on cuda:{gpu}, but the {runner} runs on {place}")


def is_torch(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _export_from_gpu(value: Any, gpu: int, stream: int | None) -> object:
    """A producer makes `stream` wait for the current stream of the current device, and PyTorch
    refuses a tensor on any other. PyTorch also keeps its own record of which device is current."""
    cuda = sys.modules["torch"].cuda if is_torch(value) else None
    if cuda and stream == NO_WAIT and cuda.current_device() == gpu:
        return _capsule_of(value.__dlpack__, _VERSION, stream=stream)
    with _driver.current_device(gpu), cuda.device(gpu) if cuda else contextlib.nullcontext():
        return _capsule_of(value.__dlpack__, _VERSION, stream=stream)


def _is_dense(shape: tuple[int, ...], strides: list[int]) -> bool:
    return 0 in shape or all(
        size == 1 or stride == math.prod(shape[axis + 1 :])
        for axis, (size, stride) in enumerate(zip(shape, strides, strict=True))
    )


def borrow(value: Any, gpu: int | None, stream: int | None) -> DLPackTensor | None:
    """A view of `value`, which lies on `gpu` and whose pending work `stream` then waits for. None
    if it is not dense."""
    tensor, strides = borrow_strided(value, gpu, stream)
    return tensor if strides is None or _is_dense(tensor.shape, strides) else None


def borrow_strided(
    value: Any, gpu: int | None, stream: int | None
) -> tuple[DLPackTensor, list[int] | None]:
    """The same for any tensor, with its strides in elements if it states them."""
    if isinstance(value, DLPackTensor):
        return value, None
    # The capsule is left unconsumed, so its own destructor gives the tensor back.
    if gpu is None:
        capsule = _capsule_of(value.__dlpack__, _VERSION)
    else:
        capsule = _export_from_gpu(value, gpu, stream)
    tensor, versioned = _contents(capsule)
    if gpu is None and tensor.device_type not in (CPU, CUDA_HOST):
        raise InvalidArgument(f"DLPack device type {tensor.device_type} is neither CPU nor CUDA")
    dtype = _TYPES.get((tensor.code, tensor.bits)) if tensor.lanes == 1 else None
    if dtype is None:
        raise InvalidArgument(f"DLPack type code {tensor.code} of {tensor.bits} bits is not known")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    address = (tensor.data or 0) + tensor.byte_offset
    # Writing to a copy would not reach the caller.
    read_only = bool(versioned and versioned.flags & (_READ_ONLY | _IS_COPIED))
    return DLPackTensor(dtype, shape, address, gpu, capsule, read_only=read_only), strides


def gather(value: Any) -> Array:
    """A dense copy of a tensor on the host that has strides. NumPy would refuse some types."""
    tensor, strides = borrow_strided(value, None, None)
    first = view_bytes(tensor.address, tensor.dtype.itemsize).view(f"V{tensor.dtype.itemsize}")
    steps = [stride * tensor.dtype.itemsize for stride in strides or ()]
    return np.lib.stride_tricks.as_strided(first, tensor.shape, steps).copy().view(tensor.dtype)
