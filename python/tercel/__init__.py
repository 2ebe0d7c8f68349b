"""Tercel, an ONNX inference engine, with ONNX Runtime's session interface.

import tercel

session = tercel.InferenceSession("model.onnx")
outputs = session.run(None, {"images": images})

result = tercel.Detector("yolo11n.onnx")("photo.jpg")
print(result.boxes, result.scores, result.labels)
"""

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
from tercel._model import Memory, ModelMetadata, NodeArg
from tercel._native import library as _library
from tercel._operators import Operator, list_operators
from tercel._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    Options,
    RunOptions,
    SessionOptions,
)
from tercel._providers import get_available_providers, get_device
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
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "LimitExceeded",
    "Memory",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "Options",
    "OutOfMemory",
    "RunOptions",
    "SessionOptions",
    "TercelError",
    "Unsupported",
    "WatchOptions",
    "compare",
    "get_available_providers",
    "get_device",
    "get_tensors",
    "list_operators",
    "save_case",
    "watch",
]
