"""ONNX's standard backend interface. It needs the onnx package.

Devices are "CPU", "CUDA" and "CUDA:N", and also "REF" for Tercel's reference path.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tercel._errors import DeviceError, InvalidArgument, OutOfMemory
from tercel._model import Model
from tercel._options import Options
from tercel._session import InferenceSession
from tercel._types import DTYPES, ONNX_NAMES, Array, type_number


def _dtype_in_onnx(number: int) -> np.dtype[Any]:
    zero = bytes(DTYPES[number].itemsize)
    tensor = onnx.TensorProto(data_type=number, dims=[1], raw_data=zero)
    return onnx.numpy_helper.to_array(tensor).dtype


# Before it took up ml_dtypes, onnx held the types that NumPy lacks in other ones. Arrays come and
# go here as the installed release holds them.
_STAND_INS = {
    number: _dtype_in_onnx(number)
    for number in onnx.TensorProto.DataType.values()
    if number >= onnx.TensorProto.BFLOAT16 and number in DTYPES
    if _dtype_in_onnx(number) != DTYPES[number]
}
_STOOD_IN_FOR = {f"tensor({ONNX_NAMES[number]})": DTYPES[number] for number in _STAND_INS}


def _convert(value: Any, dtype: np.dtype[Any] | None) -> Any:
    """An unsigned type of the same width holds the bits, and any other the numbers."""
    if dtype is None or not isinstance(value, np.ndarray):
        return value
    by_bits = "u" in (value.dtype.kind, dtype.kind) and value.itemsize == dtype.itemsize
    return value.view(dtype) if by_bits else value.astype(dtype)


def _to_stand_in(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray)
    return _convert(value, _STAND_INS.get(type_number(value.dtype))) if is_array else value


class TercelRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._inputs = {port.name: _STOOD_IN_FOR.get(port.type) for port in session.get_inputs()}
        self._outputs = namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes inputs by name, in order, or a single one. Outputs are indexed either way."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._inputs):
                count = len(self._inputs)
                raise InvalidArgument(f"the model takes {count} inputs, not {len(values)}")
            inputs = dict(zip(self._inputs, values, strict=False))
        feed = {name: _convert(x, self._inputs.get(name)) for name, x in inputs.items()}
        return self._outputs(*map(_to_stand_in, self.session.run(None, feed)))


class TercelBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            Model(None, {"device": device.lower()})
        except (InvalidArgument, DeviceError, OutOfMemory):
            return False
        return True

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> TercelRep:
        """`model` is a ModelProto, a path or bytes. Keywords that are `Options` are used."""
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        options = {name: kwargs[name] for name in Options.__annotations__ if name in kwargs}
        return TercelRep(InferenceSession(source, device=device.lower(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, at `opset_version` or else the newest that onnx knows."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        feed = {name: np.asarray(value) for name, value in inputs.items()}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_value_info(name, value) for name, value in feed.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version") or _newest(node))
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)


def _value_info(name: str, value: Array) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_value_info(name, element, value.shape)


def _newest(node: onnx.NodeProto) -> int:
    known = onnx.defs.has(node.op_type, node.domain)
    return onnx.defs.get_schema(node.op_type, domain=node.domain).since_version if known else 1


is_compatible = TercelBackend.is_compatible
prepare = TercelBackend.prepare
run_model = TercelBackend.run_model
run_node = TercelBackend.run_node
supports_device = TercelBackend.supports_device
