"""ONNX Runtime's execution providers as Tercel's devices, and their options as Tercel's."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tercel import _driver
from tercel._errors import DeviceError, InvalidArgument, OutOfMemory
from tercel._model import Model, Source
from tercel._native import LIBRARY_PATH
from tercel._options import Options, merge_options
from tercel._provider_options import translate

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]


class Choice(NamedTuple):
    provider: str
    settings: Mapping[str, Any]
    options: Options | None
    """None if Tercel has no such device."""


def _has_cuda_backend() -> bool:
    """Looks where the library will, since opening the backend would load cuDNN and cuBLASLt."""
    if os.environ.get("TERCEL_CUDA_LIBRARY"):
        return True
    folders = [str(LIBRARY_PATH.parent), *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    names = "libtercel_cuda.so", "libtercel_cuda12.so"
    return any(Path(folder, name).exists() for folder in folders if folder for name in names)


def get_available_providers() -> list[str]:
    """Does not start CUDA, so whether the GPU can take a model shows only when one is loaded."""
    return [CUDA, CPU] if _has_cuda_backend() and _driver.has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def get_all_providers() -> list[str]:
    return [TENSORRT, CUDA, CPU]


def read_providers(
    providers: Sequence[Provider], provider_options: Sequence[Mapping[str, Any]] | None
) -> list[Choice]:
    """Each provider before the CPU's."""
    if isinstance(providers, str):
        providers = [providers]
    if provider_options and len(provider_options) != len(providers):
        raise InvalidArgument("provider_options must have one entry for each provider")
    choices = []
    for index, entry in enumerate(providers):
        name, settings = (entry, {}) if isinstance(entry, str) else entry
        if name == CPU:
            break
        settings = {**(provider_options[index] if provider_options else {}), **settings}
        options = translate(name, settings) if name in (CUDA, TENSORRT) else None
        choices.append(Choice(name, settings, options))
    return choices


def settings_in_use(choices: list[Choice], gpu: int | None) -> dict[str, dict[str, str]]:
    """By provider, as texts."""
    if gpu is None:
        return {CPU: {}}
    same = reversed(_on_device(f"cuda:{gpu}", choices))
    given = {str(name): str(value) for choice in same for name, value in choice.settings.items()}
    return {CUDA: given | {"device_id": str(gpu)}, CPU: {}}


def _on_device(device: str, choices: list[Choice]) -> list[Choice]:
    return [choice for choice in choices if choice.options and choice.options["device"] == device]


def _for_device(device: str, choices: list[Choice]) -> Options:
    """TensorRT's and CUDA's providers share a model in ONNX Runtime, so the options of both count.
    Those of the earlier one win."""
    return merge_options(*(choice.options or {} for choice in _on_device(device, choices)[::-1]))


def load_model(
    source: Source, choices: list[Choice], base: Options, keywords: Options, may_fall_back: bool
) -> Model:
    """On the first provider that can serve it. As in ONNX Runtime, the CPU is the last resort."""
    if named := keywords.get("device"):
        device = "cuda:0" if named in ("auto", "cuda") else named
        return Model(source, merge_options(base, _for_device(device, choices), keywords))
    for name, _, options in choices:
        cause = "Tercel has no such device"
        if options:
            try:
                wanted = _for_device(options["device"], choices)
                return Model(source, merge_options(base, wanted, keywords))
            except (DeviceError, OutOfMemory) as error:
                if not may_fall_back:
                    raise
                cause = str(error)
        warnings.warn(f"{name} is not available, and is passed over: {cause}", stacklevel=4)
    return Model(source, merge_options(base, {"device": "cpu"}, keywords))
