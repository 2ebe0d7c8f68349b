"""NMS on the layouts that heads really have, with ONNX Runtime running the lowered result."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.cli.tiny_models import node, port


def head(candidates):
    """Boxes [1,N,4] and scores [1,N,3]. The second box suppresses the first."""
    boxes = np.zeros((1, candidates, 4), np.float32)
    scores = np.zeros((1, candidates, 3), np.float32)
    boxes[0, :3] = [[0, 1, 10, 12], [0, 1, 10, 11], [20, 30, 25, 50]]
    scores[0, [0, 1, 2], [2, 2, 1]] = [0.5, 0.75, 0.375]
    return boxes, scores


def columns(rows):
    return np.ascontiguousarray(rows.transpose(0, 2, 1))


def model_of(arrays, nodes=(), opset=13):
    """Its inputs are shaped like the arrays, and it does nothing else that matters."""
    inputs = [port(name, array.shape) for name, array in arrays.items()]
    one = numpy_helper.from_array(np.float32([1]), "one")
    nodes = [*nodes, node("Abs", ["one"], ["unused"])]
    graph = helper.make_graph(nodes, "head", inputs, [port("unused", [1])], [one])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=7)


def assert_found(outputs):
    count, boxes, scores, classes = (array[0].tolist() for array in outputs)
    assert (count, classes[:2], scores[:2]) == ([2], [2, 1], [0.75, 0.375])
    assert boxes[:2] == [[0, 1, 10, 11], [20, 30, 25, 50]]


@pytest.fixture
def check(edit, oracle):
    def run(arrays, boxes, scores, nodes=()):
        flags = "--nms-boxes", boxes, "--nms-scores", scores, "--lower"
        assert_found(oracle(edit(model_of(arrays, nodes), *flags), *arrays.values()))

    return run


@pytest.mark.parametrize("candidates", [3, 9])
def test_a_column_for_each_candidate(check, candidates):
    boxes, scores = head(candidates)
    check({"b": columns(boxes), "s": columns(scores)}, "b", "s")


def test_the_layout_of_onnx_s_own_nms(check):
    boxes, scores = head(9)
    check({"b": boxes, "s": columns(scores)}, "b", "s")


@pytest.mark.parametrize("layout", [np.asarray, columns])
@pytest.mark.parametrize(("boxes", "scores"), [("[0:4]", "[4:]"), ("[:-3]", "[ -3 : 7 ]")])
def test_columns_of_one_tensor(check, layout, boxes, scores):
    check({"out": layout(np.concatenate(head(20), axis=2))}, f"out{boxes}", f"out{scores}")


@pytest.mark.parametrize("candidates", [5, 7])
def test_a_concat_shows_the_axis_where_candidates_are_few(check, candidates):
    boxes, scores = head(candidates)
    join = node("Concat", ["b", "s"], ["out"], axis=1)
    check({"b": columns(boxes), "s": columns(scores)}, "out[0:4]", "out[4:]", [join])


def test_a_tensor_of_that_very_name_comes_first(check):
    boxes, scores = head(9)
    check({"out": np.ones((1, 9, 7), "f4"), "out[0:4]": boxes, "s": scores}, "out[0:4]", "s")


def test_four_candidates(check):
    boxes, scores = head(4)
    check({"b": boxes, "s": scores}, "b", "s")
    turned = {"b": columns(boxes), "s": columns(scores)}
    check(turned, "b", "s")
    check(turned, "b[:,0:4,:]", "s")
    check({"out": np.concatenate(head(7), axis=2)}, "out[:,:,0:4]", "out[4:]")


def test_columns_in_an_old_opset(edit, tercel, tmp_path):
    arrays = {"out": columns(np.concatenate(head(20), axis=2))}
    edit(model_of(arrays, opset=9), "--nms-boxes", "out[:4]", "--nms-scores", "out[4:]")
    assert_found(tercel.run(tmp_path / "edited.onnx", arrays).values())


@pytest.mark.parametrize(
    ("boxes", "scores", "message"),
    [
        ("out[0:4]", "out[4:9]", "not a part of the 7 columns"),
        ("out[0:4]", "out[7:]", "not a part of the 7 columns"),
        ("out[0:3]", "out[4:]", "boxes must have shape"),
        ("ou[0:4]", "out[4:]", "no tensor 'ou'"),
        ("out[0]", "out[4:]", "no tensor 'out[0]'"),
        ("out[1:,0:4]", "out[4:]", "no tensor"),
        ("one[0:4]", "out[4:]", "three axes"),
        ("square[0:4]", "square[4:]", "cannot tell which axis"),
    ],
)
def test_refusals(edit, boxes, scores, message):
    model = model_of({"out": np.zeros((1, 7, 20)), "square": np.zeros((1, 7, 7))})
    assert message in edit(model, "--nms-boxes", boxes, "--nms-scores", scores, refused=True)
