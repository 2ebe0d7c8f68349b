"""The passes `fuse-roi-levels` and `fuse-crop-pool`, against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from bench.models.cases import oracle
from bench.models.graph import Graph
from tests.operators.fusion_cases import Fusion
from tests.operators.test_sampling import random_rois

CHANNELS, CELLS = 8, {"output_height": 3, "output_width": 2}
LEVELS = [2, 0, 3, 0, 7, 2, -1, 3, 0]  # None is 1, and two name no map.


def graph_of(inputs):
    g = Graph("crops")
    for name, x in inputs.items():
        g.input(name, [None] * x.ndim)
        if x.dtype == np.int64:
            g.model.graph.input[-1].type.tensor_type.elem_type = TensorProto.INT64
    return g


def size(g, x, axis):
    return g.op("Unsqueeze", g.op("Gather", g.op("Shape", x), axis), [0])


def zeros(g, *sizes):
    filling = numpy_helper.from_array(np.zeros(1, np.float32))
    return g.op("ConstantOfShape", g.op("Concat", *sizes, axis=0), value=filling)


def scatter_elements(g, earlier, members, crops):
    """As torchvision writes it."""
    sizes = [size(g, crops, axis) for axis in (1, 2, 3)]
    column = g.op("Reshape", members, [-1, 1, 1, 1])
    places = g.op("Expand", column, g.op("Concat", size(g, column, 0), *sizes, axis=0))
    earlier = earlier or zeros(g, size(g, "levels", 0), *sizes)
    return g.op("ScatterElements", earlier, places, crops, axis=0)


def scatter_rows(g, earlier, members, crops):
    """As PyTorch traces `result[members] = crops`."""
    earlier = earlier or zeros(g, size(g, "rois", 0), [CHANNELS], *([n] for n in CELLS.values()))
    row = g.slice(g.op("Shape", earlier), 0, 1, 2**63 - 1)
    rows = g.op("Reshape", crops, g.op("Concat", g.op("Shape", members), row, axis=0))
    return g.op("ScatterND", earlier, g.op("Unsqueeze", members, [-1]), rows)


def pyramid(scatter, levels, depth=4, **attributes):
    rng = np.random.default_rng(0)
    rois = np.column_stack([rng.integers(0, 2, len(levels)), random_rois(rng, len(levels), 48)])
    maps = {f"p{k}": rng.normal(size=(2, CHANNELS, 32 >> k, 24 >> k)) for k in range(depth)}
    inputs = {name: x.astype(np.float32) for name, x in ({"rois": rois} | maps).items()}
    inputs["levels"] = np.array(levels, np.int64)
    g, result = graph_of(inputs), None
    attributes = CELLS | {"mode": "avg", "sampling_ratio": 2} | attributes
    for level, name in enumerate(maps):
        found = g.op("Transpose", g.op("NonZero", g.op("Equal", "levels", level)), perm=[1, 0])
        members = g.op("Squeeze", found, [1])
        chosen = g.op("Gather", "rois", members)
        images = g.op("Squeeze", g.op("Gather", chosen, [0], axis=1), [1])
        operands = g.op("Gather", chosen, [1, 2, 3, 4], axis=1), g.op("Cast", images, to=7)
        crops = g.op("RoiAlign", name, *operands, spatial_scale=0.5 / 2**level, **attributes)
        result = scatter(g, result, members, g.op("Cast", crops, to=TensorProto.FLOAT))
    g.output("crops", result, [None] * 4)
    return g.model, inputs


@pytest.fixture
def levels(tercel, tmp_path):
    return Fusion(tercel, tmp_path, "ScatterElements", "ScatterND")


def test_levels_as_torchvision_scatters_them(device, levels):
    transform = {"coordinate_transformation_mode": "output_half_pixel"}
    levels.check(device, *pyramid(scatter_elements, LEVELS, **transform))


def test_levels_assigned_by_rows(device, levels):
    levels.check(device, *pyramid(scatter_rows, LEVELS, depth=3, sampling_ratio=0))


def test_no_regions(device, levels):
    [crops] = levels.run(device, *pyramid(scatter_elements, []))
    assert crops.shape == (0, CHANNELS, *CELLS.values())


def test_a_fifth_level_is_scattered_into_the_other_four(levels):
    model, inputs = pyramid(scatter_rows, [4, *LEVELS], 5)
    steps = [step["op"] for step in levels.plan(levels.cpu, model, inputs)]
    assert steps.count("ScatterND") == 1
    levels.compare(levels.run(levels.cpu, model, inputs), oracle(model).run(None, inputs))


def test_the_reference_kernel(levels):
    levels.check_folded(*pyramid(scatter_elements, LEVELS))


@pytest.mark.parametrize("scatter", [scatter_elements, scatter_rows])
def test_near_misses(levels, scatter):
    case = pyramid(scatter, [1, 0, 2, 1, 0, 0], depth=2)
    assert levels.check_near_misses(*case) >= 5


def aligned(g, **attributes):
    return g.op("RoiAlign", "x", "rois", "images", output_height=7, output_width=6, **attributes)


def regions_of(channels):
    rng = np.random.default_rng(1)
    x, rois = rng.normal(size=(2, channels, 9, 11)).astype(np.float32), random_rois(rng, 7, 10)
    rois[0], rois[1] = 0, (-30, -30, 60, 60)
    return {"x": x, "rois": rois, "images": rng.integers(0, 2, len(rois))}


@pytest.mark.parametrize("channels", [12, 5])
def test_a_max_pool_joins_roi_align(tercel, device, tmp_path, channels):
    inputs = regions_of(channels)
    g = graph_of(inputs)
    pools = [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [2, 3], "strides": [3, 4], "pads": [1, 1, 0, 0], "ceil_mode": 1},
    ]
    for i, (ratio, pool) in enumerate(product([1, 2, 0], pools)):
        crops = aligned(g, sampling_ratio=ratio, spatial_scale=1 - i / 16)
        g.output(f"y{i}", g.op("MaxPool", crops, **pool), [None] * 4)
    Fusion(tercel, tmp_path, "MaxPool", "Pool").check(device, g.model, inputs)


def test_pools_that_stay_apart(tercel, tmp_path):
    inputs = regions_of(4)
    g, window = graph_of(inputs), {"kernel_shape": [2, 2], "strides": [2, 2]}
    apart = [
        g.op("MaxPool", aligned(g, sampling_ratio=1), kernel_shape=[3, 3], strides=[2, 2]),
        g.op("AveragePool", aligned(g, sampling_ratio=2), **window),
        g.op("MaxPool", g.op("MaxPool", aligned(g, sampling_ratio=3), **window), **window),
    ]
    for i, name in enumerate(apart):
        g.output(f"y{i}", name, [None] * 4)
    fusion = Fusion(tercel, tmp_path)
    steps = fusion.plan(fusion.cpu, g.model, inputs)
    assert [step["op"] for step in steps].count("Pool") == len(apart)


def test_crops_for_a_layer_are_float16(simulated_gpu, levels):
    """Although their maps come in float32, and a Cast to that follows each."""
    model, inputs = pyramid(scatter_elements, [0, 1] * 200, depth=2)
    g = Graph("layer")
    g.model.CopyFrom(model)
    g.model.graph.ClearField("output")
    weights = np.random.default_rng(2).normal(size=(32, CHANNELS, 3, 2)).astype(np.float32)
    g.model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    g.output("y", g.op("Conv", "crops", "weights"), [None] * 4)
    half = "--precision", "fp16", "--disable", "tuning"
    steps = levels.plan(simulated_gpu, g.model, inputs, *half)
    [crop] = (step for step in steps if step["op"] == "Crop")
    assert crop["output"].startswith("float16")
    [y] = levels.run(simulated_gpu, g.model, inputs, *half)
    [expected] = oracle(g.model).run(None, inputs)
    np.testing.assert_allclose(y, expected, atol=4e-3 * np.abs(expected).max())
