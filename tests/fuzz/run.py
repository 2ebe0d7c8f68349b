"""Writes the seeds of the fuzz targets, and runs each: python -m tests.fuzz.run BUILD."""

import argparse
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from tests.fuzz import file_seeds, model_seeds

MOST_BYTES = 1 << 14

# Its seeds, and the mutants of each in a quick run.
TARGETS = {
    "model": (model_seeds.seeds, 6),
    "numpy": (file_seeds.numpy_files, 300),
    "preset": (file_seeds.presets, 100),
    "suite": (file_seeds.suites, 1500),
    "tuning": (file_seeds.tuning_caches, 500),
}


def save_seed(folder: Path, seed: bytes) -> Path:
    path = folder / hashlib.sha1(seed).hexdigest()
    path.write_bytes(seed)
    return path


def collect_models_of_tests(build: Path, folder: Path) -> None:
    """The tests have a model for every operator and pass, in forms that ONNX's own cases lack."""
    environment = os.environ | {"TERCEL_FUZZ_SEEDS": str(folder)}
    environment["TERCEL_COMMAND"] = str(build.resolve() / "tercel")
    families = ("ml", "text", "training", "control_flow", "image_decoder")
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "tests.fuzz.collect"]
    for command in (
        [build / "tests/operators"],
        [build / "tests/engine"],
        [*pytest, *(f"tests/conformance/test_{family}.py" for family in families)],
    ):
        subprocess.run(command, env=environment, check=True)


def run_target(name: str, args: argparse.Namespace) -> int:
    program = args.build / "tests/fuzz" / name
    corpus = args.build / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    generate, mutants = TARGETS[name]
    seeds = [save_seed(corpus, seed) for seed in generate() if len(seed) <= MOST_BYTES]
    if args.seconds is None:
        done = subprocess.run([program, str(mutants), *seeds], stderr=subprocess.PIPE)
        if done.returncode != 0:
            sys.stderr.buffer.write(done.stderr[-20000:])
        return done.returncode
    if name == "model" and args.tests:
        collect_models_of_tests(args.tests, corpus)
    flags = [f"-max_total_time={args.seconds}", f"-max_len={MOST_BYTES}", "-timeout=20"]
    flags += [f"-artifact_prefix={program}-", "-print_final_stats=1", "-verbosity=0"]
    flags += ["-mutate_depth=2", "-entropic_scale_per_exec_time=1"]  # few models survive more
    if name == "suite":
        flags.append("-close_fd_mask=2")  # its warnings
    return subprocess.run([program, *flags, corpus]).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seconds", type=int, help="for each, under libFuzzer; else a quick run")
    parser.add_argument("--tests", type=Path, help="a build whose tests' models become seeds too")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    args = parser.parse_args()
    failed = [name for name in args.targets if run_target(name, args) != 0]
    if failed:
        print("failed:", *failed, file=sys.stderr)
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
