"""The command line of bench/compare-peers."""

import argparse
import importlib.metadata
import itertools
import json
import os
import platform
import subprocess
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from bench.files import replace_file
from bench.models import FAMILIES
from bench.peers import subjects
from bench.peers.chart import chart
from bench.peers.engines import MODES, TITLES
from bench.peers.figures import Row, summarise
from bench.peers.measure import Measurement, Settings, measure
from bench.peers.process import ROOT, Failed, last_line
from bench.peers.report import markdown, progress
from bench.peers.subjects import BATCH, CACHE, DEFAULT_MODELS, EXPORTED

PEERS = [engine for engine in TITLES if engine != "tercel"]
EPILOG = f"""A MODEL is an .onnx file, a case folder, a name under $TERCEL_TEST_DATA/models, one of
the exported: {", ".join(EXPORTED)}, or one of the generated: {", ".join(FAMILIES)}.
The default is {", ".join(DEFAULT_MODELS)}.
The exit status is 1 if Tercel fails on a model or no peer confirms its outputs; speed does not
affect it."""


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({count(part) for part in text.split(",")})


def some_of(choices: list[str], text: str) -> list[str]:
    if not set(text.split(",")) <= set(choices):
        raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
    return [choice for choice in choices if choice in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/compare-peers",
        description="Time Tercel and its peers on the CPU, with their defaults and in float32.",
        epilog=EPILOG,
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", default=DEFAULT_MODELS)
    for flag, names in (("--peers", PEERS), ("--modes", list(MODES))):
        add(
            flag,
            type=partial(some_of, names),
            default=names,
            metavar="LIST",
            help=f"({','.join(names)})",
        )
    add("--threads", type=counts, default=[1, 2], metavar="LIST", help="thread counts (1,2)")
    add("--seconds", type=float, default=10, help="least time for each model's rounds (10)")
    add("--rounds", type=count, default=2, help="least number of rounds for each model (2)")
    add("--loads", type=count, default=3, help="how often each engine's loading is timed (3)")
    limit = f"time batch {BATCH} of a generated model if a run takes less than this (5)"
    add("--batch-limit", type=float, default=5, metavar="SECONDS", help=limit)
    folder: dict[str, Any] = {"type": Path, "metavar": "FOLDER"}
    add("--build", default=ROOT / "build", help="has tercel and libtercel.so (build)", **folder)
    add("--generated", help="has cases from `python -m bench.models --cases`", **folder)
    add("--output", default=CACHE, help="gets results.{md,json,svg} (build/peers)", **folder)
    args = parser.parse_intermixed_args()
    for name in ("tercel", "libtercel.so"):
        if not (args.build / name).is_file():
            parser.error(f"{args.build / name} is missing: run make, or give --build")
    if args.generated and not args.generated.is_dir():
        parser.error(f"{args.generated} is not a folder")
    for name in args.models:
        if name not in DEFAULT_MODELS and not subjects.can_find(name):
            parser.error(f"{name} is no file, case folder or known model")
    return args


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{command[0]} failed: {last_line(done.stderr)}")
    return done.stdout


def build_fma_peak() -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread", "-o"]
    source, program = Path(__file__).with_name("fma_peak.c"), CACHE / "fma-peak"
    output_of(*os.environ.get("CC", "cc").split(), source, *flags, program)
    return program


def has_bfloat16() -> bool:
    """OpenVINO then computes in it by default."""
    return bool({"avx512_bf16", "amx_bf16"} & set(Path("/proc/cpuinfo").read_text().split()))


def describe_machine(settings: Settings) -> dict[str, str]:
    tercel, demo = settings.build / "tercel", ROOT / "examples" / "demo" / "detector.onnx"
    flags = ["--device=cpu", "--threads=1", "--duration=0", "--json"]
    bench = json.loads(output_of(tercel, "bench", demo, *flags))
    versions = [f"Tercel {output_of(tercel, '--version').split()[-1]}"]
    versions += [f"{TITLES[peer]} {importlib.metadata.version(peer)}" for peer in settings.peers]
    hardware = f"{bench['hardware']}, {'with' if has_bfloat16() else 'no'} bfloat16"
    return {
        "Hardware": f"{hardware}, {len(os.sched_getaffinity(0))} logical CPUs",
        "Versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
    }


def compare(name: str, mode: str, settings: Settings, generated: Path | None) -> Row:
    try:
        subject = subjects.find(name, generated, with_batch=settings.batch_limit > 0)
        raw = measure(subject, mode, settings)
    except Failed as error:
        return Row(name, mode, raw=Measurement(notes=[str(error)]))
    return summarise(subject.name, mode, subject.gflop, raw)


def save(folder: Path, rows: list[Row], settings: Settings, machine: dict[str, str]) -> None:
    record = {"machine": machine, "settings": asdict(settings), "rows": list(map(asdict, rows))}
    for suffix, content in (
        ("json", json.dumps(record, indent=1, default=str) + "\n"),
        ("md", markdown(rows, settings, machine)),
        ("svg", chart(rows, settings.modes[0], settings.threads[-1], machine["Hardware"])),
    ):
        replace_file(folder / f"results.{suffix}", content.encode())


def run(args: argparse.Namespace) -> int:
    timing = args.seconds, args.rounds, args.loads, args.batch_limit
    engines = args.peers, args.modes, args.threads
    settings = Settings(args.build.resolve(), build_fma_peak(), *engines, *timing)
    machine = describe_machine(settings)
    rows, status = [], 0
    for name, mode in itertools.product(args.models, args.modes):
        if subjects.can_find(name):
            rows.append(compare(name, mode, settings, args.generated))
            status |= rows[-1].raw.tercel_failed or not rows[-1].agrees
        else:
            note = "skipped: TERCEL_TEST_DATA does not name a folder that has it under models/"
            rows.append(Row(name, mode, raw=Measurement(notes=[note])))
        print(progress(rows[-1]), file=sys.stderr)
        save(args.output, rows, settings, machine)
    print(markdown(rows, settings, machine), end="")
    print(f"Wrote {args.output}/results.md, .json and .svg", file=sys.stderr)
    return status


def main() -> int:
    args = parse_arguments()
    try:
        return run(args)
    except (Failed, OSError) as error:
        print(f"bench/compare-peers: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"Interrupted; any finished rows are in {args.output}", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
