"""Ctrl-C is raised to the caller wherever it lands, and replaces no file."""

import ctypes
import functools
import logging
import os
import signal
import threading

import numpy as np
import pytest

from bench.scoreboard.suite import import_tercel
from tests.conformance.common import assert_same, floats, one_node, tercel
from tests.python.interrupting import interrupt_at_every_line

native = import_tercel("tercel._native")
quantization = import_tercel("tercel.quantization")

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

X = floats(1, 4, 64, 64)
CONV, FEED = one_node("Conv", [X, floats(4, 4, 1, 1)], constants=[1])
# Unlike os.kill(), this leaves the signal pending, as one is that comes while C code runs.
send = functools.partial(getattr(ctypes.CDLL(None), "raise"), signal.SIGINT)


@pytest.fixture(autouse=True)
def default_handler():
    """Tercel must put Python's handler back."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.onnx").write_bytes(CONV)
    return tmp_path / "model.onnx"


def in_a_row(*calls):
    """Runs no Python code between built-in or C functions."""
    list(map(functools.partial.__call__, calls))


def test_while_the_library_is_about_to_log(monkeypatch, caplog):
    options = import_tercel("tercel._options").native_options({"device": "cpu"})[0]
    log = functools.partial(options.log, options.log_user, 1, b"a warning")
    with pytest.raises(KeyboardInterrupt):
        in_a_row(send, log)
    tercel.InferenceSession(CONV, device="cpu")
    assert caplog.record_tuples == [("tercel", logging.WARNING, "a warning")]


def test_while_a_session_is_freed():
    sessions = [tercel.InferenceSession(CONV, device="cpu")]
    sessions[0].run(None, FEED)
    with pytest.raises(KeyboardInterrupt):
        in_a_row(send, functools.partial(sessions.clear))


def test_just_before_a_callback(path, monkeypatch):
    run, shown = native.library["tercel_context_run"], []
    run.argtypes = [ctypes.c_void_p]
    monkeypatch.setattr(
        native.library,
        "tercel_context_run",
        lambda handle: in_a_row(send, functools.partial(run, handle)),
    )
    with pytest.raises(KeyboardInterrupt):
        tercel.watch(path, FEED, lambda name, _: shown.append(name), device="cpu")
    assert not shown


def test_inside_a_callback(path):
    def show(name, value):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the callback went on")

    with pytest.raises(KeyboardInterrupt):
        tercel.watch(path, FEED, show, device="cpu")


def test_at_every_line_of_a_run():
    """No later run may write into the target of one that was interrupted."""
    session = tercel.InferenceSession(CONV, device="cpu", threads=1)
    [expected], target = session.run(None, FEED), np.empty_like(X)
    steps = 0

    def run():
        session.run(None, FEED, tercel.RunOptions(), out={"y0": target})

    for _ in interrupt_at_every_line(run, "/tercel/_"):
        steps += 1
        target[...] = 0
        assert_same(session.run(None, {"x0": -X}), [-expected])
        assert not target.any()
    assert steps > 50


def test_while_a_quantized_model_is_saved(path, tmp_path, monkeypatch):
    output, save = tmp_path / "int8.onnx", native.library.tercel_graph_save
    output.write_text("the earlier model")
    cancel, raised = native.library.tercel_cancel_flag_set, threading.Event()

    def interrupted_save(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        raised.wait(60)
        save(*arguments)

    monkeypatch.setattr(native.library, "tercel_graph_save", interrupted_save)
    monkeypatch.setattr(
        native.library, "tercel_cancel_flag_set", lambda *how: cancel(*how) or raised.set()
    )
    with pytest.raises(KeyboardInterrupt):
        quantization.quantize(path, output, [X], device="cpu")
    assert output.read_text() == "the earlier model"
    assert sorted(tmp_path.iterdir()) == [output, path]


def test_while_a_comparison_is_saved(path, tmp_path, monkeypatch):
    page, save = tmp_path / "page.html", native.library.tercel_comparison_save
    comparison = tercel.compare(path, FEED, device="cpu")
    page.write_text("the earlier page")
    page.chmod(0o600)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(native.library, "tercel_comparison_save", lambda *how: save(*how) or send())
        comparison.save(page)
    assert page.read_text() == "the earlier page"
    assert sorted(tmp_path.iterdir()) == [path, page]
    comparison.save(page)
    assert "<html" in page.read_text() and page.stat().st_mode & 0o777 == 0o600
