"""Quantizing a model to int8, in the standard QDQ form.

from tercel.quantization import quantize

report = quantize("detector.onnx", "detector-int8.onnx", ({"images": x} for x in batches))
"""

import contextlib
import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from typing_extensions import Unpack

from tercel import _native as native
from tercel._errors import InvalidArgument
from tercel._graph import Graph
from tercel._native import library
from tercel._options import Options, c_string, native_options
from tercel._values import Lender

__all__ = ["Layer", "Report", "quantize"]

_METHODS = ("minmax", "percentile", "entropy")


@dataclass(frozen=True)
class Layer:
    """A Conv, ConvTranspose, Gemm or MatMul. The numbers are 0 if it stays float."""

    name: str
    op: str
    input: str
    skipped: str | None
    """Why it stays float."""
    minimum: float
    maximum: float
    limit: float
    """The largest magnitude that the input's int8 form can hold."""
    input_error: float
    """The root mean square of what rounding and clipping change, over that of the input."""
    weight_error: float


@dataclass(frozen=True)
class Report:
    opset_before: int
    opset: int
    layers: list[Layer]


class _QuantizeOptions(native.Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("method", c_int),
        ("percentile", c_double),
        ("excluded_nodes", POINTER(c_char_p)),
        ("excluded_count", c_size_t),
    )


_TEXTS = ("name", "op", "input", "skipped")
_NUMBERS = ("minimum", "maximum", "limit", "input_error", "weight_error")


class _LayerReport(ctypes.Structure):
    _fields_ = (*((name, c_char_p) for name in _TEXTS), *((name, c_double) for name in _NUMBERS))


class _QuantizeReport(ctypes.Structure):
    _fields_ = (
        ("opset_before", c_int64),
        ("opset", c_int64),
        ("layer_count", c_size_t),
        ("layers", POINTER(POINTER(_LayerReport))),
    )


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = library[f"tercel_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


_STATUS, _NEW, _OPTIONS = (
    native.FUNCTIONS["model_load"][0],
    POINTER(c_void_p),
    POINTER(native.Options),
)
_create = _declare("quantizer_create", _STATUS, c_void_p, _OPTIONS, POINTER(_QuantizeOptions), _NEW)
_model_of = _declare("quantizer_model", c_void_p, c_void_p)
_finish = _declare("quantizer_finish", _STATUS, c_void_p, POINTER(POINTER(_QuantizeReport)))
_free = _declare("quantizer_free", None, c_void_p)


def _how(method: str, percentile: float | None, exclude: Sequence[str]) -> _QuantizeOptions:
    if method not in _METHODS:
        raise InvalidArgument(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    if percentile == 0:
        raise InvalidArgument("the percentile must be above 0")
    names = [c_string(name) for name in ([exclude] if isinstance(exclude, str) else exclude)]
    return _QuantizeOptions(
        method=_METHODS.index(method),
        percentile=percentile or 0,
        excluded_nodes=(c_char_p * len(names))(*names),
        excluded_count=len(names),
    )


def _run(context: c_void_p, ports: Mapping[str, native.Port], sample: Any) -> None:
    feed = sample if isinstance(sample, Mapping) else dict.fromkeys(list(ports)[:1], sample)
    if unknown := sorted(set(feed) - set(ports)):
        raise InvalidArgument(f"the model has no input {unknown[0]!r}, only {', '.join(ports)}")
    lender = Lender(None, None)
    for name, port in ports.items():
        if feed.get(name) is None and not port.optional:
            raise InvalidArgument(f"input {name!r} is missing from a sample")
        tensor = lender.value(feed.get(name), port.type, port.element_type)
        library.tercel_context_set_input(context, port.name, tensor)
    library.tercel_context_run(context)


def _input_ports(model: int) -> dict[str, native.Port]:
    ports: dict[str, native.Port] = {}
    while port := library.tercel_model_input(model, len(ports)):
        ports[native.decode(port.contents.name)] = port.contents
    return ports


def _read_layer(layer: _LayerReport) -> Layer:
    name, op, source = map(native.decode, (layer.name, layer.op, layer.input))
    numbers = (getattr(layer, number) for number in _NUMBERS)
    return Layer(name, op, source, layer.skipped and native.decode(layer.skipped), *numbers)


def quantize(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    samples: Iterable[Any],
    *,
    method: Literal["minmax", "percentile", "entropy"] = "minmax",
    percentile: float | None = None,
    exclude: Sequence[str] = (),
    **options: Unpack[Options],
) -> Report:
    """Calibrates the file `model` on `samples`, and writes its int8 form to `output`.

    A sample is a dict of inputs by name or, for a model with one input, an array. They are read
    once and not kept, so a generator can supply any number. `exclude` names layers that stay
    float, with * and ? as wildcards. `options` are InferenceSession's, for the calibration runs.
    """
    if Path(output).exists() and Path(model).exists() and Path(model).samefile(output):
        raise InvalidArgument(f"{os.fspath(output)} is the model itself; name another output")
    how = _how(method, percentile, exclude)
    for_model, for_context = native_options(options)
    graph, quantizer, context = Graph(model, for_model), c_void_p(), c_void_p()
    with contextlib.ExitStack() as stack:
        stack.callback(_free, quantizer)
        stack.callback(library.tercel_context_free, context)
        _create(graph.handle, for_model, how, quantizer)
        library.tercel_context_create(_model_of(quantizer), for_context, context)
        ports = _input_ports(_model_of(quantizer))
        for sample in samples:
            _run(context, ports, sample)
        finished = POINTER(_QuantizeReport)()
        _finish(quantizer, finished)
        report = finished.contents
        layers = [_read_layer(report.layers[i].contents) for i in range(report.layer_count)]
        graph.save(output)
        return Report(report.opset_before, report.opset, layers)
