"""RF-DETR, through its own `export` and `predict`."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import rfdetr
import torch

from tests.exporters.conditioning import set_scores
from tests.exporters.makers.common import THRESHOLD, main, sample_pictures


def predict(model, photo):
    result = model.predict(photo, threshold=THRESHOLD)
    found = {"boxes": result.xyxy, "scores": result.confidence, "classes": result.class_id}
    return found if result.mask is None else found | {"masks": result.mask}


def export(kind, side, path):
    model = kind(pretrain_weights=None, resolution=side, device="cpu")
    network = model.model.model.eval()
    network.bbox_embed.layers[-1].weight.normal_(std=0.1)
    network.bbox_embed.layers[-1].bias.copy_(torch.tensor([0, 0, 1.5, 1.5]))
    # With equal queries, it does not matter how two proposals of nearly the same score are ranked.
    network.query_feat.weight.zero_()
    run = partial(network, (sample_pictures(side, side) - 0.45) / 0.225)
    set_scores(run, [network.class_embed], 60)
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        shutil.move(next(Path(folder).glob("*.onnx")), path)
    return partial(predict, model)


if __name__ == "__main__":
    main(
        {
            "rf-detr-nano": partial(export, rfdetr.RFDETRNano, 320),
            "rf-detr-seg-nano": partial(export, rfdetr.RFDETRSegNano, 192),
        }
    )
