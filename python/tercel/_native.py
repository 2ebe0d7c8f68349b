"""The part of the C API that the package uses, declared for ctypes, which releases the GIL
around every call. A test holds these declarations to the headers.

cffi would be no shorter: it cannot read the real headers without a compiler, so it needs a stripped
copy of them. DLPack capsules need ctypes in any case."""

import ctypes
import os
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
    py_object,
)
from pathlib import Path
from typing import Any

from tercel._errors import BY_STATUS, TercelError
from tercel._log import LogFunction, log_notes, notes

UNDEFINED, STRING, SEQUENCE, MAP = 0, 8, 256, 257
HOST, DEVICE = 0, 1
PRECISIONS = (None, "fp32", "tf32", "fp16", "fast")


class Sized(ctypes.Structure):
    """A struct that the caller fills, and that starts with its own size."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


class String(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class Tensor(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("type", c_int),
        ("memory", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    )


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("element_type", c_int),
        ("has_shape", c_bool),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("dim_names", POINTER(c_char_p)),
        ("optional", c_bool),
        ("producer", c_char_p),
        ("producer_output", c_size_t),
        ("producer_name", c_char_p),
        ("key_type", c_int),
    )


class CancelFlag(ctypes.Structure):
    _fields_ = (("raised", c_int),)


class Limits(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("nesting", c_size_t),
        ("nodes", c_size_t),
        ("tensor_bytes", c_size_t),
        ("folded_bytes", c_size_t),
        ("loop_trips", c_size_t),
        ("rank", c_size_t),
        ("image_pixels", c_size_t),
        ("host_bytes", c_size_t),
        ("device_bytes", c_size_t),
    )


class Options(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_char_p),
        ("precision", c_int),
        ("strict_device", c_bool),
        ("threads", c_size_t),
        ("instruction_set", c_char_p),
        ("plan_cache_size", c_size_t),
        ("disable", c_char_p),
        ("tuning_cache", c_char_p),
        ("tune", c_bool),
        ("score_threshold", POINTER(c_float)),
        ("iou_threshold", POINTER(c_float)),
        ("nms_max_candidates", c_size_t),
        ("limits", POINTER(Limits)),
        ("allocator", c_void_p),
        ("log", LogFunction),
        ("log_user", py_object),
        ("float32_nodes", POINTER(c_char_p)),
        ("float32_node_count", c_size_t),
        ("registry", c_void_p),
        ("map_external_data", c_bool),
        ("cancel", POINTER(CancelFlag)),
        ("fed_defaults", POINTER(c_char_p)),
        ("fed_default_count", c_size_t),
        ("infer_outputs", c_bool),
    )


class ModelInfo(ctypes.Structure):
    _fields_ = (
        ("producer_name", c_char_p),
        ("domain", c_char_p),
        ("description", c_char_p),
        ("graph_name", c_char_p),
        ("graph_description", c_char_p),
        ("version", c_int64),
    )


class DeviceInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("description", c_char_p))


class ContextOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("stream", c_void_p),
        ("time_limit_ms", c_double),
        ("profile", c_bool),
    )


class GraphInfo(ctypes.Structure):
    _fields_ = (
        ("producer", c_char_p),
        ("ir_version", c_int64),
        ("opset", c_int64),
        ("node_count", c_size_t),
        ("weight_bytes", c_size_t),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("operator_count", c_size_t),
        ("inputs", POINTER(POINTER(Port))),
    )


class Patterns(ctypes.Structure):
    _fields_ = (("items", POINTER(c_char_p)), ("count", c_size_t))


class Origin(ctypes.Structure):
    _fields_ = (("name", c_char_p),)


TensorFunction = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(Origin), POINTER(Tensor))
LookupFunction = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(POINTER(Tensor)))
ProgressFunction = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_size_t)


class Watch(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("show", TensorFunction),
        ("user", c_void_p),
        ("tensors", Patterns),
        ("operators", Patterns),
        ("nodes", Patterns),
        ("excluded_nodes", Patterns),
        ("weights", c_bool),
        ("dequantize", c_bool),
    )


class CompareSpec(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("options", POINTER(Options)),
        ("reference", POINTER(Options)),
        ("saved", LookupFunction),
        ("input_names", POINTER(c_char_p)),
        ("inputs", POINTER(POINTER(Tensor))),
        ("input_count", c_size_t),
        ("atol", POINTER(c_double)),
        ("rtol", POINTER(c_double)),
        ("output_rtol", POINTER(c_double)),
        ("iou", POINTER(c_double)),
        ("min_score", POINTER(c_double)),
        ("bisect", c_bool),
        ("case_folder", c_char_p),
        ("time_limit_ms", c_double),
        ("progress", ProgressFunction),
        ("user", c_void_p),
    )


class Distance(ctypes.Structure):
    _fields_ = (("absolute", c_double), ("relative", c_double), ("cosine", c_double))


class Difference(ctypes.Structure):
    _fields_ = (
        ("tensor", c_char_p),
        ("node", c_char_p),
        ("op", c_char_p),
        ("form", c_char_p),
        ("reference_form", c_char_p),
        ("total", Distance),
        ("own", Distance),
        ("span", c_size_t),
        ("nans", c_size_t),
        ("infinities", c_size_t),
        ("wrong", c_bool),
    )


class DetectionMatch(ctypes.Structure):
    _fields_ = (
        ("matched", c_size_t),
        ("missing", c_size_t),
        ("extra", c_size_t),
        ("least_iou", c_double),
    )


class Comparison(ctypes.Structure):
    _fields_ = (
        ("agree", c_bool),
        ("finding_count", c_size_t),
        ("findings", POINTER(c_char_p)),
        ("subject", c_char_p),
        ("reference", c_char_p),
        ("simulated", c_bool),
        ("tensor_count", c_size_t),
        ("tensors", POINTER(POINTER(Difference))),
        ("culprit", POINTER(Difference)),
        ("first_nan", POINTER(Difference)),
        ("first_overflow", POINTER(Difference)),
        ("output_count", c_size_t),
        ("outputs", POINTER(POINTER(Difference))),
        ("detections", POINTER(DetectionMatch)),
        ("optimization", c_char_p),
    )


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 survive a trip through `decode` and `encode`."""
    return text.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _raise_on_failure(status: int) -> None:
    message = library.tercel_last_error().decode(errors="replace") if status else ""
    if notes:
        log_notes()
    if status:
        raise BY_STATUS.get(status, TercelError)(message)


STATUS, HANDLE, NEW_HANDLE = _raise_on_failure, c_void_p, POINTER(c_void_p)

# Each function's result, then its arguments.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "last_error": (c_char_p,),
    "cancel_flag_set": (None, POINTER(CancelFlag), c_bool),
    "model_load": (STATUS, c_char_p, POINTER(Options), NEW_HANDLE),
    "model_load_memory": (STATUS, c_char_p, c_size_t, POINTER(Options), NEW_HANDLE),
    "model_from_graph": (STATUS, HANDLE, POINTER(Options), NEW_HANDLE),
    "model_watch": (STATUS, HANDLE, POINTER(Options), POINTER(Watch), NEW_HANDLE),
    "model_create_empty": (STATUS, POINTER(Options), NEW_HANDLE),
    "model_free": (None, HANDLE),
    "model_input": (POINTER(Port), HANDLE, c_size_t),
    "model_output": (POINTER(Port), HANDLE, c_size_t),
    "model_default": (POINTER(Port), HANDLE, c_size_t),
    "model_describe": (POINTER(ModelInfo), HANDLE),
    "model_metadata": (c_char_p, HANDLE, c_char_p),
    "model_metadata_key": (c_char_p, HANDLE, c_size_t),
    "model_device": (POINTER(DeviceInfo), HANDLE),
    "model_memory": (c_size_t, HANDLE, c_int),
    "model_peak_memory": (c_size_t, HANDLE, c_int),
    "context_create": (STATUS, HANDLE, POINTER(ContextOptions), NEW_HANDLE),
    "context_free": (None, HANDLE),
    "context_stream": (c_void_p, HANDLE),
    "context_set_input": (STATUS, HANDLE, c_char_p, POINTER(Tensor)),
    "context_bind_output": (STATUS, HANDLE, c_char_p, c_int, c_void_p, c_size_t),
    "context_offer_output": (STATUS, HANDLE, c_char_p, c_int, c_void_p, c_size_t),
    "context_set_cancel_flag": (None, HANDLE, POINTER(CancelFlag)),
    "context_prepare": (STATUS, HANDLE),
    "context_keep_plans": (STATUS, HANDLE),
    "context_run": (STATUS, HANDLE),
    "context_wait": (STATUS, HANDLE),
    "context_graph_status": (STATUS, HANDLE),
    "context_output": (POINTER(Tensor), HANDLE, c_size_t),
    "context_copy_output": (STATUS, HANDLE, c_size_t, HANDLE),
    "context_copy": (STATUS, HANDLE, c_void_p, c_int, c_void_p, c_int, c_size_t),
    "buffer_create": (STATUS, HANDLE, c_size_t, NEW_HANDLE),
    "buffer_free": (None, HANDLE),
    "buffer_data": (c_void_p, HANDLE),
    "graph_load": (STATUS, c_char_p, POINTER(Options), NEW_HANDLE),
    "graph_save": (STATUS, HANDLE, c_char_p),
    "graph_free": (None, HANDLE),
    "graph_describe": (STATUS, HANDLE, POINTER(POINTER(GraphInfo))),
    "registry_create": (STATUS, c_void_p, NEW_HANDLE),
    "registry_load": (STATUS, HANDLE, c_char_p),
    "registry_free": (None, HANDLE),
    "case_save": (STATUS, c_char_p, HANDLE, HANDLE),
    "case_add": (STATUS, c_char_p, HANDLE),
    "compare": (STATUS, HANDLE, POINTER(CompareSpec), POINTER(POINTER(Comparison))),
    "comparison_save": (STATUS, POINTER(Comparison), c_char_p, c_char_p),
    "comparison_free": (None, POINTER(Comparison)),
    "operator_name": (c_char_p, c_size_t),
    "operator_first_opset": (c_int64, c_size_t),
    "operator_support": (c_int, c_size_t, HANDLE),
}


def _find_library() -> Path:
    """The one that TERCEL_LIBRARY names, else the wheel's, else that of the source checkout."""
    if chosen := os.environ.get("TERCEL_LIBRARY"):
        return Path(chosen).resolve()
    package = Path(__file__).resolve().parent
    for folder in (package / "native", package.parent.parent / "build"):
        if (folder / "libtercel.so.0").exists():
            return folder / "libtercel.so.0"
    raise ImportError("libtercel is not built: run make, or name it in TERCEL_LIBRARY")


def open_library(path: Path, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    try:
        opened = ctypes.CDLL(str(path))
        for name, (result, *arguments) in functions.items():
            function = getattr(opened, f"tercel_{name}")
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise ImportError(f"cannot load {path}: {error}") from error
    return opened


LIBRARY_PATH = _find_library()
library = open_library(LIBRARY_PATH, FUNCTIONS)
