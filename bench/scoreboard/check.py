"""Runs ONNX's backend tests on Tercel and holds the failures to the list of known ones.

python -m bench.scoreboard.check 'conv|pool' --device ref
"""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path

import onnx

from bench.scoreboard.suite import ROOT, load_cases, run_cases, tercel_backend

KNOWN_FAILURES = ROOT / "tests" / "conformance" / "known_failures.txt"


def read_known_failures(
    path: Path = KNOWN_FAILURES, version: str = onnx.__version__, device: str = "cpu"
) -> dict[str, str]:
    """The reason for each test of that onnx release. Lines are `RELEASE TEST: REASON`, with
    a device after TEST if it fails only there."""
    known = {}
    for line in path.read_text().splitlines():
        if line.strip() and not line.startswith("#"):
            subject, reason = line.split(":", 1)
            release, name, *only_on = subject.split()
            if release == version and only_on in ([], [device]):
                known[name] = reason.strip()
    return known


def surprises(
    outcomes: Mapping[str, str | None], known: Mapping[str, str], complete: bool
) -> list[str]:
    """How the list is out of date. `complete` says that every test of the release was run."""
    found = []
    for name, failure in outcomes.items():
        if failure and name not in known:
            found.append(f"{name} fails: {failure}")
        elif not failure and name in known:
            found.append(f"{name} passes, but is listed as a known failure")
    if complete:
        found += [f"{name} is listed, but is no test" for name in known if name not in outcomes]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--device", default="cpu", help="cpu, ref or cuda (default: cpu)")
    parser.add_argument("--nodes", action="store_true", help="only the tests of single operators")
    parser.add_argument("--threads", type=int, help="default: every core")
    parser.add_argument("--width", type=int, default=300, help="characters shown of a failure")
    arguments = parser.parse_args()

    options = {"threads": arguments.threads} if arguments.threads else {}
    if arguments.device.startswith("cuda"):
        options["precision"] = "fp32"
    cases = load_cases(tercel_backend(arguments.device, **options), arguments.pattern)
    cases = [case for case in cases if case.kind == "Node" or not arguments.nodes]
    if not cases:
        parser.error(f"no test matches {arguments.pattern!r}")
    outcomes = run_cases(cases)
    known = read_known_failures(device=arguments.device)
    found = surprises(outcomes, known, not (arguments.pattern or arguments.nodes))
    for line in found:
        print(line[: arguments.width])
    passed = sum(failure is None for failure in outcomes.values())
    print(f"onnx {onnx.__version__} on {arguments.device}: {passed} of {len(cases)} passed")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
