"""A Loop or Scan that makes no trip gives what it gives for some, less the trips."""

import numpy as np
import onnx
import pytest

from tests.conformance.common import HOST_DEVICES, floats, from_text, run_peer, run_tercel

# Each computes `item` from `row`, a float[6] of the kept rows, or from what the graph has.
BODIES = {
    "row": "item = Identity (row)",
    "type": "item = ArgMax <keepdims = 0> (row)",
    "text": "item = Cast <to = 8> (row)",
    "weights": "item = MatMul (row, weights)",
    "carried": "item = Concat <axis = 0> (sum, row)",
    "sliced by the trip": "a = Unsqueeze (trip, zero) b = Add (a, one) item = Slice (kept, a, b)",
    "sized by an input": "item = ConstantOfShape (size)",
    "cropped by data": """corner = Gather (row, zero) positive = Abs (corner)
        start = Cast <to = 7> (positive) crop = Slice (picture, start, far, one)
        item = Resize (crop, , , size)""",
    "branch": """top = ReduceMax <keepdims = 0> (row) high = Greater (top, threshold)
        item = If (high) <then_branch = t () => (p) { p = MatMul (row, weights) },
                          else_branch = e () => (q) { q = Cast <to = 1> (size) }>""",
    "inner loop": """item = Loop (count, , row) <body = inner (int64 j, bool c, r) => (bool d, s) {
        d = Identity (c) s = Neg (r) }>""",
}


def loop_over_detections(body, declared="item"):
    return from_text(
        f"""g (float threshold, float[3] scores, float[3,W] rows, float[4,9] picture, int64[2] size)
            => (items) <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] far = {{9}},
                        float[6,2] weights = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}}> {{
        chosen = Greater (scores, threshold)
        kept = Compress <axis = 0> (rows, chosen)
        shape = Shape <end = 1> (kept)
        count = Squeeze (shape)
        first = ReduceMax <keepdims = 0> (rows, zero)
        last, items = Loop (count, , first) <body = body (int64 trip, bool go, sum)
                => (bool still, next, {declared}) {{
            still = Identity (go)
            row = Gather (kept, trip)
            next = Add (sum, row)
            {body}
        }}>
    }}"""
    )


def feed_for(threshold):
    scores, size = np.array([0.1, 0.5, 0.7], np.float32), np.array([5, 7])
    given = {"scores": scores, "rows": floats(3, 6), "picture": floats(4, 9), "size": size}
    return given | {"threshold": np.array(threshold, np.float32)}


@pytest.mark.parametrize("name", BODIES)
def test_no_detections(name):
    model = loop_over_detections(BODIES[name])
    (some,) = run_peer(model, feed_for(0.3))
    for device in HOST_DEVICES:
        (none,) = run_tercel(model, feed_for(0.9), device)
        assert (none.dtype, none.shape) == (some.dtype, (0, *some.shape[1:]))


@pytest.mark.parametrize(
    ("body", "declared", "shape"),
    [
        ("item = MatMul (kept, weights)", "item", (0, 0, 2)),
        ("item = MatMul (kept, weights)", "float[A,B] item", (0, 0, 2)),
        ("item = Identity (row)", "float[A] item", (0, 6)),
        ("item = NonZero (row)", "item", (0, 1, 0)),
        ("item = NonZero (row)", "int64[A,6] item", (0, 1, 6)),
    ],
)
def test_an_axis_that_depends_on_the_count_or_on_data_is_empty(
    device, tmp_path, body, declared, shape
):
    onnx.save(loop_over_detections(body, declared), tmp_path / "loop.onnx")
    assert device.run(tmp_path / "loop.onnx", feed_for(0.9))["items"].shape == shape


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_scan_over_nothing(axis):
    model = from_text(f"""g (float[K] state, float[N,M] x) => (last, items) {{
        last, items = Scan <num_scan_inputs = 1, scan_output_axes = [{axis}],
                body = body (s, row) => (t, item) {{
            t = Identity (s)
            both = Concat <axis = 0> (s, row)
            item = Cast <to = 6> (both)
        }}> (state, x)
    }}""")
    for device in HOST_DEVICES:
        last, items = run_tercel(model, {"state": floats(2), "x": floats(0, 3)}, device)
        np.testing.assert_array_equal(last, floats(2))
        assert (items.dtype, items.shape) == (np.int32, (5, 0) if axis else (0, 5))


@pytest.mark.parametrize("batch", [0, 2])
def test_a_batched_scan_whose_lengths_are_zero(batch):
    graph = """g (int64[B] lengths, float[B,K] state, float[B,N,M] x) => (last, items) {
        last, items = Scan <num_scan_inputs = 1, body = body (s, row) => (t, item) {
            t = Identity (s)
            item = Concat <axis = 0> (s, row)
        }> (lengths, state, x)
    }"""
    feed = {"lengths": np.zeros(batch, int), "state": floats(batch, 2), "x": floats(batch, 4, 3)}
    _, items = run_tercel(from_text(graph, 8), feed)
    np.testing.assert_array_equal(items, np.zeros((batch, 4, 5), np.float32), strict=True)


def test_a_map_over_nothing_gives_a_sequence_that_takes_the_bodys_type():
    model = from_text("""g (seq(float[N]) xs, int64[2] more) => (joined) {
        mapped = SequenceMap <body = body (x) => (y) { y = Cast <to = 7> (x) }> (xs)
        longer = SequenceInsert (mapped, more)
        joined = ConcatFromSequence <axis = 0> (longer)
    }""")
    (joined,) = run_tercel(model, {"xs": [], "more": np.array([4, 5])})
    np.testing.assert_array_equal(joined, np.array([4, 5]), strict=True)
