"""`edit --preset` writes standard ONNX, in which ONNX Runtime finds what a detector finds."""

import json

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from tests.cli.tiny_models import DEMO, port
from tests.conformance.common import tercel as package
from tests.detect.mirror import PRESET, mirror, noise
from tests.presets import models as m
from tests.presets import test_ultralytics as ultralytics


class Saved:
    """A model, its saved pipeline in ONNX Runtime, and a detector of each."""

    def __init__(self, tercel, folder, model, preset="auto", *flags):
        source, self.path = folder / "model.onnx", folder / "saved.onnx"
        onnx.save(model, source)
        if "\n" in preset:
            (folder / "preset.yaml").write_text(preset)
            preset = folder / "preset.yaml"
        tercel("edit", source, "--preset", preset, "--output", self.path, *flags)
        onnx.checker.check_model(self.path, full_check=True)
        assert {node.domain for node in onnx.load(self.path).graph.node} == {""}
        self.session = onnxruntime.InferenceSession(self.path)
        self.original = package.Detector(source, preset, device="cpu")
        self.again = package.Detector(self.path, device="cpu")

    def __call__(self, *frames):
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, {"frames": np.stack(frames)}), strict=True))

    def check(self, frame, atol=1e-3):
        want, again, got = self.original(frame), self.again(frame), self(frame)
        assert got["count"].tolist() == [[len(want)]] and len(want) and want.labels == again.labels
        for name in got.keys() - {"count", "masks"}:
            for found in (got[name][0, : len(want)], getattr(again, name)):
                np.testing.assert_allclose(found, getattr(want, name), atol=atol, err_msg=name)
        return want, again, got


@pytest.mark.parametrize(
    "keys",
    [
        "size: 24x16\nfilter: torch\nbgr: true",
        "size: 24x16\nfilter: pillow",
        "size: 32\nresize: letterbox\npadding: [1, 50, 200]\nmean: [3, 2, 1]",
        "size: 32\nresize: letterbox\nstride: 8",
        "size: 31\nresize: pad\nrounding: yolox\npadding: 114",
        "size: 40x24\nresize: fit\nrounding: detr\nfilter: pillow",
        "size: 40x24\nresize: fit\nstride: 16",
        "resize: fit",
    ],
)
def test_the_preparation_and_the_way_back(tercel, tmp_path, keys):
    saved = Saved(tercel, tmp_path, mirror("h", "w"), PRESET + keys)
    for size in [(54, 96), (97, 41), (37, 37), (9, 13), (2, 150)]:
        want, _, got = saved.check(noise(*size), atol=1.001)  # a level, for rounding
        np.testing.assert_allclose(got["boxes"][0, :1], want.boxes, atol=1e-3)


@pytest.mark.parametrize(("batch", "declared"), [(2, 2), ("n", "batch")])
def test_a_batch(tercel, tmp_path, batch, declared):
    saved = Saved(tercel, tmp_path, mirror(8, 8, batch), PRESET)
    assert saved.session.get_inputs()[0].shape == [declared, "height", "width", 3]
    frames = [noise(16, 16), noise(16, 16)[::-1]]
    for frame, keypoints in zip(frames, saved(*frames)["keypoints"], strict=True):
        np.testing.assert_allclose(keypoints[:1], saved.original(frame).keypoints, atol=1)


@pytest.mark.parametrize("form", ["raw", "nms-free"])
@pytest.mark.parametrize(
    ("task", "extra", "more"),
    [
        ("detect", [], {}),
        ("pose", [ultralytics.POINTS.reshape(5, -1)], {"kpt_shape": [17, 3]}),
        ("obb", [ultralytics.ANGLES], {}),
    ],
)
def test_each_task(tercel, tmp_path, form, task, extra, more):
    Saved(tercel, tmp_path, ultralytics.export(form, task, extra, **more)).check(noise(100, 200))


def check_masks(saved, areas=None):
    """`areas` are the boxes that the masks cover, if not the whole frame."""
    want, again, got = saved.check(noise(100, 200))
    assert got["masks"].shape[1] == len(want) and want.masks.any()
    for index, mask in enumerate(want.masks):
        left, top, right, bottom = (0, 0, 200, 100) if areas is None else areas[index]
        pasted = np.zeros_like(mask)
        sides = (right - left, bottom - top)
        pasted[top:bottom, left:right] = cv2.resize(got["masks"][0, index], sides) > 0.5
        # Edges may move by half a cell of the file's masks.
        near = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((5, 5))) > 0
        assert not ((pasted != mask) & ~near).any() and np.array_equal(again.masks[index], pasted)


def test_masks_from_prototypes(tercel, tmp_path):
    outputs = {"output1": ultralytics.PROTOTYPES}
    check_masks(
        Saved(tercel, tmp_path, ultralytics.export("raw", "segment", [ultralytics.TERMS], outputs))
    )


@pytest.mark.parametrize("area", ["input", "box"])
def test_masks_of_each_row(tercel, tmp_path, area):
    boxes = np.float32([[[8, 16, 24, 32], [32, 24, 56, 40]]])
    masks = np.stack([m.left_part(m.SIDE, m.SIDE, columns) for columns in (24, 40)])[None]
    outputs = {"boxes": boxes, "scores": m.SCORES[None, :2], "labels": m.CLASSES[None, :2]}
    preset = "resize: letterbox\nboxes: boxes\nscores: scores\nclasses: labels\nmasks: masks\n"
    saved = Saved(
        tercel, tmp_path, m.model(outputs | {"masks": masks}), f"{preset}mask_area: {area}"
    )
    check_masks(saved, None if area == "input" else m.LETTERBOXED.boxes(boxes).round().astype(int))


def test_a_network_that_gives_no_rows(tercel, tmp_path):
    outputs = {"boxes": m.CORNERS[:0], "labels": m.CLASSES[:0], "scores": m.SCORES[:0]}
    outputs["masks"] = np.zeros((0, 1, 9, 9), np.float32)
    model = m.model(outputs, [port("image", [3, "h", "w"])])
    saved = Saved(tercel, tmp_path, model, "torchvision")
    assert saved(noise(9, 9))["count"] == 0 and not len(saved.original(noise(9, 9)))


def test_plugins_are_lowered_and_thresholds_are_kept(tercel, tmp_path):
    scene = np.asarray(Image.open(DEMO / "scene.png").convert("RGB"))
    model = onnx.load(DEMO / "detector.onnx")
    want, _, _ = Saved(tercel, tmp_path, model).check(scene, atol=0.05)
    flags = ["--score-threshold", (want.scores[1] + want.scores[2]) / 2]
    assert Saved(tercel, tmp_path, model, "auto", *flags)(scene)["count"] == 2
    assert (
        Saved(tercel, tmp_path, model, "auto", "--max-detections", 3)(scene)["boxes"].shape[1] == 3
    )


def test_names_stay_text(tercel, tmp_path):
    names = ['a "b" \\n', "it's\tü", "{3: x}"]
    (tmp_path / "names.json").write_text(json.dumps(names))
    flags = ["--labels", tmp_path / "names.json"]
    saved = Saved(tercel, tmp_path, ultralytics.export("raw"), "auto", *flags)
    assert saved.again.labels == dict(enumerate(names))


@pytest.mark.parametrize("name", ["yolox-nano", "deimv2-atto", "ultraface-rfb320"])
def test_trained_models_of_opsets_9_to_17(tercel, tmp_path, test_data, name):
    saved = Saved(tercel, tmp_path, onnx.load(test_data / "models" / name / "model.onnx"))
    saved.check(np.asarray(Image.open(test_data / "photos/astronaut.png").convert("RGB")), atol=0.5)
