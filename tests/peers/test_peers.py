"""The comparison with the peers: its arithmetic, its check of outputs, and one short whole run."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from bench import callers
from bench.peers.agreement import disagreement, rough_disagreement
from bench.peers.figures import summarise
from bench.peers.measure import Measurement, Series

ROOT = Path(__file__).resolve().parents[2]
SCORES = np.array([[0.9, 0.5, 0.5]], np.float32)
BOXES = np.arange(12, dtype=np.float32).reshape(1, 3, 4)
CLASSES = np.array([[7, 1, 2]])
SWAP = [0, 2, 1]


@pytest.mark.parametrize(
    ("got", "ranked", "agrees"),
    [
        ([SCORES + 1e-5, BOXES, CLASSES], False, True),
        ([SCORES + 1e-2, BOXES, CLASSES], True, False),
        ([SCORES * np.nan, BOXES, CLASSES], True, False),
        ([SCORES, BOXES[:, SWAP], CLASSES[:, SWAP]], True, True),
        ([SCORES, BOXES[:, SWAP], CLASSES[:, SWAP]], False, False),
        ([SCORES, BOXES[:, SWAP], CLASSES], True, False),
        ([SCORES, BOXES[:, [0, 1, 1]], CLASSES[:, [0, 1, 1]]], True, False),
        ([SCORES, BOXES], True, False),
    ],
)
def test_outputs_agree_only_up_to_rounding_and_whole_rows(got, ranked, agrees):
    assert (disagreement(got, [SCORES, BOXES, CLASSES], ranked) is None) == agrees


@pytest.mark.parametrize(
    ("got", "ranked", "agrees"),
    [
        (BOXES * 1.03, False, True),
        (BOXES * 1.2, True, False),
        (BOXES[:, ::-1], True, True),
        (BOXES[:, ::-1], False, False),
        (BOXES * np.nan, True, False),
        (BOXES[:, :0], True, False),
    ],
)
def test_coarse_arithmetic_may_be_off_by_a_few_percent(got, ranked, agrees):
    assert (rough_disagreement([got], [BOXES], ranked) is None) == agrees


def test_callers_are_judged_by_paired_rates_and_pooled_times():
    rounds = {
        "tercel": [{"per_second": rate, "ms": [1] * 100} for rate in (10, 20, 40)],
        "openvino": [{"per_second": rate, "ms": [2] * 98 + [9, 9]} for rate in (5, 20, 10)],
    }
    assert list(callers.line("m", rounds).values()) == ["m", "20.0", "2.00", "1.00", "9.00"]


def test_figures_pair_each_round_with_itself():
    series = [
        Series("tercel", 1, ms=[18, 36, 72]),
        Series("tercel", 2, ms=[10, 20, 40], load_ms=[1, 2, 9]),
        Series("tercel", 2, batch=8, ms=[40, 80, 160]),
        Series("onnxruntime", 1, ms=[60, 60, 60]),
        Series("onnxruntime", 2, ms=[30, 60, 40], load_ms=[5]),
        Series("openvino", 1, ms=[60, 60, 60]),
        Series("openvino", 2, ms=[20, 80, 80], load_ms=[5]),
        Series("ncnn", 1, ms=[1, 1, 1], agrees=False),
        Series("ncnn", 2, ms=[1, 1, 1], load_ms=[5], agrees=False),
    ]
    row = summarise("model", "float32", 1.0, Measurement(series, {1: [9, 9, 9], 2: [200, 100, 50]}))
    assert row.speed[2].ratio == {"onnxruntime": 3, "openvino": 2}
    assert row.speed[2].ratio_to_faster == 2
    assert row.speed[2].share_of_peak["tercel"] == 0.5
    assert (row.scaling["tercel"], row.batch_cost, row.load_ms["tercel"]) == (1.8, 0.5, 2)
    assert row.agrees


@pytest.mark.parametrize(("ms", "ratio"), [(20, None), (40, 3)])
def test_the_slower_peer_never_stands_for_a_faster_one_that_disagrees(ms, ratio):
    series = [
        Series("tercel", 2, ms=[10], load_ms=[1]),
        Series("onnxruntime", 2, ms=[30], load_ms=[1]),
        Series("openvino", 2, ms=[ms], load_ms=[1], agrees=False),
    ]
    row = summarise("model", "defaults", None, Measurement(series, {2: [100]}))
    assert row.speed[2].ratio_to_faster == ratio


def test_a_broken_model_costs_only_its_own_row(tercel, tmp_path):
    good, broken = tmp_path / "a|<b>.onnx", tmp_path / "broken.onnx"
    header = '<ir_version: 8, opset_import: ["": 17]> g (float[1,8] x) => (float[1,8] y)'
    onnx.save(onnx.parser.parse_model(header + "{ y = Sigmoid(x) }"), good)
    onnx.save(onnx.parser.parse_model(header + "{ y = Unheard(x) }"), broken)
    command = [sys.executable, "-m", "bench.peers", broken, good, "--peers=onnxruntime"]
    command += ["--threads=1", "--seconds=0", "--rounds=1", "--loads=1"]
    command += ["--build", tercel.command[0].parent, "--output", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)

    assert done.returncode == 1, done.stderr
    _, failed, measured, strict = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert (measured["mode"], strict["mode"], strict["agrees"]) == ("defaults", "float32", True)
    assert not failed["speed"] and "Unheard" in failed["raw"]["notes"][0]
    assert measured["agrees"] and list(measured["speed"]["1"]["ratio"]) == ["onnxruntime"]
    assert r"| a\|\<b\> |" in done.stdout
    assert "a|<b>" in ElementTree.parse(tmp_path / "results.svg").getroot().itertext()
