"""Packs the GPU check into one file that Python runs: binaries, their libraries, and cases."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipapp
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

from bench.gpu_check import networks
from bench.gpu_check.detections import Job
from bench.gpu_check.networks import DEIM, YOLOX
from bench.models import FAMILIES, Options
from bench.models.cases import samples, write_generated_case
from bench.models.files import write_case, write_message
from examples.demo.scenes import make_scene

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples" / "demo"
MAX_BYTES = 50 << 20
SCALE = 1 / 16
SUITES = ("operators", "cuda", "vision")
BACKEND = "libtercel_cuda.so"
# The C and C++ runtimes and NVIDIA's libraries belong to the machine with the GPU.
NOT_PACKED = re.compile(
    r"(ld-linux|lib(c|m|dl|rt|pthread|resolv|anl|gcc_s|stdc\+\+)\.|libcu(da|dnn|blas)|libnv)"
)
EXAMPLES = """examples:
  python -m bench.gpu_check.pack build/gpu-check.pyz
  python -m bench.gpu_check.pack build/gpu-check.pyz --cases my-cases/
  python -m bench.gpu_check.pack build/gpu-check.pyz --exports build/exports
"""


def needed_libraries(binary: Path) -> dict[str, Path]:
    """What the loader finds for it, by the name that it asks for."""
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not NOT_PACKED.match(name)}


def add_binaries(build: Path, with_backend: bool, folder: Path) -> None:
    files = {
        "bin/tercel": build / "tercel",
    }
    files |= {f"bin/{suite}": build / "tests" / suite for suite in SUITES}
    if with_backend:
        files[f"lib/{BACKEND}"] = build / BACKEND
        files["bin/measure-card"] = build / "measure-card"
    for source in list(files.values()):
        if not source.is_file():
            raise ValueError(f"{source} is missing: run `make test`, with the CUDA toolkit")
        files |= {f"lib/{name}": path for name, path in needed_libraries(source).items()}
    for name, source in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source, folder / name)


def add_demo_case(command: Path, folder: Path) -> None:
    """The expected values are those of `ref`."""
    model = DEMO / "detector.onnx"
    images = np.stack([make_scene(seed).tensor() for seed in range(2)])
    with tempfile.TemporaryDirectory() as scratch:
        given, result = Path(scratch, "images.npy"), Path(scratch, "outputs.npz")
        np.save(given, images)
        flags = ["--device", "ref", "--input", f"images={given}", "--output", str(result)]
        subprocess.run([command, "run", model, *flags], stdout=subprocess.DEVNULL, check=True)
        with np.load(result) as outputs:
            write_case(folder, onnx.load(model), [({"images": images}, dict(outputs))])


def add_job(job: Job, model: Path, photos: Iterable[Path]) -> None:
    (job.folder / "photos").mkdir(parents=True)
    shutil.copyfile(model, job.model)
    for photo in photos:
        shutil.copyfile(photo, job.folder / "photos" / photo.name)
    job.write()


def add_detectors(command: Path, data: Path | None, folder: Path) -> None:
    demo = DEMO / "detector.onnx", [DEMO / "scene.png"]
    add_job(Job(folder / "demo", "the demo", []), *demo)
    add_job(int8 := Job(folder / "int8", "the demo", []), *demo)
    flags = [
        "--calibration",
        str(int8.folder / "photos"),
        "--output",
        str(int8.model),
        "--device",
        "cpu",
    ]
    subprocess.run([command, "quantize", demo[0], *flags], stdout=subprocess.DEVNULL, check=True)
    if data:
        photos = sorted(p for p in (data / "photos").iterdir() if p.suffix in (".png", ".jpg"))
        job = Job(folder / YOLOX, "yolox-nano", ["--letterbox", "--bgr"], "yolox")
        add_job(job, data / "models" / YOLOX / "model.onnx", photos)
        job = Job(folder / DEIM, DEIM, [], "rt-detr")
        add_job(job, data / "models" / DEIM / "model.onnx", photos[:1])
    else:
        print("no --data: the demo detector takes the place of yolox-nano", file=sys.stderr)


def add_exports(exports: Path, folder: Path) -> None:
    if not find_spec("torch"):
        raise ValueError("--exports needs PyTorch: use build/exporters-venv/bin/python")
    from bench.gpu_check.hollow import hollow

    for name in networks.EXPORTED:
        hollow(model := onnx.load(exports / f"{name}-640" / "model.onnx"))
        write_message(networks.packed(folder, name), model)


def add_generated_cases(families: list[str], folder: Path) -> None:
    for family in families:
        drawn = list(islice(samples(family, Options(scale=SCALE)), 2))
        write_generated_case(folder / family, family, Options(batch=2, scale=SCALE), drawn)


def add_python(folder: Path) -> None:
    for package in (ROOT / "bench", ROOT / "python" / "tercel"):
        for source in package.rglob("*.py"):
            target = folder / source.relative_to(package.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)


def write_archive(folder: Path, output: Path) -> None:
    partial = output.with_name(output.name + ".partial")
    try:
        entry = "bench.gpu_check.run:main"
        zipapp.create_archive(folder, partial, "/usr/bin/env python3", entry, compressed=True)
        if (size := partial.stat().st_size) > MAX_BYTES:
            raise ValueError(f"that makes {size / 2**20:.1f} MiB, over {MAX_BYTES >> 20} MiB")
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)


def pack(args: argparse.Namespace, folder: Path) -> None:
    add_binaries(args.build, not args.rehearsal, folder)
    for number, cases in enumerate(args.cases):
        if not any(cases.rglob("*.onnx")):
            raise ValueError(f"{cases} holds no case")
        shutil.copytree(cases, folder / "cases" / "trained" / f"{number}-{cases.resolve().name}")
    add_demo_case(args.build.resolve() / "tercel", folder / "cases" / "trained" / "demo")
    add_detectors(args.build.resolve() / "tercel", args.data, folder)
    add_generated_cases(args.models, folder / "cases" / "generated")
    if args.exports:
        add_exports(args.exports, folder)
    add_python(folder)
    write_archive(folder, args.output)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.gpu_check.pack",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("output", type=Path)
    add("--build", type=Path, default=ROOT / "build", help="the build folder")
    add("--cases", type=Path, nargs="+", default=[], help="more folders for `tercel verify`")
    add(
        "--data",
        type=Path,
        default=os.environ.get("TERCEL_TEST_DATA") or None,
        help=f"a folder with models/{YOLOX}, models/{DEIM} and photos (default: TERCEL_TEST_DATA)",
    )
    add(
        "--exports", type=Path, help="the exporters' folder, with Ultralytics' models for --measure"
    )
    add("--models", nargs="+", default=list(FAMILIES), help="generated ones (default: all)")
    add("--rehearsal", action="store_true", help=f"leave out {BACKEND}: simulate-gpu brings one")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            pack(args, Path(folder))
    except (ValueError, OSError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(f"{args.output}: {args.output.stat().st_size / 2**20:.1f} MiB", file=sys.stderr)


if __name__ == "__main__":
    main()
