"""For passes that replace many nodes by one: parts of real exports, and their near misses."""

import copy
from dataclasses import replace

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_errors

from bench.models.cases import oracle
from tests.models.test_small_exports import EXPORTS

REFUSALS = (
    onnxruntime_errors.Fail,
    onnxruntime_errors.InvalidArgument,
    onnxruntime_errors.InvalidGraph,
    onnxruntime_errors.RuntimeException,
)
OTHER_OPERATOR = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul", "Ceil": "Floor"}
OTHER_OPERATOR |= {"ReduceMax": "ReduceMin", "ReduceMin": "ReduceMax", "ArgMax": "ArgMin"}
OTHER_WORD = {b"linear": b"cubic", b"cubic": b"linear", b"floor": b"ceil", b"avg": b"max"}
OTHER_WORD |= {b"half_pixel": b"asymmetric", b"output_half_pixel": b"half_pixel"}


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


class ExportedLoop:
    """The Loop of a file in tests/models/exports."""

    def __init__(self, name):
        self.model = onnx.load(EXPORTS / f"{name}.onnx")
        self.makers = {y: node for node in all_nodes(self.model.graph) for y in node.output}
        [self.node] = (node for node in self.model.graph.node if node.op_type == "Loop")

    def source(self, name, *path):
        """Goes back from a value, through the inputs of its makers that have these numbers."""
        return self.source(self.makers[name].input[path[0]], *path[1:]) if path else name

    def captures(self, maker):
        """What the body reads of the outer values that this operator makes, in order."""
        outer = {y for node in self.model.graph.node if node.op_type == maker for y in node.output}
        read = (x for node in self.node.attribute[0].g.node for x in node.input if x in outer)
        return list(dict.fromkeys(read))

    def cut(self, inputs, constants=None):
        """The Loop with all that leads to it from these: arrays by the names of values."""
        constants = constants or {}
        needed, kept = set(self.node.output), []
        for node in reversed(self.model.graph.node):
            if (needed & set(node.output)) - {*inputs, *constants}:
                kept.insert(0, node)
                needed.update(node.input)
                needed.update(x for a in node.attribute for n in all_nodes(a.g) for x in n.input)
        ports = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
            )
            for name, x in inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.node.output]
        weights = [numpy_helper.from_array(x, name) for name, x in constants.items()]
        graph = helper.make_graph(kept, "loop", ports, outputs, weights)
        return helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=8)


def change_numbers(tensor):
    """Adds 1 to the last number, or negates a truth."""
    array = numpy_helper.to_array(tensor).copy()
    last = array.reshape(-1)[-1:]
    last[:] = ~last if array.dtype == bool else last + 1
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def change_attribute(attribute):
    if attribute.type == AttributeProto.TENSOR:
        change_numbers(attribute.t)
    elif attribute.type == AttributeProto.STRING:
        attribute.s = OTHER_WORD[attribute.s]
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f *= 2
    elif attribute.type == AttributeProto.INT and attribute.name == "to":
        attribute.i = onnx.TensorProto.FLOAT16
    elif attribute.type == AttributeProto.INT:
        attribute.i += 1
    attribute.ints.reverse()


def change_node(node):
    node.op_type = OTHER_OPERATOR.get(node.op_type, node.op_type)
    if node.op_type == "Concat":
        node.input.reverse()


def near_misses(model):
    """Each model that differs in one operator, attribute or constant, with a word on which."""

    def places(graph):
        yield from ((x.name, change_numbers, x) for x in graph.initializer)
        for node in all_nodes(graph):
            yield node.output[0], change_node, node
            for attribute in node.attribute:
                yield f"{attribute.name} of {node.output[0]}", change_attribute, attribute

    for label, change, part in list(places(model.graph)):
        before = copy.deepcopy(part)
        change(part)
        if part != before:
            yield label, model
            part.CopyFrom(before)


class Fusion:
    """`gone` are the operators that the pass removes."""

    def __init__(self, tercel, folder, *gone):
        self.cpu = replace(tercel, name="cpu")
        self.path, self.gone = folder / "model.onnx", set(gone)

    def plan(self, device, model, inputs, *arguments):
        onnx.save(model, self.path)
        shapes = ",".join(f"{name}:{'x'.join(map(str, x.shape))}" for name, x in inputs.items())
        return device.json("inspect", self.path, "--plan", "--shapes", shapes, *arguments)["steps"]

    def is_fused(self, device, model, inputs):
        return not self.gone & {step["op"] for step in self.plan(device, model, inputs)}

    def run(self, device, model, inputs, *arguments):
        onnx.save(model, self.path)
        outputs = device.run(self.path, inputs, "--precision", "fp32", "--threads", 2, *arguments)
        return [outputs[port.name] for port in model.graph.output]

    def compare(self, outputs, expected, label=""):
        for ours, theirs in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5, err_msg=label, strict=True)

    def check(self, device, model, inputs):
        """The tuned backends fuse the model, and all give ONNX Runtime's results."""
        assert self.is_fused(device, model, inputs) == (device.name != "ref")
        self.compare(self.run(device, model, inputs), oracle(model).run(None, inputs))

    def check_folded(self, model, inputs):
        """Makes the inputs constant once shapes are known, so the reference kernel folds them."""
        expected, graph = oracle(model).run(None, inputs), model.graph
        for port in graph.input:
            name, port.name = port.name, f"{port.name}.like"
            graph.initializer.append(numpy_helper.from_array(inputs[name], f"{name}.data"))
            parts = [f"{name}.data", f"{name}.shape"]
            graph.node.insert(0, helper.make_node("Reshape", parts, [name]))
            graph.node.insert(0, helper.make_node("Shape", [port.name], parts[1:]))
        inputs = {f"{name}.like": x for name, x in inputs.items()}
        assert not self.plan(self.cpu, model, inputs)
        self.compare(self.run(self.cpu, model, inputs), expected)

    def check_near_misses(self, model, inputs):
        """A change that alters the results must be honoured. Returns how many did."""
        usual, altering = oracle(model).run(None, inputs), 0
        for label, changed in near_misses(model):
            try:
                expected = oracle(changed).run(None, inputs)
            except REFUSALS:
                continue
            if all(map(np.array_equal, expected, usual)):
                continue
            altering += 1
            if self.is_fused(self.cpu, changed, inputs):
                self.compare(self.run(self.cpu, changed, inputs), expected, label)
        return altering
