"""The process of one engine: `python -m bench.peers.worker ENGINE MODEL INPUTS.npz THREADS`.

It answers its start, and then each line of input, with one line of JSON.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.peers.engines import ENGINES, Engines, Run

# Threads that were just continued can share a core, and the caches hold another engine's data.
SETTLE_SECONDS = 0.04
TIMED_SECONDS = 0.08
LONG_RUN_SECONDS = 0.4
"""A run that takes longer than this settles in a negligible part of itself."""


def times_over(run: Run, seconds: float) -> list[float]:
    """At least one run."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def time_round(run: Run) -> dict[str, float]:
    """`cores` shows whether the threads really ran side by side."""
    wall, processor = time.perf_counter(), time.process_time()
    times = times_over(run, SETTLE_SECONDS)
    if times[0] < LONG_RUN_SECONDS or len(times) > 1:
        wall, processor = time.perf_counter(), time.process_time()
        times = times_over(run, TIMED_SECONDS)
    cores = (time.process_time() - processor) / (time.perf_counter() - wall)
    return {"ms": 1e3 * statistics.median(times), "cores": cores, "peak_mib": peak_mib()}


def first_run(run: Run, outputs: str) -> dict[str, float]:
    start = time.perf_counter()
    arrays = run()
    elapsed = time.perf_counter() - start
    np.savez(outputs, *arrays)
    return {"ms": 1e3 * elapsed}


def peak_mib() -> float:
    """Not getrusage, whose figure starts from the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def serve(
    engines: Engines,
    engine: str,
    model: str,
    inputs: str,
    threads: str,
    *,
    timer: Callable[[Run], object] = time_round,
) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What an engine prints is not an answer.
    feed = dict(np.load(inputs))
    load = engines[engine]()
    idle_mib, start = peak_mib(), time.perf_counter()
    run = load(model, feed, int(threads))
    loaded = {"ms": 1e3 * (time.perf_counter() - start), "idle_mib": idle_mib}
    print(json.dumps(loaded), file=answers)
    for line in sys.stdin:
        outputs = json.loads(line).get("outputs")
        print(json.dumps(first_run(run, outputs) if outputs else timer(run)), file=answers)


if __name__ == "__main__":
    serve(ENGINES, *sys.argv[1:])
