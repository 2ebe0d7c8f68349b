"""Many small cases in one model, so that a test starts the command once."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

OPSETS = {"": 20, "TRT": 1, "com.microsoft": 1, "mmdeploy": 1, "mmcv": 1}


def model_of(nodes, inputs, outputs):
    graph = helper.make_graph(
        nodes,
        "cases",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    opsets = [helper.make_opsetid(*item) for item in OPSETS.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def onnxruntime_outputs(op, inputs, **attributes):
    """What ONNX Runtime gives for one node. An input of None is omitted."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feeds = {name: x for name, x in zip(names, inputs, strict=True) if name}
    model = model_of([helper.make_node(op, names, ["y"], **attributes)], feeds, ["y"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


class Cases:
    def __init__(self):
        self.nodes, self.inputs, self.expected, self.labels = [], {}, {}, {}

    def _input(self, array):
        if array is None:
            return ""
        for name, known in self.inputs.items():
            if known is array:
                return name
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def add(self, op, inputs, expected, **attributes):
        outputs = [f"y{len(self.nodes)}_{i}" for i in range(len(expected))]
        self.nodes.append(helper.make_node(op, map(self._input, inputs), outputs, **attributes))
        self.expected.update(zip(outputs, expected, strict=True))
        self.labels.update(dict.fromkeys(outputs, f"{op} {attributes}"))

    def add_like_onnxruntime(self, op, inputs, **attributes):
        self.add(op, inputs, onnxruntime_outputs(op, inputs, **attributes), **attributes)

    def check(self, device, folder, *arguments):
        onnx.save(model_of(self.nodes, self.inputs, self.expected), folder / "model.onnx")
        options = ["--precision", "fp32", "--threads", 2, "--strict-device"]
        outputs = device.run(folder / "model.onnx", self.inputs, *options, *arguments)
        self.compare(outputs)

    def check_lowered(self, tercel, folder):
        """The standard form that `edit` writes, in ONNX Runtime."""
        model = model_of(self.nodes, self.inputs, [])
        model.graph.output.extend(model_of([], self.expected, []).graph.input)
        onnx.save(model, folder / "model.onnx")
        tercel("edit", folder / "model.onnx", "--lower", "--output", folder / "lowered.onnx")
        onnx.checker.check_model(folder / "lowered.onnx", full_check=True)
        session = onnxruntime.InferenceSession(folder / "lowered.onnx")
        outputs = session.run(list(self.expected), self.inputs)
        self.compare(dict(zip(self.expected, outputs, strict=True)))

    def compare(self, outputs):
        for name, expected in self.expected.items():
            label = f"{name} of {self.labels[name]}"
            np.testing.assert_allclose(
                outputs[name], expected, rtol=1e-5, atol=1e-5, err_msg=label, strict=True
            )
