"""The pass `paste-masks` and its kernels, against ONNX Runtime on torchvision's Loop."""

import numpy as np
import pytest

from tests.operators.fusion_cases import ExportedLoop, Fusion

HEIGHT, WIDTH = 21, 139
BOXES = [
    (3, 2, 135, 17),
    (0, 0, WIDTH - 1, HEIGHT - 1),
    (-9, -4, 20, 9),  # partly off the picture
    (120, 15, 170, 40),
    (-30, -20, 200, 50),
    (-20, 3, -5, 9),  # wholly off it
    (142, 3, 160, 9),
    (3, 23, 9, 40),
    (7, 5, 7, 5),  # one pixel
    (0, 0, 0, 0),
    (4, 4, 6, 7),  # smaller than the mask
    (9, 5, 8, 12),  # no pixels
    (12, 9, 2, 3),
]


@pytest.fixture
def fusion(tercel, tmp_path):
    return Fusion(tercel, tmp_path, "Loop")


def case(boxes, mask_type=np.float32):
    loop = ExportedLoop("torchvision-tiny-mask-rcnn")
    masks = np.random.default_rng(0).random((len(boxes), 1, 6, 9)).astype(mask_type)
    [masks_name], (boxes_name, width, height) = loop.captures("Pad"), loop.captures("Cast")
    inputs = {masks_name: masks, boxes_name: np.array(boxes, np.int64).reshape(-1, 4)}
    return loop.cut(inputs, {height: np.array(HEIGHT), width: np.array(WIDTH)}), inputs


def test_boxes_of_every_kind(device, fusion):
    fusion.check(device, *case(BOXES))


def test_no_regions(device, fusion):
    [pictures] = fusion.run(device, *case([]))
    assert pictures.shape == (0, HEIGHT, WIDTH)


def test_boxes_too_large_for_the_loop(device, fusion):
    if device.name == "ref":
        pytest.skip("it runs the Loop")
    least, most = -(2**63), 2**63 - 1
    model, inputs = case([(least, least, most, most), (most, most, least, least)])
    [(everything, nothing)] = fusion.run(device, model, inputs)
    masks, _ = inputs.values()
    np.testing.assert_allclose(everything, masks[0, 0, 2:4, 4].mean(), rtol=1e-6)
    assert not nothing.any()


def test_the_reference_kernel(fusion):
    fusion.check_folded(*case(BOXES))


def test_near_misses(fusion):
    assert fusion.check_near_misses(*case(BOXES[:5])) >= 20
    assert not fusion.is_fused(fusion.cpu, *case(BOXES, np.float16))
