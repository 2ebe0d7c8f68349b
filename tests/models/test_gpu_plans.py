"""At full size, a detector in either form never leaves the GPU. Planned only, on the simulator."""

import onnx
import pytest

from bench.models import DETECTORS, Options, generate


@pytest.mark.parametrize("family", DETECTORS)
@pytest.mark.parametrize("form", ["plugin", "standard"])
def test_every_step_is_on_the_device(simulated_gpu, tmp_path, family, form, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_DRY_RUN", "1")
    model = tmp_path / "model.onnx"
    onnx.save(generate(family, Options(form)), model)
    plan = simulated_gpu.json("inspect", model, "--plan")
    model.unlink()
    assert {step["device"] for step in plan["steps"]} == {"cuda"}
    assert (plan["segments"], plan["host_syncs"]) == (1, 0)
