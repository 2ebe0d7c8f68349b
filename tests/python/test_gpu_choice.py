"""When a process takes the simulated GPU, and what it says when it does not."""

import pytest

from tests.conformance.common import tercel  # noqa: F401 (chooses the library)
from tests.python.processes import script

BOTH = "['CUDAExecutionProvider', 'CPUExecutionProvider']"
LOAD = """
print(tercel.get_available_providers(), tercel.get_device())
print(tercel.InferenceSession(DEMO).device)
print(tercel.InferenceSession(DEMO, providers=["CUDAExecutionProvider"]).device, flush=True)
"""
FORK = "if os.fork(): os._exit(os.waitstatus_to_exitcode(os.wait()[1]))"


def test_a_child_can_use_the_gpu_after_providers_were_listed(simulated_gpu):
    source = f"tercel.get_available_providers(), tercel.get_device()\n{FORK}{LOAD}"
    done = script(source, on=simulated_gpu)
    assert (done.stdout, done.stderr) == (f"{BOTH} GPU\ncuda:0\ncuda:0\n", "")


@pytest.mark.parametrize(
    "start",
    [
        "tercel.InferenceSession(DEMO, providers=['CUDAExecutionProvider'])",
        "ctypes.CDLL('libcuda.so.1').cuInit(0)",
    ],
    ids=["by Tercel", "by another library"],
)
def test_a_child_says_that_cuda_was_started_before(simulated_gpu, start):
    done = script(f"{start}\n{FORK}{LOAD}", on=simulated_gpu)
    assert done.stdout.endswith("\ncpu\ncpu\n")
    assert done.stderr.count("CUDA was started before fork()") == 2


@pytest.mark.parametrize(
    "how", [{"TERCEL_SIM_MEMORY": 1000}, {"TERCEL_SIM_FAIL": "cudnnCreate:1"}], ids=["full", "bad"]
)
def test_a_gpu_that_cannot_be_used_is_passed_over_with_a_warning(simulated_gpu, how):
    source = "print(tercel.get_device(), tercel.InferenceSession(DEMO).device)"
    done = script(source, on=simulated_gpu, **how)
    assert done.stdout == "GPU cpu\n"
    assert done.stderr.startswith("running on the CPU, as the GPU cannot be used: ")


def test_a_machine_without_a_gpu_takes_the_cpu_quietly(simulated_gpu):
    load = "print(tercel.get_device(), tercel.InferenceSession(DEMO).device, flush=True)"
    done = script(f"{load}\n{FORK}\n{load}", on=simulated_gpu, TERCEL_SIM_DEVICES=0)
    assert (done.stdout, done.stderr) == ("CPU cpu\nCPU cpu\n", "")
