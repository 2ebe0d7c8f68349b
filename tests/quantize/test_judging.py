"""`quantize` and `compare` go by a model's final outputs."""

import json
import types

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from PIL import Image

from tests.quantize.common import float_layers, normal, relative_error

# `fragile` takes differences between large, nearly equal numbers.
CHAIN = """g (float[1,16,12,12] x) => (float[1,16,12,12] y) {
    [first] a = Conv(x, w1)
    b = Tanh(a)
    c = Add(b, large)
    [fragile] d = Conv(c, differences)
    e = Tanh(d)
    [last] y = Conv(e, w2)
}"""
SAMPLES = [normal(1, 16, 12, 12, seed=seed) for seed in range(12)]
UNSEEN = {"x": normal(1, 16, 12, 12, seed=99)}


@pytest.fixture
def chain(save_model):
    differences = np.eye(16) - np.roll(np.eye(16), 1, 1)
    w1, w2 = (normal(16, 16, 1, 1, seed=seed) / 4 for seed in (1, 2))
    return save_model(CHAIN, w1=w1, w2=w2, large=200, differences=differences[..., None, None])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "inputs").mkdir()
    for index, array in enumerate(SAMPLES):
        np.save(tmp_path / "inputs" / f"{index:02}.npy", array)
    return tmp_path / "inputs"


@pytest.fixture
def error_of(peer, chain):
    return lambda path: relative_error(peer(path, UNSEEN)[0], peer(chain, UNSEEN)[0])


def test_the_harmful_layer_stays_float_though_its_own_errors_are_least(quantize, chain, error_of):
    path, report = quantize(chain, SAMPLES, "--max-change", 100)
    own = {row["name"]: row["input_error"] + row["weight_error"] for row in report["layers"]}
    assert min(own, key=own.get) == "fragile" and error_of(path) > 0.2
    path, report = quantize(chain, SAMPLES)
    assert float_layers(report) == ["fragile"] and report["int8_share"] == pytest.approx(2 / 3)
    assert "alone changes the outputs by" in report["layers"][1]["skipped"]
    assert report["change"]["percent"] == pytest.approx(100 * error_of(path), 0.25)
    assert error_of(path) < 0.05


def test_what_cannot_be_kept_is_not_written(tercel, chain, folder, tmp_path):
    (output := tmp_path / "old.onnx").write_text("old")
    flags = "--calibration", folder, "--output", output, "--max-change", 0.1
    message = tercel("quantize", chain, *flags, status=1).stderr
    assert "cannot keep this model's outputs" in message and "'fragile'" in message
    assert output.read_text() == "old"


def test_the_samples_that_judge_take_no_part_in_calibration(quantize, chain):
    samples = [np.full_like(SAMPLES[0], index) for index in range(15)]
    _, report = quantize(chain, samples, "--max-change", 100)
    assert report["layers"][0]["maximum"] == 13
    assert report["change"]["samples"] == report["change"]["held_out"] == 4


def test_pictures_are_held_out_singly_though_the_batch_is_free(quantize, save_model, tmp_path):
    text = "g (float[N,3,8,8] x) => (float[N,32,8,8] y) { y = Conv(x, w) }"
    (pictures := tmp_path / "pictures").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (15, 8, 8, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(pictures / f"{index}.png")
    _, report = quantize(save_model(text, w=normal(32, 3, 1, 1)), pictures)
    assert report["change"]["held_out"] == 4


def test_a_nearly_silent_sample_decides_nothing(quantize, save_model):
    """Its output rounds to 0, which is all of its own size."""
    text = "g (float[1,16,12,12] x) => (float[1,16,12,12] y) { y = Conv(x, w) }"
    model = save_model(text, w=normal(16, 16, 1, 1))
    _, report = quantize(model, [SAMPLES[0], SAMPLES[1] / 1e4])
    assert report["change"]["percent"] < 3


def test_small_scores_do_not_hide_beside_boxes(quantize, save_model):
    text = """g (float[50,16] x) => (float[50,24] y) {
        [boxes] a = MatMul(x, pixels)
        b = Add(x, large)
        [scores] c = MatMul(b, differences)
        y = Concat <axis=1> (a, c)
    }"""
    differences = np.eye(16) - np.roll(np.eye(16), 1, 1)
    model = save_model(text, pixels=600 * normal(16, 8), large=200, differences=differences)
    assert float_layers(quantize(model, [normal(50, 16)])[1]) == ["scores"]


def compare(tercel, *arguments, status):
    return json.loads(tercel("compare", *arguments, "--json", status=status).stdout)


def test_compare_names_the_harmful_layer(tercel, quantize, chain, folder):
    path, _ = quantize(chain, folder, "--max-change", 100)
    verdict = compare(tercel, chain, path, folder, status=1)
    culprit = verdict["culprit"]
    assert not verdict["agree"] and (culprit["node"], culprit["op"]) == ("fragile", "Conv")
    assert culprit["change_before"] < 7 < culprit["change"]
    assert "'fragile' (Conv)" in tercel("compare", chain, path, folder / "00.npy", status=1).stdout
    assert compare(tercel, chain, path, folder, "--max-change", 90, status=0)["agree"]


def test_compare_accepts_what_quantize_chose(tercel, quantize, chain, folder):
    path, report = quantize(chain, folder)
    verdict = compare(tercel, chain, path, folder, "--device", "cpu", status=0)
    assert verdict["agree"] and verdict["culprit"] is None
    assert verdict["change"] == pytest.approx(report["change"])


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_compare_takes_onnx_runtimes_files(tercel, chain, folder, tmp_path, form):
    path, feeds = tmp_path / "theirs.onnx", [{"x": sample} for sample in SAMPLES]
    if form == "dynamic":
        quantization.quantize_dynamic(chain, path, weight_type=quantization.QuantType.QUInt8)
    else:
        reader = types.SimpleNamespace(get_next=lambda: feeds.pop() if feeds else None)
        how = {"quant_format": quantization.QuantFormat[form], "op_types_to_quantize": ["Conv"]}
        quantization.quantize_static(chain, path, reader, **how)
    assert compare(tercel, chain, path, folder, status=1)["culprit"]["node"] == "fragile"


def test_compare_refuses_another_model(tercel, chain, folder, tmp_path):
    other = onnx.load(chain)
    other.graph.output.add(name="e", type=other.graph.output[0].type)
    onnx.save(other, path := tmp_path / "other.onnx")
    assert "the quantized one 2" in tercel("compare", chain, path, folder, status=2).stderr
    assert "only --json" in tercel("compare", chain, path, "--bisect", status=2).stderr
