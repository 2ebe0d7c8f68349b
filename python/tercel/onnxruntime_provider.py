"""Tercel as a plugin execution provider for ONNX Runtime 1.24 and later.

onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
session = onnxruntime.InferenceSession("model.onnx", providers=[get_ep_name()])
"""

from tercel._native import LIBRARY_PATH
from tercel._runtime_functions import preload_dlls


def get_ep_name() -> str:
    return "TercelExecutionProvider"


def get_ep_names() -> list[str]:
    return [get_ep_name()]


def get_library_path() -> str:
    """Also loads NVIDIA's libraries from this environment, where the provider could not look."""
    preload_dlls()
    return str(LIBRARY_PATH.with_name("libtercel_onnxruntime.so"))
