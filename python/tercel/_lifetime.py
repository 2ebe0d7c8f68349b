"""Freeing the library's objects along with their Python owners.

Python raises KeyboardInterrupt in whichever Python code runs next, and discards the exceptions of
a finalizer. So the finalizers here are built-in or C functions, and run no Python code.
"""

import atexit
import weakref
from collections.abc import Callable
from typing import Any


class Watcher(weakref.ref):  # type: ignore[type-arg]
    """A weak reference that carries a value to its callback. ctypes passes the value for it."""

    __slots__ = ("_as_parameter_",)
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    _as_parameter_: Any


def when_gone(owner: object, callback: Callable[[Watcher], object], value: object) -> Watcher:
    """The callback comes only if the result outlives `owner`."""
    watcher = Watcher(owner, callback)
    watcher._as_parameter_ = value
    return watcher


_pending: dict[Watcher, Watcher] = {}


def free_with(owner: object, free: Callable[..., None], handle: object) -> None:
    """Calls the library's `free(handle)` when `owner` goes. The handle may be filled in later."""
    _pending[Watcher(owner, _pending.pop)] = when_gone(owner, free, handle)


# At exit a daemon thread may still be running, and CUDA may have shut down.
atexit.register(_pending.clear)
