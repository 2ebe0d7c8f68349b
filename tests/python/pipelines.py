"""The published pipeline of DEIM's trained model, in Pillow, NumPy and ONNX Runtime."""

import numpy as np
from PIL import Image


def deim(session, photo, threshold):
    """As its tools/inference/onnx_inf.py: stretched by Pillow, and the photo's size goes in."""
    height, width = session.get_inputs()[0].shape[2:]
    resized = Image.fromarray(photo).resize((width, height), Image.Resampling.BILINEAR)
    images = np.asarray(resized, np.float32).transpose(2, 0, 1)[None] / 255
    feed = {"images": images, "orig_target_sizes": np.array([photo.shape[1::-1]], np.int64)}
    [classes], [boxes], [scores] = session.run(["labels", "boxes", "scores"], feed)
    kept = scores > threshold
    return {"boxes": boxes[kept], "scores": scores[kept], "classes": classes[kept]}
