"""The options of ONNX Runtime's CUDA and TensorRT providers. It takes each as its str()."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

from tercel._errors import InvalidArgument
from tercel._options import Options

_BOOLS = {"0": False, "false": False, "1": True, "true": True}
_MEMORY_LIMITS = ("gpu_mem_limit", "gpu_device_mem_limit")

# These steer ONNX Runtime's own allocators, kernels and caches, and what TensorRT builds.
_WITHOUT_EFFECT = (
    "arena_extend_strategy",
    "cudnn_conv",
    "do_copy_in_default_stream",
    "enable_cudnn",
    "enable_skip_layer_norm_strict_mode",
    "external_data_loader_",
    "fuse_conv_bias",
    "gpu_external_",
    "prefer_nhwc",
    "sdpa_kernel",
    "trt_",
    "tunable_op_",
    "use_ep_level_unified_stream",
)


class _Reader:
    """Takes the options out one by one, so that those which nothing has read remain."""

    def __init__(self, provider: str, settings: Mapping[str, Any]) -> None:
        self._provider = provider
        self.unread = {str(name): str(value).strip() for name, value in settings.items()}

    def flag(self, name: str, default: bool) -> bool:
        text = self.unread.pop(name, str(default))
        if text.lower() not in _BOOLS:
            raise self._refusal(name, "0, 1, True or False", text)
        return _BOOLS[text.lower()]

    def number(self, name: str) -> int:
        text = self.unread.pop(name, "0")
        try:
            value = int(text, 16 if text.lower().startswith("0x") else 10)
        except ValueError:
            value = -1
        if not 0 <= value < 2**64:
            raise self._refusal(name, "a whole number that is not negative", text)
        return value

    def gpu(self) -> int:
        """Programs that serve several providers also spell it as OpenVINO and PyTorch do."""
        text = self.unread.get("device_id", "0")
        if spelled := re.fullmatch(r"(?:gpu|cuda|none)(?:[.:](\d+))?", text, re.IGNORECASE):
            self.unread["device_id"] = spelled[1] or "0"
        return self.number("device_id")

    def _refusal(self, name: str, expected: str, text: str) -> InvalidArgument:
        return InvalidArgument(f"{self._provider}: {name} must be {expected}, not {text!r}")


def _precision(read: _Reader) -> Options:
    use_tf32, half = read.flag("use_tf32", True), read.flag("trt_fp16_enable", False)
    if half:
        return {"precision": "fp16"}
    return {} if use_tf32 else {"precision": "fp32"}


def _stream(read: _Reader) -> Options:
    """As in ONNX Runtime, the address alone decides."""
    read.flag("has_user_compute_stream", False)
    stream = read.number("user_compute_stream")
    return {"stream": stream} if stream else {}


def _memory(read: _Reader) -> Options:
    """ONNX Runtime's default, for no limit, is 2**64 - 1."""
    limits = [limit for limit in map(read.number, _MEMORY_LIMITS) if 0 < limit < 2**63]
    return {"limits": {"device_bytes": min(limits)}} if limits else {}


def _graphs(read: _Reader) -> Options:
    wanted = [read.flag(name, True) for name in ("enable_cuda_graph", "trt_cuda_graph_enable")]
    return {} if all(wanted) else {"disable": "cuda-graphs"}


def _remarks(read: _Reader) -> list[str]:
    remarks = []
    if read.flag("trt_bf16_enable", False):
        remarks.append("trt_bf16_enable has no effect, as Tercel does not compute in bfloat16")
    if read.flag("trt_int8_enable", False) and read.unread.get("trt_int8_calibration_table_name"):
        remarks.append("the calibration table is not read; tercel.quantization makes int8 models")
    unknown = [name for name in read.unread if not name.startswith(_WITHOUT_EFFECT)]
    return remarks + [f"there is no option {name!r}" for name in unknown]


def translate(provider: str, settings: Mapping[str, Any]) -> Options:
    read = _Reader(provider, settings)
    options = Options(device=f"cuda:{read.gpu()}")
    for part in (_precision, _stream, _memory, _graphs):
        options |= part(read)
    for remark in _remarks(read):
        warnings.warn(f"{provider}: {remark}", stacklevel=5)
    return options
