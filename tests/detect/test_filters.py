"""The score threshold reaches a comparison that filters an NMS's scores, and no other."""

import numpy as np
import pytest

from tests.cli.tiny_models import floats, node, port, save

SCORES = floats([0.9, 0.4, 0.2, 0.05])
BOXES = floats([[10 * i, 0, 10 * i + 5 + i, 5] for i in range(4)])
WEIGHTS = {"boxes": BOXES, "least": np.float32(0.3), "small": np.float32(5.5)}
WEIGHTS |= {"most": np.array([9]), "front": np.array([0]), "both": np.array([0, 1])}
WEIGHTS["widths"] = BOXES[:, 2] - BOXES[:, 0]


def filtered_nms(comparison):
    return [
        comparison,
        node("Greater", ["all widths", "small"], ["wide"]),
        node("And", ["passes", "wide"], ["wanted"]),
        node("Compress", ["scores", "wanted"], ["some scores"], axis=0),
        node("Compress", ["boxes", "wanted"], ["some boxes"], axis=0),
        node("Unsqueeze", ["some scores", "both"], ["s"]),
        node("Unsqueeze", ["some boxes", "front"], ["b"]),
        node("NonMaxSuppression", ["b", "s", "most"], ["y"]),
    ]


@pytest.mark.parametrize(
    "comparison",
    [
        node("Greater", ["scores", "least"], ["passes"]),
        node("Less", ["least", "scores"], ["passes"]),
    ],
)
@pytest.mark.parametrize(("threshold", "count"), [(None, 1), (0.1, 2), (0.01, 3), (0.5, 0)])
def test_a_filter_before_an_nms(tercel, tmp_path, comparison, threshold, count):
    """The first box is too narrow, at any threshold."""
    inputs = [port("scores", [4]), port("all widths", [4])]
    model = save(
        tmp_path / "m.onnx", filtered_nms(comparison), inputs, [port("y", None, np.int64)], WEIGHTS
    )
    feed = {"scores": SCORES, "all widths": WEIGHTS["widths"]}
    flags = ["--score-threshold", threshold] if threshold else []
    assert len(tercel.run(model, feed, *flags)["y"]) == count
    tercel("edit", model, *flags, "--output", tmp_path / "edited.onnx")
    assert len(tercel.run(tmp_path / "edited.onnx", feed)["y"]) == count


def test_scores_that_are_masked_before_a_top_k(tercel, tmp_path):
    nodes = [
        node("Greater", ["scores", "least"], ["passes"]),
        node("Cast", ["passes"], ["mask"], to=1),
        node("Mul", ["scores", "mask"], ["masked"]),
        node("TopK", ["masked", "k"], ["y", "order"]),
    ]
    weights = {"least": np.float32(0.3), "k": np.array([4])}
    model = save(tmp_path / "m.onnx", nodes, [port("scores", [4])], [port("y", [4])], weights)
    got = tercel.run(model, {"scores": SCORES}, "--score-threshold", 0.1)["y"]
    assert np.array_equal(got, SCORES * [1, 1, 1, 0])
