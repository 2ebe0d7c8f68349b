"""InferenceSession."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from typing_extensions import Unpack

from tercel import _providers
from tercel._context import Context
from tercel._errors import InvalidArgument
from tercel._io_binding import IOBinding
from tercel._loaded import Loaded, Origin, Stored
from tercel._model import Memory, Model, ModelMetadata, NodeArg, Source, describe
from tercel._native import DEVICE, HOST, Port
from tercel._options import Options, merge_options
from tercel._ort_value import OrtValue
from tercel._runtime_options import RunOptions, SessionOptions
from tercel._warm_up import Shapes, read_feed


class InferenceSession:
    """A loaded model. Any number of threads may run it at once, and they share its weights.

    `path_or_bytes` is an ONNX file or its content. The named arguments are ONNX Runtime's, and the
    other keywords, which win over them, are Tercel's `Options`. With neither `providers` nor
    `device`, the model runs on a GPU if one is usable.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[_providers.Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        enable_fallback: bool = True,
        disabled_optimizers: object = None,
        read_config_from_model: object = None,
        **options: Unpack[Options],
    ) -> None:
        self._origin = Origin(path_or_bytes)
        self._sess_options = sess_options or SessionOptions()
        self._enable_fallback = bool(enable_fallback)
        self._keywords = options
        self._load(self._origin.given, providers, provider_options)

    def _load(
        self,
        source: Stored,
        providers: Sequence[_providers.Provider] | None,
        provider_options: Sequence[Mapping[str, Any]] | None,
    ) -> None:
        base, keywords = self._sess_options.as_options(), self._keywords
        choices = _providers.read_providers(
            providers or (), provider_options if providers else None
        )
        if providers:
            model = _providers.load_model(source, choices, base, keywords, self._enable_fallback)
        else:
            model = Model(source, merge_options(base, keywords))
        self._loaded = Loaded(model, self._origin)
        # Programs read these four from ONNX Runtime's sessions, private though they are.
        self._provider_options = _providers.settings_in_use(choices, model.gpu)
        self._providers = list(self._provider_options)
        self._model_path = None if isinstance(source, bytes) else os.fspath(source)
        self._model_bytes = source if isinstance(source, bytes) else None

    @property
    def _model(self) -> Model:
        return self._loaded.model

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

    def _describe(self, ports: list[Port]) -> list[NodeArg]:
        return [describe(port, self._sess_options._named_sizes) for port in ports]

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default. The first run that feeds one loads the model again."""
        return self._describe(self._model.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(settings) for name, settings in self._provider_options.items()}

    def set_providers(
        self,
        providers: Sequence[_providers.Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again. If that fails, the session stays as it was."""
        self._load(self._origin.again(), providers, provider_options)

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        """Has `set_providers` raise the error of a GPU that cannot be used."""
        self._enable_fallback = False

    def end_profiling(self) -> str:
        """No profile is written. `tercel bench --profile` times the steps."""
        return ""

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
        loaded = self._loaded.taking(input_feed)
        wanted = loaded.indices(output_names)
        targets = dict(zip(loaded.indices(out), out.values(), strict=True)) if out else {}
        return loaded.contexts.call(Context.run, input_feed, wanted, targets, run_options)

    def run_dlpack(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Like `run`, but numeric outputs stay on the session's device, as `DLPackTensor`."""
        loaded = self._loaded.taking(input_feed)
        wanted = loaded.indices(output_names)
        return loaded.contexts.call(
            Context.run_keeping, input_feed, wanted, {}, wanted, run_options
        )

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which calls `callback(outputs, user_data, error)`."""

        def run_and_report(feed: Mapping[str, Any]) -> None:
            try:
                outputs, problem = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, problem = [], str(error)
            callback(outputs, user_data, problem)

        threading.Thread(target=run_and_report, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding.destinations:
            raise InvalidArgument("no output is bound")
        loaded, feed = self._loaded.taking(iobinding.inputs), iobinding.inputs
        gpu, wanted = loaded.model.gpu, loaded.indices(iobinding.destinations)
        bound = list(zip(wanted, iobinding.destinations.values(), strict=True))
        targets = {i: to.target for i, to in bound if to.target and to.gpu in (None, gpu)}
        kept = [i for i, to in bound if not to.target and to.gpu == gpu]
        iobinding.results = None
        results = loaded.contexts.call(
            Context.run_keeping, feed, wanted, targets, kept, run_options
        )
        iobinding.results = [to.receive(x) for (_, to), x in zip(bound, results, strict=True)]

    def warm_up(self, shapes: Iterable[Shapes] | Mapping[str, Any]) -> None:
        """Plans, and on a GPU tunes, so that the first run of each shape is quick on any thread.

        Each item is a shape for the one input that has free sizes, or a dict by input. A dict may
        hold arrays too. If it has one for every input, the model is run on them, which also reaches
        the steps after a shape that has no bound. The plans stay for as long as the session does.
        """
        items = [shapes] if isinstance(shapes, Mapping) else shapes
        self._loaded.contexts.call_new(
            Context.warm_up, [read_feed(self._model, item) for item in items]
        )

    def check_graph_launches(self) -> None:
        """Raises `InvalidModel` if a run that you captured in a CUDA graph has met bad data, such
        as an index out of range. Call it once the graph's launches are complete."""
        for context in self._loaded.captured():
            context.check_graph_launches()
