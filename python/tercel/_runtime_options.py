"""ONNX Runtime's classes of options. What can change a result is honoured, and the rest is kept
only to be read back."""

import enum
import warnings
from dataclasses import dataclass, field
from typing import NoReturn

from tercel import _native as native
from tercel._errors import InvalidArgument, Unsupported
from tercel._options import Options


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass
class SessionOptions:
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    use_deterministic_compute: bool = False
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_per_session_threads: bool = True
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _named_sizes: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The session's inputs and outputs show the size. Tercel plans for each shape anyway."""
        self._named_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Tercel plans for each shape anyway."""

    def register_custom_ops_library(self, path: str) -> None:
        """The library is not loaded. A model that needs one of its operators is refused by name."""

    def add_initializer(self, name: object, value: object) -> NoReturn:
        raise Unsupported("a model's weights cannot be replaced; feed an input that has a default")

    add_external_initializers = add_initializer

    def has_providers(self) -> bool:
        return False

    def as_options(self) -> Options:
        if self.optimized_model_filepath:
            warnings.warn("optimized_model_filepath is not written", stacklevel=3)
        options = Options(threads=max(self.intra_op_num_threads, 0))
        if self.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
            options["disable"] = "all"
        elif self.use_deterministic_compute:
            options["disable"] = "tuning"  # timings choose kernels, which round differently
        if self._entries.get("session.disable_cpu_ep_fallback") == "1":
            options["strict_device"] = True
        return options


class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that were given this object."""

    logid = ""
    log_severity_level = -1
    log_verbosity_level = 0
    only_execute_path_to_fetches = False

    def __init__(self) -> None:
        self._flag = native.CancelFlag()
        self._entries: dict[str, str] = {}

    @property
    def terminate(self) -> bool:
        return bool(self._flag.raised)

    @terminate.setter
    def terminate(self, value: bool) -> None:
        native.library.tercel_cancel_flag_set(self._flag, bool(value))

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)
