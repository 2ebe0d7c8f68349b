"""Tensors of other frameworks, on the host or on a GPU, through DLPack."""

import contextlib
import ctypes
import math
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercel import _driver
from tercel._errors import InvalidArgument
from tercel._types import DTYPES, type_number, view_bytes

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13

_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT16, _BFLOAT_CODE = 16, 4
# Tercel's type for DLPack's code and bits. NumPy's own types come before bfloat16.
_TYPES = {(_BFLOAT_CODE, 16): _BFLOAT16} | {
    (_CODES[dtype.kind], 8 * dtype.itemsize): number
    for number, dtype in DTYPES.items()
    if number < _BFLOAT16 and dtype.kind in _CODES
}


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


_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: object) -> _DLTensor:
    return _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))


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

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self.gpu is None else (CUDA, self.gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The data is complete, so `stream` does not have to wait for it."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("this tensor can only be shared, on the device where it lies")
        self.consumer_streams.add(stream or _driver.LEGACY_STREAM)
        # NumPy makes the capsule, so that its deleter is C and safe at any time in any thread.
        is_bfloat = type_number(self.dtype) == _BFLOAT16
        memory = view_bytes(self.address, self.nbytes, self.owner)
        stand_in = memory.view(np.uint16 if is_bfloat else self.dtype).reshape(self.shape)
        capsule = stand_in.__dlpack__()
        tensor = _contents(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        if is_bfloat:
            tensor.code = _BFLOAT_CODE
        if not self.nbytes and self.gpu is not None:
            tensor.data = None
        return capsule


def gpu_of(value: Any) -> int | None:
    locate = getattr(value, "__dlpack_device__", None)
    kind, index = locate() if locate else (CPU, 0)
    return int(index) if kind in (CUDA, CUDA_MANAGED) else None


def require_reachable(gpu: int | None, own_gpu: int | None, runner: str) -> None:
    if gpu not in (None, own_gpu):
        place = "the CPU" if own_gpu is None else f"cuda:{own_gpu}"
        raise InvalidArgument(f"it lies on cuda:{gpu}, but the {runner} runs on {place}")


def _export_from_gpu(value: Any, gpu: int, stream: int | None) -> object:
    """A producer makes `stream` wait for the current stream of the current device, and PyTorch
    refuses a tensor on any other. PyTorch also keeps its own record of which device is current."""
    torch = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(value, getattr(torch, "Tensor", ()))
    in_torch = torch.cuda.device(gpu) if torch and is_torch else contextlib.nullcontext()
    with _driver.current_device(gpu), in_torch:
        return value.__dlpack__(stream=stream)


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
    capsule = value.__dlpack__() if gpu is None else _export_from_gpu(value, gpu, stream)
    tensor = _contents(capsule)
    if gpu is None and tensor.device_type not in (CPU, CUDA_HOST):
        raise InvalidArgument(f"DLPack device type {tensor.device_type} is neither CPU nor CUDA")
    number = _TYPES.get((tensor.code, tensor.bits)) if tensor.lanes == 1 else None
    if number is None:
        raise InvalidArgument(f"DLPack type code {tensor.code} of {tensor.bits} bits is not known")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else None
    address = (tensor.data or 0) + tensor.byte_offset
    return DLPackTensor(DTYPES[number], shape, address, gpu, capsule), strides
