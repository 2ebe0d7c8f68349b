"""What a load and a plan may conclude about a model before they have seen its data."""

from pathlib import Path

import numpy as np
import pytest

from tests.conformance.common import floats, from_text, run_peer
from tests.weights.models import model_of, node, weights

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "detector.onnx"


@pytest.mark.parametrize(
    "body",
    [
        "y = Gather (x, rows)",
        "t = Relu (x) y = Gather <axis = 0> (t, rows)",
        "y, i = TopK <axis = 0> (x, two)",
        "y, rest = Split <axis = 0> (x, sizes)",
    ],
)
def test_a_free_axis_is_not_taken_to_be_one(device, body, tmp_path):
    model = from_text(f"""g (float[N,4] x) => (float[2,4] y)
        <int64[2] rows = {{2, 0}}, int64[1] two = {{2}}, int64[2] sizes = {{2, 1}}> {{ {body} }}""")
    path, feed = tmp_path / "m.onnx", {"x": floats(3, 4)}
    path.write_bytes(model)
    np.testing.assert_array_equal(device.run(path, feed)["y"], run_peer(model, feed)[0])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("channels", "second"), [(33, "Conv"), (3, "Conv"), (13, "ConvTranspose")])
def test_padded_channels_do_not_turn_an_infinity_into_nan(
    simulated_gpu, channels, second, precision, tmp_path
):
    """The sigmoid makes the infinities finite again, and a second output sees them pass a layer."""
    nodes = [
        node("Conv", ["x", "w1"], ["t"]),
        node("Sigmoid", ["t"], ["s"]),
        node(second, ["s", "w2"], ["y"]),
        node("Abs", ["t"], ["a"]),
        node(second, ["a", "positive"], ["z"]),
    ]
    w2 = weights(27, channels, 1, 1) if second == "Conv" else weights(channels, 27, 1, 1)
    constants = {"w1": weights(channels, 33, 1, 1), "w2": w2, "positive": abs(w2) + 0.01}
    model = model_of(nodes, constants, {"x": ("f", [1, 33, 4, 4])}, outputs=("y", "z"))
    path, x = tmp_path / "m.onnx", floats(1, 33, 4, 4)
    path.write_bytes(model)
    x[0, 0, 1, 1], x[0, 32, 2, 3] = np.inf, -np.inf
    outputs = simulated_gpu.run(path, {"x": x}, "--precision", precision)
    tolerance = 1e-2 if precision == "fp16" else 1e-5
    for name, expected in zip("yz", run_peer(model, {"x": x}), strict=True):
        assert not np.isnan(expected).any()
        np.testing.assert_allclose(outputs[name], expected, tolerance, tolerance)


def test_a_plan_foresees_the_waits_of_a_standard_form_detector(tercel, simulated_gpu, tmp_path):
    standard = tmp_path / "standard.onnx"
    tercel("edit", DEMO, "--lower", "--output", standard)
    once = ["--warmup", 0, "--duration", 0, "--iterations", 1]
    counted = simulated_gpu.json("bench", standard, DEMO.with_name("scene.png"), *once)
    assert simulated_gpu.json("inspect", standard, "--plan")["host_syncs"] == counted["host_syncs"]
