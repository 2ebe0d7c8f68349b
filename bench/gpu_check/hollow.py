"""Takes the weights out of an untrained model, so that it fits into the pack.

Each large tensor of weights gives way to seeded noise, which networks.refill() makes again. The
noise is scaled so that the layer's outputs are as large as they were.
"""

import math

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from bench.gpu_check.networks import HOLLOW, noise, random_feeds
from bench.gpu_check.torch_network import Translator, tensor_of

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
LEAST_WEIGHTS = 1024
POSITIONS = (0, 2, 3)


def bare_output(run: Translator, node: onnx.NodeProto) -> Tensor:
    """Without the bias."""
    bare = onnx.NodeProto(op_type=node.op_type, input=node.input[:2], output=["bare"])
    bare.attribute.extend(node.attribute)
    run.add(bare)
    return run.values["bare"]


def hollow_layer(
    graph: onnx.GraphProto,
    node: onnx.NodeProto,
    weights: onnx.TensorProto,
    old: Translator,
    new: Translator,
) -> None:
    """A convolution with a bias keeps the mean and the deviation of each channel."""
    new.values[weights.name] = tensor_of(noise(weights))
    wanted, got = bare_output(old, node), bare_output(new, node)
    if node.op_type == "Conv" and len(node.input) > 2 and got[0, 0].numel() > 1:
        factors = (wanted.std(POSITIONS) / got.std(POSITIONS)).nan_to_num(0, 0)
        bias = old.values[node.input[2]] + wanted.mean(POSITIONS) - factors * got.mean(POSITIONS)
        node.input[2] = f"{weights.name} bias"
        new.values[node.input[2]] = bias
        graph.initializer.append(numpy_helper.from_array(bias.numpy(), node.input[2]))
    else:
        factors = (wanted.norm() / got.norm()).nan_to_num(0, 0)
    new.values[weights.name] *= factors.reshape(-1, *[1] * (len(weights.dims) - 1))
    weights.ClearField("raw_data")
    weights.float_data[:] = factors.flatten().tolist()
    weights.doc_string = HOLLOW


def hollow(model: onnx.ModelProto) -> None:
    graph, feeds = model.graph, random_feeds(model)
    old, new = (Translator(graph, feeds, torch.float32) for _ in range(2))
    large = {each.name: each for each in graph.initializer if math.prod(each.dims) >= LEAST_WEIGHTS}
    for node in graph.node:
        old.add(node)
        if node.op_type in PRODUCTS and node.input[1] in large:
            hollow_layer(graph, node, large.pop(node.input[1]), old, new)
        new.add(node)
