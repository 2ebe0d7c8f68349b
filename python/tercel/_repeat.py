"""The short way through a run on the CPU that is like the one before it. A small model takes less
time than describing its tensors to the library would."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from tercel import _native as native
from tercel._model import Model
from tercel._native import library
from tercel._types import DTYPES, Array
from tercel._values import copy_out, is_numeric, shape_of

# Up to this, copying a tensor costs less than telling the library where it is.
MOST_COPIED_BYTES = 64 * 1024

_Memory = ctypes.c_char * (1 << 62)


class _Input:
    """A small one is bound to an array of ours."""

    def __init__(self, context: ctypes.c_void_p, name: bytes, tensor: native.Tensor) -> None:
        self._context, self._name, self._tensor = context, name, tensor
        self.dtype, self.shape = DTYPES[tensor.type], shape_of(tensor)
        self._copy: Array | None = None

    def set(self, array: Array) -> Array:
        """Gives what must outlive the run."""
        if self._copy is not None:
            self._copy[...] = array
            return self._copy
        if array.nbytes <= MOST_COPIED_BYTES:
            array = self._copy = np.array(array, order="C")
        elif not (array.flags.c_contiguous and array.flags.aligned):
            array = np.array(array, order="C")
        self._tensor.data = array.ctypes.data
        library.tercel_context_set_input(self._context, self._name, self._tensor)
        return array


class _Output:
    """Keeps a view of the context's memory for as long as the output stays as it is."""

    def __init__(self, context: ctypes.c_void_p, index: int) -> None:
        self._context, self._index = context, index
        self._place: tuple[object, ...] = ()
        self._view: Array = np.empty(0)

    def take(self) -> Any:
        tensor = library.tercel_context_output(self._context, self._index)[0]
        place = number, address, shape = tensor.type, tensor.data, tensor.shape[: tensor.rank]
        if place != self._place:
            if not address or not is_numeric(number):
                return copy_out(tensor)
            memory = memoryview(_Memory.from_address(address))
            self._view = np.ndarray(shape, DTYPES[number], memory)
            self._place = place
        return self._view.copy()


class Repeat:
    """Is valid until anything else sets the context's inputs."""

    def __init__(self, model: Model, context: ctypes.c_void_p, inputs: list[native.Tensor]) -> None:
        self._context = context
        self._inputs = [
            (name, _Input(context, model.inputs[index].name, tensor))
            for (name, index), tensor in zip(model.input_indices.items(), inputs, strict=True)
        ]
        self._outputs = [_Output(context, index) for index in range(len(model.outputs))]

    def run(self, feed: Mapping[str, Any], wanted: list[int]) -> list[Any] | None:
        """None unless every input is an array of the earlier type and shape."""
        kept = []
        for name, port in self._inputs:
            value = feed.get(name)
            if (
                type(value) is not np.ndarray
                or value.dtype != port.dtype
                or value.shape != port.shape
            ):
                return None
            kept.append(port.set(value))
        library.tercel_context_run(self._context)
        outputs = self._outputs
        return [outputs[index].take() for index in wanted]
