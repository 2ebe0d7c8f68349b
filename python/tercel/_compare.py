"""Comparing two ways of running a model, or one with another runtime's tensors."""

import ctypes
import dataclasses
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from tercel import _native as native
from tercel._callbacks import Relay
from tercel._context import lend_input
from tercel._graph import FilePath, Graph
from tercel._interrupts import replace_unless_interrupted
from tercel._lifetime import free_with
from tercel._native import library
from tercel._options import Options, c_string, c_strings, native_options
from tercel._values import Lender

# The options that change what a model means or may take, so that both sides must have them.
_SHARED = ("score_threshold", "iou_threshold", "nms_max_candidates", "plugins", "limits", "threads")


@dataclasses.dataclass(frozen=True)
class Distance:
    absolute: float
    relative: float
    cosine: float
    """1 - the cosine similarity."""


@dataclasses.dataclass(frozen=True)
class Difference:
    """One tensor. accuracy.h describes each field; what was not measured is None."""

    tensor: str
    node: str
    op: str
    form: str
    reference_form: str | None
    total: Distance | None
    own: Distance | None
    span: int
    nans: int
    infinities: int
    wrong: bool


@dataclasses.dataclass(frozen=True)
class DetectionMatch:
    matched: int
    missing: int
    extra: int
    least_iou: float


def _distance(found: native.Distance) -> Distance | None:
    measured = not math.isnan(found.absolute)
    return Distance(found.absolute, found.relative, found.cosine) if measured else None


def _difference(found: native.Difference) -> Difference:
    tensor, node, op, form = map(native.decode, (found.tensor, found.node, found.op, found.form))
    forms = form, native.decode(found.reference_form) or None
    distances = _distance(found.total), _distance(found.own)
    counts = found.span, found.nans, found.infinities
    return Difference(tensor, node, op, *forms, *distances, *counts, found.wrong)


def _optional(pointer: Any) -> Difference | None:
    return _difference(pointer.contents) if pointer else None


def _printable(text: str) -> str:
    """Keeps a line break in a tensor's name from starting a line of its own."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Comparison:
    """What `compare` found. accuracy.h describes each attribute, and str() gives the findings."""

    def __init__(self, handle: Any, title: FilePath) -> None:
        free_with(self, library.tercel_comparison_free, handle)
        self._handle, self._title = handle, title
        found = handle.contents
        self.agree: bool = found.agree
        self.findings = [native.decode(line) for line in found.findings[: found.finding_count]]
        self.subject, self.reference = native.decode(found.subject), native.decode(found.reference)
        self.simulated: bool = found.simulated
        self.tensors = [_difference(item.contents) for item in found.tensors[: found.tensor_count]]
        self.outputs = [_difference(item.contents) for item in found.outputs[: found.output_count]]
        self.culprit = _optional(found.culprit)
        self.first_nan = _optional(found.first_nan)
        self.first_overflow = _optional(found.first_overflow)
        self.optimization = native.decode(found.optimization) if found.optimization else None
        self.detections: DetectionMatch | None = None
        if found.detections:
            match = found.detections.contents
            counts = match.matched, match.missing, match.extra
            self.detections = DetectionMatch(*counts, match.least_iou)

    def __str__(self) -> str:
        verdict = "agrees with" if self.agree else "differs from"
        lines = f"{self.subject} {verdict} {self.reference}", *self.findings
        return "\n".join(map(_printable, lines))

    def save(self, path: FilePath) -> None:
        """Writes a page of HTML that plots error by layer."""

        def write(draft: Path) -> None:
            library.tercel_comparison_save(self._handle, c_string(self._title), c_string(draft))

        replace_unless_interrupted(Path(os.path.realpath(path)), write)


class _Saved:
    """Lends the library one saved tensor at a time."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._tensors = tensors
        self._lent: object = None

    def __call__(self, name: bytes, result: Any) -> None:
        value = self._tensors.get(native.decode(name))
        if value is None:
            return
        lender = Lender(None, None)
        kind = native.SEQUENCE if isinstance(value, list) else native.UNDEFINED
        tensor = lender.value(value, kind, native.UNDEFINED)
        self._lent = lender, tensor
        result[0] = ctypes.pointer(tensor)


def _give_inputs(
    spec: native.CompareSpec, graph: Graph, feed: Mapping[str, Any], lender: Lender
) -> None:
    """The library reports a name that the model lacks."""
    ports = {native.decode(port.name): port for port in graph.inputs()}
    tensors = [
        lend_input(lender, name, feed[name], ports.get(name, native.Port())) for name in feed
    ]
    spec.input_names, spec.input_count = c_strings(feed), len(feed)
    spec.inputs = (ctypes.POINTER(native.Tensor) * len(feed))(*map(ctypes.pointer, tensors))


def _reference_options(reference: Options, options: Options) -> native.Options:
    shared: Any = {name: value for name, value in options.items() if name in _SHARED}
    return native_options(Options(device="ref", precision="fp32") | shared | reference)[0]


def compare(
    path: FilePath,
    input_feed: Mapping[str, Any],
    *,
    reference: Options | None = None,
    against: Mapping[str, Any] | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    output_rtol: float | None = None,
    iou: float | None = None,
    min_score: float | None = None,
    bisect: bool = False,
    case_folder: FilePath | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Holds the model, run with `options`, to a run with `reference` (default: on "ref"), or to
    `against`: another runtime's tensors by name, such as what numpy.load() gives of an .npz.

    accuracy.h describes the other keywords, under tercel_compare_spec.
    """
    subject, for_contexts = native_options(options)
    numbers = {"atol": atol, "rtol": rtol, "output_rtol": output_rtol}
    numbers |= {"iou": iou, "min_score": min_score}
    relay, lender, graph = Relay(), Lender(None, None), Graph(path, subject)
    spec = native.CompareSpec(
        options=ctypes.pointer(subject),
        bisect=bisect,
        case_folder=None if case_folder is None else c_string(case_folder),
        time_limit_ms=for_contexts.time_limit_ms,
        # Running any Python lets Ctrl-C be raised.
        progress=relay.wrap(native.ProgressFunction, lambda _done, _total: None),
        **{
            name: ctypes.pointer(ctypes.c_double(x)) for name, x in numbers.items() if x is not None
        },
    )
    if reference is not None:
        spec.reference = ctypes.pointer(_reference_options(reference, options))
    if against is not None:
        spec.saved = relay.wrap(native.LookupFunction, _Saved(against))
    _give_inputs(spec, graph, input_feed, lender)
    handle = ctypes.POINTER(native.Comparison)()
    with relay.reraising():
        library.tercel_compare(graph.handle, spec, handle)
    return Comparison(handle, path)
