"""Holds a detector's run in float16 to a number of launches and of bytes moved on the device."""

import json

import pytest

# `fast` watches for overflow, which must cost no launch.
in_float16 = pytest.mark.parametrize("precision", ["fp16", "fast"])


def assert_within(gpu, arguments, budget, monkeypatch, tmp_path):
    """`budget` is launches and megabytes. The simulator queues the work, but does not do it."""
    report = tmp_path / "report.jsonl"
    monkeypatch.setenv("TERCEL_SIM_REPORT", str(report))
    monkeypatch.setenv("TERCEL_SIM_DRY_RUN", "1")

    def counted(*command):
        result = gpu.json(*command, *arguments, "--strict-device")
        return result, json.loads(report.read_text().splitlines()[-1])

    plan, _ = counted("inspect", "--plan")
    assert {step["device"] for step in plan["steps"]} == {"cuda"}
    assert plan["host_syncs"] == 0
    assert plan["launches"] <= budget[0]
    assert plan["device_bytes"] <= budget[1] * 1e6
    # With the choices cached, the simulator sees the kernels of the runs alone.
    _, planning = counted("inspect", "--plan")
    bench, running = counted("bench")
    runs = bench["iterations"]
    assert running["executed_kernels"] - planning["executed_kernels"] == runs * plan["launches"]
    assert running["graph_launches"] == runs - 1 > 0
