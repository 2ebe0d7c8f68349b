"""The check's one output, in Markdown."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.files import replace_file

MAX_LOG_CHARACTERS = 20_000


@dataclass
class Outcome:
    step: str
    status: str = "not run"
    """Or "passed", "failed", "out of time", "skipped"."""
    summary: str = ""
    log: str = ""
    seconds: float = 0

    def is_acceptable(self) -> bool:
        return self.status in ("passed", "skipped")


def shortened(log: str) -> str:
    half = MAX_LOG_CHARACTERS // 2
    return log if len(log) <= MAX_LOG_CHARACTERS else f"{log[:half]}\n[...]\n{log[-half:]}"


def render(outcomes: Sequence[Outcome], simulated: bool) -> str:
    lines = ["# Tercel GPU check", ""]
    if simulated:
        lines += ["**A rehearsal on the simulated GPU. Nothing here ran on hardware.**", ""]
    lines += ["| Step | Status | Result | Seconds |", "|---|---|---|--:|"]
    for outcome in outcomes:
        summary = outcome.summary.replace("|", r"\|")
        lines.append(f"| {outcome.step} | {outcome.status} | {summary} | {outcome.seconds:.0f} |")
    for outcome in outcomes:
        if outcome.log:
            block = textwrap.indent(shortened(outcome.log).rstrip(), "    ")
            lines += ["", f"## {outcome.step}", "", block]
    return "\n".join(lines) + "\n"


def write_report(path: Path, outcomes: Sequence[Outcome], simulated: bool) -> None:
    replace_file(path, render(outcomes, simulated).encode())
