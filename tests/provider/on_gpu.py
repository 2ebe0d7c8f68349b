"""GPU memory through the provider. test_gpu.py runs this on the simulated GPU."""

import numpy as np
import onnxruntime
import pytest

from bench.provider import devices
from bench.scoreboard.suite import import_tercel
from tests.conformance.common import assert_same, floats, from_text
from tests.detect.on_simulator import counts
from tests.provider.common import session

framework = import_tercel("bench.gpu_check.framework")
DOUBLE = from_text("g (float[?,4] x) => (float[?,4] y) { y = Add (x, x) }")
X = floats(5000, 4)


def test_there_is_a_device_for_each_gpu():
    kinds = [(device.device.type, device.ep_metadata["device_id"]) for device in devices()]
    assert kinds == [(onnxruntime.OrtHardwareDeviceType.GPU, index) for index in "01"]


@pytest.mark.parametrize("index", [0, 1])
def test_bound_pointers_never_visit_the_host(index):
    double, gpu = session(DOUBLE, index=index), framework.Gpu(index)
    binding, x, y = double.io_binding(), gpu.tensor(X), gpu.tensor(0 * X)
    binding.bind_input("x", "cuda", index, np.float32, X.shape, x.address.value)
    binding.bind_output("y", "cuda", index, np.float32, X.shape, y.address.value)
    before = counts()
    double.run_with_iobinding(binding)
    spent = counts() - before
    assert spent["uploaded_bytes"] + spent["downloaded_bytes"] < 1000
    assert_same(y.read(), 2 * X)


def test_repeated_runs_allocate_nothing_and_replay_a_graph():
    double = session(DOUBLE)
    for n in range(6):
        before = counts()
        assert_same(double.run(None, {"x": n * X}), [2 * n * X])
        spent = counts() - before
    assert (spent["allocations"], spent["graph_launches"]) == (0, 1)


def test_on_the_callers_stream():
    stream = framework.Gpu(0).new_stream()
    assert_same(session(DOUBLE, user_compute_stream=str(stream)).run(None, {"x": X}), [2 * X])
