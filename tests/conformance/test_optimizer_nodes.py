"""What ONNX Runtime's optimizer and quantizers write, and early ONNX's experiments."""

import numpy as np
import pytest

from tests.conformance.common import (
    HOST_DEVICES,
    assert_like_peer,
    assert_same,
    floats,
    one_node,
    run_peer,
    run_tercel,
)


def levels(*shape, high=256, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, high, shape).astype(dtype)


def scales(*shape):
    return np.abs(floats(*shape, seed=9)) / 50 + np.float32(0.01)


def case(op, inputs, outputs=1, **attributes):
    return pytest.param(op, inputs, outputs, attributes, id=op)


X, W, BIAS = floats(2, 5, 8), floats(8, 24, seed=1) / 3, floats(24, seed=2)
KEYS, VALUES, IMAGE = floats(2, 6, 8, seed=3), floats(2, 6, 8, seed=4), floats(2, 5, 6, 4)
FLAGS, ENDS = np.int32([[1, 1, 0, 1, 0], [1] * 5]), np.int32([3, 5])
PAST = floats(2, 2, 2, 3, 4, seed=5)
IDS, SEGMENTS = levels(2, 5, high=7, dtype=np.int32), levels(2, 5, high=2, dtype=np.int32)
TABLES = [(7, 8), (6, 8), (2, 8), (8,), (8,)]
SCALE, ZERO = np.array(0.01, np.float32), np.array(120, np.uint8)
HEADS = {"num_heads": 2}
BITS = {"K": 40, "N": 3, "block_size": 16}
WIDE = floats(2, 40)
MICROSOFT = [
    case("Attention", [X, W, BIAS], **HEADS),
    case("Attention", [X, W, BIAS, FLAGS], scale=0.3, **HEADS),
    case("Attention", [X, W, BIAS, ENDS, None, floats(2, 2, 5, 5)], **HEADS),
    case("Attention", [X, W, BIAS, np.int32([4, 5, 1, 2])], **HEADS),
    case("Attention", [X, W, BIAS], qkv_hidden_sizes=[6, 6, 12], **HEADS),
    case("Attention", [X, W, BIAS, None, PAST], 2, unidirectional=1, **HEADS),
    case(
        "QAttention",
        [levels(2, 5, 8), levels(8, 24), BIAS, SCALE, SCALE, ENDS, ZERO, ZERO],
        **HEADS,
    ),
    case("MultiHeadAttention", [X, KEYS, VALUES, BIAS, ENDS], **HEADS),
    case(
        "MultiHeadAttention", [X, X / 2, -X, None, None, None, *PAST], 3, unidirectional=1, **HEADS
    ),
    case("RotaryEmbedding", [X, np.int64([2]), floats(9, 2), floats(9, 2, seed=1)]),
    case("RotaryEmbedding", [X, np.int64(IDS), floats(9, 2), floats(9, 2, seed=1)], interleaved=1),
    case("EmbedLayerNormalization", [IDS, SEGMENTS, *(floats(*s) for s in TABLES), FLAGS], 3),
    case(
        "QEmbedLayerNormalization",
        [IDS, SEGMENTS, *(levels(*s) for s in TABLES), FLAGS, *[SCALE] * 5, *[ZERO] * 5],
        2,
    ),
    case("MatMulNBits", [WIDE, levels(3, 3, 8), scales(9)], bits=4, **BITS),
    case("MatMulNBits", [WIDE, levels(3, 3, 8), scales(9), levels(6), None, floats(3)], **BITS),
    case("MatMulNBits", [WIDE, levels(3, 3, 16), scales(9), levels(9)], bits=8, **BITS),
    case("MatMulBnb4", [WIDE, levels(60), scales(8)], quant_type=0, **BITS),
    case("MatMulBnb4", [WIDE, levels(60), scales(8)], quant_type=1, **BITS),
    case("GatherBlockQuantized", [levels(7, 16), IDS, scales(7, 2)], block_size=16),
    case("NhwcMaxPool", [levels(2, 5, 6, 4)], kernel_shape=[2, 3], strides=[2, 1]),
    case("TransposeMatMul", [X, KEYS], transB=1, alpha=0.5),
    case("Inverse", [floats(2, 4, 4) + 3 * np.eye(4, dtype=np.float32)]),
    case("Trilu", [X, np.array(1)], upper=0),
    case("GatherND", [X, np.int32([[1, 2], [0, 4]])]),
]
EARLY = [
    case("ImageScaler", [IMAGE], scale=0.5, bias=[1.0, 2.0, 3.0, 4.0, 5.0]),
    case("Crop", [IMAGE], border=[1, 2, 0, 1]),
    case("Crop", [IMAGE], border=[1, 2, 0, 0], scale=[3, 2]),
    case("DynamicSlice", [X, np.int64([1, -3]), np.int64([4, 99]), np.int64([1, 2])]),
    case("Scale", [X], scale=1.5),
    case("ParametricSoftplus", [X], alpha=2.0, beta=0.5),
]


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), MICROSOFT)
def test_like_onnxruntime(op, inputs, outputs, attributes):
    assert_like_peer(*one_node(f"com.microsoft.{op}", inputs, outputs, opset=1, **attributes))


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), EARLY)
def test_experiments_like_onnxruntime(op, inputs, outputs, attributes):
    assert_like_peer(*one_node(op, inputs, outputs, opset=7, **attributes))


def standard(op, inputs, **attributes):
    return run_peer(*one_node(op, inputs, **attributes))[0]


def check(op, inputs, expected, **attributes):
    model = one_node(f"com.microsoft.{op}", inputs, len(expected), opset=1, **attributes)
    for device in HOST_DEVICES:
        assert_same(run_tercel(*model, device), expected)


def test_nodes_that_onnxruntime_has_only_for_gpus():
    first, last = (0, 3, 1, 2), (0, 2, 3, 1)
    gamma, beta, w = floats(4, seed=1), floats(4, seed=2), floats(3, 2, 2, 4, seed=3)
    total = IMAGE + floats(2, 4)[:, None, None] + beta
    normal = standard("GroupNormalization", [total.transpose(first), gamma, beta], num_groups=2)
    silu = (normal / (1 + np.exp(-normal))).transpose(last)
    check("GroupNorm", [total, gamma, beta], [silu], groups=2, activation=1)
    inputs = [IMAGE, gamma, beta, floats(2, 4), beta]
    check("SkipGroupNorm", inputs, [normal.transpose(last), total], groups=2, activation=0)
    convolved = standard("Conv", [IMAGE.transpose(first), w.transpose(first)])
    check("NhwcConv", [IMAGE, w], [convolved.transpose(last)])
    check("BiasAdd", [X, BIAS[:8], -X / 2], [X / 2 + BIAS[:8]])
    biased = X + BIAS[:8]
    check("BiasSplitGelu", [X, BIAS[:8]], [biased[..., :4] * standard("Gelu", [biased[..., 4:]])])
    rows = standard("Softmax", [biased.reshape(2, -1)]).reshape(X.shape)
    check("BiasSoftmax", [X, BIAS[:8]], [rows], axis=1, is_inner_broadcast=0)
    check("GemmFastGelu", [X, W, BIAS], [standard("Gelu", [X @ W + BIAS], approximate="tanh")])


def test_quantized_lstm_has_the_weights_that_its_levels_mean():
    w, r = levels(1, 8, 12), levels(1, 3, 12)
    real = [((np.float32(x) - ZERO) * SCALE).transpose(0, 2, 1) for x in (w, r)]
    inputs = [X, w, r, *[None] * 5, *[SCALE[None], ZERO[None]] * 2]
    expected = standard("LSTM", [X, *real], hidden_size=3)
    check("DynamicQuantizeLSTM", inputs, [expected], hidden_size=3)
    rounded = run_peer(
        *one_node("com.microsoft.DynamicQuantizeLSTM", inputs, opset=1, hidden_size=3)
    )
    assert_same(rounded, [expected], atol=0.03)
