"""Tercel's own options, as keywords and as the library takes them."""

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, cast

from tercel import _driver, _log
from tercel import _native as native
from tercel._errors import InvalidArgument
from tercel._lifetime import free_with
from tercel._nvidia_libraries import load_libraries


class EngineOptions(TypedDict, total=False):
    """The keywords that InferenceSession and Detector share. tercel.h describes each."""

    device: str
    precision: Literal["fp32", "tf32", "fp16", "fast"]
    float32_nodes: Sequence[str]
    strict_device: bool
    threads: int
    instruction_set: Literal["portable", "avx2", "avx512", "neon"]
    plan_cache_size: int
    disable: str
    tuning_cache: str | os.PathLike[str]
    tune: bool
    nms_max_candidates: int
    limits: Mapping[str, int]
    time_limit_ms: float
    plugins: Sequence[str | os.PathLike[str]]
    map_external_data: bool
    stream: int


class Options(EngineOptions, total=False):
    """The keywords of InferenceSession."""

    score_threshold: float | None
    iou_threshold: float | None
    fed_defaults: Sequence[str]


def merge_options(*layers: Options) -> Options:
    """A later layer wins. It does so limit by limit, and adds to what is disabled."""
    merged: Any = {}
    for layer in layers:
        given: Any = {name: value for name, value in layer.items() if value is not None}
        if "limits" in given:
            given["limits"] = {**merged.get("limits", {}), **given["limits"]}
        if merged.get("disable") and "disable" in given:
            given["disable"] = f"{merged['disable']},{given['disable']}"
        merged |= given
    return cast(Options, merged)


def c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise InvalidArgument(f"{text!r} holds a null character")
    return encoded


def _listed(texts: Any) -> list[bytes]:
    """One name is taken as a list of one, rather than of its characters."""
    return [c_string(text) for text in ([texts] if isinstance(texts, str | os.PathLike) else texts)]


def c_strings(texts: str | Iterable[str]) -> "ctypes.Array[ctypes.c_char_p]":
    listed = _listed(texts)
    return (ctypes.c_char_p * len(listed))(*listed)


def checked_count(name: str, value: int) -> int:
    """ctypes would wrap a number that does not fit."""
    if not 0 <= value < 2**63:
        raise InvalidArgument(f"{name} must be from 0 to 2**63 - 1, not {value}")
    return value


def _limits(limits: Mapping[str, int]) -> native.Limits:
    known = [field[0] for field in native.Limits._fields_[1:]]
    if unknown := sorted(set(limits) - set(known)):
        raise InvalidArgument(f"there is no limit {unknown[0]!r}, only {', '.join(known)}")
    return native.Limits(**{name: checked_count(name, value) for name, value in limits.items()})


def _field(name: str, value: Any) -> object:
    if name == "precision":
        if value not in native.PRECISIONS:
            raise InvalidArgument(
                f"precision must be 'fp32', 'tf32', 'fp16' or 'fast', not {value!r}"
            )
        return native.PRECISIONS.index(value)
    if name == "limits":
        return ctypes.pointer(_limits(value))
    if name.endswith("_threshold"):
        return ctypes.pointer(ctypes.c_float(value))
    if name in ("device", "instruction_set", "disable", "tuning_cache"):
        return c_string(value)
    return checked_count(name, value)


def _load_plugins(options: native.Options, paths: object) -> None:
    registry = ctypes.c_void_p()
    free_with(options, native.library.tercel_registry_free, registry)
    native.library.tercel_registry_create(None, registry)
    for path in _listed(paths):
        native.library.tercel_registry_load(registry, path)
    options.registry = registry


def native_options(options: Options) -> tuple[native.Options, native.ContextOptions]:
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for_contexts = native.ContextOptions(
        stream=checked_count("stream", given.pop("stream", 0)),
        time_limit_ms=given.pop("time_limit_ms", 0),
    )
    pinned, plugins = c_strings(given.pop("float32_nodes", ())), given.pop("plugins", None)
    fed = c_strings(given.pop("fed_defaults", ()))
    fields = {name: _field(name, value) for name, value in given.items()}
    for_model = native.Options(
        log=_log.take_note,
        log_user=_log.notes,
        float32_nodes=pinned,
        float32_node_count=len(pinned),
        fed_defaults=fed,
        fed_default_count=len(fed),
        **fields,
    )
    if given.get("device") not in ("cpu", "ref") and _driver.may_have_gpu():
        load_libraries()
    if plugins:
        _load_plugins(for_model, plugins)
    return for_model, for_contexts
