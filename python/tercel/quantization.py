"""Quantizing a model to int8, in the standard QDQ form.

from tercel.quantization import quantize

report = quantize("detector.onnx", "detector-int8.onnx", ({"images": x} for x in batches))
"""

import contextlib
import functools
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import POINTER, c_char_p, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from typing_extensions import Unpack

from tercel import _native as native
from tercel import _native_quantize as header
from tercel._callbacks import Relay
from tercel._errors import InvalidArgument, InvalidModel, Unsupported
from tercel._graph import FilePath, Graph
from tercel._native import library
from tercel._native_quantize import quantizing
from tercel._native_vision import vision
from tercel._options import Options, c_string, native_options
from tercel._values import Lender

__all__ = ["Change", "Layer", "Report", "quantize"]

Method = Literal["auto", "minmax", "mse", "percentile", "entropy"]
Test = Callable[[Path], bool]
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Layer:
    """A Conv, ConvTranspose, Gemm or MatMul. The ranges and errors are 0 if it stays float."""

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
    change: float | None
    """Of the results in percent, with this layer alone in int8. None if that was not tried."""


@dataclass(frozen=True)
class Change:
    """How far the int8 model's results are from the float model's."""

    of: Literal["detections", "outputs"]
    percent: float
    allowed: float
    samples: int
    held_out: int
    """Those of the samples that took no part in calibration."""


@dataclass(frozen=True)
class Report:
    opset_before: int
    opset: int
    layers: list[Layer]
    change: Change
    method: str
    int8_share: float
    """Of the multiplications in all layers, from 0 to 1."""
    float_ms: float
    int8_ms: float


def _how(
    method: str, percentile: float | None, exclude: Sequence[str], max_change: float | None
) -> header.QuantizeOptions:
    if method not in header.METHODS:
        raise InvalidArgument(f"method must be one of {', '.join(header.METHODS)}, not {method!r}")
    if percentile == 0 or max_change == 0:
        raise InvalidArgument("the percentile and max_change must be above 0")
    names = [c_string(name) for name in ([exclude] if isinstance(exclude, str) else exclude)]
    return header.QuantizeOptions(
        method=header.METHODS.index(method),
        percentile=percentile or 0,
        excluded_nodes=(c_char_p * len(names))(*names),
        excluded_count=len(names),
        max_change=max_change or 0,
    )


def _set_callbacks(
    how: header.QuantizeOptions, relay: Relay, test: Test | None, progress: Progress | None
) -> None:
    """There is always one for progress, since Python handles Ctrl-C only when it is called."""

    def show(task: bytes, done: int, total: int) -> None:
        if progress:
            progress(native.decode(task), done, total)

    def try_file(test: Test, candidate: int, passes: Any) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "candidate.onnx")
            library.tercel_graph_save(candidate, c_string(path))
            passes[0] = bool(test(path))

    how.progress = relay.wrap(header.Progress, show)
    if test:
        how.test = relay.wrap(header.Test, functools.partial(try_file, test))


def _give_preset(quantizer: c_void_p, preset: FilePath | None) -> None:
    """A model that shows no preset is judged by its outputs."""
    if preset is not None:
        vision().tercel_quantizer_use_preset(quantizer, c_string(preset))
        return
    with contextlib.suppress(InvalidArgument, InvalidModel, Unsupported):
        vision().tercel_quantizer_use_preset(quantizer, None)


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


def _calibrate(quantizer: c_void_p, options: native.ContextOptions, samples: Iterable[Any]) -> None:
    model, context = quantizing.tercel_quantizer_model(quantizer), c_void_p()
    try:
        library.tercel_context_create(model, options, context)
        ports = _input_ports(model)
        for sample in samples:
            _run(context, ports, sample)
    finally:
        library.tercel_context_free(context)


def _read_layer(layer: header.LayerReport) -> Layer:
    texts = {name: getattr(layer, name) for name in header.LAYER_TEXTS}
    fields: dict[str, Any] = {name: getattr(layer, name) for name in header.LAYER_NUMBERS}
    fields |= {name: text if text is None else native.decode(text) for name, text in texts.items()}
    fields["change"] = None if math.isnan(layer.change) else layer.change
    return Layer(**fields)


def _read_report(report: header.QuantizeReport) -> Report:
    change = report.change.contents
    return Report(
        opset_before=report.opset_before,
        opset=report.opset,
        layers=[_read_layer(layer.contents) for layer in report.layers[: report.layer_count]],
        change=Change(
            of="detections" if change.of_detections else "outputs",
            percent=change.percent,
            allowed=change.allowed,
            samples=change.samples,
            held_out=change.held_out,
        ),
        method=header.METHODS[report.method],
        int8_share=report.int8_share,
        float_ms=report.float_ms,
        int8_ms=report.int8_ms,
    )


def quantize(
    model: FilePath,
    output: FilePath,
    samples: Iterable[Any],
    *,
    method: Method = "auto",
    percentile: float | None = None,
    exclude: Sequence[str] = (),
    preset: FilePath | None = None,
    max_change: float | None = None,
    test: Test | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Report:
    """Calibrates the file `model` on `samples`, and writes its int8 form to `output`.

    A sample is a dict of inputs by name or, for a model with one input, an array. They are read
    once and only a few are kept, so a generator can supply any number. `exclude` names layers that
    stay float, with * and ? as wildcards. `options` are InferenceSession's, for all the runs.

    More layers stay float until the results change by at most `max_change` percent (7), or until
    `test` accepts the candidate's file. If next to nothing is left, it raises AccuracyLost. A
    detector is judged by the detections that `preset` reads, by default the one that it shows.
    `progress` is called with a task, the steps done and their total.
    """
    if Path(output).exists() and Path(model).exists() and Path(model).samefile(output):
        raise InvalidArgument(f"{os.fspath(output)} is the model itself; name another output")
    how, relay = _how(method, percentile, exclude, max_change), Relay()
    _set_callbacks(how, relay, test, progress)
    for_model, for_context = native_options(options)
    graph, quantizer = Graph(model, for_model), c_void_p()
    finished = POINTER(header.QuantizeReport)()
    try:
        quantizing.tercel_quantizer_create(graph.handle, for_model, how, quantizer)
        _give_preset(quantizer, preset)
        _calibrate(quantizer, for_context, samples)
        with relay.reraising():
            quantizing.tercel_quantizer_finish(quantizer, finished)
        graph.save(output)
        return _read_report(finished.contents)
    finally:
        quantizing.tercel_quantizer_free(quantizer)
