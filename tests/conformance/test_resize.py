"""Resize and Upsample by scales that are not exact in binary, or that give fractional sizes."""

from itertools import product

import numpy as np
import pytest

from tests.conformance.batch import Batch
from tests.conformance.common import floats

SCALES = [(0.7, 1 / 3), (1.4, 0.6), (0.3, 1.1), (2 / 3, 2.2), (0.9, 1.2), (1.02, 1.01), (1.02, 0.1)]
COORDINATES = [
    "asymmetric",
    "align_corners",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
PIXELS = np.arange(19 * 33, dtype=np.float32).reshape(1, 1, 19, 33)


def scales_of(pair):
    return np.array([1, 1, *pair], np.float32)


def test_nearest_takes_the_pixel_of_onnx_runtime(device, tmp_path):
    batch = Batch(19)
    for pair, coordinates, rounding in product(SCALES, COORDINATES, ROUNDINGS):
        how = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        batch.add("Resize", PIXELS, None, scales_of(pair), constants=[2], **how)
    region = np.array([0, 0, 0.1, -0.2, 1, 1, 0.7, 0.9], np.float32)
    for pair, rounding in product(SCALES[:5], ROUNDINGS):
        how = {"coordinate_transformation_mode": "tf_crop_and_resize", "nearest_mode": rounding}
        batch.add("Resize", PIXELS, region, scales_of(pair), constants=[1, 2], **how)
    batch.check(device, tmp_path, batch.by_onnx_runtime(), 0, 0)


@pytest.mark.parametrize(("op", "opset"), [("Resize", 10), ("Upsample", 9)])
def test_the_early_operators_do_too(device, tmp_path, op, opset):
    batch = Batch(opset)
    for pair, mode in product([*SCALES, (1.4, 1.1), (2.2, 4 / 3)], ["nearest", "linear"]):
        if op == "Resize" or min(pair) >= 1:
            batch.add(op, PIXELS, scales_of(pair), constants=[1], mode=mode)
    batch.check(device, tmp_path, batch.by_onnx_runtime(), 1e-6, 1e-3)


def test_blends_with_a_fractional_size(device, tmp_path):
    batch, x = Batch(19), floats(1, 2, 19, 33)
    for pair, coordinates, mode in product(SCALES, COORDINATES[:5], ["linear", "cubic"]):
        how = {"coordinate_transformation_mode": coordinates, "mode": mode}
        batch.add("Resize", x, None, scales_of(pair), constants=[2], **how)
    batch.check(device, tmp_path, batch.by_onnx_runtime(), 1e-4, 5e-5)


@pytest.mark.parametrize("policy", ["stretch", "not_larger"])
def test_sizes_pick_pixels_in_exact_arithmetic(device, tmp_path, policy):
    """ONNX Runtime divides by a rounded scale here too, and takes the pixel before for some."""
    batch, expected = Batch(19), []
    for old, new in product([7, 14, 21, 33, 46], [9, 15, 27, 39, 63]):
        how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        x, sizes = np.arange(old, dtype=np.float32), np.array([new])
        batch.add(
            "Resize", x, None, None, sizes, constants=[3], keep_aspect_ratio_policy=policy, **how
        )
        expected.append(x[np.arange(new) * old // new])
    batch.check(device, tmp_path, expected, 0, 0)


def test_an_infinite_pixel_with_no_weight_spoils_nothing(device, tmp_path):
    batch, x = Batch(19), np.array([1, 2, np.inf, 4, 5], np.float32)
    for mode in ("linear", "cubic"):
        how = {"coordinate_transformation_mode": "asymmetric", "mode": mode}
        batch.add("Resize", x, None, np.array([0.5], np.float32), constants=[2], **how)
    batch.check(device, tmp_path, [x[:4:2]] * 2)
