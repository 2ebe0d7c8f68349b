import os

import pytest

from tests.conformance.common import tercel

HOSTS = {"ref": {"device": "ref"}, "cpu": {"device": "cpu", "threads": 3}}
HOSTS["portable"] = {"device": "cpu", "instruction_set": "portable", "threads": 1}
ON_A_GPU = os.environ.get("TERCEL_TEST_DEVICE") == "cuda"
TARGETS = {"cuda": {"device": "cuda", "strict_device": True}} if ON_A_GPU else HOSTS


@pytest.fixture(params=TARGETS)
def make_detector(request, tmp_path):
    """From a model and the text of a preset, on each backend. test_gpu.py chooses the GPU."""

    def make(model, preset=None, **options):
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        (tmp_path / "preset.yaml").write_text(preset or "")
        path = preset and tmp_path / "preset.yaml"
        return tercel.Detector(tmp_path / "model.onnx", path, **TARGETS[request.param] | options)

    return make
