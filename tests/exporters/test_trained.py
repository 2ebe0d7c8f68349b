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


def makers_map(pipeline, model, coco, output, root):
    line = [sys.executable, "-m", "tests.exporters.makers.trained", pipeline, model, coco, output]
    subprocess.run(line, cwd=root, check=True)
    truth = COCO(coco / "val.json")
    scoring = COCOeval(truth, truth.loadRes(str(output)), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[0]


@pytest.mark.parametrize(
    ("pipeline", "name"),
    [
        ("yolox-evaluator", "yolox-nano"),
        ("yolox-demo", "yolox-nano"),
        ("deim", "deimv2-atto"),
        ("detr", "hub-detr-resnet-50"),
    ],
)
def test_map(tercel, test_data, exported, pytestconfig, tmp_path, pipeline, name):
    folder = exported("export_hub", name) if pipeline == "detr" else test_data / "models" / name
    model, coco = folder / "model.onnx", test_data / "coco"
    theirs = makers_map(pipeline, model, coco, tmp_path / "found.json", pytestconfig.rootpath)
    where = "--annotations", coco / "val.json", "--images", coco / "val"
    ours, fast = (
        tercel.json("eval", model, *where, "--device", "cpu", "--precision", precision)["map"]
        for precision in ("fp32", "fast")
    )
    print(f"{pipeline}: mAP {theirs:.2%} by its maker, {ours:.2%} by Tercel and {fast:.2%} in fast")
    assert ours == pytest.approx(theirs, abs=HALF_A_POINT)
    assert fast == pytest.approx(ours, abs=MOST_MOVED_BY_FAST)
