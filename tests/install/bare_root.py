"""The wheel of `make wheel`, in a new Debian root that has only Python. `make test-wheel` names
this file. The root is kept in the build folder."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import pytest

from tests.install.outside import ROOT, assert_finds_the_scene, run

DIST = Path(os.environ.get("TERCEL_DIST", ROOT / "build/dist"))
DETECT = """
import json, onnxruntime, numpy, tercel, tercel.onnxruntime_provider as provider
found = tercel.Detector("/data/detector.onnx", score_threshold=0.5)("/data/scene.png")
onnxruntime.register_execution_provider_library("tercel", provider.get_library_path())
options = onnxruntime.SessionOptions()
devices = [device for device in onnxruntime.get_ep_devices() if device.ep_vendor == "Tercel"]
options.add_provider_for_devices(devices, {})
session = onnxruntime.InferenceSession("/data/detector.onnx", options)
count = session.run(None, {"images": numpy.zeros((1, 3, 240, 320), "f")})[0].item()
rows = [*zip(found.classes.tolist(), found.boxes.tolist())]
print(json.dumps([rows, session.get_providers()[0], count]))
"""


@pytest.fixture(scope="module")
def wheel():
    [path] = DIST.glob("*.whl")
    return path


def make_root(root):
    """Of this machine's release of Debian, from the mirror that apt uses."""
    targets = run("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian")
    release, mirror = targets.split()[:2]
    shutil.rmtree(root, ignore_errors=True)
    run("debootstrap", "--variant=minbase", "--include=python3,python3-venv", release, root, mirror)
    (root / "complete").touch()


@pytest.fixture(scope="module")
def root():
    if not (DIST.parent / "bare-root/complete").exists():
        make_root(DIST.parent / "bare-root")
    return DIST.parent / "bare-root"


@pytest.fixture(scope="module")
def inside(root, wheel):
    """Runs a command there, after the wheel has been installed."""

    def call(*line):
        clean = {"PATH": "/venv/bin:/usr/sbin:/usr/bin", "ORT_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(["chroot", root, *line], env=clean, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shutil.rmtree(root / "data", ignore_errors=True)
    shutil.copytree(ROOT / "examples/demo", root / "data")
    version = call("python3", "-c", "import platform; print(platform.python_version())").strip()
    download = ["download", "--only-binary=:all:", f"--python-version={version}"]
    run(sys.executable, "-m", "pip", *download, "--dest", root / "data", wheel, "onnxruntime")
    call("python3", "-m", "venv", "--clear", "/venv")
    call("pip", "install", "--no-index", "--find-links=/data", "tercel", "onnxruntime")
    return call


def test_auditwheel_finds_nothing_outside_the_wheel(wheel):
    report = run(DIST.parent / "wheel-venv/bin/auditwheel", "show", wheel)
    [tag] = re.findall(r'platform tag:\s+"(manylinux_\w+)"', report)
    assert tag in wheel.name


def test_it_has_every_part_and_the_licences(wheel):
    names = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert {"tercel", "libtercel_cuda.so", "libtercel_onnxruntime.so", "ffmpeg", "libzip4"} <= names
    assert not [name for name in names if re.match("lib(jbig|x264|cudnn|cublas)", name)]


def test_python_and_the_provider(inside):
    found, provider, count = json.loads(inside("python", "-c", DETECT))
    assert_finds_the_scene(found)
    assert (provider, count) == ("TercelExecutionProvider", 0)
    program = "import importlib.metadata as m, onnxruntime; print(m.version('onnxruntime-gpu'))"
    assert inside("python", "-m", "tercel.as_onnxruntime", "-c", program) == "1.24.0\n"


def test_the_command_finds_a_person_in_a_photo(inside, root, test_data):
    for name in "models/yolox-nano/model.onnx", "photos/astronaut.png":
        shutil.copy(test_data / name, root / "data")
    line = (
        "detect",
        "/data/model.onnx",
        "/data/astronaut.png",
        "--draw",
        "/data/drawn.jpg",
        "--json",
    )
    best = json.loads(inside("tercel", *line))["detections"][0]
    assert best["label"] == "person" and best["score"] > 0.8
    assert (root / "data/drawn.jpg").stat().st_size > 10000
    assert "no NVIDIA driver" in inside("tercel", "devices")


def test_videos_are_read_and_written(inside, root):
    frames = [cv2.imread(ROOT / "examples/demo/scene.png")] * 3
    video = cv2.VideoWriter(
        root / "data/in.avi", cv2.VideoWriter.fourcc(*"MJPG"), 5, frames[0].shape[1::-1]
    )
    for frame in frames:
        video.write(frame)
    video.release()
    inside("tercel", "detect", "/data/detector.onnx", "/data/in.avi", "--draw", "/data/out.mp4")
    assert cv2.VideoCapture(root / "data/out.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 3
