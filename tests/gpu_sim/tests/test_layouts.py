"""The simulated tensor cores put each element where NVIDIA's CuTe says that a card does."""

import os
import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path

SOURCE = Path(__file__).with_name("cute_layouts.cc")


def print_layouts(build, folder):
    settings = dict(re.findall(r"^(\w+):\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.M))
    toolkit = Path(settings["CUDAToolkit_BIN_DIR"]).with_name("include")
    cute = distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")
    flags = ["-std=c++17", *(f"-isystem{path}" for path in (cute, toolkit, toolkit / "cccl"))]
    program = folder / "cute_layouts"
    subprocess.run([settings["CMAKE_CXX_COMPILER"], *flags, SOURCE, "-o", program], check=True)
    return subprocess.run([program], capture_output=True, text=True, check=True).stdout


def hold_to(layouts, simulator, folder):
    """Returns the names of the tests in layouts_test.c that pass."""
    (file := folder / "layouts.txt").write_text(layouts)
    suite = simulator.parent / "gpu_sim" / "gpu_sim_tests"
    done = subprocess.run(
        [simulator, suite, "--filter=layouts/*", "--verbose", "--color=never"],
        env=os.environ | {"TERCEL_CUTE_LAYOUTS": str(file)},
        capture_output=True,
        text=True,
    )
    print(done.stderr)
    return set(re.findall(r"\[PASS\] layouts::(\w+)", done.stderr))


def test_mma_and_ldmatrix_have_cutes_layouts(simulated_gpu, tmp_path):
    simulator = simulated_gpu.command[0]
    layouts = print_layouts(simulator.parent, tmp_path)
    assert hold_to(layouts, simulator, tmp_path) == {"of_mma", "of_ldmatrix"}
    last_two_swapped = re.sub(r"( (?:B|target) .*)( \d+)( \d+)$", r"\1\3\2", layouts, flags=re.M)
    assert not hold_to(last_two_swapped, simulator, tmp_path)
