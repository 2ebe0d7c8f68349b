"""What quantized layers compile, on the simulated GPU."""

import subprocess
import sys

import numpy as np
import pytest

from bench.scoreboard.suite import ROOT

TWIN_LAYERS = """g (float[N,32,4,4] x) => (float[N,32,4,4] y) {
    a = Conv <pads=[1,1,1,1]> (x, w1)
    b = Conv <pads=[1,1,1,1]> (a, w2)
    y = Conv(b, w3)
}"""
SCRIPT = """
import sys, numpy as np, tercel
gpu = tercel.InferenceSession(sys.argv[1], device="cuda", disable="tuning")
cpu = tercel.InferenceSession(sys.argv[1], device="cpu")
for batch in (17, 19, 27):
    feed = {"x": np.random.default_rng(batch).normal(size=(batch, 32, 4, 4)).astype(np.float32)}
    (got,), (want,) = gpu.run(None, feed), cpu.run(None, feed)
    assert np.linalg.norm(got - want) < 1e-3 * np.linalg.norm(want), batch
"""


@pytest.fixture
def twin_layers(quantize, save_model):
    """Their zero points are alike in being odd or even, which decides what cuDNN fuses."""
    random = np.random.default_rng(0)
    shapes = {"w1": (32, 32, 3, 3), "w2": (32, 32, 3, 3), "w3": (32, 32, 1, 1)}
    model = save_model(TWIN_LAYERS, **{name: random.normal(size=s) for name, s in shapes.items()})
    return quantize(model, [random.normal(size=(8, 32, 4, 4)).astype(np.float32)])[0]


def test_by_default_nothing_is_compiled(tercel, simulated_gpu, twin_layers, tmp_path, cudnn_plans):
    """A fixed shape is rehearsed while the model loads."""
    tercel("edit", twin_layers, "--batch", 17, "--output", fixed := tmp_path / "fixed.onnx")
    steps = simulated_gpu.json("inspect", fixed, "--plan")["steps"]
    assert sum(step["kernel"].startswith("mma_int8") for step in steps) >= 2
    assert cudnn_plans() == []


def test_layers_and_varying_batches_share_compiled_plans(
    simulated_gpu, twin_layers, cudnn_plans, monkeypatch
):
    simulator, command = simulated_gpu.command
    monkeypatch.setenv("TERCEL_LIBRARY", str(command.with_name("libtercel.so")))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    subprocess.run([simulator, sys.executable, "-c", SCRIPT, twin_layers], check=True)
    # One for the first batch, and one for every other up to 32.
    assert [plan["tensor_cores"] for plan in cudnn_plans()] == [True, True]
