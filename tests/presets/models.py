"""Models whose outputs are constants, and the detections that those stand for."""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from tests.cli.tiny_models import floats, node, port

PHOTO = (200, 100)  # width and height
SIDE = 64

# Five candidates in a model's pixels. The second overlaps the first by 0.82, the third overlaps it
# as much but is of another class, the fourth reaches past the right edge, and the last is faint.
CORNERS = floats(
    [[8, 18, 28, 30], [10, 18, 30, 30], [6, 18, 26, 30], [44, 20, 70, 28], [32, 17, 40, 25]]
)
SCORES = floats([0.9, 0.8, 0.7, 0.6, 0.2])
CLASSES = np.array([2, 2, 1, 2, 1])
CENTRES = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
ABOVE_THRESHOLD = [0, 1, 2, 3]
AFTER_NMS = [0, 2, 3]


def class_scores(count=3, rest=0.01):
    table = np.full((len(SCORES), count), rest, np.float32)
    table[np.arange(len(SCORES)), CLASSES] = SCORES
    return table


def logit(p):
    return np.log(p / (1 - p))


def table(*parts):
    """[1,rows,columns], from parts that have a row for each candidate."""
    return np.column_stack(parts).astype(np.float32)[None]


def model(outputs, inputs=None, metadata=None, operators=(), nodes=(), shapes=None):
    """An output is an array, or a port that `nodes` compute. `shapes` replaces what arrays declare,
    and each of `operators` is a node that only shows in the census."""
    inputs = inputs or [port("images", [1, 3, SIDE, SIDE])]
    arrays = {name: a for name, a in outputs.items() if isinstance(a, np.ndarray)}
    ports = [
        port(name, (shapes or {}).get(name, a.shape), a.dtype) if name in arrays else a
        for name, a in outputs.items()
    ]
    weights = {f"{name} value": a for name, a in arrays.items()}
    weights |= {"x": np.ones((1, 1, 1, 2), np.float32), "0": np.array([0]), "1": np.array([1])}
    operands = {"TopK": ["x", "1"], "Slice": ["x", "0", "1"], "GridSample": ["x", "x"]}
    operands["Pow"] = ["x", "x"]
    steps = [node("Identity", [f"{name} value"], [name]) for name in arrays] + list(nodes)
    for i, name in enumerate(operators):
        results = [f"unused {i} {k}" for k in range(2 if name == "TopK" else 1)]
        steps.append(node(name, operands.get(name, ["x"]), results))
    tensors = [numpy_helper.from_array(a, name) for name, a in weights.items()]
    graph = helper.make_graph(steps, "test", inputs, ports, tensors)
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(made, {key: str(value) for key, value in (metadata or {}).items()})
    return made


def constant(name, values, dtype=np.float32):
    return node("Constant", [], [name], value=numpy_helper.from_array(np.array(values, dtype)))


def chosen(**options):
    """A model that has chosen its detections: boxes, scores and labels, with a batch axis."""
    return model(
        {"boxes": CORNERS[None], "scores": SCORES[None], "labels": CLASSES[None]}, **options
    )


def with_plugin(boxes=CORNERS, count=3, **options):
    """The candidates go through EfficientNMS_TRT, whose outputs are listed in another order."""
    outputs = {
        "c": port("c", [1, 8], np.int32),
        "s": port("s", [1, 8]),
        "b": port("b", [1, 8, 4]),
        "n": port("n", [1, 1], np.int32),
    }
    nms = node(
        "EfficientNMS_TRT",
        ["all boxes", "all scores"],
        ["n", "b", "s", "c"],
        score_threshold=0.1,
        iou_threshold=0.5,
        max_output_boxes=8,
        background_class=-1,
        score_activation=0,
        box_coding=0,
    )
    given = [constant("all boxes", boxes[None]), constant("all scores", class_scores(count)[None])]
    return model(outputs, nodes=[*given, nms], **options)


@dataclass(frozen=True)
class Placement:
    """Where the photo lies in the model's picture."""

    scale: tuple[float, float]
    offset: tuple[float, float] = (0, 0)

    def points(self, xy):
        return (xy - np.array(self.offset)) / np.array(self.scale)

    def boxes(self, corners, clip=True):
        moved = self.points(corners.reshape(-1, 2, 2))
        return (np.clip(moved, 0, PHOTO) if clip else moved).reshape(-1, 4)


STRETCHED = Placement((SIDE / PHOTO[0], SIDE / PHOTO[1]))
LETTERBOXED = Placement((0.32, 0.32), (0, 16))
PADDED = Placement((0.32, 0.32))
UNMOVED = Placement((1, 1))


def field(found, key):
    return np.array([detection[key] for detection in found])


def check(found, rows, placement, clip=True, scores=SCORES, corners=CORNERS):
    """The detections must be these candidates, in this order."""
    np.testing.assert_equal(field(found, "class").tolist(), CLASSES[rows].tolist())
    np.testing.assert_allclose(field(found, "score"), scores[rows], atol=1e-4)
    np.testing.assert_allclose(field(found, "box"), placement.boxes(corners[rows], clip), atol=0.02)


def mask_of(detection):
    """Expands COCO's run-length code."""
    runs, value, shift = [], 0, 0
    for code in (ord(character) - 48 for character in detection["mask"]["counts"]):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= (code & 16) << (shift - 4)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return np.repeat(np.arange(len(runs)) % 2, runs).reshape(detection["mask"]["size"], order="F")


def check_mask(detection, box):
    """The mask must fill this rectangle of the photo, give or take a pixel at its edges."""
    rows, columns = np.nonzero(mask_of(detection))
    bounds = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(bounds, box, atol=1.01)
    assert len(rows) >= 0.95 * (bounds[2] - bounds[0]) * (bounds[3] - bounds[1]), bounds


def left_part(height, width, columns, inside=1.0, outside=0.0):
    plane = np.full((height, width), outside, np.float32)
    plane[:, :columns] = inside
    return plane
