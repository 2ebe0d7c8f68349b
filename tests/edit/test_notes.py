"""Doc strings, metadata, denotations and quantization annotations outlive edits."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

NETWORK = """<ir_version: 10, opset_import: ["": 18]>
net (float[1,3,4,4] x, bool c) => (float[1,8,4,4] y, float[1,8,4,4] z) {
    [conv] features = Conv<group = 1>(x, w)
    [constant] limit = Constant<value_float = 6.0>()
    [clip] y = Min(features, limit)
    [choice] z = If(c) <then_branch = yes () => (float[1,8,4,4] t) { [inner] t = Neg(y) },
                        else_branch = no () => (float[1,8,4,4] e) { e = Abs(y) }>
}"""
AXES = ["DATA_BATCH", "DATA_CHANNEL", "DATA_FEATURE", "DATA_FEATURE"]


def branch(model):
    (choice,) = (node for node in model.graph.node if node.name == "choice")
    return helper.get_node_attr_value(choice, "then_branch")


def annotated():
    model = onnx.parser.parse_model(NETWORK)
    graph = model.graph
    weights = np.random.default_rng(0).random((8, 3, 1, 1), np.float32)
    graph.initializer.append(numpy_helper.from_array(weights, "w"))
    graph.value_info.append(helper.make_tensor_value_info("features", 1, [1, 8, 4, 4]))
    for scope in (graph, branch(model)):
        things = scope.node, scope.input, scope.output, scope.initializer, scope.value_info
        for thing in (scope, *(thing for kind in things for thing in kind)):
            thing.doc_string = f"About {thing.name}, é\n"
            thing.metadata_props.add(key="origin", value=thing.name)
    graph.node[0].attribute[0].doc_string = "dense"
    for port in (graph.input[0], graph.value_info[0]):
        port.type.denotation = "IMAGE"
        for dim, axis in zip(port.type.tensor_type.shape.dim, AXES, strict=True):
            dim.denotation = axis
    graph.initializer.append(numpy_helper.from_array(np.float32(0.5), "scale"))
    annotation = graph.quantization_annotation.add(tensor_name="features")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    return model


def comments(model):
    """What is said, whatever it is attached to: a Constant node is saved as an initializer."""
    found = set()
    for scope in (model.graph, branch(model)):
        things = scope.node, scope.input, scope.output, scope.initializer, scope.value_info
        for thing in (scope, *(thing for kind in things for thing in kind)):
            found.add((thing.doc_string, *(entry.value for entry in thing.metadata_props)))
    return found - {("",)}


def denotations(port):
    return port.type.denotation, [dim.denotation for dim in port.type.tensor_type.shape.dim]


def check_kept(saved, model):
    assert comments(saved) == comments(model)
    assert denotations(saved.graph.input[0]) == ("IMAGE", AXES)
    assert saved.graph.quantization_annotation == model.graph.quantization_annotation
    (scale,) = (tensor for tensor in saved.graph.initializer if tensor.name == "scale")
    assert numpy_helper.to_array(scale) == 0.5


def test_saving_leaves_each_note_where_it_was(edit):
    model = annotated()
    saved = edit(model)
    assert (saved.graph.input, saved.graph.output) == (model.graph.input, model.graph.output)
    said = [(node.doc_string, node.metadata_props) for node in model.graph.node]
    assert [(node.doc_string, node.metadata_props) for node in saved.graph.node] == [
        said[0],
        *said[2:],
    ]
    assert saved.graph.node[0].attribute == model.graph.node[0].attribute
    assert saved.graph.initializer[0] == model.graph.initializer[0]
    assert denotations(saved.graph.value_info[0]) == ("IMAGE", AXES)


@pytest.mark.parametrize(
    "flags", [["--fold"], ["--add-outputs", "features"], ["--type", "uint8"], ["--lower"]]
)
def test_edits_keep_them(edit, flags):
    check_kept(edit(annotated(), *flags), annotated())


def test_denotations_follow_their_axes(edit):
    (x, _) = edit(annotated(), "--layout", "nhwc").graph.input
    assert denotations(x) == ("IMAGE", [AXES[0], *AXES[2:], AXES[1]])


def test_a_cut_makes_a_port_of_a_tensor_with_its_notes(edit):
    model = annotated()
    assert edit(model, "--inputs", "features").graph.input[0] == model.graph.value_info[0]


def test_quantizing_keeps_them(tercel, tmp_path):
    onnx.save(annotated(), source := tmp_path / "m.onnx")
    (samples := tmp_path / "samples").mkdir()
    np.savez(samples / "0.npz", x=np.ones((1, 3, 4, 4), np.float32), c=np.bool_(True))
    tercel("quantize", source, "--calibration", samples, "--output", tmp_path / "q.onnx")
    onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
    check_kept(onnx.load(tmp_path / "q.onnx"), annotated())
