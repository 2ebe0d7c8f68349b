"""What a detector asks of the GPU, by the simulator's own counts. test_gpu.py runs this."""

import ctypes
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.conformance.common import tercel as package
from tests.detect.mirror import noise
from tests.detect.test_saved import Saved
from tests.detect.test_selection import make_rows, model_of
from tests.presets import test_ultralytics as ultralytics

NAMES = re.findall(
    r"^ +X\((\w+)\)", (Path(__file__).parents[1] / "gpu_sim/sim.h").read_text(), re.M
)
YOLO = "base: ultralytics\ntransposed: false\nboxes: rows[0:4]\nscores: rows[5:]\nnms: true"
TABLE_BYTES = 2048


def counts():
    values = (ctypes.c_int64 * len(NAMES))()
    ctypes.CDLL("libcuda.so.1").sim_read_counters(values)
    return Counter(dict(zip(NAMES, values, strict=True)))


def cost_of(detector, *arguments):
    before = counts()
    detector(*arguments)
    return counts() - before


@pytest.fixture
def detector(make_detector):
    made = make_detector(model_of(make_rows(0)), YOLO)
    made(noise(1080, 1920))
    return made


def test_a_repeated_frame_size_uploads_only_pixels(detector):
    frame = noise(1080, 2000)[:, :1920]
    cost = cost_of(detector, frame)
    assert cost["uploaded_bytes"] == 1080 * 1920 * 3
    assert cost["downloaded_bytes"] == 4 + 300 * 6 * 4
    assert (cost["graph_launches"], cost["kernel_launches"]) == (1, 0)
    # The wait for the results, which ends in one for the stream with nothing queued in between.
    assert cost["synchronizations"] == cost_of(detector, noise(4, 4))["synchronizations"] <= 2


@pytest.mark.parametrize(
    ("frame", "layout"),
    [(noise(90, 70), "bgr"), (noise(2000, 2000), "rgb"), (noise(60, 50, 1)[..., 0], "nv12")],
)
def test_another_size_or_format_replays_the_same_graph(detector, frame, layout):
    cost = cost_of(detector, frame, layout)
    assert (cost["graph_launches"], cost["kernel_launches"], cost["captures"]) == (1, 0, 0)
    assert frame.size < cost["uploaded_bytes"] <= frame.size + TABLE_BYTES


def test_masks_and_keypoints_need_no_step_on_the_cpu(make_detector):
    """The fixture's detectors are strict about that."""
    outputs = {"output1": ultralytics.PROTOTYPES}
    points = [ultralytics.POINTS.reshape(5, -1)]
    for form in ("raw", "nms-free"):
        masks = make_detector(ultralytics.export(form, "segment", [ultralytics.TERMS], outputs))
        assert masks(noise(100, 200)).masks.any()
        poses = make_detector(ultralytics.export(form, "pose", points, kpt_shape=[17, 3]))
        assert poses(noise(100, 200)).keypoints.any()


@pytest.mark.parametrize("keys", ["", "\nfilter: pillow", "\nfilter: torch"])
def test_a_saved_pipeline_needs_no_step_on_the_cpu(tercel, tmp_path, keys):
    saved = Saved(tercel, tmp_path, model_of(make_rows(0)), YOLO + keys)
    frame = noise(90, 70)
    found = package.Detector(saved.path, device="cuda", strict_device=True, precision="fp16")(frame)
    expected = saved(frame)
    assert len(found) == expected["count"].item() > 0
    np.testing.assert_allclose(found.boxes, expected["boxes"][0, : len(found)], atol=1e-3)
