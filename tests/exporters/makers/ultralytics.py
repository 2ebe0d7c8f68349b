"""Ultralytics' families and tasks, through its own `export` and `predict`."""

import contextlib
import shutil
import tempfile
from functools import partial

import numpy as np
import torch
import ultralytics
from torch import nn

from tests.exporters.cases import FULL_SIZE, ULTRALYTICS
from tests.exporters.conditioning import set_batch_norms, set_scores, standardize
from tests.exporters.makers.common import bgr, main, sample_pictures

CANDIDATES = (16, 6, 2)  # of each level, from the finest


def last_layers(head, name):
    """For each level, the last convolution of a branch and of its NMS-free twin."""
    branches = filter(None, (getattr(head, prefix + name, None) for prefix in ("", "one2one_")))
    return [
        [branch[-1] if isinstance(branch, nn.Sequential) else branch for branch in level]
        for level in zip(*branches, strict=True)
    ]


def condition_yolo(head, run):
    """Boxes reach about three cells from their anchor, so that neighbours overlap."""
    bins = head.reg_max
    sides = (3.0, 0.4) if bins == 1 else (-0.3 * torch.arange(bins).repeat(4), 0.5)
    extras = "cv4_kpts" if hasattr(head, "cv4_kpts") else "cv4"
    targets = {layer: sides for level in last_layers(head, "cv2") for layer in level}
    targets |= {layer: (0.0, 0.7) for level in last_layers(head, extras) for layer in level}
    standardize(run, targets)
    for layers, candidates in zip(last_layers(head, "cv3"), CANDIDATES, strict=True):
        set_scores(run, layers, candidates)


def condition_rtdetr(head, run):
    standardize(run, {head.enc_bbox_head.layers[-1]: (torch.tensor([0, 0, 1.0, 1.0]), 0.3)})
    standardize(run, {boxes.layers[-1]: (0.0, 0.05) for boxes in head.dec_bbox_head})
    set_scores(run, [head.dec_score_head[-1]], sum(CANDIDATES))


def coco_names():
    return ultralytics.utils.YAML.load(ultralytics.utils.ROOT / "cfg/datasets/coco.yaml")["names"]


def predict(model, arguments, photo):
    """A file of a fixed batch needs that many photos. One of a free size would run at 640, and not
    at the size that it was exported for, unless told."""
    run = partial(model.predict, [bgr(photo)] * arguments.get("batch", 1), imgsz=arguments["imgsz"])
    result = run(retina_masks=False)[0]
    rows = result.boxes if result.obb is None else result.obb
    found = {"boxes": rows.xyxy, "scores": rows.conf, "classes": rows.cls}
    found["labels"] = np.array([result.names[int(number)] for number in rows.cls], str)
    if result.obb is not None:
        found["rotated_boxes"] = rows.xywhr
    if result.keypoints is not None:
        found["keypoints"] = result.keypoints.data
    if result.masks is not None:
        scaled = ultralytics.utils.ops.scale_masks(result.masks.data[None], photo.shape[:2])
        found["coarse_masks"] = scaled[0] > 0.5
        found["masks"] = retina_masks(run(retina_masks=True)[0], rows)
    return found


def retina_masks(result, rows):
    """Each setting drops the detections whose masks it finds empty, so these follow `rows`."""
    masks = np.zeros((len(rows), *result.orig_shape), bool)
    for index, other in (rows.data[:, None] == result.boxes.data).all(2).nonzero():
        masks[index] = result.masks.data[other]
    return masks


def export(description, arguments, path):
    is_rtdetr = description.startswith("rtdetr")
    kind = ultralytics.RTDETR if is_rtdetr else ultralytics.YOLO
    model = kind(f"{description}.yaml")
    network, head = model.model.eval(), model.model.model[-1]
    if head.nc == len(names := coco_names()):
        network.names = names
    run = partial(network, sample_pictures(*np.broadcast_to(arguments["imgsz"], 2).tolist()))
    set_batch_norms(network, run)
    (condition_rtdetr if is_rtdetr else condition_yolo)(head, run)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.move(model.export(format="onnx", **arguments), path)
    exported = kind(str(path)) if is_rtdetr else kind(path, task=model.task)
    return partial(predict, exported, arguments)


if __name__ == "__main__":
    ultralytics.settings.update(sync=False)
    main({name: partial(export, *how) for name, how in (ULTRALYTICS | FULL_SIZE).items()})
