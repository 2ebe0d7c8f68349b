"""What `tercel quantize` writes and reports, on small models."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.quantize.common import constants_of, normal, relative_error

ANY_CHANGE = "--max-change", 100
ONE_CONV = "g (float[1,3,H,W] x) => (float[1,4,H,W] y) { [conv] y = Conv(x, w) }"


@pytest.fixture
def one_conv(save_model):
    return save_model(ONE_CONV, w=normal(4, 3, 1, 1))


def test_the_form_and_the_report_against_numpy(quantize, save_model):
    w = normal(4, 3, 1, 1) * np.float32([1, 10, 0.1, 0])[:, None, None, None]
    samples = [normal(1, 3, 40, 50, seed=seed) * (seed + 1) + 2 for seed in range(3)]
    path, report = quantize(save_model(ONE_CONV, w=w), samples, "--method", "minmax")
    model = onnx.load(path)
    constants, makers = constants_of(model), {node.output[0]: node for node in model.graph.node}
    x_node, w_node, bias_node = (makers[name] for name in makers["y"].input)
    assert x_node.op_type == w_node.op_type == bias_node.op_type == "DequantizeLinear"
    x, (scale, zero) = np.stack(samples), (constants[name] for name in x_node.input[1:])
    assert scale == pytest.approx(np.ptp(x) / 255, 0.01)
    assert zero.dtype == np.uint8 and zero == pytest.approx(-x.min() / scale, abs=1)
    levels, scales, zeros = (constants[name] for name in w_node.input)
    assert levels.dtype == zeros.dtype == np.int8 and not zeros.any()
    assert np.abs(levels).max((1, 2, 3)).tolist() == [64, 64, 64, 0] and scales.min() > 0
    bias, bias_scales, _ = (constants[name] for name in bias_node.input)
    assert bias.dtype == np.int32 and np.array_equal(bias_scales, scale * scales)
    (layer,) = report["layers"]
    assert (layer["name"], layer["input"], report["samples"]) == ("conv", "x", 3)
    assert (layer["minimum"], layer["maximum"]) == pytest.approx((x.min(), x.max()))
    assert layer["input_error"] == pytest.approx(
        relative_error(np.rint(x / scale) * scale, x), 0.02
    )
    rounded = levels * scales[:, None, None, None]
    assert layer["weight_error"] == pytest.approx(relative_error(rounded, w), 1e-3)
    assert report["int8_share"] == 1
    assert report["speedup"] == pytest.approx(report["float_ms"] / report["int8_ms"], 1e-3)


@pytest.mark.parametrize("percentile", [90, 99.9, 100])
def test_percentiles_of_what_is_not_zero(quantize, one_conv, percentile):
    samples = [np.maximum(normal(1, 3, 60, 60, seed=seed), 0) * 3**seed for seed in range(3)]
    x = np.stack(samples)
    limits = [
        quantize(one_conv, order, "--percentile", percentile, *ANY_CHANGE)[1]["layers"][0]["limit"]
        for order in (samples, samples[::-1])
    ]
    assert limits[0] == limits[1] == pytest.approx(np.percentile(x[x > 0], percentile), 0.01)


def test_entropy_clips_outliers_but_not_an_even_spread(quantize, one_conv):
    spiked, even = normal(1, 3, 300, 300), np.linspace(-5, 5, 270000, dtype=np.float32)
    spiked[0, 0, 0, :2] = 60
    flags = "--method", "entropy", *ANY_CHANGE
    reports = [quantize(one_conv, [x.reshape(spiked.shape)], *flags)[1] for x in (spiked, even)]
    limits = [report["layers"][0]["limit"] for report in reports]
    assert 3.5 < limits[0] < 8
    assert limits[1] == pytest.approx(5, 0.01)


def test_mse_has_the_least_squared_error_where_clipping_counts_fourfold(quantize, one_conv):
    x = np.random.default_rng(0).exponential(size=(1, 3, 300, 300)).astype(np.float32) ** 1.5

    def error(limit):
        clipped = np.minimum(x, limit)
        rounded = np.rint(clipped * 255 / limit) * limit / 255
        return np.sum((rounded - clipped) ** 2) + 4 * np.sum((clipped - x) ** 2)

    x[0, 0, 0, 0] = 2 * x.max()
    limit = quantize(one_conv, [x], "--method", "mse")[1]["layers"][0]["limit"]
    assert limit < x.max()
    assert error(limit) < 1.02 * min(map(error, np.linspace(10, x.max(), 100)))


BLOCK = """g (float[1,3,16,16] x) => (float[1,8] y, float[1,16,8,8] side) {
    a = Conv <pads=[1,1,1,1]> (x, w1)
    b = BatchNormalization(a, gain, shift, shift, gain)
    c = Relu(b)
    d = MaxPool <kernel_shape=[2,2], strides=[2,2]> (c)
    e = Conv <group=16, pads=[1,1,1,1]> (d, w2)
    f = Mul(column, e)
    h = Add(f, d)
    i = Relu(h)
    j = Concat <axis=1> (i, d)
    [head] k = Conv(j, w3)
    l = Flatten(k)
    m = Gemm <transB=1> (l, w4)
    n = MatMul(m, w5)
    y = Sigmoid(n)
    side = Exp(d)
}"""


@pytest.fixture
def block(save_model):
    shapes = {"w1": (16, 3, 3, 3), "w2": (16, 1, 3, 3), "w3": (2, 32, 1, 1), "w4": (9, 128)}
    weights = {name: normal(*shape) / np.prod(shape[1:]) ** 0.5 for name, shape in shapes.items()}
    vectors = {"gain": 1 + normal(16) ** 2, "shift": normal(16) / 4, "column": normal(16, 1, 1)}
    return save_model(BLOCK, w5=normal(9, 8) / 3, **weights, **vectors)


def test_a_network_runs_in_integers_everywhere(device, quantize, block, peer):
    feed = {"x": normal(1, 3, 16, 16)}
    path, _ = quantize(block, [feed["x"]])
    got = device.run(path, feed)
    for name, exact, want in zip(got, peer(block, feed), peer(path, feed), strict=True):
        assert relative_error(got[name], exact) < 0.03
        assert relative_error(got[name], want) < 0.01
    steps = [step["op"] for step in device.json("inspect", path, "--plan")["steps"]]
    assert steps.count("IntegerConv") == (0 if device.name == "ref" else 5)


def test_what_leads_to_no_layer_reads_floats(quantize, block):
    nodes = onnx.load(quantize(block, [normal(1, 3, 16, 16)])[0]).graph.node
    reads = {node.op_type: list(node.input) for node in nodes}
    assert (reads["Exp"], reads["Sigmoid"]) == (["d"], ["n"])
    assert not {"BatchNormalization", "Mul"} & set(reads)


def test_expected_distances_stay_float(quantize, save_model):
    text = """g (float[1,3,4,5] x) => (float[1,1,4,5] y) {
        a = Conv(x, w) p = Softmax <axis=1> (a) y = Conv(p, steps)
    }"""
    model = save_model(text, w=normal(16, 3, 1, 1), steps=np.arange(16).reshape(1, 16, 1, 1))
    path, _ = quantize(model, [normal(1, 3, 4, 5)])
    assert list(onnx.load(path).graph.node[-1].input) == ["p", "steps"]


def test_excluded_layers_stay_float(quantize, block):
    path, report = quantize(block, [normal(1, 3, 16, 16)], "--exclude", "he*")
    assert [layer["skipped"] for layer in report["layers"]] == [None, None, "excluded", None, None]
    (head,) = (node for node in onnx.load(path).graph.node if node.name == "head")
    assert list(head.input) == ["j", "w3"]


def test_a_channel_of_tiny_weights_keeps_its_bias_in_onnx_runtime(quantize, save_model, peer):
    text = "g (float[1,1,2,2] x) => (float[1,2,2,2] y) { a = Conv(x, w, b) y = Conv(a, same) }"
    same = np.eye(2).reshape(2, 2, 1, 1)
    model = save_model(text, w=np.full((2, 1, 1, 1), 1e-12), b=[3, 3], same=same)
    x = normal(1, 1, 2, 2)
    np.testing.assert_allclose(peer(quantize(model, [x])[0], {"x": x})[0], 3, rtol=1e-5)


# Each reads c, of shape [1,4,6,6], and gives y.
OLD_NODES = [
    (7, 'y = Upsample <scales=[1.0,1.0,2.0,3.0], mode="linear"> (c)', 4),
    (7, "y = BatchNormalization <spatial=1> (r, four, four, four, four)", 4),
    (9, "y = Upsample(c, grow)", 4),
    (9, "y = Slice <starts=[1,-4], ends=[3,99], axes=[1,3]> (c)", 4),
    (9, "y, i = TopK <k=2, axis=1> (c)", 4),
    (9, "y = Dropout <ratio=0.3> (c)", 4),
    (9, "i = ArgMax <axis=1> (r) u = ReduceMin <axes=[1]> (c) y = Scatter <axis=1> (c, i, u)", 4),
    (10, "y = Resize(c, grow)", 4),
    (10, "y = Resize(c, shrink)", 4),
    (10, "y = Clip <max=0.5> (c)", 4),
    (10, "y = Pad <pads=[0,0,1,2,0,1,0,0], value=1.5> (c)", 4),
    (11, "y = Resize(c, empty, grow)", 4),
    (11, "y = Softmax(c)", 4),
    (11, "y = LogSoftmax <axis=2> (c)", 4),
    (11, "y = Softmax <axis=3> (c)", 4),
    (12, "s, y = Split <axis=1, split=[1,3]> (c)", 4),
    (
        12,
        "s = ReduceSum <axes=[2]> (c) t = Squeeze <axes=[0,2]> (s) y = Unsqueeze <axes=[1]> (t)",
        3,
    ),
    (
        12,
        "m = ReduceMax <keepdims=0> (c) b = Cast <to=9> (m) y = If(b) <"
        "then_branch = t () => (float[?,?,?] p) { p = Squeeze <axes=[0]> (c) },"
        "else_branch = e () => (float[?,?,?] q) { q = Squeeze <axes=[0]> (r) }>",
        3,
    ),
]


def old_model(save_model, opset, nodes, rank):
    """Its convolution is exact on whole numbers from -16 to 239, so only the raising can differ."""
    text = f"g (float[1,4,6,6] x) => (float[{','.join('?' * rank)}] y)"
    constants = {"four": [1, 2, 3, 4], "grow": [1, 1, 1.5, 2], "shrink": [1, 1, 0.6, 0.7]}
    w = np.eye(4).reshape(4, 4, 1, 1) / 128
    body = f"{{ c = Conv(x, w) r = Relu(c) {nodes} }}"
    return save_model(text + body, opset, w=w, empty=[], mixed=[1, 1, 2, 0.5], **constants)


@pytest.mark.parametrize(("opset", "nodes", "rank"), OLD_NODES)
def test_raising_the_opset_keeps_the_meaning(quantize, save_model, peer, opset, nodes, rank):
    model = old_model(save_model, opset, nodes, rank)
    x = np.random.default_rng(0).permutation(np.linspace(-16, 239, 144, dtype=np.float32).round())
    feed = {"x": x.reshape(1, 4, 6, 6)}
    path, report = quantize(model, [feed["x"]], "--method", "minmax")
    assert (report["opset_before"], report["opset"]) == (opset, 13)
    np.testing.assert_allclose(peer(path, feed)[0], peer(model, feed)[0], rtol=1e-5, atol=1e-6)


@pytest.fixture
def refusal(tercel, tmp_path):
    """The message of a failure, which must leave the old output alone."""

    def run(model, *flags, samples=None):
        (folder := tmp_path / "samples").mkdir(exist_ok=True)
        for index, array in enumerate([normal(1, 3, 2, 2)] if samples is None else samples):
            np.save(folder / f"{index}.npy", array)
        (output := tmp_path / "old.onnx").write_text("old")
        done = tercel(
            "quantize", model, "--calibration", folder, "--output", output, *flags, status=2
        )
        assert output.read_text() == "old"
        return done.stderr

    return run


def test_files_that_cannot_be_raised(refusal, save_model):
    assert "opset 6 cannot be raised" in refusal(old_model(save_model, 6, "y = Relu(r)", 4))
    message = refusal(old_model(save_model, 10, "[up] y = Resize(c, mixed)", 4))
    assert "cannot raise opset 10 to 13" in message and "'up'" in message


def test_bad_input_is_named(refusal, one_conv):
    assert "holds no JPEG" in refusal(one_conv, samples=[])
    assert "did you mean 'conv'" in refusal(one_conv, "--exclude", "conv2")
    assert "no Conv, Gemm or MatMul to quantize" in refusal(one_conv, "--exclude", "*")
    assert "at most 100" in refusal(one_conv, "--percentile", "101")
    assert "at most 100" in refusal(one_conv, "--max-change", "101")
    assert "needs labelled pictures" in refusal(one_conv, "--max-drop", "1")
    assert "the method is another" in refusal(one_conv, "--percentile", "9", "--method", "entropy")
    assert "will not write over" in refusal(one_conv, "--output", one_conv)
    message = refusal(one_conv, samples=[np.full((1, 3, 2, 2), np.nan, np.float32)])
    assert "0.npy" in message and "'x' holds a NaN" in message


def test_a_quantized_file_is_refused(refusal, quantize, one_conv):
    assert "quantized already" in refusal(quantize(one_conv, [normal(1, 3, 2, 2)])[0])


def test_strays_are_skipped_with_a_note(tercel, one_conv, tmp_path):
    folder = tmp_path / "photos"
    (folder / "day 1").mkdir(parents=True)
    Image.new("RGB", (8, 6), (10, 200, 30)).save(folder / "day 1" / "A.JPEG.bak", "PNG")
    Image.new("L", (5, 5), 90).save(folder / "grey.jpg")
    strays = {
        ".DS_Store": b"\0\0\0\1Bud1",
        "labels.txt": b"cat\n",
        "empty.png": b"",
        "a.zip": b"PK",
    }
    for name, content in strays.items():
        (folder / name).write_bytes(content)
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to(folder)
    done = tercel("quantize", one_conv, "--calibration", folder, "--output", tmp_path / "q.onnx")
    assert all(f"skipping {folder / name}:" in done.stderr for name in [*strays, "pipe", "loop"])
    assert "by minmax on 2 files" in done.stdout
    assert done.stdout.splitlines()[1].split()[:5] == ["conv", "Conv", "10", "200", "200"]


def test_memory_does_not_grow_with_the_folder(tercel, one_conv, tmp_path):
    """By the 77th sample, as many are kept as ever will be."""
    np.save(sample := tmp_path / "sample.npy", normal(1, 3, 256, 256))
    peaks = []
    for count in (77, 400):
        (folder := tmp_path / str(count)).mkdir()
        for index in range(count):
            os.link(sample, folder / f"{index}.npy")
        flags = ["--calibration", folder, "--output", tmp_path / "q.onnx", "--method", "entropy"]
        peaks.append(peak_bytes([*tercel.command, "quantize", one_conv, *flags, "--device", "cpu"]))
    assert peaks[1] < peaks[0] + 4 * sample.stat().st_size


def peak_bytes(command):
    """Through a small interpreter, since a child's figure starts from its parent's."""
    script = (
        "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], "
        "sys.argv[1:]), 0); print(usage.ru_maxrss); sys.exit(status != 0)"
    )
    environment = os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"}
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", script, *command], env=environment
    )
    return 1024 * int(output.split()[-1])
