"""Times a detector beside PyTorch, which runs the same ONNX file and must give the same outputs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench.gpu_check import networks, speed
from bench.gpu_check.machine import Machine
from bench.models.files import write_message
from bench.models.graph import Array

MOST_LOADS = 10
Tensors = Mapping[str, Array]


@dataclass(frozen=True)
class Differences:
    """From PyTorch's outputs in float32, as shares of their norm."""

    tercel_fp32: float
    tercel_fp16: float
    pytorch_fp16: float

    def are_small(self, ranked: bool) -> bool:
        """Float16 decides near ties anew, so a model that ranks its rows may keep other ones."""
        allowed = np.inf if ranked else max(0.01, 3 * self.pytorch_fp16)
        return self.tercel_fp32 < 0.01 and self.tercel_fp16 < allowed

    def __str__(self) -> str:
        fp16 = f"{self.tercel_fp16:.1e} in fp16 (PyTorch's own: {self.pytorch_fp16:.1e})"
        return f"outputs differ by {self.tercel_fp32:.1e} in fp32 and {fp16}"


@dataclass(frozen=True)
class Times:
    tercel_ms: float
    graph_ms: float
    compiled_ms: float | None
    """None if torch.compile has failed, which leaves the better of PyTorch's times unknown."""

    @property
    def ratio(self) -> float | None:
        return self.compiled_ms and min(self.graph_ms, self.compiled_ms) / self.tercel_ms

    def __str__(self) -> str:
        times = f"{self.tercel_ms:.3f} ms, PyTorch {self.graph_ms:.3f} ms"
        if not self.ratio:
            return f"{times}, and torch.compile failed"
        return f"{times}, compiled {self.compiled_ms:.3f} ms: {self.ratio:.2f}x the better"


@dataclass(frozen=True)
class Comparison:
    differences: Differences
    agrees: bool
    times: Times | None
    """None on the simulated GPU."""


def difference(got: Tensors, wanted: Tensors, ranked: bool) -> float:
    """The largest among the float outputs. Of `ranked` rows, each column is sorted first."""
    shares: list[float] = []
    for name in (name for name, array in wanted.items() if array.dtype.kind == "f"):
        a, b = (np.sort(side[name], 1) if ranked else side[name] for side in (got, wanted))
        error = np.linalg.norm(a - b) if a.shape == b.shape else np.inf
        shares.append(float(error / np.linalg.norm(b)))
    return float(np.max(shares))


def finish_tuning(machine: Machine, model: Path) -> None:
    """Each load tunes for three seconds at most, and the next one goes on."""
    for _ in range(MOST_LOADS):
        log = machine.tercel_with_log("inspect", model, "--plan", "--verbose", *speed.HALF)[1]
        if "the time for tuning is spent" not in log:
            return


def our_outputs(machine: Machine, model: Path, feeds: Tensors, precision: str) -> Tensors:
    outputs, flags = model.with_name("tercel.npz"), ["--precision", precision]
    for index, (name, array) in enumerate(feeds.items()):
        np.save(path := model.with_name(f"feed{index}.npy"), array)
        flags.append(f"--input={name}={path}")
    machine.tercel("run", model, *flags, "--output", outputs)
    return dict(np.load(outputs))


def compare(machine: Machine, file: Path, brightest: float) -> Comparison:
    """Without a final NMS, on both sides. `brightest` is the model's level of white."""
    model, folder = onnx.load(file), machine.folder.resolve() / "compared"
    networks.remove_nms(model)
    write_message(path := folder / "model.onnx", model)
    np.savez(
        folder / "feeds.npz",
        allow_pickle=False,
        **(feeds := networks.random_feeds(model, brightest)),
    )
    finish_tuning(machine, path)
    theirs = speed.peer(machine, "network", str(folder))
    if "failure" in theirs:
        machine.warnings.append(f"torch.compile failed: {theirs['failure']}")
    exact, rounded = (dict(np.load(folder / f"{name}.npz")) for name in ("exact", "timed"))
    ours = [our_outputs(machine, path, feeds, precision) for precision in ("fp32", "fp16")]
    ranked = networks.ranks_rows(model)
    differences = Differences(*(difference(got, exact, ranked) for got in (*ours, rounded)))
    times = None
    if not machine.simulated:
        timeline = machine.python_with_tercel("bench.gpu_check.timeline", path, machine.device)
        times = Times(json.loads(timeline)["ms"], theirs["graph_ms"], theirs["compiled_ms"])
    return Comparison(differences, differences.are_small(ranked), times)
