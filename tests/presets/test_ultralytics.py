"""Each form of Ultralytics' exports, with its metadata and without."""

import numpy as np
import pytest

from tests.cli.tiny_models import floats, port
from tests.presets import models as m

NAMES = {0: "ant", 1: "bee", 2: "men's shoe"}
ANGLES = floats([0.5, 0.5, 0.5, 1, 0])
POINTS = np.random.default_rng(0).uniform((0, 16, 0), (64, 48, 1), (5, 17, 3)).astype(np.float32)
# The first prototype shows the left 18 columns of the input, and its negative all the others.
TERMS = np.outer([1, 1, 1, -1, -1], np.eye(1, 32))
PROTOTYPES = np.zeros((1, 32, m.SIDE, m.SIDE), np.float32)
PROTOTYPES[0, 0] = m.left_part(m.SIDE, m.SIDE, 18, 4, -4)
FORMS = ["raw", "nms-free", "nms", "bare raw", "bare rows"]


def metadata(task="detect", **more):
    known = {"author": "Ultralytics", "stride": 32, "imgsz": [64, 64], "batch": 1, "names": NAMES}
    return known | {"task": task, "args": {"nms": False}, "end2end": False} | more


def export(form, task="detect", extra=(), outputs=None, operators=(), **more):
    boxes = m.CENTRES if "raw" in form or task == "obb" else m.CORNERS
    if "raw" in form:
        first = m.table(boxes, m.class_scores(), *extra).transpose(0, 2, 1)
    else:
        first = m.table(boxes, m.SCORES, m.CLASSES, *extra)
    more |= {"nms-free": {"end2end": True}, "nms": {"args": {"nms": True}}}.get(form, {})
    known = None if "bare" in form else metadata(task, **more)
    return m.model({"output0": first} | (outputs or {}), metadata=known, operators=operators)


def run(detect, form, *arguments, **options):
    found = detect(export(form, *arguments, **options), "ultralytics" if "bare" in form else None)
    return found, m.AFTER_NMS if "raw" in form else m.ABOVE_THRESHOLD


@pytest.mark.parametrize("form", FORMS)
def test_boxes(detect, form):
    found, rows = run(detect, form)
    m.check(found, rows, m.LETTERBOXED)
    assert found[0]["label"] == (None if "bare" in form else "men's shoe")


@pytest.mark.parametrize("form", FORMS)
def test_masks(detect, form):
    found, rows = run(detect, form, "segment", [TERMS], {"output1": PROTOTYPES})
    m.check(found, rows, m.LETTERBOXED)
    m.check_mask(found[0], m.LETTERBOXED.boxes(floats([8, 18, 18, 30]))[0])


@pytest.mark.parametrize("form", [form for form in FORMS if form != "bare raw"])
def test_keypoints(detect, form):
    found, rows = run(detect, form, "pose", [POINTS.reshape(5, -1)], kpt_shape=[17, 3])
    m.check(found, rows, m.LETTERBOXED)
    points = m.field(found, "keypoints")
    np.testing.assert_allclose(
        points[..., :2], m.LETTERBOXED.points(POINTS[rows, :, :2]), atol=0.02
    )
    np.testing.assert_allclose(points[..., 2], POINTS[rows, :, 2], atol=1e-4)


def test_keypoints_without_scores(detect):
    found, rows = run(detect, "raw", "pose", [POINTS[:, :4, :2].reshape(5, -1)], kpt_shape=[4, 2])
    want = np.dstack([m.LETTERBOXED.points(POINTS[rows, :4, :2]), np.ones((3, 4))])
    np.testing.assert_allclose(m.field(found, "keypoints"), want, atol=0.02)


@pytest.mark.parametrize("form", FORMS)
def test_rotated_boxes(detect, form):
    found, rows = run(detect, form, "obb", [ANGLES], operators=["Cos"])
    centres, sizes = m.LETTERBOXED.points(m.CENTRES[:, :2]), m.CENTRES[:, 2:] / 0.32
    want = np.column_stack([centres, sizes, ANGLES])[rows]
    np.testing.assert_allclose(m.field(found, "rotated_box"), want, atol=0.02)
    assert m.field(found, "class").tolist() == m.CLASSES[rows].tolist()


def test_only_the_best_class_of_an_anchor_counts(detect):
    first = m.table(m.CENTRES, m.class_scores(rest=0.24) + floats([0.3, 0, 0])).transpose(0, 2, 1)
    found = detect(m.model({"output0": first}, metadata=metadata()))
    assert m.field(found, "class").tolist() == [2, 1, 2, 0]


@pytest.mark.parametrize(
    ("parts", "known", "operators"),
    [
        ((m.SCORES, m.CLASSES), metadata(head="RTDETRDecoder"), []),
        ((m.SCORES, m.CLASSES), metadata(), ["GridSample", "TopK", "TopK"]),
        ((m.class_scores(),), metadata(), ["GridSample", "TopK"]),
    ],
)
def test_rt_detr(detect, parts, known, operators):
    outputs = {"output0": m.table(m.CENTRES / m.SIDE, *parts)}
    found = detect(m.model(outputs, metadata=known, operators=operators))
    m.check(found, m.ABOVE_THRESHOLD, m.STRETCHED, clip=False)


def test_a_free_size_is_padded_only_to_the_stride(detect):
    """At 160 wide the photo is 80 high, and so gets 8 rows above it to make 96."""
    outputs = {"output0": m.table(m.CENTRES, m.class_scores(), TERMS).transpose(0, 2, 1)}
    dynamic = m.model(
        outputs | {"output1": PROTOTYPES},
        [port("images", ["batch", 3, "height", "width"])],
        metadata("segment", imgsz=[128, 160]),
        shapes={
            "output0": ["batch", "columns", "anchors"],
            "output1": ["batch", "terms", "h", "w"],
        },
    )
    m.check(detect(dynamic), m.AFTER_NMS, m.Placement((0.8, 0.8), (0, 8)))


def test_a_classifier_is_refused(detect):
    classifier = m.model({"output0": floats([[0.1, 0.9]])}, metadata=metadata("classify"))
    assert "this model is a classifier" in detect.refusal(classifier)


def test_a_bare_pose_model_needs_a_preset_file(detect):
    first = m.table(m.CENTRES, m.SCORES, POINTS.reshape(5, -1)).transpose(0, 2, 1)
    bare = m.model({"output0": first})
    assert "52 classes or 17 keypoints" in detect.refusal(bare, "ultralytics")
    text = "base: ultralytics\ncolumns: [boxes, scores, keypoints]\nkeypoint_shape: [17, 3]"
    assert m.field(detect(bare, text), "keypoints").shape == (2, 17, 3)


def test_damaged_metadata_is_named(detect):
    message = detect.refusal(export("raw", imgsz="large"))
    assert "size: the model's metadata 'imgsz': expected a side" in message
