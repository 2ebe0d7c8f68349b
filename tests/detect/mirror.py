"""A model that shows its picture: one detection, whose keypoints' scores are the samples."""

import numpy as np

from tests.cli.tiny_models import node, port
from tests.presets import models as m

PRESET = "boxes: boxes\nscores: scores\nclasses: classes\nkeypoints: keypoints\nclip: false\n"


def mirror(height, width, batch=1):
    """It takes [batch,3,height,width]. Its box is that whole picture."""
    nodes = [
        m.constant("column", [0, 1, -1, 1], np.int64),
        m.constant("pads", [0, 0, 0, 2, 0, 0, 0, 0], np.int64),
        m.constant("axes", [2, 3], np.int64),
        m.constant("corners", [0, 0, 3, 2], np.int64),
        m.constant("far", [[[0, 0, 1, 1]]]),
        m.constant("last", [2], np.int64),
        m.constant("zero", 0),
        m.constant("one", 1),
        node("Reshape", ["image", "column"], ["samples"]),
        node("Pad", ["samples", "pads"], ["keypoints"]),
        node("ReduceMax", ["samples"], ["most"], axes=[2, 3], keepdims=0),
        node("Mul", ["most", "zero"], ["classes"]),
        node("Add", ["classes", "one"], ["scores"]),
        node("Shape", ["image"], ["shape"]),
        node("Gather", ["shape", "corners"], ["sides"]),
        node("Cast", ["sides"], ["real sides"], to=1),
        node("Mul", ["real sides", "far"], ["box"]),
        node("Unsqueeze", ["scores", "last"], ["each"]),
        node("Mul", ["box", "each"], ["boxes"]),
    ]
    shapes = {"boxes": [1, 4], "scores": [1], "classes": [1], "keypoints": [1, "k", 3]}
    outputs = {name: port(name, [batch, *shape]) for name, shape in shapes.items()}
    return m.model(outputs, [port("image", [batch, 3, height, width])], nodes=nodes)


def seen(keypoints, width):
    """The picture, as [height,width,3]."""
    return keypoints[0, :, 2].reshape(3, -1, width).transpose(1, 2, 0)


def noise(height, width, channels=3):
    return np.random.default_rng(height * width).integers(
        0, 256, (height, width, channels), np.uint8
    )
