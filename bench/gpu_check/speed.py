"""The steps that time Tercel beside PyTorch. On a simulated GPU they run, and report no time."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from bench.gpu_check.machine import Failed, Machine, Skipped
from bench.models.detection import PLUGIN_DOMAIN
from bench.models.files import write_message
from bench.models.graph import Graph

HALF = ("--precision", "fp16")
BOXES, CLASSES, OBJECTS, KEEP = 8400, 80, 60, 100
SCORE_THRESHOLD, IOU_THRESHOLD = 0.25, 0.45


def generate(machine: Machine, family: str) -> Path:
    """At full size, which is too large to pack and too slow to simulate."""
    scale = "0.0625" if machine.simulated else "1"
    folder = machine.folder / "timed" / family
    if not folder.exists():
        machine.python("bench.models", folder, family, "--scale", scale)
    return next(folder.glob("*/model.onnx"))


def bench(machine: Machine, model: Path, *flags: str) -> Any:
    return machine.tercel_json("bench", model, "--duration", "1", *flags)


def require_pytorch() -> None:
    if not (find_spec("torch") and find_spec("torchvision")):
        raise Skipped("PyTorch and torchvision are not installed")


def peer(machine: Machine, *arguments: str) -> Any:
    require_pytorch()
    flags = (
        ["--device", "cpu", "--runs", "1"] if machine.simulated else ["--device", machine.device]
    )
    return json.loads(machine.python("bench.gpu_check.peer", *arguments, *flags))


def counts(ours: Any) -> str:
    keys = ("step_count", "graph_launches", "host_syncs")
    return "not timed; " + ", ".join(f"{key} {ours[key]}" for key in keys)


def timing(ours: Any) -> str:
    return counts(ours) if ours["simulated"] else f"{ours['latency_ms']['median']:.3f} ms/inference"


def side_by_side(ours_ms: float, theirs_ms: float, name: str) -> str:
    return f"{ours_ms:.3f} ms, {name} {theirs_ms:.3f} ms: {theirs_ms / ours_ms:.2f}x"


def loads(machine: Machine, model: Path) -> dict[str, Any]:
    """Three loads in a row. The one without the tuner also warms the disk's cache."""
    (cache := machine.folder / "loads.tuning").unlink(missing_ok=True)
    tuned = ("--tuning-cache", str(cache))
    settings = {"untuned": ("--disable", "tuning"), "first": tuned, "second": tuned}
    return {name: bench(machine, model, *HALF, *flags) for name, flags in settings.items()}


def load_times(found: dict[str, Any]) -> str:
    return ", ".join(f"{name} load {one['load_ms']:.0f} ms" for name, one in found.items())


def readiness(machine: Machine) -> str:
    model = generate(machine, "resnet50")
    if machine.simulated:
        return counts(bench(machine, model, *HALF))
    return load_times(loads(machine, model))


def classifier(machine: Machine, family: str) -> str:
    ours = bench(machine, generate(machine, family), *HALF)
    theirs = peer(machine, "classifier", family.replace("-", "_"))
    if ours["simulated"]:
        return counts(ours)
    return side_by_side(ours["latency_ms"]["median"], theirs["ms"], "PyTorch")


def detector(machine: Machine, family: str) -> str:
    ours = bench(machine, generate(machine, family), *HALF)
    if ours["simulated"]:
        return counts(ours)
    return f"{ours['latency_ms']['median']:.3f} ms, ready in {ours['load_ms']:.0f} ms"


def write_nms_inputs(folder: Path) -> None:
    """Boxes crowded around a few objects, of which about a quarter pass the threshold."""
    rng = np.random.default_rng(0)
    owner = rng.integers(OBJECTS, size=BOXES)
    centre = rng.uniform(50, 590, (OBJECTS, 2))[owner] + rng.normal(0, 8, (BOXES, 2))
    half = rng.uniform(20, 80, (OBJECTS, 2))[owner] * rng.uniform(0.8, 1.2, (BOXES, 2))
    scores = rng.uniform(0, 0.05, (BOXES, CLASSES))
    scores[np.arange(BOXES), owner % CLASSES] = rng.uniform(0, 1, BOXES) ** 5
    np.save(folder / "boxes.npy", np.hstack([centre - half, centre + half])[None].astype("f4"))
    np.save(folder / "scores.npy", scores[None].astype("f4"))


def write_nms_model(path: Path) -> None:
    graph = Graph("nms")
    graph.model.opset_import.add(domain=PLUGIN_DOMAIN, version=1)
    inputs = [graph.input("boxes", [1, BOXES, 4]), graph.input("scores", [1, BOXES, CLASSES])]
    settings = {"score_threshold": SCORE_THRESHOLD, "iou_threshold": IOU_THRESHOLD}
    total, _, kept, _ = graph.node(
        "EfficientNMS_TRT", inputs, 4, domain=PLUGIN_DOMAIN, max_output_boxes=KEEP, **settings
    )
    graph.output("total", total, [1, 1], TensorProto.INT32)
    graph.output("kept", kept, [1, KEEP])
    write_message(path, graph.model)


def nms(machine: Machine) -> str:
    """Both sides are timed on the device, with their inputs already there."""
    model, inputs = Path("nms.onnx"), ["--input=boxes=boxes.npy", "--input=scores=scores.npy"]
    write_nms_inputs(machine.folder)
    write_nms_model(machine.folder / model)
    machine.tercel("run", model, *inputs, "--output", "nms.npz")
    ours = bench(machine, model, *inputs, "--profile")
    theirs = peer(machine, "nms", str(SCORE_THRESHOLD), str(IOU_THRESHOLD), str(KEEP))
    with np.load(machine.folder / "nms.npz") as found:
        kept = found["kept"][0, : found["total"].item()].tolist()
    if kept != theirs["scores"]:
        raise Failed(f"Tercel and torchvision keep different boxes\n{kept}\n{theirs['scores']}")
    if ours["simulated"]:
        return counts(ours)
    ours_ms = sum(step["ms"] for step in ours["profile"] if "NMS" in step["op"].upper())
    return side_by_side(ours_ms, theirs["ms"], "torchvision")
