"""Turns an ONNX model into a PyTorch module for inputs of one shape.

The module is what one would write by hand: shapes and constants are worked out beforehand, batch
norms are folded, and SiLU is one call. Attention stays the products and the softmax of the file.
"""

import operator
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, fx

from bench.gpu_check.torch_operators import OPERATORS, SETTINGS, apply
from bench.models.graph import Array

TAKE_A_NUMBER = ("Gather", "Pow")
"""As their second operand. An index that lies on the GPU would make the host wait for it."""
UNSAID = (
    ("auto_pad", "NOTSET"),
    ("noop_with_empty_axes", 0),
    ("stash_type", 1),
    ("storage_order", 0),
)
"""Defaults that some exporters spell out."""


def tensor_of(array: Array) -> Tensor:
    return torch.from_numpy(array.copy())


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return tensor_of(numpy_helper.to_array(value))
        return value.decode() if isinstance(value, bytes) else value

    found = {each.name: plain(helper.get_attribute_value(each)) for each in node.attribute}
    if "to" in found:
        found["to"] = getattr(torch, helper.tensor_dtype_to_np_dtype(found["to"]).name)
    return {name: value for name, value in found.items() if (name, value) not in UNSAID}


class Translator:
    """Runs each node on the CPU in float32, and traces those that depend on the inputs' values."""

    def __init__(self, graph: onnx.GraphProto, feeds: Mapping[str, Array], dtype: Any) -> None:
        self.dtype, self.graph = dtype, fx.Graph()
        arrays = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.values = {name: tensor_of(array) for name, array in (arrays | dict(feeds)).items()}
        self.traced = {name: self.graph.placeholder(f"input{i}") for i, name in enumerate(feeds)}
        self.makers: dict[str, onnx.NodeProto] = {}
        self.constants: dict[str, Tensor] = {}

    def add(self, node: onnx.NodeProto) -> None:
        node = self.fused(node)
        if node.op_type not in OPERATORS:
            raise ValueError(f"{node.op_type} has no translation to PyTorch")
        names, settings = self.arguments(node)
        results = apply(node.op_type, *(self.value(node, name) for name in names), **settings)
        several = isinstance(results, tuple)
        self.values.update(zip(node.output, results if several else [results], strict=True))
        self.makers.update(dict.fromkeys(node.output, node))
        if node.op_type == "Shape" or not self.traced.keys() & set(names):
            return
        if settings.get("to") == torch.float32:
            settings["to"] = self.dtype
        operands = [self.operand(node, name) for name in names]
        call = self.graph.call_function(apply, (node.op_type, *operands), settings)
        for i, name in enumerate(node.output):
            self.traced[name] = (
                self.graph.call_function(operator.getitem, (call, i)) if several else call
            )

    def module(self, outputs: list[str]) -> Any:
        self.graph.output([self.traced[name] for name in outputs])
        module = fx.GraphModule(self.constants, self.graph)
        module.graph.eliminate_dead_code()
        module.recompile()
        return module.to(self.dtype, memory_format=torch.channels_last)

    def arguments(self, node: onnx.NodeProto) -> tuple[list[str], dict[str, Any]]:
        """The names of the operands, and all else as keywords."""
        names, settings = list(node.input), attributes_of(node)
        if node.op_type == "Split" and len(names) == 1 and "split" not in settings:
            length = self.values[names[0]].shape[settings.get("axis", 0)]
            settings["split"] = -(-length // settings.pop("num_outputs", len(node.output)))
        if node.op_type not in SETTINGS:
            return [name for name in names if name], settings
        if self.traced.keys() & set(names[1:]):
            raise ValueError(f"the settings of {node.op_type} '{node.name}' depend on the data")
        given = zip(SETTINGS[node.op_type], names[1:], strict=False)
        return names[:1], settings | {
            key: self.values[name].tolist() for key, name in given if name
        }

    def is_number(self, node: onnx.NodeProto, name: str) -> bool:
        is_scalar = name not in self.traced and self.values[name].dim() == 0
        return is_scalar and node.op_type in TAKE_A_NUMBER and name == node.input[1]

    def value(self, node: onnx.NodeProto, name: str) -> Any:
        return self.values[name].item() if self.is_number(node, name) else self.values[name]

    def operand(self, node: onnx.NodeProto, name: str) -> Any:
        if name in self.traced:
            return self.traced[name]
        if self.is_number(node, name):
            return self.value(node, name)
        self.constants[key := f"constant{len(self.constants)}"] = self.values[name].contiguous()
        return self.graph.get_attr(key)

    def fused(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """The node that this one leaves without a reader is dropped in the end."""
        if node.op_type == "BatchNormalization":
            return self.folded(self.makers[node.input[0]], node)
        for x, gate in (node.input, node.input[::-1]) if node.op_type == "Mul" else ():
            maker = self.makers.get(gate)
            if maker and maker.op_type == "Sigmoid" and maker.input[0] == x:
                return helper.make_node("SiLU", [x], node.output)
        return node

    def folded(self, conv: onnx.NodeProto, norm: onnx.NodeProto) -> onnx.NodeProto:
        if conv.op_type != "Conv":
            raise ValueError(f"the batch norm '{norm.name}' follows no convolution")
        gain, shift, mean, variance = (self.values[name] for name in norm.input[1:])
        factor = gain / (variance + attributes_of(norm).get("epsilon", 1e-5)).sqrt()
        bias = self.values[conv.input[2]] if len(conv.input) > 2 else 0
        names = [f"{norm.output[0]} {role}" for role in ("weights", "bias")]
        self.values[names[0]] = self.values[conv.input[1]] * factor.view(-1, 1, 1, 1)
        self.values[names[1]] = (bias - mean) * factor + shift
        made = helper.make_node("Conv", [conv.input[0], *names], norm.output)
        made.attribute.extend(conv.attribute)
        return made


def translate(
    model: onnx.ModelProto, feeds: Mapping[str, Array], dtype: Any
) -> tuple[Any, list[Tensor]]:
    """The module, and the outputs in float32 for these feeds. The module takes the feeds in their
    order, with floats as `dtype`, and returns a list."""
    translator = Translator(model.graph, feeds, dtype)
    for node in model.graph.node:
        translator.add(node)
    names = [output.name for output in model.graph.output]
    return translator.module(names), [translator.values[name] for name in names]
