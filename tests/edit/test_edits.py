"""Each edit on a small model, against the unedited model in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

NETWORK = """net (float[1,3,4,4] x) => (float[1,16,3] y) <int64[3] rows = {1,3,16}> {
    one = Constant<value_float = 1.0>()
    two = Add(one, one)
    doubled = Mul(x, two)
    same = Identity(doubled)
    flat = Reshape(same, rows)
    y = Transpose<perm = [0,2,1]>(flat)
}"""
BRANCHES = """net (float[n] x, bool c) => (float[?] y, seq(float[n]) s) {
    found = NonZero(x)
    places = Cast<to = 1>(found)
    y = If(c) <then_branch = a () => (float[n] t) { t = Neg(x) },
               else_branch = b () => (float[?] t) { t = ReduceMax<axes=[0], keepdims=0>(places) }>
    s = SequenceConstruct(x, x)
}"""


def parse(text):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 16]>' + text)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def shapes(ports):
    dims = ((port.name, port.type.tensor_type.shape.dim) for port in ports)
    return {name: [d.dim_value or d.dim_param for d in shape] for name, shape in dims}


def test_saving_keeps_subgraphs_ports_and_metadata(edit, oracle):
    model = parse(BRANCHES)
    helper.set_model_props(model, {"names": "falcon, é"})
    saved = edit(model)
    assert (saved.graph.input, saved.graph.output) == (model.graph.input, model.graph.output)
    assert saved.metadata_props == model.metadata_props
    for condition in (True, False):
        inputs = np.float32([3, 0, 5]), np.array(condition)
        np.testing.assert_equal(oracle(saved, *inputs), oracle(model, *inputs))


@pytest.mark.parametrize(
    ("kind", "values"), [(TensorProto.INT4, [-8, 7, -1]), (TensorProto.STRING, [b"a", b"", b"bc"])]
)
def test_saving_keeps_unusual_constants(edit, kind, values):
    tensor = helper.make_tensor("y", kind, [3], values)
    graph = helper.make_graph(
        [], "g", [], [helper.make_tensor_value_info("y", kind, [3])], [tensor]
    )
    (saved,) = edit(helper.make_model(graph)).graph.initializer
    assert numpy_helper.to_array(saved).tolist() == numpy_helper.to_array(tensor).tolist()


def test_fold(edit, oracle):
    folded, x = edit(parse(NETWORK), "--fold"), noise(1, 3, 4, 4)
    assert [node.op_type for node in folded.graph.node] == ["Mul", "Reshape", "Transpose"]
    assert_array_equal(oracle(folded, x), oracle(parse(NETWORK), x))


def test_a_branch_of_undeclared_type_that_folds_to_a_constant(edit, oracle):
    model = parse("""net (bool c, float x) => (float y) {
        y = If(c) <then_branch = a () => (t) { one = Constant<value_float = 1.0>() t = Neg(one) },
                   else_branch = b () => (e) { e = Identity(x) }> }""")
    folded = edit(model, "--fold")
    results = [oracle(folded, np.array(c), np.array(7, np.float32))[0] for c in (True, False)]
    assert results == [-1, 7]


def test_shapes_fold_only_once_they_are_fixed(edit, oracle):
    model = parse("net (float[n,2] x) => (int64[2] y) { y = Shape(x) }")
    assert oracle(edit(model, "--fold"), noise(5, 2))[0].tolist() == [5, 2]
    assert not edit(model, "--fold", "--batch", 5).graph.node


@pytest.mark.parametrize(
    ("flags", "shape"), [(["--batch", 3], (3, 3, 4, 4)), (["--shapes", "x:2x3x6x8"], (2, 3, 6, 8))]
)
def test_hard_coded_sizes_follow_the_input(edit, oracle, flags, shape):
    resized, x = edit(parse(NETWORK), *flags), noise(*shape)
    expected = 2 * x.reshape(shape[0], 3, -1).transpose(0, 2, 1)
    assert shapes(resized.graph.output) == {"y": list(expected.shape)}
    assert_array_equal(oracle(resized, x)[0], expected)


def test_layout_type_and_normalisation(edit, oracle):
    flags = "--layout", "nhwc", "--type", "uint8", "--mean", "1,2,3", "--std", "2,4,8"
    pixels = (noise(1, 4, 4, 3) * 255).astype(np.uint8)
    x = ((pixels - [1, 2, 3]) / [2, 4, 8] / 255).astype(np.float32).transpose(0, 3, 1, 2)
    converted = edit(parse(NETWORK), *flags, "--scale", "1/255")
    assert_allclose(oracle(converted, pixels), oracle(parse(NETWORK), x), rtol=1e-6)


def test_switching_the_layout_back_leaves_no_trace(edit):
    plain = edit(parse(NETWORK))
    assert edit(edit(plain, "--layout", "nhwc"), "--layout", "nchw") == plain


@pytest.mark.parametrize(("start", "batch"), [("same", 1), ("same=float32:?x3x4x4", "")])
def test_cut(edit, oracle, start, batch):
    part, x = edit(parse(NETWORK), "--inputs", start, "--outputs", "flat"), noise(1, 3, 4, 4)
    assert shapes(part.graph.input) == {"same": [batch, 3, 4, 4]}
    assert len(part.graph.node) == 1
    assert_array_equal(oracle(part, x)[0], x.reshape(1, 3, 16))


def test_a_cut_keeps_opsets_and_metadata_and_drops_the_rest(edit):
    model = parse(NETWORK)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    helper.set_model_props(model, {"names": "falcon"})
    cut = edit(model, "--inputs", "doubled", "--outputs", "same")
    assert (cut.opset_import, cut.metadata_props) == (model.opset_import, model.metadata_props)
    assert [node.op_type for node in cut.graph.node] == ["Identity"]
    assert not cut.graph.initializer
    assert shapes([*cut.graph.input, *cut.graph.output]) == {
        "doubled": [1, 3, 4, 4],
        "same": [1, 3, 4, 4],
    }


def test_a_cut_corrects_an_output_that_is_declared_a_scalar_but_is_not(edit):
    model = parse("""net (float[4] x) => (int64 places, float sum) {
        y = Neg(x)
        places = NonZero(y)
        sum = ReduceSum<keepdims = 0>(y)
    }""")
    ranks = [len(shape) for shape in shapes(edit(model, "--inputs", "y").graph.output).values()]
    assert ranks == [2, 0]


def test_limits(edit):
    assert "more than 2 nodes" in edit(parse(NETWORK), "--limit", "nodes=2", refused=True)


def test_debug_output_behind_a_shape_that_depends_on_data(edit, oracle):
    model = edit(parse(BRANCHES), "--add-outputs", "places")
    assert oracle(model, np.float32([3, 0, 5]), np.array(True))[2].tolist() == [[0, 2]]


def test_thresholds_of_one_node_or_of_all(edit, oracle):
    model = parse("""net (float[1,2,4] b, float[1,1,2] s) => (int64[?,3] p, int64[?,3] q)
        <int64[1] most = {9}> {
        p = NonMaxSuppression(b, s, most)
        q = NonMaxSuppression(b, s, most) }
    """)
    inputs = np.float32([[[0, 0, 2, 2], [0, 1, 2, 3]]]), np.float32([[[0.9, 0.4]]])
    edited = edit(model, "--iou-threshold", 0.5, "--score-threshold", "q=0.5")
    assert [len(rows) for rows in oracle(edited, *inputs)] == [2, 1]


def test_appended_nms(edit, oracle):
    model = parse("net (float[n,3,4] b, float[n,3,1] x) => (float[n,3,1] s) { s = Abs(x) }")
    flags = "--nms-boxes", "b", "--nms-scores", "s", "--nms-max-boxes", 2, "--nms-centres"
    detector = edit(model, *flags, "--score-threshold", 0.5)
    assert shapes(detector.graph.output)["detection_boxes"] == ["n", 2, 4]
    boxes = np.float32([[[1, 1, 2, 2], [1, 1, 2, 2], [9, 9, 2, 2]]])
    found = oracle(edit(detector, "--lower"), boxes, np.float32([[[0.5], [0.75], [0.25]]]))
    expected = [[[1]], [[[0, 0, 2, 2], [0, 0, 0, 0]]], [[0.75, 0]], [[0, 0]]]
    assert [output.tolist() for output in found] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--outputs", "dobled"], "did you mean 'doubled'?"),
        (["--inputs", "flat", "--outputs", "same"], "no output depends on 'flat'"),
        (["--shapes", "z:1x3"], "its inputs are 'x'"),
        (["--shapes", "x:1x3"], "it has 4 axes"),
        (["--mean", "1,2"], "3 channels"),
        (["--iou-threshold", "0.5"], "no NMS node"),
        (["--nms-boxes", "y", "--nms-scores", "y"], "boxes"),
    ],
)
def test_refusals(edit, flags, message):
    assert message in edit(parse(NETWORK), *flags, refused=True)


def test_the_model_is_never_written_over(tercel, tmp_path):
    onnx.save(parse(NETWORK), path := tmp_path / "model.onnx")
    tercel("edit", path, "--fold", "--output", path, status=2)
    assert onnx.load(path) == parse(NETWORK)


@pytest.mark.parametrize(("opset", "refused"), [(11, True), (13, False)])
def test_a_function_whose_opset_gives_a_node_another_meaning(edit, opset, refused):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 16, "f": 1]>
        net (float[2,3,4] x) => (float[2,3,4] y) {{ y = f.Share(x) }}
        <domain: "f", opset_import: ["": {opset}]> Share (a) => (b) {{ b = Softmax(a) }}""")
    result = edit(model, refused=refused)
    assert (
        "means something else" in result if refused else result.graph.node[0].op_type == "Softmax"
    )
