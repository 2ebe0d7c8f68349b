"""Trained detectors on the simulated GPU, in each precision."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from examples.demo.scenes import make_scene

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "detector.onnx"
REDUCED = ("tf32", "fp16")
FORCED = ("--disable", "library-kernels")
SCORE_ERROR = 0.01


def fastestdet(outputs):
    cells = outputs[0].reshape(85, -1).T
    return cells[:, :1] ** 0.6 * cells[:, 5:] ** 0.4, cells[:, 1:5]


def yolox(outputs):
    cells = outputs[0][0]
    return cells[:, 4:5] * cells[:, 5:], cells[:, :4]


def ultraface(outputs):
    return outputs[0][0, :, 1:], outputs[1][0]


def yunet(outputs):
    classes, objects, boxes = (np.concatenate(outputs[i : i + 3], axis=1)[0] for i in (0, 3, 6))
    return np.sqrt(classes * objects), boxes


def retinaface(outputs):
    return outputs[1][0, :, 1:], outputs[0][0] / 10


def heat_map(outputs):
    cells = outputs[0].transpose(0, 2, 3, 1).reshape(-1, 2)
    return cells[:, :1], cells[:, 1:]


def blazeface(outputs):
    logits, offsets = (np.concatenate(outputs[i : i + 2], axis=1)[0] for i in (0, 2))
    return 1 / (1 + np.exp(-logits.clip(-50, 50))), offsets[:, :4] / 128


# Each gives the scores [anchors, classes] and the box terms [anchors, 4], which are of order 1.
DECODERS = {
    "fastestdet": fastestdet,
    "yolox-nano": yolox,
    "ultraface-rfb320": ultraface,
    "yunet-dynamic": yunet,
    "blazeface-tf": blazeface,
}


def run_case(gpu, case, precision, *flags):
    """Returns the outputs, and those that ONNX Runtime gave in float32."""

    def read(name):
        return numpy_helper.to_array(onnx.load_tensor(case / "test_data_set_0" / f"{name}.pb"))

    graph = onnx.load(case / "model.onnx").graph
    count = len(list((case / "test_data_set_0").glob("input_*.pb")))
    inputs = {graph.input[i].name: read(f"input_{i}") for i in range(count)}
    got = gpu.run(case / "model.onnx", inputs, "--precision", precision, "--strict-device", *flags)
    names = [output.name for output in graph.output]
    return [got[name] for name in names], [read(f"output_{i}") for i in range(len(names))]


def assert_same_detections(got, expected):
    """For the four outputs of EfficientNMS_TRT, with boxes in pixels."""
    assert expected[0].min() > 0
    np.testing.assert_array_equal(got[0], expected[0])
    for image, count in enumerate(expected[0].ravel()):
        boxes, wanted = got[1][image, :count], expected[1][image, :count]
        distances = np.abs(boxes[None] - wanted[:, None]).max(axis=2)
        partner = distances.argmin(axis=1)  # scores that nearly tie may swap places
        assert distances.min(axis=1).max() < 0.5
        assert np.abs(got[2][image, partner] - expected[2][image, :count]).max() < SCORE_ERROR
        np.testing.assert_array_equal(got[3][image, partner], expected[3][image, :count])


def test_float32_matches_element_by_element(simulated_gpu, test_data):
    cases = [test_data / "models" / name for name in (*DECODERS, "yolox-nano-end2end")]
    done = simulated_gpu(
        "verify", *cases, test_data / "plugin-cases", "--precision", "fp32", "--strict-device"
    )
    assert "cosine" not in done.stdout


def assert_same_candidates(decode, got, expected):
    (scores, boxes), (true_scores, true_boxes) = decode(got), decode(expected)
    found = np.maximum(scores, true_scores).max(axis=1) > 0.5
    assert found.any()
    assert np.abs(scores - true_scores)[found].max() < SCORE_ERROR
    assert np.abs(boxes - true_boxes)[found].max() < 0.02


@pytest.fixture(
    params=[("tf32", "90", ()), ("fp16", "90", ("--disable", "tuning"))]
    + [("fp16", card, FORCED) for card in ("90", "75")],
    ids=["tf32", "fp16-libraries", "ours-h100", "ours-t4"],
)
def run_reduced(request, simulated_gpu, test_data, monkeypatch):
    precision, card, flags = request.param
    monkeypatch.setenv("TERCEL_SIM_ARCH", card)
    return lambda name: run_case(simulated_gpu, test_data / "models" / name, precision, *flags)


@pytest.mark.parametrize("name", DECODERS)
def test_reduced_precision_finds_the_same_candidates(run_reduced, name):
    assert_same_candidates(DECODERS[name], *run_reduced(name))


def test_reduced_precision_finds_the_same_peaks(run_reduced):
    assert_same_candidates(heat_map, *run_reduced("mnv3-face-heatmap"))


def test_reduced_precision_keeps_the_same_boxes(run_reduced):
    assert_same_detections(*run_reduced("yolox-nano-end2end"))


def test_reduced_precision_keeps_a_transformers_boxes(run_reduced):
    """Its decoder magnifies rounding: the libraries too move scores by 0.01, and boxes a pixel."""
    (labels, boxes, scores), expected = run_reduced("deimv2-atto")
    for image, (true_labels, true_boxes, true_scores) in enumerate(zip(*expected, strict=True)):
        count = (true_scores > 0.5).sum()
        assert count > 0
        np.testing.assert_array_equal(labels[image, :count], true_labels[:count])
        assert np.abs(scores[image, : count + 1] - true_scores[: count + 1]).max() < 2 * SCORE_ERROR
        sides = np.tile(true_boxes[:count, 2:] - true_boxes[:count, :2], 2)
        assert (np.abs(boxes[image, :count] - true_boxes[:count]) < 0.01 * sides).all()


def test_reduced_precision_keeps_a_weighted_box(run_reduced):
    (got,), (expected,) = run_reduced("blazeface-e2e")
    assert got.shape == expected.shape and len(got) > 0
    assert np.abs(got - expected).max() < SCORE_ERROR


@pytest.mark.parametrize("card", ["90", "75"])
def test_our_int8_kernel_finds_the_same_face(simulated_gpu, test_data, card, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_ARCH", card)
    case = test_data / "models" / "retinaface-qdq"
    assert_same_candidates(retinaface, *run_case(simulated_gpu, case, "fp16", *FORCED))


def test_the_demo_in_every_precision(simulated_gpu, tercel):
    inputs = {"images": np.stack([make_scene(seed).tensor() for seed in (1, 2)])}
    expected = list(tercel.run(DEMO, inputs, "--device", "ref").values())
    exact = simulated_gpu.run(DEMO, inputs, "--precision", "fp32")
    for got, wanted in zip(exact.values(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
    for precision in REDUCED:
        got = simulated_gpu.run(DEMO, inputs, "--precision", precision)
        assert_same_detections(list(got.values()), expected)
