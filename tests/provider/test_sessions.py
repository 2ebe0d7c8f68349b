"""The provider on whichever device it finds. test_gpu.py runs this on the simulated GPU too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from bench.provider import devices
from bench.scoreboard.suite import import_tercel
from tests.conformance.common import assert_same, floats, from_text, run_peer, tercel
from tests.operators.detection_cases import model_of
from tests.operators.test_mmdeploy import FAMILIES, cases_of
from tests.provider.common import groups_taken, session, stored_tensors
from tests.python.processes import DEMO

provider = import_tercel("tercel.onnxruntime_provider")
AFFINE = from_text("""g (float[?,?] x) => (float[?,?] y) <float k = {3}> {
    scaled = Mul (x, k)
    y = Relu (scaled)
}""")
X = floats(4, 3)


def test_free_shapes_and_concurrent_runs():
    shared = session(AFFINE)
    inputs = [floats(n % 5, 7 + n % 3, seed=n) for n in range(60)]
    with ThreadPoolExecutor(4) as threads:
        outputs = list(threads.map(lambda x: shared.run(None, {"x": x})[0], inputs))
    assert_same(outputs, [np.maximum(3 * x, 0) for x in inputs])


def test_what_is_left_to_onnxruntime_splits_the_graph():
    """The weights' dequantization goes with the node that reads them."""
    model = from_text("""g (float[4,3] x) => (float[4,3] y)
        <int8[3] levels = {1, 2, 3}, float scale = {0.5}> {
        a = Neg (x)
        w = DequantizeLinear (levels, scale)
        text = Cast <to = 8> (a)
        b = Cast <to = 1> (text)
        c = Abs (a)
        d = Mul (b, w)
        y = Add (d, c)
    }""")
    split = session(model, whole=False)
    assert groups_taken(split) == [["Abs", "Neg"], ["Add", "DequantizeLinear", "Mul"]]
    assert_same(split.run(None, {"x": X}), run_peer(model, {"x": X}))


def test_control_flow_is_taken_whole():
    model = from_text("""g (float[4,3] x, int64 n) => (float[4,3] y) <float[3] step = {1, 2, 3}> {
        y = Loop (n, "", x) <body = body (int64 i, bool go, float[] t) => (bool on, float[] u) {
            on = Identity (go)
            sum = Add (t, step)
            u = Sub (sum, x)
        }>
    }""")
    assert_same(
        session(model).run(None, {"x": X, "n": np.array(3)}), [np.float32([3, 6, 9]) - 2 * X]
    )


def test_an_input_with_a_default():
    scaled = session(
        from_text("g (float[4,3] x, float k) => (float[4,3] y) <float k = {2}> { y = Mul (x, k) }")
    )
    assert_same(scaled.run(None, {"x": X}), [2 * X])
    assert_same(scaled.run(None, {"x": X, "k": np.array(5, np.float32)}), [5 * X])


@pytest.mark.parametrize("family", FAMILIES)
def test_plugin_nodes_in_the_middle_of_a_graph(family):
    """Nothing in the file gives the types of their outputs."""
    cases = cases_of(family)
    model = model_of(cases.nodes, cases.inputs, [f"after {name}" for name in cases.expected])
    for name in cases.expected:
        model.graph.node.add(op_type="Abs", input=[name], output=[f"after {name}"])
    outputs = session(model.SerializeToString()).run(None, cases.inputs)
    assert_same(outputs, [abs(array) for array in cases.expected.values()])


def test_a_plugin_node_by_the_providers_name():
    devices()
    options, images = (
        onnxruntime.SessionOptions(),
        {"images": np.zeros((1, 3, 240, 320), np.float32)},
    )
    options.register_custom_ops_library(provider.get_library_path())
    named = onnxruntime.InferenceSession(
        DEMO, options, [(provider.get_ep_name(), {"score_threshold": "0"})]
    )
    assert named.get_providers()[0] == provider.get_ep_name()
    assert named.run(None, images)[0].item() > 0 == session(DEMO).run(None, images)[0].item()


def test_every_plugin_node_is_declared_and_its_refusal_explained(capfd):
    plugins = [op for op in tercel.list_operators() if op.domain in ("trt.plugins", "mmdeploy")]
    assert plugins
    for op in plugins:
        model = model_of([], {"x": X}, ["y"])
        model.opset_import.add(domain="trt.plugins", version=1)
        model.graph.node.add(op_type=op.name, domain=op.domain, input=["x"], output=["y"])
        model.graph.node[0].attribute.add(name="mystery", type=2, i=1)
        with pytest.raises(Exception, match=op.name):
            session(model.SerializeToString(), whole=False)
        assert f"({op.name}) is left to other providers: Tercel: " in capfd.readouterr().err


def test_errors_have_tercels_message():
    gather = session(
        from_text("g (float[4,3] x, int64[1] i) => (float[1,3] y) { y = Gather (x, i) }")
    )
    with pytest.raises(InvalidArgument, match=r"Tercel: .*index"):
        gather.run(None, {"x": X, "i": np.array([9])})
    assert_same(gather.run(None, {"x": X, "i": np.array([2])}), [X[2:3]])
    for settings, message in [
        ({"precision": "int3"}, "must be fp32"),
        ({"thread": "1"}, "unknown"),
    ]:
        with pytest.raises((Fail, InvalidArgument, RuntimeError), match=message):
            session(AFFINE, **settings)


def test_worked_cases_of_the_plugins(test_data):
    models = sorted(test_data.glob("plugin-cases/*/model.onnx"))
    assert models
    for model in models:
        feed, expected = stored_tensors(model, loaded := session(model))
        assert_same(loaded.run(None, feed), expected)
