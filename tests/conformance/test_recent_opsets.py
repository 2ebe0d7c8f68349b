"""What opsets 28 and 29 added, beyond the official cases, against ONNX's reference."""

from itertools import product

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from tests.conformance.batch import Batch
from tests.conformance.common import assert_like_peer, floats, from_text, one_node, run_tercel
from tests.conformance.common import tercel as library

CODEBOOK_FORMATS = {
    f"gguf:iq{name}" for name in ["1_s", "1_m", "2_xxs", "2_xs", "2_s", "3_xxs", "3_s"]
}


def integers(end, *shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, end, shape).astype(dtype)


def test_block_formats_decode_exactly(tercel, tmp_path):
    batch = Batch(29)
    for name in sorted(GGUF_FORMATS.keys() - CODEBOOK_FORMATS):
        elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
        batch.add(
            "DequantizePacked", integers(256, 24 * size), format=name, shape=[12, 2 * elements]
        )
    batch.check(tercel, tmp_path, batch.by_onnx_reference(), 0, 0)


@pytest.mark.parametrize("name", sorted(CODEBOOK_FORMATS))
def test_formats_with_a_codebook_are_refused_by_name(name):
    model, feed = one_node("DequantizePacked", [integers(9, 0)], opset=29, format=name, shape=[0])
    with pytest.raises(library.Unsupported, match=name):
        run_tercel(model, feed)


def test_packing_both_ways(tercel, tmp_path):
    packs, unpacks, codes = Batch(29), Batch(29), []
    digits = [
        {"bits": 3},
        {"bits": 8},
        {"radix": 3, "group_size": 39},
        {"radix": 255, "group_size": 7},
    ]
    forms = list(product(digits, [TensorProto.UINT8, TensorProto.UINT32], [0, 1]))
    for form, word, axis in forms:
        codes.append(integers(form.get("radix") or 2 ** form["bits"], 2, 41, 3))
        packs.add("Pack", codes[-1], axis=axis, output_type=word, **form)
    packed = packs.check(tercel, tmp_path, packs.by_onnx_reference())
    for (form, _, axis), words, x in zip(forms, packed, codes, strict=True):
        unpacks.add("Unpack", words, np.array(x.shape[axis]), axis=axis, **form)
    unpacks.check(tercel, tmp_path, codes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Pack", [np.array([8], np.uint8)], {"bits": 3}, "code 8 is not below 8"),
        ("Pack", [integers(2, 1)], {"bits": 3, "radix": 3}, "either bits"),
        ("Pack", [integers(2, 1)], {"radix": 2, "group_size": 63}, "do not fit"),
        ("Unpack", [integers(2, 2), np.array(9)], {"bits": 3}, "9 codes fill 4 words"),
        ("Unpack", [integers(2, 2), np.array(-1)], {"bits": 3}, "-1 codes"),
        ("DequantizePacked", [integers(2, 33)], {"format": "gguf:q8_0", "shape": [32]}, r"\[34\]"),
        ("GroupedMatMul", [floats(1, 2), floats(3, 2, 2), np.array([[3]])], {}, "index 3"),
        ("SwiGLU", [floats(2, 2), floats(2)], {}, "B must have shape"),
    ],
)
def test_bad_operands_are_refused(op, inputs, attributes, message):
    with pytest.raises(library.TercelError, match=message):
        run_tercel(*one_node(op, inputs, opset=29, **attributes))


def test_operators_that_have_tuned_forms(device, tmp_path):
    batch, x = Batch(29), floats(2, 3, 4, 6)
    for (a, transposed), c in product([(x, 0), (x, 1), (floats(6), 1)], [floats(5), floats(1)]):
        b = floats(5, 4 if a is x and transposed else 6, seed=1)
        batch.add("Gemm", a, b, c, constants=[1, 2], transA=transposed, transB=1, beta=2.0)
    batch.add("Gemm", x, floats(6, 5), floats(3, 1, 5), alpha=0.5)
    batch.add("SpaceToDepth", x, blocksize=2, mode="CRD")
    batch.add("MeanVarianceNormalization", x, epsilon=0.5)
    batch.add("SwiGLU", x, -x, alpha=0.5)
    batch.add("GeGLU", x, -x, approximate="tanh")
    batch.add(
        "CausalConvWithState", x[0], floats(4, 1, 3), None, floats(3, 4, 8), outputs=2, dilation=4
    )
    shifts = np.array([-1, 0, 3, 8, 31, 32, 64, 100])
    for dtype, direction in product([np.int8, np.int32, np.int64], ["LEFT", "RIGHT"]):
        batch.add(
            "BitShift", np.array([[-77], [77]], dtype), shifts.astype(dtype), direction=direction
        )
    for data in (floats(4), np.array([-3, 1, 2**31 - 1, 9], np.int32)):
        places = np.array([0, 2, 0, -2], np.int32)
        batch.add("ScatterElements", data, places, data[[1, 2, 0, 2]], reduction="mean")
        batch.add("ScatterND", data, places[:, None], data[[1, 2, 0, 2]], reduction="mean")
    batch.check(device, tmp_path, batch.by_onnx_reference())


@pytest.mark.parametrize(("peak_axis", "keeps"), [(1, 1), (0, 1), (1, 0)])
def test_a_spelled_out_log_softmax_is_recognised_only_where_it_is_one(peak_axis, keeps):
    model = from_text(f"""g (double[2,2] x) => (y)
            <int64[1] a = {{{peak_axis}}}, int64[1] b = {{1}}> {{
        peak = ReduceMax (x, a)
        shifted = Sub (x, peak)
        terms = Exp (shifted)
        sum = ReduceSum <keepdims = {keeps}> (terms, b)
        log = Log (sum)
        y = Sub (shifted, log)
    }}""")
    feed = {"x": np.array([[0, -40], [1, 3]], np.float64)}
    assert_like_peer(model, feed)
    if (peak_axis, keeps) == (1, 1):
        np.testing.assert_allclose(run_tercel(model, feed)[0][0, 0], -np.exp(-40), 1e-9)


def test_a_zero_from_mod_has_the_divisors_sign(device, tmp_path):
    batch = Batch(28)
    x, y = np.array([[-4], [4], [-1]], np.float32), np.array([2, -2, np.inf], np.float32)
    batch.add("Mod", x, y)
    (rest,) = batch.check(device, tmp_path, [np.mod(x, y)])
    np.testing.assert_array_equal(np.signbit(rest), np.signbit(np.mod(x, y)))


@pytest.mark.parametrize(("opset", "first"), [(17, 4 / 46), (29, 0.08)])
def test_the_hamming_window_changes_with_the_opset(opset, first):
    (window,) = run_tercel(*one_node("HammingWindow", [np.array(8)], opset=opset))
    assert window[0] == pytest.approx(first, 1e-5)


@pytest.mark.parametrize("dtype", [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn])
class TestSixBitFloats:
    def test_rounding(self, dtype):
        x = np.arange(-40, 40, 1 / 64, np.float32)
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        (y,) = run_tercel(*one_node("Cast", [x], opset=28, to=to))
        assert y.dtype == dtype and y.tobytes() == x.astype(dtype).tobytes()

    @pytest.mark.parametrize("raw", [False, True])
    def test_files_are_read_and_written(self, tercel, tmp_path, dtype, raw):
        every = np.arange(63, 0, -1, np.uint8).view(dtype)
        stored = numpy_helper.from_array(every, "w")
        if not raw:
            stored.ClearField("raw_data")
            stored.int32_data.extend(every.view(np.uint8).tolist())
        graph = "g (float s) => (float[63] y) { y = DequantizeLinear (w, s) }"
        model = onnx.load_from_string(from_text(graph, 28))
        model.graph.initializer.append(stored)
        onnx.save(model, tmp_path / "in.onnx")
        y = tercel.run(tmp_path / "in.onnx", {"s": np.array(2, np.float32)})["y"]
        np.testing.assert_array_equal(y, 2 * every.astype(np.float32))
        tercel("edit", tmp_path / "in.onnx", "--fold", "--output", tmp_path / "out.onnx")
        (written,) = onnx.load(tmp_path / "out.onnx").graph.initializer
        assert numpy_helper.to_array(written).tobytes() == every.tobytes()
