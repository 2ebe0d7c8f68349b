"""Builds the self-contained wheel into BUILD/dist, for `make wheel` and `make wheel-aarch64`."""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# In the same site-packages as the package.
NVIDIA_WHEELS = ":".join(
    f"$ORIGIN/../../nvidia/{name}/lib" for name in ("cudnn", "cu13", "cublas", "cuda_runtime")
)


def run(*line: object) -> str:
    return subprocess.run([*map(str, line)], check=True, text=True, stdout=subprocess.PIPE).stdout


def tool(*arguments: object) -> None:
    run(sys.executable, "-m", *arguments)


def system_licence(pattern: str) -> Path:
    """Of the package that has such a file."""
    package = re.split("[:,]", run("dpkg", "--search", pattern))[0]
    return Path("/usr/share/doc", package, "copyright")


def add_licences(tree: Path, libraries: Path) -> None:
    """auditwheel has given each library that it copied a name with a hash."""
    licences = [*libraries.glob("share/doc/*/copyright"), system_licence("*/DejaVuSans.ttf")]
    for copied in tree.glob("tercel.libs/*"):
        name = re.sub("-[0-9a-f]{8}", "", copied.name)
        if not (libraries / "lib" / name).exists():
            licences.append(system_licence(f"*/{name}"))
    [info] = tree.glob("*.dist-info")
    for licence in licences:
        shutil.copy(licence, info / "licenses" / licence.parent.name)


def add_backends(tree: Path, backends: list[Path]) -> None:
    """They are built apart, since a build has one toolkit."""
    for backend in backends:
        copied = shutil.copy(backend, tree / "tercel/native")
        run("patchelf", "--set-rpath", NVIDIA_WHEELS, copied)


@contextlib.contextmanager
def repacked(source: Path, target: Path) -> Iterator[Path]:
    """Gives the files of the one wheel in `source`, and then packs them as the one in `target`."""
    with tempfile.TemporaryDirectory() as folder:
        tool("wheel", "unpack", "--dest", folder, *source.iterdir())
        [tree] = Path(folder).iterdir()
        yield tree
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        tool("wheel", "pack", "--dest-dir", target, tree)


def arm_settings(build: Path) -> dict[str, str]:
    packages = build / "packages"
    folders = [build / "wheel-libraries/lib", *packages.glob("**/lib/aarch64-linux-gnu")]
    toolchain = ROOT / "cmake/aarch64.cmake"
    return {
        "CMAKE_ARGS": f"--toolchain={toolchain} -DTERCEL_PACKAGES={packages} -DTERCEL_CUDA=OFF",
        "_PYTHON_HOST_PLATFORM": "linux-aarch64",
        "AUDITWHEEL_LD_LIBRARY_PATH": ":".join(map(str, [*folders, "/usr/aarch64-linux-gnu/lib"])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda text: Path(text).resolve())
    parser.add_argument("--arm", action="store_true", help="cross-build it")
    parser.add_argument(
        "--backends", type=Path, nargs="*", default=[], help="builds of more CUDA backends"
    )
    args = parser.parse_args()
    libraries, dist = args.build / "wheel-libraries", args.build / "dist"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["PKG_CONFIG_PATH"] = str(libraries / "lib/pkgconfig")
    os.environ["SKBUILD_BUILD_DIR"] = str(args.build / "wheel")
    os.environ |= arm_settings(args.build) if args.arm else {"LD_LIBRARY_PATH": f"{libraries}/lib"}
    with tempfile.TemporaryDirectory() as folder:
        built, whole, repaired = (Path(folder, name) for name in ("built", "whole", "repaired"))
        tool("pip", "wheel", "--no-deps", "--wheel-dir", built, ROOT)
        with repacked(built, whole) as tree:
            add_backends(
                tree, [file for b in args.backends for file in b.glob("libtercel_cuda*.so")]
            )
        tool(
            "auditwheel",
            "repair",
            "--exclude=libcudart.so.12",
            "--wheel-dir",
            repaired,
            *whole.iterdir(),
        )
        with repacked(repaired, dist) as tree:
            add_licences(tree, libraries)
            backends = sorted(file.name for file in tree.glob("tercel/native/libtercel_cuda*"))
    print(f"CUDA backends: {', '.join(backends) or 'none, so this wheel runs on the CPU only'}")
    print(*dist.iterdir())


if __name__ == "__main__":
    main()
