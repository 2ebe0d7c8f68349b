"""Files from ONNX Runtime's quantizer, and the benchmark that times them."""

import json
import subprocess
import sys
import types

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from bench.models import Options, generate
from bench.scoreboard.suite import ROOT


@pytest.fixture(scope="module", params=["resnet50", "mobilenet-v2"])
def network(request, tmp_path_factory):
    """A small one with its normalizations folded, and an input."""
    path = tmp_path_factory.mktemp("peer") / "model.onnx"
    model = generate(request.param, Options(form="standard", scale=0.1))
    quantization.quant_pre_process(model, path, skip_symbolic_shape=True)
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return path, {"images": np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)}


@pytest.mark.parametrize(
    ("form", "activations", "per_channel"),
    [
        ("QDQ", "QUInt8", True),
        ("QDQ", "QInt8", False),
        ("QOperator", "QUInt8", False),
        ("QOperator", "QInt8", True),
    ],
)
def test_every_layer_is_integer(tercel, network, tmp_path, form, activations, per_channel):
    (model, feed), path = network, tmp_path / "int8.onnx"
    feeds = [feed]
    quantization.quantize_static(
        model,
        path,
        types.SimpleNamespace(get_next=lambda: feeds.pop() if feeds else None),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
    )
    steps = [
        step["op"] for step in tercel.json("inspect", path, "--plan", "--device", "cpu")["steps"]
    ]
    layers = sum(node.op_type in ("Conv", "Gemm") for node in onnx.load(model).graph.node)
    assert steps.count("IntegerConv") == layers
    # Only the input, the last pooling and the output are converted: every residual is fused.
    assert len(steps) <= layers + 9, steps
    got, want = (tercel.run(path, feed, "--device", name)["logits"] for name in ("cpu", "ref"))
    exact = tercel.run(model, feed, "--device", "cpu")["logits"]
    # A level that rounds the other way spreads, but not beyond quantization's own error.
    assert np.linalg.norm(got - want) < np.linalg.norm(want - exact)


def test_the_benchmark(tercel, save_model):
    text = "g (float[1,8,9,9] x) => (float[1,8,7,7] y) { y = Conv(x, w) }"
    model = save_model(text, w=np.random.default_rng(0).uniform(-0.4, 0.6, (8, 8, 3, 3)))
    flags = ["--threads", "1", "--rounds", "1", "--json", "--build", tercel.command[0].parent]
    command = [sys.executable, "-m", "bench.quantized", model, "--engines", "onnxruntime", *flags]
    entries = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert [len(entry["ms"]) for entry in entries] == [1] * 12
    errors = [entry["error"] for entry in entries if entry["engine"] == "tercel"]
    assert errors[0] == 0 and errors[1] < 1e-3 < min(errors[2:]) and max(errors) < 0.02
