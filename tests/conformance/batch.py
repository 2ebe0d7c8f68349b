"""Many independent nodes in one model, so that one run of the command tries them all."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.conformance.common import run_peer


class Batch:
    def __init__(self, opset):
        self.opset, self.nodes, self.constants, self.feed, self.labels = opset, [], [], {}, {}

    def add(self, op, *inputs, outputs=1, constants=(), **attributes):
        """An input may be None. Those at the positions in `constants` become initializers."""
        prefix = f"n{len(self.nodes)}"
        names = [self._operand(x, f"{prefix}x{i}", i in constants) for i, x in enumerate(inputs)]
        results = [f"{prefix}y{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        shown = [x if x is None or x.size < 5 else x.shape for x in inputs]
        self.labels |= {name: f"{name} of {op} {shown} {attributes}" for name in results}

    def _operand(self, array, name, is_constant):
        if array is None:
            return ""
        if is_constant:
            self.constants.append(numpy_helper.from_array(array, name))
            return name
        name = next((known for known, fed in self.feed.items() if fed is array), name)
        self.feed[name] = array
        return name

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.labels]
        graph = helper.make_graph(self.nodes, "batch", inputs, outputs, self.constants)
        imports = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def by_onnx_runtime(self):
        return run_peer(self.model().SerializeToString(), self.feed)

    def by_onnx_reference(self):
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(self.model()).run(None, self.feed)

    def check(self, device, folder, expected, rtol=1e-4, atol=1e-5):
        """`device` is the fixture. Returns the outputs in order."""
        onnx.save(self.model(), folder / "batch.onnx")
        outputs = device.run(folder / "batch.onnx", self.feed, "--precision", "fp32")
        for (name, label), right in zip(self.labels.items(), expected, strict=True):
            ours = outputs[name]
            assert (ours.dtype, ours.shape) == (right.dtype, right.shape), label
            if right.dtype.kind == "f":
                np.testing.assert_allclose(ours, right, rtol, atol, err_msg=label)
            else:
                np.testing.assert_array_equal(ours, right, err_msg=label)
        return [outputs[name] for name in self.labels]
