"""Checks Tercel on this machine's GPU, times it beside PyTorch, and writes one report."""

import argparse
import os
import re
import signal
import sys
import tempfile
import time
import traceback
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bench.gpu_check import correctness, detections, measurements, networks, speed, suites
from bench.gpu_check.machine import Failed, Machine, OutOfTime, Skipped
from bench.gpu_check.report import Outcome, write_report
from bench.gpu_check.step import Step

CHECK_SECONDS = 560


def cases(folder: str, precision: str) -> Callable[[Machine], str]:
    return partial(correctness.cases, folder=folder, precision=precision)


def detector_step(precision: str, budget: float) -> Step:
    return Step(f"detector, {precision}", partial(detections.on_gpu, precision=precision), budget)


def operator_step(precision: str, budget: float) -> Step:
    return Step(f"operators, {precision}", partial(suites.operators, precision=precision), budget)


def speed_step(run: Callable[..., str], family: str, budget: float) -> Step:
    return Step(f"speed of {family}, fp16", partial(run, family=family), budget)


def sanitizer_step(tool: str, budget: float) -> Step:
    return Step(tool, partial(correctness.sanitizer, tool=tool), budget)


def kernel_sanitizer_step(tool: str, budget: float) -> Step:
    run = partial(correctness.kernels_under_sanitizer, tool=tool)
    return Step(f"kernels under {tool}", run, budget)


def forced_step(folder: str, precision: str) -> Step:
    run = partial(detections.with_our_kernels, folder=folder, precision=precision)
    return Step(f"our kernels, {folder}", run, 45)


DEVICE = Step("device", correctness.identify, 60)
# The main job comes first, then what the simulated GPU can least vouch for, then breadth. The
# budgets add up to more than the time limit, so it is the last steps that a slow machine loses.
STEPS = [
    detector_step("fp32", 30),
    detector_step("fp16", 20),
    detector_step("tf32", 20),
    forced_step("demo", "fp16"),
    *(forced_step(name, "fp16") for name in networks.TRAINED),
    forced_step("int8", "fp32"),
    Step("detector on the CPU", detections.on_cpu, 10),
    Step("pixels to boxes", detections.pixels_to_boxes, 30),
    Step("frames and crops", suites.frames, 15),
    Step("CUDA graphs", correctness.graphs, 15),
    Step("order within graphs", correctness.ordering, 90),
    Step("long product, fp16", correctness.long_product, 10),
    Step("models, fp32", cases("cases", "fp32"), 40),
    Step(
        "streams, device pointers, concurrent contexts",
        partial(suites.backend, pattern="streams/*"),
        25,
    ),
    Step("the caller's capture", partial(suites.backend, pattern="capture/*"), 25),
    Step("DLPack", correctness.dlpack, 20),
    Step("detector, int8", detections.in_int8, 45),
    speed_step(speed.classifier, "resnet50", 40),
    Step("detector, tuned", detections.tuned, 60),
    operator_step("fp16", 90),
    operator_step("fp32", 90),
    Step("backend's kernels", partial(suites.backend, pattern="!(streams|capture)/*"), 45),
    Step("trained models, tf32", cases("cases/trained", "tf32"), 15),
    Step("trained models, fp16", cases("cases/trained", "fp16"), 15),
    Step("speed of NMS", speed.nms, 25),
    kernel_sanitizer_step("memcheck", 90),
    kernel_sanitizer_step("racecheck", 180),
    sanitizer_step("memcheck", 40),
    Step(
        "int8 operators",
        partial(suites.operators, precision="fp32", pattern="@(integer|quantized)/*"),
        45,
    ),
    Step("load time of resnet50, fp16", speed.readiness, 30),
    speed_step(speed.classifier, "mobilenet-v2", 30),
    speed_step(speed.detector, "ssd-mobilenet-v2", 15),
    speed_step(speed.detector, "ssd-resnet50-fpn", 15),
    speed_step(speed.detector, "faster-rcnn-resnet50", 15),
    speed_step(speed.detector, "mask-rcnn-resnet50", 15),
    sanitizer_step("racecheck", 40),
    sanitizer_step("synccheck", 30),
    Step("models on ref", correctness.reference, 20),
]


def attempt(step: Step, machine: Machine) -> Outcome:
    try:
        return Outcome(step.name, "passed", step.run(machine))
    except Skipped as reason:
        return Outcome(step.name, "skipped", str(reason))
    except Failed as failure:
        status = "out of time" if isinstance(failure, OutOfTime) else "failed"
        return Outcome(step.name, status, failure.summary, str(failure))
    except Exception:  # A fault in one step must not cost the results of the others.
        return Outcome(step.name, "failed", "see below", traceback.format_exc())


def run_step(step: Step, machine: Machine, seconds: float) -> Outcome:
    start = time.monotonic()
    machine.deadline, machine.warnings = start + seconds, []
    outcome = attempt(step, machine)
    outcome.seconds = time.monotonic() - start
    if warnings := list(dict.fromkeys(machine.warnings)):
        outcome.summary += f"; **warnings: {len(warnings)}**"
        outcome.log = "\n".join([*warnings, outcome.log])
    return outcome


def run_steps(steps: Sequence[Step], machine: Machine, seconds: float, report: Path) -> bool:
    """Budgets are stretched where there is time to spare. The report is kept up to date."""
    end = time.monotonic() + seconds
    outcomes = [Outcome(step.name) for step in steps]
    write_report(report, outcomes, machine.simulated)
    for index, step in enumerate(steps):
        left, claims = end - time.monotonic(), sum(later.budget for later in steps[index:])
        if left > 0:
            allowed = min(left, step.budget * max(1, left / claims))
            outcomes[index] = run_step(step, machine, allowed)
        print(f"{outcomes[index].status:12}{step.name}: {outcomes[index].summary}", file=sys.stderr)
        write_report(report, outcomes, machine.simulated)
    return all(outcome.is_acceptable() for outcome in outcomes)


def unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(folder)
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--report", type=Path, default=Path("gpu-report.md"), help="default: %(default)s")
    add("--device", default="cuda", help="cuda (the default) or cuda:N")
    add(
        "--time-limit",
        type=float,
        metavar="S",
        help=f"for all steps ({CHECK_SECONDS}; none with --measure)",
    )
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 12), help="tests at once")
    add("--only", default="", metavar="REGEX", help="the steps to run, by name")
    add("--operators", default="*", metavar="PATTERN", help="the operator tests to run: 'conv/*'")
    add(
        "--measure",
        nargs="*",
        metavar="MODEL",
        help="write tables of the card and of these models (default: nine detectors) beside the "
        "report, instead of checking",
    )
    return parser


def chosen_steps(args: argparse.Namespace) -> list[Step]:
    known = STEPS if args.measure is None else measurements.steps(args.measure, args.report.parent)
    if steps := [step for step in known if re.search(args.only, step.name)]:
        return steps
    raise ValueError(f"--only matches none of: {'; '.join(step.name for step in known)}")


def time_limit(args: argparse.Namespace, steps: Sequence[Step]) -> float:
    if args.time_limit is not None:
        return float(args.time_limit)
    return CHECK_SECONDS if args.measure is None else sum(step.budget for step in steps)


def main() -> None:
    parser = make_parser()
    args = parser.parse_args()
    if not re.fullmatch(r"cuda(:\d+)?", args.device):
        parser.error(f"--device must be cuda or cuda:N, not {args.device!r}")
    # Exiting by an exception also ends the command that is running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        steps = [DEVICE, *chosen_steps(args)]
        with tempfile.TemporaryDirectory(prefix="tercel-gpu-check-") as folder:
            unpack(Path(sys.argv[0]), Path(folder))
            machine = Machine(Path(folder), args.device, args.jobs, args.operators)
            passed = run_steps(steps, machine, time_limit(args, steps), args.report)
    except (OSError, ValueError, re.error, zipfile.BadZipFile) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(args.report)
    sys.exit(0 if passed else 1)
