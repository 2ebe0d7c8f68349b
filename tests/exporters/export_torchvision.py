"""Exports torchvision's detectors with seeded weights. The expected values are PyTorch's.

python -m tests.exporters.export_torchvision FOLDER NAME...
"""

import io
from functools import partial

import onnx
import torch
from torch import nn
from torchvision import ops
from torchvision.models import detection, mobilenetv3, resnet

from tests.exporters.common import MANY, data_set, grey_and_busy, main, require_none_then_many
from tests.exporters.conditioning import adjust, set_statistics

OPSET = 17
UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 21}


def export(network, inputs, input_names, output_names, dynamic_axes):
    """By tracing, which is how torchvision's detectors and most published files were exported."""
    file = io.BytesIO()
    names = {"input_names": input_names, "output_names": output_names, "dynamic_axes": dynamic_axes}
    torch.onnx.export(network, inputs, file, opset_version=OPSET, dynamo=False, **names)
    return onnx.load_from_string(file.getvalue())


def condition(network):
    """Shifts activations and damps residual branches, so that depth does not amplify rounding."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.bias.fill_(0.7)
    for module in network.modules():
        if isinstance(module, resnet.Bottleneck):
            module.bn3.weight.fill_(0.3)
        if isinstance(module, mobilenetv3.InvertedResidual) and module.use_res_connect:
            module.block[-1][1].weight.fill_(0.3)


def calibrate(network, grey, busy, deviations):
    """Makes each head give about 0 for the grey picture, and its deviation for the busy one."""

    def centre(head, _, output):
        head.bias.sub_(output.transpose(0, 1).flatten(1).mean(1))

    def spread(head, _, output):
        for parameter in head.parameters():
            parameter.mul_(deviations[head] / output.std())

    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    adjust(partial(network, [busy]), norms, set_statistics)
    adjust(partial(network, [grey]), deviations, centre)
    adjust(partial(network, [busy]), deviations, spread)


@torch.no_grad()
def detector_case(network, heads, last_stage, height, width, batch=1):
    """The score threshold goes just above the best that the grey picture reaches."""
    grey, busy, _ = (torch.from_numpy(x[0]) / 255 for x in grey_and_busy(height, width))
    grey = grey.transpose(1, 2)  # So that the image's shape changes between runs.
    condition(network.eval())
    last_stage.score_thresh = 0.0
    calibrate(network, grey, busy, heads)
    last_stage.score_thresh = float(network([grey])[0]["scores"][0]) + 0.01
    none, many = network([grey])[0], network([busy])[0]
    require_none_then_many(none["scores"].numpy(), many["scores"].numpy())
    if batch > 1:
        return batch_case(network, [busy, busy.flip(1), busy.flip(2)][:batch])
    axes = {"image": {1: "height", 2: "width"}} | {name: {0: "detections"} for name in many}
    model = export(network, ([busy],), ["image"], list(many), axes)
    sequence = [(grey, none), (busy, many), (grey, none)]
    return model, [data_set(model, [picture], found.values()) for picture, found in sequence]


def batch_case(network, pictures):
    """torchvision's batch is a list, so each picture has inputs and outputs of its own."""
    inputs = {f"image{i}": {1: f"height{i}", 2: f"width{i}"} for i in range(len(pictures))}
    found = {
        f"{name}{i}": value
        for i, result in enumerate(network(pictures))
        for name, value in result.items()
    }
    axes = inputs | {name: {0: f"detections{name[-1]}"} for name in found}
    model = export(network, (pictures,), list(inputs), list(found), axes)
    return model, [data_set(model, pictures, found.values())]


def rcnn_case(network, height, width, batch=1):
    proposer, predictor = network.rpn.head, network.roi_heads.box_predictor
    heads = {proposer.cls_logits: 1.0, proposer.bbox_pred: 0.1}
    heads |= {predictor.cls_score: 1.5, predictor.bbox_pred: 1.0}
    if network.roi_heads.has_mask():
        heads[network.roi_heads.mask_predictor.mask_fcn_logits] = 1.5
    return detector_case(network, heads, network.roi_heads, height, width, batch)


def faster_rcnn():
    network = detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        **UNTRAINED, box_detections_per_img=3 * MANY
    )
    return rcnn_case(network, 160, 200)


def mask_rcnn():
    limits = {"min_size": 256, "rpn_post_nms_top_n_test": 100, "box_detections_per_img": 2 * MANY}
    return rcnn_case(detection.maskrcnn_resnet50_fpn(**UNTRAINED, **limits), 128, 176)


class TinyPyramid(nn.Module):
    out_channels = 8

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, 8, 4, stride=4, bias=False), nn.ReLU())
        self.coarse = nn.Conv2d(8, 8, 2, stride=2, bias=False)
        self.pyramid = ops.FeaturePyramidNetwork([8, 8], 8)

    def forward(self, images):
        fine = self.fine(images)
        return self.pyramid({"0": fine, "1": self.coarse(fine)})


def tiny_anchors():
    return detection.rpn.AnchorGenerator([[16], [40]], [[0.5, 1.0, 2.0]] * 2)


def tiny_pooling(side):
    return ops.MultiScaleRoIAlign(["0", "1"], side, sampling_ratio=2, canonical_scale=64)


def tiny_box_stages(classes, width):
    """The arguments that all the tiny R-CNNs share."""
    return {
        "backbone": TinyPyramid(),
        "min_size": 96,
        "image_mean": [0.5] * 3,
        "rpn_anchor_generator": tiny_anchors(),
        "rpn_pre_nms_top_n_test": 100,
        "rpn_post_nms_top_n_test": 40,
        "box_roi_pool": tiny_pooling(3),
        "box_head": detection.faster_rcnn.TwoMLPHead(8 * 3 * 3, width),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(width, classes),
        "box_detections_per_img": MANY + 2,
    }


def tiny_mask_rcnn(batch=1):
    """Mask R-CNN's control flow around very few weights, small enough to keep in tests/models."""
    network = detection.MaskRCNN(
        **tiny_box_stages(6, 32),
        mask_roi_pool=tiny_pooling(4),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [8], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 6),
    )
    return rcnn_case(network, 48, 64, batch)


def tiny_keypoint_rcnn(batch=1):
    network = detection.KeypointRCNN(
        **tiny_box_stages(6, 32),
        keypoint_roi_pool=tiny_pooling(4),
        keypoint_head=detection.keypoint_rcnn.KeypointRCNNHeads(8, [8]),
        keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor(8, 5),
    )
    return rcnn_case(network, 48, 64, batch)


def tiny_retinanet(batch=1):
    network = detection.RetinaNet(
        TinyPyramid(),
        3,
        min_size=96,
        image_mean=[0.5] * 3,
        anchor_generator=tiny_anchors(),
        topk_candidates=100,
        detections_per_img=MANY + 2,
    )
    classes, boxes = network.head.classification_head, network.head.regression_head
    classes.conv, boxes.conv = nn.Identity(), nn.Identity()
    return detector_case(
        network, {classes.cls_logits: 0.7, boxes.bbox_reg: 0.2}, network, 48, 64, batch
    )


def tiny_ssd(batch=1):
    backbone = TinyPyramid()
    backbone.out_channels = [8, 8]
    network = detection.ssd.SSD(
        backbone,
        detection.anchor_utils.DefaultBoxGenerator([[2], [2]]),
        (64, 64),
        4,
        image_mean=[0.5] * 3,
        topk_candidates=50,
        detections_per_img=MANY + 2,
    )
    heads = dict.fromkeys(network.head.classification_head.module_list, 0.7)
    heads |= dict.fromkeys(network.head.regression_head.module_list, 1.0)
    return detector_case(network, heads, network, 48, 64, batch)


def ssdlite():
    network = detection.ssdlite320_mobilenet_v3_large(**UNTRAINED, detections_per_img=3 * MANY)
    # The coarse levels have too few cells to measure a spread on, so they keep their low scores.
    classes, boxes = network.head.classification_head, network.head.regression_head
    heads = {level[-1]: 1.5 for level in classes.module_list[:2]}
    heads |= {level[-1]: 1.0 for level in boxes.module_list[:2]}
    return detector_case(network, heads, network, 160, 640)


EXPORTS = {
    "torchvision-faster-rcnn": faster_rcnn,
    "torchvision-mask-rcnn": mask_rcnn,
    "torchvision-tiny-mask-rcnn": tiny_mask_rcnn,
    "torchvision-tiny-keypoint-rcnn": tiny_keypoint_rcnn,
    "torchvision-tiny-retinanet": tiny_retinanet,
    "torchvision-tiny-ssd": tiny_ssd,
    "torchvision-ssdlite": ssdlite,
}
EXPORTS |= {f"{name}-batch3": partial(make, 3) for name, make in EXPORTS.items() if "tiny" in name}

if __name__ == "__main__":
    main(EXPORTS, torch.manual_seed)
