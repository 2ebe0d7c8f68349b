"""Users' preset files: their keys for outputs and names, their mistakes, and their encodings."""

import re

import numpy as np
import pytest

from tests.cli.tiny_models import floats, node, port
from tests.conftest import ROOT
from tests.presets import models as m

CHOSEN = "boxes: boxes\nscores: scores\nclasses: labels\n"
RAW = "columns: [boxes, scores]\n"


def raw(**options):
    return m.model({"out": m.table(m.CORNERS, m.class_scores())}, **options)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (RAW, m.ABOVE_THRESHOLD),
        ("boxes: out[:4]\nscores: 0[4:]", m.ABOVE_THRESHOLD),
        ("boxes: absent or out[-7 :-3 ]\nscores: out[-3:]\nmasks: absent or none", [0, 1, 2, 3]),
        (RAW + "nms: true", m.AFTER_NMS),
        (RAW + "nms: true\niou_threshold: 0.85", m.ABOVE_THRESHOLD),
        (RAW + "nms: true\nclass_agnostic: true", [0, 3]),
        (RAW + "score_threshold: 0.1", [0, 1, 2, 3, 4]),
        (RAW + "max_detections: 2", [0, 1]),
        (RAW + "background: last", [2]),
        ("base: yolox\n" + RAW + "box_format: xyxy\nresize: stretch\nnms: no", m.ABOVE_THRESHOLD),
        (RAW + "max_detections: $most or 3", [0]),
        (RAW + "max_detections: $absent or 3", [0, 1, 2]),
        (RAW + "max_detections: $json.most", [0, 1]),
    ],
)
def test_choosing_detections(detect, text, rows):
    m.check(detect(raw(metadata={"most": 1, "json": '{"most":2}'}), text), rows, m.STRETCHED)


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("{metadata: {task: det*, head: none}}", True),
        ("{metadata: {task: det}}", False),
        ('{outputs: {out: [_, <6, ">6"], 1: false}, inputs: {0: float32}}', True),
        ("{outputs: {out: [_, _]}}", False),
        ("{operators: {Exp: 2, Log: false}}", True),
        ("{attributes: {Softmax.axis: 1, Transpose.perm: [0, 1, 3, 2]}}", True),
        ("{attributes: {Transpose.perm: [0, 1, 3]}}", False),
        ("{attributes: {Softmax.axis: 2}}", False),
        ("{attributes: {Exp.axis: 1}}", False),
        ("[operators: {Exp: 1}, inputs: {absent: true}]", False),
        ("[operators: {Exp: 1}, inputs: {images: true}]", True),
    ],
)
def test_variants(detect, when, holds):
    text = f"{RAW}variants:\n- when: {when}\n  max_detections: 1\n- max_detections: 2"
    nodes = [
        node("Softmax", ["x"], ["a"], axis=1),
        node("Transpose", ["x"], ["b"], perm=[0, 1, 3, 2]),
    ]
    found = detect(raw(metadata={"task": "detect"}, operators=["Exp", "Exp"], nodes=nodes), text)
    assert len(found) == (1 if holds else 2)


def test_flags_override_the_file(detect):
    text = RAW + "nms: true\niou_threshold: 0.1\nscore_threshold: 0.85\nmax_detections: 1"
    flags = "--iou-threshold", 0.9, "--score-threshold", 0.5, "--max-detections", 3
    m.check(detect(raw(), text, *flags), [0, 1, 2], m.STRETCHED)


def test_outputs_of_free_size_are_counted_from_the_end(detect):
    parts = m.CORNERS, m.logit(m.class_scores()), np.full(5, m.logit(0.8))
    model = m.model({"out": m.table(*parts)[0].T}, shapes={"out": ["columns", "rows"]})
    text = "columns: [boxes, scores, objectness]\ntransposed: true\nactivation: sigmoid\nclip: no"
    m.check(detect(model, text), m.ABOVE_THRESHOLD, m.STRETCHED, False, 0.8 * m.SCORES)


def test_outputs_that_declare_no_shape(detect):
    arrays = {"boxes": m.CORNERS, "scores": m.SCORES, "labels": m.CLASSES}
    model = m.model(arrays, shapes=dict.fromkeys(arrays))
    m.check(detect(model, CHOSEN + "unbatched: true"), m.ABOVE_THRESHOLD, m.STRETCHED)


def test_further_inputs(detect):
    """The model's one box is its size input and the sum of its mask, in pixels of a 64x32 input."""
    inputs = [port("ones", [1, 32, 64]), port("sizes", [1, 2]), port("picture", [1, 3, 32, 64])]
    nodes = [
        m.constant("shape", [1, 1, 4], np.int64),
        node("ReduceSum", ["ones"], ["sum"]),
        node("Flatten", ["sum"], ["flat"]),
        node("Concat", ["sizes", "flat", "flat"], ["row"], axis=1),
        node("Reshape", ["row", "shape"], ["boxes"]),
    ]
    model = m.model({"boxes": port("boxes", [1, 1, 4]), "s": floats([[1]])}, inputs, nodes=nodes)
    text = "input: picture\nsize_input: sizes\nsize_order: hw\nmask_input: ones\n"
    (found,) = detect(model, text + "boxes: 0\nscores: 1\nclip: false")
    np.testing.assert_allclose(found["box"], np.array([32, 64, 2048, 2048]) / 0.32, rtol=1e-5)


def test_the_models_own_preset_yields_to_a_flag(detect):
    model = m.chosen(metadata={"tercel_preset": CHOSEN + "resize: pad"})
    m.check(detect(model), m.ABOVE_THRESHOLD, m.PADDED)
    m.check(detect(model, CHOSEN), m.ABOVE_THRESHOLD, m.STRETCHED)


def test_a_copy_of_a_built_in_preset_is_a_preset_file(detect):
    model = m.model({"output0": m.table(m.CORNERS, m.SCORES, m.CLASSES)})
    text = (ROOT / "vision/presets/ultralytics.yaml").read_text()
    m.check(detect(model, text), m.ABOVE_THRESHOLD, m.LETTERBOXED)


def test_the_manual_has_every_key_and_preset():
    manual = (ROOT / "docs/presets.md").read_text()
    keys = re.findall(r'^KEY\(\w+, "(\w+)"', (ROOT / "vision/presets/keys.def").read_text(), re.M)
    presets = [file.stem for file in ROOT.glob("vision/presets/*.yaml")]
    first_cells = " ".join(re.findall(r"^\| ([^|]*)", manual, re.M))
    assert keys and presets
    assert [name for name in keys + presets if f"`{name}`" not in first_cells] == []


@pytest.mark.parametrize(
    ("keys", "own", "flags", "label"),
    [
        ("names: [a, b, c]", "['x', 'y', 'z']", ["--labels", "coco"], "car"),
        ("names: [a, b, c]", None, ["--labels", "coco91"], "bicycle"),
        ("names: [a, b, c]", "['x', 'y', 'z']", [], "c"),
        ("names: {2: two}", None, [], "two"),
        ("names: coco91", None, [], "bicycle"),
        ("names: beside.txt", None, [], "cow"),
        ("default_names: [a, b, c]", "['x', 'y', 'z']", [], "z"),
        ("default_names: [a, b, c]", "{0: oops", [], None),
        ("default_names: [a, b, c]\nclass_count: 3", None, [], "c"),
        ("default_names: [a, b, c]\nclass_count: 4", None, [], None),
    ],
)
def test_names(detect, tmp_path, keys, own, flags, label):
    (tmp_path / "beside.txt").write_text("ant\nbee\ncow\n")
    model = m.chosen(metadata={"names": own} if own else None)
    assert detect(model, CHOSEN + keys, *flags)[0]["label"] == label


def test_a_file_named_coco_comes_first_and_a_folder_does_not(detect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coco").mkdir()
    (tmp_path / "coco91").write_text("ant\nbee\ncow\n")
    assert detect(m.chosen(), CHOSEN, "--labels", "coco")[0]["label"] == "car"
    assert detect(m.chosen(), CHOSEN, "--labels", "coco91")[0]["label"] == "cow"


def test_a_model_cannot_have_a_file_read(detect, tmp_path):
    (tmp_path / "private.txt").write_text("ant\nbee\ncow\n")
    own = m.chosen(metadata={"tercel_preset": f"{CHOSEN}names: {tmp_path}/private.txt"})
    assert "a model's metadata cannot name a file" in detect.refusal(own)
    pointing = m.chosen(metadata={"list": tmp_path / "private.txt"})
    assert "'list' is not a list of names" in detect.refusal(pointing, CHOSEN + "names: $list")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "line 1: it is empty"),
        ("- yolox\n", "line 1: expected keys and values"),
        ("base:yolox\n", "line 1: expected keys and values"),
        ("\nbase: yolo", "line 2: base: expected one of detr, mmdeploy"),
        (RAW + "colour: bgr", "line 2: unknown key 'colour'; expected one of base"),
        (RAW + "nms: true\nnms: false", "line 3: 'nms' is given twice"),
        (RAW + "variants:\n\t- nms: true", "indent with spaces"),
        (RAW + "resize: crop", "line 2: resize: expected one of stretch, letterbox, pad, fit, got"),
        (RAW + "nms:", "line 2: nms: expected true or false, got nothing"),
        (RAW + "score_threshold: 25", "line 2: score_threshold: expected a number from 0 to 1"),
        (RAW + "score_threshold: 0,25", "got '0,25'"),
        (RAW + "max_detections: 0", "line 2: max_detections: expected a whole number"),
        (RAW + "mean: [1, 2]", "line 2: mean: expected a level of 0 to 255, or a list of three"),
        (RAW + "mean: [0.485, 0.456, 0.406]", "they run to 255 here; write 123.675"),
        (RAW + "std: 0", "line 2: std: it cannot be 0"),
        (RAW + "size: 640x", "line 2: size: expected a side"),
        (RAW + "size: $imgsz", "line 2: size: the model has no metadata 'imgsz'"),
        (RAW + "names: absent.txt", "line 2: names: cannot read"),
        (RAW + "names: {a: b}", "line 2: expected a name, or a class number and a name"),
        ("columns: [boxes, score]\n", "line 1: columns: expected some of boxes, objectness"),
        ("columns: [boxes, boxes]\n", "line 1: columns: 'boxes' is listed twice"),
        (RAW + "variants: [{when: {output: {}}}]", "line 2: expected metadata, inputs"),
        (RAW + "variants: [{when: {outputs: {9: true}}, nms: 7}]", "line 2: nms: expected true"),
        (RAW + "variants: [{when: {attributes: {strides: 2}}}]", "such as Conv.strides"),
        (RAW + "variants: [{when: {attributes: {Conv.pads: [a]}}}]", "its whole numbers"),
        (RAW + "variants: [{nms: true}, {nms: false}]", "only the last variant may lack 'when'"),
        # Contradictions
        (RAW + "scores: out", "line 2: scores: 'columns' has this already"),
        (RAW + "padding: 114", "line 2: padding: it needs a 'resize' other than stretch"),
        (RAW + "iou_threshold: 0.5", "line 2: iou_threshold: it needs 'nms: true'"),
        ("columns: [boxes, scores, classes]\nnms: true", "line 2: nms: it needs a score for each"),
        ("columns: [boxes, scores, angle]\n", "line 1: columns: angle needs 'box_format: cxcywh'"),
        ("columns: [boxes, scores, mask_terms]\n", "mask_terms needs 'masks'"),
        # Misfits
        ("resize: pad\n", "boxes: it does not say which output has them"),
        ("boxes: out[0:4]\nscores: conf", "line 2: scores: there is no output 'conf'"),
        ("boxes: out\nscores: out[4:]", "line 1: boxes: it takes 7 of the columns of 'out', and"),
        ("boxes: out[0:4]\nscores: out[4:9]", "line 2: scores: 'out' has only 7 columns"),
        ("boxes: out[0:4]\nscores: out[5:5]", "line 2: scores: that is no column"),
        ("boxes: out[0-4]\nscores: out[4:]", "line 1: boxes: expected columns such as"),
        ("columns: [boxes, scores, classes]\n", "line 1: columns: they take 6, and 'out' has 7"),
        (RAW + "class_count: 80", "line 2: class_count: the scores are of 3 classes"),
        (RAW + "count: out", "line 2: count: 'out' is not one number for each frame"),
        (RAW + "masks: out", "line 2: masks: 'out' is not [batch,rows,height,width]"),
        (RAW + "keypoints: out[4:]", "line 2: keypoints: they need a 'keypoint_shape'"),
        (RAW + "box_format: cxcywh\ngrid_strides: [8]", "have 64 cells, and there are 5 boxes"),
        (RAW + "layout: nhwc", "line 2: layout: the input 'images' has another"),
        (RAW + "size_input: images", "no input is left for the picture"),
    ],
)
def test_a_mistake_is_refused(detect, text, message):
    said = detect.refusal(raw(), text)
    assert "mine.yaml" in said
    assert message in said


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        (raw(inputs=[port("a", [1, 3, 8, 8]), port("b", [1])]), RAW, "nothing for the input 'b'"),
        (raw(inputs=[port("a", [1, 4, 8, 8])]), RAW, "no axis of the input 'a' has 1 or 3"),
        (raw(inputs=[port("a", [1, 3, 8, 8], np.int32)]), RAW, "neither floats nor uint8"),
        (raw(inputs=[port("a", [1, 3, 8, 8], np.uint8)]), RAW + "std: 255", "cannot be normalized"),
        (raw(inputs=[port("a", [1, 1, 8, 8])]), RAW + "mean: [1, 2, 3]", "needs a single level"),
        (m.chosen(), "boxes: boxes\nscores: labels", "line 2: scores: 'labels' holds int64"),
        (m.with_plugin(), "base: yolox\niou_threshold: 0.3", "line 2: iou_threshold: the model"),
        (raw(), "yolo", "unknown preset 'yolo'; expected a preset file, or one of detr"),
        (raw(), "absent.yaml", "cannot read absent.yaml: No such file"),
        (raw(), b"\x08\x07\x00\x81", "it is not a text file; save the preset as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_misfit_is_refused(detect, model, text, message):
    assert message in detect.refusal(model, text)


CLEAN = CHOSEN + "resize: letterbox\nclip: true\nnames: [ant, bee, café]\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", " \t\r\n\r\n").encode(),
        ("---\n# Mine\n" + CLEAN.replace("letterbox", "'Letterbox' # as trained")).encode(),
        CLEAN.replace("true", "TRUE").replace("\n", "\r").rstrip().encode(),
        '{"boxes": 0, "scores": 1, "classes": 2, "resize": "letterbox", "names": {"2": "café"}}\n',
    ],
    ids=["bom", "utf-16", "windows-1252", "blanks", "comments", "cr", "json"],
)
def test_files_as_people_save_them(detect, saved):
    found = detect(m.chosen(), saved)
    m.check(found, m.ABOVE_THRESHOLD, m.LETTERBOXED)
    assert found[0]["label"] == "café"
