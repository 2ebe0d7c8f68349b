"""torchvision's detectors, which resize and decode for themselves, against PyTorch."""

from functools import partial

import onnx
import torch
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

from tests.exporters import export_torchvision
from tests.exporters.conditioning import set_batch_norms, standardize
from tests.exporters.makers.common import THRESHOLD, main, sample_pictures

SIZES = {"min_size": 160, "max_size": 288}
TWO_STAGES = SIZES | {"rpn_post_nms_top_n_test": 40, "box_detections_per_img": 20}


def anchors():
    return detection.rpn.AnchorGenerator([[32], [64]], [[0.5, 1.0, 2.0]] * 2)


def predict(network, photo):
    [result] = network([to_tensor(photo)])
    kept = {name: value[result["scores"] > THRESHOLD] for name, value in result.items()}
    found = {"boxes": kept["boxes"], "scores": kept["scores"], "classes": kept["labels"]}
    if "masks" in kept:
        found["masks"] = kept["masks"][:, 0] > 0.5
    if "keypoints" in kept:
        found["keypoints"] = kept["keypoints"][..., :2]
    return found


def export(network, targets, path):
    pictures = list(sample_pictures(160, 224))
    run = partial(network.eval(), pictures)
    set_batch_norms(network, run)
    standardize(run, targets)
    outputs = list(network(pictures[:1])[0])
    axes = {"image": {1: "height", 2: "width"}} | {name: {0: "detections"} for name in outputs}
    onnx.save(export_torchvision.export(network, (pictures[:1],), ["image"], outputs, axes), path)
    return partial(predict, network)


def rcnn(network, targets, path):
    proposer, predictor = network.rpn.head, network.roi_heads.box_predictor
    targets |= {proposer.cls_logits: (0.0, 1.0), proposer.bbox_pred: (0.0, 0.1)}
    targets |= {predictor.cls_score: (0.0, 1.0), predictor.bbox_pred: (0.0, 1.0)}
    return export(network, targets, path)


def faster_rcnn(path):
    untrained = export_torchvision.UNTRAINED | {"num_classes": 11}
    network = detection.fasterrcnn_mobilenet_v3_large_320_fpn(**untrained, **TWO_STAGES)
    return rcnn(network, {}, path)


def mask_rcnn(path):
    network = detection.MaskRCNN(
        export_torchvision.TinyPyramid(),
        11,
        rpn_anchor_generator=anchors(),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [256], 1),
        **TWO_STAGES,
    )
    return rcnn(network, {network.roi_heads.mask_predictor.mask_fcn_logits: (0.0, 1.5)}, path)


def keypoint_rcnn(path):
    network = detection.KeypointRCNN(
        export_torchvision.TinyPyramid(),
        2,
        rpn_anchor_generator=anchors(),
        keypoint_head=detection.keypoint_rcnn.KeypointRCNNHeads(8, [8]),
        keypoint_predictor=detection.keypoint_rcnn.KeypointRCNNPredictor(8, 17),
        **TWO_STAGES,
    )
    return rcnn(network, {}, path)


def ssdlite(path):
    """The coarse levels have too few cells to measure a spread on, and keep their low scores."""
    network = detection.ssdlite320_mobilenet_v3_large(
        **export_torchvision.UNTRAINED, detections_per_img=30
    )
    classes, boxes = network.head.classification_head, network.head.regression_head
    targets = {level[-1]: (0.0, 0.6) for level in classes.module_list[:2]}
    return export(network, targets | {level[-1]: (0, 1) for level in boxes.module_list[:2]}, path)


def retinanet(path):
    network = detection.RetinaNet(
        export_torchvision.TinyPyramid(),
        5,
        anchor_generator=anchors(),
        detections_per_img=30,
        **SIZES,
    )
    classes, boxes = network.head.classification_head, network.head.regression_head
    for layer in (*classes.conv, *boxes.conv):
        torch.nn.init.kaiming_normal_(layer[0].weight)
    return export(network, {classes.cls_logits: (-3.5, 0.7), boxes.bbox_reg: (0.0, 0.2)}, path)


if __name__ == "__main__":
    exports = (faster_rcnn, mask_rcnn, keypoint_rcnn, ssdlite, retinanet)
    main({export.__name__.replace("_", "-"): export for export in exports})
