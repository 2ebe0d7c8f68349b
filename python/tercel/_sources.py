"""Pictures from files, folders and videos, which the library decodes."""

import ctypes
import itertools
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from tercel._errors import InvalidArgument, TercelError
from tercel._frames import Picture
from tercel._graph import FilePath
from tercel._lifetime import free_with
from tercel._native_vision import SourceFrame, vision
from tercel._options import c_string
from tercel._types import view_bytes

Encoded = bytes | bytearray | memoryview
_Item = TypeVar("_Item")
_MFD_CLOEXEC = 1


@dataclass
class Entry:
    """A picture and where it is from, or the reason why there is none."""

    picture: Picture | None = None
    error: TercelError | None = None
    path: str | None = None
    index: int = 0
    seconds: float | None = None
    """None unless it is from a video."""


class _Decoded:
    """Owns a tercel_source_frame."""

    def __init__(self) -> None:
        self.handle = ctypes.c_void_p()
        free_with(self, vision().tercel_source_frame_free, self.handle)

    def entry(self, error: TercelError | None) -> Entry:
        found = SourceFrame.from_address(self.handle.value or 0)
        path, seconds = os.fsdecode(found.path), found.seconds if found.is_video else None
        return Entry(None if error else self._picture(found), error, path, found.index, seconds)

    def _picture(self, found: SourceFrame) -> Picture:
        frame = found.frame
        pitch = frame.pitch or 3 * frame.width
        memory = view_bytes(frame.data, pitch * (frame.height - 1) + 3 * frame.width, self)
        shape = frame.height, frame.width, 3
        return Picture(frame, np.ndarray(shape, np.uint8, memory, strides=(pitch, 3, 1)))


class Source:
    """Owns a tercel_source, and iterates over its entries. `limits` points to tercel_limits."""

    def __init__(self, path: FilePath, limits: Any) -> None:
        self._handle = ctypes.c_void_p()
        free_with(self, vision().tercel_source_free, self._handle)
        vision().tercel_source_open(c_string(path), limits, self._handle)

    def __iter__(self) -> "Source":
        return self

    def __next__(self) -> Entry:
        decoded = _Decoded()
        try:
            vision().tercel_source_next(self._handle, decoded.handle)
        except TercelError as error:
            if not decoded.handle:
                raise
            return decoded.entry(error.with_traceback(None))
        if not decoded.handle:
            raise StopIteration
        return decoded.entry(None)


def read_picture(file: FilePath | Encoded, limits: Any) -> Entry:
    """A failure goes into the entry."""
    if isinstance(file, Encoded):
        return _decode(file, limits)
    path = os.fspath(file)
    try:
        source = Source(path, limits)
        if Path(path).is_dir():
            raise InvalidArgument(f"{path} is a folder: use stream()")
        entry = next(source, None)
        if entry is None:
            raise InvalidArgument(f"{path} holds no picture")
        if entry.seconds is not None and not entry.error:
            raise InvalidArgument(f"{path} is a video: use stream()")
    except TercelError as error:
        return Entry(error=error.with_traceback(None), path=path)
    return entry


def _file_in_memory() -> int:
    """Conda's Python is built for an old glibc, and lacks os.memfd_create."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"picture", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor


def _decode(content: Encoded, limits: Any) -> Entry:
    """The library reads files, so the bytes become one that lies in memory."""
    with os.fdopen(_file_in_memory(), "wb") as file:
        file.write(content)
        file.flush()
        path = f"/proc/self/fd/{file.fileno()}"
        entry = read_picture(path, limits)
    error = entry.error and type(entry.error)(str(entry.error).replace(path, "<bytes>"))
    return Entry(entry.picture, error)


class _Taking(Generic[_Item]):
    """Takes some items on a thread of its own. That is a daemon, since a read from a pipe may never
    return, and it ends by itself, so a stream that is dropped leaves nothing behind."""

    def __init__(self, items: Iterator[_Item], count: int) -> None:
        self._outcome: list[_Item] | Exception = InvalidArgument("a stream cannot cross a fork")
        self._thread = threading.Thread(None, self._take, "tercel-decode", (items, count))
        self._thread.daemon = True
        self._thread.start()

    def _take(self, items: Iterator[_Item], count: int) -> None:
        try:
            self._outcome = list(itertools.islice(items, count))
        except Exception as error:
            self._outcome = error

    def wait(self) -> list[_Item]:
        self._thread.join()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


def read_ahead(items: Iterator[_Item], count: int) -> Iterator[list[_Item]]:
    """Gives `count` items at a time, and takes the next ones while the caller works."""
    coming = _Taking(items, count)
    while group := coming.wait():
        coming = _Taking(items, count)
        yield group
