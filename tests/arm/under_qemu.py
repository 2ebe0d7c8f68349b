"""The build for Arm, which TERCEL_ARM_BUILD names, as each of three processors. `make test-aarch64`
runs this, and `make test-aarch64-short` its tests that are not marked slow."""

import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from bench import arm_loops
from tests.conftest import ROOT, Tercel

BUILD = Path(os.environ["TERCEL_ARM_BUILD"])
# Pointer authentication takes most of qemu's time, and no kernel uses it.
A53, A76, NEWEST = PROCESSORS = "cortex-a53", "cortex-a76", "max,pauth=off"
INT8_KERNELS = {A53: "int8", A76: "int8_dotprod", NEWEST: "int8_i8mm"}
SUITES = ["accuracy", "engine", "operators", "plugin", "stress", "sweeps", "threads", "vision"]
DEMO = ROOT / "examples/demo/detector.onnx"
slow = pytest.mark.slow
each_processor = pytest.mark.parametrize("processor", PROCESSORS)


def emulated(processor, program, *flags):
    return (
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        "-cpu",
        processor,
        *flags,
        BUILD / program,
    )


def command(processor, *flags):
    return Tercel(emulated(processor, "tercel", *flags))


def run_suite(processor, suite, *flags, **settings):
    line = [*emulated(processor, f"tests/{suite}"), *flags]
    done = subprocess.run(line, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0 and "Tested: 0 " not in done.stderr, done.stdout + done.stderr


def kernels_of(tercel, model, *flags):
    return {step["kernel"] for step in tercel.json("inspect", model, "--plan", *flags)["steps"]}


@pytest.mark.parametrize("name", arm_loops.LOOPS)
def test_product_loops_are_estimated_near_their_peak(name):
    for loop in arm_loops.main_loops(BUILD, name):
        assert len(loop.multiplications) >= 48 and not loop.spills
        for processor in filter(loop.runs_on, arm_loops.PROCESSORS):
            assert loop.share_of_peak(processor) >= 0.85, processor


@each_processor
def test_kernels_follow_the_processor(processor, test_data):
    tercel = command(processor)
    assert ", neon" in tercel("run", DEMO, DEMO.with_name("scene.png")).stderr
    assert INT8_KERNELS[processor] in kernels_of(
        tercel, test_data / "models/person-qoperator/model.onnx"
    )
    fast = kernels_of(tercel, test_data / "models/fastestdet/model.onnx", "--precision", "fast")
    assert any("int16" in kernel for kernel in fast) == (processor != A53)


@pytest.mark.parametrize(
    ("processor", "suite", "tests"),
    [
        (A53, "operators", "@(conv|gemm|integer|nms|unary)/*"),
        (A76, "engine", "int16/@(products|convolutions|winograd|rows)*"),
        (NEWEST, "engine", "int16/@(products|no_sum)*"),
        (NEWEST, "operators", "integer/*"),
    ],
)
def test_some_of_the_suites(processor, suite, tests):
    run_suite(processor, suite, "--jobs=1", f"--filter={tests}", TERCEL_TEST_MODELS="4")


@each_processor
def test_small_trained_models(processor, test_data):
    cases = [test_data / "models" / name for name in ("blazeface-e2e", "person-qoperator")]
    assert command(processor).json("verify", *cases)["passed"] == len(cases)


@pytest.mark.parametrize("page", [16384, 65536])
def test_larger_pages(page, test_data):
    case = test_data / "models/blazeface-tf"
    assert command(A76, "-p", str(page)).json("verify", case)["passed"] == 1


@slow
@each_processor
@pytest.mark.parametrize("suite", SUITES)
def test_suite(suite, processor):
    run_suite(processor, suite)


@slow
@each_processor
def test_every_trained_model(processor, test_data):
    cases = [model.parent for model in sorted(test_data.glob("models/*/model.onnx"))]
    assert command(processor).json("verify", *cases)["passed"] == len(cases) > 0


@slow
@pytest.mark.parametrize("processor", [A76, NEWEST])
@pytest.mark.parametrize(("name", "preset"), [("yolox-nano", "yolox"), ("deimv2-atto", "rt-detr")])
def test_fast_finds_the_boxes_of_float32(processor, name, preset, test_data):
    line = "detect", test_data / "models" / name / "model.onnx", test_data / "photos/astronaut.png"
    fast, exact = (
        command(processor).json(*line, "--preset", preset, "--precision", precision)["detections"]
        for precision in ("fast", "fp32")
    )
    assert [one["class"] for one in fast] == [one["class"] for one in exact] != []
    for got, wanted in zip(fast, exact, strict=True):
        assert got["score"] == pytest.approx(wanted["score"], abs=2e-3)
        assert got["box"] == pytest.approx(wanted["box"], abs=0.25)


@slow
def test_the_wheel_needs_only_what_manylinux_promises(tmp_path):
    """That includes zlib, which the toolchain lacks. With no GPU the backends are only loaded,
    and the one for CUDA 12 takes JetPack's runtime."""
    wheel = next(BUILD.glob("dist/*.whl"), None) or pytest.skip("run `make wheel-aarch64` first")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    (program := tmp_path / "tercel/native/tercel").chmod(0o755)
    zlib = BUILD / "packages/lib/aarch64-linux-gnu/libz.so.1"
    runtime = BUILD.glob("cudart/nvidia/*/lib/libcudart.so.12")
    preloaded = ":".join(map(str, [zlib, *runtime, *program.parent.glob("libtercel_cuda*.so")]))
    tercel = Tercel(emulated(A76, program, "-E", f"LD_PRELOAD={preloaded}"))
    assert len(tercel.json("detect", DEMO, DEMO.with_name("scene.png"))["detections"]) == 10
