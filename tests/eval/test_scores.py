"""The figures of `eval`, with pycocotools as the oracle, and its comparison of two sides."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.cli.tiny_models import node
from tests.eval.scenes import assert_equals_pycocotools, data_set, dictated_model, flags_for

CATEGORIES = {2: "ant", 5: "bee", 7: "cat", 11: "never there", 12: "never found", 20: "crowd"}
NAMES, IDS = list(CATEGORIES.values()), list(CATEGORIES)


def random_box(rng):
    """On a grid, so that overlaps tie, and land on the thresholds and the borders of sizes."""
    return np.r_[rng.integers(0, 8, 2) * 8, rng.choice([8, 16, 20, 32, 40, 80, 96, 120], 2)]


def random_picture(rng, false_alarms):
    objects = [(rng.choice([2, 5, 7, 12, 20]), random_box(rng)) for _ in range(rng.integers(14))]
    near = [
        (IDS.index(category), box + rng.integers(-1, 2, 4) * rng.choice([0, 2, 4]))
        for category, box in objects
        for _ in range(0 if category == 12 else rng.integers(4))
    ]
    wrong = [(rng.choice([0, 0, 0, 1, 3, 5]), random_box(rng)) for _ in range(false_alarms)]
    rows = [
        [x, y, x + width, y + height, rng.integers(1, 16) / 16, kind]
        for kind, (x, y, width, height) in near + wrong
    ]
    return [(int(c), box.tolist()) for c, box in objects], rng.permutation(rows).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_random_detections(tercel, tmp_path, seed):
    rng = np.random.default_rng(seed)
    pictures = [random_picture(rng, count) for count in [260, 0, 0, *rng.integers(0, 20, 12)]]
    objects, detections = zip(*pictures, strict=True)
    ids = rng.permutation(200)[: len(pictures)].tolist()
    ids = [f"shot {k}" for k in ids] if seed % 2 else ids
    document = data_set(tmp_path, objects, CATEGORIES, ids)
    for entry in document["annotations"]:
        entry["iscrowd"] = int(entry["category_id"] == 20 or rng.random() < 0.15)
        entry["area"] *= rng.choice([1, 1, 0.4])
    model, saved = dictated_model(tmp_path, detections, NAMES), tmp_path / "found.json"
    flags = *flags_for(tmp_path, document), "--max-detections", 400, "--coco", saved
    report = tercel.json("eval", model, *flags)

    dictated = [
        {"image_id": image, "category_id": IDS[int(kind)], "score": score}
        | {"bbox": [left, top, right - left, bottom - top]}
        for image, rows in zip(ids, detections, strict=True)
        for left, top, right, bottom, score, kind in rows
    ]
    assert 0.01 < report["map"] < 0.9
    assert_equals_pycocotools(report, tmp_path / "labels.json", dictated)
    assert_equals_pycocotools(report, tmp_path / "labels.json", saved)


@pytest.mark.parametrize(("name", "least"), [("yolox-nano", 0.25), ("deimv2-atto", 0.23)])
def test_trained_models(tercel, tmp_path, test_data, name, least):
    coco, saved = test_data / "coco", tmp_path / "found.json"
    flags = "--annotations", coco / "val.json", "--images", coco / "val", "--coco", saved
    preset = ["--preset", "yolox"] if "yolox" in name else []
    model = test_data / "models" / name / "model.onnx"
    report = tercel.json("eval", model, *flags, *preset)
    assert report["map"] > least
    assert report["precision"] == "fast"
    strict = tercel.json("eval", model, *flags[:4], *preset, "--precision", "fp32")
    assert report["map"] == pytest.approx(strict["map"], abs=0.003)
    assert_equals_pycocotools(report, coco / "val.json", saved)


@pytest.fixture
def line(tmp_path):
    """The ant is found at an overlap of 0.625, and the bee exactly, but with a score of 0.002."""
    objects = [[(1, [0, 0, 80, 50])], [(2, [10, 10, 20, 20])]]
    detections = [[[0, 0, 50, 50, 0.9, 0]], [[10, 10, 30, 30, 0.002, 1]]]
    document = data_set(tmp_path, objects, {1: "ant", 2: "bee", 3: "cat"})
    model = dictated_model(tmp_path, detections, ["ant", "bee", "cat"])
    return ["eval", model, *flags_for(tmp_path, document)]


def test_tables(tercel, line):
    lines = tercel(*line, "--device", "cpu").stdout.splitlines()
    assert lines[0].endswith("on 2 pictures with 2 objects")
    assert lines[2] == "Classes are matched by their names"
    assert lines[5:] == [
        "  id  class  objects     mAP   mAP50   mAP75   small  medium  large  recall",
        "   1  ant          1   30.00  100.00    0.00       -   30.00      -   30.00",
        "   2  bee          1  100.00  100.00  100.00  100.00       -      -  100.00",
        "",
        "  all classes  points",
        "  mAP           65.00",
        "  mAP50        100.00",
        "  mAP75         50.00",
        "  small        100.00",
        "  medium        30.00",
        "  large             -",
        "  recall        65.00",
    ]


def test_the_threshold_can_be_raised(tercel, line):
    assert tercel.json(*line, "--score-threshold", "0.25")["map"] == pytest.approx(0.15)


@pytest.mark.parametrize("damage", ["missing", "cut short", "a folder"])
def test_a_bad_picture_has_no_detections(tercel, tmp_path, line, damage):
    path = tmp_path / "images" / "0.png"
    content = path.read_bytes()
    path.unlink()
    if damage == "cut short":
        path.write_bytes(content[:60])
    elif damage == "a folder":
        path.mkdir()
    done = tercel(*line, "--json", "--coco", tmp_path / "found.json", status=2)
    report = json.loads(done.stdout)
    assert str(path) in done.stderr
    assert [error["file"] for error in report["errors"]] == [str(path)]
    assert (report["map"], report["objects"]) == (0.5, 2)
    assert [row["image_id"] for row in json.loads((tmp_path / "found.json").read_text())] == [2]


def test_no_pictures_give_no_figures(tercel, tmp_path, line):
    (saved := tmp_path / "found.json").write_text("old")
    done = tercel(*line, "--images", tmp_path, "--coco", saved, status=2)
    assert "none of the pictures" in done.stderr
    assert (done.stdout, saved.read_text()) == ("", "old")


@pytest.mark.parametrize("name", ["labels.json", "model.onnx", "images/1.png"])
def test_what_is_read_is_not_written_over(tercel, tmp_path, line, name):
    before = (tmp_path / name).read_bytes()
    assert "will not write over" in tercel(*line, "--coco", tmp_path / name, status=2).stderr
    assert (tmp_path / name).read_bytes() == before


def test_two_devices(tercel, line):
    flags = "--devices", "ref,cpu", "--max-drop", "0"
    report = tercel.json(*line, *flags)
    assert (report["reference"]["device"], report["device"]) == ("ref", "cpu")
    assert (report["reference"]["map"], report["map"], report["difference"]["map"]) == (
        0.65,
        0.65,
        0,
    )
    assert report["classes"][0]["reference"]["map"] == 0.3
    rows = [row.split() for row in tercel(*line, *flags).stdout.splitlines()]
    assert ["1", "ant", "1", "30.00", "30.00", "+0.00"] in rows
    assert ["mAP", "65.00", "65.00", "+0.00"] in rows


def make_scores_need_float64(path):
    """Multiplies them by a sum that is 1 with the wide accumulators of `ref`, and 0 in float32."""
    model = onnx.load(path)
    terms = np.repeat([2.0**30, 2.0**-8, -(2.0**30)], 256).astype(np.float32)
    weights = {"terms": terms[:, None], "shape": np.array([1, terms.size]), "one": np.float32(1)}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    next(n for n in model.graph.node if n.output == ["scores"]).output[0] = "exact"
    model.graph.node.extend(
        [
            node("Clip", ["level", "one", "one"], ["unit"]),
            node("Expand", ["unit", "shape"], ["ones"]),
            node("MatMul", ["ones", "terms"], ["sum"]),
            node("Mul", ["exact", "sum"], ["scores"]),
        ]
    )
    onnx.save(model, path)


def test_a_drop_past_the_limit_fails(tercel, line):
    make_scores_need_float64(line[1])
    line += ["--precision", "fp32"]
    done = tercel(*line, "--devices", "ref,cpu", "--max-drop", "64", "--json", status=1)
    report = json.loads(done.stdout)
    assert "drops by 65 points" in done.stderr
    assert (report["map"], report["difference"]["map"]) == (0, -0.65)
    assert [entry["difference"]["map"] for entry in report["classes"]] == [-0.3, -1, None]
    tercel(*line, "--devices", "ref,cpu", "--max-drop", "66")
    assert "+65.00" in tercel(*line, "--devices", "cpu,ref", "--max-drop", "0").stdout


def test_a_simulated_gpu_says_so(simulated_gpu, line):
    line += ["--precisions", "fp32,fp16"]
    text = simulated_gpu(*line).stdout
    assert "Reference: simulated cuda" in text
    assert "Tested: simulated cuda" in text
    report = simulated_gpu.json(*line)
    assert report["simulated"]
    assert (report["reference"]["precision"], report["precision"]) == ("fp32", "fp16")
    assert report["reference"]["map"] == 0.65


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-drop 1", "needs two sides"),
        ("--devices cpu", "expected two"),
        ("--devices ref,cpu --device cpu", "--devices replaces --device"),
        ("--match-by luck", "name|order|id"),
    ],
)
def test_bad_usage(tercel, line, flags, message):
    assert message in tercel(*line, *flags.split(), status=2).stderr
