"""As much of a framework like PyTorch as DLPack involves, on NVIDIA's driver alone."""

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
import tercel
from numpy.typing import NDArray

Array = NDArray[np.float32]

DEFAULT_STREAM = 1
_NON_BLOCKING, _WITHOUT_TIMING = 1, 2
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def driver(name: str, *arguments: object) -> None:
    if error := getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA error {error}")


def current_device() -> int:
    """As the CUDA runtime tells it, which is 0 for a thread that has no context."""
    device = c_int(0)
    ctypes.CDLL("libcuda.so.1").cuCtxGetDevice(byref(device))
    return device.value


class Gpu:
    """Its memory and streams last until the process ends. Each copy is queued behind `delay_bytes`
    of other copying, so that it is still waiting when Python goes on."""

    def __init__(self, index: int, delay_bytes: int = 0) -> None:
        self.index, self._context, device = index, c_void_p(), c_int()
        driver("cuInit", 0)
        driver("cuDeviceGet", byref(device), index)
        driver("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self._ballast_bytes = 64 << 20
        self._delay_copies = delay_bytes // self._ballast_bytes
        self._ballast = [self.allocate(self._ballast_bytes) for _ in range(2 if delay_bytes else 0)]

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        driver("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            driver("cuCtxPopCurrent_v2", byref(c_void_p()))

    def call(self, name: str, *arguments: object) -> None:
        with self.current():
            driver(name, *arguments)

    def allocate(self, size: int) -> c_void_p:
        address = c_void_p()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address

    def new_stream(self) -> int:
        stream = c_void_p()
        self.call("cuStreamCreate", byref(stream), _NON_BLOCKING)
        return stream.value or 0

    def tensor(self, values: Array, stream: int = DEFAULT_STREAM) -> "Tensor":
        address = self.allocate(values.nbytes)
        self.call("cuMemcpyHtoD_v2", address, c_void_p(values.ctypes.data), c_size_t(values.nbytes))
        self.call("cuCtxSynchronize")
        return Tensor(self, address, values.shape, stream)

    def from_dlpack(self, value: Any, stream: int) -> "Tensor":
        capsule = value.__dlpack__(stream=stream)
        address = c_void_p.from_address(_capsule_pointer(capsule, b"dltensor"))
        return Tensor(self, c_void_p(address.value), value.shape, stream, capsule)

    def queue_copy(self, target: "Tensor", source: "Tensor") -> None:
        """On the target's stream."""
        delays = [(*self._ballast, c_size_t(self._ballast_bytes))] * self._delay_copies
        for copy in [*delays, (target.address, source.address, c_size_t(source.nbytes))]:
            self.call("cuMemcpyDtoDAsync_v2", *copy, c_void_p(target.stream))


@dataclass
class Tensor:
    """Of float32."""

    gpu: Gpu
    address: c_void_p
    shape: tuple[int, ...]
    stream: int
    """Where its pending work is."""
    owner: object = None

    @property
    def nbytes(self) -> int:
        return 4 * int(np.prod(self.shape))

    def read(self) -> Array:
        """Waits for no stream but the default one."""
        values = np.empty(self.shape, np.float32)
        size = c_size_t(self.nbytes)
        self.gpu.call("cuMemcpyDtoH_v2", c_void_p(values.ctypes.data), self.address, size)
        return values

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, self.gpu.index

    def __dlpack__(self, stream: int | None = None) -> Any:
        if current_device() != self.gpu.index:
            raise BufferError(f"cuda:{self.gpu.index} is not the current device")
        event = c_void_p()
        self.gpu.call("cuEventCreate", byref(event), _WITHOUT_TIMING)
        self.gpu.call("cuEventRecord", event, c_void_p(self.stream))
        self.gpu.call("cuStreamWaitEvent", c_void_p(stream or DEFAULT_STREAM), event, 0)
        self.gpu.call("cuEventDestroy_v2", event)
        dtype, address = np.dtype(np.float32), self.address.value or 0
        return tercel.DLPackTensor(dtype, self.shape, address, self.gpu.index, self).__dlpack__()
