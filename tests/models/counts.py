"""Holds a detector to ONNX Runtime when it finds nothing, one object, and the most that it may.

Its score threshold is made an input, so that one plan meets all three.
"""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from bench.models.cases import oracle
from bench.models.files import write_case
from tests.exporters.common import data_set

# The second fills all padding with NaN and wild indices.
with_any_padding = pytest.mark.parametrize(
    "padding", [(), ("--disable", "untouched-padding")], ids=["stale", "poisoned"]
)


def real_constants(graph):
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    return {name for name, tensor in tensors.items() if tensor.data_type == TensorProto.FLOAT}


def free_threshold(model):
    """Returns the names of the scores that the new input `threshold` is compared with."""
    graph = model.graph
    suppressions = [node for node in graph.node if node.op_type == "NonMaxSuppression"]
    if suppressions:
        places = [(suppressions[-1], 1, 4)]
    else:  # torchvision filters the scores first, and has its NMS inside an If
        reals = real_constants(graph)
        places = [(n, 0, 1) for n in graph.node if n.op_type == "Greater" and n.input[1] in reals]
    for node, _, threshold in places:
        node.input[threshold] = "threshold"
    graph.input.append(helper.make_tensor_value_info("threshold", TensorProto.FLOAT, []))
    return [node.input[scores] for node, scores, _ in places]


def sorted_scores(model, names, feed):
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    scores = oracle(probe).run(names, feed | {"threshold": np.array(0, np.float32)})
    return np.sort(np.concatenate([part.ravel() for part in scores]))


def write_counts_case(folder, model, feed, count, most):
    """`count` gives each picture's detections from outputs by name, and `most` is the limit."""
    scores = sorted_scores(model, free_threshold(model), feed)
    session, data_sets = oracle(model), []
    thresholds = {"one": scores[-2:].mean(), "most": scores[0] - 1, "none": scores[-1] + 1}
    for kind, threshold in thresholds.items():
        inputs = feed | {"threshold": np.array(threshold, np.float32)}
        data_sets.append(data_set(model, inputs.values(), session.run(None, inputs)))
        found = count(data_sets[-1][1])
        assert {"one": sum(found) == 1, "most": max(found) == most, "none": not any(found)}[kind]
    write_case(folder, model, data_sets)
    return folder


def rows_of_scores(outputs):
    return [len(array) for name, array in outputs.items() if name.startswith("scores")]


def second_run(gpu, case, data):
    flags = ["--warmup", 0, "--duration", 0, "--iterations", 2, "--strict-device"]
    for path in data.glob("input_*.pb"):
        flags += ["--input", f"{onnx.load_tensor(path).name}={path}"]
    return gpu.json("bench", case / "model.onnx", *flags)


def assert_same_launches(gpu, case, waits):
    """Whatever is found, a run is one graph of the same kernels, with so many waits."""
    runs = [second_run(gpu, case, data) for data in case.glob("test_data_set_*")]
    assert [(run["graph_launches"], run["host_syncs"]) for run in runs] == [(1, waits)] * 3
    assert len({run["launches"] for run in runs}) == 1
