"""Tercel under ONNX Runtime's name. The folders beside this file answer programs that ask whether
one of ONNX Runtime's distributions is installed."""

import tercel
from tercel import *  # noqa: F403

__path__ = tercel.__path__  # for onnxruntime.capi, onnxruntime.backend and the like
__version__ = "1.24.0"  # programs compare it, to learn which calls they may make
