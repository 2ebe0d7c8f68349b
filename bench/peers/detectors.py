"""The worker of bench/detect_peer.py. Each side has its own defaults, and goes from a BGR frame to
NumPy boxes, scores and classes."""

import os
import sys

from bench.peers.engines import Array, Feed, Loader, Run
from bench.peers.worker import serve


def tercel() -> Loader:
    import tercel as engine

    def load(path: str, feed: Feed, threads: int) -> Run:
        detector = engine.Detector(path, device="cpu", threads=threads)

        def run() -> list[Array]:
            found = detector(feed["frame"], "bgr")
            return [found.boxes, found.scores, found.classes]

        return run

    return load


def ultralytics() -> Loader:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false")
    import ultralytics as engine

    engine.settings.update(sync=False)

    def load(path: str, feed: Feed, threads: int) -> Run:
        model = engine.YOLO(path, task="detect")

        def run() -> list[Array]:
            rows = model.predict(feed["frame"], device="cpu", verbose=False)[0].boxes.data.numpy()
            return [rows[:, :4], rows[:, 4], rows[:, 5]]

        return run

    return load


DETECTORS = {"tercel": tercel, "ultralytics": ultralytics}

if __name__ == "__main__":
    serve(DETECTORS, *sys.argv[1:])
