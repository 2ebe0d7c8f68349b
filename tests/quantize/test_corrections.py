"""What the quantizer corrects, and the form that makes its files right and fast elsewhere."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.quantize.common import constants_of, normal, relative_error

ANY_CHANGE = "--max-change", 100


def rounded_to_nearest(w):
    """Of a matrix whose columns are the outputs."""
    steps = np.abs(w).max(0) / 64
    return np.rint(w / steps) * steps


def test_narrow_channels_are_equalized(quantize, save_model, peer):
    text = """g (float[1,8,20,20] x) => (float[1,16,20,20] y) {
        a = Conv(x, w1) b = Relu(a) y = Conv <group=16, pads=[1,1,1,1]> (b, w2)
    }"""
    widths = np.float32([30] + [1] * 15)[:, None, None, None]
    model = save_model(text, w1=normal(16, 8, 1, 1) * widths, w2=normal(16, 1, 3, 3) / widths)
    feed, errors = {"x": normal(1, 8, 20, 20)}, {}
    for method in ("minmax", "auto"):
        path, _ = quantize(model, [feed["x"]], "--method", method, *ANY_CHANGE)
        errors[method] = relative_error(peer(path, feed)[0], peer(model, feed)[0])
    assert errors["auto"] < 0.03 and errors["minmax"] > 0.1


def test_the_bias_takes_back_what_rounding_shifts(quantize, save_model, peer):
    text = "g (float[4000,32] x) => (float[4000,8] y) { y = Gemm(x, w, b) }"
    x = np.random.default_rng(0).integers(0, 256, (4000, 32)).astype(np.float32)
    w = normal(32, 8)
    path, _ = quantize(save_model(text, w=w, b=np.zeros(8)), [x], "--method", "minmax")
    shift = (peer(path, {"x": x})[0] - x @ w).mean(0)
    assert np.abs(shift).max() < 0.01 * np.abs((x @ (rounded_to_nearest(w) - w)).mean(0)).max()


def test_weights_of_like_inputs_make_up_for_each_other(quantize, save_model, peer):
    text = "g (float[500,32] x) => (float[500,8] y) { y = MatMul(x, w) }"
    random, w = np.random.default_rng(0), normal(32, 8)
    x, unseen = np.float32(
        random.integers(0, 246, (2, 500, 1)) + random.integers(0, 11, (2, 500, 32))
    )
    path, _ = quantize(save_model(text, w=w), [x], "--method", "minmax")
    error = relative_error(peer(path, {"x": unseen})[0], unseen @ w)
    assert error < 0.4 * relative_error(unseen @ rounded_to_nearest(w), unseen @ w)


SILU_BLOCK = """g (float[1,16,12,12] x) => (float[1,16,12,12] y) {
    a = Conv <pads=[1,1,1,1]> (x, w1) s = Sigmoid(a) b = Mul(a, s)
    c = Conv <group=16, pads=[1,1,1,1]> (b, w2) d = Relu(c)
    y = Conv(d, w3)
}"""


def test_onnx_runtime_runs_it_in_integers_that_cannot_saturate(quantize, save_model, tmp_path):
    shapes = {"w1": (16, 16, 3, 3), "w2": (16, 1, 3, 3), "w3": (16, 16, 1, 1)}
    model = save_model(SILU_BLOCK, **{name: normal(*shape) / 8 for name, shape in shapes.items()})
    path, _ = quantize(model, [normal(1, 16, 12, 12)])
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(path, options)
    ops = [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]
    assert [op for op in ops if op != "DequantizeLinear"][:5] == [
        "QuantizeLinear",
        "QLinearConv",
        "QLinearSigmoid",
        "QLinearMul",
        "QLinearConv",
    ]
    # Its kernels for AVX2 add two products in 16 bits, except in depthwise layers.
    dense = [w for w in constants_of(onnx.load(path)).values() if w.ndim == 4 and w.shape[1] > 1]
    assert len(dense) == 2 and all(2 * 255 * int(np.abs(w).max()) < 2**15 for w in dense)


@pytest.fixture
def deep_chain(quantize, save_model):
    """Sixty layers with SiLU in int8, and their input."""
    depth, constants, text = 60, {}, "g (float[1,16,64,64] x0) => (float[1,16,64,64] y) {"
    for i in range(depth):
        text += f" a{i} = Conv(x{i}, w{i}, b{i}) s{i} = Sigmoid(a{i}) x{i + 1} = Mul(a{i}, s{i})"
        rotation = np.linalg.qr(normal(16, 16, seed=i))[0][..., None, None]
        constants |= {f"w{i}": 1.3 * rotation, f"b{i}": normal(16, seed=i)}
    model = save_model(f"{text} y = Conv(x{depth}, w0) }}", **constants)
    feed = {"x0": normal(1, 16, 64, 64)}
    return quantize(model, [feed["x0"]], *ANY_CHANGE)[0], feed


def test_integer_layers_give_onnx_runtimes_very_levels(tercel, deep_chain, peer):
    """A level that rounds the other way spreads, so a deep chain shows a single one."""
    path, feed = deep_chain
    ours = tercel.run(path, feed, "--device", "cpu")["y"]
    np.testing.assert_allclose(ours, peer(path, feed)[0], atol=1e-4)


def test_no_level_of_a_silu_is_near_a_tie(deep_chain):
    model = onnx.load(deep_chain[0])
    constants = constants_of(model)
    grids = {
        node.input[0]: [float(constants[name]) for name in node.input[1:]]
        for node in model.graph.node
        if node.op_type == "QuantizeLinear"
    }
    for i in range(60):
        (scale, zero), (gate_scale, _), (y_scale, _) = (
            grids[name] for name in (f"a{i}", f"s{i}", f"x{i + 1}")
        )
        x = np.setdiff1d(np.arange(256) - zero, 0) * scale
        gate = 1 / (1 + np.exp(-x)) / gate_scale
        steps = np.concatenate([gate, x * np.rint(gate) * gate_scale / y_scale])
        assert np.abs(steps % 1 - 0.5).min() > 5e-5
