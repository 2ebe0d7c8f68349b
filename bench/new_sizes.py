"""Measures what a new picture size costs a model whose sides are free, beside ONNX Runtime.

Each engine has a process of its own, and its default settings apart from the number of threads.
After one run at a size that does not count, it runs each size once and then again.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.peers.process import ROOT, environment
from bench.shape_memory import ENGINES, mebibytes, parse_shape

Size = tuple[int, int]


@dataclass(frozen=True)
class Timing:
    """Of one size, in milliseconds."""

    first: float
    repeat: float

    @property
    def extra(self) -> float:
        return self.first / self.repeat - 1


def draw_sizes(count: int, sides: tuple[int, ...], multiple: int) -> list[Size]:
    """Different heights and widths, in the same random order every time."""
    choices = range(-(-min(sides) // multiple) * multiple, max(sides) + 1, multiple)
    if len(choices) ** 2 < count:
        raise SystemExit(f"those sides do not give {count} sizes")
    picks = np.random.default_rng(0).choice(len(choices) ** 2, count, replace=False)
    return [(choices[pick // len(choices)], choices[pick % len(choices)]) for pick in picks]


def measure(
    name: str, model: Path, sizes: list[Size], threads: int, repeats: int
) -> tuple[list[Timing], int]:
    """A timing for each size but the first, and the resident memory at its peak."""
    engine = importlib.import_module(name)
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    session = engine.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    [port] = session.get_inputs()
    random = np.random.default_rng(0)
    timings = []
    for size in sizes:
        feed = {port.name: random.random((1, 3, *size), np.float32)}
        times = []
        for _ in range(1 + repeats):
            start = time.perf_counter()
            session.run(None, feed)
            times.append((time.perf_counter() - start) * 1000)
        timings.append(Timing(times[0], statistics.median(times[1:])))
    return timings[1:], mebibytes("VmHWM")


def print_sizes(sizes: list[Size], results: dict[str, list[Timing]]) -> None:
    print(f"{'ms':10}" + "".join(f"{name:>14}{'repeat':>8}{'extra':>8}" for name in results))
    for (height, width), *timings in zip(sizes, *results.values(), strict=True):
        cells = (
            f"{timing.first:14.1f}{timing.repeat:8.1f}{timing.extra:8.1%}" for timing in timings
        )
        print(f"{height:4}x{width:<5}" + "".join(cells))


def total(timings: list[Timing]) -> Timing:
    return Timing(sum(t.first for t in timings), sum(t.repeat for t in timings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="with one float32 input, [1,3,height,width]")
    parser.add_argument("--sides", type=parse_shape, default="400x1000", help="least and most")
    parser.add_argument("--multiple", type=int, default=1, help="of each side: 32 for a YOLO")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    sizes = draw_sizes(1 + args.count, args.sides, args.multiple)
    os.environ.update(environment(args.build.resolve()))
    sys.path.append(str(ROOT / "python"))  # a spawned process takes its path from this one
    results, peaks = {}, {}
    for name in ENGINES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            job = process.submit(measure, name, args.model, sizes, args.threads, args.repeats)
            results[name], peaks[name] = job.result()
    print_sizes(sizes[1:], results)
    for name, timings in results.items():
        median = statistics.median(timing.extra for timing in timings)
        print(
            f"{name:12} a new size adds {total(timings).extra:.1%} to a run (median {median:.1%}); "
            f"first runs {total(timings).first:.0f} ms in all; peak {peaks[name]} MiB"
        )
    ours, theirs = (total(results[name]).first for name in ENGINES)
    print(f"Over {args.count} new sizes, Tercel is {theirs / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
