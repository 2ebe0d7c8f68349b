"""Times tercel.Detector against Ultralytics' `predict` on ONNX Runtime, from a 1920x1080 frame in
memory to boxes, on the CPU. The two take turns in processes of their own."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from bench.peers.detectors import DETECTORS
from bench.peers.engines import Array
from bench.peers.process import ROOT, Failed, Worker, last_line

SIZE = 1920, 1080
MOST_PIXELS_APART, MOST_SCORE_APART = 0.5, 0.005


class DetectorWorker(Worker):
    module = "bench.peers.detectors"


def first_results(worker: Worker, path: Path) -> list[Array]:
    worker.answer()
    worker.ask(outputs=str(path))
    with np.load(path) as arrays:
        return list(arrays.values())


def pixels_apart(ours: list[Array], theirs: list[Array]) -> float:
    """The largest distance between a corner of one side's box and that of its twin."""
    (boxes, scores, classes), (their_boxes, their_scores, their_classes) = ours, theirs
    if len(boxes) != len(their_boxes) or not len(boxes):
        raise Failed(f"Tercel finds {len(boxes)} boxes, and Ultralytics {len(their_boxes)}")
    distances = abs(boxes[:, None] - their_boxes).max(2)
    unlike = (classes[:, None] != their_classes) | (
        abs(scores[:, None] - their_scores) > MOST_SCORE_APART
    )
    distances[unlike] = np.inf
    apart = float(max(distances.min(0).max(), distances.min(1).max()))
    if apart > MOST_PIXELS_APART:
        raise Failed(f"the two sides' boxes are up to {apart:.2f} pixels apart")
    return apart


def share_outside_network(build: Path, model: Path, frame: Path) -> float:
    line = [build / "tercel", "bench", model, frame, "--detect", "--profile", "--json"]
    done = subprocess.run([*map(str, line), "--device", "cpu"], capture_output=True, text=True)
    if done.returncode:
        raise Failed(last_line(done.stderr))
    return float(json.loads(done.stdout)["outside_network"])


def measure(args: argparse.Namespace, scratch: Path) -> dict[str, float]:
    frame = ImageOps.fit(ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB"), SIZE)
    frame.save(scratch / "frame.png")
    np.savez(scratch / "frame.npz", frame=np.ascontiguousarray(np.asarray(frame)[..., ::-1]))
    os.environ["YOLO_CONFIG_DIR"] = str(scratch)  # in place of the user's own settings
    with ExitStack() as stack:
        workers, results = [], []
        for name in DETECTORS:
            worker = DetectorWorker(args.build, name, args.model, scratch / "frame.npz", 0)
            workers.append(stack.enter_context(closing(worker)))
            results.append(first_results(worker, scratch / f"{name}.npz"))
        apart = pixels_apart(*results)
        rounds = [[worker.ask()["ms"] for worker in workers] for _ in range(args.rounds)]
    low, middle, high = statistics.quantiles(theirs / ours for ours, theirs in rounds)
    return {
        "detections": len(results[0][0]),
        "pixels_apart": apart,
        "tercel_ms": statistics.median(ours for ours, _ in rounds),
        "ultralytics_ms": statistics.median(theirs for _, theirs in rounds),
        "ratio": middle,
        "ratio_low": low,
        "ratio_high": high,
        "outside_network": share_outside_network(args.build, args.model, scratch / "frame.png"),
    }


REPORT = """\
boxes        {detections} on both sides, at most {pixels_apart:.3f} pixels apart
Tercel       {tercel_ms:.1f} ms, with {outside_network:.1%} of its steps' time outside the network
Ultralytics  {ultralytics_ms:.1f} ms
ratio        {ratio:.2f}, with quartiles of {ratio_low:.2f} and {ratio_high:.2f}"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.detect_peer", description=__doc__)
    parser.add_argument("model", type=Path, help="an Ultralytics export that detects boxes")
    parser.add_argument("photo", type=Path, help="it is cut and resized to make the frame")
    parser.add_argument("--rounds", type=int, default=40, help="turns for each side (default 40)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="Tercel's build folder")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    args = parser.parse_args()
    if args.rounds < 2:
        parser.error("--rounds must be at least 2")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            figures = measure(args, Path(scratch))
    except (Failed, OSError) as error:
        sys.exit(f"detect_peer: {error}")
    print(json.dumps(figures) if args.json else REPORT.format(**figures))


if __name__ == "__main__":
    main()
