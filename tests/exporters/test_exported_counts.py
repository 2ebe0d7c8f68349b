"""torchvision's detectors are one plan on the simulated GPU, whatever they find."""

import onnx
import pytest
from onnx import numpy_helper

from tests.exporters.common import MANY
from tests.models.counts import (
    assert_same_launches,
    rows_of_scores,
    with_any_padding,
    write_counts_case,
)

# The most detections of each, and its data set with a busy picture.
CASES = {
    "faster-rcnn": (3 * MANY, 1),
    "ssdlite": (3 * MANY, 1),
    "tiny-mask-rcnn-batch3": (MANY + 2, 0),
    "tiny-keypoint-rcnn-batch3": (MANY + 2, 0),
    "tiny-retinanet-batch3": (MANY + 2, 0),
    "tiny-ssd-batch3": (MANY + 2, 0),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, exported, tmp_path_factory):
    most, busy = CASES[request.param]
    source = exported("export_torchvision", f"torchvision-{request.param}")
    tensors = map(onnx.load_tensor, sorted(source.glob(f"test_data_set_{busy}/input_*.pb")))
    feed = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    folder = tmp_path_factory.mktemp(request.param)
    return write_counts_case(folder, onnx.load(source / "model.onnx"), feed, rows_of_scores, most)


@with_any_padding
def test_matches_onnx_runtime(tercel, simulated_gpu, case, padding):
    tercel("verify", case, *padding, "--device", "cpu")
    simulated_gpu("verify", case, *padding)


def test_waits_only_for_its_sizes(simulated_gpu, case):
    assert_same_launches(simulated_gpu, case, waits=1)
