"""The pass `find-keypoints` and its kernels, against ONNX Runtime on torchvision's Loop."""

import numpy as np
import pytest

from bench.models.cases import oracle
from tests.operators.fusion_cases import ExportedLoop, Fusion

KEYPOINTS, HEIGHT, WIDTH = 3, 7, 10
BOXES = [
    (3.2, 1.5, 80.1, 47.9),
    (-9.5, -4, 20, 9.25),
    (5, 6, 9.5, 8.5),  # smaller than the map
    (7, 5, 7.2, 5.9),  # less than a pixel
    (0, 0, 0, 0),
    (12, 9, 2, 3),
    (0, 0, 2.5, 1100),  # taller than a kernel's band of rows
]


@pytest.fixture
def fusion(tercel, tmp_path):
    return Fusion(tercel, tmp_path, "Loop")


def case(boxes, maps=None):
    loop = ExportedLoop("torchvision-tiny-keypoint-rcnn")
    if maps is None:
        maps = np.random.default_rng(0).normal(size=(len(boxes), KEYPOINTS, HEIGHT, WIDTH))
    [maps_name], boxes_name = loop.captures("Slice"), loop.source(loop.node.input[0], 0, 0)
    arrays = {maps_name: maps, boxes_name: np.reshape(boxes, (-1, 4))}
    inputs = {name: x.astype(np.float32) for name, x in arrays.items()}
    return loop.cut(inputs), inputs


@pytest.fixture
def tuned(device):
    if device.name == "ref":
        pytest.skip("it runs the Loop, and rounds in its own way")
    return device


@pytest.mark.parametrize("instruction_set", ["portable", "avx2"])
def test_narrower_vectors(fusion, instruction_set):
    model, inputs = case(BOXES)
    outputs = fusion.run(fusion.cpu, model, inputs, "--instruction-set", instruction_set)
    fusion.compare(outputs, oracle(model).run(None, inputs))


def test_boxes_of_every_kind(tuned, fusion):
    model, inputs = case(BOXES)
    maps, _ = inputs.values()
    maps[-1, 0, -1] += 9  # so that one peak is in the last band
    fusion.check(tuned, model, inputs)


def test_no_regions(device, fusion):
    points, scores = fusion.run(device, *case([]))
    assert (points.shape, scores.shape) == ((0, 3, KEYPOINTS), (0, KEYPOINTS))


def test_ties_go_to_the_first_position(device, fusion):
    maps = np.zeros((1, 3, 40, 40))
    maps[0, 1, [30, 5, 5, 6], [1, 38, 36, 2]] = 1
    maps[0, 2, [9, 8], 3] = 1
    [(x, y, _)], _ = fusion.run(device, *case([(0, 0, 40, 40)], maps))
    assert (x.tolist(), y.tolist()) == ([0.5, 36.5, 3.5], [0.5, 5.5, 8.5])


def test_garbage_spoils_only_its_own_region(tuned, fusion):
    nan, inf = np.nan, np.inf
    garbage = [(nan, 0, 5, nan), (0, 0, inf, 2), (0, -1e30, 2, 1e30), (inf, inf, -inf, inf)]
    model, inputs = case([BOXES[0], *garbage, BOXES[1]])
    maps, _ = inputs.values()
    maps[-1] = nan
    outputs = fusion.run(tuned, model, inputs)
    expected = oracle(model).run(None, {name: x[[0, -1]] for name, x in inputs.items()})
    fusion.compare([y[[0, -1]] for y in outputs], expected)
    assert np.isfinite(outputs[1][:-1]).all()


def test_the_reference_kernel(fusion):
    fusion.check_folded(*case(BOXES))


def test_near_misses(fusion):
    assert fusion.check_near_misses(*case(BOXES[1:4])) >= 20
