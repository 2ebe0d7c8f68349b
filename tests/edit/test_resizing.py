"""`--shapes` and `--batch` give the model that an export at the new size would be, or refuse.

Each case is the text of a model for any size, as an exporter would bake it.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper

from tests.edit.test_edits import noise, parse

OLD, TURNED, LARGER = (1, 2, 32, 48), (1, 2, 48, 32), (1, 2, 64, 96)
CELLS = "cells = AveragePool<kernel_shape = [8,8], strides = [8,8]>(x)"
ROWS = f"{CELLS} rows = Reshape(cells, flat)"


def constants_for(n, h, w):
    """What a text may name. `r` and `c` are the rows and columns of the cells."""
    r, c = h // 8, w // 8
    grid = np.stack(np.meshgrid(np.arange(c), np.arange(r))).reshape(1, 2, -1)
    integers = {
        "flat": [n, 2, r * c],
        "open": [n, 2, -1],
        "unflat": [n, 2, -1, c],
        "cube": [n, 2, r, c],
        "shuffled": [n * 2, 1, h, w],
        "whole": [n, 2, h, w],
        "sides": [h, w],
        "merged": [2 * n, r * c],
        "pairs": [n, -1, 4],
        "zero": [0],
        "one": [1],
        "two": [2],
        "three": [3],
        "last": [-1],
        "far": [2**62],
        "back": [-(2**62)],
        "first": 0,
        "half": [w // 2],
        "columns": c,
        "count": [r * c],
        "order": np.arange(w)[::-1],
        "border": [0, 0, 2, 2, 0, 0, 2, 2],
        "square": [0, 0, 0, 0, 0, 0, max(w - h, 0), max(h - w, 0)],
        "trips": n,
    }
    reals = {
        "grid": grid,
        "anchors": grid[0].T,
        "stride": 8,
        "width": w,
        "inverse_width": 1 / w,
        "corner": [[w], [h]],
        "area": r * c,
        "weights": noise(2, 2, 1, 1),
    }
    return {k: np.array(v, np.int64) for k, v in integers.items()} | {
        k: np.array(v, np.float32) for k, v in reals.items()
    }


def export(text, shape):
    text = text.replace("[SHAPE]", str(list(shape)))
    model = parse(f"net (float{list(shape)} x, bool c) => (y) {{ {text} }}")
    model.opset_import[0].version = 18
    words = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    for name, array in constants_for(shape[0], *shape[2:]).items():
        if name in words:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def branches(text):
    body = f"{{ {text} }}"
    return f"y = If(c) <then_branch = a () => (t) {body}, else_branch = b () => (t) {body}>"


def flags(shape):
    return "--shapes", "x:" + "x".join(map(str, shape))


ANY_SIZE = {
    "a stride": f"{ROWS} y = Mul(rows, stride)",
    "a free size": f"{CELLS} rows = Reshape(cells, open) y = Reshape(rows, pairs)",
    "flattening undone": f"{ROWS} y = Reshape(rows, unflat)",
    "flattening undone in full": f"{ROWS} y = Reshape(rows, cube)",
    "a shuffle": "s = Reshape(x, shuffled) y = Reshape(s, whole)",
    "every other column": "y = Slice(x, one, far, three, two)",
    "a class token": f"{ROWS} y = Gather<axis = 2>(rows, first)",
    "a border": "y = Pad(x, border)",
    "a grid from shapes": """shape = Shape(x) w = Gather(shape, three) s = Squeeze(w)
        step = Squeeze(one) r = Range(first, s, step) f = Cast<to = 1>(r) y = Add(x, f)""",
    "resizing to the input": "p = GlobalAveragePool(x) up = Resize(p, , , whole) y = Add(x, up)",
    "resizing some axes": f"{CELLS} y = Resize<axes = [2,3]>(cells, , , sides)",
    "normalising by the same number": "n = Div(x, width) m = Mul(n, width) y = Conv(m, weights)",
    "a softmax": f"{ROWS} y = Softmax<axis = 2>(rows)",
    "a subgraph": branches(f"{CELLS} t = Reshape(cells, flat)"),
    "a loop": """z = Loop(two, c, x) <body = b (int64 i, bool go, float[SHAPE] s)
        => (bool again, float[SHAPE] t) { again = Identity(go) n = Neg(s) t = Reshape(n, whole) }>
        y = Reshape(z, shuffled)""",
}


@pytest.mark.parametrize("shape", [TURNED, (3, 2, 32, 96)])
@pytest.mark.parametrize("text", ANY_SIZE.values(), ids=ANY_SIZE)
def test_a_model_for_any_size_is_resized(edit, oracle, text, shape):
    inputs = noise(*shape), np.array(True)
    (got,) = oracle(edit(export(text, OLD), *flags(shape)), *inputs)
    assert_allclose(got, oracle(export(text, shape), *inputs)[0], rtol=1e-5, strict=True)


BEST = f"{ROWS} v, best = TopK(rows, two)"
ONE_SIZE = [
    ("grid", TURNED, f"{ROWS} y = Add(rows, grid)"),
    ("grid", LARGER, f"{ROWS} y = Add(rows, grid)"),
    ("grid", (1, 2, 8, 8), f"{ROWS} y = Add(rows, grid)"),
    ("grid", TURNED, f"{ROWS} g = Mul(grid, stride) y = Concat<axis = 1>(rows, g)"),
    ("grid", TURNED, branches(f"{ROWS} t = Add(rows, grid)")),
    (
        "grid",
        TURNED,
        branches(f"{CELLS} t = Reshape(cells, flat)").replace("y =", "z =") + " y = Add(z, grid)",
    ),
    ("grid", TURNED, "y = Identity(grid)"),
    ("anchors", TURNED, f"{BEST} y = Gather(anchors, best)"),
    ("columns", LARGER, f"{BEST} y = Mod(best, columns)"),
    ("count", LARGER, f"{ROWS} y, i = TopK(rows, count)"),
    ("unflat", TURNED, f"{ROWS} both = Concat<axis = 2>(rows, rows) y = Reshape(both, unflat)"),
    ("half", LARGER, "y = Slice(x, half, far, three)"),
    ("order", LARGER, "y = Gather<axis = 3>(x, order)"),
    ("square", LARGER, "y = Pad(x, square)"),
    ("whole", LARGER, "p = GlobalAveragePool(x) y = Expand(p, whole)"),
    ("kernel_shape", LARGER, "y = AveragePool<kernel_shape = [32,48]>(x)"),
    ("kernel_shape", LARGER, "y = AveragePool<kernel_shape = [16,24], strides = [16,24]>(x)"),
    ("width", LARGER, "f = Conv(x, weights) y = Mul(f, width)"),
    ("width", LARGER, "y = Clip(x, , width)"),
    ("inverse_width", LARGER, "y = Mul(x, inverse_width)"),
    ("corner", TURNED, f"{ROWS} y = Div(rows, corner)"),
    ("area", LARGER, f"{ROWS} s = ReduceSum(rows, two) y = Div(s, area)"),
]


@pytest.mark.parametrize(("name", "shape", "text"), ONE_SIZE, ids=[case[0] for case in ONE_SIZE])
def test_a_constant_for_the_old_size_is_named(edit, name, shape, text):
    message = edit(export(text, OLD), *flags(shape), refused=True)
    assert f"'{name}'" in message and "made for the old size" in message


def test_a_grid_needs_no_change_for_a_batch(edit, oracle):
    model, x = export(f"{ROWS} y = Add(rows, grid)", OLD), noise(3, *OLD[1:])
    each = [oracle(model, image[None], np.array(True))[0] for image in x]
    assert_allclose(oracle(edit(model, "--batch", 3), x, np.array(True))[0], np.concatenate(each))


LOOP = """y = Loop(trips, c) <body = b (int64 i, bool go) => (bool again, t) {
    again = Identity(go) t = Gather(x, i) }>"""
NMS = f"""{CELLS} b = Reshape(cells, pairs) t = Transpose<perm = [0,2,1]>(b)
    s = Slice(t, zero, one, one) kept = NonMaxSuppression(b, s, three)"""
ONE_IMAGE = {
    "the first image": "y = Gather(x, first)",
    "a slice of the batch": "y = Slice(x, zero, one, zero)",
    "reversed rows": f"{CELLS} m = Reshape(cells, merged) y = Slice(m, last, back, zero, last)",
    "a mean of everything": "m = ReduceMean(x) y = Sub(x, m)",
    "a softmax over merged rows": f"{CELLS} m = Reshape(cells, merged) y = Softmax<axis = 0>(m)",
    "attention": f"{CELLS} m = Reshape(cells, merged) t = Transpose(m) y = MatMul(m, t)",
    "a running sum": f"{CELLS} m = Reshape(cells, merged) y = CumSum(m, first)",
    "a flatten of everything": f"{CELLS} f = Flatten<axis = 0>(cells) y, i = TopK(f, two)",
    "stacking": "n = Neg(x) y = Concat<axis = 0>(x, n)",
    "a transposed batch": f"{ROWS} t = Transpose<perm = [1,0,2]>(rows) y = Reshape(t, flat)",
    "a loop over the batch": LOOP,
    "a subgraph": branches("t = Gather(x, first)"),
    "boxes of any image": f"{NMS} i = Gather<axis = 1>(kept, two) y = Gather<axis = 1>(b, i)",
}


@pytest.mark.parametrize("text", ONE_IMAGE.values(), ids=ONE_IMAGE)
def test_a_model_that_would_mix_images_keeps_its_batch(edit, text):
    assert "cannot take the new size" in edit(export(text, OLD), "--batch", 3, refused=True)


def test_boxes_that_name_their_image_can_come_from_a_batch(edit, oracle):
    text = f"{NMS} where = Slice(kept, zero, three, one, two) y = GatherND(b, where)"
    model, x = export(text, OLD), noise(3, *OLD[1:])
    each = [oracle(model, image[None], np.array(True))[0] for image in x]
    assert_allclose(oracle(edit(model, "--batch", 3), x, np.array(True))[0], np.concatenate(each))


def test_fixing_a_free_size_changes_nothing_else(edit, oracle):
    model = parse("""net (float[n,1,h,w] x) => (float[1,?] y)
        <int64[2] sides = {256, 256}, int64[2] row = {1, -1}> {
        r = Resize<axes = [2,3]>(x, , , sides)
        y = Reshape(r, row) }""")
    model.opset_import[0].version, x = 18, noise(2, 1, 8, 8)
    assert_allclose(oracle(edit(model, *flags(x.shape)), x), oracle(model, x), strict=True)


def test_a_batch_that_was_made_free_by_hand(edit, oracle):
    model = parse("""net (float[n,2,3] x) => (float[n,?] y) <int64[2] row = {1, -1}> {
        y = Reshape(x, row) }""")
    x = noise(4, 2, 3)
    assert_allclose(oracle(edit(model, "--batch", 4), x)[0], x.reshape(4, 6), strict=True)


def test_a_cut_to_another_size_is_a_change_of_size(edit, oracle):
    turned = "--inputs", "cells=1x2x6x4"
    assert "'grid'" in edit(export(f"{ROWS} y = Add(rows, grid)", OLD), *turned, refused=True)
    part = edit(export(f"{ROWS} y = Reshape(rows, cube)", OLD), *turned, "--outputs", "y")
    assert_allclose(oracle(part, x := noise(1, 2, 6, 4))[0], x, strict=True)
