"""The runtime inside KServe's server, on loopback. `make test-kserve` names this file."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import kserve
import numpy as np
import pytest
from kserve.protocol.infer_type import RequestedOutput

from examples.demo.accuracy import mean_average_precision
from examples.demo.scenes import make_scene

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "detector.onnx"
# KServe has no flag for the address, and would listen on every interface.
ON_LOOPBACK = """
import uvicorn
configure = uvicorn.Config.__init__
uvicorn.Config.__init__ = lambda *a, **k: configure(*a, **(k | {"host": "127.0.0.1"}))
from tercel.kserve import main
main()
"""


def command(folder, port, *more):
    flags = ["--model_name=detector", f"--model_dir={folder}", "--device=cpu", "--threads=1"]
    flags += [f"--http_port={port}", "--enable_grpc=false", *more]
    return [sys.executable, "-c", ON_LOOPBACK, *flags]


def wait_until_ready(process, url):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/v2/models/detector/ready").is_success:
                return
        time.sleep(0.1)
    pytest.fail("the server did not start")


@pytest.fixture(scope="module", params=["--workers=1", "--workers=2"])
def url(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    shutil.copy(DEMO, folder / "model.onnx")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen(command(folder, port, request.param), start_new_session=True) as process:
        try:
            wait_until_ready(process, f"http://127.0.0.1:{port}")
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


async def infer(url, images, outputs=(), name="images"):
    tensor = kserve.InferInput(name, list(images.shape), "FP32")
    tensor.set_data_from_numpy(images)
    wanted = [RequestedOutput(output) for output in outputs] or None
    request = kserve.InferRequest("detector", [tensor], request_outputs=wanted)
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    try:
        response = await client.infer(url, request, model_name="detector")
    finally:
        await client.close()
    return {output.name: output.as_numpy() for output in response.outputs}


def test_requests_side_by_side_find_their_own_objects(url):
    scenes = [make_scene(seed) for seed in range(8)]

    async def ask_all():
        return await asyncio.gather(*(infer(url, scene.tensor()[None]) for scene in scenes))

    answers = asyncio.run(ask_all())
    outputs = {name: np.concatenate([one[name] for one in answers]) for name in answers[0]}
    assert mean_average_precision(outputs, scenes) >= 0.99


def test_only_the_requested_outputs_come_back(url):
    scene = make_scene(0)
    answer = asyncio.run(infer(url, scene.tensor()[None], ["detection_scores"]))
    assert list(answer) == ["detection_scores"]
    assert (answer["detection_scores"] > 0.5).sum() == len(scene.boxes)


def test_metadata(url):
    (port,) = httpx.get(f"{url}/v2/models/detector").json()["inputs"]
    assert port == {"name": "images", "datatype": "FP32", "shape": [-1, 3, 240, 320]}


@pytest.mark.parametrize(
    ("name", "shape", "text"),
    [("image", (1, 3, 240, 320), "'image'"), ("images", (1, 2, 240, 320), "[1,2,240,320]")],
)
def test_a_bad_request_is_the_clients_error(url, name, shape, text):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        asyncio.run(infer(url, np.zeros(shape, np.float32), name=name))
    assert caught.value.response.status_code == 400
    assert text in str(caught.value)
    assert asyncio.run(infer(url, make_scene(0).tensor()[None]))["num_detections"] > 0


def test_a_missing_model_is_named(tmp_path):
    done = subprocess.run(command(tmp_path, 0), capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "model.onnx" in done.stderr
