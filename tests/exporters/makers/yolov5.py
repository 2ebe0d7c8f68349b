"""The original YOLOv5, through its exporter, and the steps of its detect.py."""

from functools import partial
from pathlib import Path
from unittest import mock

import torch
import yolov5
from yolov5.export import export_onnx
from yolov5.models.yolo import DetectionModel, SegmentationModel
from yolov5.utils.augmentations import letterbox
from yolov5.utils.general import non_max_suppression, scale_boxes
from yolov5.utils.segment.general import process_mask, scale_image

from tests.exporters.conditioning import set_batch_norms, standardize
from tests.exporters.makers.common import THRESHOLD, main, runner, sample_pictures

SIDE = 256


def condition(head, run):
    """A row is a box, the objectness, the classes and any mask terms."""
    mean, deviation = torch.zeros(head.no), torch.full([head.no], 0.7)
    mean[2:4], deviation[:4] = 0.7, 0.3
    mean[4], deviation[4] = -2.9, 0.8
    target = mean.repeat(head.na), deviation.repeat(head.na)
    standardize(run, dict.fromkeys(head.m, target))


def predict(run, photo):
    picture = torch.from_numpy(letterbox(photo, SIDE, auto=False)[0]).permute(2, 0, 1)[None] / 255
    rows, *prototypes = run(picture)
    terms = prototypes[0].shape[1] if prototypes else 0
    [rows] = non_max_suppression(rows, THRESHOLD, 0.45, max_det=1000, nm=terms)
    boxes = scale_boxes((SIDE, SIDE), rows[:, :4].clone(), photo.shape)
    found = {"boxes": boxes, "scores": rows[:, 4], "classes": rows[:, 5]}
    if prototypes and len(rows):
        masks = process_mask(prototypes[0][0], rows[:, 6:], rows[:, :4], (SIDE, SIDE), True)
        scaled = [scale_image((SIDE, SIDE), mask[..., None].numpy(), photo.shape) for mask in masks]
        found["coarse_masks"] = [mask[..., 0] > 0.5 for mask in scaled]
    return found


def export(kind, description, path):
    network = kind(str(Path(yolov5.__file__).with_name("models") / description)).eval()
    network.names = {number: f"thing {number}" for number in range(network.model[-1].nc)}
    run = partial(network, sample_pictures(SIDE, SIDE))
    set_batch_norms(network, run)
    condition(network.model[-1], run)
    network.fuse().model[-1].export = True
    # It was written when tracing was PyTorch's only way to export.
    with mock.patch("torch.onnx.export", partial(torch.onnx.export, dynamo=False)):
        export_onnx(network, torch.zeros(1, 3, SIDE, SIDE), path, 17, False, False)
    return partial(predict, runner(path))


if __name__ == "__main__":
    main(
        {
            "yolov5n": partial(export, DetectionModel, "yolov5n.yaml"),
            "yolov5n-seg": partial(export, SegmentationModel, "segment/yolov5n-seg.yaml"),
        }
    )
