"""The kernels and the traffic on the simulated GPU, which needs a process of its own."""

from tests.conformance.common import run_module


def test_on_the_simulated_gpu(simulated_gpu):
    files = ["test_pixels.py", "test_selection.py::test_a_detector", "on_simulator.py"]
    files += ["frames_on_simulator.py"]
    paths = [f"tests/detect/{file}" for file in files]
    run_module("pytest", *paths, on=simulated_gpu, TERCEL_TEST_DEVICE="cuda")
