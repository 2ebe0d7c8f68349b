"""Files from real exporters against the framework that made them: `make test-exporters`."""

import pytest

SCRIPTS = {
    "torchvision-faster-rcnn": "export_torchvision",
    "torchvision-mask-rcnn": "export_torchvision",
    "torchvision-tiny-mask-rcnn": "export_torchvision",
    "torchvision-tiny-keypoint-rcnn": "export_torchvision",
    "torchvision-tiny-retinanet": "export_torchvision",
    "torchvision-tiny-ssd": "export_torchvision",
    "torchvision-ssdlite": "export_torchvision",
    "tf2onnx-detector": "export_tensorflow",
    "tf2onnx-keras": "export_tensorflow",
    "tf2onnx-saved-model": "export_tensorflow",
    "tf2onnx-tflite": "export_tensorflow",
    "hub-detr-resnet-50": "export_hub",
    "hub-resnet-50": "export_hub",
    "hub-vit-base": "export_hub",
    "hub-minilm": "export_hub",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_matches_its_framework(tercel, exported, name):
    tercel("verify", exported(SCRIPTS[name], name), "--device", "cpu")
