"""The GPU check's PyTorch side: it computes what the ONNX file says, also with new weights."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from bench.gpu_check import networks
from bench.gpu_check.hollow import hollow
from bench.gpu_check.torch_network import translate
from bench.models import Options, generate


def outputs_of(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


def assert_same_detections(got, wanted):
    """Near ties may swap two rows, or decide which one is the last."""
    scores = got[:, 4], wanted[:, 4]
    np.testing.assert_allclose(*scores, rtol=1e-3)
    same = np.isclose(got[:, None], wanted, rtol=1e-3, atol=1e-4).all(2)
    for is_matched, score in zip((same.any(1), same.any(0)), scores, strict=True):
        np.testing.assert_allclose(score[~is_matched], score.min(), rtol=1e-3)
        assert is_matched.mean() > 0.98


def assert_translated(model):
    """Returns the operators that the module calls."""
    feeds = networks.random_feeds(model)
    module, exact = translate(model, feeds, torch.float32)
    is_ranked = networks.ranks_rows(model)
    traced = module(*map(torch.from_numpy, feeds.values()))
    for wanted, *results in zip(outputs_of(model, feeds), exact, traced, strict=True):
        for got in results:
            if is_ranked:
                assert_same_detections(np.asarray(got)[0], wanted[0])
            else:
                np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max())
    return {node.args[0] for node in module.graph.nodes if node.op == "call_function"}


@pytest.fixture
def ultralytics(exported):
    return lambda name: onnx.load(
        exported("makers.ultralytics", name, "expected.npz") / "model.onnx"
    )


@pytest.mark.parametrize("name", ["yolo11n-seg", "rtdetr-l"])
def test_exports_are_translated(ultralytics, name):
    assert "SiLU" in assert_translated(ultralytics(name))


@pytest.mark.parametrize("family", networks.GENERATED)
def test_generated_detectors_are_translated_up_to_their_nms(family):
    networks.remove_nms(model := generate(family, Options("plugin", scale=1 / 16)))
    assert "BatchNormalization" not in assert_translated(model)


def test_a_hollow_model_is_small_and_its_outputs_keep_their_size(ultralytics):
    model = ultralytics("yolo11n-seg")
    size, feeds = model.ByteSize(), networks.random_feeds(model)
    before = outputs_of(model, feeds)
    hollow(model)
    assert model.ByteSize() < size / 20
    networks.refill(model)
    for old, new in zip(before, outputs_of(model, feeds), strict=True):
        assert new.std() == pytest.approx(old.std(), rel=0.1)
        assert not np.allclose(new, old, atol=1e-3)


def test_a_rehearsal_compares_tercel_with_pytorch(simulated_gpu, pytestconfig, tmp_path):
    simulator, archive = simulated_gpu.command[0], tmp_path / "gpu-check.pyz"
    pack = [sys.executable, "-m", "bench.gpu_check.pack", archive, "--rehearsal"]
    pack += ["--build", simulator.parent, "--models", "ssd-mobilenet-v1"]
    without_data = os.environ | {"TERCEL_TEST_DATA": ""}
    subprocess.run(pack, cwd=pytestconfig.rootpath, env=without_data, check=True)
    flags = ["--measure", "ssd-mobilenet-v2", "--only", "PyTorch"]
    done = subprocess.run([simulator, sys.executable, archive, *flags], cwd=tmp_path)
    report = (tmp_path / "gpu-report.md").read_text()
    assert done.returncode == 0, report
    assert "| passed | not timed; outputs differ by" in report and "warnings" not in report
