"""Choosing a GPU and falling back from it, as the command shows them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from tests.cuda.small_models import LAYERS, RANDOM, assert_right, save


@pytest.fixture
def layers(tmp_path):
    return save(tmp_path, LAYERS)


def test_a_node_without_a_kernel_runs_on_the_cpu_unless_that_is_forbidden(simulated_gpu, tmp_path):
    model = save(tmp_path, "r = Relu(x) a = Shrink(r) y = Neg(a)")
    assert_right(simulated_gpu, model)
    assert "(Shrink) has no kernel on cuda:0" in simulated_gpu("bench", model).stderr
    plan = simulated_gpu.json("inspect", model, "--plan")
    assert [step["op"] for step in plan["steps"] if step["device"] == "cpu"] == ["Shrink"]
    assert plan["host_syncs"] == 1
    assert "Shrink" in simulated_gpu("bench", model, "--strict-device", status=2).stderr


def test_devices_go_by_number(simulated_gpu, layers):
    command = type(simulated_gpu)(simulated_gpu.command)
    assert "simulated cuda:1" in command("bench", layers, "--device", "cuda:1").stderr
    assert "simulated cuda:0" in command("bench", layers).stderr
    assert "numbered 0 to 1" in command("bench", layers, "--device", "cuda:2", status=3).stderr


def test_without_a_gpu_cuda_fails_and_auto_takes_the_cpu(simulated_gpu, layers, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_DEVICES", "0")
    assert "GPU" in simulated_gpu("bench", layers, status=3).stderr
    assert "cpu" in type(simulated_gpu)(simulated_gpu.command)("bench", layers).stderr


def test_too_little_device_memory(simulated_gpu, layers, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_MEMORY", "4096")
    assert "out of memory on the GPU" in simulated_gpu("bench", layers, status=3).stderr


def test_int8_on_turing_can_write_into_a_concat(simulated_gpu, tmp_path, monkeypatch, cudnn_plans):
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 20]>
        g (int8[1,16,24,24] x) => (int8[1,32,23,23] y) <float s = {0.0625}, int8 z = {0}> {
            a = DequantizeLinear(x, s, z)
            v = DequantizeLinear(w, s, z)
            c = Conv<pads = [1,1,1,1]>(a, v)
            q = QuantizeLinear(c, s, z)
            d = DequantizeLinear(q, s, z)
            both = Concat<axis = 1>(d, a)
            pooled = MaxPool<kernel_shape = [2,2]>(both)
            y = QuantizeLinear(pooled, s, z)
        }"""
    )
    weights = RANDOM.integers(-2, 3, (16, 16, 3, 3), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, path := tmp_path / "model.onnx")
    inputs = {"x": RANDOM.integers(-128, 128, (1, 16, 24, 24), np.int8)}
    monkeypatch.setenv("TERCEL_SIM_ARCH", "75")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, inputs)
    np.testing.assert_array_equal(
        simulated_gpu.run(path, inputs, "--disable=tuning")["y"], expected
    )
    assert [plan["tensor_cores"] for plan in cudnn_plans()] == [True]
