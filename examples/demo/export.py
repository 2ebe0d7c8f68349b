"""Writes trained weights as an ONNX model with the two plugin nodes.

python -m examples.demo.export weights.pt examples/demo/detector.onnx
"""

import argparse
import json
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from bench.models.detection import Crop, Nms, output_detections
from bench.models.files import write_message
from bench.models.graph import Array, Graph
from bench.models.rcnn import CORNERS_TO_CENTRES
from bench.models.twin import FORMS, Form
from examples.demo import network
from examples.demo.network import CLASSES, COLUMNS, CROP_SIDE, ROWS, Block, Detector
from examples.demo.scenes import HEIGHT, NAMES, WIDTH

PROPOSALS = 32
DETECTIONS = 20
PRESET = """\
filter: pillow
boxes: detection_boxes
scores: detection_scores
classes: detection_classes
count: num_detections
"""


def array(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.detach().numpy())


def conv(g: Graph, x: str, layer: nn.Conv2d) -> str:
    geometry = {"strides": layer.stride, "dilations": layer.dilation, "pads": layer.padding * 2}
    weights = array(layer.weight), array(layer.bias)
    return g.op("Conv", x, *weights, kernel_shape=layer.kernel_size, **geometry)


def blocks(g: Graph, x: str, *layers: nn.Module) -> str:
    for layer in layers:
        assert isinstance(layer, Block)
        x = g.op("Relu", conv(g, x, nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm)))
    return x


def dense(g: Graph, x: str, layer: nn.Linear, rows: int | None = None, gain: float = 1.0) -> str:
    """The layer's first `rows` outputs, times `gain`."""
    weights, bias = array(layer.weight)[:rows] * gain, array(layer.bias)[:rows] * gain
    return g.op("Gemm", x, weights, bias, transB=1)


def backbone(g: Graph, detector: Detector) -> str:
    images = g.input("images", ["batch", 3, HEIGHT, WIDTH])
    scaled = g.op("Mul", g.op("Sub", images, network.PIXEL_MEAN), network.PIXEL_SCALE)
    fine = blocks(g, scaled, *detector.fine)
    context = g.upsample(conv(g, blocks(g, fine, *detector.coarse), detector.lateral))
    return blocks(g, g.op("Add", fine, context), detector.merge)


def first_stage(g: Graph, detector: Detector, features: str) -> Nms:
    def rows(layer: nn.Conv2d) -> str:
        last = g.op("Transpose", conv(g, features, layer), perm=[0, 2, 3, 1])
        return g.op("Reshape", last, [-1, ROWS * COLUMNS, layer.out_channels])

    return Nms(
        rows(detector.offsets),
        rows(detector.objectness),
        g.operand(array(network.anchors())[None]),
        boxes=ROWS * COLUMNS,
        classes=1,
        keep=PROPOSALS,
        score_threshold=0.1,
        iou_threshold=0.5,
        logits=True,
    )


def second_stage(g: Graph, form: Form, detector: Detector, features: str) -> Nms:
    proposals = form.suppress(first_stage(g, detector, features))
    regions = g.op("MatMul", proposals.boxes, array(network.region_matrix()))
    regions = g.op("Clip", regions, 0.0, network.REGION_LIMIT)
    shape = detector.merge.conv.out_channels, ROWS, COLUMNS
    x = blocks(g, form.crop(Crop(features, regions, shape, PROPOSALS, CROP_SIDE)), detector.region)
    x = g.op("Relu", dense(g, g.op("Flatten", x), detector.hidden))
    offsets = dense(g, x, detector.refine, CLASSES * 4, network.REFINEMENT_SCALE)
    chances = g.slice(g.op("Softmax", dense(g, x, detector.classify), axis=1), 1, 0, CLASSES)
    # The first NMS pads its output with scores of 0, so this product also silences the padding.
    objectness = g.op("Unsqueeze", proposals.scores, [2])
    return Nms(
        g.op("Reshape", offsets, [-1, PROPOSALS, CLASSES, 4]),
        g.op("Mul", g.op("Reshape", chances, [-1, PROPOSALS, CLASSES]), objectness),
        g.op("MatMul", proposals.boxes, CORNERS_TO_CENTRES),
        boxes=PROPOSALS,
        classes=CLASSES,
        keep=DETECTIONS,
        score_threshold=0.3,
        iou_threshold=0.4,
        per_class_boxes=True,
    )


def export(detector: Detector, form_name: str) -> onnx.ModelProto:
    g = Graph("demo-detector")
    form = FORMS[form_name](g)
    found = form.suppress(second_stage(g, form, detector, backbone(g, detector)))
    output_detections(g, found, "batch", DETECTIONS)
    g.model.doc_string = "Finds shapes. Takes RGB from 0 to 255; gives x1 y1 x2 y2 in pixels."
    onnx.helper.set_model_props(g.model, {"names": json.dumps(NAMES), "tercel_preset": PRESET})
    return g.model


def main() -> None:
    parser = argparse.ArgumentParser(description="Export the demo detector.")
    parser.add_argument("weights", type=Path, help="from examples.demo.train")
    parser.add_argument("model", type=Path)
    parser.add_argument("--form", choices=list(FORMS), default="plugin")
    args = parser.parse_args()
    detector = Detector().eval()
    detector.load_state_dict(torch.load(args.weights, weights_only=True))
    write_message(args.model, export(detector, args.form))


if __name__ == "__main__":
    main()
