"""A model whose detections the test dictates, the pictures that call them up, and pycocotools."""

import json

import numpy as np
from onnx import TensorProto
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.cli.tiny_models import node, port, save

SIDE = 256
FIGURES = ["map", "map50", "map75", "map_small", "map_medium", "map_large"]
FIGURES += ["recall1", "recall10", "recall", "recall_small", "recall_medium", "recall_large"]
PRESET = "resize: stretch\nboxes: boxes\nscores: scores\nclasses: labels\nclip: false\n"


def dictated_model(folder, detections, names=None, preset=""):
    """Grey level k gives `detections[k]`, which are rows of corners, a score and a class."""
    table = np.zeros((len(detections), max(map(len, detections)) + 1, 6), np.float32)
    for rows, given in zip(table, detections, strict=True):
        rows[: len(given)] = np.reshape(given, (-1, 6))
    weights = {
        "all boxes": table[..., :4],
        "all scores": table[..., 4],
        "all labels": table[..., 5].astype(np.int64),
    }
    nodes = [
        node("ReduceMax", ["image"], ["level"], axes=[1, 2, 3], keepdims=0),
        node("Cast", ["level"], ["index"], to=TensorProto.INT64),
        *(node("Gather", [name, "index"], [name.removeprefix("all ")]) for name in weights),
    ]
    outputs = [port(k.removeprefix("all "), [1, *v.shape[1:]], v.dtype) for k, v in weights.items()]
    metadata = {"tercel_preset": PRESET + preset, **({"names": json.dumps(names)} if names else {})}
    inputs = [port("image", [1, 3, SIDE, SIDE])]
    return save(folder / "model.onnx", nodes, inputs, outputs, weights, metadata)


def grey_picture(path, level, size=(SIDE, SIDE), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, level).save(path, **options)
    return path


def data_set(folder, objects, categories, ids=None):
    """COCO's form of `objects[k]`, which are in picture k: each a category's id and a bbox."""
    ids = ids or range(1, len(objects) + 1)
    for k in range(len(objects)):
        grey_picture(folder / "images" / f"{k}.png", k)
    rows = [(image, *row) for image, rows in zip(ids, objects, strict=True) for row in rows]
    return {
        "images": [
            {"id": image, "file_name": f"{k}.png", "width": SIDE, "height": SIDE}
            for k, image in enumerate(ids)
        ],
        "annotations": [
            {"id": k, "image_id": image, "category_id": category, "bbox": list(box)}
            | {"area": box[2] * box[3], "iscrowd": 0}
            for k, (image, category, box) in enumerate(rows, 1)
        ],
        "categories": [{"id": key, "name": name} for key, name in categories.items()],
    }


def flags_for(folder, document):
    (folder / "labels.json").write_text(json.dumps(document))
    return ["--annotations", folder / "labels.json", "--images", folder / "images"]


def assert_equals_pycocotools(report, annotations, detections):
    """`detections` is a file or a list. The report has nine digits."""
    truth = COCO(str(annotations))
    truth.dataset.setdefault("info", {})
    found = truth.loadRes(detections if isinstance(detections, list) else str(detections))
    oracle = COCOeval(truth, found, "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()

    def assert_same(got, want):
        np.testing.assert_allclose([-1 if x is None else x for x in got], want, rtol=0, atol=1e-8)

    assert_same([report[key] for key in FIGURES], oracle.stats)
    assert [entry["id"] for entry in report["classes"]] == oracle.params.catIds
    precision = oracle.eval["precision"][..., -1]
    for size, key in enumerate(["map", "map_small", "map_medium", "map_large"]):
        want = precision[..., size].mean(axis=(0, 1))
        assert_same([entry[key] for entry in report["classes"]], want)
