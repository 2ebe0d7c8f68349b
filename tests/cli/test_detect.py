"""`tercel detect` and `bench --detect`: their reports, their files, and how they fail."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from tests.cli.media import clip, encoded, ffmpeg, frames_of, probed
from tests.cli.test_detections import assert_scene_found
from tests.cli.tiny_models import DEMO, fixed_outputs, floats, photo, saved

DETECTOR, SCENE = DEMO / "detector.onnx", DEMO / "scene.png"
BLACK = Image.new("RGB", (256, 256))
# In the model's 64x64 input, and in that photo.
BOX, BOX_IN_PHOTO = [8, 16, 40, 56], [32, 64, 160, 224]


def model_of(folder, rows=([*BOX, 0.9, 11],), task="detect", prototypes=None, **metadata):
    """As Ultralytics exports an NMS-free head, but it always finds `rows`."""
    outputs = {"output0": floats([rows])}
    if prototypes is not None:
        outputs["output1"] = floats([prototypes])
    metadata |= {"author": "Ultralytics", "task": task, "end2end": "True"}
    return fixed_outputs(folder, [1, 3, 64, 64], outputs, metadata)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return model_of(tmp_path_factory.mktemp("model"))


@pytest.fixture
def black(tmp_path):
    return saved(BLACK, tmp_path / "000042.png")


def lines_of(tercel, *arguments, status=0):
    done = tercel("detect", *arguments, "--json", status=status)
    return [json.loads(line) for line in done.stdout.splitlines()]


def started(tercel, *arguments):
    line = [*tercel.command, "detect", *arguments, "--json", "--device", "cpu"]
    return subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_demo(tercel, tmp_path):
    small = saved(Image.open(SCENE).reduce(2), tmp_path / "small.webp", lossless=True)
    first, second, third = lines_of(tercel, DETECTOR, SCENE, small, SCENE)
    assert list(first) == ["file", "width", "height", "detections"]
    assert (first["file"], first["width"], first["height"]) == (str(SCENE), 960, 720)
    for line, scale in (first, 1), (second, 2), (third, 1):
        boxes = [(row["class"], np.multiply(row["box"], scale)) for row in line["detections"]]
        assert_scene_found([(kind, list(box)) for kind, box in boxes])


def test_the_table_and_the_flags(tercel, tmp_path, black):
    model = model_of(tmp_path, [[*BOX, score, 1] for score in (0.9, 0.5, 0.2)])
    labels = tmp_path / "labels.txt"
    labels.write_text("ant\nbee\n")
    heading, _, row, _ = tercel("detect", model, black, "--labels", labels).stdout.splitlines()
    assert heading == f"{black} (256x256): 2 detections"
    assert row.split() == ["1", "bee", "0.900", "32.0", "64.0", "160.0", "224.0"]
    for flag, value, count in ("--score-threshold", 0.1, 3), ("--max-detections", 1, 1):
        assert len(lines_of(tercel, model, black, flag, value)[0]["detections"]) == count
    done = tercel("detect", model, black, "--labels", labels, "--coco", labels, status=2)
    assert "will not write over" in done.stderr
    assert labels.read_text() == "ant\nbee\n"


def test_bad_files_cost_only_their_own_results(tercel, model, tmp_path, black):
    (tmp_path / "cut.jpg").write_bytes(encoded(photo(200, 200), "JPEG")[:900])
    (tmp_path / "empty").mkdir()
    bad = [tmp_path / name for name in ("cut.jpg", "absent.png", "empty")]
    outputs = ["--draw", tmp_path / "out", "--coco", tmp_path / "out" / "coco.json", "--json"]
    done = tercel("detect", model, *bad, black, *outputs, status=2)
    *failures, good = map(json.loads, done.stdout.splitlines())
    assert [list(line) for line in failures] == [["file", "error"]] * 3
    assert [line["file"] for line in failures] == list(map(str, bad))
    assert all(line["error"] in done.stderr for line in failures)
    assert good["detections"][0]["box"] == BOX_IN_PHOTO
    assert names_in(tmp_path / "out") == ["000042.png", "coco.json"]


def coco_results(path):
    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": 42}], "categories": [], "annotations": []}
    truth.createIndex()
    return truth.loadRes(str(path)).dataset["annotations"]


def test_coco_results(tercel, model, tmp_path, black):
    path = tmp_path / "coco.json"
    tercel("detect", model, black, "--labels", "coco", "--coco", path)
    [entry] = coco_results(path)
    assert (entry["image_id"], entry["bbox"]) == (42, [32, 64, 128, 160])
    assert entry["category_id"] == 13  # a stop sign
    labels, other = tmp_path / "labels.txt", saved(BLACK, tmp_path / "café.v2.png")
    labels.write_text("".join(f"name{k}\n" for k in range(80)))
    tercel("detect", model, other, "--labels", labels, "--coco", path)
    [entry] = json.loads(path.read_text())
    assert (entry["image_id"], entry["category_id"]) == ("café.v2", 11)


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
def test_masks(tercel, tmp_path, black):
    # An L, the whole frame, the last column, and a pattern of many runs.
    shapes = np.zeros((4, 16, 16), bool)
    shapes[0, 6:12, 3:5] = shapes[0, 10:12, 3:9] = shapes[1] = shapes[2, :, -1] = True
    shapes[3] = np.random.default_rng(0).random((16, 16)) < 0.5
    prototypes = np.concatenate([np.where(shapes, 9, -9), np.zeros((28, 16, 16))])
    rows = [[0, 0, 64, 64, 0.9 - k / 10, 0, *np.eye(32)[k]] for k in range(4)]
    model = model_of(tmp_path, rows, "segment", prototypes)
    [line] = lines_of(tercel, model, black, "--coco", tmp_path / "coco.json")
    masks = [row["mask"] for row in line["detections"]]
    for mask, shape in zip(masks, shapes, strict=True):
        pixels = coco_mask.decode(mask)
        np.testing.assert_array_equal(pixels[8::16, 8::16], shape)
        assert coco_mask.encode(pixels)["counts"].decode() == mask["counts"]
    assert [entry["segmentation"] for entry in coco_results(tmp_path / "coco.json")] == masks
    tercel("detect", model, black, "--max-detections", 1, "--draw", tmp_path / "out.png")
    painted = np.asarray(Image.open(tmp_path / "out.png")).any(axis=2)
    np.testing.assert_array_equal(painted[20:-2, 2:-2], coco_mask.decode(masks[0])[20:-2, 2:-2])


def test_keypoints(tercel, tmp_path, black):
    points = np.zeros((17, 3))
    points[[5, 7, 9]] = [[12, 24, 1], [36, 24, 0.75], [36, 48, 0.25]]  # the left arm
    model = model_of(tmp_path, [[*BOX, 0.9, 0, *points.flat]], "pose", kpt_shape="[17, 3]")
    outputs = ["--coco", tmp_path / "coco.json", "--draw", tmp_path / "out.png"]
    [line] = lines_of(tercel, model, black, *outputs)
    want = points * [4, 4, 1]
    np.testing.assert_allclose(line["detections"][0]["keypoints"], want)
    np.testing.assert_allclose(coco_results(tmp_path / "coco.json")[0]["keypoints"], want.ravel())
    painted = np.asarray(Image.open(tmp_path / "out.png")).any(axis=2)
    assert painted[96, 48:144].all()
    assert not painted[105:220, 36:156].any()


def test_rotated_boxes(tercel, tmp_path, black):
    model = model_of(tmp_path, [[32, 32, 40, 20, 0.9, 0, np.pi / 6]], "obb")
    [line] = lines_of(tercel, model, black, "--draw", tmp_path / "out.png")
    assert line["detections"][0]["rotated_box"] == pytest.approx([128, 128, 160, 80, np.pi / 6])
    green = np.asarray(Image.open(tmp_path / "out.png"))[128:, :, 1]
    y, x = np.nonzero(green)
    turned = (x + 0.5 - 128 + 1j * (y + 0.5)) * np.exp(-1j * np.pi / 6)
    outside = np.maximum(abs(turned.real) - 80, abs(turned.imag) - 40)
    assert len(outside) > 400
    assert abs(outside).max() <= 1.5
    assert len(np.unique(green)) > 30  # smooth lines


def test_drawings_keep_their_names(tercel, model, tmp_path):
    names = {
        "a/cat.jpg": "a-cat.jpg",
        "b/cat.jpg": "b-cat.jpg",
        "a-cat.jpg": "a-cat-2.jpg",
        "dog.png": "dog.png",
        "dog.webp": "dog.webp.png",
        "EEL.JPEG": "EEL.JPEG",
        "fox.bmp": "fox.png",
    }
    for width, name in enumerate(names, 30):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        saved(photo(width, 20), tmp_path / "in" / name)
    shutil.copy(clip(tmp_path / "in" / "gnu.flv", frames=2), tmp_path / "in" / "hen.jpg")
    out = tmp_path / "runs" / "first"
    tercel("detect", model, tmp_path / "in", "--draw", out)
    assert names_in(out) == sorted([*names.values(), "gnu.mp4", "hen.mp4"])
    assert [Image.open(out / name).width for name in names.values()] == list(range(30, 37))
    assert len(frames_of(out / "gnu.mp4")) == len(frames_of(out / "hen.mp4")) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a picture"),
        ("- -", "only once"),
        ("a.png --draw a.png", "will not write over"),
        ("a.png v.mp4 --draw .", "will not write over"),
        ("a.png v.mp4 --draw out.png", "there are 2 files"),
        ("v.mp4 --draw out.png", "is a video"),
        ("a.png --draw out.webp", "it writes a folder, or one of .png"),
        ("a.png --draw a.png/out", "Not a directory"),
        ("a.png --draw new/out --font a.png", "as a scalable font"),
        ("a.png --draw new/out --coco c.json --preset none", "none"),
    ],
)
def test_refusals_leave_nothing(tercel, model, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    before = [saved(BLACK, tmp_path / "a.png").read_bytes(), clip(tmp_path / "v.mp4").read_bytes()]
    assert message in tercel("detect", model, *line.split(), status=2).stderr
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "h264"), ("mkv", "h264"), ("avi", "h264"), ("webm", "vp9")]
)
def test_a_drawn_video(tercel, model, tmp_path, suffix, codec):
    source, out = tmp_path / "in.mkv", tmp_path / f"out.{suffix}"
    ffmpeg("-f", "lavfi", "-i", "color=0x2040c0:255x257:30000/1001,format=bgr0", "-frames:v", 6,
           "-c:v", "ffv1", source)  # fmt: skip
    lines = lines_of(tercel, model, source, "--draw", out)
    seconds = pytest.approx(np.arange(6) * 1001 / 30000, abs=0.001)
    assert [line["frame"] for line in lines] == list(range(6))
    assert [line["seconds"] for line in lines] == seconds
    video = probed(out)
    assert (video["codec_name"], video["width"], video["height"]) == (codec, 256, 258)
    assert video["seconds"] == seconds
    want = frames_of(source)[0][128, 96]
    for frame in frames_of(out):
        np.testing.assert_allclose(frame[128, 96].astype(int), want, atol=5)
        assert frame[128, 254].argmax() == 2  # the odd column is blue too
        assert abs(frame[128, 31:35].astype(int) - want).max() > 60  # the box's left side


def test_sources_follow_one_another_in_a_video(tercel, model, tmp_path, black):
    uneven = clip(tmp_path / "in.mp4", "-vf", "setpts=N*N/10/TB", "-vsync", 0, frames=4)
    tercel("detect", model, uneven, black, black, "--draw", tmp_path / "out.mp4")
    video = probed(tmp_path / "out.mp4")
    assert video["seconds"] == pytest.approx([0, 0.1, 0.4, 0.9, 1, 1.04], abs=0.001)
    assert (video["width"], video["height"]) == (64, 48)


def test_a_live_stream_is_answered_picture_by_picture(tercel, tmp_path):
    with started(tercel, DETECTOR, "-", "--draw", tmp_path) as process:
        for index, kind in enumerate(["JPEG", "PNG"]):
            process.stdin.write(encoded(photo(40 + index, 30), kind))
            process.stdin.flush()
            line = json.loads(process.stdout.readline())
            assert (line["file"], line["frame"], line["width"]) == ("-", index, 40 + index)
    assert process.returncode == 0
    assert names_in(tmp_path) == ["stdin-000000.png", "stdin-000001.png"]


@pytest.mark.parametrize("content", ["picture", "video"])
def test_ctrl_c_on_a_silent_pipe(tercel, model, tmp_path, content):
    data = encoded(BLACK, "PNG")
    if content == "video":
        data = clip(tmp_path / "in.ts", frames=30).read_bytes()
    before = names_in(tmp_path)
    with started(tercel, model, "-", "--draw", tmp_path / "out") as process:
        try:
            process.stdin.write(data)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["frame"] == 0
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()
    assert names_in(tmp_path) == before


def test_bench(tercel, tmp_path):
    brief = ["bench", "--detect", DETECTOR, "--duration", 0, "--warmup", 0, "--iterations", 2]
    trace = tmp_path / "trace.json"
    report = tercel.json(*brief, "--device", "cpu", "--streams", 2, "--profile", "--trace", trace)
    assert (report["width"], report["height"], report["iterations"]) == (1920, 1080, 2)
    steps = report["profile"]
    outside = sum(step["ms"] for step in steps if step["name"].startswith("preset/"))
    assert 0 < report["outside_network"] < 1
    assert report["outside_network"] == pytest.approx(outside / sum(step["ms"] for step in steps))
    assert len(json.loads(trace.read_text())["traceEvents"]) == len(steps)
    text = tercel(*brief, SCENE, "--device", "cpu").stdout
    assert "960x720" in text
    assert "outside the network" in text
    assert "the preset decides" in tercel(*brief, "--letterbox", status=2).stderr
    assert "need --detect" in tercel("bench", DETECTOR, "--preset", "yolox", status=2).stderr


def test_bench_counts_on_a_simulated_gpu(simulated_gpu):
    report = simulated_gpu.json("bench", "--detect", DETECTOR, SCENE)
    assert report["step_count"] > 0
    assert "latency_ms" not in report
