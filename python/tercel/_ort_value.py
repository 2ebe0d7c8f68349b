"""ONNX Runtime's OrtValue: a value on the host or on a GPU."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from tercel import _dlpack, _driver
from tercel._dlpack import DLPackTensor
from tercel._errors import InvalidArgument
from tercel._native import STRING
from tercel._types import DTYPES, ONNX_NAMES, Array, type_number


def gpu_named(device_type: str, device_id: int | None) -> int | None:
    if device_type not in ("cpu", "cuda", "gpu"):
        raise InvalidArgument(f"the device type must be 'cpu' or 'cuda', not {device_type!r}")
    return None if device_type == "cpu" else device_id or 0


def read_layout(element_type: Any, shape: Iterable[int]) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The type is NumPy's, or ONNX's number for it."""
    is_number = isinstance(element_type, int)
    number = element_type if is_number else type_number(np.dtype(element_type))
    sizes = tuple(map(operator.index, shape))
    if number not in DTYPES or number == STRING:
        raise InvalidArgument(f"{element_type!r} is not a numeric type")
    if any(size < 0 for size in sizes):
        raise InvalidArgument(f"the shape {list(sizes)} has a negative size")
    return DTYPES[number], sizes


def _dense(array: Array) -> DLPackTensor:
    return DLPackTensor.of_array(np.require(array, DTYPES[type_number(array.dtype)], ["C", "A"]))


def _onnx_type(value: Any) -> str:
    if isinstance(value, list):
        return f"seq({_onnx_type(value[0]) if value else 'tensor(float)'})"
    if isinstance(value, dict):
        keys = "string" if any(isinstance(key, str) for key in value) else "int64"
        return f"map({keys},tensor(float))"
    return f"tensor({ONNX_NAMES[type_number(value.dtype)]})"


class OrtValue:
    """Holds a numeric tensor as a `DLPackTensor`, and anything else as `run` returns it."""

    def __init__(self, value: Any) -> None:
        is_numeric = isinstance(value, np.ndarray) and type_number(value.dtype) != STRING
        self._value = _dense(value) if is_numeric else value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the host, it shares the array's memory if that is dense."""
        value, gpu = OrtValue(numpy_obj), gpu_named(device_type, device_id)
        return value if gpu is None else OrtValue(value.tensor.copy_to(gpu))

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as that type."""
        return OrtValue(np.ascontiguousarray(data).view(read_layout(onnx_element_type, ())[0]))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Iterable[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        gpu = gpu_named(device_type, device_id)
        return OrtValue(DLPackTensor.empty(*read_layout(element_type, shape), gpu))

    @staticmethod
    def from_dlpack(data: Any) -> "OrtValue":
        """The default stream waits for the producer's work, and each run waits for that stream."""
        tensor = _dlpack.borrow(data, _dlpack.gpu_of(data), _driver.LEGACY_STREAM)
        if tensor is None:
            raise InvalidArgument("the tensor must be contiguous")
        return OrtValue(tensor)

    @property
    def is_numeric(self) -> bool:
        return isinstance(self._value, DLPackTensor)

    @property
    def tensor(self) -> DLPackTensor:
        if not isinstance(self._value, DLPackTensor):
            raise InvalidArgument("the value is not a numeric tensor")
        return self._value

    @property
    def gpu(self) -> int | None:
        return self.tensor.gpu if self.is_numeric else None

    def within_reach(self, gpu: int | None) -> Any:
        """The contents, copied if a session on `gpu` could not read them where they lie."""
        return self._value if self.gpu in (None, gpu) else self.tensor.copy_to(gpu)

    def numpy(self) -> Any:
        return self.tensor.numpy() if self.is_numeric else self._value

    def update_inplace(self, data: "Array | OrtValue") -> None:
        self.tensor.fill_from(data.tensor if isinstance(data, OrtValue) else _dense(data))

    def data_ptr(self) -> int:
        return self.tensor.address

    def device_name(self) -> str:
        return "cpu" if self.gpu is None else "cuda"

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        return _onnx_type(self._value)

    def element_type(self) -> int:
        return type_number(self._value.dtype)

    def tensor_size_in_bytes(self) -> int:
        return self.tensor.nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, DLPackTensor | np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **how: Any) -> Any:
        return self.tensor.__dlpack__(**how)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.tensor.__dlpack_device__()

    def to_dlpack(self) -> Any:
        return self.tensor.__dlpack__()

    @property
    def _ortvalue(self) -> "OrtValue":
        """Programs reach through this for `to_dlpack`."""
        return self
