"""What is derived from weights is made once, and originals go when nothing can need them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.conformance.common import assert_same, floats, run_peer, tercel
from tests.weights.models import levels, model_of, node, weights

SIZE = 512
MATRIX = weights(SIZE, SIZE)
ROWS = ["n", SIZE]
MATMUL = [node("MatMul", ["x", "w"], ["y"])]
CONV = [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)]
INTEGER_MATMUL = [node("MatMulInteger", ["x", "w", "", "zero"], ["y"])]
DEQUANTIZED_MATMUL = [
    node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
    node("DequantizeLinear", ["q", "scale", "zero"], ["d"]),
    node("DequantizeLinear", ["levels", "step", "zero"], ["w"]),
    node("MatMul", ["d", "w"], ["y"]),
]
SCALES = {"scale": np.float32(1 / 32), "step": np.float32(1 / 2048), "zero": np.uint8(120)}
GATES = {"w": weights(2, 3 * 128, 128) * 8, "r": weights(2, 3 * 128, 128, seed=3) * 8}

# Nodes, constants, and the input's type and shape.
DERIVED = {
    "float16": (MATMUL, {"w": MATRIX.astype("e")}, "e", ROWS),
    "float16 convolution": (CONV, {"w": weights(96, 96, 3, 3).astype("e")}, "e", ["n", 96, 1, 1]),
    "scaled Gemm": ([node("Gemm", ["x", "w"], ["y"], alpha=0.5)], {"w": MATRIX}, "f", ROWS),
    "Einsum": ([node("Einsum", ["x", "w"], ["y"], equation="nd,ed->ne")], {"w": MATRIX}, "f", ROWS),
    "centred levels": (
        INTEGER_MATMUL,
        {"w": levels(20, 220, SIZE, SIZE), "zero": np.uint8(120)},
        "B",
        ROWS,
    ),
    "levels too wide to centre": (
        INTEGER_MATMUL,
        {"w": levels(0, 256, SIZE, SIZE), "zero": np.uint8(3)},
        "B",
        ROWS,
    ),
    "QDQ": (DEQUANTIZED_MATMUL, SCALES | {"levels": levels(20, 220, SIZE, SIZE)}, "f", ROWS),
    "QDQ in float": (
        DEQUANTIZED_MATMUL,
        SCALES | {"levels": levels(0, 256, SIZE, SIZE)},
        "f",
        ROWS,
    ),
    "bidirectional GRU": (
        [node("GRU", ["x", "w", "r"], ["y"], hidden_size=128, direction="bidirectional")],
        GATES,
        "f",
        [1, "n", 128],
    ),
    "3-D convolution": (
        [node("Conv", ["x", "w"], ["y"], pads=[1] * 6)],
        {"w": weights(64, 64, 3, 3, 3)},
        "f",
        ["n", 64, 1, 1, 1],
    ),
}


def session_of(model, **options):
    return tercel.InferenceSession(model, device="cpu", threads=1, **options)


def feed_of(dtype, shape, count):
    x = floats(*(count if isinstance(size, str) else size for size in shape))
    return {"x": (abs(x) * 20 if dtype == "B" else x).astype(dtype)}


def assert_like_peer(session, model, feed):
    tolerance = 2e-3 if feed["x"].dtype == np.float16 else 1e-4
    assert_same(session.run(None, feed), run_peer(model, feed), tolerance, tolerance)


@pytest.mark.parametrize("name", DERIVED)
def test_another_shape_takes_nothing_of_a_weights_size(name):
    nodes, constants, dtype, shape = DERIVED[name]
    model = model_of(nodes, constants, {"x": (dtype, shape)})
    session = session_of(model)
    assert_like_peer(session, model, feed_of(dtype, shape, 4))
    before = session.host_memory.held
    for count in (3, 2):
        assert_like_peer(session, model, feed_of(dtype, shape, count))
    # A copy for each of two plans would take at least two bytes for each weight.
    assert session.host_memory.held - before < 2 * sum(map(np.size, constants.values()))


def test_a_layer_on_a_tiny_map_has_one_form_of_weights_at_any_batch_size():
    filters, shape = weights(512, 512, 3, 3), ["n", 512, 3, 3]
    model = model_of(CONV, {"w": filters}, {"x": ("f", shape)})
    session = session_of(model)
    for count in (1, 8, 64):
        assert_like_peer(session, model, feed_of("f", shape, count))
    assert session.host_memory.held < 2 * filters.nbytes


@pytest.mark.parametrize("dtype", ["f", "e"])
@pytest.mark.parametrize("scaled", [False, True])
def test_a_packed_matrix_replaces_its_original(dtype, scaled):
    nodes = [
        node("MatMul", ["x", "w"], ["t"]),
        node("Add", ["t", "vector"], ["u"]),
        node("Mul", ["u", "vector"], ["v"]) if scaled else node("Identity", ["u"], ["v"]),
        node("Relu", ["v"], ["y"]),
    ]
    matrix = weights(1024, 1021)
    constants = {"w": matrix.astype(dtype), "vector": (floats(1021) / 4).astype(dtype)}
    model = model_of(nodes, constants, {"x": (dtype, ["n", 1024])})
    session = session_of(model)
    for count in (1, 7, 1):
        assert_like_peer(session, model, feed_of(dtype, ["n", 1024], count))
        assert session.host_memory.held < 1.25 * matrix.nbytes


def test_originals_go_one_by_one_while_they_are_packed():
    names = ["x", *(f"t{i}" for i in range(7)), "y"]
    nodes = [node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(8)]
    constants = {f"w{i}": weights(SIZE, SIZE, seed=i) for i in range(8)}
    model = model_of(nodes, constants, {"x": ("f", ROWS)})
    session = session_of(model)
    assert_like_peer(session, model, feed_of("f", ROWS, 2))
    assert session.host_memory.peak < 1.5 * 8 * MATRIX.nbytes


@pytest.mark.parametrize("dtype", ["f", "e"])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("outputs", "channels"), [(128, 128), (136, 131)])
def test_a_released_original_comes_back_exactly(outputs, channels, scaled, dtype):
    """A single pixel takes direct convolution, which releases it, and a picture takes Winograd."""
    shape = [1, channels, "side", "side"]
    scale = node("Mul", ["t", "scale"], ["y"]) if scaled else node("Identity", ["t"], ["y"])
    constants = {"w": weights(outputs, channels, 3, 3), "scale": floats(outputs, 1, 1) / 4}
    model = model_of(
        [node("Conv", ["x", "w"], ["t"], pads=[1] * 4), scale],
        {name: array.astype(dtype) for name, array in constants.items()},
        {"x": (dtype, shape)},
    )
    session, picture = session_of(model), feed_of(dtype, shape, 24)
    assert_like_peer(session, model, feed_of(dtype, shape, 1))
    assert_like_peer(session, model, picture)
    assert_same(session.run(None, picture), session_of(model).run(None, picture), 0, 0)


@pytest.mark.parametrize("transposed", [0, 1])
def test_a_table_that_is_also_a_layers_weights(transposed):
    """The product packs and releases it before the lookup asks for it."""
    nodes = [
        node("Gemm", ["x", "w"], ["scores"], transB=transposed),
        node("ArgMax", ["scores"], ["best"], axis=1, keepdims=0),
        node("Gather", ["w", "best"], ["y"]),
    ]
    table = weights(300, 301) if transposed else weights(301, 300)
    model = model_of(nodes, {"w": table}, {"x": ("f", ["n", 301])})
    feed = feed_of("f", ["n", 301], 40)
    assert_same(session_of(model).run(None, feed), run_peer(model, feed), 0, 0)


@pytest.mark.parametrize(
    ("weight", "factor", "is_released"),
    [
        (-0.0, -3, True),
        (1e-18, 1e-18, True),
        (1e-30, 1e-15, False),
        (1e-40, 3, False),
        (1, 0, False),
    ],
)
def test_weights_that_were_packed_with_a_scale_come_back_bit_for_bit(weight, factor, is_released):
    matrix, scale = weights(511, 511), floats(511)
    matrix[5, 7], scale[7] = weight, factor
    constants, inputs = {"w": matrix, "scale": scale}, {"x": ("f", ["n", 511])}
    layer = [node("MatMul", ["x", "w"], ["t"]), node("Mul", ["t", "scale"], ["y"])]
    session, feed = session_of(model_of(layer, constants, inputs)), {"x": floats(2, 511)}
    session.run(None, feed)
    assert (session.host_memory.held < 1.5 * matrix.nbytes) == is_released

    # The product releases the weights before the lookup asks for them.
    nodes = [*layer, node("Gather", ["w", "rows"], ["found"])]
    model = model_of(nodes, constants, inputs | {"rows": ("i8", ["m"])}, ("y", "found"))
    _, found = session_of(model).run(None, feed | {"rows": np.arange(511)})
    assert found.tobytes() == matrix.tobytes()


@pytest.mark.parametrize("dtype", ["f", "e"])
def test_a_model_of_fixed_shapes_keeps_only_what_is_packed(dtype):
    """A scale is multiplied in, so the packed copy alone could not give the original back."""
    nodes = [node("MatMul", ["x", "w"], ["t"]), node("Mul", ["t", "scale"], ["y"])]
    constants = {"w": MATRIX.astype(dtype), "scale": (floats(SIZE) / 4).astype(dtype)}
    model, feed = model_of(nodes, constants, {"x": (dtype, [2, SIZE])}), feed_of(dtype, ROWS, 2)
    session, together = session_of(model), threading.Barrier(4)
    assert_like_peer(session, model, feed)
    assert session.host_memory.held < 1.5 * MATRIX.nbytes

    def run_in_other_contexts(_):
        together.wait()
        return [session.run(None, feed) for _ in range(50)][-1]

    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(run_in_other_contexts, range(4)):
            assert_same(outputs, session.run(None, feed), 0, 0)


def test_an_int8_model_of_fixed_shapes_keeps_only_what_is_packed():
    """Without VNNI, a packed weight takes two bytes."""
    constants = SCALES | {"levels": levels(20, 220, 1024, 1024)}
    model = model_of(DEQUANTIZED_MATMUL, constants, {"x": ("f", [2, 1024])})
    session = session_of(model, disable="vnni")
    assert_like_peer(session, model, feed_of("f", [2, 1024], 2))
    assert session.host_memory.held < 2.75 * 1024 * 1024


def test_what_only_folding_read_is_released_at_load():
    nodes = [node("Transpose", ["a"], ["b"]), node("Neg", ["b"], ["w"]), *MATMUL]
    model = model_of(nodes, {"a": MATRIX}, {"x": ("f", ROWS)})
    session = session_of(model)
    assert session.host_memory.held < 1.5 * MATRIX.nbytes
    assert_like_peer(session, model, feed_of("f", ROWS, 2))


def test_weights_that_are_also_an_output_stay():
    model = model_of(MATMUL, {"w": MATRIX}, {"x": ("f", [1, SIZE])}, outputs=("y", "w"))
    session = session_of(model)
    for _ in range(2):
        np.testing.assert_array_equal(session.run(["w"], feed_of("f", ROWS, 1))[0], MATRIX)
