"""ONNX's BackendTest on each backend, held to the list of known failures."""

import os
import sys
import unittest

import onnx
import pytest

from bench.scoreboard.check import read_known_failures, surprises
from bench.scoreboard.suite import Case, run_cases
from tests.conformance.common import run_module, tercel

GOALS = {"1.24.0": 15, "1.16.1": 1431 * 2 // 100}  # the most failures


def test_everything_on_cpu():
    run_module("bench.scoreboard.check")


def test_nodes_on_ref():
    run_module("bench.scoreboard.check", "--nodes", "--device", "ref")


def test_nodes_on_cuda(simulated_gpu):
    run_module("bench.scoreboard.check", "--nodes", "--device", "cuda", on=simulated_gpu)


def test_like_onnx_runtime_on_cuda(simulated_gpu):
    variables = {"TERCEL_DIFFERENTIAL_DEVICES": "cuda", "TERCEL_DIFFERENTIAL_SEEDS": "5"}
    run_module("pytest", "tests/conformance/test_differential.py", on=simulated_gpu, **variables)


def test_the_table_of_operators_is_current(simulated_gpu):
    run_module("bench.scoreboard.operators", "--check", on=simulated_gpu)


def test_every_operator_is_there_from_its_first_opset():
    ours = {(op.domain, op.name): op.first_opset for op in tercel.list_operators()}
    ours["", "Constant"] = 1  # which the parser turns into its value
    late = {
        f"{schema.name} {schema.since_version}"
        for schema in onnx.defs.get_all_schemas_with_history()
        if ours.get((schema.domain, schema.name), sys.maxsize) > schema.since_version
    }
    assert not late


@pytest.mark.parametrize("release", GOALS)
def test_few_failures_are_listed_and_each_has_a_reason(release):
    known = read_known_failures(version=release)
    assert 0 < len(known) <= GOALS[release] and all(known.values())


def test_the_list_can_be_out_of_date_in_either_direction():
    outcomes = {"listed": "wrong", "mended": None, "broken": "wrong", "sound": None}
    known = {"listed": "why", "mended": "why", "gone": "why"}
    found = surprises(outcomes, known, complete=True)
    assert [line.split()[0] for line in found] == ["mended", "broken", "gone"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_skip_and_a_crash_are_failures():
    def skip():
        raise unittest.SkipTest("not today")

    functions = {"crash": lambda: os._exit(3), "skip": skip, "pass": lambda: None}
    cases = [Case(name, "Node", unittest.FunctionTestCase(f)) for name, f in functions.items()]
    assert run_cases(cases) == {
        "crash": "the process crashed, with exit code 3",
        "skip": "SkipTest: not today",
        "pass": None,
    }
