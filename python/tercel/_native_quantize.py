"""quantize.h, declared for ctypes."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
)
from typing import Any

from tercel._native import HANDLE, LIBRARY_PATH, NEW_HANDLE, STATUS, Options, Sized, open_library

METHODS = ("auto", "percentile", "entropy", "minmax", "mse")
LAYER_TEXTS = ("name", "op", "input", "skipped")
LAYER_NUMBERS = ("minimum", "maximum", "limit", "input_error", "weight_error", "change")

Test = CFUNCTYPE(c_int, c_void_p, HANDLE, POINTER(c_bool))
Progress = CFUNCTYPE(c_int, c_void_p, c_char_p, c_size_t, c_size_t)


class QuantizeOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("method", c_int),
        ("percentile", c_double),
        ("excluded_nodes", POINTER(c_char_p)),
        ("excluded_count", c_size_t),
        ("max_change", c_double),
        ("test", Test),
        ("progress", Progress),
        ("user", c_void_p),
    )


class LayerReport(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in LAYER_TEXTS),
        *((name, c_double) for name in LAYER_NUMBERS),
    )


class Change(ctypes.Structure):
    _fields_ = (
        ("percent", c_double),
        ("allowed", c_double),
        ("of_detections", c_bool),
        ("samples", c_size_t),
        ("held_out", c_size_t),
    )


class QuantizeReport(ctypes.Structure):
    _fields_ = (
        ("opset_before", c_int64),
        ("opset", c_int64),
        ("layer_count", c_size_t),
        ("layers", POINTER(POINTER(LayerReport))),
        ("change", POINTER(Change)),
        ("method", c_int),
        ("int8_share", c_double),
        ("float_ms", c_double),
        ("int8_ms", c_double),
        ("precision", c_int),
    )


FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "quantizer_create": (STATUS, HANDLE, POINTER(Options), POINTER(QuantizeOptions), NEW_HANDLE),
    "quantizer_model": (HANDLE, HANDLE),
    "quantizer_finish": (STATUS, HANDLE, POINTER(POINTER(QuantizeReport))),
    "quantizer_free": (None, HANDLE),
}

quantizing = open_library(LIBRARY_PATH, FUNCTIONS)
