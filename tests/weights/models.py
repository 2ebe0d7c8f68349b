"""Models that are mostly weights."""

import numpy as np
from onnx import helper, numpy_helper

node = helper.make_node


def model_of(nodes, constants, inputs, outputs=("y",)):
    """`inputs` gives each a dtype and a shape, with names for the free axes."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, shape) in inputs.items()
    ]
    graph = helper.make_graph(
        nodes,
        "weights",
        ports,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def weights(*shape, seed=1):
    """Scaled so that a product with them keeps its input's magnitude."""
    numbers = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return numbers / np.float32(np.sqrt(numbers.size / shape[0]))


def levels(low, high, *shape, dtype=np.uint8):
    return np.random.default_rng(2).integers(low, high, shape, dtype)
