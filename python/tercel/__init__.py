"""Tercel, an ONNX inference engine, with ONNX Runtime's session interface.

import tercel

session = tercel.InferenceSession("model.onnx")
outputs = session.run(None, {"images": images})

result = tercel.Detector("yolo11n.onnx")("photo.jpg")
print(result.boxes, result.scores, result.labels)
"""

from tercel import capi
from tercel._compare import Comparison, DetectionMatch, Difference, Distance, compare
from tercel._detections import Detections
from tercel._detector import Detector
from tercel._dlpack import DLPackTensor
from tercel._errors import (
    AccuracyLost,
    Cancelled,
    DeviceError,
    FileError,
    InvalidArgument,
    InvalidModel,
    LimitExceeded,
    OutOfMemory,
    TercelError,
    Unsupported,
)
from tercel._io_binding import IOBinding
from tercel._model import Memory, ModelMetadata, NodeArg
from tercel._native import library as _library
from tercel._operators import Operator, list_operators
from tercel._options import Options
from tercel._ort_value import OrtValue
from tercel._providers import get_all_providers, get_available_providers, get_device
from tercel._runtime_functions import (
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from tercel._runtime_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from tercel._session import InferenceSession
from tercel._watch import WatchOptions, get_tensors, save_case, watch

__version__: str = _library.tercel_version().decode()

__all__ = [
    "AccuracyLost",
    "Cancelled",
    "Comparison",
    "DLPackTensor",
    "DetectionMatch",
    "Detections",
    "Detector",
    "DeviceError",
    "Difference",
    "Distance",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "LimitExceeded",
    "Memory",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "Options",
    "OrtValue",
    "OutOfMemory",
    "RunOptions",
    "SessionOptions",
    "TercelError",
    "Unsupported",
    "WatchOptions",
    "capi",
    "compare",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_tensors",
    "list_operators",
    "preload_dlls",
    "save_case",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "watch",
]
