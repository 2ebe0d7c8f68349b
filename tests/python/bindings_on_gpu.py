"""IOBinding and OrtValue as clients use them on a GPU. test_gpu.py runs this on the simulator."""

import ctypes
import types

import numpy as np
import pytest

from bench.scoreboard.suite import import_tercel
from tests.conformance.common import assert_same, floats, from_text, tercel
from tests.detect.on_simulator import counts

framework = import_tercel("bench.gpu_check.framework")

MODEL = from_text("g (float[?,4] x) => (float[?,4] y, float[?,4] z) { y = Add (x, x) z = Neg (x) }")
X = floats(50, 4)


def session_on(device_id):
    return tercel.InferenceSession(
        MODEL, providers=[("CUDAExecutionProvider", {"device_id": device_id})]
    )


def bind(method, name, tensor):
    method(name, "cuda", tensor.gpu.index, np.float32, tensor.shape, tensor.address.value)


@pytest.mark.parametrize("device_id", [0, "GPU.1"])
def test_pointers_in_and_out(device_id):
    """Memory on the other GPU is copied, as ONNX Runtime does."""
    session, gpu = session_on(device_id), framework.Gpu(0)
    assert (
        session.get_provider_options()["CUDAExecutionProvider"]["device_id"] == str(device_id)[-1]
    )
    binding, y = session.io_binding(), gpu.tensor(0 * X)
    bind(binding.bind_input, "x", gpu.tensor(X))
    bind(binding.bind_output, "y", y)
    binding.bind_output("z", "cuda", 0)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    z = binding.get_outputs()[1]
    assert (z.device_name(), z.__dlpack_device__()) == ("cuda", (2, 0))
    assert "dltensor" in repr(z._ortvalue.to_dlpack())
    assert_same([y.read(), gpu.from_dlpack(z.tensor, 1).read()], [2 * X, -X])
    assert_same(binding.copy_outputs_to_cpu(), [2 * X, -X])


def test_one_value_is_filled_for_each_frame():
    session, value = session_on(0), tercel.OrtValue.ortvalue_from_numpy(0 * X, "cuda", 0)
    binding, kept = session.io_binding(), []
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", "cuda", 0)
    binding.bind_output("z")
    for n in 1, 2, 3:
        value.update_inplace(n * X)
        session.run_with_iobinding(binding, tercel.RunOptions())
        kept += binding.get_outputs()
    assert [each.device_name() for each in kept] == ["cuda", "cpu"] * 3
    assert_same([each.numpy() for each in kept], [k * n * X for n in (1, 2, 3) for k in (2, -1)])
    assert_same(np.from_dlpack(value, device="cpu"), 3 * X)


def test_a_gpu_tensor_that_does_not_name_its_device_is_refused():
    """Nothing would have checked which GPU has it, or waited for its producer."""
    unplaced = types.SimpleNamespace(__dlpack__=framework.Gpu(0).tensor(X).__dlpack__)
    with pytest.raises(tercel.InvalidArgument, match="device type 2"):
        session_on(0).run(None, {"x": unplaced})


def test_an_array_is_uploaded_when_it_is_bound():
    binding, x = (session := session_on(0)).io_binding(), X.copy()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    x[...] = 0
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [2 * X])


def test_set_providers_moves_a_session():
    session = session_on(0)
    session.set_providers(["CPUExecutionProvider"])
    assert (session.device, session.get_providers()) == ("cpu", ["CPUExecutionProvider"])
    assert_same(session.run(["y"], {"x": tercel.OrtValue.ortvalue_from_numpy(X, "cuda")}), [2 * X])


@pytest.mark.skipif(
    not hasattr(ctypes.CDLL("libcuda.so.1"), "sim_read_counters"), reason="no counters"
)
def test_new_addresses_for_each_run_keep_the_cuda_graph():
    session, gpu = session_on(0), framework.Gpu(0)
    binding = session.io_binding()
    for n in range(8):
        bind(binding.bind_input, "x", gpu.tensor(n * X))
        bind(binding.bind_output, "y", y := gpu.tensor(0 * X))
        before = counts()
        session.run_with_iobinding(binding)
        spent = counts() - before
        assert_same(y.read(), 2 * n * X)
    assert (spent["graph_launches"], spent["captures"]) == (1, 0)
