"""What cuDNN has compiled is saved, so that a later load compiles nothing."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from tests.cuda.small_models import RANDOM, assert_right, save

INPUTS = {
    name: RANDOM.integers(-128, 128, (1, 16, side, side), np.int8)
    for name, side in (("x", 24), ("u", 26))
}


@pytest.fixture
def compilations(events):
    return lambda: sum(event["cudnn_compilations"] for event in events("exit"))


@pytest.fixture
def distinct_kernels(library_versions):
    """Of the two layers below, which share one where cuDNN has sound kernel caches."""
    return 1 if library_versions["cuDNN"] >= (9, 19) else 2


@pytest.fixture
def run_int8(simulated_gpu, tmp_path, monkeypatch):
    """Runs two layers that differ in size, on cuDNN, which has no precompiled kernel for them."""
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 20]>
        g (int8[1,16,24,24] x, int8[1,16,26,26] u) => (int8[1,16,24,24] y, int8[1,16,26,26] v)
        <float s = {0.0625}, int8 z = {0}> {
            y = QLinearConv<pads = [1,1,1,1]>(x, s, z, w, s, z, s, z)
            v = QLinearConv<pads = [1,1,1,1]>(u, s, z, w, s, z, s, z)
        }"""
    )
    weights = RANDOM.integers(-2, 3, (16, 16, 3, 3), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, path := tmp_path / "model.onnx")
    expected = onnxruntime.InferenceSession(path).run(None, INPUTS)
    monkeypatch.setenv("TERCEL_SIM_ARCH", "89")

    def run(disable="tuning"):
        got = simulated_gpu.run(path, INPUTS, "--disable", disable)
        np.testing.assert_array_equal(got["y"], expected[0])
        np.testing.assert_array_equal(got["v"], expected[1])

    return run


def test_only_a_sound_plan_spares_a_compilation(
    run_int8, cache_folder, compilations, distinct_kernels, monkeypatch
):
    run_int8()
    assert compilations() == distinct_kernels
    one, other = cache_folder.iterdir()
    run_int8()
    assert compilations() == 0

    for damaged in (one.read_bytes()[:-1] + b" ", other.read_bytes()):
        one.write_bytes(damaged)
        run_int8()
        assert compilations() == 1
        assert one.read_bytes() != damaged
    run_int8()
    assert compilations() == 0

    # A saved plan that is refused in its proof, or is wrong there, is compiled again.
    for variable, value in (("FAIL", "cudnnBackendExecute:1"), ("DEFECT", "wrong:1")):
        with monkeypatch.context() as planted:
            planted.setenv(f"TERCEL_SIM_{variable}", value)
            run_int8()
        assert compilations() > 0


def test_nothing_is_saved_without_the_cache(run_int8, cache_folder, compilations, distinct_kernels):
    run_int8(disable="tuning,tuning-cache")
    assert compilations() == distinct_kernels
    assert not cache_folder.exists()


def test_a_fusion_that_tune_chose_is_not_compiled_again(
    simulated_gpu, tmp_path, cache_folder, compilations, monkeypatch
):
    model = save(tmp_path, "c = Conv<pads = [1,1,1,1]>(x, w, b) s = Sigmoid(c) y = Mul(c, s)")
    flags = ("--precision", "fp16")
    monkeypatch.setenv("TERCEL_SIM_MMA_MS", "100")
    simulated_gpu("inspect", model, "--plan", "--tune", *flags)
    assert compilations() > 0
    steps = simulated_gpu.json("inspect", model, "--plan", *flags)["steps"]
    assert "cudnn_tensor_cores" in [step["kernel"] for step in steps]
    assert_right(simulated_gpu, model, *flags)
    assert compilations() == 0
