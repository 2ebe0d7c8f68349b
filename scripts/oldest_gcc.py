"""Checks that the oldest GCC that we support accepts the product's C sources. It generates no code.

Usage: oldest_gcc.py BUILD
"""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy import Command, one_command_a_file

COMPILER = "gcc-11"  # Ubuntu 22.04's
TESTS = Path(__file__).resolve().parent.parent / "tests"


def is_accepted(entry: Command) -> bool:
    line = [COMPILER, *shlex.split(entry["command"])[1:], "-fsyntax-only", "-Werror"]
    output = line.index("-o")
    del line[output : output + 2]
    return subprocess.run(line, cwd=entry["directory"], check=False).returncode == 0


def main() -> int:
    commands = one_command_a_file(Path(sys.argv[1]).resolve())
    entries = [e for f, e in commands.items() if f.suffix == ".c" and not f.is_relative_to(TESTS)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        accepted = list(pool.map(is_accepted, entries))
    print(f"{COMPILER}: {sum(accepted)} of {len(accepted)} files are accepted")
    return 0 if accepted and all(accepted) else 1


if __name__ == "__main__":
    sys.exit(main())
