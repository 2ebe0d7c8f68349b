"""Tensor files, suites, presets, class names and tuning caches for the fuzzers to start from."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SUITES = """
models:
  - model: a.onnx
---
defaults: &shared
  rtol: 1e-3
  atol: 0.5
  pictures: {letterbox: true, mean: [1, 2, 3], std: 58, scale: 1/255, bgr: no}
models:
  - <<: *shared
    name: detector
    model: models/detector.onnx
    inputs:
      image: photo.jpg
      sizes: [480, 640]
      noise: {generate: normal, seed: 7, mean: 0, std: 2.5, shape: [1, 3, 8, 8]}
    outputs: [boxes, scores]
    expected: {boxes: boxes.npy, scores: scores.pb}
    ptol: 5
---
models:
  - &first
    model: b.onnx
    inputs:
      x: {generate: uniform, low: -3, high: 200}
      y: {generate: ramp, low: 1, high: 9, shape: []}
      z: {values: [1, 2.5], shape: [2]}
    pictures: {resize: 640x480, crop: 224}
    expected: ref
    check_only_shape: yes
  - <<: [*first]
    inputs: all.npz
    expected: "out.npz"
    disabled: true
"""

PRESETS = """
boxes: 0[0:4]
scores: scores[-1]
classes: labels or 1
masks: masks or none
mask_area: box
names: {1: ant, 3: bee}
---
base: yolov5
layout: nhwc
size: $imgsz or [96, 128]
columns: [boxes, scores]
scores: 1
count: 3
variants: [{when: {outputs: {0: [_, <50, 4]}}, columns: none, boxes: 0, nms: no}]
---
0 ant
1: 'bee' # new
---
id,name
3,"a, b"
---
item { id: 1 name: 'caf\\303\\251' keypoints { id: 0 } }
---
{0: 'ant', "1": "\\u00e9"}
"""


def npy(array: np.ndarray, version: tuple[int, int] = (1, 0)) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def numpy_files() -> Iterator[bytes]:
    numbers = np.arange(12).reshape(2, 3, 2)
    for dtype in ("<f4", ">f8", "<f2", "i1", ">u2", "<i8", "?", ">c8", "S2", "<U2", ">U3"):
        yield npy(numbers.astype(dtype))
        yield npy(np.asfortranarray(numbers.astype(dtype)))
    yield npy(np.zeros((0, 3)), (2, 0))
    yield npy(np.array(1.5), (3, 0))
    yield from archives({"a.npy": npy(numbers), "folder/b": npy(numbers)})


def archives(members: dict[str, bytes]) -> Iterator[bytes]:
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        for zip64 in (False, True):
            file = io.BytesIO()
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    entry = zipfile.ZipInfo(name)  # with a fixed date
                    entry.compress_type = method
                    with archive.open(entry, "w", force_zip64=zip64) as member:
                        member.write(content)
            yield file.getvalue()


def suites() -> Iterator[bytes]:
    return (text.encode() for text in SUITES.split("---"))


def presets() -> Iterator[bytes]:
    built_in = sorted(Path(__file__).parents[2].glob("vision/presets/*.yaml"))
    yield from (file.read_bytes() for file in built_in)
    yield from (text.encode() for text in PRESETS.split("---"))


def tuning_caches() -> Iterator[bytes]:
    """The mutator gives them their checksums."""
    checksum, entry = 16, 40
    for version, count in ((1, 1), (2, 0), (2, 1), (2, 5), (3, 1)):
        yield b"tercel tuning %d\n" % version + bytes(range(checksum + count * entry))
