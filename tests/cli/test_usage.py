"""Help, usage errors, and stopping a run."""

import re
import signal
import subprocess
import time

import pytest

from tests.cli.tiny_models import DEMO, endless, noise, saved

COMMANDS = ["detect", "eval", "run", "bench", "verify", "inspect"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_manual_has_every_flag(tercel, command):
    assert re.search(rf"^  {command} ", tercel("--help").stdout, re.MULTILINE)
    text = tercel(command, "--help").stdout
    assert f"Examples:\n  tercel {command} " in text
    manual = (DEMO.parents[1] / "docs" / "command-line.md").read_text()
    flags = re.findall(r"^  (--[a-z0-9-]+)", text, re.MULTILINE)
    assert "--device" in flags
    assert [flag for flag in flags if f"`{flag}" not in manual] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Usage: tercel COMMAND"),
        ("fly", "unknown command 'fly'"),
        ("run", "usage: tercel run MODEL"),
        ("run MODEL --fast", "unknown option --fast"),
        ("run MODEL -x", "unknown option -x"),
        ("run MODEL --threads", "--threads needs a value"),
        ("run MODEL --threads 0", "--threads: expected a whole number of at least 1, got '0'"),
        ("run MODEL --threads=2x", "got '2x'"),
        ("run MODEL --json=yes", "--json takes no value"),
        ("run MODEL --precision fp64", "expected one of fp32|tf32|fp16|fast, got 'fp64'"),
        ("run MODEL --device tpu", "tpu"),
        ("run MODEL --instruction-set mmx --device cpu", "mmx"),
        ("run MODEL --mean 1,2", "one number, or three"),
        ("run MODEL --std 0", "--std: it cannot be 0"),
        ("run MODEL --scale 1/0", "got '1/0'"),
        ("run MODEL --resize 0x5", "expected a size"),
        ("run MODEL --input images", "expected NAME=FILE"),
        ("bench MODEL --duration -1", "at least 0, got '-1'"),
        ("bench MODEL --streams 100000", "--streams: expected at most"),
        ("bench MODEL --shapes images", "expected NAME:1x3x640x640"),
        ("verify . --ptol 101", "at most 100"),
        ("inspect MODEL extra", "'extra' is extra"),
    ],
)
def test_bad_usage(tercel, line, message):
    words = [DEMO / "detector.onnx" if word == "MODEL" else word for word in line.split()]
    done = tercel(*words, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_auto_says_what_it_chose(tercel):
    done = tercel("run", DEMO / "detector.onnx", DEMO / "scene.png")
    assert re.search(r"auto chose (cpu|cuda:\d+) \(", done.stderr)
    done = tercel("run", DEMO / "detector.onnx", DEMO / "scene.png", "--device", "cpu")
    assert done.stderr == ""


def test_a_missing_device_exits_with_3(tercel):
    done = tercel("bench", DEMO / "detector.onnx", "--device", "cuda:99", status=3)
    assert "cuda" in done.stderr.lower()


def test_time_limit(tercel, tmp_path):
    tensor = saved(0 * noise(256, 256), tmp_path / "x.npy")
    done = tercel("run", endless(tmp_path), tensor, "--time-limit", "20", status=2)
    assert "limit" in done.stderr


@pytest.mark.parametrize("command", [["run", "--output"], ["bench", "--streams", "2", "--trace"]])
def test_ctrl_c_cancels_and_leaves_the_old_output(tercel, tmp_path, command):
    model, tensor = endless(tmp_path), saved(0 * noise(256, 256), tmp_path / "x.npy")
    output = tmp_path / "old"
    output.write_text("old")
    line = [*tercel.command, *command, output, model, tensor, "--threads", "1"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("auto chose" in note for note in process.stderr)
            time.sleep(0.2)  # Aims at the run itself; any other moment must end alike.
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()
        assert "interrupted" in process.stderr.read()
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == sorted([model, tensor, output])
