"""Tercel's element types as NumPy's. Those that NumPy lacks come from ml_dtypes."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tercel._errors import InvalidArgument
from tercel._native import STRING

Array = NDArray[Any]

# ONNX's name and the dtype, in the order of their numbers from 1.
_ELEMENTS: tuple[tuple[str, Any], ...] = (
    ("float", np.float32),
    ("uint8", np.uint8),
    ("int8", np.int8),
    ("uint16", np.uint16),
    ("int16", np.int16),
    ("int32", np.int32),
    ("int64", np.int64),
    ("string", object),
    ("bool", np.bool_),
    ("float16", np.float16),
    ("double", np.float64),
    ("uint32", np.uint32),
    ("uint64", np.uint64),
    ("complex64", np.complex64),
    ("complex128", np.complex128),
    ("bfloat16", ml_dtypes.bfloat16),
    ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
    ("float8e4m3fnuz", ml_dtypes.float8_e4m3fnuz),
    ("float8e5m2", ml_dtypes.float8_e5m2),
    ("float8e5m2fnuz", ml_dtypes.float8_e5m2fnuz),
    ("uint4", ml_dtypes.uint4),
    ("int4", ml_dtypes.int4),
    ("float4e2m1", ml_dtypes.float4_e2m1fn),
    ("float8e8m0", ml_dtypes.float8_e8m0fnu),
    ("uint2", ml_dtypes.uint2),
    ("int2", ml_dtypes.int2),
    ("float6e2m3", ml_dtypes.float6_e2m3fn),
    ("float6e3m2", ml_dtypes.float6_e3m2fn),
)

ONNX_NAMES = {number: name for number, (name, _) in enumerate(_ELEMENTS, 1)}
DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(scalar) for number, (_, scalar) in enumerate(_ELEMENTS, 1)
}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def type_number(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "OSUT":
        return STRING
    number = _NUMBERS.get(dtype if dtype.isnative else dtype.newbyteorder())
    if number is None:
        raise InvalidArgument(f"ONNX has no type for {dtype}")
    return number


class _Memory:
    def __init__(self, address: int, size: int, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, False),
        }


def view_bytes(address: int | None, size: int, owner: object = None) -> Array:
    """An array over memory from elsewhere, which keeps `owner` alive. Making it reads nothing."""
    return np.asarray(_Memory(address, size, owner)) if address and size else np.empty(0, np.uint8)
