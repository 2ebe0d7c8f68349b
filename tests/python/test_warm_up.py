"""Warming shapes up ahead of their runs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.conformance.common import assert_same, floats, from_text, tercel
from tests.python.processes import DEMO
from tests.weights.models import model_of, node, weights

MIB = 1 << 20
# Planning makes a table of 4 MiB, which is another for each length of x.
TABLE = from_text(f"""g (int64[?] x, int64[1] shift) => (int64[?] y)
    <int64 zero = {{0}}, int64 one = {{1}}, int64 long = {{{MIB // 2}}}> {{
    n = Size(x) end = Add(n, long) table = Range(zero, end, one) t = Gather(table, x)
    y = Add(t, shift) }}""")


def look_up(session, length):
    x = np.arange(length)
    assert_same(session.run(None, {"x": x, "shift": np.array([7])}), [x + 7])


def test_warm_shapes_need_no_more_planning_on_any_thread():
    session = tercel.InferenceSession(TABLE, device="cpu", threads=1, plan_cache_size=2)
    with_data = {"x": np.arange(8), "shift": np.array([0])}
    session.warm_up([(1,), [2], {"x": (3,)}, *((n,) for n in range(4, 8)), with_data])
    warm = session.host_memory.held
    assert warm > 8 * 4 * MIB
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda length: look_up(session, length), 3 * [*range(1, 9)]))
    assert session.host_memory.peak < warm + 2 * MIB
    look_up(session, 9)
    assert session.host_memory.peak > warm + 2 * MIB


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        ((3,), tercel.InvalidArgument, "a list of shapes"),
        ([(1.5,)], tercel.InvalidArgument, "is not a shape"),
        ([{"z": (1,)}], tercel.InvalidArgument, "no input 'z'"),
        ([{"shift": (1,)}], tercel.InvalidArgument, "input 'x': it is missing"),
        ([(2, 2)], tercel.InvalidModel, "its shape must be"),
    ],
)
def test_a_bad_shape_is_refused_and_leaves_the_session_usable(shapes, error, message):
    session = tercel.InferenceSession(TABLE, device="cpu", threads=1)
    with pytest.raises(error, match=message):
        session.warm_up(shapes)
    look_up(session, 2)


def test_pictures_of_any_size_share_one_packing_of_the_weights():
    """With a fixed size, the layer would have each of its three kinds of kernel in turn."""
    kernel = weights(256, 256, 3, 3)
    conv = node("Conv", ["x", "w"], ["y"], pads=[1, 1, 1, 1])
    model = model_of([conv], {"w": kernel}, {"x": (np.float32, [1, 256, "height", "width"])})
    session = tercel.InferenceSession(model, device="cpu", threads=1)
    session.run(None, {"x": floats(1, 256, 24, 24)})
    first = session.host_memory.peak
    session.warm_up([(1, 256, side, side) for side in (2, 5, 6, 10, 13)])
    assert session.host_memory.held < first + MIB


def test_a_detector_is_warmed_up_with_blank_pictures():
    detector = tercel.Detector(DEMO, device="cpu", threads=1)
    memory = detector._loaded.model, 0
    held = tercel._native.library.tercel_model_memory
    detector.warm_up([(960, 720)], batches=[1, 2])
    warm = held(*memory)
    assert len(detector(DEMO.with_name("scene.png"))) > 0
    assert held(*memory) < 1.05 * warm
    with pytest.raises(tercel.InvalidArgument, match="cannot warm up"):
        detector.warm_up([(0, 720)])
