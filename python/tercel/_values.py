"""Python values as tercel_tensor and back: arrays, lists for sequences, dicts for maps, and None
for an empty optional."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercel import _dlpack
from tercel import _native as native
from tercel._errors import InvalidArgument
from tercel._ort_value import OrtValue
from tercel._types import DTYPES, Array, type_number, view_bytes


@dataclass(frozen=True)
class ShapeOnly:
    """An input without data, which is enough for planning."""

    shape: tuple[int, ...]


class Lender:
    """Describes values to the library, and keeps alive all that the descriptions point to."""

    def __init__(self, gpu: int | None, stream: int | None) -> None:
        self._gpu, self._stream = gpu, stream
        self._kept: list[object] = []
        # All of PyTorch's tensors are on its current stream, so one wait serves them all.
        self._stream_for_torch = stream

    def value(self, value: Any, declared: int, element: int) -> native.Tensor:
        """`element` is the type for what has none of its own, such as a list of numbers."""
        if isinstance(value, OrtValue):
            value = value.within_reach(self._gpu)
        if value is None:
            return native.Tensor()
        if isinstance(value, ShapeOnly):
            return self._describe(declared, value.shape, 0)
        if isinstance(value, Mapping):
            keys = self.value(list(value), native.UNDEFINED, _key_type(value))
            values = self.value(list(value.values()), native.UNDEFINED, element)
            return self._container(native.MAP, [keys, values])
        if declared == native.SEQUENCE and isinstance(value, list | tuple):
            members = [self.value(member, element, element) for member in value]
            return self._container(native.SEQUENCE, members)
        if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
            shared = self.borrow(value)
            return self._shared(shared) if shared else self._array(_dlpack.gather(value))
        return self._array(_as_array(value, element))

    def borrow(self, value: Any) -> _dlpack.DLPackTensor | None:
        """None for a tensor on the host that is not dense."""
        gpu = _dlpack.gpu_of(value)
        _dlpack.require_reachable(gpu, self._gpu, "session")
        stream = self._stream
        if gpu is not None and _dlpack.is_torch(value):
            stream, self._stream_for_torch = self._stream_for_torch, _dlpack.NO_WAIT
        shared = _dlpack.borrow(value, gpu, stream)
        if shared is None and gpu is not None:
            raise InvalidArgument("a tensor on a GPU must be contiguous")
        self._kept.append(shared)
        return shared

    def _describe(self, number: int, shape: Sequence[int], data: int) -> native.Tensor:
        dims = (ctypes.c_int64 * len(shape))(*shape)
        return native.Tensor(type=number, rank=len(shape), shape=dims, data=data)

    def _shared(self, shared: _dlpack.DLPackTensor) -> native.Tensor:
        tensor = self._describe(type_number(shared.dtype), shared.shape, shared.address)
        tensor.memory = native.HOST if shared.gpu is None else native.DEVICE
        return tensor

    def _container(self, number: int, members: list[native.Tensor]) -> native.Tensor:
        pointers = (ctypes.c_void_p * len(members))(*map(ctypes.addressof, members))
        self._kept += [members, pointers]
        return self._describe(number, [len(members)], ctypes.addressof(pointers))

    def _array(self, array: Array) -> native.Tensor:
        number = type_number(array.dtype)
        if number == native.STRING:
            return self._strings(array)
        if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
            array = np.array(array, DTYPES[number], order="C")
        self._kept.append(array)
        return self._describe(number, array.shape, array.ctypes.data)

    def _strings(self, array: Array) -> native.Tensor:
        texts = [_as_bytes(item) for item in array.flat]
        joined = np.frombuffer(b"".join(texts) + b"\0", np.uint8)
        strings = np.empty((len(texts), 2), np.uintp)
        strings[:, 1] = [len(text) for text in texts]
        strings[:, 0] = np.cumsum(strings[:, 1]) - strings[:, 1] + np.uintp(joined.ctypes.data)
        self._kept += [joined, strings]
        return self._describe(native.STRING, array.shape, strings.ctypes.data)


def _key_type(mapping: Mapping[Any, Any]) -> int:
    textual = any(isinstance(key, str | bytes) for key in mapping)
    return native.STRING if textual else type_number(np.dtype(np.int64))


def _as_array(value: Any, element: int) -> Array:
    try:
        return np.asarray(value, None if hasattr(value, "dtype") else DTYPES.get(element))
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"it cannot be made an array: {error}") from error


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return native.encode(item)
    if isinstance(item, bytes):
        return item
    raise InvalidArgument(f"an array of objects must hold text, not {type(item).__name__}")


def shape_of(tensor: native.Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape[: tensor.rank])


def is_numeric(number: int) -> bool:
    return number in DTYPES and number != native.STRING


def numeric_bytes(tensor: native.Tensor) -> int:
    size = DTYPES[tensor.type].itemsize if is_numeric(tensor.type) else 0
    return size * math.prod(shape_of(tensor))


def copy_out(tensor: native.Tensor) -> Any:
    """The value of a host tensor, in memory of its own."""
    if tensor.type == native.UNDEFINED:
        return None
    shape = shape_of(tensor)
    count = math.prod(shape)
    if tensor.type in (native.SEQUENCE, native.MAP):
        pointers = ctypes.cast(tensor.data, ctypes.POINTER(ctypes.POINTER(native.Tensor)))
        members = [copy_out(pointers[index].contents) for index in range(count)]
        if tensor.type == native.SEQUENCE:
            return members
        return dict(zip(members[0].tolist(), members[1].tolist(), strict=True))
    if tensor.type == native.STRING:
        strings = ctypes.cast(tensor.data, ctypes.POINTER(native.String))[:count]
        texts = [native.decode(ctypes.string_at(text.data, text.size)) for text in strings]
        return np.array(texts, object).reshape(shape)
    dtype = DTYPES[tensor.type]
    return view_bytes(tensor.data, count * dtype.itemsize).view(dtype).reshape(shape).copy()
