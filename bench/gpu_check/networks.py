"""The detectors that are timed, and what is done to their files."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.models.graph import Array

EXPORTED = ("yolo11n", "yolo26n", "yolov8m", "yolo11n-seg", "rtdetr-l")
"""Untrained, and packed without their weights."""
TRAINED = DEIM, YOLOX = ("deimv2-atto", "yolox-nano-end2end")
"""From the test data. They are packed for the check too, each in a folder of its name."""
GENERATED = ("ssd-mobilenet-v2", "ssd-resnet50-fpn")

HOLLOW = "hollow"
"""The doc_string of weights that are noise times a factor, and of which only that is stored: one
factor in all, or one for each index of the first axis."""


def packed(folder: Path, name: str) -> Path:
    return folder / name / "model.onnx"


def noise(weights: onnx.TensorProto) -> Array:
    generator = np.random.default_rng(list(weights.name.encode()))
    return generator.random(tuple(weights.dims), np.float32) - np.float32(0.5)


def refill(model: onnx.ModelProto) -> None:
    for weights in model.graph.initializer:
        if weights.doc_string == HOLLOW:
            factors = np.array(weights.float_data, np.float32)
            values = noise(weights) * factors.reshape(-1, *[1] * (len(weights.dims) - 1))
            weights.CopyFrom(numpy_helper.from_array(values, weights.name))


def remove_nms(model: onnx.ModelProto) -> None:
    """The boxes and the scores become the outputs, if the model ends in EfficientNMS_TRT."""
    graph = model.graph
    if graph.node[-1].op_type == "EfficientNMS_TRT":
        del graph.output[:]
        for name in graph.node.pop().input[:2]:
            graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))


def ranks_rows(model: onnx.ModelProto) -> bool:
    return any(node.op_type == "TopK" for node in model.graph.node)


def random_feeds(model: onnx.ModelProto, brightest: float = 1, seed: int = 0) -> dict[str, Array]:
    """Always the same ones for a seed, with a batch of 1."""
    generator, feeds = np.random.default_rng(seed), {}
    constants = {each.name for each in model.graph.initializer}
    for given in (each for each in model.graph.input if each.name not in constants):
        tensor = given.type.tensor_type
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [size.dim_value or 1 for size in tensor.shape.dim]
        feeds[given.name] = generator.uniform(
            0, brightest if dtype.kind == "f" else 256, shape
        ).astype(dtype)
    return feeds
