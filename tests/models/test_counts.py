"""Detectors in standard operators are one plan, whatever they find."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.models import Options, generate
from tests.exporters.common import MANY, grey_and_busy
from tests.models.counts import (
    assert_same_launches,
    rows_of_scores,
    with_any_padding,
    write_counts_case,
)

ROOT = Path(__file__).parents[2]
EXPORTS = Path(__file__).with_name("exports")
TORCHVISION = ["mask-rcnn", "mask-rcnn-batch3", "keypoint-rcnn", "retinanet", "ssd"]
GENERATED = ["ssd-mobilenet-v2", "faster-rcnn-resnet50", "mask-rcnn-resnet50"]


@pytest.fixture(params=["cpu", "cuda"])
def tuned(request, tercel):
    if request.param == "cuda":
        return request.getfixturevalue("simulated_gpu")
    return lambda *arguments: tercel(*arguments, "--device", "cpu")


@pytest.fixture(scope="module", params=TORCHVISION)
def exported_case(request, tmp_path_factory):
    model = onnx.load(EXPORTS / f"torchvision-tiny-{request.param}.onnx")
    _, busy, other = (picture[0] / 255 for picture in grey_and_busy(48, 64))
    pictures = busy, other, np.ascontiguousarray(other.transpose(0, 2, 1))
    feed = dict(zip((port.name for port in model.graph.input), pictures, strict=False))
    folder = tmp_path_factory.mktemp(request.param)
    return write_counts_case(folder, model, feed, rows_of_scores, MANY + 2)


@with_any_padding
def test_torchvision_matches_onnx_runtime(tuned, exported_case, padding):
    tuned("verify", exported_case, *padding)


def test_torchvision_waits_only_for_its_sizes(simulated_gpu, exported_case):
    assert_same_launches(simulated_gpu, exported_case, waits=1)


@pytest.mark.parametrize(
    ("name", "waits"), [("retinanet", 0), ("keypoint-rcnn", 0), ("mask-rcnn", 1)]
)
def test_a_preset_adds_no_segment(simulated_gpu, name, waits):
    model, picture = EXPORTS / f"torchvision-tiny-{name}.onnx", ROOT / "examples/demo/scene.png"
    flags = ["--warmup", 0, "--duration", 0, "--iterations", 2]
    run = simulated_gpu.json("bench", "--detect", model, picture, *flags)
    assert (run["segments"], run["graph_launches"], run["host_syncs"]) == (1, 1, waits)


@pytest.fixture(scope="module", params=GENERATED)
def generated_cases(request, tmp_path_factory, scale, three_samples):
    folder = tmp_path_factory.mktemp(request.param)
    for batch in (1, 3):
        model = generate(request.param, Options("standard", batch=batch, scale=scale))
        images = np.concatenate([sample.image for sample in three_samples(request.param)[:batch]])
        most = model.graph.output[1].type.tensor_type.shape.dim[1].dim_value
        write_counts_case(
            folder / f"batch-{batch}",
            model,
            {"images": images},
            lambda outputs: outputs["num_detections"].ravel(),
            most,
        )
    return folder


@with_any_padding
def test_standard_forms_match_onnx_runtime(tuned, generated_cases, padding):
    tuned("verify", generated_cases, *padding)
