"""Detectors against their makers' own pre- and post-processing: `make test-exporters`."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from bench.scoreboard.suite import import_tercel
from tests.exporters.cases import SCRIPTS, ULTRALYTICS
from tests.exporters.photos import photos
from tests.python.matching import HALF_A_PIXEL, SCORE_TOLERANCE, pair_up

Detector = import_tercel().Detector

# Nothing in these files tells them from other makers' files.
PRESETS = {"hf-rt-detr": "rt-detr", "hf-d-fine": "rt-detr", "mmdeploy-form": "mmdeploy"}
THRESHOLD, ROUNDING = 0.25, 1e-4


@pytest.fixture(params=SCRIPTS)
def case(request, exported):
    return exported(f"makers.{SCRIPTS[request.param]}", request.param, "expected.npz")


def expectations(case):
    """For each photo, the maker's arrays by name."""
    found = [{} for _ in photos()]
    with np.load(case / "expected.npz") as arrays:
        for key, array in arrays.items():
            number, name = key.split("/")
            found[int(number)][name] = array
    return found


def clear_of_the_threshold(found, expected):
    """Float32 rounding decides whether a score right at the threshold passes, and seeded weights
    differ that much between machines. So both sides are cut where no expected score is near."""
    assert (found["scores"] > THRESHOLD).all()
    cut = THRESHOLD + ROUNDING
    while (abs(expected["scores"] - cut) < ROUNDING).any():
        cut += ROUNDING
    return [
        {name: np.asarray(rows)[side["scores"] > cut] for name, rows in side.items()}
        for side in (found, expected)
    ]


def fields(result):
    names = "boxes", "scores", "classes", "labels", "keypoints", "rotated_boxes", "masks"
    return {name: rows for name in names if (rows := getattr(result, name)) is not None}


def overlap(masks, others):
    """The intersection over the union, of all masks together."""
    return (masks & others).sum() / (masks | others).sum()


def assert_matches(found, expected, size):
    """Checks all but the masks, and returns where each expected detection is."""
    order = pair_up(found, expected, size)
    if "keypoints" in expected:
        ours, theirs = found["keypoints"][order], expected["keypoints"]
        places = (np.clip(points[..., :2], 0, size) for points in (ours, theirs))
        np.testing.assert_allclose(*places, rtol=0, atol=HALF_A_PIXEL)
        np.testing.assert_allclose(ours[..., 2 : theirs.shape[2]], theirs[..., 2:], 0, 1e-3)
    if "rotated_boxes" in expected:
        ours, theirs = found["rotated_boxes"][order], expected["rotated_boxes"]
        np.testing.assert_allclose(ours[:, :4], theirs[:, :4], rtol=0, atol=HALF_A_PIXEL)
        np.testing.assert_allclose(ours[:, 4], theirs[:, 4], rtol=0, atol=1e-3)
    return order


def assert_masks_match(masks, expected, is_resized):
    """Ultralytics has two kinds, and Tercel gives those of `retina_masks`. The others are at the
    model's size, so they can be held to ours only if the photo has that size."""
    fine, coarse = expected.get("masks"), expected.get("coarse_masks")
    if fine is None:  # YOLOv5 cuts each mask to its box before it enlarges it four times
        assert overlap(masks, coarse) > 0.75
        return
    assert overlap(masks, fine) > 0.999
    assert coarse is None or is_resized or overlap(masks, coarse) > 0.999


def test_the_detector(case):
    detector = Detector(case / "model.onnx", PRESETS.get(case.name), device="cpu", precision="fp32")
    for photo, result, expected in zip(
        photos(), detector(photos()), expectations(case), strict=True
    ):
        found, expected = clear_of_the_threshold(fields(result), expected)
        order = assert_matches(found, expected, photo.shape[1::-1])
        if "labels" in expected:
            assert list(found["labels"][order]) == list(expected["labels"])
        if "masks" in found:
            assert_masks_match(found["masks"][order], expected, photo.shape[1] != 256)


def enlarged(masks, size):
    resized = [Image.fromarray(mask).resize(size, Image.Resampling.BILINEAR) for mask in masks]
    return np.array(resized) > 0.5


def without_empty_masks(found, expected):
    """The file keeps the detections that Ultralytics drops for an empty mask."""
    alike = abs(found["scores"][:, None] - expected["scores"]) < SCORE_TOLERANCE
    alike &= abs(found["boxes"][:, None] - expected["boxes"]).max(2) < HALF_A_PIXEL
    is_expected = alike.any(1)
    assert (found["masks"][~is_expected] > 0.5).mean((1, 2)).max(initial=0) < 1e-3
    return {name: rows[is_expected] for name, rows in found.items()}


def test_the_saved_pipeline_in_onnx_runtime(tercel, case, tmp_path):
    preset = Detector(case / "model.onnx", PRESETS.get(case.name), device="cpu").preset
    tercel("edit", case / "model.onnx", "--preset", preset, "--output", tmp_path / "whole.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "whole.onnx")
    [frames], names = session.get_inputs(), [output.name for output in session.get_outputs()]
    batch = frames.shape[0] if isinstance(frames.shape[0], int) else 1
    for photo, expected in zip(photos(), expectations(case), strict=True):
        outputs = session.run(None, {frames.name: np.stack([photo] * batch)})
        last = {name: output[-1] for name, output in zip(names, outputs, strict=True)}
        count = last.pop("count").item()
        found = {name: rows[:count] for name, rows in last.items()}
        found, expected = clear_of_the_threshold(found, expected)
        if case.name in ULTRALYTICS and "masks" in found:
            found = without_empty_masks(found, expected)
        order = assert_matches(found, expected, size := photo.shape[1::-1])
        if "masks" in expected and len(order):
            masks = enlarged(found["masks"][order], size)
            # A YOLO's are cut to their boxes in cells of four of the model's pixels.
            assert overlap(masks, expected["masks"]) > (0.75 if case.name in ULTRALYTICS else 0.99)
