"""The launches and the traffic of Ultralytics' exports at 640x640, on the simulated H100."""

import pytest

from tests.cuda.budgets import assert_within, in_float16

BUDGETS = {
    "yolo11n": (85, 120),
    "yolo11s": (85, 210),
    "yolo26n": (100, 120),
    "yolov8m": (92, 335),
    "yolo11n-seg": (100, 145),
    "rtdetr-l": (280, 640),
}


@in_float16
@pytest.mark.parametrize("name", BUDGETS)
def test_budget(simulated_gpu, exported, name, precision, monkeypatch, tmp_path):
    model = exported("makers.ultralytics", f"{name}-640", "expected.npz") / "model.onnx"
    arguments = (model, "--precision", precision)
    assert_within(simulated_gpu, arguments, BUDGETS[name], monkeypatch, tmp_path)
