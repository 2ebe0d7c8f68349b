"""An ONNX file as written."""

import ctypes
import os

from tercel import _native as native
from tercel._interrupts import call_interruptibly
from tercel._lifetime import free_with
from tercel._native import library
from tercel._options import c_string

FilePath = str | os.PathLike[str]


class Graph:
    """Owns a tercel_graph."""

    def __init__(self, path: FilePath, options: native.Options) -> None:
        self.handle = ctypes.c_void_p()
        self._cancel = native.CancelFlag()
        options.cancel = ctypes.pointer(self._cancel)
        free_with(self, library.tercel_graph_free, self.handle)
        library.tercel_graph_load(c_string(path), options, self.handle)

    def save(self, path: FilePath) -> None:
        """After a Ctrl-C, what was at `path` stays."""
        final = c_string(path)
        call_interruptibly(lambda: library.tercel_graph_save(self.handle, final), self._cancel)

    def inputs(self) -> list[native.Port]:
        info = ctypes.POINTER(native.GraphInfo)()
        library.tercel_graph_describe(self.handle, info)
        return [port.contents for port in info.contents.inputs[: info.contents.input_count]]
