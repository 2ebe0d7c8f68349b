"""One tercel_context: binding inputs and outputs, running, and handing out the results."""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from tercel import _driver
from tercel import _native as native
from tercel._context_pool import Pooled
from tercel._device_outputs import DeviceOutputs
from tercel._dlpack import DLPackTensor
from tercel._errors import InvalidArgument
from tercel._graph import FilePath, Graph
from tercel._lifetime import free_with
from tercel._model import Model
from tercel._native import library
from tercel._options import c_string
from tercel._repeat import MOST_COPIED_BYTES, Repeat
from tercel._runtime_options import RunOptions
from tercel._types import DTYPES, Array, type_number
from tercel._values import Lender, ShapeOnly, copy_out, is_numeric, numeric_bytes, shape_of

_REMEMBERED_SHAPES = 64

InputShapes = tuple[tuple[int, ...], ...]


class Context(Pooled):
    """Belongs to one thread at a time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._handle = ctypes.c_void_p()
        free_with(self, library.tercel_context_free, self._handle)
        library.tercel_context_create(model.handle, model.context_options, self._handle)
        self._stream: int = library.tercel_context_stream(self._handle) or 0
        self._device_outputs = (
            None if model.gpu is None else DeviceOutputs(model.handle, model.gpu, self._stream)
        )
        # The bytes that each output last took, by the shapes of the inputs; 0 if that varies.
        self._output_bytes: dict[InputShapes, list[int]] = {}
        self._repeat: Repeat | None = None

    def run(
        self,
        feed: Mapping[str, Any],
        wanted: list[int],
        targets: Mapping[int, Any],
        options: RunOptions | None,
    ) -> list[Any]:
        """Outputs with a target are written into it, and the others are returned as new values."""
        if self._repeat and not targets and options is None:
            results = self._repeat.run(feed, wanted)
            if results is not None:
                return results
        lender = Lender(self._model.gpu, self._stream)
        inputs = self._set_inputs(feed, lender)
        shapes = tuple(map(shape_of, inputs))
        places = {index: self._borrow(index, target, lender) for index, target in targets.items()}
        buffers = self._make_buffers(shapes, wanted, targets)
        outputs = self._execute(places, buffers, options)
        if self._model.gpu is not None and self._model.context_options.stream:
            self._complete(self._model.gpu)
        if shapes in self._output_bytes and self._suits_repeat(inputs, outputs):
            self._repeat = Repeat(self._model, self._handle, inputs)
        self._remember(shapes, outputs)
        for index, place in places.items():
            self._check_target(index, place, outputs[index])
        return [
            targets[index] if index in targets else _take(outputs[index], buffers.get(index))
            for index in wanted
        ]

    def run_keeping(
        self,
        feed: Mapping[str, Any],
        wanted: list[int],
        targets: Mapping[int, Any],
        kept: list[int],
        options: RunOptions | None,
    ) -> list[Any]:
        """The same, but each numeric output in `kept` stays on the model's device."""
        if self._device_outputs is None or not kept:
            values = zip(wanted, self.run(feed, wanted, targets, options), strict=True)
            return [_as_shared(value) if index in kept else value for index, value in values]
        lender = Lender(self._model.gpu, self._stream)
        self._set_inputs(feed, lender)
        places = {index: self._borrow(index, target, lender) for index, target in targets.items()}
        outputs = self._execute(places, dict.fromkeys(kept), options)
        try:
            for index, place in places.items():
                self._check_target(index, place, outputs[index])
            placed = dict(targets) | {
                index: self._device_outputs.keep(self._handle, index, outputs[index])
                for index in kept
                if is_numeric(outputs[index].type)
            }
            return [placed[i] if i in placed else copy_out(outputs[i]) for i in wanted]
        finally:
            library.tercel_context_wait(self._handle)

    def prepare(self, feed: Mapping[str, Any]) -> None:
        """Plans and packs for these inputs, as the first run otherwise does."""
        lender = Lender(self._model.gpu, self._stream)
        self._set_inputs(feed, lender)
        library.tercel_context_prepare(self._handle)

    def warm_up(self, feeds: list[dict[str, Any]]) -> None:
        """A feed with all of its data is run, and any other is planned."""
        for feed in feeds:
            if any(isinstance(value, ShapeOnly) for value in feed.values()):
                self.prepare(feed)
            else:
                self.run(feed, [], {}, None)
            library.tercel_context_keep_plans(self._handle)

    def save_case(self, feed: Mapping[str, Any], folder: FilePath, graph: Graph | None) -> None:
        """Runs, and starts a case with the graph, or else adds to one."""
        lender = Lender(None, None)
        self._set_inputs(feed, lender)
        library.tercel_context_run(self._handle)
        if graph:
            library.tercel_case_save(c_string(folder), graph.handle, self._handle)
        else:
            library.tercel_case_add(c_string(folder), self._handle)

    def check_graph_launches(self) -> None:
        """Any thread may call this."""
        library.tercel_context_graph_status(self._handle)

    def _complete(self, gpu: int) -> None:
        """On a caller's stream, the library returns once the work is queued, or captured."""
        if _driver.is_capturing(gpu, self._stream):
            self.in_callers_graph = True
        else:
            library.tercel_context_wait(self._handle)

    def _set_inputs(self, feed: Mapping[str, Any], lender: Lender) -> list[native.Tensor]:
        """Sets every input, since what the last run was given may be gone."""
        self._repeat = None
        tensors = []
        for name, index in self._model.input_indices.items():
            port = self._model.inputs[index]
            tensors.append(lend_input(lender, name, feed.get(name), port))
            library.tercel_context_set_input(self._handle, port.name, tensors[-1])
        return tensors

    def _suits_repeat(self, inputs: list[native.Tensor], outputs: list[native.Tensor]) -> bool:
        return (
            self._model.gpu is None
            and all(is_numeric(tensor.type) for tensor in inputs)
            and all(numeric_bytes(tensor) <= MOST_COPIED_BYTES for tensor in outputs)
        )

    def _borrow(self, index: int, target: Any, lender: Lender) -> DLPackTensor:
        try:
            if isinstance(target, np.ndarray):
                usable = target.flags.carray and target.dtype.isnative
                place = DLPackTensor.of_array(target) if usable else None
            else:
                place = lender.borrow(target) if hasattr(target, "__dlpack__") else None
            if place is None or place.read_only or not is_numeric(type_number(place.dtype)):
                raise InvalidArgument("its target must be a writable, contiguous numeric tensor")
        except InvalidArgument as error:
            raise InvalidArgument(f"output '{self._model.output_names[index]}': {error}") from None
        return place

    def _check_target(self, index: int, place: DLPackTensor, output: native.Tensor) -> None:
        dtype, shape = DTYPES.get(output.type), shape_of(output)
        if (dtype, shape) != (place.dtype, place.shape):
            raise InvalidArgument(
                f"output '{self._model.output_names[index]}' is {dtype}{list(shape)}, "
                f"but its target is {place.dtype}{list(place.shape)}"
            )

    def _make_buffers(
        self, shapes: InputShapes, wanted: list[int], targets: Mapping[int, Any]
    ) -> dict[int, Array]:
        """New memory for the large outputs whose size is known from earlier runs."""
        sizes = self._output_bytes.get(shapes)
        if not sizes:
            return {}
        large = [index for index in wanted if sizes[index] > MOST_COPIED_BYTES]
        return {index: np.empty(sizes[index], np.uint8) for index in large if index not in targets}

    def _remember(self, shapes: InputShapes, outputs: list[native.Tensor]) -> None:
        sizes = [numeric_bytes(output) for output in outputs]
        earlier = self._output_bytes.pop(shapes, sizes)
        if len(self._output_bytes) == _REMEMBERED_SHAPES:
            del self._output_bytes[next(iter(self._output_bytes))]
        self._output_bytes[shapes] = [
            size if size == before else 0 for size, before in zip(sizes, earlier, strict=True)
        ]

    def _execute(
        self,
        places: Mapping[int, DLPackTensor],
        offers: Mapping[int, Array | None],
        options: RunOptions | None,
    ) -> list[native.Tensor]:
        """An output must go to its place, and goes to its offer if it fits. An offer of None
        leaves it in the context's memory on the GPU."""
        try:
            for index, place in places.items():
                memory = native.HOST if place.gpu is None else native.DEVICE
                self._bind(index, memory, place.address, place.nbytes)
            for index, buffer in offers.items():
                self._offer(index, buffer)
            if options:
                library.tercel_context_set_cancel_flag(self._handle, options._flag)
            library.tercel_context_run(self._handle)
            indices = range(len(self._model.outputs))
            return [library.tercel_context_output(self._handle, i).contents for i in indices]
        finally:
            if options:
                library.tercel_context_set_cancel_flag(self._handle, None)
            for index in (*places, *offers):
                self._bind(index, native.HOST, 0, 0)

    def _bind(self, index: int, memory: int, address: int, size: int) -> None:
        name = self._model.outputs[index].name
        library.tercel_context_bind_output(self._handle, name, memory, address, size)

    def _offer(self, index: int, buffer: Array | None) -> None:
        name = self._model.outputs[index].name
        if buffer is None:
            library.tercel_context_offer_output(self._handle, name, native.DEVICE, 0, 0)
        else:
            address, size = buffer.ctypes.data, buffer.nbytes
            library.tercel_context_offer_output(self._handle, name, native.HOST, address, size)


def lend_input(lender: Lender, name: str, value: Any, port: native.Port) -> native.Tensor:
    try:
        if value is None and not port.optional:
            raise InvalidArgument("it is missing")
        return lender.value(value, port.type, port.element_type)
    except InvalidArgument as error:
        raise InvalidArgument(f"input '{name}': {error}") from None


def _as_shared(value: Any) -> Any:
    is_numeric_array = isinstance(value, np.ndarray) and value.dtype != object
    return DLPackTensor.of_array(value) if is_numeric_array else value


def _take(output: native.Tensor, buffer: Array | None) -> Any:
    if buffer is None or output.data != buffer.ctypes.data:
        return copy_out(output)
    return buffer[: numeric_bytes(output)].view(DTYPES[output.type]).reshape(shape_of(output))
