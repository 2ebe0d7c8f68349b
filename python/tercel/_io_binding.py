"""ONNX Runtime's IOBinding: inputs and outputs that stay where their owner has them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from tercel import _driver
from tercel._dlpack import DLPackTensor
from tercel._errors import InvalidArgument
from tercel._model import Model, unknown_name
from tercel._native import decode
from tercel._ort_value import OrtValue, gpu_named, read_layout

if TYPE_CHECKING:
    from tercel._session import InferenceSession


class Destination(NamedTuple):
    gpu: int | None
    target: DLPackTensor | None
    """None if each run is to give new memory."""

    def receive(self, result: Any) -> OrtValue:
        """A run leaves an output on the host if it cannot reach the destination."""
        value = OrtValue(result)
        if self.target is None:
            must_move = self.gpu != value.gpu and value.is_numeric
            return OrtValue(value.tensor.copy_to(self.gpu)) if must_move else value
        if result is not self.target:
            self.target.fill_from(value.tensor)
        return OrtValue(self.target)


def _at_address(gpu: int | None, element_type: Any, shape: Any, address: int) -> DLPackTensor:
    if element_type is None or shape is None:
        raise InvalidArgument("buffer_ptr needs element_type and shape")
    tensor = DLPackTensor(*read_layout(element_type, shape), address, gpu, None)
    if tensor.nbytes and not address:
        raise InvalidArgument("buffer_ptr is null")
    return tensor


class IOBinding:
    """Belongs to one thread at a time. Memory that is bound by address must outlive its runs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._uploads: dict[str, DLPackTensor] = {}
        self.inputs: dict[str, OrtValue] = {}
        self.destinations: dict[str, Destination] = {}
        self.results: list[OrtValue] | None = None

    @property
    def _model(self) -> Model:
        return self._session._model

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """For a session on a GPU, the array is uploaded now, and may then be changed."""
        value, gpu = OrtValue(arr_on_cpu), self._model.gpu
        if gpu is not None and value.is_numeric:
            value = OrtValue(self._upload(name, value.tensor, gpu))
        self.bind_ortvalue_input(name, value)

    def _upload(self, name: str, source: DLPackTensor, gpu: int) -> DLPackTensor:
        kept = self._uploads.get(name)
        if not kept or (kept.dtype, kept.shape, kept.gpu) != (source.dtype, source.shape, gpu):
            kept = self._uploads[name] = DLPackTensor.empty(source.dtype, source.shape, gpu)
        kept.fill_from(source)
        return kept

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int | None,
        element_type: Any,
        shape: Iterable[int],
        buffer_ptr: int,
    ) -> None:
        tensor = _at_address(gpu_named(device_type, device_id), element_type, shape, buffer_ptr)
        self.bind_ortvalue_input(name, OrtValue(tensor))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        model = self._model
        if name not in model.input_indices and name not in (decode(d.name) for d in model.defaults):
            raise unknown_name("input", name, model.input_indices)
        self.inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int | None = 0,
        element_type: Any = None,
        shape: Iterable[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        gpu = gpu_named(device_type, device_id)
        target = None if buffer_ptr is None else _at_address(gpu, element_type, shape, buffer_ptr)
        self._bind_destination(name, Destination(gpu, target))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_destination(name, Destination(ortvalue.gpu, ortvalue.tensor))

    def _bind_destination(self, name: str, destination: Destination) -> None:
        self._model.output_indices([name])
        self.destinations[name] = destination

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        if self.results is None:
            return [OrtValue(destination.target) for destination in self.destinations.values()]
        return list(self.results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            value.tensor.copy_to(None).numpy() if value.is_numeric else value.numpy()
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.destinations.clear()
        self.results = None

    def synchronize_inputs(self) -> None:
        """Waits for every stream of the inputs' GPUs. A run follows only the default one."""
        for gpu in {value.gpu for value in self.inputs.values()}:
            if gpu is not None:
                _driver.wait_for_gpu(gpu)

    def synchronize_outputs(self) -> None:
        """A run is complete when it returns."""
