"""The launches and the traffic of detectors at batch 1, on the simulated H100.

tests/exporters/test_exported_budgets.py has the models that need Ultralytics.
"""

import onnx
import pytest

from bench.models import Options, generate
from tests.cuda.budgets import assert_within, in_float16

GENERATED = {
    ("ssd-mobilenet-v2", "plugin"): (80, 70),
    ("ssd-mobilenet-v2", "standard"): (90, 70),
    ("ssd-resnet50-fpn", "plugin"): (120, 735),
    ("faster-rcnn-resnet50", "plugin"): (70, 1450),
    ("faster-rcnn-resnet50", "standard"): (80, 1450),
    ("mask-rcnn-resnet50", "standard"): (100, 1250),
    ("resnet50", "standard"): (58, 111),
}
TRAINED = {
    "deimv2-atto": ((160, 45), ()),
    "yolox-nano-end2end": ((95, 55), ()),
    "yunet-dynamic": ((66, 115), ("--shapes", "input:1x3x640x640")),
}


@pytest.fixture(scope="module", params=GENERATED, ids="-".join)
def generated(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    family, form = request.param
    onnx.save(generate(family, Options(form)), path)
    yield path, GENERATED[request.param]
    path.unlink()


@in_float16
def test_generated_models(simulated_gpu, generated, precision, monkeypatch, tmp_path):
    model, budget = generated
    assert_within(simulated_gpu, (model, "--precision", precision), budget, monkeypatch, tmp_path)


@in_float16
@pytest.mark.parametrize("name", TRAINED)
def test_trained_detectors(simulated_gpu, test_data, name, precision, monkeypatch, tmp_path):
    budget, flags = TRAINED[name]
    arguments = (test_data / "models" / name / "model.onnx", "--precision", precision, *flags)
    assert_within(simulated_gpu, arguments, budget, monkeypatch, tmp_path)
