"""NVIDIA's driver, for the few things that the package asks of it directly."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p

from tercel._errors import DeviceError

LEGACY_STREAM = 1


@functools.cache
def _driver() -> ctypes.CDLL | None:
    """Loading it does not start it. The toolkit's stub has no version."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = getattr(driver, "cuDriverGetVersion", None)
    return None if version and version(byref(c_int())) else driver


def cuda_version() -> int | None:
    """The latest major release of CUDA that the driver supports."""
    ask, version = getattr(_driver(), "cuDriverGetVersion", None), c_int()
    return version.value // 1000 if ask and ask(byref(version)) == 0 else None


def may_have_gpu() -> bool:
    """Whether there is a driver, and the environment does not hide every card from it."""
    first_visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    return first_visible.startswith((*"0123456789", "GPU-", "MIG-")) and _driver() is not None


def has_gpu() -> bool:
    """Does not start CUDA, which a forked child could then not use. The cards are counted by the
    driver's management library, where there is one."""
    if not may_have_gpu():
        return False
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return True
    count = c_uint()
    if nvml.nvmlInit_v2() == 0:
        nvml.nvmlDeviceGetCount_v2(byref(count))
        nvml.nvmlShutdown()
    return count.value > 0


def _call(name: str, *arguments: object) -> None:
    if error := getattr(_driver(), name)(*arguments):
        raise DeviceError(f"the NVIDIA driver failed in {name} (CUDA error {error})")


@functools.cache
def _primary_context(gpu: int) -> c_void_p:
    """It is never released, as the CUDA runtime also keeps it until the process ends."""
    device, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(device), gpu)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextlib.contextmanager
def current_device(gpu: int) -> Iterator[None]:
    """Afterwards the thread has the context that it had before, or none."""
    _call("cuCtxPushCurrent_v2", _primary_context(gpu))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def is_capturing(gpu: int, stream: int) -> bool:
    status = c_int()
    with current_device(gpu):
        _call("cuStreamIsCapturing", c_void_p(stream), byref(status))
    return status.value != 0


def queue_copy(gpu: int, stream: int, target: int, source: int, size: int) -> None:
    arguments = c_void_p(target), c_void_p(source), c_size_t(size), c_void_p(stream)
    with current_device(gpu):
        _call("cuMemcpyDtoDAsync_v2", *arguments)


def wait_for_gpu(gpu: int) -> None:
    with current_device(gpu):
        _call("cuCtxSynchronize")


def wait_for_default_stream(gpu: int) -> None:
    with current_device(gpu):
        _call("cuStreamSynchronize", c_void_p(LEGACY_STREAM))
