"""build/peers/venv/bin/python -m bench.quantized [MODEL...]

Each model is quantized in several ways, and the engines run all the files in turn.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from bench.peers import process, subjects
from bench.peers.__main__ import count, counts
from bench.peers.engines import DEFAULTS, FLOAT32, TITLES, Array, key_of
from bench.quantized import files
from bench.quantized.worker import AVX2, ON_AVX2

ENGINES = ["tercel", "onnxruntime", "openvino"]


class Worker(process.Worker):
    module = "bench.quantized.worker"


@dataclass
class Entry:
    model: str
    threads: int
    form: str
    mode: str
    engine: str
    error: float = 0
    """Of the first output, relative to Tercel's in float32."""
    ms: list[float] = field(default_factory=list)
    """The median of each round."""


def first_output(worker: Worker, file: Path) -> Array:
    worker.answer()
    worker.ask(outputs=str(file))
    with np.load(file) as outputs:
        return np.asarray(outputs["arr_0"], np.float64)


def relative_error(got: Array, want: Array) -> float:
    if got.shape != want.shape or not want.any():
        return float(not np.array_equal(got, want))
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def list_entries(model: str, args: argparse.Namespace) -> list[Entry]:
    """The first row is float32, and the first engine of each row is Tercel."""
    mode = AVX2 if args.avx2 else DEFAULTS
    rows = [] if args.avx2 else [(files.FLOAT, FLOAT32)]
    rows += [(form, mode) for form in dict.fromkeys([files.FLOAT, *args.forms])]
    return [
        Entry(model, threads, *row, engine)
        for threads in args.threads
        for row in rows
        for engine in args.engines
    ]


def measure(name: str, args: argparse.Namespace) -> list[Entry]:
    subject = subjects.find(name, args.generated, with_batch=False)
    entries = list_entries(subject.name, args)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        inputs = Path(scratch, "samples", "inputs.npz")
        inputs.parent.mkdir()
        np.savez(inputs, allow_pickle=False, **subject.feed)
        forms = {entry.form for entry in entries}
        paths = {
            form: files.make(form, subject.twin, inputs, args.build, args.calibration)
            for form in forms
        }
        workers, outputs = [], []
        for entry in entries:
            engine = key_of(entry.engine, entry.mode)
            worker = Worker(args.build, engine, paths[entry.form], inputs, entry.threads)
            workers.append(stack.enter_context(closing(worker)))
            outputs.append(first_output(worker, Path(scratch, "outputs.npz")))
            entry.error = relative_error(outputs[-1], outputs[0])
        turns = list(zip(entries, workers, strict=True))
        for done in range(args.rounds):
            for entry, worker in reversed(turns) if done % 2 else turns:
                entry.ms.append(worker.ask()["ms"])
    return entries


def ratio(theirs: Entry, ours: Entry) -> str:
    return f"{statistics.median(a / b for a, b in zip(theirs.ms, ours.ms, strict=True)):.2f}"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(entries: list[Entry], engines: list[str]) -> Iterator[str]:
    titles = [TITLES[engine] for engine in engines]
    figures = ["Threads", *(f"{title}, ms" for title in titles)]
    figures += [f"Against {title}" for title in (*titles[1:], "our float32")] + ["Errors"]
    yield line(["Model", "File", *figures])
    yield "|---|---|" + "--:|" * len(figures)
    for first in range(0, len(entries), len(engines)):
        ours, *peers = row = entries[first : first + len(engines)]
        is_float32 = ours.form == files.FLOAT and ours.mode != DEFAULTS
        if is_float32:
            float32 = ours
        cells = [ours.model, "float32" if is_float32 else files.FORMS[ours.form], str(ours.threads)]
        cells += [f"{statistics.median(entry.ms):.2f}" for entry in row]
        cells += [ratio(other, ours) for other in (*peers, float32)]
        yield line([*cells, ", ".join(f"{entry.error:.1%}" for entry in row)])


def names(known: Iterable[str], text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(known):
        raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is none of {', '.join(known)}")
    return text.split(",")


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.quantized",
        description="Time int8 against float on the CPU, in Tercel and its peers.",
        epilog="A MODEL is as for bench/compare-peers. Errors are against Tercel's float32.",
    )
    add, forms, build = parser.add_argument, list(files.FORMS)[1:], process.ROOT / "build"
    add("models", nargs="*", metavar="MODEL", default=["yolo11n", "yolo11s"])
    add("--forms", type=partial(names, forms), default=forms, help=f"({','.join(forms)})")
    add("--engines", type=partial(names, ENGINES), default=ENGINES, help=f"({','.join(ENGINES)})")
    add(
        "--calibration",
        type=Path,
        metavar="DIR",
        help="pictures for Tercel, with its default budget",
    )
    add("--avx2", action="store_true", help="hold Tercel and OpenVINO to AVX2 without VNNI")
    add("--threads", type=counts, default=[2], metavar="LIST", help="thread counts (2)")
    add("--rounds", type=count, default=15, help="turns for each engine and file (15)")
    add("--build", type=Path, default=build, help="has tercel and libtercel.so (build)")
    add("--generated", type=Path, help="has cases from `python -m bench.models --cases`")
    add("--json", action="store_true", help="print every round, rather than a table of medians")
    args = parser.parse_intermixed_args()
    args.build = args.build.resolve()
    if not (args.build / "tercel").is_file():
        parser.error(f"{args.build / 'tercel'} is missing: run make, or give --build")
    wanted = dict.fromkeys(["tercel", *args.engines])
    args.engines = [engine for engine in wanted if engine in ON_AVX2 or not args.avx2]
    return args


def main() -> None:
    args, entries = read_arguments(), []
    for name in args.models:
        print(f"Measuring {name}", file=sys.stderr)
        try:
            entries += measure(name, args)
        except process.Failed as error:
            sys.exit(f"{name}: {error}")
    rows = [json.dumps([*map(asdict, entries)])] if args.json else table(entries, args.engines)
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
