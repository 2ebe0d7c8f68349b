"""The place where programs look for ONNX Runtime's exceptions."""

from tercel.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
