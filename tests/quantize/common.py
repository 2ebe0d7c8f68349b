import numpy as np
from onnx import numpy_helper


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def constants_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def float_layers(report):
    return [layer["name"] for layer in report["layers"] if layer["skipped"]]
