"""The ways to get Tercel that build it anew, from a git repository made of the checkout's files.

`make test-install` names this file. The builds leave CUDA out, and share ccache if it is there.
"""

import shutil
import sys

import pytest

from tests.install.outside import ROOT, check_cmake_project, check_command, check_program, run

DETECT = """
import importlib.metadata, sys
import numpy, PIL.Image, tercel

assert tercel.__file__.startswith(sys.prefix), tercel.__file__
assert tercel.__version__ == importlib.metadata.version("tercel")
image = numpy.asarray(PIL.Image.open(sys.argv[2]).convert("RGB").reduce(3), "f")
session = tercel.InferenceSession(sys.argv[1], device="cpu")
count, boxes, scores, classes = session.run(None, {"images": image.transpose(2, 0, 1)[None]})
for i in range(count.item()):
    print(f"class {classes[0, i]}, score {scores[0, i]}, box", *3 * boxes[0, i])
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--initial-branch", "main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy", cwd=folder)
    return folder


@pytest.fixture
def variables(tmp_path):
    return {
        "CMAKE_ARGS": "-DTERCEL_CUDA=OFF",
        "CMAKE_C_COMPILER_LAUNCHER": shutil.which("ccache") or "",
        # With these, the compiler's command lines are the same wherever the source lies.
        "CCACHE_BASEDIR": tmp_path.parent,
        "SKBUILD_BUILD_DIR": "build",
        "TMPDIR": tmp_path,
    }


@pytest.fixture
def scripts(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv/bin"


def check_package(scripts):
    check_command(scripts / "tercel")
    check_program(scripts / "python", "-c", DETECT)


def test_fetch_content(repository, variables, tmp_path):
    definitions = [f"-DREPOSITORY={repository.as_uri()}", "-DTERCEL_CUDA=OFF"]
    check_cmake_project(tmp_path / "project", *definitions, **variables)
    commands = run("ninja", "-t", "commands", cwd=tmp_path / "project/build").splitlines()
    [gemm, *_] = (line for line in commands if line.endswith("kernels/product/float32.c"))
    assert " -O2 " in gemm
    assert not any("/cli/" in line for line in commands)


def test_a_built_wheel(repository, variables, scripts, tmp_path):
    run("git", "clone", repository, tmp_path / "source")
    run(scripts / "pip", "wheel", "--no-deps", "./source", cwd=tmp_path, **variables)
    shutil.rmtree(tmp_path / "source")
    run(scripts / "pip", "install", *tmp_path.glob("tercel-*.whl"), "pillow")
    check_package(scripts)


def test_pip_from_git(repository, variables, scripts):
    run(scripts / "pip", "install", f"git+{repository.as_uri()}", "pillow", **variables)
    check_package(scripts)
