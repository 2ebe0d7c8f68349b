"""What the makers' scripts share. A case is FOLDER/NAME/model.onnx and expected.npz."""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image, ImageOps

from tests.exporters.photos import originals, photos

THRESHOLD = 0.25


def sample_pictures(height, width):
    """To condition a network on: [4,3,height,width], RGB from 0 to 1."""
    pictures = []
    for photo in originals():
        turned = Image.merge("RGB", photo.transpose(Image.Transpose.ROTATE_90).split()[::-1])
        pictures.append(ImageOps.pad(photo, (width, height), color=(114, 114, 114)))
        pictures.append(turned.resize((width, height), Image.Resampling.NEAREST))
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


def runner(path):
    """The file as a function of its one input, on ONNX Runtime."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: [torch.from_numpy(y) for y in session.run(None, {name: np.asarray(x)})]


def bgr(photo):
    return np.ascontiguousarray(photo[..., ::-1])


@torch.no_grad()
def main(exports):
    """`exports[name](path)` writes the model, and returns the maker's pipeline: a function from an
    RGB photo to arrays with the names of tercel.Detections."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=list(exports))
    args = parser.parse_args()
    for name in args.names:
        torch.manual_seed(0)
        folder = (args.folder / name).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        predict = exports[name](folder / "model.onnx")
        found = [predict(photo) for photo in photos()]
        counts = [len(arrays["scores"]) for arrays in found]
        print(name, "finds", counts)
        assert sum(counts) >= 10, "the case would test too little"
        arrays = {
            f"{i}/{key}": np.asarray(x) for i, one in enumerate(found) for key, x in one.items()
        }
        np.savez_compressed(folder / "draft.npz", **arrays)
        (folder / "draft.npz").replace(folder / "expected.npz")
