"""Holds replays of a model's CUDA graph to the same kernels run one after another, bit for bit.

In a graph, branches run side by side and kernels start early. A missing wait there reads what the
run before has left, so two different inputs take turns.
"""

import argparse
import sys

import numpy as np
import onnx
import tercel

from bench.gpu_check.networks import random_feeds


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gpu_check.ordering", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("device")
    parser.add_argument("runs", type=int)
    args = parser.parse_args()
    model = onnx.load(args.model, load_external_data=False)
    feeds = [random_feeds(model, seed=seed) for seed in range(2)]
    replayed, direct = (
        tercel.InferenceSession(args.model, device=args.device, precision="fp16", disable=disable)
        for disable in ("", "cuda-graphs")
    )
    wanted = [direct.run(None, feed) for feed in feeds]
    if all(a.tobytes() == b.tobytes() for a, b in zip(*wanted, strict=True)):
        sys.exit("both inputs give the same outputs, so a stale one would not show")
    for run in range(args.runs):
        for got, expected in zip(replayed.run(None, feeds[run % 2]), wanted[run % 2], strict=True):
            np.testing.assert_array_equal(got, expected, f"in run {run}")


if __name__ == "__main__":
    main()
