"""ONNX Runtime's clients, unmodified, on it and on Tercel: `make test-exporters`."""

import json

import numpy as np
import onnx
import pytest

from bench.scoreboard.suite import ROOT
from tests.exporters.client_programs import LINES
from tests.python.processes import python

PROGRAMS = "tests.exporters.client_programs"


@pytest.fixture
def run(tmp_path):
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    homes = {"YOLO_CONFIG_DIR": tmp_path, "U2NET_HOME": tmp_path}

    def run_program(engine, name, *arguments, on=None):
        switch = ["-m", "tercel.as_onnxruntime"] if engine == "tercel" else []
        line = [*switch, "-m", PROGRAMS, name, tmp_path / "results.json", *arguments]
        python(*line, on=on, path=[ROOT], NVIDIA_TF32_OVERRIDE=0, **offline, **homes)
        results = json.loads((tmp_path / "results.json").read_text())
        assert results["engine"].startswith(engine)
        return results

    return run_program


@pytest.fixture(params=["cpu", "cuda"])
def gpu(request):
    return request.getfixturevalue("simulated_gpu") if request.param == "cuda" else None


def provider(gpu):
    return "CUDAExecutionProvider" if gpu else "CPUExecutionProvider"


@pytest.fixture
def yolo(exported):
    return exported("makers.ultralytics", "yolo11n", "expected.npz") / "model.onnx"


def test_ultralytics(run, yolo):
    theirs, ours = (run(e, "ultralytics", yolo)["detections"] for e in ("onnxruntime", "tercel"))
    assert len(theirs) > 3
    np.testing.assert_allclose(ours, theirs, atol=1e-3, rtol=1e-4)


def test_ultralytics_binds_device_pointers(run, yolo, simulated_gpu):
    theirs = run("onnxruntime", "ultralytics_backend", yolo)
    ours = run("tercel", "ultralytics_backend", yolo, "cuda:0", on=simulated_gpu)
    np.testing.assert_allclose(ours["output"], theirs["output"], atol=1e-3, rtol=1e-4)


def test_rapidocr(run, gpu):
    theirs = run("onnxruntime", "rapidocr")
    ours = run("tercel", "rapidocr", "cuda" if gpu else "cpu", on=gpu)
    assert (ours["texts"], ours["boxes"], ours["on"]) == (LINES, theirs["boxes"], provider(gpu))
    assert theirs["texts"] == LINES
    np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-4)


def test_magika(run):
    files = [ROOT / name for name in ("README.md", "engine/api/model.c", "examples/demo/scene.png")]
    theirs, ours = (run(engine, "magika", *files) for engine in ("onnxruntime", "tercel"))
    assert ours["labels"] == theirs["labels"] == ["markdown", "c", "png"]
    np.testing.assert_allclose(ours["scores"], theirs["scores"], atol=1e-5)


def as_u2net(model):
    """A trained segmenter of people, behind the ports that rembg expects of a custom model."""
    model = onnx.version_converter.convert_version(model, 13)
    before = onnx.parser.parse_graph("""g (float[1,3,320,320] x) => (float[1,144,256,3] pixels)
        <int64[4] size = {1, 3, 144, 256}, float deviation = {0.226}, float mean = {0.45}> {
        small = Resize <mode = "linear"> (x, "", "", size)
        spread = Mul (small, deviation)
        planes = Add (spread, mean)
        pixels = Transpose <perm = [0, 2, 3, 1]> (planes)
    }""")
    after = onnx.parser.parse_graph("""g (float[1,144,256,1] person) => (float[1,1,144,256] mask) {
        mask = Transpose <perm = [0, 3, 1, 2]> (person)
    }""")
    graph = onnx.compose.merge_graphs(before, model.graph, [("pixels", "input_1:0")])
    graph = onnx.compose.merge_graphs(graph, after, [("segment_back", "person")])
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=8)


def test_rembg(run, gpu, test_data, tmp_path):
    onnx.save(as_u2net(onnx.load(test_data / "models/selfie-seg/model.onnx")), tmp_path / "m.onnx")
    arguments = "rembg", tmp_path / "m.onnx", test_data / "photos/astronaut.png"
    theirs, ours = run("onnxruntime", *arguments), run("tercel", *arguments, on=gpu)
    assert ours["on"] == provider(gpu)
    assert 0.1 < np.mean(np.array(theirs["mask"]) > 127) < 0.9
    np.testing.assert_allclose(ours["mask"], theirs["mask"], atol=2)  # levels, after Lanczos
