"""The main job: a detector finds the same boxes in photos on `ref`, the CPU and the GPU."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.gpu_check.machine import Failed, Machine, Skipped
from bench.gpu_check.networks import YOLOX
from bench.gpu_check.speed import timing

MIN_SCORE = 0.25


@dataclass(frozen=True)
class Tolerance:
    score: float
    pixels: float


EXACT = Tolerance(score=1e-4, pixels=0.01)
ROUNDED = Tolerance(score=0.01, pixels=1)
"""For products of 11 bits, and for int8, where a sum that is rounded otherwise moves a level."""


@dataclass(frozen=True)
class Job:
    """A folder of `model.onnx`, `photos/`, and `job.json` with the other fields."""

    folder: Path
    name: str
    flags: list[str]
    preset: str = "auto"

    @staticmethod
    def read(folder: Path) -> "Job":
        return Job(folder, **json.loads((folder / "job.json").read_text()))

    def write(self) -> None:
        fields = {"name": self.name, "flags": self.flags, "preset": self.preset}
        (self.folder / "job.json").write_text(json.dumps(fields))

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def photos(self) -> list[Path]:
        return sorted((self.folder / "photos").iterdir())


def main_job(machine: Machine) -> Job:
    """The demo stands in for yolox-nano where the pack was made without test data."""
    yolox = machine.folder / YOLOX
    return Job.read(yolox if yolox.is_dir() else machine.folder / "demo")


Detections = dict[str, list[Any]]
"""As `tercel run --json` gives them, by the photo's name."""


def detect(machine: Machine, job: Job, *flags: str, device: str = "") -> Detections:
    """Weak ones too, so that a score that falls just short of MIN_SCORE still finds its partner."""
    flags = (*job.flags, "--min-score", "0", *flags)
    found = machine.tercel_json("run", job.model, *job.photos, *flags, device=device)
    images = [image for run in found["runs"] for image in run["images"]]
    return {Path(image["file"]).name: image["detections"] for image in images}


def agree(one: Any, other: Any, tolerance: Tolerance) -> bool:
    sides = zip(one["box"], other["box"], strict=True)
    return (
        one["class"] == other["class"]
        and abs(one["score"] - other["score"]) <= tolerance.score
        and all(abs(a - b) <= tolerance.pixels for a, b in sides)
    )


def unmatched(these: Sequence[Any], those: Sequence[Any], tolerance: Tolerance) -> Iterator[Any]:
    free = list(those)
    for one in (one for one in these if not one["score"] < MIN_SCORE):
        partner = next((other for other in free if agree(one, other, tolerance)), None)
        if partner is None:
            yield one
        else:
            free.remove(partner)


def differences(got: Detections, wanted: Detections, tolerance: Tolerance) -> Iterator[str]:
    for photo, theirs in wanted.items():
        ours = got.get(photo, [])
        yield from (f"{photo}: missing {one}" for one in unmatched(theirs, ours, tolerance))
        yield from (f"{photo}: extra {one}" for one in unmatched(ours, theirs, tolerance))


def require_same(got: Detections, wanted: Detections, tolerance: Tolerance) -> str:
    count = sum(one["score"] >= MIN_SCORE for found in wanted.values() for one in found)
    if not count:
        raise Failed("ref finds nothing, so there is nothing to compare")
    if wrong := list(differences(got, wanted, tolerance)):
        raise Failed("\n".join(["the boxes differ from ref's", *wrong]))
    return f"ref's {count} boxes in {len(wanted)} photo{'s' * (len(wanted) != 1)}"


def reference(machine: Machine, job: Job) -> Detections:
    """Kept for the later steps."""
    kept = job.folder / "ref.json"
    if not kept.exists():
        kept.write_text(json.dumps(detect(machine, job, device="ref")))
    found: Detections = json.loads(kept.read_text())
    return found


def compare(machine: Machine, job: Job, tolerance: Tolerance, *flags: str, device: str = "") -> str:
    got = detect(machine, job, *flags, device=device)
    same = require_same(got, reference(machine, job), tolerance)
    if machine.simulated:
        return f"{job.name}: {same}; not timed"
    flags = (*job.flags, *flags, "--duration", "1")
    timed = machine.tercel_json("bench", job.model, job.photos[0], *flags, device=device)
    return f"{job.name}: {same}; {timing(timed)}"


def on_cpu(machine: Machine) -> str:
    return compare(machine, main_job(machine), EXACT, device="cpu")


def on_gpu(machine: Machine, precision: str) -> str:
    tolerance = EXACT if precision == "fp32" else ROUNDED
    flags = ("--precision", precision, "--strict-device")
    return compare(machine, main_job(machine), tolerance, *flags)


def by_preset(machine: Machine, job: Job, *flags: str, device: str = "") -> Detections:
    flags = ("--preset", job.preset, "--score-threshold", str(MIN_SCORE / 2), "--json", *flags)
    lines = machine.tercel("detect", job.model, *job.photos, *flags, device=device).splitlines()
    return {Path(frame["file"]).name: frame["detections"] for frame in map(json.loads, lines)}


def pixels_to_boxes(machine: Machine) -> str:
    """The time is that of a 1920x1080 frame in float16."""
    job = main_job(machine)
    got = by_preset(machine, job, "--precision", "fp32", "--strict-device")
    same = require_same(got, by_preset(machine, job, device="ref"), EXACT)
    if machine.simulated:
        return f"{job.name}: {same}; not timed"
    flags = ("--detect", "--preset", job.preset, "--precision", "fp16", "--duration", "1")
    return f"{job.name}: {same}; {timing(machine.tercel_json('bench', job.model, *flags))}"


def with_our_kernels(machine: Machine, folder: str, precision: str) -> str:
    """They replace the libraries wherever they can. With --tune, each of their variants is held to
    the library on each layer, which the simulated GPU would take hours for."""
    if not (machine.folder / folder).is_dir():
        raise Skipped("it was not packed")
    job = Job.read(machine.folder / folder)
    flags = ["--precision", precision, "--disable", "library-kernels"]
    flags += [] if machine.simulated else ["--tune"]
    steps = machine.tercel_json("inspect", job.model, "--plan", *flags)["steps"]
    same = require_same(
        by_preset(machine, job, *flags), by_preset(machine, job, device="ref"), ROUNDED
    )
    if any("of the kernel" in warning for warning in machine.warnings):
        raise Failed("", "a kernel of ours gives other results than the library")
    if not (ours := sum("mma" in step["kernel"] for step in steps)):
        raise Failed("", "no layer runs on our tensor-core kernels")
    return f"{job.name}: {same}; {ours} steps on our tensor-core kernels"


def in_int8(machine: Machine) -> str:
    job = Job.read(machine.folder / "int8")
    steps = machine.tercel_json("inspect", job.model, "--plan")["steps"]
    layers = sum(step["kernel"].startswith(("cudnn_int8", "mma_int8")) for step in steps)
    result = compare(machine, job, ROUNDED, "--precision", "fp32")
    if not layers:
        raise Failed(f"{result}, but none of its layers runs in int8 on tensor cores")
    return f"{result}; {layers} layers on tensor cores"


def tuned(machine: Machine) -> str:
    """The boxes and the time are those of later processes, which only read the cache."""
    job, cache = Job.read(machine.folder / "demo"), machine.folder / "demo.tuning"
    flags = ("--precision", "fp16", "--tuning-cache", str(cache))
    machine.tercel("inspect", job.model, "--plan", "--tune", *flags)
    if not cache.is_file():
        raise Failed("--tune wrote no cache")
    result = compare(machine, job, ROUNDED, *flags)
    if machine.simulated:
        return result
    flags = ("--precision", "fp16", "--disable", "tuning")
    untuned = machine.tercel_json("bench", job.model, job.photos[0], *flags, "--duration", "1")
    return f"{result}; untuned {timing(untuned)}"
