"""Scores that lie beside pixels keep a scale of their own."""

import numpy as np
import onnx
import pytest

RNG = np.random.default_rng(0)
W = RNG.random((12, 8), np.float32)
ROWS = """g (float[20,16] x) => (float[?,?] y)
    <int64[1] four = {4}, int64[1] end = {16}, int64[1] one = {1}, int64[1] zero = {0},
     int64[2] parts = {4, 12}, int64[12] columns = {4,5,6,7,8,9,10,11,12,13,14,15}>"""
SLICES = "boxes = Slice(x, zero, four, one) scores = Slice(x, four, end, one)"


def rows(widths=(640, 1)):
    return RNG.random((20, 16), np.float32) * np.float32(np.repeat(widths, (4, 12)))


@pytest.fixture
def error_of(quantize, save_model, peer):
    """The error that quantizing adds, in ONNX Runtime, with the model and the report."""

    def measure(body, sample=rows, **weights):
        model = save_model(f"{ROWS} {{ {body} }}", w=W, **weights)
        path, report = quantize(model, [sample() for _ in range(4)])
        feed = {"x": sample()}
        (got,), (want,) = peer(path, feed), peer(model, feed)
        return np.linalg.norm(got - want) / np.linalg.norm(want), onnx.load(path), report

    return measure


@pytest.mark.parametrize(
    "body",
    [
        "scores = Slice(x, four, end, one) y = MatMul(scores, w)",
        "scores = Gather<axis = 1>(x, columns) y = MatMul(scores, w)",
        """boxes, scores = Split<axis = 1>(x, parts)
           a = MatMul(scores, w) b = MatMul(boxes, small) c = MatMul(b, down) y = Add(a, c)""",
        SLICES
        + """ all = Concat<axis = 1>(boxes, scores)
              again = Slice(all, four, end, one) y = MatMul(again, w)""",
    ],
    ids=["Slice", "Gather", "Split", "Concat and Slice"],
)
def test_what_is_picked_from_a_wider_tensor(error_of, body):
    error, _, report = error_of(body, small=RNG.random((4, 32)) / 640, down=np.eye(32, 8))
    assert error < 0.01
    assert report["layers"][0]["limit"] == pytest.approx(1, 0.01)


def test_what_is_also_joined_to_a_wider_tensor(error_of):
    body = """ a = MatMul(scores, w)
        all = Concat<axis = 1>(boxes, scores) b = MatMul(all, small) y = Add(a, b)"""
    error, _, report = error_of(SLICES + body, lambda: rows((20, 1)), small=np.ones((16, 8)) / 1e3)
    assert error < 0.01
    assert [layer["limit"] for layer in report["layers"]] == pytest.approx([1, 20], 0.02)


def test_a_layer_that_reads_both_stays_float(error_of):
    body = " all = Concat<axis = 1>(boxes, scores) a = MatMul(all, both) y = MatMul(a, w)"
    both = RNG.random((16, 12)) / np.repeat((640, 1), (4, 12))[:, None]
    error, _, report = error_of(SLICES + body, both=both)
    assert error < 0.01
    assert "unlike ranges" in report["layers"][0]["skipped"]


def test_an_infinity_that_no_layer_reads(error_of):
    body = "scores = Slice(x, four, end, one) y = MatMul(scores, w)"
    assert error_of(body, lambda: rows((np.inf, 1)))[0] < 0.01


def test_like_ranges_still_share_a_scale(error_of):
    body = "scores = Slice(x, four, end, one) y = MatMul(scores, w)"
    error, model, report = error_of(body, lambda: rows((2, 1)))
    assert error < 0.01
    assert (model.graph.node[0].op_type, model.graph.node[0].input[0]) == ("QuantizeLinear", "x")
    assert report["layers"][0]["limit"] == pytest.approx(2, 0.02)
