"""Trained detectors against their published pipelines, and what a result has besides boxes."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from tests.conformance.common import tercel
from tests.python.matching import pair_up
from tests.python.pipelines import deim

PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png"]


def read(path):
    return np.asarray(Image.open(path).convert("RGB"))


@pytest.mark.parametrize("name", PHOTOS)
def test_deim(test_data, name):
    model, path = test_data / "models/deimv2-atto/model.onnx", test_data / "photos" / name
    expected = deim(onnxruntime.InferenceSession(model), read(path), 0.25)
    result = tercel.Detector(model, device="cpu", precision="fp32")(path)
    assert len(pair_up(vars(result), expected, (result.width, result.height)))


def test_yolox(test_data):
    """The photo fits without resizing, and its best box is one that no NMS can remove."""
    model = test_data / "models/yolox-nano/model.onnx"
    photo = read(test_data / "photos/chelsea.png")[:, :416]
    padded = np.pad(photo[..., ::-1], [(0, 416 - len(photo)), (0, 0), (0, 0)], constant_values=114)
    images = np.float32(padded.transpose(2, 0, 1)[None])
    [[rows]] = onnxruntime.InferenceSession(model).run(None, {"images": images})
    scores = rows[:, 4:5] * rows[:, 5:]
    row, number = np.unravel_index(scores.argmax(), scores.shape)
    cells = [(x, y, step) for step in (8, 16, 32) for y, x in np.ndindex(416 // step, 416 // step)]
    *cell, step = cells[row]
    centre, half = (rows[row, :2] + cell) * step, np.exp(rows[row, 2:4]) * step / 2
    boxes = [[*(centre - half), *(centre + half)]]
    result = tercel.Detector(model, device="cpu", max_detections=1)(photo)
    pair_up(
        vars(result), {"boxes": boxes, "scores": [scores.max()], "classes": [number]}, (416, 300)
    )
    assert result.labels == ["cat"]


def detect_with_rows(folder, task, rows, *more, **metadata):
    """An NMS-free model of Ultralytics' form that always gives these outputs, on a picture twice
    as large as its input."""
    nodes = [helper.make_node("ReduceMin", ["images"], ["zero"], keepdims=0)]
    outputs, constants = [], []
    for index, values in enumerate([rows, *more]):
        array, name = np.float32([values]), f"output{index}"
        constants.append(numpy_helper.from_array(array, f"constant{index}"))
        nodes.append(helper.make_node("Add", [f"constant{index}", "zero"], [name]))
        outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape))
    images = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, 32, 32])
    graph = helper.make_graph(nodes, task, [images], outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    helper.set_model_props(
        model, {"task": task, "end2end": "True", "names": "{0: 'a'}", **metadata}
    )
    onnx.save(model, folder / "model.onnx")
    detector = tercel.Detector(folder / "model.onnx", "ultralytics", device="cpu")
    return detector(np.zeros((64, 64, 3), np.uint8))


def test_keypoints(tmp_path):
    rows = [[2, 4, 10, 20, 0.9, 0, 3, 5, 0.5, 7, 9, 0.75]]
    result = detect_with_rows(tmp_path, "pose", rows, kpt_shape="[2, 3]")
    assert result.keypoints.tolist() == [[[6, 10, 0.5], [14, 18, 0.75]]]


def test_rotated_boxes(tmp_path):
    result = detect_with_rows(tmp_path, "obb", [[16, 12, 8, 4, 0.9, 0, 0.5]])
    assert result.rotated_boxes.tolist() == [[32, 24, 16, 8, 0.5]]


def test_masks(tmp_path):
    """One prototype is positive in the left half, and the second detection negates it."""
    prototypes = np.zeros((32, 8, 8))
    prototypes[0] = [1] * 4 + [-1] * 4
    rows = [[4, 2, 30, 10, 0.9, 0, 1, *[0] * 31], [0, 0, 20, 32, 0.8, 0, -1, *[0] * 31]]
    result = detect_with_rows(tmp_path, "segment", rows, prototypes)
    expected = np.zeros((2, 64, 64), bool)
    expected[0, 4:20, 8:32] = expected[1, :, 32:40] = True
    for masks in (pickle.loads(pickle.dumps(result)).masks, result.masks):
        np.testing.assert_array_equal(masks, expected, strict=True)
