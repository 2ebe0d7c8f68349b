"""Whole detectors stay on the device. They are only planned, so these are at full size."""

import json
from pathlib import Path

import onnx
import pytest

from bench.models import DETECTORS, Options, generate

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "detector.onnx"


def plan_wholly_on_device(gpu, model, precision, *flags):
    plan = gpu.json("inspect", model, "--plan", "--precision", precision, "--strict-device", *flags)
    assert {step["device"] for step in plan["steps"]} == {"cuda"}
    assert plan["host_syncs"] == 0
    assert "direct_conv" not in {step["kernel"] for step in plan["steps"]}
    return plan


def assert_tensor_cores_in_half(gpu, model, cudnn_plans, monkeypatch):
    for architecture in ("80", "90"):
        monkeypatch.setenv("TERCEL_SIM_ARCH", architecture)
        plan_wholly_on_device(gpu, model, "fp16", "--disable", "tuning")
        plans = cudnn_plans()
        assert plans
        for plan in plans:
            assert plan["half"] and plan["tensor_cores"] and not plan["compiled_at_run_time"]


@pytest.fixture(params=["demo", "yolox-nano-end2end"])
def trained(request):
    if request.param == "demo":
        return DEMO
    return request.getfixturevalue("test_data") / "models" / request.param / "model.onnx"


def test_trained_detectors(simulated_gpu, trained, cudnn_plans, monkeypatch):
    assert_tensor_cores_in_half(simulated_gpu, trained, cudnn_plans, monkeypatch)
    plan_wholly_on_device(simulated_gpu, trained, "tf32")
    assert all(plan["tensor_cores"] for plan in cudnn_plans())
    plan_wholly_on_device(simulated_gpu, trained, "fp32")
    assert not any(plan["tensor_cores"] for plan in cudnn_plans())


def test_repeated_runs_are_one_graph_launch_each(simulated_gpu, trained, monkeypatch, tmp_path):
    report = tmp_path / "report.jsonl"
    monkeypatch.setenv("TERCEL_SIM_REPORT", str(report))
    simulated_gpu("run", trained, DEMO.with_name("scene.png"))
    repeats = simulated_gpu.json("bench", trained)["iterations"] - 1
    events = [json.loads(line) for line in report.read_text().splitlines()]
    once, often = (event for event in events if event["event"] == "exit")
    assert often["graph_launches"] - once["graph_launches"] == repeats > 0
    for counter in ("kernel_launches", "matmuls", "cudnn_executions"):
        assert often[counter] == once[counter]
    graph = onnx.load(trained).graph
    pinned_by_bench = len(graph.input) + len(graph.output)
    assert often["allocations"] == once["allocations"] + pinned_by_bench


@pytest.mark.parametrize("family", DETECTORS)
def test_generated_detectors(simulated_gpu, family, tmp_path, cudnn_plans, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_DRY_RUN", "1")
    model = tmp_path / "model.onnx"
    onnx.save(generate(family, Options("plugin")), model)
    assert_tensor_cores_in_half(simulated_gpu, model, cudnn_plans, monkeypatch)
    plan_wholly_on_device(simulated_gpu, model, "tf32")
    model.unlink()
