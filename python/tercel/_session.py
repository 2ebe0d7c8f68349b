"""InferenceSession."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from typing_extensions import Unpack

from tercel import _providers
from tercel._context import Context
from tercel._context_pool import ContextPool
from tercel._model import Memory, Model, ModelMetadata, NodeArg, Source, describe, unknown_name
from tercel._native import DEVICE, HOST
from tercel._options import Options, RunOptions, SessionOptions, merge_options
from tercel._warm_up import Shapes, read_feed


class InferenceSession:
    """A loaded model. Any number of threads may run it at once, and they share its weights.

    `path_or_bytes` is an ONNX file or its content. The next three arguments are ONNX Runtime's,
    and the keywords, which win over them, are Tercel's `Options`. With neither `providers` nor
    `device`, the model runs on a GPU if one is usable.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[_providers.Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Unpack[Options],
    ) -> None:
        settings = sess_options.as_options() if sess_options else Options()
        if providers:
            choices = _providers.read_providers(providers, provider_options)
            self._model = _providers.load_model(path_or_bytes, choices, settings, options)
        else:
            self._model = Model(path_or_bytes, merge_options(settings, options))
        self._all_outputs = list(range(len(self._model.outputs)))
        self._contexts = ContextPool(partial(Context, self._model))

    @property
    def device(self) -> str:
        """Where the model runs: "cpu", "ref" or "cuda:0"."""
        return self._model.device

    @property
    def host_memory(self) -> Memory:
        """Of the model and its runs. Mapped external data is not counted."""
        return self._model.memory(HOST)

    @property
    def device_memory(self) -> Memory:
        return self._model.memory(DEVICE)

    def get_inputs(self) -> list[NodeArg]:
        return [describe(port) for port in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [describe(port) for port in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def get_providers(self) -> list[str]:
        return [_providers.CPU] if self._model.gpu is None else [_providers.CUDA, _providers.CPU]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
        *,
        out: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them.

        A tensor is a NumPy array or, as an input, anything with `__dlpack__`. A sequence is a
        list, a map is a dict, and an empty optional is None. `out` names arrays or DLPack
        tensors, of the outputs' types and shapes, to be written and returned instead of new ones.
        """
        wanted = self._check_names(output_names, input_feed)
        targets = dict(zip(self._indices(out), out.values(), strict=True)) if out else {}
        return self._contexts.call(Context.run, input_feed, wanted, targets, run_options)

    def run_dlpack(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Like `run`, but numeric outputs stay on the session's device, as `DLPackTensor`."""
        wanted = self._check_names(output_names, input_feed)
        return self._contexts.call(Context.run_dlpack, input_feed, wanted, run_options)

    def warm_up(self, shapes: Iterable[Shapes] | Mapping[str, Any]) -> None:
        """Plans, and on a GPU tunes, so that the first run of each shape is quick on any thread.

        Each item is a shape for the one input that has free sizes, or a dict by input. A dict may
        hold arrays too. If it has one for every input, the model is run on them, which also reaches
        the steps after a shape that has no bound. The plans stay for as long as the session does.
        """
        items = [shapes] if isinstance(shapes, Mapping) else shapes
        self._contexts.call_new(Context.warm_up, [read_feed(self._model, item) for item in items])

    def check_graph_launches(self) -> None:
        """Raises `InvalidModel` if a run that you captured in a CUDA graph has met bad data, such
        as an index out of range. Call it once the graph's launches are complete."""
        for context in self._contexts.captured():
            context.check_graph_launches()

    def _check_names(self, outputs: Sequence[str] | None, feed: Mapping[str, Any]) -> list[int]:
        self._model.check_inputs(feed)
        return self._indices(outputs) if outputs else self._all_outputs

    def _indices(self, outputs: Iterable[str]) -> list[int]:
        names = self._model.output_names
        for name in outputs:
            if name not in names:
                raise unknown_name("output", name, names)
        return [names.index(name) for name in outputs]
