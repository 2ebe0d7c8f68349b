"""Times int8 against float32 on the CPU, in Tercel and in ONNX Runtime.

    build/venv/bin/python -m bench.quantized [MODEL...]

Each model is quantized twice, by `tercel quantize` and by ONNX Runtime's quantizer (QDQ, uint8
activations, per-channel weights), and both engines run all three files in turn.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from bench.peers import subjects
from bench.peers.__main__ import count, counts
from bench.peers.engines import FLOAT32, TITLES, Array, key_of
from bench.peers.process import ROOT, Failed, Worker, environment, last_line

ENGINES = ("tercel", "onnxruntime")
FLOAT, OURS, THEIRS = "float32", "int8 by Tercel", "int8 by ONNX Runtime"

# In a process of its own, whose threads and log lines then trouble nothing.
PEER_QUANTIZER = """
import sys, types, numpy as np
from onnxruntime import quantization as q
model, inputs, output = sys.argv[1:]
feeds = [dict(np.load(inputs))]
q.quant_pre_process(model, output, skip_symbolic_shape=True)
reader = types.SimpleNamespace(get_next=lambda: feeds.pop() if feeds else None)
q.quantize_static(output, output, reader, per_channel=True, activation_type=q.QuantType.QUInt8)
"""


@dataclass
class Entry:
    model: str
    file: str
    engine: str
    threads: int
    error: float = 0
    """Of the first output, relative to Tercel's in float32."""
    ms: list[float] = field(default_factory=list)
    """The median of each round."""


def quantize(model: Path, inputs: Path, build: Path) -> dict[str, Path]:
    """Calibrates on the input that is timed, which is alone in its folder."""
    ours, theirs = (inputs.parents[1] / name for name in ("ours.onnx", "theirs.onnx"))
    commands: list[list[str | Path]] = [
        [build / "tercel", "quantize", model, "--calibration", inputs.parent, "--output", ours],
        [sys.executable, "-c", PEER_QUANTIZER, model, inputs, theirs],
    ]
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True, env=environment(build))
        if done.returncode:
            raise Failed(f"cannot quantize it: {last_line(done.stderr)}")
    return {FLOAT: model, OURS: ours, THEIRS: theirs}


def first_output(worker: Worker, file: Path) -> Array:
    worker.answer()
    worker.ask(outputs=str(file))
    with np.load(file) as outputs:
        return np.asarray(outputs["arr_0"], np.float64)


def relative_error(got: Array, want: Array) -> float:
    if got.shape != want.shape or not want.any():
        return float(not np.array_equal(got, want))
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def measure(name: str, args: argparse.Namespace) -> list[Entry]:
    subject = subjects.find(name, args.generated, with_batch=False)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        inputs = Path(scratch, "samples", "inputs.npz")
        inputs.parent.mkdir()
        np.savez(inputs, allow_pickle=False, **subject.feed)
        files = quantize(subject.twin, inputs, args.build)
        entries = [
            Entry(subject.name, file, engine, threads)
            for threads in args.threads
            for file in files
            for engine in ENGINES
        ]
        workers, outputs = [], []
        for entry in entries:
            engine = key_of(entry.engine, FLOAT32)
            worker = Worker(args.build, engine, files[entry.file], inputs, entry.threads)
            workers.append(stack.enter_context(closing(worker)))
            outputs.append(first_output(worker, Path(scratch, "outputs.npz")))
            entry.error = relative_error(outputs[-1], outputs[0])
        turns = list(zip(entries, workers, strict=True))
        for done in range(args.rounds):
            for entry, worker in reversed(turns) if done % 2 else turns:
                entry.ms.append(worker.ask()["ms"])
        return entries


def table(entries: list[Entry]) -> Iterator[str]:
    """Tercel's entry comes just before ONNX Runtime's for the same file."""
    times, errors = (
        " | ".join(f"{TITLES[e]}{what}" for e in ENGINES) for what in (", ms", ", error")
    )
    yield f"| Model | File | Threads | {times} | Against it | Against our float32 | {errors} |"
    yield "|---|---|" + "---:|" * 7
    float_ms = 0.0
    for ours, theirs in zip(entries[::2], entries[1::2], strict=True):
        ms, peer_ms = statistics.median(ours.ms), statistics.median(theirs.ms)
        float_ms = ms if ours.file == FLOAT else float_ms
        yield (
            f"| {ours.model} | {ours.file} | {ours.threads} | {ms:.2f} | {peer_ms:.2f} "
            f"| {peer_ms / ms:.2f}x | {float_ms / ms:.2f}x "
            f"| {ours.error:.1%} | {theirs.error:.1%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.quantized",
        description="Time int8 against float32 on the CPU, in Tercel and in ONNX Runtime.",
        epilog="A MODEL is as for bench/compare-peers. Errors are against Tercel's float32.",
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", default=["resnet50", "mobilenet-v2"])
    add("--threads", type=counts, default=[1, 2], metavar="LIST", help="thread counts (1,2)")
    add("--rounds", type=count, default=15, help="turns for each engine and file (15)")
    add("--build", type=Path, default=ROOT / "build", help="has tercel and libtercel.so (build)")
    add("--generated", type=Path, help="has cases from `python -m bench.models --cases`")
    add("--json", action="store_true", help="print every round, rather than a table of medians")
    args = parser.parse_intermixed_args()
    args.build = args.build.resolve()
    if not (args.build / "tercel").is_file():
        parser.error(f"{args.build / 'tercel'} is missing: run make, or give --build")
    entries = []
    for name in args.models:
        print(f"Measuring {name}", file=sys.stderr)
        try:
            entries += measure(name, args)
        except Failed as error:
            sys.exit(f"{name}: {error}")
    print(json.dumps([*map(asdict, entries)]) if args.json else "\n".join(table(entries)))


if __name__ == "__main__":
    main()
