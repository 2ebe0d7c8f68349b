"""Quantized layers in cuDNN's int8, on the simulated GPU."""

import json
import subprocess
import sys

import numpy as np

from bench.scoreboard.suite import ROOT

RANDOM = np.random.default_rng(0)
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


def test_layers_and_varying_batches_share_compiled_plans(
    simulated_gpu, quantize, save_model, tmp_path, monkeypatch
):
    shapes = {"w1": (32, 32, 3, 3), "w2": (32, 32, 3, 3), "w3": (32, 32, 1, 1)}
    model = save_model(TWIN_LAYERS, **{name: RANDOM.normal(size=s) for name, s in shapes.items()})
    path, _ = quantize(model, [RANDOM.normal(size=(8, 32, 4, 4)).astype(np.float32)])
    simulator, command = simulated_gpu.command
    monkeypatch.setenv("TERCEL_SIM_REPORT", str(report := tmp_path / "report.jsonl"))
    monkeypatch.setenv("TERCEL_LIBRARY", str(command.with_name("libtercel.so")))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    subprocess.run([simulator, sys.executable, "-c", SCRIPT, path], check=True)
    events = map(json.loads, report.read_text().splitlines())
    plans = [event for event in events if event["event"] == "cudnn_plan"]
    # One for the first batch, and one for every other up to 32.
    assert [plan["tensor_cores"] for plan in plans] == [True, True]
