"""Finds or generates the models, their inputs and their conversions for ncnn."""

import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.files import replace_file
from bench.models import CLASSIFIERS, FAMILIES
from bench.models.work import gflop
from bench.peers.engines import Feed
from bench.peers.process import ROOT, Failed, last_line

CACHE = ROOT / "build" / "peers"
BATCH = 8
EXPORTED = ["yolo11n", "yolo26n", "yolo11s", "yolov8m", "rtdetr-l", "yolov8n"]
"""Ultralytics' own exports at 640x640, with random weights."""
DEFAULT_MODELS = [*EXPORTED[:5], "ssd-resnet50-fpn", "faster-rcnn-resnet50", "mask-rcnn-resnet50"]
DEFAULT_MODELS += ["resnet50", "ssd-mobilenet-v2", "mobilenet-v2", "yolox-nano", "deimv2-atto"]
DEFAULT_MODELS += ["fastestdet", "ultraface-rfb320", "blazeface-tf", "mnist-cntk"]


@dataclass(frozen=True)
class Subject:
    name: str
    model: Path
    twin: Path
    """What the peers run: the same model in standard operators."""
    batched: Path | None
    feed: Feed
    operators: frozenset[str]
    gflop: float | None

    @property
    def ranked(self) -> bool:
        return bool(self.operators & {"NonMaxSuppression", "TopK"})


def make(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        raise Failed(last_line(done.stderr))


def generated(family: str, form: str, batch: int, folder: Path | None) -> Path:
    """From `folder` if it is there, otherwise from the cache. Batch 1 comes with an input."""
    form = "standard" if family in CLASSIFIERS else form
    file = Path(f"{family}-{form}-nchw-b{batch}", "model.onnx")
    if folder and (folder / file).is_file():
        return folder / file
    if not (CACHE / "models" / file).is_file():
        print(f"Generating {file.parent}", file=sys.stderr)
        command = [sys.executable, "-m", "bench.models", str(CACHE / "models"), family]
        command += ["--form", form, "--batch", str(batch)]
        command += ["--cases"] if form == "standard" and batch == 1 else []
        make(*command)
    return CACHE / "models" / file


def exported(name: str) -> Path:
    """As `make test-exporters` leaves it. The first export installs PyTorch."""
    folder = ROOT / "build" / "exports" / f"{name}-640"
    if not (folder / "expected.npz").is_file():
        print(f"Exporting {name}", file=sys.stderr)
        make("make", "build/exporters-venv/requirements-makers.txt")
        script = "tests.exporters.makers.ultralytics"
        make("build/exporters-venv/bin/python", "-m", script, str(folder.parent), folder.name)
    return folder / "model.onnx"


def locate(name: str) -> Path | None:
    """A file, a case folder, or a trained model under TERCEL_TEST_DATA."""
    places = [Path(name), Path(name, "model.onnx")]
    if data := os.environ.get("TERCEL_TEST_DATA"):
        places.append(Path(data, "models", name, "model.onnx"))
    return next((place.absolute() for place in places if place.is_file()), None)


def can_find(name: str) -> bool:
    return name in FAMILIES or name in EXPORTED or locate(name) is not None


def read_feed(path: Path, graph: onnx.GraphProto) -> Feed:
    """The case's first inputs. Without a case: seeded values below 1, and 1 for open sizes."""
    constants = {tensor.name for tensor in graph.initializer}
    rng, feed = np.random.default_rng(0), {}
    for index, port in enumerate(port for port in graph.input if port.name not in constants):
        file = path.parent / "test_data_set_0" / f"input_{index}.pb"
        if path.name == "model.onnx" and file.is_file():
            feed[port.name] = numpy_helper.to_array(onnx.load_tensor(file))
        else:
            declared = port.type.tensor_type
            values = rng.random([max(dim.dim_value, 1) for dim in declared.shape.dim])
            feed[port.name] = values.astype(helper.tensor_dtype_to_np_dtype(declared.elem_type))
    return feed


def count_work(model: onnx.ModelProto) -> float | None:
    """None where the count of Conv and Gemm nodes would miss work, or lacks a shape."""
    sizes = [dim.dim_value for port in model.graph.input for dim in port.type.tensor_type.shape.dim]
    if not all(sizes) or any(node.op_type == "MatMul" for node in model.graph.node):
        return None
    try:
        return gflop(model) or None
    except (KeyError, onnx.shape_inference.InferenceError):
        return None


def find(name: str, folder: Path | None, with_batch: bool) -> Subject:
    batched = None
    if name in FAMILIES:
        model, twin = (generated(name, form, 1, folder) for form in ("plugin", "standard"))
        batched = generated(name, "plugin", BATCH, folder) if with_batch else None
    elif name in EXPORTED:
        model = twin = exported(name)
    elif path := locate(name):
        model = twin = path
        name = path.parent.name if path.name == "model.onnx" else path.stem
    else:
        raise Failed("not found")
    try:
        proto = onnx.load(twin, load_external_data=False)
        feed = read_feed(twin, proto.graph)
    except Exception as error:  # onnx and protobuf have no common base for a bad file.
        raise Failed(f"cannot read {twin}: {error}") from error
    operators = frozenset(node.op_type for node in proto.graph.node)
    return Subject(name, model, twin, batched, feed, operators, count_work(proto))


def convert(pnnx: str, model: Path, shapes: str, param: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(model, Path(scratch, "model.onnx"))  # pnnx writes beside its input.
        command = [pnnx, "model.onnx", f"inputshape={shapes}", "fp16=0"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace")
        if done.returncode or not Path(scratch, param.name).is_file():
            raise Failed(f"pnnx does not convert it: {last_line(done.stderr)}")
        for file in (param.with_suffix(".bin"), param):
            replace_file(file, Path(scratch, file.name).read_bytes())


def for_ncnn(subject: Subject) -> Path:
    """The twin as pnnx converts it, kept by content, shapes and converter version."""
    if lacking := subject.operators & {"NonMaxSuppression", "If", "Loop"}:
        raise Failed(f"it has no {min(lacking)}")
    if any(array.dtype != np.float32 for array in subject.feed.values()):
        raise Failed("only float32 inputs are passed to it")
    pnnx = importlib.metadata.distribution("pnnx")
    shapes = ",".join(str(list(array.shape)) for array in subject.feed.values()).replace(" ", "")
    key = hashlib.sha256(subject.twin.read_bytes() + f"{shapes} {pnnx.version}".encode())
    param = CACHE / "ncnn" / key.hexdigest()[:16] / "model.ncnn.param"
    if not param.is_file():
        convert(str(pnnx.locate_file("pnnx/pnnx")), subject.twin, shapes, param)
    # What pnnx cannot express in ncnn's layers keeps its PyTorch name, such as Tensor.slice.
    if unconverted := re.search(r"^\w+(\.|::)\S+", param.read_text(), re.MULTILINE):
        raise Failed(f"pnnx leaves {unconverted[0]} unconverted")
    return param
