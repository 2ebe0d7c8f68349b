"""Frames reach the model as the bytes that OpenCV and Pillow give."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.detect.mirror import PRESET, mirror, noise, seen

# Heights and widths: shrunk, by a whole factor too, enlarged, both at once, and as thin as can be.
SIZES = [(108, 192), (46, 66), (69, 99), (23, 33), (5, 7), (9, 200), (1, 1), (300, 4), (1, 4000)]
HEIGHT, WIDTH = 23, 33


@pytest.mark.parametrize("batch", [1, 4, "n"])
def test_opencvs_filter_on_frames_of_any_size_in_any_batch(make_detector, batch):
    frames = [noise(*size) for size in SIZES]
    results = make_detector(mirror(HEIGHT, WIDTH, batch), PRESET)(frames)
    for frame, result in zip(frames, results, strict=True):
        assert np.array_equal(seen(result.keypoints, WIDTH), cv2.resize(frame, (WIDTH, HEIGHT)))
        np.testing.assert_allclose(result.boxes, [[0, 0, *frame.shape[1::-1]]], rtol=1e-6)


def test_pillows_filter(make_detector):
    detector = make_detector(mirror(HEIGHT, WIDTH), PRESET + "filter: pillow")
    for frame in (noise(*size) for size in SIZES):
        # In one call, Pillow 13 takes some tall pictures in the other order, and rounds otherwise.
        want = Image.fromarray(frame).resize((WIDTH, len(frame)), Image.Resampling.BILINEAR)
        want = want.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)
        assert np.array_equal(seen(detector(frame).keypoints, WIDTH), want), frame.shape


def test_the_unrounded_filter(make_detector):
    detector = make_detector(mirror(HEIGHT, WIDTH), PRESET + "filter: torch")
    for frame in (noise(*size) for size in SIZES[:-1]):
        want = cv2.resize(frame.astype(np.float32), (WIDTH, HEIGHT))
        np.testing.assert_allclose(seen(detector(frame).keypoints, WIDTH), want, atol=0.02)


def test_a_letterbox_with_normalization(make_detector):
    keys = "resize: letterbox\npadding: [1, 2, 3]\nbgr: true\nmean: [9, 8, 7]\nstd: [2, 3, 5]"
    detector = make_detector(mirror(32, 32), PRESET + keys)
    for size, (height, width), (top, left) in [
        ((90, 160), (18, 32), (7, 0)),
        ((100, 41), (32, 13), (0, 9)),
    ]:
        want = np.tile(np.float32([1, 2, 3]), (32, 32, 1))
        resized = cv2.resize(noise(*size), (width, height))
        want[top : top + height, left : left + width] = resized[..., ::-1]
        want = (want - np.float32([9, 8, 7])) / np.float32([2, 3, 5])
        assert np.array_equal(seen(detector(noise(*size)).keypoints, 32), want)


@pytest.mark.parametrize(
    ("layout", "shape", "conversion"),
    [
        ("bgr", (40, 50, 3), cv2.COLOR_BGR2RGB),
        ("rgba", (40, 50, 4), cv2.COLOR_RGBA2RGB),
        ("bgra", (40, 50, 4), cv2.COLOR_BGRA2RGB),
        ("nv12", (60, 50, 1), cv2.COLOR_YUV2RGB_NV12),
    ],
)
@pytest.mark.parametrize("gap", [0, 14])
def test_formats_with_a_pitch(make_detector, layout, shape, conversion, gap):
    frame = noise(shape[0], shape[1] + gap, shape[2]).squeeze()[:, : shape[1]]
    want = cv2.resize(cv2.cvtColor(frame, conversion), (WIDTH, HEIGHT))
    result = make_detector(mirror(HEIGHT, WIDTH), PRESET)(frame, layout)
    assert np.array_equal(seen(result.keypoints, WIDTH), want)


@pytest.mark.parametrize(
    ("yuv", "red", "blue"),
    [("bt709", 0.2126, 0.0722), ("bt709-full", 0.2126, 0.0722), ("bt601-full", 0.299, 0.114)],
)
def test_the_other_colour_matrices_follow_their_standards(make_detector, yuv, red, blue):
    frame = np.clip(noise(12, 8, 1)[..., 0], 16, 235)
    chroma = frame[8:].reshape(4, 4, 2).repeat(2, 0).repeat(2, 1) - 128.0
    y = frame[:8].astype(float)
    if "full" not in yuv:
        y, chroma = (y - 16) * 255 / 219, chroma * 255 / 224
    r, b = y + 2 * (1 - red) * chroma[..., 1], y + 2 * (1 - blue) * chroma[..., 0]
    want = np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b]).clip(0, 255)
    result = make_detector(mirror(8, 8), PRESET)(frame, "nv12", yuv=yuv)
    np.testing.assert_allclose(seen(result.keypoints, 8), want, atol=0.501)


def test_crops_are_opencvs(make_detector):
    frame = noise(60, 80)
    boxes = [[10.5, 3.2, 41.1, 50], [-9, -9, 5, 200], [79.5, 59.5, 79.6, 59.6], [90, 90, 99, 99]]
    parts = [frame[3:50, 10:42], frame[:, :5], frame[59:, 79:], frame[59:, 79:]]
    crops = make_detector(mirror(8, 8), PRESET)(frame).crops(16, boxes=boxes)
    assert np.array_equal(crops, [cv2.resize(part, (16, 16)) for part in parts])
