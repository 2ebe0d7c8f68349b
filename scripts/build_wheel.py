"""Builds the self-contained wheel into BUILD/dist. Usage: build_wheel.py BUILD (`make wheel`)"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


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


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    libraries, dist = build / "wheel-libraries", build / "dist"
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["PKG_CONFIG_PATH"] = str(libraries / "lib/pkgconfig")
    os.environ["LD_LIBRARY_PATH"] = str(libraries / "lib")
    os.environ["SKBUILD_BUILD_DIR"] = str(build / "wheel")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tool("pip", "wheel", "--no-deps", "--wheel-dir", scratch / "built", ROOT)
        tool("auditwheel", "repair", "--wheel-dir", scratch / "repaired", *scratch.glob("built/*"))
        tool("wheel", "unpack", "--dest", scratch / "tree", *scratch.glob("repaired/*"))
        [tree] = scratch.glob("tree/*")
        add_licences(tree, libraries)
        shutil.rmtree(dist, ignore_errors=True)
        dist.mkdir()
        tool("wheel", "pack", "--dest-dir", dist, tree)
    if not (build / "wheel/libtercel_cuda.so").exists():
        print("There was no CUDA toolkit with cuDNN, so this wheel runs on the CPU only.")
    print(*dist.iterdir())


if __name__ == "__main__":
    main()
