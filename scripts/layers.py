"""Fails on an include that points up the layers, or that closes a circle of headers.

Usage: layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

# From the bottom up. A folder includes only its own headers and those of folders before it here.
# docs/architecture.md says what each holds.
CORE = (
    "engine/base",
    "engine/graph",
    "parser",
    "engine/ops",
    "engine/passes",
    "engine/bounds",
    "engine/backend",
    "engine/tuning",
    "engine/plan",
    "engine/run",
    "engine/*",  # any other folder there is a backend, and sees no other backend
    "cuda",
    "plugins",
    "engine/api",
    "tools/edit",
    "tools/detect",
    "tools/accuracy",
    "tools/quantize",
)
# These see nothing of the core but include/tercel, and of each other only those before them.
CLIENTS = ("vision", "bench", "cli", "serving", "examples")
SOURCES = {".c", ".h", ".cu", ".cuh", ".def"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def folder_of(file: PurePosixPath) -> str:
    return "/".join(file.parts[: 2 if file.parts[0] in ("engine", "tools") else 1])


def place_of(folder: str) -> tuple[tuple[str, ...], int] | None:
    row = "engine/*" if folder.startswith("engine/") and folder not in CORE else folder
    return next(((stack, stack.index(row)) for stack in (CORE, CLIENTS) if row in stack), None)


def may_include(folder: str, other: str) -> bool:
    if other in (folder, "include"):
        return True
    ours, theirs = place_of(folder), place_of(other)
    return bool(ours and theirs and ours[0] is theirs[0] and theirs[1] < ours[1])


def read_includes(root: Path) -> dict[PurePosixPath, list[PurePosixPath]]:
    """For each source file, the project's files that it includes, wherever the compiler looks."""
    includes = {}
    for top in {"include", *(row.split("/")[0] for row in CORE + CLIENTS)}:
        for file in sorted(path for path in (root / top).rglob("*") if path.suffix in SOURCES):
            names = INCLUDE.findall(file.read_text())
            paths = (
                base / name for name in names for base in (file.parent, root, root / "include")
            )
            found = {path.resolve().relative_to(root) for path in paths if path.is_file()}
            includes[PurePosixPath(file.relative_to(root))] = sorted(map(PurePosixPath, found))
    return includes


def faults(root: Path) -> Iterator[str]:
    includes = read_includes(root.resolve())
    for file, headers in sorted(includes.items()):
        for header in headers:
            if not may_include(folder_of(file), folder_of(header)):
                yield f"{file}: {folder_of(file)} may not include {header}"
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        yield f"a circle of includes: {', '.join(map(str, reversed(error.args[1])))}"


def main() -> int:
    found = list(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    print("\n".join(found) or "layers: every include points down")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
