"""Measures the memory of a process that runs one picture model at many input shapes.

Each engine has a process of its own, and its default settings apart from the number of threads.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bench.peers.process import ROOT, environment

ENGINES = ("tercel", "onnxruntime")
Shape = tuple[int, ...]


def mebibytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) // 1024


def measure(name: str, model: Path, shapes: list[Shape], threads: int) -> tuple[int, int]:
    """The resident memory at its peak and at the end."""
    engine = importlib.import_module(name)
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    session = engine.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    [port] = session.get_inputs()
    dtype = np.float16 if port.type == "tensor(float16)" else np.float32
    for shape in shapes:
        session.run(None, {port.name: np.full(shape, 0.5, dtype)})
    return mebibytes("VmHWM"), mebibytes("VmRSS")


def parse_shape(text: str) -> Shape:
    return tuple(int(size) for size in text.split("x"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("first", type=parse_shape, help="the first shape, such as 1x3x224x224")
    parser.add_argument("--step", type=parse_shape, help="what each next one adds: 0x0x8x8")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    step = np.array(args.step or 0)
    shapes = [tuple(args.first + index * step) for index in range(args.count)]
    os.environ.update(environment(args.build.resolve()))
    sys.path.append(str(ROOT / "python"))  # a spawned process takes its path from this one
    for name in ENGINES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak, last = process.submit(measure, name, args.model, shapes, args.threads).result()
        print(f"{name:12} peak {peak:5} MiB, at the end {last:5} MiB")


if __name__ == "__main__":
    main()
