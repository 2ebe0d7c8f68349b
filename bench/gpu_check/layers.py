"""Reads the times of a layer's candidates from what `tercel --tune --verbose` prints."""

import re
from collections import defaultdict

TIMED = re.compile(r"^tercel: timed (.+); (\S+); (\w+) (\d+); ([\d.]+) us$", re.MULTILINE)
FAMILIES = ("cublaslt", "precompiled", "bare", "compiled")
"""cuBLASLt, and cuDNN with its three ways of treating an epilogue."""

Times = dict[str, dict[str, dict[int, str]]]
"""Microseconds by layer, by family, and by the rank that the library's heuristics give."""


def read_times(log: str) -> Times:
    """A layer is timed again for each pitch of its operands. The first time is kept."""
    times: Times = defaultdict(lambda: defaultdict(dict))
    for layer, kernel, level, rank, microseconds in TIMED.findall(log):
        family = "cublaslt" if kernel.startswith("cublaslt") else level
        times[layer][family].setdefault(int(rank), microseconds)
    return times


def by_rank(times: dict[int, str]) -> str:
    """A dash stands for a candidate that failed its proof or could not be planned."""
    return " ".join(times.get(rank, "-") for rank in range(max(times, default=-1) + 1))


def rows(model: str, log: str) -> list[dict[str, str]]:
    return [
        {"model": model, "layer": layer} | {family: by_rank(found[family]) for family in FAMILIES}
        for layer, found in read_times(log).items()
    ]
