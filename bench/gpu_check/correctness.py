"""The steps that ask whether the answers are right. Each returns its line for the report."""

import os
import shutil

import numpy as np
import onnx
from onnx import helper

from bench.gpu_check import comparison, networks, suites
from bench.gpu_check.machine import Failed, Machine, Skipped
from bench.gpu_check.speed import timing
from bench.models.files import write_message
from bench.models.graph import Graph

DEMO = "cases/trained/demo/model.onnx"
HALF = onnx.TensorProto.FLOAT16
LONG_DEPTH = 11528
REPLAYS = 500
# Parts of the names of cuDNN's and cuBLAS's kernels, which are slow to instrument and not ours.
LIBRARY_KERNELS = ("cudnn", "cublas", "cutlass", "xmma", "nvjet", "sgemm")


def last_line(text: str) -> str:
    return text.strip().rsplit("\n", 1)[-1]


def identify(machine: Machine) -> str:
    found = machine.tercel_json("bench", DEMO, "--duration", "0")
    machine.simulated = found["simulated"]
    return f"{found['device']}: {found['hardware']}"


def graphs(machine: Machine) -> str:
    """Runs go on without a graph when recording fails, so no other step would fail for that."""
    suites.backend(machine, "streams/*replayed_from_a_graph")
    replayed = machine.tercel_json("bench", DEMO, "--duration", "1")
    direct = machine.tercel_json("bench", DEMO, "--duration", "1", "--disable", "cuda-graphs")
    return f"{timing(replayed)}; without graphs: {timing(direct)}"


def ordering(machine: Machine) -> str:
    """Of each network that was packed. A final NMS would find nothing in noise, and is left out."""
    runs, path = 2 if machine.simulated else REPLAYS, machine.folder / "ordering.onnx"
    names = ("demo",) if machine.simulated else ("demo", *networks.TRAINED, *networks.EXPORTED)
    files = [file for name in names if (file := networks.packed(machine.folder, name)).is_file()]
    for file in files:
        networks.refill(model := onnx.load(file))
        networks.remove_nms(model)
        write_message(path, model)
        comparison.finish_tuning(machine, path)
        machine.python_with_tercel("bench.gpu_check.ordering", path, machine.device, str(runs))
    return f"{runs} equal runs of {', '.join(file.parent.name for file in files)}"


def long_product_model() -> onnx.ModelProto:
    """The weights are an input, a constant and transposed: each may get another algorithm."""
    graph, ones = Graph("long product"), np.ones((LONG_DEPTH, 8), np.float16)
    for name, shape in (("x", [1, LONG_DEPTH]), ("w", ones.shape)):
        graph.model.graph.input.append(helper.make_tensor_value_info(name, HALF, shape))
    graph.output("given", graph.op("MatMul", "x", "w"), [1, 8], HALF)
    graph.output("constant", graph.op("MatMul", "x", ones), [1, 8], HALF)
    graph.output("transposed", graph.op("Gemm", "x", ones.T.copy(), transB=1), [1, 8], HALF)
    return graph.model


def long_product(machine: Machine) -> str:
    """An algorithm of cuBLASLt before 13.8 drops the last 8 terms, which no tolerance would see."""
    write_message(machine.folder / "long.onnx", long_product_model())
    np.save(machine.folder / "x.npy", np.ones((1, LONG_DEPTH), np.float16))
    np.save(machine.folder / "w.npy", np.ones((LONG_DEPTH, 8), np.float16))
    flags = ["--input=x=x.npy", "--input=w=w.npy", "--precision=fp16", "--strict-device"]
    machine.tercel("run", "long.onnx", *flags, "--output", "long.npz")
    with np.load(machine.folder / "long.npz") as outputs:
        wrong = {name: y.tolist() for name, y in outputs.items() if (y != LONG_DEPTH).any()}
    if wrong:
        raise Failed(f"every element should be {LONG_DEPTH}: {wrong}")
    return f"exactly {LONG_DEPTH}"


def dlpack(machine: Machine) -> str:
    output = machine.python_with_tercel("bench.gpu_check.dlpack", machine.device)
    return f"{output.count('passed:')} passed"


def cases(machine: Machine, folder: str, precision: str) -> str:
    return last_line(machine.tercel("verify", folder, "--precision", precision))


def reference(machine: Machine) -> str:
    """The same cases as on the GPU, so that passing both means agreeing with `ref`."""
    return last_line(machine.tercel("verify", "cases", device="ref"))


def under_sanitizer(machine: Machine, tool: str) -> tuple[str, ...]:
    machine.require_card()
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    program = shutil.which("compute-sanitizer") or shutil.which(f"{toolkit}/bin/compute-sanitizer")
    if not program:
        raise Skipped("compute-sanitizer is not installed")
    under = [program, "--tool", tool, "--error-exitcode", "1", "--target-processes", "all"]
    if tool == "memcheck":  # cuDNN probes for features with calls that it expects to fail.
        under += ["--report-api-errors", "no"]
    # With a filter, racecheck makes cuBLASLt's kernels for Hopper fault, in PyTorch too.
    for name in LIBRARY_KERNELS if tool != "racecheck" else ():
        under += ["--kernel-name-exclude", f"kns={name}"]
    return tuple(under)


def sanitizer(machine: Machine, tool: str) -> str:
    under = under_sanitizer(machine, tool)
    return last_line(machine.tercel("verify", "cases/generated", under=under)).strip("= ")


def kernels_under_sanitizer(machine: Machine, tool: str) -> str:
    """The suites of the kernels that use shared memory, across their tiles' edges."""
    return suites.backend(machine, "kernels*/*", under_sanitizer(machine, tool))
