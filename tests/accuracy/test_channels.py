"""`verify` and `compare` judge each channel at its own scale, and still pass rounding noise."""

import json

import numpy as np
import pytest

from tests.accuracy.common import compare, parse, saved
from tests.accuracy.test_compare import ROWS, against
from tests.cli.tiny_models import node, port, save, save_case

# The type, and the relative noise of a right result.
ARITHMETIC = {
    "float32": (np.float32, 1e-6),
    "float16": (np.float16, 3e-3),
    "int8": (np.float32, 2e-2),
}


def head(classes, seed=0):
    """Boxes in pixels, then classes whose scores lie mostly near 0, each at a level of its own."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 1.5, (2, classes, 96)) - np.linspace(4, 7, classes)[:, None]
    return np.concatenate([random.uniform(20, 640, (2, 4, 96)), 1 / (1 + np.exp(-logits))], 1)


def changed(array, where, change):
    array = array.copy()
    array[where] = change(array[where])
    return array


FAULTS = {
    "no scores": (np.s_[:, 4:], np.zeros_like),
    "one class lost": (np.s_[:, -1], np.zeros_like),
    "one class halved": (np.s_[:, -1], lambda scores: scores / 2),
    "one class negated": (np.s_[:, -1], np.negative),
    "one class shifted": (np.s_[:, -1], lambda scores: np.roll(scores, 1, -1)),
    "swapped with the one before": (np.s_[:, -2:], lambda pair: pair[:, ::-1]),
    "one picture's scores lost": (np.s_[1, 4:], np.zeros_like),
    "heights too large": (np.s_[:, 3], lambda sizes: sizes * 1.3),
    "a NaN": (np.s_[0, -1, :1], lambda one: one * np.nan),
    "an infinity": (np.s_[0, -1, :1], lambda one: one * np.inf),
}


def noisy(array, level):
    return array * (1 + level * np.random.default_rng(1).normal(size=array.shape))


def passing_model(path, kind, dtype):
    """y = x, beside enough layers of that arithmetic for `verify` to expect drift."""
    nodes = [node("MatMul", [a, "w"], [b]) for a, b in ("wa", "ab", "bc")]
    nodes += [node("QuantizeLinear", ["c", "scale"], ["q"])] * (kind == "int8")
    nodes.append(node("Identity", ["x"], ["y"]))
    weights = {"w": np.eye(2, dtype=dtype), "scale": np.float32(1)}
    return save(path, nodes, [port("x", None, dtype)], [port("y", None, dtype)], weights)


def verdicts(tercel, folder, kind, pairs, *flags):
    """Whether `verify` passes each (got, want), by name."""
    dtype = ARITHMETIC[kind][0]
    passing_model(folder / "model.onnx", kind, dtype)
    for index, (got, want) in enumerate(pairs.values()):
        save_case(folder, [np.asarray(got, dtype)], [np.asarray(want, dtype)], index)
    report = json.loads(tercel("verify", folder, *flags, "--json", status=1).stdout)
    return dict(zip(pairs, (row["passed"] for row in report["cases"][0]["outputs"]), strict=True))


@pytest.mark.parametrize("kind", ARITHMETIC)
def test_verify_fails_any_wrong_channel(tercel, tmp_path, kind):
    pairs = {}
    for classes, axes in [(1, (0, 1, 2)), (1, (0, 2, 1)), (20, (0, 1, 2)), (20, (1, 2, 0))]:
        want = head(classes)
        right = noisy(want, ARITHMETIC[kind][1])
        results = {"right": right} | {k: changed(right, *fault) for k, fault in FAULTS.items()}
        for name, got in results.items():
            pairs[classes, axes, name] = got.transpose(axes), want.transpose(axes)
    assert verdicts(tercel, tmp_path, kind, pairs) == {key: key[2] == "right" for key in pairs}


@pytest.mark.parametrize("kind", ARITHMETIC)
def test_verify_tells_noise_from_small_outputs(tercel, tmp_path, kind):
    random, level = np.random.default_rng(0), ARITHMETIC[kind][1]
    sums = random.normal(size=(1, 256, 6, 6)) - np.linspace(0, 3, 256)[:, None, None]
    logits, small = random.normal(size=(1, 1000)), random.uniform(2e-5, 8e-5, (3, 8))
    blurred = [array + level * random.normal(size=array.shape) for array in (sums, logits)]
    pairs = {
        (True, "channels that barely pass a ReLU"): (blurred[0].clip(0), sums.clip(0)),
        (True, "logits near zero"): (blurred[1], logits),
        (True, "another runtime's SiLU"): ([[1, -6.1e-6]] * 8, [[1, -7.5e-6]] * 8),
        (False, "small numbers lost"): (small * 0, small),
        (False, "a small number doubled"): ([4e-5], [2e-5]),
        (False, "a lone score lost"): ([[300, 200, 640, 480, 0]], [[300, 200, 640, 480, 0.06]]),
        (False, "scores where none are due"): (
            head(1),
            changed(head(1), np.s_[:, 4], np.zeros_like),
        ),
    }
    assert verdicts(tercel, tmp_path, kind, pairs) == {key: key[0] for key in pairs}


def test_a_quantized_output_may_tip_by_one_step(tercel, tmp_path):
    want = np.random.default_rng(0).integers(0, 200, (1, 8, 64)) * 0.3
    want[:, 5] = 0
    pairs = {n: (changed(want, (0, 5, 7), lambda _, n=n: n * 0.3), want) for n in (1, 4)}
    assert verdicts(tercel, tmp_path, "int8", pairs) == {1: True, 4: False}


@pytest.mark.parametrize("flag", ["--rtol", "--ptol"])
def test_a_tolerance_that_sets_no_scale_keeps_the_channel_rule(tercel, tmp_path, flag):
    want = head(20)
    pairs = {True: (want, want), False: (changed(want, np.s_[:, -1], np.zeros_like), want)}
    assert verdicts(tercel, tmp_path, "float32", pairs, flag, "0.1") == {True: True, False: False}


def test_verify_holds_each_detection_in_low_precision(tercel, tmp_path):
    corners = np.random.default_rng(0).uniform(300, 600, (1, 40, 2))
    scores, classes = np.linspace(0.9, 0.3, 40), np.arange(40, 80)
    want = np.dstack([corners, corners + 40, scores[None], classes[None]])
    pairs = {
        "right": (changed(want, np.s_[..., :5], lambda rows: noisy(rows, 1e-3)), want),
        "next class": (changed(want, (0, 7, 5), lambda index: index + 1), want),
        "box moved": (changed(want, np.s_[0, 7, :4], lambda box: box + 15), want),
    }
    assert verdicts(tercel, tmp_path, "float16", pairs) == {key: key == "right" for key in pairs}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_compare_names_the_wrong_channel(tercel, tmp_path, dtype):
    x = head(20).transpose(0, 2, 1).astype(dtype)
    kind = "float" if dtype == np.float32 else "float16"
    paths = saved(tmp_path, parse(f"g ({kind}[2,96,24] x) => (y) {{ y = Abs(x) }}"), x=x)
    right = noisy(x, 1e-6 if dtype == np.float32 else 5e-4).astype(dtype)
    compare(tercel, *paths, *against(tmp_path, {"y": right}), agrees=True)
    wrong = changed(right, np.s_[..., 23], lambda scores: scores * 0.7)
    found = compare(tercel, *paths, *against(tmp_path, {"y": wrong}), agrees=False)
    assert found["culprit"]["node"] == "Y"
    assert found["outputs"][0]["wrong"]
    assert found["findings"][1].startswith("Channel 23 on axis 2 of 'y' is off by")


DOUBTFUL = changed(ROWS, np.s_[:3, 4], lambda scores: scores / 5)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (ROWS[:, [2, 1, 0, 3, 4, 5]], ROWS),
        (changed(ROWS, np.s_[:, :4], lambda boxes: boxes * 1.01), ROWS),
        (changed(ROWS, (2, 0), lambda _: np.nan), ROWS),
        (changed(DOUBTFUL, np.s_[:, 4], np.zeros_like), DOUBTFUL),
    ],
    ids=["corners swapped", "all boxes scaled", "a doubtful NaN", "every doubtful one lost"],
)
def test_compare_matches_detections_strictly(tercel, tmp_path, got, want):
    def outputs(rows):
        return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].astype(int)}

    model = saved(tmp_path, parse("g () => (boxes, scores, labels) {}", **outputs(got)))[0]
    assert compare(tercel, model, *against(tmp_path, outputs(want)), agrees=False)["detections"]
