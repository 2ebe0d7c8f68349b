"""Runs the tests that need a process of their own to find the simulated GPU."""

from tests.conformance.common import run_module


def test_on_the_simulated_gpu(simulated_gpu):
    run_module(
        "pytest", "tests/python/on_gpu.py", "tests/python/bindings_on_gpu.py", on=simulated_gpu
    )
