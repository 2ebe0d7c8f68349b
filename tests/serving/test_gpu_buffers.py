"""Runs gpu_buffers.py, which needs a process of its own to find the simulated GPU."""

from tests.conformance.common import run_module


def test_on_the_simulated_gpu(simulated_gpu):
    run_module("pytest", "tests/serving/gpu_buffers.py", on=simulated_gpu)
