"""Convolutions, pools, products, normalizations and the operators of detectors."""

import numpy as np

from tests.conformance.generators.draw import Node, generates, ints


def window(d, dilates=True):
    """The attributes of a sliding window, and image sizes that hold it."""
    rank = d.choice([1, 2, 2, 2, 2, 3])
    kernel = [3, 3] if rank == 2 and d.chance(0.3) else [d.randint(1, 4) for _ in range(rank)]
    attributes = {"kernel_shape": kernel}
    if d.chance():
        attributes["strides"] = [d.randint(1, 3) for _ in kernel]
    if d.chance(0.2):
        attributes["auto_pad"] = d.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        # ONNX Runtime mishandles the negative padding of a stride that outruns its window.
        attributes["strides"] = [d.randint(1, size) for size in kernel]
    else:
        attributes["pads"] = [d.randrange(size) for size in 2 * kernel]
        if dilates and d.chance(0.3):
            attributes["dilations"] = [d.randint(1, 2) for _ in kernel]
    return attributes, [2 * size - 1 + d.randint(0, 18 // rank) for size in kernel]


@generates("Conv", "ConvTranspose")
def convolution(d):
    attributes, sizes = window(d)
    groups, inner, outer = d.choice(
        [(1, d.size(), d.size()), (d.size(), 1, d.choice([1, 1, 2])), (2, d.size(), d.size())]
    )
    channels = [groups * outer, inner] if d.op == "Conv" else [groups * inner, outer]
    if d.op == "ConvTranspose" and "pads" in attributes and "strides" in attributes:
        attributes["output_padding"] = [d.randrange(stride) for stride in attributes["strides"]]
    x = d.array([d.randint(1, 2), groups * inner, *sizes])
    w = d.array(channels + attributes["kernel_shape"])
    scale = np.float32(np.sqrt(w.size / (groups * outer)))
    bias = [d.array([groups * outer])] if d.chance() else []
    return Node([x, w / scale, *bias], attributes | {"group": groups})


@generates("MaxPool", "AveragePool")
def pool(d):
    attributes, sizes = window(d, dilates=d.opset >= (10 if d.op == "MaxPool" else 19))
    if d.opset >= 10 and "pads" in attributes:
        attributes["ceil_mode"] = d.flag()
    if d.op == "AveragePool":
        attributes["count_include_pad"] = d.flag()
    outputs = 2 if d.op == "MaxPool" and d.opset >= 8 and d.chance(0.2) else 1
    return Node([d.array([d.randint(1, 2), d.size(), *sizes])], attributes, outputs)


@generates("GlobalAveragePool", "GlobalMaxPool")
def global_pool(d):
    return Node([d.array(d.shape(3, 5))])


@generates("MatMul")
def matmul(d):
    batch, (m, k, n) = d.shape(0, 2), (d.size(), d.size(), d.size())
    a = [k] if d.chance(0.1) else [*d.broadcasting_to(batch), m, k]
    b = [k] if d.chance(0.1) else [*d.broadcasting_to(batch), k, n]
    dtype = d.dtype(np.float32, np.float64, np.int32, since=9)
    return Node([d.array(a, dtype), d.array(b, dtype)])


@generates("Gemm")
def gemm(d):
    m, k, n = d.size(), d.size(), d.size()
    attributes = {"transA": d.flag(), "transB": d.flag()}
    if d.chance():
        attributes |= {"alpha": d.uniform(-1, 1), "beta": d.choice([0.0, 0.5, 1.0])}
    a, b = [k, m] if attributes["transA"] else [m, k], [n, k] if attributes["transB"] else [k, n]
    c = [d.array(d.broadcasting_to([m, n]))] if d.opset < 11 or d.chance(0.7) else []
    return Node([d.array(a), d.array(b), *c], attributes)


@generates("Einsum", since=12)
def einsum(d):
    sizes = {letter: d.randint(1, 6) for letter in "abcde"}
    terms = ["".join(d.sample([*sizes], d.randint(1, 4))) for _ in range(d.randint(1, 3))]
    letters = sorted(set("".join(terms)))
    result = "->" + "".join(d.sample(letters, d.randint(0, len(letters)))) if d.chance(0.8) else ""
    inputs = [d.array([sizes[letter] for letter in term]) / np.float32(2) for term in terms]
    return Node(inputs, {"equation": ",".join(terms) + result})


@generates("BatchNormalization")
def batch_norm(d):
    x = d.array(d.shape(2, 5))
    statistics = [d.array(x.shape[1]) for _ in range(3)] + [d.positive(x.shape[1])]
    return Node([x, *statistics], {"epsilon": d.choice([1e-5, 0.1])})


@generates("InstanceNormalization")
def instance_norm(d):
    x = d.array(d.shape(3, 5))
    return Node([x, d.array(x.shape[1]), d.array(x.shape[1])], {"epsilon": d.choice([0.01, 0.1])})


@generates("LayerNormalization", since=17)
def layer_norm(d):
    x = d.array(d.shape())
    axis = d.axis(x.ndim)
    affine = [d.array(x.shape[axis:]) for _ in range(d.randint(1, 2))]
    return Node([x, *affine], {"axis": axis, "epsilon": 0.01}, d.choice([1, 1, 3]))


@generates("Resize", since=10)
def resize(d):
    x = d.array([d.randint(1, 2), d.size(), d.randint(2, 9), d.randint(2, 9)])
    # Sizes and scales that are exact in binary, so that no position lies within rounding of a tie.
    scales = np.array([1, 1, *d.choices([0.5, 1, 2, 4], k=2)], np.float32)
    if d.opset == 10:
        return Node([x, scales], {"mode": d.choice(["nearest", "linear"])})
    mode = d.choice(["nearest", "linear", "cubic"])
    coordinates = ["half_pixel", "asymmetric", "pytorch_half_pixel"]
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": d.choice([*coordinates, "align_corners"]),
        "nearest_mode": d.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    absent = d.array([0]) if d.opset < 13 else None
    if mode == "nearest" or d.chance():
        return Node([x, absent, scales], attributes)
    return Node([x, absent, absent, ints([*x.shape[:2], d.size() + 1, d.size() + 1])], attributes)


@generates("GridSample", since=16)
def grid_sample(d):
    n, c, h, w = d.randint(1, 2), d.size(), d.randint(2, 9), d.randint(2, 9)
    prefix = "bi" if d.opset < 20 else ""
    attributes = {
        "mode": d.choice([f"{prefix}linear", "nearest"]),
        "padding_mode": d.choice(["zeros", "border", "reflection"]),
        "align_corners": d.flag(),
    }
    return Node([d.array([n, c, h, w]), d.array([n, d.size(), d.size(), 2])], attributes)


def boxes(d, *dims):
    corners = 4 * d.positive([*dims, 2]) - 4
    return np.concatenate([corners, corners + 3 * d.positive([*dims, 2])], -1)


@generates("NonMaxSuppression", since=10)
def suppression(d):
    n, classes, count = d.randint(1, 2), d.randint(1, 3), 4 * d.size()
    limits = [ints([d.size()]), *(np.array([d.random()], np.float32) for _ in range(2))]
    inputs = [boxes(d, n, count), d.array([n, classes, count]), *limits[: d.randint(1, 3)]]
    return Node(inputs, {"center_point_box": d.flag()})


@generates("RoiAlign", since=10, until=21)
def roi_align(d):
    x, count = d.array([2, d.size(), d.randint(4, 12), d.randint(4, 12)]), d.size()
    attributes = {
        "output_height": d.randint(1, 4),
        "output_width": d.randint(1, 4),
        "sampling_ratio": d.randint(0, 2),
        "spatial_scale": d.choice([0.5, 1.0]),
    }
    if d.opset >= 16:
        attributes["coordinate_transformation_mode"] = d.choice(["half_pixel", "output_half_pixel"])
    return Node([x, boxes(d, count), d.numbers.integers(0, 2, count)], attributes)


@generates("LSTM", "GRU")
def recurrent(d):
    steps, batch, width, hidden = d.randint(1, 5), d.randint(1, 3), d.size(), d.size()
    direction = d.choice(["forward", "reverse", "bidirectional"])
    ways, gates, states = (
        1 + (direction == "bidirectional"),
        *((4, 2) if d.op == "LSTM" else (3, 1)),
    )
    weights = [d.array([ways, gates * hidden, size]) / np.float32(4) for size in (width, hidden)]
    optional = [
        d.array([ways, 2 * gates * hidden]),
        d.numbers.integers(1, steps + 1, batch, np.int32),
        *(d.array([ways, batch, hidden]) for _ in range(states)),
    ]
    attributes = {"hidden_size": hidden, "direction": direction}
    if d.op == "GRU":
        attributes["linear_before_reset"] = d.flag()
    given = [value if d.chance() else None for value in optional]
    return Node([d.array([steps, batch, width]), *weights, *given], attributes, 1 + states)


@generates("QuantizeLinear", "DequantizeLinear", since=10)
def quantize(d):
    dims, dtype = d.shape(), d.choice([np.int8, np.uint8])
    axis = d.axis(len(dims))
    along = [dims[axis]] if d.opset >= 13 and d.chance() else []
    x = 50 * d.array(dims) if d.op == "QuantizeLinear" else d.array(dims, dtype)
    # Powers of two, since ONNX leaves open whether to divide or to multiply by the reciprocal.
    scale = np.asarray(2.0 ** d.numbers.integers(-2, 2, along), np.float32)
    return Node([x, scale, d.array(along, dtype)], {"axis": axis} if along else {})
