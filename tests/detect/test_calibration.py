"""`quantize` prepares pictures as `detect` does."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.cli.tiny_models import node, port, save
from tests.presets.test_ultralytics import metadata


@pytest.fixture
def calibrate(tercel, tmp_path):
    """Gives the range that a YOLO's first layer saw, and the notes. The photo's levels are 204."""
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (80, 40), (204, 204, 204)).save(tmp_path / "photos/a.webp", lossless=True)
    nodes = [
        node("Conv", ["images", "w"], ["features"], strides=[8, 8]),
        node("Reshape", ["features", "shape"], ["output0"]),
    ]
    weights = {"w": np.random.default_rng(0).normal(size=(7, 3, 8, 8)).astype(np.float32)}
    weights["shape"] = np.array([0, 7, -1])

    def run(known, *flags, batch=1, status=0):
        ports = [port("images", [batch, 3, 64, 64])], [port("output0", [batch, 7, 64])]
        texts = {key: str(value) for key, value in known.items()}
        model = save(tmp_path / "model.onnx", nodes, *ports, weights, texts)
        places = ["--calibration", tmp_path / "photos", "--output", tmp_path / "int8.onnx"]
        done = tercel("quantize", model, *places, "--json", *flags, status=status)
        [layer] = json.loads(done.stdout)["layers"] if not status else [{}]
        return (layer.get("minimum"), layer.get("maximum")), done.stderr

    return run


LETTERBOXED = pytest.approx((114 / 255, 204 / 255))


@pytest.mark.parametrize("batch", [1, 3, "n"])
def test_the_models_own_preset_needs_no_flag(calibrate, batch):
    seen, notes = calibrate(metadata(), batch=batch)
    assert seen == LETTERBOXED and "preset ultralytics" in notes


def test_a_preset_that_is_given(calibrate):
    assert calibrate({}, "--preset", "ultralytics")[0] == LETTERBOXED


def test_doubt_about_the_preset_is_told(calibrate):
    seen, notes = calibrate({})
    assert seen == (204, 204) and "warning" in notes and "ultralytics" in notes


def test_flags_for_pictures_take_its_place(calibrate):
    assert calibrate(metadata(), "--scale", "1/2")[0] == (102, 102)
    assert "cannot be used" in calibrate({}, "--preset", "yolox", "--bgr", status=2)[1]


def test_tensors_among_the_pictures_go_in_as_they_are(calibrate, tmp_path):
    np.save(tmp_path / "photos/b.npy", np.full((1, 3, 64, 64), 2, np.float32))
    assert calibrate(metadata())[0] == pytest.approx((114 / 255, 2))
