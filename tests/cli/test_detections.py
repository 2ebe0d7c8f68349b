"""Detections in the photo's own pixels, their labels, and the drawing."""

import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.cli.tiny_models import DEMO, echo, fixed_outputs, floats, port, saved

NCHW, NHWC = [1, 3, 100, 100], [1, 100, 100, 3]
# In the model's 100x100 input, and in the 400x200 photo that was stretched to it.
BOX, BOX_IN_PHOTO = [10, 30, 60, 70], [40, 60, 240, 140]
Y_FIRST_FRACTIONS = [0.3, 0.1, 0.7, 0.6]
SCORES, CLASSES = floats([0.9]), np.array([2])
TORCHVISION = {"boxes": floats([BOX]), "labels": CLASSES, "scores": SCORES}
TENSORFLOW = {
    "raw_detection_boxes": floats([[[0, 0, 1, 1]] * 2]),
    "detection_anchor_indices": floats([[7, 8]]),
    "detection_boxes": floats([[Y_FIRST_FRACTIONS, [0, 0, 1, 1]]]),
    "detection_classes": floats([[2, 1]]),
    "detection_scores": floats([[0.9, 0.8]]),
    "num_detections": floats([1]),
}


@pytest.fixture
def black(tmp_path):
    return saved(Image.new("RGB", (400, 200)), tmp_path / "black.png")


def detections(tercel, *arguments):
    (run,) = tercel.json("run", *arguments)["runs"]
    (image,) = run["images"]
    return image["detections"]


@pytest.mark.parametrize(
    ("shape", "outputs", "flags", "want"),
    [
        (NCHW, TORCHVISION, "", BOX_IN_PHOTO),
        (NCHW[1:], {"3070": floats([BOX]), "3071": CLASSES, "3072": SCORES}, "", BOX_IN_PHOTO),
        (NCHW, {**TORCHVISION, "boxes": floats([BOX]) / 100}, "", BOX_IN_PHOTO),
        (NCHW, {"output0": floats([[[*BOX, 0.9, 2], [0] * 6]])}, "", BOX_IN_PHOTO),
        (NHWC, TENSORFLOW, "", BOX_IN_PHOTO),
        (NCHW, TENSORFLOW, "", BOX_IN_PHOTO),
        (NHWC, TORCHVISION, "--box-order xyxy", BOX_IN_PHOTO),
        (NCHW, TORCHVISION, "--box-order yxyx", [120, 20, 280, 120]),
        (NCHW, TORCHVISION, "--box-units photo", BOX),
        (NCHW, TORCHVISION, "--letterbox", [40, 20, 240, 180]),
        (NCHW, TORCHVISION, "--crop", [120, 60, 220, 140]),
        (NCHW, {**TORCHVISION, "boxes": floats([[-9, 30, 109, 70]])}, "", [0, 60, 400, 140]),
    ],
)
def test_box_conventions(tercel, tmp_path, black, shape, outputs, flags, want):
    (found,) = detections(tercel, fixed_outputs(tmp_path, shape, outputs), black, *flags.split())
    assert (found["class"], found["score"]) == (2, pytest.approx(0.9))
    assert found["box"] == pytest.approx(want, abs=1e-3)


def test_a_model_that_is_told_the_size_of_the_photo(tercel, tmp_path, black):
    model = fixed_outputs(tmp_path, NCHW, TORCHVISION, more_inputs=[port("size", ["n", 2], "i8")])
    assert detections(tercel, model, black, "--input", "size=400,200")[0]["box"] == BOX
    assert detections(tercel, model, black, "--input", "size=100,100")[0]["box"] == BOX_IN_PHOTO


def test_table_is_sorted_and_counts_what_it_hides(tercel, tmp_path, black):
    outputs = {
        "boxes": floats([BOX] * 3),
        "labels": np.arange(3),
        "scores": floats([0.5, 0.1, 0.75]),
    }
    model = fixed_outputs(tmp_path, NCHW, outputs, {"names": '["ant", "bee", "cat"]'})
    assert tercel("run", model, black).stdout.splitlines() == [
        f"{black} (400x200): 2 detections, and 1 under --min-score 0.25",
        "  class  label  score    x1    y1     x2     y2",
        "      2  cat    0.750  40.0  60.0  240.0  140.0",
        "      0  ant    0.500  40.0  60.0  240.0  140.0",
    ]
    assert len(detections(tercel, model, black, "--min-score", "0.1")) == 3


def test_no_detections_still_give_a_picture(tercel, tmp_path, black):
    model = fixed_outputs(tmp_path, NCHW, {name: array[:0] for name, array in TORCHVISION.items()})
    assert "0 detections" in tercel("run", model, black, "--draw", tmp_path / "out.png").stdout
    assert not np.asarray(Image.open(tmp_path / "out.png")).any()


@pytest.mark.parametrize(
    "content",
    [
        "ant\nbee\ncafé au lait".encode(),
        "ant\r\nbee\r\ncafé au lait\r\n".encode("utf-8-sig"),
        "\n ant\n\n \t\nbee\u00a0\n\ncafé au lait \n\n".encode(),
        "ant\rbee\rcafé au lait\r".encode("cp1252"),
        "ant\r\nbee\r\ncafé au lait\r\n".encode("utf-16"),
        "0 ant\n\n2: café au lait\n".encode(),
        json.dumps(["ant", "bee", "café au lait"]).encode(),
        json.dumps({2: "café au lait", 0: "ant"}, indent=1).encode(),
    ],
)
def test_label_files(tercel, tmp_path, black, content):
    model = fixed_outputs(tmp_path, NCHW, TORCHVISION, {"names": '["a", "b", "c"]'})
    (tmp_path / "labels").write_bytes(content)
    (found,) = detections(tercel, model, black, "--labels", tmp_path / "labels")
    assert found["label"] == "café au lait"


@pytest.mark.parametrize(
    "text",
    ['```json\n["a"]\n```', '// exported\n["a"]', "# classes\na\nb"],
)
def test_a_heading_is_not_taken_for_a_class(tercel, tmp_path, black, text):
    model = fixed_outputs(tmp_path, NCHW, TORCHVISION)
    (tmp_path / "labels").write_text(text)
    done = tercel("run", model, black, "--labels", tmp_path / "labels", status=2)
    assert "does not look like a class name" in done.stderr


def test_labels_that_start_with_numbers_or_are_no_text(tercel, tmp_path, black):
    model, labels = fixed_outputs(tmp_path, NCHW, TORCHVISION), tmp_path / "labels"
    labels.write_text("20 km/h\n30 km/h\n50 km/h\n")
    assert detections(tercel, model, black, "--labels", labels)[0]["label"] == "50 km/h"
    labels.write_text("\n")
    assert "no class names" in tercel("run", model, black, "--labels", labels, status=2).stderr
    assert "not a text file" in tercel("run", model, black, "--labels", black, status=2).stderr


@pytest.mark.parametrize(
    ("names", "want"),
    [
        (repr({0: "a, b", 1: "it's", 2: "\"x\" 'y'"}), "\"x\" 'y'"),
        (repr(["a", "b", "c"]), "c"),
        ('["only"]', None),
        ("{0: 'a', 2: 'cut", None),
    ],
)
def test_names_in_metadata(tercel, tmp_path, black, names, want):
    model = fixed_outputs(tmp_path, NCHW, TORCHVISION, {"names": names})
    assert detections(tercel, model, black)[0]["label"] == want


def drawn(tercel, model, picture):
    """Which pixels of the black photo were painted, and the drawing."""
    path = picture.with_name("drawn.png")
    tercel("run", model, picture, "--draw", path)
    pixels = np.asarray(Image.open(path))
    return pixels.any(axis=2), pixels


def test_box_and_label_are_drawn(tercel, tmp_path, black):
    painted, pixels = drawn(tercel, fixed_outputs(tmp_path, NCHW, TORCHVISION), black)
    outline = np.zeros((200, 400), bool)
    outline[60:140, 40:240] = True
    outline[62:138, 42:238] = False
    np.testing.assert_array_equal(painted[60:], outline[60:])
    assert len(np.unique(pixels[46:60, 40:100].reshape(-1, 3), axis=0)) > 10  # smooth letters


@pytest.mark.parametrize("style", ["tensorflow", "torchvision"])
def test_masks_are_drawn(tercel, tmp_path, black, style):
    """Both masks cover the top left quarter of the box."""
    if style == "tensorflow":
        masks = np.zeros((1, 2, 20, 20), np.float32)
        masks[0, 0, :10, :10] = 1
        model = fixed_outputs(tmp_path, NHWC, {**TENSORFLOW, "detection_masks": masks})
    else:
        masks = np.zeros((1, 1, 100, 100), np.float32)
        masks[0, 0, 30:50, 10:35] = 1
        model = fixed_outputs(tmp_path, NCHW, {**TORCHVISION, "masks": masks})
    inside = drawn(tercel, model, black)[0][62:138, 42:238]
    assert inside[:35, :95].all()
    assert not inside[38:].any()
    assert not inside[:, 98:].any()


def test_drawing_needs_boxes(tercel, tmp_path, black):
    done = tercel("run", echo(tmp_path, NCHW), black, "--draw", tmp_path / "out.png", status=2)
    assert "nothing to draw" in done.stderr
    assert not (tmp_path / "out.png").exists()


def assert_scene_found(found):
    """`found` holds a class and a box for each object in the demo's picture."""
    objects = json.loads((DEMO / "scene.json").read_text())["objects"]
    assert len(found) == len(objects)
    for wanted in objects:
        assert any(
            kind == wanted["class"] and box == pytest.approx(wanted["box"], abs=8)
            for kind, box in found
        ), wanted


def test_demo(device, tmp_path):
    line = [DEMO / "detector.onnx", DEMO / "scene.png", "--draw", tmp_path / "out.jpg"]
    found = detections(device, *line)
    assert_scene_found([(row["class"], row["box"]) for row in found])
    assert "star" in {row["label"] for row in found}
    with Image.open(tmp_path / "out.jpg") as drawing:
        assert (drawing.format, drawing.size) == ("JPEG", (960, 720))


def test_a_batch_gives_a_table_and_a_picture_for_each_photo(tercel, tmp_path, black):
    line = [DEMO / "detector.onnx", black, DEMO / "scene.png", "--draw", tmp_path / "out.png"]
    (run,) = tercel.json("run", *line)["runs"]
    assert run["images"][0]["detections"] == []
    assert_scene_found([(row["class"], row["box"]) for row in run["images"][1]["detections"]])
    assert [Image.open(tmp_path / f"out-{k}.png").size for k in (0, 1)] == [(400, 200), (960, 720)]


def test_thresholds_reach_the_model(tercel):
    line = [DEMO / "detector.onnx", DEMO / "scene.png", "--min-score", "0"]
    usual = len(detections(tercel, *line))
    # The proposals' NMS is left alone, and has already dropped every box that overlaps.
    assert len(detections(tercel, *line, "--iou-threshold", "0.99")) == usual
    assert len(detections(tercel, *line, "--score-threshold", "0.00001")) > usual
    assert len(detections(tercel, *line, "--nms-max-candidates", "1")) == 1


def test_c_example(tercel):
    example = tercel.command[0].parent / "examples" / "detect"
    text = subprocess.check_output([example, DEMO / "detector.onnx", DEMO / "scene.png"], text=True)
    rows = [line.replace(",", "").split() for line in text.splitlines()]
    assert_scene_found([(int(row[1]), [float(word) for word in row[5:]]) for row in rows])


def test_yolox_finds_the_astronaut(tercel, tmp_path, test_data):
    model = test_data / "models" / "yolox-nano-end2end" / "model.onnx"
    picture = test_data / "photos" / "astronaut.png"
    best = detections(tercel, model, picture, "--bgr", "--draw", tmp_path / "out.png")[0]
    assert best["class"] == 0
    assert best["score"] > 0.9
    assert best["box"] == pytest.approx(np.array([9, 16, 299, 412]) * 512 / 416, abs=3)
    assert Image.open(tmp_path / "out.png").size == (512, 512)
