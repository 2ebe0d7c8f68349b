"""Estimates with llvm-mca how busy the inner loops of the NEON products keep the multipliers.

A loop's peak is the rate of its multiplications alone, in the same model of the processor.
"""

import argparse
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

MCA = "llvm-mca-19"
PROCESSORS = ("cortex-a76", "cortex-a78", "neoverse-n1", "neoverse-v1")
PRODUCTS = Path("engine/CMakeFiles/tercel_neon_objects.dir/cpu/kernels/product")
MULTIPLIES = ("fmla", "sdot", "smmla", "smlal")
# The object file and the function of each arithmetic's full tile.
LOOPS = {
    "float32": ("float32", "strips_whole_4"),
    "int8": ("int8_tile", "strip_TC_PAIRS_4"),
    "int8, dotprod": ("int8_tile", "strip_TC_SIGNED_QUADS_4"),
    "int8, i8mm": ("int8_tile", "strip_TC_SIGNED_MATRICES_4"),
    "int16, dotprod": ("neon/split_tile", "quad_strips_whole_4"),
    "int16, i8mm": ("neon/split_tile", "matrix_strips_whole_4"),
}
INSTRUCTION = re.compile(r"^ +([0-9a-f]+):\t([^/\n]+)", re.MULTILINE)
BRANCH = re.compile(r"^(?:b\.\w+|cbn?z|tbn?z)\t.*?([0-9a-f]+) <.*")


@dataclass(frozen=True)
class Loop:
    lines: Sequence[str]

    @property
    def multiplications(self) -> list[str]:
        return [line for line in self.lines if line.startswith(MULTIPLIES)]

    @property
    def spills(self) -> list[str]:
        return [line for line in self.lines if re.search(r"\[(sp|x29)\b", line)]

    def runs_on(self, processor: str) -> bool:
        return processor == "neoverse-v1" or not any("smmla" in line for line in self.lines)

    def share_of_peak(self, processor: str) -> float:
        return cycles(self.multiplications, processor) / cycles(self.lines, processor)


def output_of(*line: object, given: str = "") -> str:
    return subprocess.run(
        [*map(str, line)], input=given, check=True, text=True, stdout=subprocess.PIPE
    ).stdout


def cycles(lines: Sequence[str], processor: str) -> int:
    source = "\n".join(["top:", *lines, ""])
    report = output_of(
        MCA, "-mtriple=aarch64", f"-mcpu={processor}", "-iterations=300", given=source
    )
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def innermost_loops(file: Path, function: str) -> Iterator[Loop]:
    listing = output_of(
        "aarch64-linux-gnu-objdump", "--no-show-raw-insn", f"--disassemble={function}", file
    )
    code = [(int(at, 16), text.strip()) for at, text in INSTRUCTION.findall(listing)]
    for end, text in code:
        if (branch := BRANCH.match(text)) and (start := int(branch[1], 16)) < end:
            body = [line for at, line in code if start <= at < end]
            if not any(BRANCH.match(line) for line in body):
                yield Loop([*body, f"{text[: branch.start(1)]}top"])


def main_loops(build: Path, name: str) -> list[Loop]:
    """Those with the most multiplications. The others take the rest of the rows or the depth."""
    file, function = LOOPS[name]
    loops = list(innermost_loops(build / PRODUCTS / f"{file}.c.o", function))
    most = max(len(loop.multiplications) for loop in loops)
    return [loop for loop in loops if len(loop.multiplications) == most]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.arm_loops", description=__doc__)
    parser.add_argument("build", type=Path, nargs="?", default=Path("build/aarch64"))
    build = parser.parse_args().build
    print(f"| Loop | {' | '.join(PROCESSORS)} | Spills |\n|---|{'--:|' * (len(PROCESSORS) + 1)}")
    for name in LOOPS:
        loops = main_loops(build, name)
        shares = [
            f"{min(loop.share_of_peak(p) for loop in loops):.0%}" if loops[0].runs_on(p) else ""
            for p in PROCESSORS
        ]
        print(f"| {name} | {' | '.join(shares)} | {sum(len(loop.spills) for loop in loops)} |")


if __name__ == "__main__":
    main()
