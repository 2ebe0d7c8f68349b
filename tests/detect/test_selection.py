"""The choice of detections among many rows, against plain NumPy, and the same in a saved file."""

import numpy as np
import onnxruntime
import pytest

from tests.cli.tiny_models import node, port
from tests.presets import models as m

SIDE, ROWS, CLASSES = 64, 700, 5
FRAME = np.zeros((SIDE, SIDE, 3), np.uint8)
UPRIGHT = "boxes: rows[0:4]\nbox_format: cxcywh\nscores: rows[5:]\nclip: false\nnms: true\n"


def make_rows(seed):
    """Centres, sizes, an angle and scores. Scores are coarse, so that classes of a row tie."""
    rng = np.random.default_rng(seed)
    boxes = rng.uniform((0, 0, 8, 8, -1), (SIDE, SIDE, 30, 30, 2), (ROWS, 5))
    scores = rng.integers(0, 8, (ROWS, CLASSES)) / 8 + rng.permutation(ROWS)[:, None] / ROWS / 9
    return np.hstack([boxes, scores]).astype(np.float32)


def model_of(rows):
    """The rows depend on the picture in name, so that nothing is folded."""
    nodes = [
        m.constant("given", rows[None]),
        node("ReduceMax", ["images"], ["zero"], keepdims=0),
        node("Add", ["given", "zero"], ["rows"]),
    ]
    return m.model({"rows": port("rows", [1, *rows.shape])}, nodes=nodes)


def upright_iou(a, b):
    ends = np.minimum(a[:2] + a[2:4] / 2, b[:2] + b[2:4] / 2)
    common = (ends - np.maximum(a[:2] - a[2:4] / 2, b[:2] - b[2:4] / 2)).clip(0).prod()
    return common / (a[2:4].prod() + b[2:4].prod() - common)


def covariance(box):
    turn = np.array([[np.cos(box[4]), -np.sin(box[4])], [np.sin(box[4]), np.cos(box[4])]])
    return turn @ np.diag(box[2:4].astype(float) ** 2 / 12) @ turn.T


def gaussian_ious(rows):
    """One less Hellinger's distance between the boxes' normal distributions, for all pairs."""
    own = np.array([covariance(row) for row in rows])
    mean, apart = (own[:, None] + own) / 2, rows[:, None, :2] - rows[:, :2]
    spread = np.linalg.det(mean) / np.sqrt(np.outer(np.linalg.det(own), np.linalg.det(own)))
    distance = np.einsum("abi,abij,abj->ab", apart, np.linalg.inv(mean), apart) / 8
    return 1 - np.sqrt((1 - np.exp(-distance - np.log(spread) / 2)).clip(0))


def candidates(scores, keys):
    scores = scores.copy()
    if "background" in keys:
        scores[:, 0 if "first" in keys else -1] = 0
    if "every_class" not in keys:
        scores *= np.arange(CLASSES) == scores.argmax(1)[:, None]
    order = np.argsort(-scores, axis=None, kind="stable")
    return [divmod(index, CLASSES) for index in order if scores.flat[index] > 0.6]


def expected(rows, keys):
    """Upright boxes yield to those that are kept, and rotated ones to any better candidate."""
    ious = gaussian_ious(rows) if "angle" in keys else None
    kept, rivals = [], []
    for row, label in candidates(rows[:, 5:], keys):
        others = [other for other, its in rivals if its == label or "agnostic" in keys]
        if ious is None:
            stands = all(upright_iou(rows[row], rows[other]) <= 0.5 for other in others)
        else:
            stands = not (ious[row, others] > 0.5).any()
        kept += [(row, label)] * stands
        rivals += [(row, label)] * (stands or ious is not None)
    return np.array(kept[:100]).T


KEYS = ["", "every_class: true", "class_agnostic: true", "background: first", "background: last"]
KEYS += ["angle: rows[4:5]", "angle: rows[4:5]\nclass_agnostic: true"]
LIMITS = "score_threshold: 0.6\niou_threshold: 0.5\nmax_detections: 100\n"


def check(rows, keys, boxes, scores, classes):
    chosen, labels = expected(rows, keys)
    assert classes.tolist() == labels.tolist() and len(labels) > 10
    assert np.array_equal(scores, rows[chosen, 5 + labels])
    np.testing.assert_allclose((boxes[:, :2] + boxes[:, 2:]) / 2, rows[chosen, :2], atol=1e-4)


@pytest.mark.parametrize("keys", KEYS)
def test_a_detector(make_detector, keys):
    rows = make_rows(1)
    result = make_detector(model_of(rows), UPRIGHT + LIMITS + keys)(FRAME)
    check(rows, keys, result.boxes, result.scores, result.classes)


@pytest.mark.parametrize("keys", KEYS)
def test_a_saved_pipeline(tercel, tmp_path, keys):
    rows, saved = make_rows(2), tmp_path / "saved.onnx"
    (tmp_path / "model.onnx").write_bytes(model_of(rows).SerializeToString())
    (tmp_path / "preset.yaml").write_text(UPRIGHT + LIMITS + keys)
    tercel("edit", tmp_path / "model.onnx", "--preset", tmp_path / "preset.yaml", "--output", saved)
    names = ["count", "boxes", "scores", "classes"]
    [[count]], *found = onnxruntime.InferenceSession(saved).run(names, {"frames": FRAME[None]})
    check(rows, keys, *(array[0, :count] for array in found))
    assert not any(array[0, count:].any() for array in found)
