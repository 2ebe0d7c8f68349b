"""Lets the library call Python, and carries an exception from there across it."""

import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_OK, _CANCELLED = 0, 8


class Relay:
    """ctypes would print a callback's exception and go on."""

    def __init__(self) -> None:
        self._raised: BaseException | None = None
        self._can_catch = False

    def wrap(self, signature: Any, function: Callable[..., None]) -> Any:
        """A C function of that signature, without its first argument, that gives a status."""

        def call(_user: object, *arguments: object) -> int:
            try:
                try:
                    self._can_catch = True
                    if self._raised is None:
                        function(*arguments)
                finally:
                    self._can_catch = False
            except BaseException as error:
                self._raised = error
            return _OK if self._raised is None else _CANCELLED

        return signature(call)

    @contextlib.contextmanager
    def reraising(self) -> Iterator[None]:
        """Raises what a callback or a signal handler raised, in place of the library's error."""
        try:
            with self._guarding_signal_handlers():
                yield
        except Exception:
            if self._raised is None:
                raise
        raised, self._raised = self._raised, None
        if raised is not None:
            raise raised

    @contextlib.contextmanager
    def _guarding_signal_handlers(self) -> Iterator[None]:
        """A signal that comes while the library works is handled on entry to the next callback,
        before any `try` can catch what its handler raises. Only the main thread handles signals."""
        with contextlib.ExitStack() as restoring:
            if threading.current_thread() is threading.main_thread():
                for number in signal.valid_signals():
                    if callable(handler := signal.getsignal(number)):
                        guard = functools.partial(self._handle, handler)
                        restoring.callback(_restore, number, guard, handler)
                        signal.signal(number, guard)
            yield

    def _handle(self, handler: Callable[..., object], *arguments: object) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            if self._can_catch:
                raise
            self._raised = error


def _restore(number: int, guard: object, handler: Callable[..., object]) -> None:
    """A callback may have set a handler of its own."""
    if signal.getsignal(number) is guard:
        signal.signal(number, handler)
