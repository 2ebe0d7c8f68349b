"""Runs a trained model through its maker's pipeline, and writes detections in COCO's format.

python -m tests.exporters.makers.trained PIPELINE MODEL.onnx COCO_FOLDER OUTPUT.json
"""

import json
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from tests.exporters.makers.common import runner
from tests.python.pipelines import deim

THRESHOLD = 0.001


def yolox(iou, model):
    from tests.exporters.makers.yolox import predict

    return partial(predict, runner(model), 416, threshold=THRESHOLD, iou=iou)


def detr(model):
    from tests.exporters.makers.transformers import predict, transformers

    return partial(
        predict, transformers.DetrImageProcessorPil(), runner(model), threshold=THRESHOLD
    )


PIPELINES = {
    "yolox-evaluator": partial(yolox, 0.65),
    "yolox-demo": partial(yolox, 0.45),
    "deim": lambda model: partial(deim, onnxruntime.InferenceSession(model), threshold=THRESHOLD),
    "detr": detr,
}


def main(name, model, folder, output):
    """DETR's classes are COCO's ids, and the others' count the categories in the order of those."""
    truth = json.loads(Path(folder, "val.json").read_text())
    ids = range(92) if name == "detr" else sorted(kind["id"] for kind in truth["categories"])
    predict, rows = PIPELINES[name](model), []
    for image in truth["images"]:
        photo = cv2.imread(str(Path(folder, "val", image["file_name"])), cv2.IMREAD_COLOR_RGB)
        found = {key: np.asarray(array).tolist() for key, array in predict(photo).items()}
        for (x1, y1, x2, y2), score, number in zip(
            found["boxes"], found["scores"], found["classes"], strict=True
        ):
            row = {"image_id": image["id"], "category_id": ids[int(number)], "score": score}
            rows.append(row | {"bbox": [x1, y1, x2 - x1, y2 - y1]})
    Path(output).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
