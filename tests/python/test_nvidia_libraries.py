"""Which of NVIDIA's libraries get loaded, shown by mocks that tell where they came from."""

import os
import re
import shutil
import subprocess

import pytest

from tests.conformance.common import tercel  # noqa: F401 (chooses the library)
from tests.conftest import ROOT
from tests.python.processes import DEMO, python, script

DRIVER = """
int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
"""
# The real cuDNN also opens its parts, and they NVRTC, by name.
CUDNN = """
#include <dlfcn.h>
#include <stdio.h>
static const char *origin_of(const char *name) {
    void *library = dlopen(name, RTLD_NOW);
    return library ? ((const char *(*)(void))dlsym(library, "origin"))() : "missing";
}
void report(const char *user) {
    printf("%s: %s %s %s %s\\n", user, ORIGIN, origin_of("libcudnn_graph.so.9"),
           origin_of("libcublasLt.so.13"), origin_of("libnvrtc.so.13"));
    fflush(stdout);
}
"""
PART = "const char *origin(void) { return ORIGIN; }"
BACKEND = 'void report(const char *); void *tercel_cuda_backend() { report("tercel"); return 0; }'
TORCH = 'void report(const char *); void start(void) { report("torch"); }'
LOAD = "tercel.InferenceSession(DEMO)\n"


def compile_library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", f"-Wl,-soname,{path.name}"]
    command += ["-o", path, "-xc", "-", "-xnone", "-Wl,--no-as-needed", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def install(origin, cudnn_folder, cuda_folder):
    """Returns the two libraries that a user links to."""
    flags = f'-DORIGIN="{origin}"', "-Wl,--enable-new-dtags,-rpath,$ORIGIN"
    compile_library(cudnn_folder / "libcudnn_graph.so.9", PART, *flags)
    compile_library(cuda_folder / "libnvrtc.so.13", PART, *flags)
    return (
        compile_library(cudnn_folder / "libcudnn.so.9", CUDNN, *flags),
        compile_library(cuda_folder / "libcublasLt.so.13", PART, *flags),
    )


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("machine")
    compile_library(root / "driver/libcuda.so.1", DRIVER)
    linked = install("system", root / "system", root / "system")
    compile_library(root / "libtercel_cuda.so", BACKEND, *linked)
    wheels = root / "site/nvidia/cudnn/lib", root / "site/nvidia/cu13/lib"
    wheels[0].mkdir(parents=True)
    (wheels[0] / "libcudnn_damaged.so.9").write_text("a part that nothing needs")
    rpath = f"-Wl,--disable-new-dtags,-rpath,{wheels[0]}:{wheels[1]}"
    compile_library(root / "libtorch.so", TORCH, *install("wheel", *wheels), rpath)
    return root


def machine(root, *folders):
    return {
        "LD_LIBRARY_PATH": ":".join(str(root / folder) for folder in ("driver", *folders)),
        "TERCEL_CUDA_LIBRARY": root / "libtercel_cuda.so",
        "CUDA_VISIBLE_DEVICES": "0",
        "path": [root / "site"],
    }


def test_the_package_finds_the_wheels(root):
    assert script(LOAD, **machine(root)).stdout == "tercel: wheel wheel wheel wheel\n"


def test_the_command_finds_the_wheels(root):
    arguments = "-m", "tercel", "inspect", DEMO, "--plan", "--device", "cuda"
    done = python(*arguments, status=3, **machine(root, "system"))
    assert "tercel: wheel wheel wheel wheel\n" in done.stdout


@pytest.mark.parametrize("torch_first", [False, True])
def test_pytorch_and_tercel_share_its_libraries(root, torch_first):
    torch = f"torch = ctypes.CDLL('{root}/libtorch.so')\n"
    source = (torch + LOAD if torch_first else LOAD + torch) + "torch.start()"
    lines = script(source, **machine(root, "system")).stdout.splitlines()
    assert lines == ["tercel: wheel wheel wheel wheel", "torch: wheel wheel wheel wheel"]


def test_a_library_that_the_process_has_is_not_loaded_twice(root):
    source = f"ctypes.CDLL('libcudnn.so.9')\n{LOAD}print(open('/proc/self/maps').read())"
    output = script(source, **machine(root, "system")).stdout
    assert output.startswith("tercel: system system wheel wheel\n")
    assert "nvidia/cudnn" not in output


def test_nothing_is_loaded_for_the_cpu_or_a_list(root):
    source = """
        tercel.InferenceSession(DEMO, device="cpu")
        tercel.get_available_providers()
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert tercel.get_device() == "CPU"
        print(open("/proc/self/maps").read())
    """
    assert "site/nvidia" not in script(source, **machine(root)).stdout


def test_a_library_that_is_missing_is_named_in_a_warning(root):
    (root / "lacking").mkdir()
    needed = compile_library(root / "lacking/libabsent.so.9", "")
    backend = compile_library(root / "lacking/libtercel_cuda.so", "", needed)
    done = script(LOAD, **machine(root) | {"TERCEL_CUDA_LIBRARY": backend})
    assert "running on the CPU" in done.stderr and "libabsent.so.9" in done.stderr


def test_a_backend_of_another_build_is_refused(root, simulated_gpu):
    """The simulated backend with one digit of its build's name changed."""
    simulator, command = simulated_gpu.command
    content = (command.parent / "gpu_sim/libtercel_cuda.so").read_bytes()
    [build] = re.findall(r'"(.+)"', (command.parent / "generated/build_id.h").read_text())
    assert build.encode() in content
    other = root / "other_build.so"
    other.write_bytes(content.replace(build.encode(), f"{build[:-1]}_".encode()))
    line = [simulator, "env", f"TERCEL_CUDA_LIBRARY={other}", command, "inspect", DEMO]
    done = subprocess.run([*line, "--device", "cuda"], capture_output=True, text=True)
    assert done.returncode == 3 and "is not from this build of Tercel" in done.stderr


# Refuses, with TERCEL_ERROR_DEVICE, as a backend does on a driver that is too old for it.
REFUSING = """
#include <string.h>
#include <tercel/tercel.h>
static char *(*message)(void);
static int refuse(void) { strcpy(message(), REASON); return TERCEL_ERROR_DEVICE; }
void *tercel_cuda_backend(const char *build, char *(*buffer)(void)) {
    message = buffer;
    return refuse;
}
"""


@pytest.mark.parametrize("usable", ["libtercel_cuda.so", "libtercel_cuda12.so", None])
def test_the_backend_that_the_machine_can_run_is_taken(simulated_gpu, tmp_path, usable):
    simulator, command = simulated_gpu.command
    for name in ("tercel", "libtercel.so.0", "libtercel_vision.so"):
        shutil.copy(command.parent / name, tmp_path)
    for name in ("libtercel_cuda.so", "libtercel_cuda12.so"):
        compile_library(tmp_path / name, REFUSING, f"-I{ROOT}/include", f'-DREASON="no {name}"')
    if usable:
        shutil.copy(command.parent / "gpu_sim/libtercel_cuda.so", tmp_path / usable)
    line = [simulator, "env", "-u", "TERCEL_CUDA_LIBRARY", tmp_path / "tercel", "inspect", DEMO]
    done = subprocess.run([*line, "--plan", "--device", "cuda"], capture_output=True, text=True)
    assert done.returncode == (0 if usable else 3), done.stderr
    both = "no libtercel_cuda.so; and with CUDA 12, no libtercel_cuda12.so"
    assert (both in done.stderr) == (usable is None)


@pytest.mark.parametrize(
    ("driver", "installed", "wanted"), [(13, (12, 13), 13), (12, (12, 13), 12), (13, (12,), 12)]
)
def test_wheels_for_the_release_of_cuda_that_can_run_are_loaded(
    tmp_path, driver, installed, wanted
):
    version = f"int cuDriverGetVersion(int *version) {{ *version = {driver}020; return 0; }}"
    compile_library(tmp_path / "driver/libcuda.so.1", DRIVER + version)
    for major in installed:
        compile_library(tmp_path / f"site/nvidia/cu{major}/lib/libcublasLt.so.{major}", "")
    source = 'tercel.preload_dlls()\nprint(open("/proc/self/maps").read())'
    maps = script(source, **machine(tmp_path)).stdout
    assert set(re.findall(r"libcublasLt\.so\.(\d+)", maps)) == {str(wanted)}
