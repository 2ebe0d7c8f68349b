"""Runs the tests that need a process of their own to find the simulated GPU."""

from tests.conformance.common import run_module
from tests.python.processes import script


def test_on_the_simulated_gpu(simulated_gpu):
    files = "tests/provider/on_gpu.py", "tests/provider/test_sessions.py"
    run_module("pytest", *files, on=simulated_gpu)


def test_a_gpu_that_cannot_be_used_is_passed_over_with_a_warning(simulated_gpu):
    source = """
    import onnxruntime, tercel.onnxruntime_provider as provider
    onnxruntime.register_execution_provider_library("tercel", provider.get_library_path())
    print([d.device.type.name for d in onnxruntime.get_ep_devices() if d.ep_vendor == "Tercel"])
    onnxruntime.unregister_execution_provider_library("tercel")
    """
    done = script(source, on=simulated_gpu, TERCEL_SIM_CUDNN_VERSION=80900)
    assert done.stdout == "['CPU']\n"
    assert "GPU cannot be used" in done.stderr and "cuDNN" in done.stderr
