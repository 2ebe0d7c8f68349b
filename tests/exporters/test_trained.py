"""The mAP of trained models: `tercel eval` against their makers' pipelines and pycocotools.

It needs TERCEL_TEST_DATA. Run pytest with -rP to see the figures.
"""

import subprocess
import sys

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

HALF_A_POINT = 0.005
MOST_MOVED_BY_FAST = 0.003
MOST_LOST_TO_INT8 = 0.015


def makers_map(pipeline, model, coco, output, root):
    line = [sys.executable, "-m", "tests.exporters.makers.trained", pipeline, model, coco, output]
    subprocess.run(line, cwd=root, check=True)
    truth = COCO(coco / "val.json")
    scoring = COCOeval(truth, truth.loadRes(str(output)), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


@pytest.fixture
def model(test_data, exported, name):
    folder = (
        exported("export_hub", name) if name.startswith("hub-") else test_data / "models" / name
    )
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("pipeline", "name"),
    [
        ("yolox-evaluator", "yolox-nano"),
        ("yolox-demo", "yolox-nano"),
        ("deim", "deimv2-atto"),
        ("detr", "hub-detr-resnet-50"),
    ],
)
def test_map(tercel, test_data, model, pytestconfig, tmp_path, pipeline):
    coco = test_data / "coco"
    theirs = makers_map(pipeline, model, coco, tmp_path / "found.json", pytestconfig.rootpath)
    where = "--annotations", coco / "val.json", "--images", coco / "val"
    ours, fast = (
        tercel.json("eval", model, *where, "--device", "cpu", "--precision", precision)["map"]
        for precision in ("fp32", "fast")
    )
    print(f"{pipeline}: mAP {theirs:.2%} by its maker, {ours:.2%} by Tercel and {fast:.2%} in fast")
    assert ours == pytest.approx(theirs, abs=HALF_A_POINT)
    assert fast == pytest.approx(ours, abs=MOST_MOVED_BY_FAST)


@pytest.mark.parametrize(
    ("pipeline", "name"),
    [("yolox-evaluator", "yolox-nano"), ("deim", "deimv2-atto"), ("detr", "hub-detr-resnet-50")],
)
def test_map_in_int8(tercel, test_data, model, pytestconfig, tmp_path, pipeline):
    """The makers' pipelines run the file in ONNX Runtime, with its default settings."""
    coco, int8 = test_data / "coco", tmp_path / "int8.onnx"
    where = "--annotations", coco / "val.json", "--images", coco / "val", "--device", "cpu"
    flags = "--calibration", coco / "calibration", "--output", int8, "--device", "cpu"
    report = tercel.json("quantize", model, *flags)
    before, ours = (tercel.json("eval", file, *where)["map"] for file in (model, int8))
    theirs = makers_map(pipeline, int8, coco, tmp_path / "found.json", pytestconfig.rootpath)
    print(
        f"{pipeline}: mAP {before:.2%} in float, {ours:.2%} in int8, {theirs:.2%} in ONNX Runtime"
    )
    print({key: report[key] for key in ("change", "method", "int8_share", "float_ms", "int8_ms")})
    assert report["int8_share"] >= 0.5
    assert before - ours <= MOST_LOST_TO_INT8
    assert theirs == pytest.approx(ours, abs=HALF_A_POINT)
