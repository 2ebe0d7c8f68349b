"""The backend inside NVIDIA's Triton server, on loopback. `make test-triton` names this file."""

import importlib.util
import json
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from tritonclient import grpc, http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from examples.demo.accuracy import mean_average_precision
from examples.demo.scenes import make_scene
from tests.cli.tiny_models import DEMO, node, port, save
from tests.plugin import test_plugin as plugin

PACKAGE = Path(importlib.util.find_spec("pytriton").origin).parent
# A batch leaves when it is full, so which requests share one does not depend on timing.
BATCH_OF_SIX = """max_batch_size: 6
dynamic_batching { preferred_batch_size: [6] max_queue_delay_microseconds: 60000000 }
"""


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


@contextmanager
def triton(backends, repository, *flags):
    """Gives the server's HTTP and gRPC addresses, and checks that it ends cleanly."""
    ports = dict(zip(("http", "grpc"), free_ports(2), strict=True))
    line = [PACKAGE / "tritonserver/bin/tritonserver", "--allow-metrics=false", *flags]
    line += [f"--backend-directory={backends}", f"--model-repository={repository}"]
    for protocol, number in ports.items():
        line += [f"--{protocol}-address=127.0.0.1", f"--{protocol}-port={number}"]
    addresses = {http: f"127.0.0.1:{ports['http']}", grpc: f"127.0.0.1:{ports['grpc']}"}
    with subprocess.Popen(line) as process:
        try:
            wait_until_ready(process, addresses[http])
            yield addresses
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def wait_until_ready(process, address):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), http.InferenceServerClient(address) as client:
            if client.is_server_ready():
                return
        time.sleep(0.1)
    pytest.fail("the server did not start")


def infer(addresses, model, inputs, outputs, protocol=grpc):
    given = []
    for name, array in inputs.items():
        given.append(protocol.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        given[-1].set_data_from_numpy(array)
    with protocol.InferenceServerClient(addresses[protocol]) as client:
        wanted = [protocol.InferRequestedOutput(name) for name in outputs]
        result = client.infer(model, given, outputs=wanted)
    return {name: result.as_numpy(name) for name in outputs}


@pytest.fixture(scope="module")
def build(tercel):
    return tercel.command[0].parent


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return tmp_path_factory.mktemp("repository")


@pytest.fixture(scope="module")
def addresses(build, repository):
    with triton(build / "backends", repository, "--model-control-mode=explicit") as addresses:
        yield addresses


class Served:
    """One model of the shared server, whose file is to be written at `path`."""

    def __init__(self, addresses, folder):
        self.addresses, self.folder, self.path = addresses, folder, folder / "1/model.onnx"
        self.client = grpc.InferenceServerClient(addresses[grpc])
        self.path.parent.mkdir()

    def load(self, config="", **parameters):
        for key, value in parameters.items():
            config += f'\nparameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
        (self.folder / "config.pbtxt").write_text(f'backend: "tercel"\n{config}')
        self.client.load_model(self.folder.name)

    def __call__(self, inputs, *outputs):
        return infer(self.addresses, self.folder.name, inputs, outputs)

    def together(self, requests, *outputs):
        """Sends them at once, and returns a future for each."""
        with ThreadPoolExecutor(len(requests)) as pool:
            return [pool.submit(self, inputs, *outputs) for inputs in requests]

    def runs_by_batch_size(self):
        """These are recorded after the answers are sent, so this waits for the first."""
        for _ in range(600):
            [model] = self.client.get_inference_statistics(self.folder.name).model_stats
            if model.batch_stats:
                return {row.batch_size: row.compute_infer.count for row in model.batch_stats}
            time.sleep(0.1)
        return {}


@pytest.fixture
def served(addresses, repository, tmp_path):
    (repository / tmp_path.name).mkdir()
    model = Served(addresses, repository / tmp_path.name)
    yield model
    model.client.unload_model(tmp_path.name)


DETECTIONS = ["num_detections", "detection_boxes", "detection_scores", "detection_classes"]
SCENES = [make_scene(seed) for seed in range(6)]
IMAGES = np.stack([scene.tensor() for scene in SCENES])


def test_the_example_repository_with_the_installed_backend(build, tmp_path):
    subprocess.run(["cmake", "--install", build, "--prefix", tmp_path / "first"], check=True)
    backends = next((tmp_path / "first").rename(tmp_path / "moved").rglob("backends"))
    with triton(backends, DEMO.parent / "triton") as addresses:
        for protocol in (http, grpc):
            outputs = infer(addresses, "detector", {"images": IMAGES}, DETECTIONS, protocol)
            assert mean_average_precision(outputs, SCENES) >= 0.99


def test_requests_share_one_run_and_get_their_own_rows(served):
    shutil.copy(DEMO / "detector.onnx", served.path)
    served.load(BATCH_OF_SIX)
    parts = [slice(0, 1), slice(1, 4), slice(4, 6)]
    answers = served.together([{"images": IMAGES[part]} for part in parts], *DETECTIONS)
    for part, answer in zip(parts, answers, strict=True):
        assert len(answer.result()["num_detections"]) == len(SCENES[part])
        assert mean_average_precision(answer.result(), SCENES[part]) >= 0.99
    assert served.runs_by_batch_size() == {6: 1}


def save_lookup(path, batch="batch"):
    ports = [port("index", [batch], np.int64)], [port("y", [batch])]
    save(
        path,
        [node("Gather", ["table", "index"], ["y"])],
        *ports,
        {"table": np.arange(5, dtype="f") / 2},
    )


def test_bad_data_fails_only_its_own_request(served):
    save_lookup(served.path)
    served.load(BATCH_OF_SIX)
    requests = [{"index": np.array(rows)[:, None]} for rows in ([1, 2], [3, 99], [4, 0])]
    first, bad, last = served.together(requests, "y")
    assert first.result()["y"].tolist() == [[0.5], [1]] and last.result()["y"].tolist() == [
        [2],
        [0],
    ]
    with pytest.raises(InferenceServerException, match=r"Gather.*99"):
        bad.result()


def test_a_request_that_takes_too_long_fails_alone(served):
    graph = """g (int64[b] n) => (int64[b] y) { trips = ReduceMax <keepdims = 0> (n)
        y = Loop (trips, "", n) <body = b (int64 i, bool go, int64[b] t) => (bool on, int64[b] u) {
            on = Identity (go)
            u = Neg (t) }> }"""
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), served.path
    )
    served.load(BATCH_OF_SIX, time_limit_ms=300)
    good, bad = served.together([{"n": np.full((3, 1), n)} for n in (3, 9_999_999)], "y")
    assert good.result()["y"].tolist() == [[-3]] * 3
    with pytest.raises(InferenceServerException, match="time limit"):
        bad.result()


def test_scalars_without_batching_from_a_folder(served):
    served.path.mkdir()
    save(served.path / "model.onnx", [node("Neg", "x", "y")], [port("x", [])], [port("y", [])])
    served.load()
    assert served({"x": np.float32([3])}, "y")["y"].tolist() == [-3]


def test_ragged_requests_run_one_by_one(served):
    save(served.path, [node("Neg", "x", "y")], [port("x", ["b", "n"])], [port("y", ["b", "n"])])
    ragged = 'input [{ name: "x" data_type: TYPE_FP32 dims: [-1] allow_ragged_batch: true }]'
    served.load(BATCH_OF_SIX + ragged)
    arrays = [np.arange(3 * n, dtype="f").reshape(3, n) for n in (2, 5)]
    for x, answer in zip(arrays, served.together([{"x": x} for x in arrays], "y"), strict=True):
        np.testing.assert_array_equal(answer.result()["y"], -x)


def test_every_type_without_batching(served):
    arrays = {f"x{i}": np.arange(6).reshape(2, 3).astype(t) for i, t in enumerate("?BHILbhilefd")}
    nodes = [node("Transpose", [name], [f"{name}.T"]) for name in arrays]
    inputs = [port(name, [2, 3], x.dtype) for name, x in arrays.items()]
    save(served.path, nodes, inputs, [port(f"{n}.T", [3, 2], x.dtype) for n, x in arrays.items()])
    served.load()
    outputs = served(arrays, *(f"{name}.T" for name in arrays))
    for name, x in arrays.items():
        np.testing.assert_array_equal(outputs[f"{name}.T"], x.T, strict=True)


def test_outputs_whose_size_depends_on_data(served):
    ports = [port("x", ["n"])], [port("y", [1, "found"], np.int64)]
    save(served.path, [node("NonZero", "x", "y")], *ports)
    served.load()
    assert served({"x": np.array([0, 3, 0, 1], "f")}, "y")["y"].tolist() == [[1, 3]]
    assert served({"x": np.zeros(2, "f")}, "y")["y"].shape == (1, 0)


def test_an_output_without_the_batch_is_not_split(served):
    ports = [port("x", ["b", 3])], [port("y", [3, "b"])]
    save(served.path, [node("Transpose", "x", "y")], *ports)
    served.load("max_batch_size: 2")
    with pytest.raises(InferenceServerException, match="axis 0 of output 'y' is not the batch"):
        served({"x": np.zeros((2, 3), "f")}, "y")


def test_a_plugin(served, build):
    ports = [port("x", ["b", plugin.COUNT, 4])], [port("y", ["b", plugin.COUNT, 4])]
    plugin.save(served.path, [plugin.decode("x", "y")], *ports)
    shutil.copy(build / "examples/libdecode_boxes.so", served.folder)
    served.load("max_batch_size: 2", plugins="libdecode_boxes.so")
    plugin.assert_boxes(served({"x": plugin.DELTAS}, "y")["y"], plugin.DELTAS)


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [({"time_limit_ms": 1e-6}, "time limit"), ({"host_bytes": 3000000}, "limit")],
)
def test_limits_fail_the_request(served, parameters, complaint):
    shutil.copy(DEMO / "detector.onnx", served.path)
    served.load("max_batch_size: 6", **parameters)
    with pytest.raises(InferenceServerException, match=complaint):
        served({"images": IMAGES}, "num_detections")


def test_a_threshold(served):
    shutil.copy(DEMO / "detector.onnx", served.path)
    served.load("max_batch_size: 6", score_threshold=1, precision="fp32", strict_device="true")
    assert not served({"images": IMAGES}, "num_detections")["num_detections"].any()


@pytest.mark.parametrize(
    ("config", "parameters", "complaint"),
    [
        ("max_batch_size: 2", {}, "axis 0 of input 'index' is not free"),
        ('input [{ name: "i" data_type: TYPE_INT64 dims: [3] }]', {}, "has no input 'i'"),
        ('output [{ name: "y" data_type: TYPE_INT8 dims: [3] }]', {}, "TYPE_FP32 in the model"),
        ('default_model_filename: "other.onnx"', {}, "other.onnx"),
        ("", {"thread": 1}, "parameter 'thread' is unknown"),
        ("", {"threads": -1}, "'threads' must be a whole number"),
        ("", {"threads": 10**6}, "threads can be used"),
        ("", {"precision": "int4"}, "fp32, tf32, fp16 or fast"),
        ("", {"iou_threshold": 7}, "iou_threshold must be from 0 to 1"),
        ("", {"plugins": "absent.so"}, "absent.so: it cannot be loaded"),
    ],
)
def test_a_bad_configuration_fails_the_load(served, config, parameters, complaint):
    save_lookup(served.path, batch=3)
    with pytest.raises(InferenceServerException, match=complaint):
        served.load(config, **parameters)
    served.load()
    assert served({"index": np.array([4, 2, 0])}, "y")["y"].tolist() == [2, 1, 0]


def test_the_example_that_takes_frames_of_any_size(tercel, served, tmp_path):
    example = DEMO.parent / "triton_frames"
    tercel("edit", DEMO / "detector.onnx", "--preset", "auto", "--output", served.path)
    served.load((example / "config.pbtxt").read_text().replace('backend: "tercel"', ""))
    for size in ((320, 240), (500, 333)):
        SCENES[0].image.resize(size).save(photo := tmp_path / "scene.png")
        line = [sys.executable, example / "client.py", photo, "--model", served.folder.name]
        printed = subprocess.check_output([*line, "--url", served.addresses[grpc]], text=True)
        got = [json.loads(row) for row in printed.splitlines()]
        want = tercel.json("detect", DEMO / "detector.onnx", photo)["detections"]
        assert [row["class"] for row in got] == [row["class"] for row in want] != []
        np.testing.assert_allclose(
            *([row["box"] for row in rows] for rows in (got, want)), atol=0.1
        )
