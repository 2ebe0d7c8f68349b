"""YOLOX, with its own preprocessing, decoding and NMS."""

from functools import partial

import onnx
import torch
from yolox.data.data_augment import preproc
from yolox.exp.default.yolox_nano import Exp
from yolox.utils import demo_postprocess, postprocess

from tests.exporters import export_torchvision
from tests.exporters.conditioning import set_batch_norms, standardize
from tests.exporters.makers.common import THRESHOLD, bgr, main, runner, sample_pictures

SIDE = 256


def predict(run, side, photo, is_decoded=False, threshold=THRESHOLD, iou=0.45):
    picture, ratio = preproc(bgr(photo), (side, side))
    [rows] = run(picture[None])
    if not is_decoded:
        rows = torch.from_numpy(demo_postprocess(rows.numpy(), (side, side)))
    [rows] = postprocess(rows, rows.shape[2] - 5, threshold, iou)
    rows = torch.zeros(0, 7) if rows is None else rows
    return {"boxes": rows[:, :4] / ratio, "scores": rows[:, 4] * rows[:, 5], "classes": rows[:, 6]}


def export(is_decoded, path):
    """With the names of its tools/export_onnx.py, which today's PyTorch cannot run."""
    network = Exp().get_model().eval()
    head, run = network.head, partial(network, 255 * sample_pictures(SIDE, SIDE).flip(1))
    set_batch_norms(network, run)
    targets = dict.fromkeys(head.reg_preds, (torch.tensor([0.5, 0.5, 1.7, 1.7]), 0.2))
    targets |= dict.fromkeys(head.obj_preds, (-2.4, 0.8)) | dict.fromkeys(head.cls_preds, (0, 0.7))
    standardize(run, targets)
    head.decode_in_inference = is_decoded
    inputs = (torch.zeros(1, 3, SIDE, SIDE),)
    onnx.save(export_torchvision.export(network, inputs, ["images"], ["output"], None), path)
    return partial(predict, runner(path), SIDE, is_decoded=is_decoded)


if __name__ == "__main__":
    main({"yolox-nano": partial(export, False), "yolox-nano-decoded": partial(export, True)})
