"""Which attributes a plugin node may have, and which NMS nodes the threshold options reach."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.cli.tiny_models import node, port, save

BOXES = np.float32([[[0, 0, 2, 2], [0, 0.5, 2, 2.5], [5, 5, 6, 6]]])
SCORES = np.float32([[[0.9], [0.6], [0.3]]])
BATCHED = {
    "shareLocation": 1,
    "backgroundLabelId": -1,
    "numClasses": 1,
    "topK": 3,
    "keepTopK": 3,
    "scoreThreshold": 0.1,
    "iouThreshold": 0.9,
}
NMS_INPUTS, MAP = {"boxes": BOXES, "scores": SCORES}, np.ones((1, 1, 4, 4), np.float32)
REGIONS = {"rois": BOXES[0], "images": np.zeros(3, np.int32)}
PLUGINS = {
    "EfficientNMS_TRT": (NMS_INPUTS, 4, {"score_threshold": 0.1, "class_agnostic": 0}),
    "EfficientNMS_ONNX_TRT": (
        NMS_INPUTS,
        1,
        {"iou_threshold": 0.9, "max_output_boxes_per_class": 3},
    ),
    "BatchedNMSDynamic_TRT": (NMS_INPUTS, 4, {"clipBoxes": 0, "scoreBits": 16} | BATCHED),
    "BatchedNMS_TRT": (NMS_INPUTS, 4, BATCHED),
    "CropAndResize": ({"x": MAP, "rois": BOXES}, 1, {"crop_height": 2, "crop_width": 2}),
    "ROIAlign_TRT": ({"x": MAP} | REGIONS, 1, {"output_height": 2}),
    "PyramidROIAlign_TRT": (
        {"rois": BOXES} | dict.fromkeys("abcd", MAP),
        1,
        {"pooled_size": 2, "legacy": 1, "sampling_ratio": 1, "roi_coords_swap": 1},
    ),
}


@pytest.mark.parametrize("op", PLUGINS)
def test_a_misspelt_attribute_is_named(tercel, tmp_path, op):
    inputs, count, attributes = PLUGINS[op]
    outputs = [f"y{i}" for i in range(count)]

    def model(**given):
        plugin = node(op, inputs, outputs, plugin_version="1", plugin_namespace="", **given)
        return save(tmp_path / "m.onnx", [plugin], [], [port(y) for y in outputs], inputs)

    tercel("run", model(**attributes))
    name, *others = attributes
    misspelt = {name[:-1]: attributes[name]} | {other: attributes[other] for other in others}
    assert f"'{name[:-1]}'" in tercel("run", model(**misspelt), status=2).stderr


def stage(boxes, scores, prefix):
    outputs = [f"{prefix} {name}" for name in ("count", "boxes", "scores", "classes")]
    attributes = {"score_threshold": 0.1, "iou_threshold": 0.9, "max_output_boxes": 3}
    return node("EfficientNMS_TRT", [boxes, scores], outputs, **attributes)


def in_branches(inner, name):
    outputs = [onnx.ValueInfoProto(name=output) for output in inner.output]
    body = helper.make_graph([inner], name, [], outputs)
    return node("If", ["yes"], inner.output, then_branch=body, else_branch=body)


@pytest.mark.parametrize("nested", [(), ("first",), ("last",), ("first", "last")], ids=str)
@pytest.mark.parametrize(("flag", "count"), [("--score-threshold", 1), ("--iou-threshold", 2)])
def test_thresholds_change_only_the_last_stage(tercel, tmp_path, nested, flag, count):
    """The last stage reverses the scores, so it needs the proposal that scores least."""
    stages = {
        "first": stage("boxes", "scores", "first"),
        "last": stage("first boxes", "new", "last"),
    }
    first, last = (in_branches(n, name) if name in nested else n for name, n in stages.items())
    outputs = [port("first count", [1, 1], np.int32), port("last count", [1, 1], np.int32)]
    weights = {"new": SCORES[:, ::-1], "scores": SCORES, "yes": np.bool_(True)}
    model = save(tmp_path / "m.onnx", [first, last], [port("boxes", [1, 3, 4])], outputs, weights)
    value = 0.7 if flag == "--score-threshold" else 0.3
    tercel("edit", model, flag, value, "--output", edited := tmp_path / "edited.onnx")
    for found in (
        tercel.run(model, {"boxes": BOXES}, flag, value),
        tercel.run(edited, {"boxes": BOXES}),
    ):
        assert (found["first count"].item(), found["last count"].item()) == (3, count)
