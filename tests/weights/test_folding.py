"""Heavy constant nodes are folded by the tuned kernels, and never hold up a load for long."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.conformance.common import assert_same, floats, run_peer
from tests.weights.models import levels, model_of, node, weights

A, B = weights(320, 320), weights(320, 320, seed=2)
# The nodes that give "c", and their constants.
HEAVY = {
    "MatMul": ([node("MatMul", ["a", "b"], ["c"])], {"a": A, "b": B}),
    "Einsum": ([node("Einsum", ["a", "b"], ["c"], equation="ij,kj->ik")], {"a": A, "b": B}),
    "Conv": (
        [node("Conv", ["a", "b"], ["c"], pads=[1] * 4)],
        {"a": floats(1, 48, 32, 32), "b": weights(48, 48, 3, 3)},
    ),
    "a chain with light nodes in it": (
        [
            node("Gemm", ["a", "b"], ["t"], transB=1),
            node("Transpose", ["t"], ["u"]),
            node("MatMul", ["u", "u"], ["c"]),
        ],
        {"a": A, "b": B},
    ),
    "MatMulInteger": (
        [node("MatMulInteger", ["a", "a"], ["t"]), node("Cast", ["t"], ["c"], to=1)],
        {"a": levels(0, 9, 320, 320)},
    ),
}
X = {"x": ("f", [1])}
ADD = node("Add", ["c", "x"], ["y"])


@pytest.mark.parametrize("name", HEAVY)
def test_a_heavy_constant_is_computed_once(device, name, tmp_path):
    nodes, constants = HEAVY[name]
    model, path, feed = model_of([*nodes, ADD], constants, X), tmp_path / "m.onnx", {"x": floats(1)}
    path.write_bytes(model)
    assert len(device.json("inspect", path, "--plan")["steps"]) == 1
    assert_same(device.run(path, feed)["y"], run_peer(model, feed)[0], 1e-4, 1e-4)


def test_what_would_take_long_is_left_to_runs_and_their_time_limit(tercel, tmp_path):
    """Forty products of 137 GFLOP each. Loading and planning compute none."""
    fill = node("ConstantOfShape", ["s"], ["t0"], value=numpy_helper.from_array(np.float32([0])))
    products = [node("MatMul", [f"t{i}", f"t{i}"], [f"t{i + 1}"]) for i in range(40)]
    nodes = [fill, *products, node("Add", ["t40", "x"], ["y"])]
    path = tmp_path / "m.onnx"
    path.write_bytes(model_of(nodes, {"s": np.array([4096, 4096])}, X))
    steps = tercel.json("inspect", path, "--plan", "--device", "cpu")["steps"]
    assert sum(step["op"] == "MatMul" for step in steps) == 40


def test_light_nodes_are_folded_at_load_so_that_copies_of_a_weight_share_it(tercel, tmp_path):
    """PyTorch writes equal weights once, and gives the other layers an Identity of that one."""
    nodes = [node("MatMul", ["x", "w"], ["y0"])]
    for i in range(1, 4):
        nodes += [node("Identity", ["w"], [f"w{i}"])]
        nodes += [node("MatMul", [f"y{i - 1}", f"w{i}"], [f"y{i}"])]
    path = tmp_path / "m.onnx"
    path.write_bytes(model_of(nodes, {"w": A}, {"x": ("f", [4, 320])}, ["y3"]))
    plan = tercel.json("inspect", path, "--plan", "--device", "cpu")
    assert A.nbytes <= plan["packed_weight_bytes"] < 2 * A.nbytes
