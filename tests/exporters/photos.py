"""Photos of several sizes and shapes, made from the two in Ultralytics' package."""

import functools
import importlib.util
from pathlib import Path

import numpy as np
from PIL import Image


def originals():
    package = Path(importlib.util.find_spec("ultralytics").origin).parent
    return [Image.open(package / "assets" / name) for name in ("bus.jpg", "zidane.jpg")]


@functools.cache
def photos():
    """RGB arrays: tall, full HD, smaller than any model's input, a strip, nearly square, and
    one that most of the models take without resizing."""
    tall, wide = originals()
    made = [
        tall,
        wide.resize((1920, 1080)),
        tall.crop((100, 300, 700, 740)).resize((133, 97)),
        tall.crop((0, 420, 809, 661)),
        tall.crop((3, 200, 810, 1001)).resize((501, 499)),
        tall.crop((0, 200, 810, 800)).resize((256, 190)),
    ]
    return [np.array(photo) for photo in made]
