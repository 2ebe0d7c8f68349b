"""Pooling windows that are larger than the map, as deep layers meet on small pictures."""

from itertools import product

import pytest

from tests.conformance.batch import Batch
from tests.conformance.common import floats, one_node, run_tercel, tercel

POOLS = [
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("MaxPool", {}),
    ("MaxPool", {"dilations": [2, 1]}),
    ("LpPool", {}),
]


@pytest.mark.parametrize("opset", [13, 19])
def test_like_onnx_runtime(device, tmp_path, opset):
    batch, x = Batch(opset), floats(2, 5, 2, 8)
    windows = [(3, 2, 0), (3, 3, 0), (7, 7, 0), (5, 3, 1), (4, 2, 0)]  # the last gives no row
    for (op, own), (size, stride, pad), ceil_mode in product(POOLS, windows, [0, 1]):
        window = {"kernel_shape": [size, 2], "strides": [stride, 2], "pads": [pad, 0, pad, 0]}
        if ceil_mode and (op, opset) != ("LpPool", 13):
            window["ceil_mode"] = 1
        if "dilations" not in own or size == 3:
            batch.add(op, x, **window, **own)
    batch.add("MaxPool", x, outputs=2, kernel_shape=[3, 9], strides=[2, 2], auto_pad="VALID")
    batch.add("AveragePool", floats(1, 2, 2, 3, 2), kernel_shape=[3, 3, 3], strides=[2, 2, 2])
    batch.check(device, tmp_path, batch.by_onnx_runtime())


@pytest.mark.parametrize(
    ("op", "weights", "size"), [("MaxPool", [], 6), ("Conv", [floats(1, 1, 3)], 3)]
)
def test_a_window_that_leaves_no_size_is_refused(op, weights, size):
    model, feed = one_node(op, [floats(1, 1, 2), *weights], kernel_shape=[size], strides=[2])
    with pytest.raises(tercel.TercelError, match=f"the window spans {size}"):
        run_tercel(model, feed)
