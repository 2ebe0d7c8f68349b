"""Small files as real exporters wrote them, against ONNX Runtime.

tests/exporters made them: they are the models of its cases of the same names. Each case runs a
picture with no detections, then one with many, through one context.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.models.cases import oracle
from bench.models.files import write_case
from tests.exporters.common import data_set, grey_and_busy, require_none_then_many

EXPORTS = Path(__file__).with_name("exports")


def write_export_case(folder, name, pictures):
    """Returns ONNX Runtime's outputs for each picture."""
    model = onnx.load(EXPORTS / f"{name}.onnx")
    session = oracle(model)
    results = [session.run(None, {model.graph.input[0].name: x}) for x in pictures]
    write_case(
        folder, model, [data_set(model, [x], y) for x, y in zip(pictures, results, strict=True)]
    )
    return results


def test_torchvision_mask_rcnn(device, tmp_path):
    """If around NMS, NonZero and RoiAlign by pyramid level, and a Loop that pastes masks."""
    grey, busy, _ = (picture[0] / 255 for picture in grey_and_busy(48, 64))
    pictures = [grey.transpose(0, 2, 1), busy, grey]
    results = write_export_case(tmp_path, "torchvision-tiny-mask-rcnn", pictures)
    require_none_then_many(*(scores for _, _, scores, _ in results[:2]))
    device("verify", tmp_path)


@pytest.mark.parametrize("name", ["keypoint-rcnn", "retinanet", "ssd"])
def test_torchvision_detector(device, tmp_path, name):
    """A Loop that finds keypoints; a threshold and a TopK for each level, or for each class."""
    grey, busy, _ = (picture[0] / 255 for picture in grey_and_busy(48, 64))
    results = write_export_case(tmp_path, f"torchvision-tiny-{name}", [grey, busy])
    scores = 2 if name == "keypoint-rcnn" else 1
    require_none_then_many(*(outputs[scores] for outputs in results))
    device("verify", tmp_path)


def test_tf2onnx_detector(device, tmp_path):
    """combined_non_max_suppression twice, and crop_and_resize as a Loop."""
    grey, busy, other = (picture.transpose(0, 2, 3, 1) for picture in grey_and_busy(128, 128))
    pictures = [grey, busy, np.concatenate([other, grey, busy])]
    results = write_export_case(tmp_path, "tf2onnx-detector", pictures)
    require_none_then_many(*(scores[0, : total[0]] for _, scores, _, total in results[:2]))
    device("verify", tmp_path)
