"""`tercel devices`, inputs that have a default, and refusals that name their remedy."""

import numpy as np
import pytest

from tests.conformance.common import floats, from_text

SCALED = from_text("g (float[2] x, float k) => (float[2] y) <float k = {2}> { y = Mul (x, k) }")
X = floats(2)


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.onnx").write_bytes(SCALED)
    return tmp_path / "m.onnx"


def test_a_default_gives_way_to_an_input(device, model):
    np.testing.assert_array_equal(device.run(model, {"x": X})["y"], 2 * X)
    np.testing.assert_array_equal(device.run(model, {"x": X}, "--input", "k=5")["y"], 5 * X)


def test_an_array_for_a_default_is_not_passed_over(tercel, model, tmp_path):
    np.savez(both := tmp_path / "both.npz", x=X, k=np.float32(5))
    assert "add --input k=" in tercel("run", model, both, status=2).stderr
    np.testing.assert_array_equal(tercel.run(model, {}, both, "--input", f"k={both}")["y"], 5 * X)


def test_refusals_name_a_remedy(tercel, model):
    np.save(longer := model.with_name("x.npy"), floats(3))
    assert "tercel edit --shapes" in tercel("run", model, longer, status=2).stderr
    graph = "g (float[1] x) => (float[1] y) { y = com.microsoft.nchwc.ReorderInput (x) }"
    model.write_bytes(from_text(graph, imports='"com.microsoft.nchwc": 1'))
    assert "ORT_ENABLE_EXTENDED" in tercel("run", model, "--input", "x=1", status=2).stderr


def test_devices_says_why_a_gpu_cannot_be_used(tercel, simulated_gpu, monkeypatch):
    simulated = type(tercel)(simulated_gpu.command)
    found = simulated.json("devices")
    assert [(d["device"], d["usable"]) for d in found["devices"]] == [
        ("cuda:0", True),
        ("cuda:1", True),
        ("cpu", True),
    ]
    assert found["default"] == "cuda:0" and "simulated" in simulated("devices").stdout
    monkeypatch.setenv("TERCEL_SIM_CUDNN_VERSION", "80900")
    found = simulated.json("devices")
    assert found["default"] == "cpu" and "cuDNN" in found["devices"][0]["reason"]
    assert "usage: tercel devices [OPTION" in tercel("devices", "extra", status=2).stderr
