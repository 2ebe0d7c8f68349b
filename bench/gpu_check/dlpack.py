"""Checks that the Python package orders its work with another framework's on a GPU."""

import argparse
import os
import sys
from collections.abc import Callable
from ctypes import c_void_p

import numpy as np
import tercel
from numpy.testing import assert_array_equal

from bench.gpu_check.framework import DEFAULT_STREAM, Gpu, current_device

# y = Add(x, x), for float32 of any shape.
DOUBLE = bytes.fromhex(
    "0808 3a29 0a0e0a01780a01781201792203416464 120167"
    " 5a090a017812040a020801 62090a017912040a020801 4202100d"
)
X = np.arange(1, 10_001, dtype=np.float32)
ZEROS = np.zeros_like(X)


def _session(gpu: Gpu, **settings: object) -> tercel.InferenceSession:
    """It has run, since the allocations of a first run wait for the GPU and would hide a race."""
    provider = "CUDAExecutionProvider", {"device_id": gpu.index, **settings}
    session = tercel.InferenceSession(DOUBLE, providers=[provider])
    assert_array_equal(session.device, f"cuda:{gpu.index}")
    for _ in range(3):
        session.run_dlpack(None, {"x": ZEROS})
    return session


def input_waits_for_its_producer(gpu: Gpu) -> None:
    session, source, x = _session(gpu), gpu.tensor(X), gpu.tensor(ZEROS, gpu.new_stream())
    session.run(None, {"x": x})
    before = current_device()
    gpu.queue_copy(x, source)
    assert_array_equal(session.run(None, {"x": x})[0], 2 * X)
    assert_array_equal(current_device(), before)


def _clone_and_run_again(gpu: Gpu, stream: int, meanwhile: Callable[[], None]) -> None:
    session, clone = _session(gpu), gpu.tensor(ZEROS, stream)
    gpu.queue_copy(clone, gpu.from_dlpack(session.run_dlpack(None, {"x": X})[0], stream))
    meanwhile()
    for _ in range(3):
        session.run_dlpack(None, {"x": -X})
    gpu.call("cuCtxSynchronize")
    assert_array_equal(clone.read(), 2 * X)


def output_outlasts_work_on_the_default_stream(gpu: Gpu) -> None:
    _clone_and_run_again(gpu, DEFAULT_STREAM, lambda: None)


def output_outlasts_work_on_another_stream(gpu: Gpu) -> None:
    _clone_and_run_again(gpu, gpu.new_stream(), lambda: None)


def output_outlasts_work_on_a_destroyed_stream(gpu: Gpu) -> None:
    stream = gpu.new_stream()
    _clone_and_run_again(gpu, stream, lambda: gpu.call("cuStreamDestroy_v2", c_void_p(stream)))


def run_follows_the_callers_stream_and_completes(gpu: Gpu) -> None:
    stream = gpu.new_stream()
    session = _session(gpu, user_compute_stream=str(stream), has_user_compute_stream="1")
    source, x, y = gpu.tensor(X), gpu.tensor(ZEROS, stream), gpu.tensor(ZEROS)
    # As this tells Tercel of no pending work, only the stream puts the run after the copy.
    bare = tercel.DLPackTensor(X.dtype, X.shape, x.address.value or 0, gpu.index, x)
    session.run(None, {"x": bare}, out={"y": y})
    gpu.queue_copy(x, source)
    session.run(None, {"x": bare}, out={"y": y})
    assert_array_equal(y.read(), 2 * X)


CHECKS = (
    input_waits_for_its_producer,
    output_outlasts_work_on_the_default_stream,
    output_outlasts_work_on_another_stream,
    output_outlasts_work_on_a_destroyed_stream,
    run_follows_the_callers_stream_and_completes,
)


def _passes(check: Callable[[Gpu], None], gpu: Gpu) -> bool:
    name = check.__name__.replace("_", " ")
    try:
        check(gpu)
    except (AssertionError, BufferError, RuntimeError) as error:
        print(f"FAILED: {name}: {error}", flush=True)
        return False
    print(f"passed: {name}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gpu_check.dlpack", description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda", help="cuda (the default) or cuda:N")
    index = int(parser.parse_args().device.partition(":")[2] or 0)
    # The simulator holds all work back by itself.
    simulated = "/gpu_sim/" in os.environ.get("TERCEL_CUDA_LIBRARY", "")
    gpu = Gpu(index, delay_bytes=0 if simulated else 16 << 30)
    failures = [check for check in CHECKS if not _passes(check, gpu)]
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
