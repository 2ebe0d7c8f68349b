"""A network with MMDeploy's input and outputs, behind RTMDet's test pipeline in MMCV's functions.

MMDetection's own models need MMCV's compiled operators, which have no wheel for this PyTorch.
"""

from functools import partial

import mmcv
import numpy as np
import onnx
import torch
from torch import nn

from tests.exporters import export_torchvision
from tests.exporters.conditioning import standardize
from tests.exporters.makers.common import THRESHOLD, bgr, main, runner, sample_pictures

SIDE, STRIDE, KEPT = 256, 32, 20
MEAN, DEVIATION = np.array([103.53, 116.28, 123.675]), np.array([57.375, 57.12, 58.395])


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Conv2d(3, 4 + 5, STRIDE, STRIDE)
        cells = torch.cartesian_prod(*[torch.arange(SIDE // STRIDE)] * 2).flip(1)
        self.centres = (cells + 0.5) * STRIDE

    def forward(self, picture):
        rows = self.head(picture).flatten(2).transpose(1, 2).sigmoid()
        before, after = (4 * STRIDE * rows[..., :4]).chunk(2, -1)
        scores, labels = rows[..., 4:].max(-1)
        dets = torch.cat([self.centres - before, self.centres + after, scores[..., None]], -1)
        best = scores.topk(KEPT).indices
        return dets.gather(1, best[..., None].expand(-1, -1, 5)), labels.gather(1, best)


def predict(run, photo):
    resized = mmcv.imrescale(bgr(photo), (SIDE, SIDE))
    padded = mmcv.impad(resized, shape=(SIDE, SIDE), pad_val=(114, 114, 114))
    picture = mmcv.imnormalize(padded, MEAN, DEVIATION, to_rgb=False).transpose(2, 0, 1)
    [dets], [labels] = run(picture[None])
    kept = dets[:, 4] > THRESHOLD
    scales = np.tile(np.divide(resized.shape[1::-1], photo.shape[1::-1]), 2)
    boxes = dets[kept, :4].numpy() / scales
    return {"boxes": boxes, "scores": dets[kept, 4], "classes": labels[kept]}


def export(path):
    network, pictures = Network().eval(), (sample_pictures(SIDE, SIDE) - 0.45) / 0.225
    mean = torch.tensor([0.0] * 4 + [-2.0] * 5)
    standardize(partial(network, pictures), {network.head: (mean, 0.7)})
    names = ["input"], ["dets", "labels"]
    onnx.save(export_torchvision.export(network, (pictures[:1],), *names, None), path)
    return partial(predict, runner(path))


if __name__ == "__main__":
    main({"mmdeploy-form": export})
