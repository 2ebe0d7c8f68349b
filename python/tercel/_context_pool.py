"""The contexts of a session or a detector, lent to one caller at a time.

There is no lock, which a fork could leave held: lists and sets change atomically, and the counts
need only be about right.
"""

import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tercel._errors import TercelError

_IDLE_SECONDS = 10.0


class Pooled:
    """What the pool knows of a context."""

    was_used = False
    in_callers_graph = False


Context = TypeVar("Context", bound=Pooled)
_Result = TypeVar("_Result")


class ContextPool(Generic[Context]):
    """Keeps as many idle contexts as are in use, and one more, so that one burst of callers leaves
    a single context behind. Whenever it has to make a context that it has just freed, it keeps
    another, until that one has gone unused for a while."""

    def __init__(self, make: Callable[[], Context]) -> None:
        self._make = make
        self._idle: list[Context] = []  # the one that was used last is at the end
        self._captured: set[Context] = set()  # a caller's CUDA graph uses their memory
        self._start_counting()

    def call(self, method: Callable[..., _Result], *arguments: object) -> _Result:
        """After any other exception than ours, such as a Ctrl-C between any two steps, the context
        may still be bound to memory that is gone, so it is not used again."""
        return self._lend(self.take(), method, *arguments)

    def call_new(self, method: Callable[..., _Result], *arguments: object) -> _Result:
        """The same with a context that has done nothing yet."""
        return self._lend(self._create(), method, *arguments)

    def _lend(
        self, context: Context, method: Callable[..., _Result], *arguments: object
    ) -> _Result:
        try:
            result = method(context, *arguments)
        except TercelError:
            self.give_back(context)
            raise
        self.give_back(context)
        return result

    def take(self) -> Context:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        return self._create()

    def give_back(self, context: Context) -> None:
        context.was_used = True
        if context.in_callers_graph:
            self._captured.add(context)
        self._idle.append(context)
        if len(self._idle) > self._spare:
            self._free_surplus()

    def captured(self) -> list[Context]:
        return list(self._captured.copy())

    def _start_counting(self) -> None:
        self._process = os.getpid()
        self._contexts: set[weakref.ref[Context]] = set()
        for context in self._idle:
            self._count(context)
        self._spare = 1
        self._freed, self._freed_at = 0, 0.0

    def _notice_fork(self) -> None:
        """The threads that had contexts, and the one that frees them, stayed in the parent."""
        if self._process != os.getpid():
            self._start_counting()

    def _count(self, context: Context) -> None:
        self._contexts.add(weakref.ref(context, self._contexts.discard))

    def _create(self) -> Context:
        self._notice_fork()
        if time.monotonic() - self._freed_at > _IDLE_SECONDS:
            self._freed = 0
        if self._freed > 0:
            self._freed -= 1
            self._keep_another()
        context = self._make()
        self._count(context)
        return context

    def _keep_another(self) -> None:
        self._spare += 1
        if self._spare == 2:
            wakeups: queue.SimpleQueue[object] = queue.SimpleQueue()
            arguments = weakref.ref(self, wakeups.put), wakeups
            try:
                threading.Thread(None, _sweep, "tercel-idle", arguments, daemon=True).start()
            except RuntimeError:  # no thread can start
                self._spare = 1

    def _free_surplus(self) -> None:
        self._notice_fork()
        with contextlib.suppress(IndexError):
            while (idle := len(self._idle)) > self._spare + max(len(self._contexts) - idle, 0):
                self._freed, self._freed_at = self._freed + 1, time.monotonic()
                self._free_oldest()

    def _free_oldest(self) -> None:
        """It stops counting at once, though the thread that gave it back may still hold it."""
        context = self._idle.pop(0)
        self._contexts.discard(weakref.ref(context))

    def free_unused(self) -> bool:
        """Frees those that no run has used since the last call. False once none is extra."""
        with contextlib.suppress(IndexError):
            while len(self._idle) > 1 and not self._idle[0].was_used:
                self._free_oldest()
        for context in self._idle.copy():
            context.was_used = False
        self._spare = spare = max(min(self._spare, len(self._contexts)), 1)
        return spare > 1


def _sweep(
    reference: "weakref.ref[ContextPool[Any]]", wakeups: "queue.SimpleQueue[object]"
) -> None:
    """Is woken, to end, when the pool goes."""
    while True:
        with contextlib.suppress(queue.Empty):
            wakeups.get(timeout=_IDLE_SECONDS)
        pool = reference()
        if pool is None or not pool.free_unused():
            return
        del pool
