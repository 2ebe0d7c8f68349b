"""Memory that belongs to no session, on the host or a GPU, and copies between any two places."""

import ctypes
import functools
from typing import NamedTuple

import numpy as np

from tercel._context_pool import ContextPool, Pooled
from tercel._lifetime import free_with
from tercel._model import Model
from tercel._native import DEVICE, HOST, library


class Place(NamedTuple):
    address: int
    gpu: int | None
    owner: object = None


@functools.cache
def _model_on(gpu: int) -> Model:
    return Model(None, {"device": f"cuda:{gpu}", "threads": 1, "disable": "tuning"})


class Buffer:
    """Memory on a model's GPU."""

    def __init__(self, model: ctypes.c_void_p, size: int) -> None:
        self.size, self.handle = size, ctypes.c_void_p()
        free_with(self, library.tercel_buffer_free, self.handle)
        library.tercel_buffer_create(model, size, self.handle)
        self.address: int = library.tercel_buffer_data(self.handle)


class _Copier(Pooled):
    def __init__(self, gpu: int) -> None:
        self._handle = ctypes.c_void_p()
        free_with(self, library.tercel_context_free, self._handle)
        library.tercel_context_create(_model_on(gpu).handle, None, self._handle)

    def copy(self, target: Place, source: Place, size: int) -> None:
        to, of = (HOST if place.gpu is None else DEVICE for place in (target, source))
        library.tercel_context_copy(self._handle, target.address, to, source.address, of, size)


@functools.cache
def _copiers(gpu: int) -> ContextPool[_Copier]:
    return ContextPool(functools.partial(_Copier, gpu))


def allocate(gpu: int | None, size: int) -> Place:
    if gpu is None:
        array = np.empty(size, np.uint8)
        return Place(array.ctypes.data, None, array)
    buffer = Buffer(_model_on(gpu).handle, max(size, 1))
    return Place(buffer.address, gpu, buffer)


def copy(target: Place, source: Place, size: int) -> None:
    """Follows the work on the default stream, and is complete when it returns."""
    gpus = {place.gpu for place in (target, source) if place.gpu is not None}
    if len(gpus) == 2:
        copy(between := allocate(None, size), source, size)
        copy(target, between, size)
    elif gpus:
        _copiers(gpus.pop()).call(_Copier.copy, target, source, size)
    else:
        ctypes.memmove(target.address, source.address, size)
