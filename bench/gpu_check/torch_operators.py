"""The ONNX operators that detectors use, each as PyTorch's own function for the job.

Keywords are ONNX's attributes, and the inputs that SETTINGS names. What is not understood is an
error, so that nothing else is timed by mistake.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Integers = Sequence[int]

SETTINGS = {
    "Clip": ("min", "max"),
    "Expand": ("shape",),
    "Pad": ("pads", "constant_value"),
    "ReduceMax": ("axes",),
    "ReduceMean": ("axes",),
    "ReduceSum": ("axes",),
    "Reshape": ("shape",),
    "Resize": ("roi", "scales", "sizes"),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Split": ("split",),
    "Squeeze": ("axes",),
    "Tile": ("repeats",),
    "TopK": ("k",),
    "Unsqueeze": ("axes",),
}
"""The inputs after the first, which PyTorch wants as numbers."""


def pad(x: Tensor, pads: Integers, constant_value: float = 0, mode: str = "constant") -> Tensor:
    half = len(pads) // 2
    from_last = [pads[axis + side] for axis in reversed(range(half)) for side in (0, half)]
    return functional.pad(x, from_last, mode, constant_value)


def evenly_padded(x: Tensor, pads: Integers, value: float) -> tuple[Tensor, Integers]:
    """PyTorch's windows take only the same padding at both ends."""
    return (x, pads[:2]) if pads[:2] == pads[2:] else (pad(x, pads, value), (0, 0))


def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    pads: Integers = (0, 0, 0, 0),
    strides: Integers = (1, 1),
    dilations: Integers = (1, 1),
    group: int = 1,
    kernel_shape: Integers = (),
    transposed: bool = False,
) -> Tensor:
    if transposed:
        return functional.conv_transpose2d(x, w, bias, strides, pads[:2], 0, group, dilations)
    x, padding = evenly_padded(x, pads, 0)
    return functional.conv2d(x, w, bias, strides, padding, dilations, group)


def conv_transpose(*operands: Tensor, **window: Any) -> Tensor:
    return conv(*operands, **window, transposed=True)


def max_pool(
    x: Tensor,
    kernel_shape: Integers,
    pads: Integers = (0, 0, 0, 0),
    strides: Integers = (1, 1),
    dilations: Integers = (1, 1),
    ceil_mode: int = 0,
) -> Tensor:
    x, padding = evenly_padded(x, pads, -math.inf)
    return functional.max_pool2d(x, kernel_shape, strides, padding, dilations, bool(ceil_mode))


def average_pool(
    x: Tensor,
    kernel_shape: Integers,
    pads: Integers = (0, 0, 0, 0),
    strides: Integers = (1, 1),
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    x, padding = evenly_padded(x, pads, 0)
    flags = bool(ceil_mode), bool(count_include_pad)
    return functional.avg_pool2d(x, kernel_shape, strides, padding, *flags)


def resize(
    x: Tensor, scales: Sequence[float] = (), sizes: Integers = (), mode: str = "nearest", **_: Any
) -> Tensor:
    """By whole factors, where the ways to round a coordinate agree."""
    size = sizes[2:] or [int(n * scale) for n, scale in zip(x.shape[2:], scales[2:], strict=True)]
    return functional.interpolate(x, size, mode=mode)


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    mode = "bilinear" if mode == "linear" else mode
    return functional.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    transA: int = 0,
    transB: int = 0,
    alpha: float = 1,
    beta: float = 1,
) -> Tensor:
    a, b = a.T if transA else a, b.T if transB else b
    return alpha * a @ b if c is None else torch.addmm(c, a, b, alpha=alpha, beta=beta)


def layer_norm(x: Tensor, *affine: Tensor, axis: int = -1, epsilon: float = 1e-5) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], *affine, eps=epsilon)


def reduce(how: Callable[..., Tensor], x: Tensor, axes: Integers, keepdims: int = 1) -> Tensor:
    return how(x, tuple(axes), keepdim=bool(keepdims))


def divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def reshape(x: Tensor, shape: Integers, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    for axis in sorted(axis % (x.dim() + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


def along(x: Tensor, axis: int, index: Any) -> Tensor:
    return x[(*[slice(None)] * (axis % x.dim()), index)]


def cut(
    x: Tensor, starts: Integers, ends: Integers, axes: Integers = (), steps: Integers = ()
) -> Tensor:
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis, step = axes[i] if axes else i, steps[i] if steps else 1
        if step < 0:
            x, start, end = x.flip(axis), -1 - start, -1 - end
        x = along(x, axis, slice(start, min(end, x.shape[axis]), abs(step)))
    return x


def top_k(x: Tensor, k: Integers, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    return tuple(x.topk(k[0], axis, bool(largest), bool(sorted)))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "And": torch.logical_and,
    "AveragePool": average_pool,
    "Cast": lambda x, to: x.to(to),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda value: value,
    "ConstantOfShape": lambda shape, value: value.reshape(()).expand(shape.tolist()),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Cos": torch.cos,
    "Div": divide,
    "Equal": torch.eq,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, tuple(shape))),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": lambda x, indices, axis=0: along(x, axis, indices),
    "GatherElements": lambda x, indices, axis=0: x.gather(axis, indices),
    "Gemm": gemm,
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "GridSample": grid_sample,
    "Identity": lambda x: x,
    "LayerNormalization": layer_norm,
    "Less": torch.lt,
    "Log": torch.log,
    "MatMul": torch.matmul,
    "MaxPool": max_pool,
    "Mod": lambda a, b, fmod=0: torch.fmod(a, b) if fmod else torch.remainder(a, b),
    "Mul": torch.mul,
    "Not": torch.logical_not,
    "Pad": pad,
    "Pow": operator.pow,
    "Range": lambda *bounds: torch.arange(*(bound.item() for bound in bounds)),
    "Reciprocal": torch.reciprocal,
    "ReduceMax": partial(reduce, torch.amax),
    "ReduceMean": partial(reduce, torch.mean),
    "ReduceSum": partial(reduce, torch.sum),
    "Relu": torch.relu,
    "Reshape": reshape,
    "Resize": resize,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "SiLU": functional.silu,
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Slice": cut,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Split": lambda x, split, axis=0: x.split(split, axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Sub": torch.sub,
    "Tile": lambda x, repeats: x.repeat(repeats),
    "TopK": top_k,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": unsqueeze,
    "Where": torch.where,
    "Xor": torch.logical_xor,
}


def apply(name: str, *operands: Any, **settings: Any) -> Any:
    return OPERATORS[name](*operands, **settings)
