"""Trained detectors still detect in int8."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench.models.margins import overlaps
from examples.demo.accuracy import COCO_THRESHOLDS, mean_average_precision
from examples.demo.scenes import NAMES, make_scene

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "detector.onnx"


@pytest.fixture(scope="module")
def calibration():
    return [make_scene(seed).tensor()[None] for seed in range(1000, 1032)]


@pytest.fixture(scope="module")
def scenes():
    return [make_scene(seed) for seed in range(100)]


@pytest.mark.parametrize("method", ["auto", "minmax", "mse", "percentile", "entropy"])
def test_the_demo_loses_at_most_a_point(tercel, quantize, calibration, scenes, method):
    path, report = quantize(DEMO, calibration, "--method", method)
    # The MatMul nodes work on box coordinates, and the Conv gives one score from a few channels.
    skipped = [layer["op"] for layer in report["layers"] if layer["skipped"]]
    assert skipped == ["Conv", "MatMul", "MatMul"]
    feed = {"images": np.stack([scene.tensor() for scene in scenes])}
    before, after = (tercel.run(model, feed, "--device", "cpu") for model in (DEMO, path))
    for thresholds in ((0.5,), COCO_THRESHOLDS):
        floats, integers = (mean_average_precision(o, scenes, thresholds) for o in (before, after))
        assert floats - integers <= 0.01


@pytest.fixture
def labelled(tmp_path, scenes):
    """The flags for 30 scenes with COCO's labels."""
    (folder := tmp_path / "val").mkdir()
    labels = {"categories": [{"id": i, "name": name} for i, name in enumerate(NAMES)]}
    labels |= {"images": [], "annotations": []}
    for number, scene in enumerate(scenes[:30]):
        scene.image.save(folder / f"{number}.png")
        labels["images"].append({"id": number, "file_name": f"{number}.png"})
        for (x1, y1, x2, y2), kind in zip(
            scene.boxes.tolist(), scene.classes.tolist(), strict=True
        ):
            row = {"image_id": number, "category_id": kind, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            labels["annotations"].append(row | {"id": len(labels["annotations"])})
    (tmp_path / "val.json").write_text(json.dumps(labels))
    return "--annotations", tmp_path / "val.json", "--images", folder


def test_max_drop_is_the_budget_with_labels(tercel, quantize, calibration, labelled):
    """Ranges that clip a hundredth of each tensor do harm."""
    flags = DEMO, calibration[:12], "--percentile", 99, *labelled
    (_, loose), (path, tight) = (quantize(*flags, "--max-drop", drop) for drop in (100, 1))
    before, after = (
        tercel.json("eval", m, *labelled, "--device", "cpu")["map"] for m in (DEMO, path)
    )
    assert (tight["float_map"], tight["int8_map"]) == pytest.approx((before, after))
    assert loose["int8_map"] < before - 0.01 <= after
    assert tight["int8_share"] < loose["int8_share"]


def detections(tercel, model, pictures, *flags):
    lines = tercel("detect", model, *pictures, "--json", *flags).stdout.splitlines()
    return [json.loads(line)["detections"] for line in lines]


def test_yolox_keeps_its_accuracy(tercel, simulated_gpu, quantize, test_data):
    model, coco = test_data / "models" / "yolox-nano" / "model.onnx", test_data / "coco"
    path, report = quantize(model, coco / "calibration")
    assert report["int8_share"] > 0.5 and report["change"]["of"] == "detections"
    where = "--annotations", coco / "val.json", "--images", coco / "val"
    before, after = (
        tercel.json("eval", m, *where, "--device", "cpu")["map"] for m in (model, path)
    )
    assert before - after < 0.015

    # So few pictures give no steady mAP, so each confident detection must be found again.
    pictures = sorted((coco / "val").iterdir())[:4]
    wanted = detections(tercel, model, pictures, "--device", "cpu", "--score-threshold", 0.65)
    assert sum(map(len, wanted)) >= 5
    for ours, theirs in zip(detections(simulated_gpu, path, pictures), wanted, strict=True):
        for row in theirs:
            boxes = np.array([found["box"] for found in ours if found["class"] == row["class"]])
            assert overlaps(np.array(row["box"]), boxes).max() > 0.85


def test_ultraface_finds_the_face(tercel, quantize, peer, test_data):
    case = test_data / "models" / "ultraface-rfb320"
    flags = ["--mean", "127", "--std", "128"]
    path, report = quantize(case / "model.onnx", test_data / "photos", *flags)
    assert not any(layer["skipped"] for layer in report["layers"])
    image, scores, boxes = (
        numpy_helper.to_array(onnx.load_tensor(case / "test_data_set_0" / f"{name}.pb"))
        for name in ("input_0", "output_0", "output_1")
    )
    face = boxes[0, scores[0, :, 1].argmax()]
    ours = list(tercel.run(path, {"input": image}, "--device", "cpu").values())
    for scores, boxes in (ours, peer(path, {"input": image})):
        assert scores[0, :, 1].max() > 0.99
        assert overlaps(face, boxes[0, scores[0, :, 1].argmax()][None]) > 0.85
        assert overlaps(face, boxes[0, scores[0, :, 1] > 0.7]).min() > 0.5


def test_samples_without_objects_are_judged_by_the_last_layers(tercel, quantize, tmp_path):
    noise = list(np.random.default_rng(0).uniform(0, 255, (4, 1, 3, 240, 320)).astype(np.float32))
    path, report = quantize(DEMO, noise)
    assert report["change"]["of"] == "outputs" and report["change"]["percent"] > 0
    outputs = [[port.name for port in onnx.load(file).graph.output] for file in (DEMO, path)]
    assert outputs[0] == outputs[1]
    flags = "--calibration", tmp_path / "samples", "--output", path
    assert "detects next to nothing" in tercel("quantize", DEMO, *flags).stderr
