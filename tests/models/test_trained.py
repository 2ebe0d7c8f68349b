"""Trained models from other projects, in TERCEL_TEST_DATA, against their stored outputs."""

import pytest


def test_every_case_on_the_cpu(tercel, test_data):
    cases = [model.parent for model in sorted(test_data.glob("models/*/model.onnx"))]
    assert tercel.json("verify", *cases, "--device", "cpu")["passed"] == len(cases) > 0


@pytest.mark.parametrize(
    "name", ["deimv2-atto", "blazeface-e2e", "yunet-2021-nms", "mnv3-face-heatmap"]
)
def test_detectors_with_no_surgery(device, test_data, name):
    assert device.json("verify", test_data / "models" / name)["passed"] == 1


def test_files_that_once_failed(device, test_data):
    cases = [model.parent for model in sorted(test_data.glob("faults/*/model.onnx"))]
    assert device.json("verify", *cases)["passed"] == len(cases) > 0
