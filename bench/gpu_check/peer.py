"""Times PyTorch at its best, and prints the result as JSON."""

import argparse
import json
import statistics
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

from bench.gpu_check.torch_network import tensor_of, translate

WARM_UP_RUNS = 5


def median_ms(run: Callable[[], Any], args: argparse.Namespace) -> float:
    times = []
    for _ in range(min(WARM_UP_RUNS, args.runs) + args.runs):
        start = time.perf_counter()
        run()
        if args.device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[-args.runs :])


def capture(forward: Callable[[], Any]) -> Callable[[], Any]:
    """The same function as one CUDA graph. cuDNN's choices are made in the runs beforehand."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_RUNS):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = forward()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def classifier(args: argparse.Namespace) -> dict[str, Any]:
    """float16, channels last, batch norms folded. From host to host, as `tercel bench` times."""
    on_gpu = args.device != "cpu"
    layout = {"dtype": torch.half if on_gpu else torch.float, "memory_format": torch.channels_last}
    torch.backends.cudnn.benchmark = True
    model = fuse(torchvision.models.get_model(args.name).eval()).to(args.device, **layout)
    host = torch.rand(1, 3, 224, 224)
    images = host.to(args.device, copy=True)

    def forward() -> Any:
        return model(images.to(**layout)).float()

    compute = capture(forward) if on_gpu else forward

    def run() -> None:
        images.copy_(host)
        compute().cpu()

    return {"ms": median_ms(run, args)}


def network(args: argparse.Namespace) -> dict[str, Any]:
    """An ONNX file in float16 and channels last, from float32 on the GPU to float32 on the GPU. It
    is timed as one CUDA graph, of PyTorch's own kernels and then of what torch.compile makes."""
    on_gpu = args.device != "cpu"
    dtype = torch.half if on_gpu else torch.float
    torch.backends.cudnn.benchmark = True
    model, feeds = onnx.load(args.folder / "model.onnx"), dict(np.load(args.folder / "feeds.npz"))
    module, exact = translate(model, feeds, dtype)
    module.to(args.device)
    inputs = [tensor_of(array).to(args.device) for array in feeds.values()]

    def forward(*given: Any) -> list[Any]:
        layout = {"dtype": dtype, "memory_format": torch.channels_last}
        outputs = module(*(x.to(**layout) if x.dim() == 4 else x for x in given))
        return [y.float() if y.is_floating_point() else y for y in outputs]

    def timed(function: Callable[..., Any]) -> float:
        run = partial(function, *inputs)
        return median_ms(capture(run) if on_gpu else run, args)

    for name, outputs in (("exact", exact), ("timed", forward(*inputs))):
        results = zip(model.graph.output, outputs, strict=True)
        np.savez(args.folder / name, **{port.name: y.cpu().numpy() for port, y in results})
    times: dict[str, Any] = {"graph_ms": timed(forward), "compiled_ms": None}
    # A rehearsal traces the module, but spares the minutes of compiling it.
    compiled = torch.compile(forward, fullgraph=True, backend="inductor" if on_gpu else "eager")
    try:
        times["compiled_ms"] = timed(compiled)
    except Exception:  # It needs Triton and a C compiler, which the machine may lack.
        times["failure"] = traceback.format_exc()
    return times


def nms(args: argparse.Namespace) -> dict[str, Any]:
    """The threshold, batched_nms and the cut to the best: the work of one EfficientNMS_TRT."""
    boxes, scores = (
        torch.from_numpy(np.load(f"{name}.npy")[0]).to(args.device) for name in ("boxes", "scores")
    )

    def run() -> Any:
        rows, classes = (scores >= args.score_threshold).nonzero(as_tuple=True)
        passed = scores[rows, classes]
        kept = torchvision.ops.batched_nms(boxes[rows], passed, classes, args.iou_threshold)
        return passed[kept[: args.keep]]

    return {"ms": median_ms(run, args), "scores": run().tolist()}


def main() -> None:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--device", default="cuda")
    common.add_argument("--runs", type=int, default=200)
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = parser.add_subparsers(required=True)
    task = tasks.add_parser("classifier", parents=[common])
    task.add_argument("name", help="torchvision's name for it")
    task.set_defaults(task=classifier)
    task = tasks.add_parser("network", parents=[common])
    task.add_argument("folder", type=Path, help="with model.onnx and feeds.npz; gains the outputs")
    task.set_defaults(task=network)
    task = tasks.add_parser("nms", parents=[common], help="on boxes.npy and scores.npy")
    task.add_argument("score_threshold", type=float)
    task.add_argument("iou_threshold", type=float)
    task.add_argument("keep", type=int)
    task.set_defaults(task=nms)
    args = parser.parse_args()
    if args.device != "cpu":
        torch.cuda.set_device(torch.device(args.device).index or 0)
    with torch.no_grad():
        print(json.dumps(args.task(args)))


if __name__ == "__main__":
    main()
