"""tercel.quantization."""

import dataclasses
import os
import subprocess

import numpy as np
import onnx
import pytest

from bench.scoreboard.suite import ROOT, import_tercel

package, quantization = import_tercel("tercel"), import_tercel("tercel.quantization")
header = import_tercel("tercel._native_quantize")
RANDOM = np.random.default_rng(0)
SAMPLES = list(RANDOM.normal(size=(3, 50, 9)).astype(np.float32))


@pytest.fixture
def model(save_model):
    text = "g (float[N,9] x) => (float[N,9] y) { [first] a = MatMul(x, w) [last] y = MatMul(a, w) }"
    return save_model(text, w=RANDOM.normal(size=(9, 9)))


def test_it_writes_and_reports_what_the_command_does(model, quantize, tmp_path):
    path, want = quantize(model, SAMPLES, "--percentile", "99.9", "--exclude", "last")
    samples = (sample if index else {"x": sample} for index, sample in enumerate(SAMPLES))
    report = quantization.quantize(
        model,
        tmp_path / "ours.onnx",
        samples,
        method="percentile",
        percentile=99.9,
        exclude=["last"],
    )
    assert (tmp_path / "ours.onnx").read_bytes() == path.read_bytes()
    assert dataclasses.asdict(report.layers[0]) == pytest.approx(want["layers"][0])
    assert dataclasses.asdict(report.change) == pytest.approx(want["change"])
    assert (report.method, report.int8_share) == (want["method"], want["int8_share"])
    assert report.layers[1].skipped == "excluded"


def test_a_test_of_ones_own_chooses_the_float_layers(model, tmp_path):
    def leaves_the_last(path):
        (last,) = (node for node in onnx.load(path).graph.node if node.name == "last")
        return last.input[1] == "w"

    def rounds_one_layer(path):
        ops = [node.op_type for node in onnx.load(path).graph.node]
        return ops.count("QuantizeLinear") == 1

    tasks, output = [], tmp_path / "out.onnx"
    report = quantization.quantize(
        model, output, SAMPLES, test=rounds_one_layer, progress=lambda *step: tasks.append(step)
    )
    assert rounds_one_layer(output) and report.int8_share == 0.5
    assert leaves_the_last(output) == bool(report.layers[1].skipped)
    assert ("trying each layer alone", 1, 2) in tasks


def test_lost_accuracy_and_a_callbacks_error_write_nothing(model, tmp_path):
    with pytest.raises(package.AccuracyLost, match="cannot keep this model's outputs"):
        quantization.quantize(model, tmp_path / "out.onnx", SAMPLES, max_change=0.01)
    with pytest.raises(ZeroDivisionError):
        quantization.quantize(model, tmp_path / "out.onnx", SAMPLES, test=lambda path: 1 / 0)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("samples", "keywords", "message"),
    [
        ([], {}, "no run has given tensor 'x' a value"),
        ([{"z": SAMPLES[0]}], {}, "no input 'z'"),
        ([{}], {}, "'x' is missing"),
        (SAMPLES, {"method": "mean"}, "method must be"),
        (SAMPLES, {"method": "percentile", "percentile": -1}, "above 0"),
    ],
)
def test_bad_arguments_write_nothing(model, tmp_path, samples, keywords, message):
    with pytest.raises(package.InvalidArgument, match=message):
        quantization.quantize(model, tmp_path / "out.onnx", samples, **keywords)
    assert not (tmp_path / "out.onnx").exists()


def test_structs_are_the_headers():
    members = {"excluded_nodes": "excluded_nodes.items", "excluded_count": "excluded_nodes.count"}
    structs = {
        "tercel_quantize_options": header.QuantizeOptions,
        "tercel_layer_report": header.LayerReport,
        "tercel_change": header.Change,
        "tercel_quantize_report": header.QuantizeReport,
    }
    source = '#include "tercel/quantize.h"\n' + "".join(
        f"_Static_assert(offsetof({c_name}, {members.get(name, name)}) == "
        f'{getattr(struct, name).offset}, "{name}");\n'
        for c_name, struct in structs.items()
        for name, _ in struct._fields_
    )
    command = [os.environ.get("CC", "cc"), "-I", ROOT / "include", "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)
