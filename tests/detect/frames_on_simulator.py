"""From frames to a real first layer and back, on the simulated GPU. test_gpu.py runs this."""

import ctypes
import json
import logging

import numpy as np
import pytest
from PIL import Image

from tests.cli.tiny_models import node, port
from tests.conformance.common import tercel as package
from tests.detect.mirror import noise
from tests.detect.on_simulator import cost_of
from tests.presets import models as m

SIDE, CELLS = 16, 4
PRESET = "boxes: rows[0:4]\nscores: rows[4:]\nnms: true\nclip: false\nstd: 1\n"
# How a model begins, from `images` to `input`, and the type that it takes.
NORMALIZED = [
    m.constant("mean", [[[[100]], [[110]], [[120]]]]),
    m.constant("gain", 0.5),
    node("Sub", ["real", "mean"], ["centred"]),
    node("Mul", ["gain", "centred"], ["input"]),
]
CORNERS = [f"{y}{x}" for x in (0, 1) for y in (0, 1)]
STACKED = [
    *(m.constant(f"from {at}", [int(at[0]), int(at[1])], np.int64) for at in CORNERS),
    *(
        m.constant(*pair, np.int64)
        for pair in {"to": [SIDE] * 2, "yx": [2, 3], "by": [2, 2]}.items()
    ),
    *(node("Slice", ["images", f"from {at}", "to", "yx", "by"], [at]) for at in CORNERS),
    node("Concat", CORNERS, ["input"], axis=1),
]
OPENINGS = {
    "plain": ([node("Identity", ["images"], ["input"])], np.float32),
    "normalized": ([node("Identity", ["images"], ["real"]), *NORMALIZED], np.float32),
    "bytes": ([node("Cast", ["images"], ["real"], to=1), *NORMALIZED], np.uint8),
    "halves": ([node("Cast", ["images"], ["input"], to=1)], np.float16),
    "stacked": (STACKED, np.float32),
}


def network(opening="plain", gain=1, side=SIDE, batch=1, channels=3):
    """Each cell has a box of its own, which the picture moves by up to a pixel. Between the two
    layers, a white picture gives about 255 times `gain`."""
    shrink = 2 if opening == "stacked" else 1
    rng, stride, depth = np.random.default_rng(0), side // CELLS // shrink, channels * shrink**2
    size = min(stride, 3)
    first = rng.uniform(0.5, 1.5, (8, depth, size, size)) * gain / (size**2 * depth)
    second = rng.uniform(0.5, 1.5, (16, 8, 1, 1)) / (8 * 255 * gain)
    anchors = np.zeros((CELLS**2, 16))
    anchors[:, :4] = 10 * np.arange(CELLS**2)[:, None] + [0, 0, 8, 8]
    anchors[:, 4] = 2 + 2 * np.arange(CELLS**2)
    nodes, dtype = OPENINGS[opening]
    nodes = [
        *nodes,
        m.constant("first", first),
        m.constant("second", second),
        m.constant("anchors", anchors),
        m.constant("table", [batch, CELLS**2, 16], np.int64),
        node("Conv", ["input", "first"], ["features"], "stem", strides=[stride, stride]),
        node("Conv", ["features", "second"], ["cells"], "head"),
        node("Transpose", ["cells"], ["turned"], perm=[0, 2, 3, 1]),
        node("Reshape", ["turned", "table"], ["offsets"]),
        node("Add", ["offsets", "anchors"], ["rows"]),
    ]
    images = port("images", [batch, channels, side, side], dtype)
    return m.model({"rows": port("rows", [batch, CELLS**2, 16])}, [images], nodes=nodes)


@pytest.fixture
def files(tmp_path):
    def save(model):
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        (tmp_path / "preset.yaml").write_text(PRESET)
        return tmp_path / "model.onnx", tmp_path / "preset.yaml"

    return save


def assert_same(found, expected, atol=0.0):
    assert [len(result) for result in found] == [CELLS**2] * len(expected)
    for result, wanted in zip(found, expected, strict=True):
        scale = max(result.width, result.height) / SIDE
        np.testing.assert_allclose(result.boxes, wanted.boxes, rtol=0, atol=atol * scale)
        np.testing.assert_allclose(result.scores, wanted.scores, rtol=0, atol=atol)


def first_steps(tercel, paths, *flags):
    flags = "--preset", paths[1], "--device", "cuda", "--profile", *flags
    picture = paths[0].with_name("picture.png")
    Image.fromarray(noise(20, 20)).save(picture)
    report = tercel.json("bench", "--detect", paths[0], picture, *flags)
    return report["precision"], [(step["op"], step["output"]) for step in report["profile"][:2]]


@pytest.mark.parametrize(("opening", "channels"), [*((name, 3) for name in OPENINGS), ("plain", 1)])
def test_one_kernel_makes_the_first_layers_input(tercel, files, opening, channels):
    paths = files(network(opening, channels=channels))
    precision, (pixels, layer) = first_steps(tercel, paths)
    assert (precision, pixels) == ("fast", ("Pixels", "float16[1,16,16,8]"))
    assert layer[0] in ("Conv", "LayerChain")
    frames = [noise(30, 20)]
    expected = package.Detector(*paths, device="ref")(frames)
    assert_same(package.Detector(*paths, device="cuda")(frames), expected, atol=0.005)


def test_it_pads_float32_too(tercel, files):
    paths = files(network())
    _, (pixels, layer) = first_steps(tercel, paths, "--precision", "fp32")
    assert (pixels, layer[0]) == (("Pixels", "float32[1,16,16,4]"), "Conv")
    frames = [noise(30, 20)]
    expected = package.Detector(*paths, device="ref")(frames)
    assert_same(package.Detector(*paths, device="cuda", precision="fp32")(frames), expected, 5e-5)


@pytest.mark.parametrize("batch", [1, 2])
def test_the_next_frames_are_uploaded_while_these_are_computed(files, batch):
    detector = package.Detector(*files(network(batch=batch)), device="cuda")
    frames = [noise(20 + 7 * i, 90 - 9 * i) for i in range(5)]
    alone, found = [detector(frame) for frame in frames], []
    cost = cost_of(lambda: found.extend(detector(frames)))
    assert_same(found, alone)
    assert (cost["graph_launches"], cost["kernel_launches"]) == (-(-len(frames) // batch), 0)
    detector(frames)  # now both buffers are large enough, and growing one waits for the GPU
    cost = cost_of(detector, frames)
    assert cost["overlapped_bytes"] == sum(frame.size for frame in frames[batch:])
    assert cost_of(detector, frames[0])["overlapped_bytes"] == 0


def test_a_folder_overlaps_too(files, tmp_path):
    detector = package.Detector(*files(network()), device="cuda")
    frames = [noise(20, 20) // (1 + i) for i in range(3)]
    (tmp_path / "folder").mkdir()
    for i, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / "folder" / f"{i}.png")
    expected, found = detector(frames), []
    cost = cost_of(lambda: found.extend(detector.stream(tmp_path / "folder")))
    assert_same(found, expected)
    assert cost["overlapped_bytes"] == 2 * frames[0].size


def test_a_frame_whose_early_upload_fails_is_uploaded_in_its_turn(files):
    detector = package.Detector(*files(network()), device="cuda")
    frames = [noise(20, 20), noise(21, 21)]
    expected = [detector(frame) for frame in frames]
    ctypes.CDLL("libcuda.so.1").sim_fail_call(b"cudaMalloc", ctypes.c_int64(1), 2)
    found = []
    cost = cost_of(lambda: found.extend(detector(frames)))
    assert (cost["injected_failures"], cost["overlapped_bytes"]) == (1, 0)
    assert_same(found, expected)


def test_a_frame_that_overflows_among_others(tercel, files, tmp_path, caplog):
    paths = files(network(gain=1000))
    frames = [noise(20, 20) // 8, 255 - noise(22, 20) // 8, noise(20, 24) // 8, noise(20, 20)]
    expected = package.Detector(*paths, device="ref")(frames)
    with caplog.at_level(logging.WARNING, "tercel"):
        assert_same(package.Detector(*paths, device="cuda")(frames), expected, atol=0.005)
    [warning] = caplog.messages
    assert "'stem', 'head'" in warning

    pictures = [tmp_path / f"{i}.png" for i in range(len(frames))]
    for frame, path in zip(frames, pictures, strict=True):
        Image.fromarray(frame).save(path)
    flags = "--preset", paths[1], "--device", "cuda", "--json"
    done = tercel("detect", paths[0], *pictures, *flags)
    assert done.stderr.count("float16 overflowed") == 1
    for line, wanted in zip(done.stdout.splitlines(), expected, strict=True):
        boxes = [detection["box"] for detection in json.loads(line)["detections"]]
        np.testing.assert_allclose(boxes, wanted.boxes, atol=0.02)


def test_tensors_are_shown_once_by_a_run_that_is_repeated(files):
    path, _ = files(network(gain=1000))
    feed, shown = {"images": np.full((1, 3, SIDE, SIDE), 200, np.float32)}, []
    options = {"tensors": "*", "device": "cuda", "precision": "fast"}
    package.watch(path, feed, lambda name, value: shown.append((name, value.copy())), **options)
    expected = package.get_tensors(path, feed, tensors="*", device="ref")
    assert [name for name, _ in shown] == list(expected)
    for name, value in shown:
        np.testing.assert_allclose(value, expected[name], rtol=0.005)


@pytest.mark.parametrize("width", [100, 90])
def test_a_pinned_frame_is_not_staged(files, width):
    driver, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    detector = package.Detector(*files(network()), device="cuda")
    detector(noise(2, 2))
    whole = noise(100, 100)
    assert driver.cudaMallocHost(ctypes.byref(address), ctypes.c_size_t(whole.size)) == 0
    pinned = np.ctypeslib.as_array((ctypes.c_uint8 * whole.size).from_address(address.value))
    pinned[:] = whole.ravel()
    frames, found = [pinned.reshape(whole.shape)[:, :width]] * 2, []
    cost = cost_of(lambda: found.extend(detector(frames)))
    assert (cost["pinned_bytes"], cost["overlapped_bytes"]) == (0, frames[1].size)
    assert_same(found, detector([whole[:, :width]] * 2))
    assert driver.cudaFreeHost(address) == 0


def test_the_traffic_of_a_frame_of_640_by_640(tercel, files, tmp_path, monkeypatch):
    monkeypatch.setenv("TERCEL_SIM_DRY_RUN", "1")
    model, preset = files(network(side=640))
    Image.new("RGB", (640, 640)).save(tmp_path / "frame.png")
    flags = "--preset", preset, "--device", "cuda"
    report = tercel.json("bench", "--detect", model, tmp_path / "frame.png", *flags)
    assert 640 * 640 * 3 <= report["upload_bytes"] <= 1_300_000
    assert 0 < report["download_bytes"] <= 10_000
    assert (report["graph_launches"], report["host_syncs"]) == (1, 0)
