"""What a session keeps after many callers, and what it is like after a fork."""

import gc
import os
import signal
import threading

import numpy as np
import pytest

from bench.scoreboard.suite import import_tercel
from tests.conformance.common import assert_same, floats, from_text, tercel

pools = import_tercel("tercel._context_pool")

DOUBLE = from_text("g (float[?] x) => (float[?] y) { y = Add (x, x) }")
X = floats(5000)


class Gated:
    """An input that keeps its caller, and a context, inside `run` until a barrier opens."""

    def __init__(self, *barriers):
        self.barriers = barriers

    def __dlpack__(self):
        for barrier in self.barriers:
            barrier.wait(60)
        return X.__dlpack__()


def start_callers(session, count, *barriers, options=None):
    arguments = None, {"x": Gated(*barriers)}, options
    callers = [threading.Thread(target=session.run, args=arguments) for _ in range(count)]
    for caller in callers:
        caller.start()
    return callers


def burst(session, count):
    for caller in start_callers(session, count, threading.Barrier(count)):
        caller.join()


@pytest.fixture
def session():
    return tercel.InferenceSession(DOUBLE, device="cpu", threads=1)


@pytest.fixture
def created(session, monkeypatch):
    """Has an entry for each context that has been made."""
    made, make = [], session._loaded.contexts._make
    monkeypatch.setattr(session._loaded.contexts, "_make", lambda: made.append(None) or make())
    return made


def test_a_burst_of_callers_leaves_what_one_caller_does(session):
    burst(session, 1)
    alone = session.host_memory.held
    burst(session, 32)
    assert session.host_memory.peak > 10 * X.nbytes + alone
    assert session.host_memory.held == alone


def test_a_freed_context_that_its_last_caller_still_holds_is_not_in_use(session):
    pool = session._loaded.contexts
    held = [pool.take() for _ in range(6)]
    for context in held:
        pool.give_back(context)
    assert [pool.take() in held for _ in range(2)] == [True, False]


def test_callers_that_keep_coming_keep_their_contexts(session, created, monkeypatch):
    monkeypatch.setattr(pools, "_IDLE_SECONDS", 3600)
    for _ in range(10):
        burst(session, 8)
    assert len(created) <= 2 * 8


def test_contexts_that_go_unused_are_freed_along_with_the_thread_that_frees_them(
    session, monkeypatch
):
    burst(session, 1)
    alone, before = session.host_memory.held, set(threading.enumerate())
    period, first_tick = 3600, threading.Event()
    monkeypatch.setattr(pools, "_IDLE_SECONDS", period)
    sweep = pools._sweep
    monkeypatch.setattr(pools, "_sweep", lambda *what: first_tick.wait(60) and sweep(*what))
    burst(session, 8)
    burst(session, 8)
    assert session.host_memory.held > alone
    [sweeper] = set(threading.enumerate()) - before
    monkeypatch.setattr(pools, "_IDLE_SECONDS", 0)
    first_tick.set()
    sweeper.join(60)
    assert not sweeper.is_alive() and session.host_memory.held == alone


def test_that_thread_ends_with_the_session(monkeypatch):
    monkeypatch.setattr(pools, "_IDLE_SECONDS", 3600)
    session, before = tercel.InferenceSession(DOUBLE, device="cpu"), set(threading.enumerate())
    burst(session, 2)
    burst(session, 2)
    [sweeper] = (thread for thread in set(threading.enumerate()) - before if thread.daemon)
    del session
    sweeper.join(60)
    assert not sweeper.is_alive()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_others_are_inside_the_session(session):
    options, entered, forked = tercel.RunOptions(), threading.Barrier(5), threading.Barrier(5)
    callers = start_callers(session, 4, entered, forked, options=options)
    entered.wait(60)
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(60)
            gc.collect()
            assert_same(session.run(None, {"x": X}, options), [2 * X])
            options.terminate = True
            with pytest.raises(tercel.Cancelled):
                session.run(None, {"x": X}, options)
            held = session.host_memory.held
            burst(session, 4)
            status = int(session.host_memory.held != held)
        finally:
            os._exit(status)
    forked.wait(60)
    for caller in callers:
        caller.join()
    assert os.waitpid(child, 0)[1] == 0
    np.testing.assert_array_equal(session.run(None, {"x": X}, options)[0], 2 * X)
