"""The steps that run the project's own test programs on the GPU."""

import re

from bench.gpu_check.machine import Failed, Machine

MODELS_FOR_EACH_TEST = 3


def tally(log: str) -> str:
    """Also of a run that was cut short, where the tests that began and never ended are suspects."""
    begun, passed, failed = (
        set(re.findall(rf"^\[{mark}\] (\w+::\w+)", log, re.MULTILINE))
        for mark in ("RUN ", "PASS", "FAIL")
    )
    skipped = set(re.findall(r"^\[SKIP\] (\w+::\w+)", log, re.MULTILINE))
    parts = [f"{len(passed)} passed"]
    for label, names in (("failed", failed), ("unfinished", begun - passed - failed - skipped)):
        if names:
            parts.append(
                f"{len(names)} {label} ({', '.join(sorted(names)[:4])}{', ...' * (len(names) > 4)})"
            )
    return ", ".join(parts)


def run_suite(
    machine: Machine,
    program: str,
    pattern: str,
    settings: dict[str, str],
    under: tuple[str, ...] = (),
) -> str:
    flags = [f"--jobs={machine.jobs}", f"--filter={pattern}", "--color=never", "--verbose"]
    environment = machine.tercel_environment() | settings
    try:
        log = machine.run(*under, f"bin/{program}", *flags, environment=environment)[1]
    except Failed as failure:
        telling = re.sub(r"^\[(RUN |PASS|SKIP|====)\].*\n", "", str(failure), flags=re.MULTILINE)
        raise type(failure)(telling, tally(str(failure))) from None
    if "[PASS]" not in log:  # A test that finds no GPU skips itself.
        raise Failed(
            "\n".join(line for line in log.splitlines() if "disabled" not in line), "no test ran"
        )
    return tally(log)


def operators(machine: Machine, precision: str, pattern: str = "") -> str:
    """A few models of each test, or all of the tests that `pattern` names."""
    settings = {"TERCEL_TEST_DEVICE": machine.device, "TERCEL_TEST_PRECISION": precision}
    if not pattern:
        settings["TERCEL_TEST_MODELS"] = str(MODELS_FOR_EACH_TEST)
    return run_suite(machine, "operators", pattern or machine.operator_filter, settings)


def backend(machine: Machine, pattern: str, under: tuple[str, ...] = ()) -> str:
    return run_suite(machine, "cuda", pattern, machine.as_gpu_zero(), under)


def frames(machine: Machine) -> str:
    return run_suite(machine, "vision", "*", {"TERCEL_TEST_DEVICE": machine.device})
