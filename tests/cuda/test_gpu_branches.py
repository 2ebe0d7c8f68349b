"""The launches and branches of whole detectors, as the simulated GPU counts them in a dry run."""

import json
from pathlib import Path

import onnx
import pytest

from bench.models import DETECTORS, Options, generate

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "detector.onnx"


@pytest.fixture
def counted(simulated_gpu, tmp_path, monkeypatch):
    """Runs a command in float16, and returns its JSON and the simulator's counters."""
    report = tmp_path / "report.jsonl"
    monkeypatch.setenv("TERCEL_SIM_REPORT", str(report))
    monkeypatch.setenv("TERCEL_SIM_DRY_RUN", "1")

    def run(*arguments):
        result = simulated_gpu.json(*arguments, "--precision", "fp16")
        return result, json.loads(report.read_text().splitlines()[-1])

    return run


@pytest.fixture(params=["demo", "yolox-nano-end2end", "ssd-mobilenet-v2"])
def model(request, tmp_path):
    if request.param == "demo":
        yield DEMO
    elif request.param in DETECTORS:
        path = tmp_path / "model.onnx"
        onnx.save(generate(request.param, Options("plugin")), path)
        yield path
        path.unlink()
    else:
        yield request.getfixturevalue("test_data") / "models" / request.param / "model.onnx"


def test_launches_are_the_simulators_and_form_branches(counted, model):
    plan, planning = counted("inspect", model, "--plan")
    chain, in_chain = counted("bench", model, "--disable", "branches")
    branched, in_branches = counted("bench", model)
    executed = in_branches["executed_kernels"] - planning["executed_kernels"]
    assert executed == plan["launches"] * branched["iterations"]
    assert branched["device_bytes"] == plan["device_bytes"] > 0
    assert in_branches["longest_chain"] < in_chain["longest_chain"] == plan["launches"]
    assert chain["arena_bytes"] * 2 >= branched["arena_bytes"]
