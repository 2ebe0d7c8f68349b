"""GPU memory for the outputs of run_dlpack and for crops, which is used again once nothing can be
reading it."""

import ctypes
from collections import defaultdict, deque

from tercel import _driver
from tercel._dlpack import DLPackTensor
from tercel._lifetime import Watcher, when_gone
from tercel._memory import Buffer
from tercel._native import Tensor, library
from tercel._types import DTYPES
from tercel._values import numeric_bytes, shape_of

_SPARES_FOR_EACH_OUTPUT = 4
_NO_OUTPUT = -1
_LEAST_BYTES, _SMALL_BYTES = 512, 64 * 1024


class _Buffer(Buffer):
    def __init__(self, model: ctypes.c_void_p, size: int) -> None:
        # A small output is often a list of detections, which the next run may lengthen.
        super().__init__(model, max(2 * size, _LEAST_BYTES) if size < _SMALL_BYTES else size)
        self.consumer_streams: set[int] = set()

    def fits(self, size: int) -> bool:
        return size <= self.size <= max(4 * size, _SMALL_BYTES)


class _Lease:
    """Adds a buffer to the spares when the last tensor in it is gone."""

    def __init__(self, buffer: _Buffer, spares: deque[Watcher]) -> None:
        self._watcher = when_gone(self, spares.append, buffer)


class DeviceOutputs:
    """Belongs to one context."""

    def __init__(self, model: ctypes.c_void_p, gpu: int, stream: int) -> None:
        self._model, self._gpu, self._stream = model, gpu, stream
        self._spares: defaultdict[int, deque[Watcher]] = defaultdict(
            lambda: deque(maxlen=_SPARES_FOR_EACH_OUTPUT)
        )

    def keep(self, context: ctypes.c_void_p, index: int, output: Tensor) -> DLPackTensor:
        """Queues a copy of the context's output."""
        buffer, kept = self._reserve(index, output)
        library.tercel_context_copy_output(context, index, buffer.handle)
        return kept

    def copy(self, tensor: Tensor) -> DLPackTensor:
        """Queues a copy of a tensor that is not one of the context's outputs."""
        _, kept = self._reserve(_NO_OUTPUT, tensor)
        if kept.nbytes:
            _driver.queue_copy(self._gpu, self._stream, kept.address, tensor.data, kept.nbytes)
        return kept

    def _reserve(self, index: int, output: Tensor) -> tuple[_Buffer, DLPackTensor]:
        size, spares = numeric_bytes(output), self._spares[index]
        buffer = self._reclaim(spares, size) or _Buffer(self._model, size)
        return buffer, DLPackTensor(
            dtype=DTYPES[output.type],
            shape=shape_of(output),
            address=buffer.address,
            gpu=self._gpu,
            owner=_Lease(buffer, spares),
            consumer_streams=buffer.consumer_streams,
        )

    def _reclaim(self, spares: deque[Watcher], size: int) -> _Buffer | None:
        """A consumer drops a tensor while its work on it is still queued. Work on our own stream
        comes before ours anyway, and the default stream can be waited for. Any other stream may
        have been destroyed since, so the buffer is freed, which waits for the whole GPU."""
        while spares:
            buffer: _Buffer = spares.popleft()._as_parameter_
            others = buffer.consumer_streams - {self._stream}
            if buffer.fits(size) and others <= {_driver.LEGACY_STREAM}:
                if others:
                    _driver.wait_for_default_stream(self._gpu)
                buffer.consumer_streams.clear()
                return buffer
        return None
