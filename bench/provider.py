"""Times a model in ONNX Runtime with Tercel as its provider, against Tercel's own session and
against ONNX Runtime alone. All three have their defaults, and take turns in one process."""

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.scoreboard.suite import import_tercel

PAUSE_SECONDS = 0.1  # for the last engine's threads to stop spinning


@functools.cache
def devices() -> list[Any]:
    """Registers the provider. That starts CUDA, so a process that forks calls this afterwards."""
    provider = import_tercel("tercel.onnxruntime_provider")
    name = provider.get_ep_name()
    onnxruntime.register_execution_provider_library(name, provider.get_library_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == name]


def through_provider(
    model: Path | bytes,
    settings: Mapping[str, str] | None = None,
    options: Any = None,
    index: int = 0,
) -> Any:
    options = options or onnxruntime.SessionOptions()
    options.add_provider_for_devices([devices()[index]], dict(settings or {}))
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def median_ms(run: Callable[[], object], runs: int) -> float:
    time.sleep(PAUSE_SECONDS)
    times = []
    for _ in range(runs + 2):
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[2:])


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.provider", description=__doc__)
    parser.add_argument("model", type=Path, help="with float32 inputs of fixed shapes")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--runs", type=int, default=10, help="in each round")
    args = parser.parse_args()
    sessions = {
        "Tercel": import_tercel().InferenceSession(args.model),
        "The provider": through_provider(args.model),
        "ONNX Runtime": onnxruntime.InferenceSession(args.model),
    }
    random = np.random.default_rng(0)
    feed = {x.name: random.random(x.shape, np.float32) for x in sessions["Tercel"].get_inputs()}
    rounds: dict[str, list[float]] = {name: [] for name in sessions}
    for done in range(args.rounds):
        for name in reversed(sessions) if done % 2 else sessions:
            run = functools.partial(sessions[name].run, None, feed)
            rounds[name].append(median_ms(run, args.runs))
    for name, times in rounds.items():
        ratio = np.median(np.divide(times, rounds["Tercel"]))
        print(f"{name}: {statistics.median(times):.2f} ms, {ratio:.3f} times Tercel's own time")


if __name__ == "__main__":
    main()
