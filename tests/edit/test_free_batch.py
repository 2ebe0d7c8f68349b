"""`--batch free` gives a model that treats each image as the original does, or refuses.

Each case is the text of a model as an exporter would bake it. ONNX Runtime runs both files.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper

from tests.edit.test_edits import noise, parse, shapes


def constants_for(n):
    integers = {
        "rows": [n, 6, 4],
        "open": [n, -1, 8],
        "flat": [-1, 4],
        "list": [-1],
        "heads": [6, 2 * n, 2],
        "turned": [6, n, 4],
        "picked": [n, 2, 4],
        "maps": [n, 1, 6, 4],
        "larger": [n, 1, 12, 8],
        "spread": [n, 6, 3],
        "tokens": [n, 1, 4],
        "each": [n, 1, 1],
        "twice": [2, 1, 1],
        "halves": [2 * n, 3, 4],
        "first": 0,
        "two": [2],
        "last": [-1],
        "images": np.arange(n).reshape(n, 1, 1),
    }
    reals = {
        "token": noise(1, 1, 4),
        "weights": noise(4, 4),
        "anchors": np.tile(noise(1, 6, 4), (n, 1, 1)),
        "each_its_own": noise(n, 6, 4),
    }
    return {name: np.array(value, np.int64) for name, value in integers.items()} | reals


def export(text, n):
    model = parse(f"net (float[{n},6,4] x) => (y) {{ {text} }}")
    words = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    constants = constants_for(n).items()
    model.graph.initializer.extend(
        numpy_helper.from_array(v, k) for k, v in constants if k in words
    )
    return model


ATTENTION = """t = Transpose<perm = [1,0,2]>(x) h = Reshape(t, heads)
    q = Transpose<perm = [1,0,2]>(h) k = Transpose<perm = [1,2,0]>(h) s = MatMul(q, k)
    p = Softmax(s) a = MatMul(p, q) b = Transpose<perm = [1,0,2]>(a) c = Reshape(b, flat)
    d = Gemm(c, weights)"""
BEST = "s = ReduceMax<axes = [2], keepdims = 0>(x) v, best = TopK(s, two)"
ANY_OLD_BATCH = {
    "a Reshape with a free size": "y = Reshape(x, open)",
    "a Resize": "m = Reshape(x, maps) y = Resize(m, , , larger)",
    "an Expand": "m = ReduceMax<axes = [2]>(x) y = Expand(m, spread)",
    "an expanded class token": "t = Expand(token, tokens) y = Concat<axis = 1>(t, x)",
    "a tiled class token": "t = Tile(token, each) y = Concat<axis = 1>(t, x)",
    "anchors for each image": "y = Add(x, anchors)",
    "attention": f"{ATTENTION} e = Reshape(d, turned) y = Transpose<perm = [1,0,2]>(e)",
}
OLD_BATCH_OF_ONE = {
    "a Transpose written as a Reshape": f"{ATTENTION} e = Reshape(d, rows) y = Add(x, e)",
    "rows of one shape in two orders": """t = Transpose<perm = [1,0,2]>(x) a = Reshape(t, flat)
        b = Reshape(x, flat) y = Mul(a, b)""",
    "an interleaved output": "t = Transpose<perm = [1,0,2]>(x) y = Reshape(t, flat)",
    "indices without offsets": f"""{BEST} i = Reshape(best, list) r = Reshape(x, flat)
        g = Gather(r, i) y = Reshape(g, picked)""",
    "a token for each window": """m = ReduceMax<axes = [1]>(x) t = Tile(m, twice)
        w = Reshape(x, halves) y = Concat<axis = 1>(t, w)""",
}
CASES = [
    pytest.param(text, n, id=f"{name}, {n}")
    for cases, batches in [(ANY_OLD_BATCH, (1, 2)), (OLD_BATCH_OF_ONE, (1,))]
    for name, text in cases.items()
    for n in batches
]


@pytest.mark.parametrize(("text", "n"), CASES)
def test_each_image_gets_what_the_original_gives(edit, oracle, text, n):
    original, x = export(text, n), noise(6, 6, 4)
    freed = edit(original, "--batch", "free")
    assert shapes(freed.graph.input) == {"x": ["batch", 6, 4]}
    expected = np.concatenate([oracle(original, group)[0] for group in np.split(x, 6 // n)])
    for count in (1, 5):
        [y] = oracle(freed, x[:count])
        assert_allclose(y, expected[: len(expected) // 6 * count], rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "n", "culprit"),
    [
        ("one = Gather(x, first) y = Relu(one)", 1, "node 'one' (Gather)"),
        ("m = ReduceMean<axes = [0]>(x) y = Sub(x, m)", 2, "node 'm' (ReduceMean)"),
        ("sum = Add(x, each_its_own) y = Relu(sum)", 2, "node 'sum' (Add)"),
        # Its shapes fit at any batch, but every image would get rows of the first.
        (
            """s = ReduceMax<axes = [2], keepdims = 0>(x) best = ArgMax<axis = 1>(s)
            b = Unsqueeze(best, last) at = Concat<axis = 2>(images, b) g = GatherND(x, at)
            y = Relu(g)""",
            1,
            "node 'g' (GatherND): its result 'g' is not the same",
        ),
    ],
)
def test_a_refusal_names_the_node(edit, text, n, culprit):
    assert culprit in edit(export(text, n), "--batch", "free", refused=True)


def test_inputs_share_the_batch_and_keep_their_other_free_sizes(edit, oracle):
    model = parse("""net (float[1,2,height,width] x, float[1,1] gain, float[2] bias) => (y)
        <int64[3] rows = {1, 2, -1}, int64[1] last = {-1}> {
        r = Reshape(x, rows) b = Unsqueeze(bias, last) g = Unsqueeze(gain, last)
        m = Mul(r, g) y = Add(m, b) }""")
    freed = edit(model, "--batch", "free")
    expected = {"x": ["batch", 2, "height", "width"], "gain": ["batch", 1], "bias": [2]}
    assert shapes(freed.graph.input) == expected
    x, gain, bias = noise(3, 2, 4, 5), noise(3, 1), noise(2)
    [y] = oracle(freed, x, gain, bias)
    assert_allclose(y, x.reshape(3, 2, 20) * gain[..., None] + bias[:, None], rtol=1e-6)
