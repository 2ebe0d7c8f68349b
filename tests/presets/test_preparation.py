"""What reaches a model's input. The model reports each of its samples as a detection's score."""

import numpy as np
import pytest
from PIL import Image

from tests.cli.tiny_models import node, port
from tests.presets import models as m

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 20, 3), np.uint8)
IMAGENET = np.array([0.485, 0.456, 0.406]) * 255, np.array([0.229, 0.224, 0.225]) * 255
REPORT = """
boxes: boxes
scores: scores
classes: classes
activation: none
transposed: false
score_threshold: 0
max_detections: 1000
"""


def mirror(shape, dtype, low, high, inputs=(), others=()):
    """Sample n becomes a detection of class n, with a score that is 0 at `low` and 1 at `high`."""
    nodes = [
        m.constant("low", low),
        m.constant("span", high - low),
        m.constant("row", [1, -1], np.int64),
        m.constant("first", 0, np.int64),
        m.constant("step", 1, np.int64),
        m.constant("box", [[[0, 0, 1, 1]]]),
        m.constant("last", [2], np.int64),
        node("Cast", ["image"], ["real"], to=1),
        node("Reshape", ["real", "row"], ["flat"]),
        node("Sub", ["flat", "low"], ["above"]),
        node("Div", ["above", "span"], ["scores"]),
        node("Size", ["flat"], ["size"]),
        node("Range", ["first", "size", "step"], ["numbers"]),
        node("Reshape", ["numbers", "row"], ["classes"]),
        node("Unsqueeze", ["scores", "last"], ["column"]),
        node("Mul", ["column", "box"], ["boxes"]),
    ]
    outputs = [port("boxes", [1, "n", 4]), port("scores", [1, "n"])]
    outputs.append(port("classes", [1, "n"], np.int64))
    return m.model(
        {p.name: p for p in outputs},
        [port("image", shape, dtype), *inputs],
        nodes=[*nodes, *others],
    )


def check(detect, keys, want, shape=(1, 3, 8, 8), dtype=np.float32, level=1.0, **more):
    """`want` is in the input's layout, and `level` is what one level of 255 comes to there."""
    low, high = want.min() - 100 * level, want.max() + 100 * level
    found = detect(mirror(shape, dtype, low, high, **more), keys + REPORT, photo=PIXELS)
    got = m.field(sorted(found, key=lambda d: d["class"]), "score") * (high - low) + low
    np.testing.assert_allclose(got, want.ravel(), atol=1.01 * level)


def two_taps(width, height):
    """Bilinear resizing as OpenCV and PyTorch define it."""
    picture = PIXELS.astype(float)
    for axis, size in enumerate((height, width)):
        known = np.arange(picture.shape[axis])
        places = (np.arange(size) + 0.5) * len(known) / size - 0.5
        weights = [np.interp(places, known, unit) for unit in np.eye(len(known))]
        picture = np.moveaxis(np.tensordot(weights, picture, (0, axis)), 0, axis)
    return picture


def smoothed(width, height):
    return np.asarray(Image.fromarray(PIXELS).resize((width, height), Image.BILINEAR), float)


def padded(picture, above, below, levels=114):
    rows = np.ones((1, picture.shape[1], 3)) * levels
    return np.vstack([rows.repeat(above, 0), picture, rows.repeat(below, 0)])


@pytest.mark.parametrize(
    ("base", "picture", "mean", "std"),
    [
        ("ultralytics", padded(two_taps(8, 4), 2, 2), 0, 255),
        ("yolov5", padded(two_taps(8, 4), 2, 2), 0, 255),
        ("yolox", padded(two_taps(8, 4), 0, 4)[..., ::-1], 0, 1),
        ("rt-detr", smoothed(8, 8), 0, 255),
        ("rf-detr", two_taps(8, 8), *IMAGENET),
        ("detr", smoothed(8, 8), *IMAGENET),
        ("mmdeploy", padded(two_taps(8, 4), 0, 4)[..., ::-1], *(v[::-1] for v in IMAGENET)),
        ("ultraface", two_taps(8, 8), 127, 128),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_built_in_preparation(detect, base, picture, mean, std):
    want = ((picture - mean) / std).transpose(2, 0, 1)
    check(detect, f"base: {base}", want, level=1 / np.min(std))


@pytest.mark.parametrize(("stride", "mean", "std"), [(2, 0, 255), (16, *IMAGENET)])
def test_deim_normalizes_for_a_vision_transformer(detect, stride, mean, std):
    sizes = port("orig_target_sizes", [1, 2], np.int64)
    stem = node("Conv", ["x", "x"], ["patches"], strides=[stride, stride])
    want = ((smoothed(8, 8) - mean) / std).transpose(2, 0, 1)
    check(detect, "base: rt-detr", want, level=1 / np.min(std), inputs=[sizes], others=[stem])


def test_models_that_resize_get_the_photo_as_it_is(detect):
    planes = PIXELS.transpose(2, 0, 1) / 255
    check(detect, "base: torchvision", planes, (3, "h", "w"), level=1 / 255)
    check(detect, "base: tensorflow", PIXELS.astype(float), (1, "h", "w", 3), np.uint8)


@pytest.mark.parametrize(
    ("keys", "want"),
    [
        ("", PIXELS.astype(float)),
        ("size: 6x4", two_taps(6, 4)),
        ("size: [4, 6]\nfilter: pillow", smoothed(6, 4)),
        ("size: 6\nfilter: torch\nbgr: yes", two_taps(6, 6)[..., ::-1]),
        ("size: 6\nmean: [10, 20, 30]", two_taps(6, 6) - (10, 20, 30)),
        ("size: 9x4\nresize: fit", two_taps(8, 4)),
        ("size: 4x6\nresize: fit", two_taps(6, 3)),
        ("size: 8\nresize: pad\npadding: [9, 99, 199]", padded(two_taps(8, 4), 0, 4, (9, 99, 199))),
        ("size: 12\nresize: letterbox\nstride: 4", padded(two_taps(12, 6), 1, 1, 0)),
        ("size: 7\nresize: pad", padded(two_taps(7, 4), 0, 3, 0)),
        ("size: 7\nresize: pad\nrounding: yolox", padded(two_taps(7, 3), 0, 4, 0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_keys_for_a_free_size(detect, keys, want):
    check(detect, keys, want, (1, "h", "w", 3))


def test_a_layout_that_the_shape_does_not_show(detect):
    check(detect, "layout: nhwc", two_taps(5, 3), (1, 3, 5, 3))
    check(detect, "layout: chw", PIXELS.transpose(2, 0, 1).astype(float), ("c", "h", "w"))


def test_a_grey_input(detect):
    grey = np.asarray(Image.fromarray(PIXELS).convert("L"), float)
    check(detect, "", grey, (1, 1, 10, 20))


def test_bytes_are_not_normalized(detect):
    check(detect, "base: ultraface", two_taps(8, 8), (1, 8, 8, 3), np.uint8)


def test_half_floats(detect):
    check(detect, "std: 255", two_taps(8, 8) / 255, (1, 8, 8, 3), np.float16, 1 / 255)
