"""`run` on the conventions of real exports: right boxes, or none."""

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.cli.test_detections import (
    BOX,
    BOX_IN_PHOTO,
    CLASSES,
    NCHW,
    SCORES,
    TORCHVISION,
    Y_FIRST_FRACTIONS,
    detections,
    drawn,
)
from tests.cli.tiny_models import fixed_outputs, floats, node, outputs_of, port, save, saved

FRACTIONS = floats(BOX) / 100
CENTRE_AND_SIZE = [0.35, 0.5, 0.5, 0.4]
NMS_OUTPUTS = ["num_detections", "detection_boxes", "detection_scores", "detection_classes"]


@pytest.fixture
def black(tmp_path):
    return saved(Image.new("RGB", (400, 200)), tmp_path / "black.png")


def only_box(tercel, *arguments):
    (found,) = detections(tercel, *arguments)
    return pytest.approx(found["box"], abs=1e-3)


def test_ultralytics_rt_detr_gives_centres(tercel, tmp_path, black):
    outputs = {"output0": floats([[[*CENTRE_AND_SIZE, 0.9, 2]]])}
    model = fixed_outputs(tmp_path, NCHW, outputs, {"head": "RTDETRDecoder"})
    assert only_box(tercel, model, black) == BOX_IN_PHOTO
    assert only_box(tercel, model, saved(np.zeros(NCHW), tmp_path / "x.npy")) == FRACTIONS


@pytest.mark.parametrize(
    ("outputs", "metadata"),
    [
        ({"output0": np.ones((1, 84, 21), "f4")}, {}),
        ({"output0": floats([[[35, 50, 50, 40, 0.9, 2, 0.5]]])}, {"task": "obb"}),
        ({"output0": floats([[[35, 50, 50, 40, 0.9, 0]]])}, {"task": "obb"}),
        ({"boxes": floats([[BOX]]), "scores": SCORES[None], "angles": floats([[1]])}, {}),
        ({"logits": floats([[[3]]]), "pred_boxes": floats([[CENTRE_AND_SIZE]])}, {}),
    ],
)
def test_what_is_not_understood_points_to_detect(tercel, tmp_path, black, outputs, metadata):
    done = tercel("run", fixed_outputs(tmp_path, NCHW, outputs, metadata), black, black)
    assert "detection" not in done.stdout.replace(str(black), "")
    assert done.stderr.count("'tercel detect'") == 1


def test_a_classifier_does_not_point_to_detect(tercel, tmp_path, black):
    model = fixed_outputs(tmp_path, NCHW, {"logits": np.ones((1, 10), "f4")})
    assert "detect" not in tercel("run", model, black).stderr


@pytest.mark.parametrize("flags", [[], ["--lower"]])
def test_appended_nms_keeps_x_first(tercel, tmp_path, black, flags):
    outputs = {"boxes": FRACTIONS[None, None], "scores": floats([[[0.1, 0.9]]])}
    nms = "--nms-boxes", "boxes", "--nms-scores", "scores", *flags
    tercel("edit", fixed_outputs(tmp_path, NCHW, outputs), *nms, "--output", tmp_path / "nms.onnx")
    assert only_box(tercel, tmp_path / "nms.onnx", black) == BOX_IN_PHOTO


def test_tensorflow_converted_to_plugins_keeps_y_first(tercel, tmp_path, black):
    name = "nms/non_maximum_suppression"
    nms = node("EfficientNMS_TRT", ["b", "s"], NMS_OUTPUTS, name, max_output_boxes=2)
    outputs = [port(n, None, t) for n, t in zip(NMS_OUTPUTS, ["i4", "f4", "f4", "i4"], strict=True)]
    weights = {"b": floats([[Y_FIRST_FRACTIONS]]), "s": floats([[[0.9]]])}
    model = save(tmp_path / "tf.onnx", [nms], [port("input", NCHW)], outputs, weights)
    tercel("edit", model, "--lower", "--output", tmp_path / "lowered.onnx")
    assert only_box(tercel, model, black) == BOX_IN_PHOTO
    assert only_box(tercel, tmp_path / "lowered.onnx", black) == BOX_IN_PHOTO


def test_ultraface_finds_the_astronaut_s_face(tercel, tmp_path, test_data):
    model, edited = test_data / "models" / "ultraface-rfb320" / "model.onnx", tmp_path / "nms.onnx"
    tercel("edit", model, "--nms-boxes", "boxes", "--nms-scores", "scores[1:]", "--output", edited)
    flags = "--mean", "127", "--std", "128", "--min-score", "0.9"
    (face,) = detections(tercel, edited, test_data / "photos" / "astronaut.png", *flags)
    assert face["box"] == pytest.approx([178, 66, 272, 176], abs=15)


@pytest.mark.parametrize("box", [BOX, [0.5, 1, 1.5, 2]])
def test_a_saved_pipeline_gives_pixels_with_x_first(tercel, tmp_path, black, box):
    outputs = {
        "count": np.int32([[1]]),
        "boxes": floats([[box]]),
        "scores": SCORES[None],
        "classes": np.int32([[2]]),
    }
    path = fixed_outputs(tmp_path, [1, "h", "w", 3], outputs, {"tercel_preset": ""})
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    onnx.save(model, path)
    assert only_box(tercel, path, black) == box


def scaler(folder, batch=1):
    """Like RT-DETR, it multiplies fractions of its input by a width and a height."""
    sizes = "orig_target_sizes"
    nodes = [
        node("Concat", [sizes, sizes], ["twice"], axis=1),
        node("Cast", ["twice"], ["factors"], to=onnx.TensorProto.FLOAT),
        node("Unsqueeze", ["factors", "one"], ["rows"]),
        node("Mul", ["rows", "fractions"], ["boxes"]),
        node("Identity", ["all scores"], ["scores"]),
    ]
    inputs = [port("images", [batch, *NCHW[1:]]), port(sizes, [batch, 2], "i8")]
    weights = {"one": [1], "fractions": FRACTIONS, "all scores": np.tile(SCORES, (batch, 1))}
    return save(folder / "scaler.onnx", nodes, inputs, [port("boxes"), port("scores")], weights)


@pytest.mark.parametrize("typed", [None, "400,200", "100,100"])
@pytest.mark.parametrize(
    ("flags", "want"),
    [([], BOX_IN_PHOTO), (["--letterbox"], [40, 20, 240, 180]), (["--crop"], [120, 60, 220, 140])],
)
def test_target_sizes(tercel, tmp_path, black, typed, flags, want):
    given = ["--input", f"orig_target_sizes={typed}"] if typed else []
    assert only_box(tercel, scaler(tmp_path), black, *flags, *given) == want


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("count", [2, 3])
def test_target_sizes_follow_each_photo(tercel, tmp_path, batch, count):
    sizes = [(400, 200), (50, 300), (100, 10)][:count]
    paths = [saved(Image.new("L", size), tmp_path / f"{k}.png") for k, size in enumerate(sizes)]
    runs = tercel.json("run", scaler(tmp_path, batch), *paths)["runs"]
    boxes = [image["detections"][0]["box"] for run in runs for image in run["images"]]
    np.testing.assert_allclose(boxes, FRACTIONS * np.tile(sizes, 2), atol=1e-3)
    assert runs[0]["outputs"][0]["first"][:4] == pytest.approx(BOX_IN_PHOTO)


def test_target_sizes_may_still_come_from_a_file(tercel, tmp_path, black):
    sizes = saved(np.array([[1000, 100]]), tmp_path / "sizes.npy")
    got = outputs_of(tercel, tmp_path, scaler(tmp_path), black, sizes)
    np.testing.assert_allclose(got["boxes"], [[[100, 30, 600, 70]]], rtol=1e-6)


def test_deim_finds_the_cat_in_a_letterbox(tercel, test_data):
    line = [test_data / "models/deimv2-atto/model.onnx", test_data / "photos/chelsea.png"]
    stretched = detections(tercel, *line, "--scale", "1/255")[0]
    boxed = detections(tercel, *line, "--scale", "1/255", "--letterbox")[0]
    assert boxed["class"] == stretched["class"] == 15
    assert boxed["box"][1::2] == pytest.approx(stretched["box"][1::2], abs=10)


@pytest.mark.parametrize("names", [["keypoints", "keypoints_scores"], ["2791", "2792"]])
def test_keypoints_are_not_masks(tercel, tmp_path, black, names):
    arrays = [np.full((1, 17, 3), 50, "f4"), np.ones((1, 17), "f4")]
    outputs = {**TORCHVISION, "labels": CLASSES, **dict(zip(names, arrays, strict=True))}
    model = fixed_outputs(tmp_path, NCHW, outputs)
    assert not drawn(tercel, model, black)[0][62:138, 42:238].any()
    assert "2 other outputs" in tercel("run", model, black).stdout


@pytest.mark.parametrize(
    ("shape", "stride", "flags", "size", "want"),
    [
        (("h", "w"), None, [], (64, 96), (50, 70)),
        (("h", "w"), "64", [], (64, 128), (50, 70)),
        (("h", "w"), "[8, 16]", [], (64, 96), (50, 70)),
        (("h", "w"), "32", ["--resize", "35"], (64, 64), (25, 35)),
        ((25, "w"), None, [], (25, 64), (25, 35)),
    ],
)
def test_a_letterbox_pads_free_sides_to_the_stride(
    tercel, tmp_path, shape, stride, flags, size, want
):
    ports = [port("x", [*shape, 3], "u1")], [port("y", None, "u1")]
    metadata = {"stride": stride} if stride else {}
    model = save(tmp_path / "m.onnx", [node("Identity", ["x"], ["y"])], *ports, None, metadata)
    photo = saved(Image.new("RGB", (70, 50)), tmp_path / "photo.png")
    got = outputs_of(tercel, tmp_path, model, photo, "--letterbox", *flags)["y"]
    frame = np.full((*size, 3), 114)
    top, left = (size[0] - want[0]) // 2, (size[1] - want[1]) // 2
    frame[top : top + want[0], left : left + want[1]] = 0
    np.testing.assert_array_equal(got, frame)


def test_a_pipeline_that_edit_saved_undoes_its_letterbox(tercel, tmp_path, black):
    outputs = {"output0": floats([[[*BOX, 0.9, 2]]])}
    model, pipeline = fixed_outputs(tmp_path, NCHW, outputs), tmp_path / "pipeline.onnx"
    tercel("edit", model, "--preset", "ultralytics", "--output", pipeline)
    assert only_box(tercel, pipeline, black) == [40, 20, 240, 180]
