"""The worker of bench/callers.py. Threads call one loaded model, each again as soon as it has its
answer. Every engine has its defaults, but that OpenVINO is told to favour throughput."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.peers.engines import Engines, Run, onnxruntime, openvino, tercel
from bench.peers.worker import serve, times_over

CALLERS = 4
SECONDS = 2.0

CROWDED: Engines = {
    "tercel": partial(tercel, strict=False),
    "onnxruntime": partial(onnxruntime, strict=False),
    "openvino": partial(openvino, strict=False, hint="THROUGHPUT"),
}


def time_crowd(run: Run) -> dict[str, object]:
    with ThreadPoolExecutor(CALLERS) as callers:
        list(callers.map(times_over, [run] * CALLERS, [SECONDS / 10] * CALLERS))
        start = time.perf_counter()
        each = list(callers.map(times_over, [run] * CALLERS, [SECONDS] * CALLERS))
        elapsed = time.perf_counter() - start
    ms = [1e3 * seconds for times in each for seconds in times]
    return {"per_second": len(ms) / elapsed, "ms": ms}


if __name__ == "__main__":
    serve(CROWDED, *sys.argv[1:], timer=time_crowd)
