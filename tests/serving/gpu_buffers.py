"""The Triton backend with buffers on GPUs, under mock_triton.c. test_gpu_buffers.py runs this on
the simulated ones."""

import ctypes
import json
import os
import subprocess
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_int64, c_uint64, c_void_p

import numpy as np
import pytest

from bench.scoreboard.suite import ROOT, import_tercel
from tests.conformance.common import from_text
from tests.detect.on_simulator import counts

framework = import_tercel("bench.gpu_check.framework")
HOST = -1
LOOK_UP = from_text("""g (float[n,2] x) => (float[n,2] y) <float[4] table = {10, 11, 12, 13}> {
    index = Cast <to = 7> (x)
    y = Gather (table, index)
}""")


class Piece(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_uint64), ("gpu", c_int64))


class Model(ctypes.Structure):
    _fields_ = (
        ("folder", c_char_p),
        ("config", c_char_p),
        ("gpu", c_int64),
        ("states", c_void_p * 2),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("shape", c_int64 * 2),
        ("pieces", Piece * 2),
        ("output", Piece),
        ("problem", c_char * 256),
        ("released", c_bool),
    )

    def __init__(self, rows, split, places):
        """The places are those of the rows before `split`, of the rest, and of the output."""
        x = np.float32(rows)
        self.memory = [
            part if gpu == HOST or not part.size else framework.Gpu(gpu).tensor(part)
            for part, gpu in zip((x[:split], x[split:], 0 * x), places, strict=True)
        ]
        first, second, output = (
            Piece(m.ctypes.data if isinstance(m, np.ndarray) else m.address, m.nbytes, gpu)
            for m, gpu in zip(self.memory, places, strict=True)
        )
        super().__init__(x.shape, (first, second), output)

    def answer(self):
        assert self.released
        y = self.memory[-1]
        return self.problem.decode() or (y if isinstance(y, np.ndarray) else y.read()).tolist()


@pytest.fixture(scope="module")
def backend(tercel, tmp_path_factory):
    mock = tmp_path_factory.mktemp("mock") / "libmock.so"
    line = [os.environ.get("CC", "cc"), "-shared", "-fPIC", f"-I{ROOT}", f"-I{ROOT}/include"]
    subprocess.run([*line, ROOT / "tests/serving/mock_triton.c", "-o", mock], check=True)
    ctypes.CDLL(mock, ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(tercel.command[0].parent / "backends/tercel/libtriton_tercel.so")


@pytest.fixture
def serve(backend, tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/model.onnx").write_bytes(LOOK_UP)
    config = {"max_batch_size": 2000, "input": [{"name": "x", "data_type": "TYPE_FP32"}]}

    def call(name, *arguments):
        function = getattr(backend, f"TRITONBACKEND_Model{name}")
        function.restype = c_char_p
        assert function(*arguments) is None

    def run_batch(gpu, requests):
        model = byref(Model(bytes(tmp_path), json.dumps(config).encode(), gpu))
        call("Initialize", model)
        call("InstanceInitialize", model)
        batch = (POINTER(Request) * len(requests))(*map(ctypes.pointer, requests))
        call("InstanceExecute", model, batch, len(requests))
        call("InstanceFinalize", model)
        call("Finalize", model)
        return [request.answer() for request in requests]

    return run_batch


@pytest.mark.parametrize("instance", [HOST, 0, 1])
@pytest.mark.parametrize("first", [HOST, 0])
def test_a_batch_from_every_kind_of_memory(serve, instance, first):
    requests = [Request([[0, 1], [2, 3]], 1, (first, 1, 0)), Request([[3, 0]], 0, (0, HOST, HOST))]
    assert serve(instance, requests) == [[[10, 11], [12, 13]], [[13, 10]]]


def test_one_buffer_on_the_instances_gpu_is_read_where_it_lies(serve):
    request, before = Request([[1, 2]] * 2000, 2000, (0, 0, HOST)), counts()
    assert serve(0, [request]) == [[[11, 12]] * 2000]
    assert (counts() - before)["uploaded_bytes"] < 8000


@pytest.mark.parametrize("instance", [HOST, 0])
def test_a_bad_request_fails_alone(serve, instance):
    good, bad = serve(instance, [Request([[n, 0]], 1, (0, 0, 0)) for n in (1, 99)])
    assert good == [[11, 10]] and "index 99" in bad
