"""Times a model with its inputs and outputs on the GPU, lists its kernels, and prints JSON."""

import argparse
import json
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import onnx
import tercel
import torch

from bench.gpu_check.networks import random_feeds

TIMED_RUNS, TRACED_RUNS = 300, 20


def runner(model: str, device: str) -> Callable[[], Any]:
    """The function returns when the GPU is done."""
    session = tercel.InferenceSession(model, device=device, precision="fp16")
    arrays = random_feeds(onnx.load(model, load_external_data=False))
    feeds = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
    results = zip(session.get_outputs(), session.run(None, feeds), strict=True)
    out = {output.name: torch.from_numpy(array).to(device) for output, array in results}
    return lambda: session.run(None, feeds, out=out)


def median_ms(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(TIMED_RUNS):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def kind_of(kernel: str) -> str:
    """Our kernels keep their names, without template arguments. The libraries' have hundreds."""
    if re.search("cudnn|cublas|cutlass|xmma|nvjet|gemm|gemv|splitK", kernel):
        return "library"
    return re.split(r"[<(]", kernel.replace("(anonymous namespace)::", ""))[0].split()[-1]


def trace(run: Callable[[], Any]) -> list[Any]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(TRACED_RUNS):
            run()
    events = profiler.events() or []
    return [event for event in events if event.device_type == torch.autograd.DeviceType.CUDA]


def kernels(events: list[Any]) -> list[dict[str, Any]]:
    """For one run: how often each kind is launched, and the time from its starts to its ends."""
    durations = defaultdict(list)
    for event in events:
        durations[kind_of(event.name)].append(event.time_range.elapsed_us())
    return [
        {"kernel": kind, "launches": len(us) / TRACED_RUNS, "us": round(sum(us) / TRACED_RUNS, 1)}
        for kind, us in sorted(durations.items(), key=lambda item: -sum(item[1]))
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gpu_check.timeline", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("device")
    parser.add_argument("--kernels", action="store_true", help="list them too")
    args = parser.parse_args()
    run = runner(args.model, args.device)
    ms = median_ms(run)
    print(json.dumps({"ms": ms, "kernels": kernels(trace(run)) if args.kernels else []}))


if __name__ == "__main__":
    main()
