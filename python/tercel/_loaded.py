"""A session's model with its contexts, and what it takes to load that model in another way."""

import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tercel._context import Context
from tercel._context_pool import ContextPool
from tercel._errors import FileError
from tercel._model import Model, Source
from tercel._native import decode

Stored = str | os.PathLike[str] | bytes


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # loading says what is wrong
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Origin:
    """The file or the bytes that a session was made from."""

    def __init__(self, source: Source) -> None:
        self.given: Stored = bytes(source) if isinstance(source, bytearray | memoryview) else source
        self._path = None if isinstance(self.given, bytes) else Path(self.given).absolute()
        self._stamp = self._path and _stamp(self._path)

    def again(self) -> Stored:
        if self._path and _stamp(self._path) != self._stamp:
            raise FileError(f"{self._path} has changed or gone since the session was made")
        return self._path or self.given


class Loaded:
    def __init__(self, model: Model, origin: Origin) -> None:
        self.model, self._origin = model, origin
        self.contexts = ContextPool(partial(Context, model))
        self._all_outputs = list(range(len(model.outputs)))
        self._variants: dict[frozenset[str], Loaded] = {}

    def indices(self, outputs: Collection[str] | None) -> list[int]:
        return self.model.output_indices(outputs) if outputs else self._all_outputs

    def taking(self, feed: Mapping[str, Any]) -> "Loaded":
        """Inputs with a default are folded like weights, so each set that is fed has a model."""
        if feed.keys() <= self.model.input_indices.keys():
            return self
        fed = frozenset(feed.keys() & {decode(port.name) for port in self.model.defaults})
        self.model.check_inputs(feed.keys() - fed)
        if fed not in self._variants:
            names = [*fed, *self.model.input_indices]
            options = self.model.options | {"device": self.model.device, "fed_defaults": names}
            self._variants[fed] = Loaded(Model(self._origin.again(), options), self._origin)
        return self._variants[fed]

    def captured(self) -> list[Context]:
        return [c for each in (self, *self._variants.values()) for c in each.contexts.captured()]
