"""Reads the tuner's contests from what `tercel --tune --verbose` prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

TIMED = re.compile(r"^tercel: timed (.+); (\S+) (\d+); ([\d.]+) us$", re.MULTILINE)


@dataclass
class Contest:
    layer: str
    """Or a fusion, whose first kernel is `parts`: the nodes that it would replace."""
    times: dict[str, dict[int, float]] = field(default_factory=dict)
    """Microseconds by kernel, the usual one first, and by variant."""


def read_contests(log: str) -> list[Contest]:
    """Layers that differ only in a pitch read alike, so a candidate that repeats starts another."""
    contests: list[Contest] = []
    for layer, kernel, variant, microseconds in TIMED.findall(log):
        last = contests[-1] if contests else Contest("")
        if layer != last.layer or int(variant) in last.times.get(kernel, {}):
            contests.append(Contest(layer))
        contests[-1].times.setdefault(kernel, {})[int(variant)] = float(microseconds)
    return contests


def by_variant(times: dict[int, float]) -> str:
    """A dash stands for a variant that does not fit, or that gave other results."""
    return " ".join(f"{times[n]:.2f}" if n in times else "-" for n in range(max(times) + 1))


def rows(model: str, contests: list[Contest]) -> Iterator[dict[str, object]]:
    for number, contest in enumerate(contests):
        about = {"model": model, "contest": number, "layer": contest.layer}
        for kernel, times in contest.times.items():
            best = f"{min(times.values()):.2f}"
            yield about | {"kernel": kernel, "best_us": best, "variants_us": by_variant(times)}
