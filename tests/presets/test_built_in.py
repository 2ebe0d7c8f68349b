"""The outputs of the other makers' models, and how a preset is chosen for them."""

import json

import numpy as np
import pytest

from tests.cli.tiny_models import floats, node, port
from tests.presets import models as m

OBJECTNESS = floats([1, 0.95, 0.9, 0.9, 0.5])
YOLO_SCORES = OBJECTNESS, m.class_scores(80) / OBJECTNESS[:, None]
FRACTIONS = (m.CENTRES / m.SIDE)[None]


def test_yolov5(detect):
    known = {"stride": 32, "names": {0: "ant", 1: "bee", 2: "cow"}}
    outputs = {"output0": m.table(m.CENTRES, *YOLO_SCORES)}
    found = detect(m.model(outputs, metadata=known, operators=["Pow"]))
    m.check(found, m.AFTER_NMS, m.LETTERBOXED)
    assert m.field(found, "label").tolist() == ["cow", "bee", "cow"]


def test_yolov5_masks(detect):
    prototypes = np.stack([m.left_part(64, 64, 18, -4, 4), np.ones((64, 64), np.float32)])[None]
    outputs = {"a": m.table(m.CENTRES, *YOLO_SCORES, [[-1, 0]] + [[0, 1]] * 4), "b": prototypes}
    found = detect(m.model(outputs), "yolov5")
    m.check(found, m.AFTER_NMS, m.LETTERBOXED)
    m.check_mask(found[0], m.LETTERBOXED.boxes(floats([8, 18, 18, 30]))[0])
    assert found[0]["label"] == "car"


def test_yolox_with_grids(detect):
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(64 // s) for x in range(64 // s)]
    rows = np.zeros((1, len(cells), 85), np.float32)
    for box, *scores, row in zip(m.CENTRES, *YOLO_SCORES, (10, 19, 69, 81, 3), strict=True):
        x, y, stride = cells[row]
        rows[0, row] = np.hstack([box[:2] / stride - (x, y), np.log(box[2:] / stride), *scores])
    m.check(detect(m.model({"output": rows}, operators=["Slice"])), m.AFTER_NMS, m.PADDED)


def test_yolox_that_decodes(detect):
    outputs = {"output": m.table(m.CENTRES, *YOLO_SCORES)}
    m.check(detect(m.model(outputs, operators=["Slice", "Exp"])), m.AFTER_NMS, m.PADDED)


def test_rt_detr_scales_its_boxes_by_the_size_that_it_is_given(detect):
    inputs = [port("orig_target_sizes", ["n", 2], np.int64), port("images", ["n", 3, 32, 64])]
    nodes = [
        m.constant("fractions", (m.CORNERS / m.SIDE)[None]),
        node("Concat", ["orig_target_sizes"] * 2, ["twice"], axis=1),
        node("Cast", ["twice"], ["sizes"], to=1),
        node("Mul", ["fractions", "sizes"], ["boxes"]),
    ]
    outputs = {"scores": m.SCORES[None], "labels": m.CLASSES[None]}
    found = detect(m.model(outputs | {"boxes": port("boxes", ["n", 5, 4])}, inputs, nodes=nodes))
    m.check(found, m.ABOVE_THRESHOLD, m.STRETCHED)


def hugging_face(logits, **options):
    return m.model({"logits": logits[None].astype(np.float32), "pred_boxes": FRACTIONS}, **options)


@pytest.mark.parametrize(
    ("preset", "clip"), [("rt-detr", False), ("detr", False), ("rf-detr", True)]
)
def test_each_class_of_a_deformable_models_query_counts(detect, preset, clip):
    scores = m.class_scores()
    scores[3, 0] = 0.5
    found = detect(hugging_face(m.logit(scores), operators=["GridSample"]), preset)
    m.check(found[:4], m.ABOVE_THRESHOLD, m.STRETCHED, clip)
    assert [(d["class"], d["box"]) for d in found[4:]] == [(0, found[3]["box"])]


@pytest.mark.parametrize("mask", [[], [port("pixel_mask", [1, "h", "w"], np.int64)]])
def test_detr(detect, mask):
    shares = m.class_scores(92, rest=1e-9)
    shares[:, -1] = 1 - m.SCORES
    found = detect(hugging_face(np.log(shares) + 3, inputs=[port("p", [1, 3, "h", "w"]), *mask]))
    m.check(found, m.ABOVE_THRESHOLD, m.STRETCHED, clip=False)
    assert found[0]["label"] == "bicycle"


@pytest.mark.parametrize(
    ("known", "label"),
    [(None, "bicycle"), ({"rfdetr_inference": '{"class_id_to_name":{"2":"cow"}}'}, "cow")],
)
def test_rf_detr(detect, known, label):
    masks = np.tile(m.left_part(16, 16, 4, 0.3, -0.3), (1, 5, 1, 1))
    outputs = {"dets": FRACTIONS, "labels": m.logit(m.class_scores(91))[None], "masks": masks}
    found = detect(m.model(outputs, [port("input", [1, 3, 64, 64])], known))
    m.check(found, m.ABOVE_THRESHOLD, m.STRETCHED)
    m.check_mask(found[0], [0, 0, 50, 100])
    assert found[0]["label"] == label


@pytest.mark.parametrize(
    ("outputs", "shape", "preset"),
    [
        ({"scores": m.SCORES, "boxes": m.CORNERS, "labels": m.CLASSES}, [3, "h", "w"], None),
        ({"a": m.CORNERS, "b": m.CLASSES, "c": m.SCORES}, [1, 3, "h", "w"], "torchvision"),
        ({"a": m.CORNERS, "b": m.SCORES, "c": m.CLASSES}, ["n", 3, "h", "w"], "torchvision"),
        ({"boxes": m.CORNERS, "labels": m.SCORES, "scores": m.CLASSES}, [3, "h", "w"], None),
    ],
)
def test_torchvision(detect, outputs, shape, preset):
    m.check(detect(m.model(outputs, [port("image", shape)]), preset), m.ABOVE_THRESHOLD, m.UNMOVED)


def r_cnn(*more, rows=slice(None)):
    outputs = dict(zip("abcde", (m.CORNERS, m.CLASSES, m.SCORES, *more), strict=False))
    return m.model({k: v[rows] for k, v in outputs.items()}, [port("image", [3, "h", "w"])])


def test_torchvision_masks(detect):
    masks = np.stack([m.left_part(100, 200, 10 * (i + 1), 0.6, 0.4)[None] for i in range(5)])
    m.check_mask(detect(r_cnn(masks), "torchvision")[2], [0, 0, 30, 100])
    assert detect(r_cnn(masks, rows=slice(0)), "torchvision") == []


def test_torchvision_keypoints(detect):
    points = np.arange(5 * 4 * 3, dtype=np.float32).reshape(5, 4, 3)
    found = detect(r_cnn(points, points[..., 0]), "torchvision")
    np.testing.assert_allclose(m.field(found, "keypoints"), points[:4])
    assert "mask" not in found[0]


@pytest.mark.parametrize("suffix", ["", ":0"])
def test_tensorflow(detect, suffix):
    outputs = {
        "raw_detection_boxes": np.zeros((1, 9, 4), np.float32),
        "detection_boxes": (m.CORNERS[:, [1, 0, 3, 2]] / m.SIDE)[None],
        "detection_classes": floats(m.CLASSES)[None],
        "detection_masks": np.tile(m.left_part(8, 8, 4), (1, 5, 1, 1)),
        "detection_multiclass_scores": m.class_scores(91)[None],
        "detection_scores": m.SCORES[None],
        "num_detections": floats([3]),
    }
    inputs = [port("input_tensor" + suffix, [1, "h", "w", 3], np.uint8)]
    found = detect(m.model({name + suffix: a for name, a in outputs.items()}, inputs))
    m.check(found, [0, 1, 2], m.STRETCHED)
    m.check_mask(found[0], m.STRETCHED.boxes(floats([8, 18, 18, 30]))[0])
    assert found[0]["label"] == "bicycle"


@pytest.mark.parametrize(("side", "area"), [(64, [0, 0, 32, 32]), (8, [8, 18, 18, 30])])
def test_mmdeploy(detect, side, area):
    masks = np.tile(m.left_part(side, side, side // 2), (1, 5, 1, 1))
    outputs = {"dets": m.table(m.CORNERS, m.SCORES), "labels": m.CLASSES[None], "masks": masks}
    found = detect(m.model(outputs), "mmdeploy")
    m.check(found, m.ABOVE_THRESHOLD, m.PADDED)
    m.check_mask(found[0], m.PADDED.boxes(floats(area))[0])


def test_ultraface(detect):
    outputs = {"scores": m.table(1 - m.SCORES, m.SCORES), "boxes": (m.CORNERS / m.SIDE)[None]}
    found = detect(m.model(outputs), "ultraface")
    assert [(d["class"], d["label"]) for d in found] == [(1, "face")] * 2
    want = m.STRETCHED.boxes(m.CORNERS[[0, 3]])
    np.testing.assert_allclose(m.field(found, "box"), want, atol=0.02)


@pytest.mark.parametrize(
    ("preset", "boxes", "placement"),
    [
        ("yolox", m.CORNERS, m.PADDED),
        ("ultralytics", m.CORNERS, m.LETTERBOXED),
        ("rf-detr", m.CORNERS / m.SIDE, m.STRETCHED),
        ("tensorflow", m.CORNERS[:, [1, 0, 3, 2]] / m.SIDE, m.STRETCHED),
        ("resize: pad\n", m.CORNERS, m.PADDED),
    ],
)
def test_a_plugins_outputs_come_first(detect, preset, boxes, placement):
    m.check(detect(m.with_plugin(boxes), preset), m.AFTER_NMS, placement)


@pytest.mark.parametrize(("count", "label"), [(80, "car"), (79, None), (91, None)])
def test_cocos_names_need_cocos_number_of_classes(detect, count, label):
    assert detect(m.with_plugin(count=count), "yolox")[0]["label"] == label


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (m.with_plugin(), "NMS plugin, which does not show how its pictures are prepared"),
        (
            hugging_face(m.class_scores(80), operators=["GridSample", "Cos"]),
            "fit its shapes: detr, rf-detr, rt-detr. Give",
        ),
        (m.model({"y": np.zeros((1, 84, 2100), np.float32)}), "fit its shapes: ultralytics. Give"),
        (m.model({"y": np.zeros((1, 2100, 85), np.float32)}), "fit its shapes: yolov5. Give"),
        (m.model({"y": floats([[1, 2]])}), "no built-in preset"),
    ],
)
def test_doubt_is_explained(detect, model, message):
    said = detect.refusal(model)
    assert message in said
    assert "--preset" in said


def test_a_misfit_says_what_is_expected_and_what_is_there(detect):
    said = detect.refusal(m.chosen(), "mmdeploy")
    assert (
        "there is no output 'dets[:-1]'. It expects the outputs dets [batch,detections,5]" in said
    )
    assert "takes 'images' float32 [1,3,64,64], and gives 'boxes' float32 [1,5,4], 'scores'" in said


@pytest.mark.parametrize(
    ("name", "flags", "label"),
    [
        ("yolox-nano", [], "person"),
        ("yolox-nano-end2end", ["--preset", "yolox"], "person"),
        ("deimv2-atto", [], "person"),
        ("ultraface-rfb320", [], "face"),
    ],
)
def test_trained_models_find_the_astronaut(tercel, test_data, name, flags, label):
    files = test_data / "models" / name / "model.onnx", test_data / "photos" / "astronaut.png"
    best = json.loads(tercel("detect", *files, "--json", *flags).stdout)["detections"][0]
    x1, y1, x2, y2 = best["box"]
    assert best["label"] == label
    assert x1 < 225 < x2 and y1 < 120 < y2, "her face is there"
    assert (y2 - y1 < 200) == (label == "face")
