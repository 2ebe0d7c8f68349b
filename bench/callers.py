"""Times Tercel, ONNX Runtime and OpenVINO's throughput mode on the CPU, while four threads call one
loaded model. The engines take turns in processes of their own."""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from bench.peers import subjects
from bench.peers.__main__ import count
from bench.peers.crowd import CROWDED
from bench.peers.engines import TITLES
from bench.peers.process import ROOT, Failed, Worker
from bench.peers.report import duration, escape, table

Rounds = dict[str, list[dict[str, Any]]]


class CrowdWorker(Worker):
    module = "bench.peers.crowd"


def measure(subject: subjects.Subject, args: argparse.Namespace) -> Rounds:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        inputs, workers = Path(scratch, "inputs.npz"), {}
        np.savez(inputs, allow_pickle=False, **subject.feed)
        for engine in CROWDED:
            model = subject.model if engine == "tercel" else subject.twin
            worker = CrowdWorker(args.build.resolve(), engine, model, inputs, args.threads)
            workers[engine] = stack.enter_context(closing(worker))
            worker.answer()
        rounds: Rounds = {engine: [] for engine in workers}
        for done in range(args.rounds):
            for engine in reversed(workers) if done % 2 else workers:
                rounds[engine].append(workers[engine].ask())
        return rounds


def line(model: str, rounds: Rounds) -> dict[str, str]:
    """A ratio is the median of the rounds' own, and p99 is of all rounds' calls together."""
    rates = {engine: [one["per_second"] for one in each] for engine, each in rounds.items()}
    ratios = {engine: np.median(np.divide(rates["tercel"], rates[engine])) for engine in rates}
    times = {engine: [ms for one in each for ms in one["ms"]] for engine, each in rounds.items()}
    return {
        "Model": escape(model),
        "Tercel, runs/s": duration(statistics.median(rates["tercel"])),
        **{f"Against {TITLES[e]}": f"{ratios[e]:.2f}" for e in rounds if e != "tercel"},
        **{f"{TITLES[e]} p99, ms": duration(float(np.percentile(times[e], 99))) for e in rounds},
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.callers", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="as for bench/compare-peers")
    add("--threads", type=count, default=2, help="each engine's threads (default 2)")
    add("--rounds", type=count, default=7, help="turns of two seconds for each engine (default 7)")
    add("--build", type=Path, default=ROOT / "build", help="Tercel's build folder")
    args = parser.parse_args()
    try:
        found = [subjects.find(name, None, with_batch=False) for name in args.models]
        lines = [line(subject.name, measure(subject, args)) for subject in found]
    except (Failed, OSError) as error:
        sys.exit(f"callers: {error}")
    print(table("Four callers", lines))


if __name__ == "__main__":
    main()
