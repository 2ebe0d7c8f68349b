"""The nodes of MMDeploy, MMCV and TensorRT-YOLO: on each device, and lowered in ONNX Runtime."""

import functools
import itertools
import math

import numpy as np
import pytest

from tests.operators.detection_cases import Cases, onnxruntime_outputs
from tests.operators.rotated_geometry import crop, gaussian_iou, polygon_iou, upright_iou

MM = {"domain": "mmdeploy"}
SCORE, IOU = 0.3, 0.35


def numbers(*shape, low=-1, high=1):
    return np.float32(np.random.default_rng([*shape]).uniform(low, high, shape))


def rotated_boxes(*shape):
    return numbers(*shape, 5, low=(0, 0, 4, 4, -3), high=(14, 14, 12, 12, 3))


def upright_boxes(*shape):
    boxes = rotated_boxes(*shape)[..., :4]
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], -1)


def survivors(boxes, scores, overlap, most=None):
    """Of one class, best first."""
    kept, boxes = [], np.float64(boxes)
    for index in np.argsort(-scores)[:most]:
        if scores[index] > SCORE and all(overlap(boxes[index], boxes[k]) <= IOU for k in kept):
            kept.append(index)
    return kept


def detections(boxes, scores, overlap, kept, most=None):
    """Boxes, scores, classes and rows, each [images, kept, ...]. Spare places have class -1."""
    found = np.zeros((len(scores), kept, boxes.shape[-1] + 3), np.float32)
    found[..., -2:] = -1
    boxes = np.broadcast_to(boxes, (*scores.shape, boxes.shape[-1]))
    for image, (own, ranked) in enumerate(zip(boxes, scores, strict=True)):
        rows = [
            (*own[row, label], ranked[row, label], label, row)
            for label in range(ranked.shape[1])
            for row in survivors(own[:, label], ranked[:, label], overlap, most)
        ]
        rows = sorted(rows, key=lambda row: -row[-3])[:kept]
        found[image, : len(rows)] = rows
    return found[..., :-3], found[..., -3], np.int32(found[..., -2]), np.int32(found[..., -1])


def batched_nms(cases):
    scores = numbers(2, 24, 3, low=0)
    how = MM | {"score_threshold": SCORE, "iou_threshold": IOU, "num_classes": 3, "topk": 12}
    for op, make, overlap in [
        ("TRTBatchedNMS", upright_boxes, upright_iou),
        ("TRTBatchedRotatedNMS", rotated_boxes, polygon_iou),
    ]:
        for own, kept in [(1, 40), (3, 7)]:
            boxes = make(2, 24, own)
            found, best, labels, rows = detections(boxes, scores, overlap, kept, 12)
            expected = [np.concatenate([found, best[..., None]], 2), labels]
            if overlap is upright_iou:
                expected.append(rows + np.maximum(labels, 0) * 24 * (own > 1))
            cases.add(op, [boxes, scores], expected, keep_topk=kept, clip_boxes=0, **how)


def rotated_nms(cases):
    boxes, scores = rotated_boxes(2, 30), numbers(2, 3, 30, low=0)
    triples = [
        (image, label, row)
        for image, label in np.ndindex(2, 3)
        for row in survivors(boxes[image], scores[image, label], polygon_iou)
    ]
    assert len(triples) < 0.7 * (scores > SCORE).sum()
    how = {"score_threshold": SCORE, "iou_threshold": IOU}
    cases.add("NMSRotated", [boxes, scores], [np.int64(triples)], **how, **MM)
    scores = scores.transpose(0, 2, 1).copy()
    found, best, labels, _ = detections(boxes[:, :, None], scores, gaussian_iou, 10)
    centres, halves = found[..., :2], found[..., 2:4] / 2
    found[..., :4] = np.concatenate([centres - halves, centres + halves], 2)  # before turning
    expected = [np.int32([[10], [10]]), found, best, labels]
    how |= {"max_output_boxes": 10, "box_coding": 1, "domain": "TRT"}
    cases.add("EfficientRotatedNMS_TRT", [boxes, scores], expected, **how)


def centred(corners):
    return np.array([*(corners[:2] + corners[2:]) / 2, *(corners[2:] - corners[:2]), 0])


def on_map(box, scale, aligned, clockwise=False):
    angle = -box[4] if clockwise else box[4]
    return np.array([*(box[:2] * scale - aligned / 2), *(box[2:4] * scale), angle], np.float64)


def with_images(boxes):
    return np.float32(np.c_[np.arange(len(boxes)) % 2, boxes])


def roi_align(cases):
    maps, cells = numbers(2, 3, 9, 11), {"output_height": 2, "output_width": 3}
    how = cells | {"spatial_scale": 0.5}
    rois = with_images(upright_boxes(5))
    for aligned, (mode, samples) in itertools.product((0, 1), [("avg", 0), ("avg", 2), ("max", 2)]):
        reduce = np.max if mode == "max" else np.mean
        crops = [
            crop(maps[int(r[0])], on_map(centred(r[1:]), 0.5, aligned), (2, 3), samples, reduce)
            for r in rois
        ]
        flags = {"aligned": aligned, "mode": mode, "sampling_ratio": samples, "domain": "mmcv"}
        cases.add("MMCVRoiAlign", [maps, rois], [np.stack(crops)], **how, **flags)
    rois = with_images(rotated_boxes(5))
    for aligned, clockwise in [(0, 1), (1, 0)]:
        crops = [
            crop(maps[int(r[0])], on_map(r[1:], 0.5, aligned, clockwise), (2, 3), 2) for r in rois
        ]
        flags = {"aligned": aligned, "clockwise": clockwise, "sampling_ratio": 2}
        cases.add("MMCVRoIAlignRotated", [maps, rois], [np.stack(crops)], **how, **flags, **MM)


def pyramids(cases):
    strides = [4.0, 8.0, 16.0, 32.0, 64.0]
    maps = [numbers(2, 2, int(256 / stride), int(320 / stride)) for stride in strides]
    sides = np.array([[9, 12], [16, 16], [30, 41], [70, 66], [150, 170], [220, 200]])
    boxes = np.c_[numbers(6, 2, low=112, high=140).round(), sides, numbers(6)]
    corners = np.c_[boxes[:, :2] - sides / 2, boxes[:, :2] + sides / 2]

    def crops(boxes, finest, aligned, samples, images):
        for image, box in zip(images, boxes, strict=True):
            level = int(np.clip(math.log2(math.sqrt(box[2] * box[3]) / finest + 1e-6), 0, 4))
            yield crop(
                maps[level][image], on_map(box, 1 / strides[level], aligned), (2, 2), samples
            )

    how = MM | {"output_height": 2, "output_width": 2, "featmap_strides": strides, "aligned": 1}
    how |= {"finest_scale": 8, "sampling_ratio": 2, "roi_scale_factor": 1.0}
    upright = [centred(row) for row in corners]
    for op, rois, shapes in [
        ("MMCVMultiLevelRoiAlign", corners, upright),
        ("MMCVMultiLevelRotatedRoiAlign", boxes, boxes),
    ]:
        expected = np.stack([*crops(shapes, 8, 1, 2, [0, 1] * 3)])
        cases.add(op, [with_images(rois), *maps], [expected], **how)
    expected = np.stack([*crops(upright, 56, 0, 1, [0, 0, 0, 1, 1, 1])]).reshape(2, 3, 2, 2, 2)
    rois = np.float32(corners[:, [1, 0, 3, 2]]).reshape(2, 3, 4)
    how = {"pooled_size": 2, "image_size": [3, 256, 320], "domain": "TRT"}
    cases.add("MultilevelCropAndResize_TRT", [rois, *maps], [expected], **how)


def deformed_convolutions(cases):
    x, w, bias = numbers(2, 4, 7, 6), numbers(6, 2, 3, 2), numbers(6)
    offsets, mask = numbers(2, 24, 4, 8, low=-3, high=3), numbers(2, 12, 4, 8, low=0)
    standard = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 1, 2]}
    standard |= {"group": 2, "offset_group": 2}
    how = MM | {"stride": [2, 1], "dilation": [1, 2], "groups": 2, "deform_groups": 2}
    expected = onnxruntime_outputs("DeformConv", [x, w, offsets, bias, mask], **standard)
    inputs = [x, offsets, mask, w, bias]
    cases.add("MMCVModulatedDeformConv2d", inputs, expected, padding=[1, 2], **how)
    expected = onnxruntime_outputs("DeformConv", [x, w, offsets], **standard)
    cases.add("MMCVDeformConv2d", [x, offsets, w], expected, padding=[1, 1, 2, 2], **how)


def deformable_attention(cases):
    shapes, starts = np.int32([[4, 5], [2, 3]]), np.int32([0, 20])
    value, weights = numbers(2, 26, 2, 4), numbers(2, 3, 2, 2, 3)
    places = numbers(2, 3, 2, 2, 3, 2, low=-0.2, high=1.2)
    expected = np.zeros((2, 3, 2, 4), np.float32)
    for at in np.ndindex(weights.shape):
        image, query, head, level, _ = at
        (height, width), (x, y) = shapes[level], places[at]
        rows = np.maximum(1 - np.abs(np.arange(height) + 0.5 - y * height), 0)
        columns = np.maximum(1 - np.abs(np.arange(width) + 0.5 - x * width), 0)
        pixels = value[image, starts[level] :, head][: height * width]
        expected[image, query, head] += weights[at] * np.outer(rows, columns).ravel() @ pixels
    inputs = [value, shapes, starts, places, weights]
    cases.add("MultiscaleDeformableAttnPlugin_TRT", inputs, [expected], domain="TRT")
    merged = [expected.reshape(2, 3, 8)]
    cases.add("MMCVMultiScaleDeformableAttention", inputs, merged, im2col_step=64, **MM)


def stand_ins(cases):
    x, grid = numbers(2, 3, 5, 4), numbers(2, 3, 6, 2, low=-1.3, high=1.3)
    for number, (mode, padding) in enumerate([("linear", "zeros"), ("nearest", "border")]):
        how = {"mode": mode, "padding_mode": padding, "align_corners": number}
        expected = onnxruntime_outputs("GridSample", [x, grid], **how)
        how = dict.fromkeys(("interpolation_mode", "padding_mode", "align_corners"), number)
        cases.add("grid_sampler", [x, grid], expected, **how, **MM)
    inputs = [x, numbers(3), numbers(3) + 1]
    expected = onnxruntime_outputs("InstanceNormalization", inputs, epsilon=0.01)
    cases.add("TRTInstanceNormalization", inputs, expected, epsilon=0.01, **MM)
    expected = onnxruntime_outputs("Resize", [x, None, np.float32([1, 1, 2, 3])], mode="cubic")
    cases.add("TRTBicubicInterpolate", [x], expected, scale_factor=[2.0, 3.0], **MM)
    anchors = numbers(3, 4)
    shifts = [[8 * column, 4 * row] * 2 for row, column in np.ndindex(2, 5)]
    expected = [np.float32(np.array(shifts)[:, None] + anchors).reshape(-1, 4)]
    inputs = [anchors, numbers(2), numbers(5)]
    cases.add("GridPriorsTRT", inputs, expected, stride_h=4, stride_w=8, **MM)
    rows = np.int32([[2, 0], [1, 1]])
    cases.add("GatherTopk", [x, rows], [x[[[0], [1]], rows]], **MM)
    q, k, v, mask = numbers(2, 3, 4), numbers(2, 5, 4), numbers(2, 5, 6), numbers(2, 3, 5)
    weights = np.exp(q @ k.transpose(0, 2, 1) / 2 + mask)
    weights /= weights.sum(2, keepdims=True)
    cases.add("ScaledDotProductAttentionTRT", [q, k, v, mask], [weights @ v, weights], **MM)


@functools.cache
def cases_of(family):
    family(cases := Cases())
    return cases


FAMILIES = [batched_nms, rotated_nms, roi_align, pyramids, deformed_convolutions]
FAMILIES += [deformable_attention, stand_ins]


@pytest.mark.parametrize("family", FAMILIES)
def test_on_each_device(family, device, tmp_path):
    cases_of(family).check(device, tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_lowered(family, tercel, tmp_path):
    cases_of(family).check_lowered(tercel, tmp_path)
