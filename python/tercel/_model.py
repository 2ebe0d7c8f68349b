"""A loaded model and what it declares."""

import ctypes
import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tercel import _native as native
from tercel._errors import InvalidArgument
from tercel._graph import Graph
from tercel._lifetime import free_with
from tercel._native import library
from tercel._options import Options, c_string, native_options
from tercel._types import ONNX_NAMES

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it."""

    name: str
    type: str
    """As ONNX writes it: "tensor(float)", "seq(tensor(int64))"."""
    shape: list[Any]
    """For each dimension its size, its name or None. Empty too when the rank is unknown."""


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int


@dataclass(frozen=True)
class Memory:
    """In bytes: what a session holds now, and the most that it has held."""

    held: int
    peak: int


def _type_text(port: native.Port) -> str:
    element = ONNX_NAMES.get(port.element_type)
    text = f"tensor({element})" if element else "unknown"
    if port.key_type:
        text = f"map({ONNX_NAMES[port.key_type]},{text})"
    if port.type == native.SEQUENCE:
        text = f"seq({text})"
    return f"optional({text})" if port.optional else text


def describe(port: native.Port, named_sizes: Mapping[str, int] | None = None) -> NodeArg:
    def size(axis: int) -> int | str | None:
        name = native.decode(port.dim_names[axis])
        return (
            port.shape[axis]
            if port.shape[axis] >= 0
            else (named_sizes or {}).get(name, name or None)
        )

    shape = [size(axis) for axis in range(port.rank if port.has_shape else 0)]
    return NodeArg(native.decode(port.name), _type_text(port), shape)


def device_of(model: ctypes.c_void_p) -> tuple[str, int | None]:
    """Its name, and its index if it is a GPU."""
    name: str = library.tercel_model_device(model).contents.name.decode()
    kind, _, index = name.partition(":")
    return name, int(index) if kind == "cuda" else None


class Model:
    """Owns a tercel_model. Whoever uses its ports keeps a reference. One with no source is empty,
    and serves to ask about a device or to own memory there."""

    def __init__(
        self, source: Source | Graph | None, options: Options, watch: native.Watch | None = None
    ) -> None:
        self.options = options
        for_model, self.context_options = native_options(options)
        self.handle = ctypes.c_void_p()
        free_with(self, library.tercel_model_free, self.handle)
        self._needs = (source, watch) if isinstance(source, Graph) else None  # flag and callback
        for_model.infer_outputs = True
        if source is None:
            library.tercel_model_create_empty(for_model, self.handle)
        elif isinstance(source, Graph) and watch:
            library.tercel_model_watch(source.handle, for_model, watch, self.handle)
        elif isinstance(source, Graph):
            library.tercel_model_from_graph(source.handle, for_model, self.handle)
        elif isinstance(source, bytes | bytearray | memoryview):
            content = bytes(source)
            library.tercel_model_load_memory(content, len(content), for_model, self.handle)
        else:
            library.tercel_model_load(c_string(source), for_model, self.handle)

        self.inputs = self._ports(library.tercel_model_input)
        self.outputs = self._ports(library.tercel_model_output)
        self.defaults = self._ports(library.tercel_model_default)
        self.input_indices = {native.decode(port.name): i for i, port in enumerate(self.inputs)}
        self.output_names = [native.decode(port.name) for port in self.outputs]
        self.device, self.gpu = device_of(self.handle)

    def _each(self, get: Callable[..., Any]) -> Iterator[Any]:
        return (get(self.handle, index) for index in itertools.count())

    def _ports(self, get: Callable[..., Any]) -> list[native.Port]:
        return [port.contents for port in itertools.takewhile(bool, self._each(get))]

    def check_inputs(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.input_indices:
                raise unknown_name("input", name, self.input_indices)

    def memory(self, kind: int) -> Memory:
        measures = library.tercel_model_memory, library.tercel_model_peak_memory
        return Memory(*(measure(self.handle, kind) for measure in measures))

    def metadata(self) -> ModelMetadata:
        keys = iter(self._each(library.tercel_model_metadata_key).__next__, None)
        pairs = ((key, library.tercel_model_metadata(self.handle, key)) for key in keys)
        custom = {native.decode(key): native.decode(value) for key, value in pairs}
        info = library.tercel_model_describe(self.handle).contents
        texts = {name: native.decode(getattr(info, name)) for name, *_ in info._fields_[:-1]}
        return ModelMetadata(custom, version=info.version, **texts)

    def output_indices(self, names: Collection[str]) -> list[int]:
        for name in names:
            if name not in self.output_names:
                raise unknown_name("output", name, self.output_names)
        return [self.output_names.index(name) for name in names]


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InvalidArgument:
    listed = ", ".join(map(repr, known)) or "none"
    return InvalidArgument(f"the model has no {kind} {name!r}; its {kind}s are: {listed}")
