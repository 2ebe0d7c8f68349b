"""The GPU check: packed, then rehearsed on the simulated GPU."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench.gpu_check import detections, layers, speed, suites
from bench.gpu_check.comparison import Differences, Times, difference
from bench.gpu_check.machine import Failed, Machine
from bench.gpu_check.pack import NOT_PACKED, write_archive
from bench.gpu_check.run import run_steps, unpack
from bench.gpu_check.step import Step

ROOT = Path(__file__).parents[2]
OPERATORS = "unary/rounds_halves_to_even"


def statuses(report):
    return dict(re.findall(r"^\| (.+?) \| ([a-z ]+) \|", report.read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def archive(tercel, tmp_path_factory):
    output = tmp_path_factory.mktemp("gpu_check") / "gpu-check.pyz"
    command = [sys.executable, "-m", "bench.gpu_check.pack", output, "--rehearsal"]
    command += ["--build", tercel.command[0].parent, "--models", "ssd-mobilenet-v1"]
    subprocess.run(command, cwd=ROOT, check=True, env=os.environ | {"TERCEL_TEST_DATA": ""})
    return output


def rehearse(simulated_gpu, archive, folder, *flags, **environment):
    command = [simulated_gpu.command[0], sys.executable, archive, "--time-limit=3000", *flags]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True)
    return done.returncode, folder / "gpu-report.md"


def test_the_binaries_need_only_packed_libraries(archive, tmp_path):
    unpack(archive, tmp_path)
    machine = Machine(tmp_path, "cuda", 1)
    for program in ("bin/tercel", "bin/operators", "bin/cuda"):
        listing = machine.run("ldd", program, environment=machine.tercel_environment())[0]
        found = dict(re.findall(r"(\S+) => (\S+)", listing))
        ours = [path for name, path in found.items() if not NOT_PACKED.match(name)]
        assert ours
        assert all(Path(path).parent == tmp_path / "lib" for path in ours), listing


def test_a_rehearsal_passes_and_gives_no_time(simulated_gpu, archive, tmp_path):
    steps = [
        "detector, fp16",
        "our kernels, demo",
        "long product, fp16",
        "models, fp32",
        "DLPack",
        "load time of resnet50, fp16",
    ]
    only = f"--only=^({'|'.join(steps)}|memcheck)"
    status, report = rehearse(simulated_gpu, archive, tmp_path, only)
    assert status == 0, report.read_text()
    assert statuses(report) == dict.fromkeys(["device", *steps], "passed") | {"memcheck": "skipped"}
    assert "the demo: ref's 10 boxes in 1 photo; not timed" in report.read_text()
    assert "simulated GPU. Nothing here ran on hardware" in report.read_text()
    assert not re.search(r"\d ms", report.read_text())


def test_a_real_device_gives_the_detectors_time(archive, tmp_path):
    unpack(archive, tmp_path)
    result = detections.on_cpu(Machine(tmp_path, "cuda", 1, simulated=False))
    assert re.fullmatch(r"the demo: ref's 10 boxes in 1 photo; [\d.]+ ms/inference", result)


def test_the_operator_step_runs_kernels_on_the_device(simulated_gpu, archive, tmp_path):
    unpack(archive, tmp_path)
    events = tmp_path / "events.jsonl"
    script = (
        "from pathlib import Path; from bench.gpu_check import machine, suites;"
        f"print(suites.operators(machine.Machine(Path(), 'cuda', 1, {OPERATORS!r}), 'fp32'))"
    )
    done = subprocess.run(
        [simulated_gpu.command[0], sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"TERCEL_SIM_REPORT": str(events)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "1 passed\n", done.stderr
    counts = [json.loads(line) for line in events.read_text().splitlines()]
    assert sum(count.get("kernel_launches", 0) for count in counts) > 0
    assert 0 < sum(count.get("library_handles", 0) for count in counts) <= 3


def test_a_failing_device_fails_every_step(simulated_gpu, archive, tmp_path):
    steps = ["detector, fp32", "CUDA graphs", "the caller's capture", "operators, fp32"]
    steps[1:1] = ["pixels to boxes", "frames and crops"]
    flags = [f"--only={'|'.join(steps)}", f"--operators={OPERATORS}"]
    status, report = rehearse(simulated_gpu, archive, tmp_path, *flags, TERCEL_SIM_DEVICES="0")
    assert status == 1
    assert statuses(report) == dict.fromkeys(["device", *steps], "failed")
    assert "finds no GPU" in report.read_text()
    assert "Nothing here ran on hardware" in report.read_text()


def test_a_rehearsal_measures_nothing(simulated_gpu, archive, tmp_path):
    status, report = rehearse(simulated_gpu, archive, tmp_path, "--measure", "resnet50")
    assert status == 0
    assert list(statuses(report).values()) == ["passed", *["skipped"] * 8]
    assert list(tmp_path.iterdir()) == [report]
    assert rehearse(simulated_gpu, archive, tmp_path, "--measure", "absent.onnx")[0] == 2


def test_each_contest_gives_a_row_for_each_kernel():
    log = """tercel: timed Conv a; cudnn 0; 5.10 us
tercel: timed Conv a; mma 2; 3.00 us
tercel: warning: timed out
tercel: timed Conv a; cudnn 1; 4.00 us
tercel: timed Conv a; cudnn 0; 9.99 us
tercel: timed LayerGroup b; parts 0; 2.50 us
"""
    assert [list(row.values()) for row in layers.rows("m", layers.read_contests(log))] == [
        ["m", 0, "Conv a", "cudnn", "4.00", "5.10 4.00"],
        ["m", 0, "Conv a", "mma", "3.00", "- - 3.00"],
        ["m", 1, "Conv a", "cudnn", "9.99", "9.99"],
        ["m", 2, "LayerGroup b", "parts", "2.50", "2.50"],
    ]


def shell(script):
    return lambda machine: machine.run("sh", "-c", script, environment={})[0].strip()


def test_it_goes_on_past_failures_crashes_and_hangs(tmp_path):
    steps = [
        Step("hangs", shell("echo started; sleep 600"), 0.3),
        Step("fails", shell("echo 'the reason' >&2; exit 3"), 100),
        Step("crashes", shell("kill -SEGV $$"), 100),
        Step("raises", lambda machine: {}["key"], 100),
        Step("works", shell("echo 'a|b'; echo 'algorithm 66 is passed over' >&2"), 100),
    ]
    report = tmp_path / "report.md"
    assert not run_steps(steps, Machine(tmp_path, "cuda", 1), 100, report)
    assert list(statuses(report).values()) == ["out of time", *["failed"] * 3, "passed"]
    for text in (
        "    the reason",
        "crashed: Segm",
        "KeyError",
        r"a\|b; **warnings: 1",
        "algorithm 66",
    ):
        assert text in report.read_text()


def test_a_short_limit_costs_the_last_steps(tmp_path):
    steps = [Step("first", shell("sleep 600"), 100), Step("last", shell("true"), 100)]
    report = tmp_path / "report.md"
    assert not run_steps(steps, Machine(tmp_path, "cuda", 1), 0.3, report)
    assert statuses(report) == {"first": "out of time", "last": "not run"}


def test_the_tally_names_tests_that_failed_or_never_ended():
    log = "".join(f"[RUN ] a::{name}\n" for name in "wxyz")
    log += "[PASS] a::w: (0.1s)\n[FAIL] a::x: CRASH!\n[SKIP] a::y: needs simulate-gpu\n"
    assert suites.tally(log) == "1 passed, 1 failed (a::x), 1 unfinished (a::z)"


CAT = {"class": 15, "score": 0.6, "box": [0, 10, 40, 30]}
WEAK = {"class": 3, "score": 0.251, "box": [5, 5, 9, 9]}


@pytest.mark.parametrize(
    "cats",
    [
        [],
        [CAT, CAT],
        [CAT | {"class": 16}],
        [CAT | {"score": 0.58}],
        [CAT | {"box": [0, 10, 42, 30]}],
        [CAT, CAT | {"score": float("nan")}],
    ],
)
def test_other_boxes_fail_the_detector(cats):
    with pytest.raises(Failed, match="differ"):
        detections.require_same({"a": [*cats, WEAK]}, {"a": [CAT, WEAK]}, detections.ROUNDED)


def test_order_and_a_score_at_the_threshold_do_not_fail_the_detector():
    got = {"a": [WEAK | {"score": 0.249}, CAT]}
    assert "2 boxes" in detections.require_same(got, {"a": [CAT, WEAK]}, detections.ROUNDED)
    with pytest.raises(Failed, match="nothing to compare"):
        detections.require_same({"a": []}, {"a": []}, detections.ROUNDED)


def test_a_ratio_is_the_peers_time_over_ours():
    assert speed.side_by_side(2, 2.5, "peer") == "2.000 ms, peer 2.500 ms: 1.25x"


def test_the_ratio_to_pytorch_is_to_the_better_of_its_two_times():
    assert Times(2, graph_ms=5, compiled_ms=3).ratio == Times(2, 3, 5).ratio == 1.5
    assert str(Times(2, 5, None)) == "2.000 ms, PyTorch 5.000 ms, and torch.compile failed"


def test_outputs_must_agree_with_pytorchs():
    wanted = {"y": np.array([[3.0, 4.0]]), "labels": np.array([[1, 2]])}
    swapped = {name: array[:, ::-1] for name, array in wanted.items()}
    assert difference(swapped, wanted, ranked=False) == pytest.approx(2**0.5 / 5)
    assert difference(swapped, wanted, ranked=True) == 0
    assert Differences(0, 0.05, 0.02).are_small(ranked=False)
    assert not Differences(0, 0.05, 0.01).are_small(ranked=False)
    assert not Differences(0.05, 0, 0).are_small(ranked=True)
    assert not Differences(0, np.nan, 0).are_small(ranked=True)


def test_an_oversized_pack_leaves_the_old_one(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.gpu_check.pack.MAX_BYTES", 1 << 20)
    contents, output = tmp_path / "contents", tmp_path / "gpu-check.pyz"
    contents.mkdir()
    (contents / "noise").write_bytes(os.urandom(1 << 20))
    output.write_text("old")
    with pytest.raises(ValueError, match="over 1 MiB"):
        write_archive(contents, output)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [contents, output]


@pytest.mark.parametrize(("cuda", "taken"), [("cu13", ["cu13", "cudnn"]), ("cu12", ["cu12"])])
def test_libraries_from_pip_go_first_if_they_are_for_our_cuda(tmp_path, monkeypatch, cuda, taken):
    for folder in (f"nvidia/{cuda}/lib", "nvidia/cudnn/lib", f"nvidia_cudnn_{cuda}-9.19.dist-info"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/cuda-12/lib64")
    searched = Machine(tmp_path, "cuda", 1).tercel_environment()["LD_LIBRARY_PATH"].split(":")
    from_pip = [str(tmp_path / "nvidia" / name / "lib") for name in taken]
    assert searched == [str(tmp_path / "lib"), *from_pip, "/usr/local/cuda-12/lib64"]
