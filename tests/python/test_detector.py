"""tercel.Detector, on the demo's model, whose scene has a known truth."""

import gc
import io
import json
import os
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.conformance.common import tercel
from tests.python.interrupting import interrupt_at_every_line
from tests.python.processes import DEMO, script

SCENE = DEMO.with_name("scene.png")
RGB = np.array(Image.open(SCENE).convert("RGB"))
TRUTH = json.loads(DEMO.with_name("scene.json").read_text())["objects"]

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def detector():
    return tercel.Detector(DEMO, device="cpu", threads=1)


@pytest.fixture(scope="module")
def expected(detector):
    return detector(RGB)


def assert_same(result, other):
    assert (result.width, result.height, result.error) == (other.width, other.height, None)
    for name in ("boxes", "scores", "classes"):
        np.testing.assert_array_equal(getattr(result, name), getattr(other, name))


def assert_finds_the_scene(result):
    assert (len(result), result.width, result.height) == (len(TRUTH), 960, 720)
    for known in TRUTH:
        distances = abs(result.boxes - known["box"]).max(1)
        nearest = distances.argmin()
        assert distances[nearest] < 6  # two of the model's pixels
        assert (result.classes[nearest], result.labels[nearest]) == (known["class"], known["name"])


def test_a_path(detector, expected):
    result = detector(SCENE)
    assert_finds_the_scene(result)
    assert_same(result, expected)
    assert (result.boxes.dtype, result.scores.dtype, result.classes.dtype) == ("f4", "f4", "i4")
    assert (result.keypoints, result.rotated_boxes, result.masks) == (None, None, None)
    assert repr(result).startswith(f"<Detections of {str(SCENE)!r}, 960x720: 3 ring, 2 ")
    np.testing.assert_array_equal(result.picture, RGB)


def test_a_picture_with_nothing_in_it(detector):
    result = detector(np.full((50, 70, 3), 128, np.uint8))
    assert (result.boxes.shape, result.labels) == ((0, 4), [])
    assert repr(result) == "<Detections of 70x50: none>"
    assert result.crops((8, 6)).shape == (0, 6, 8, 3)


class Foreign:
    def __init__(self, array):
        self.shape = array.shape
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


WITH_ALPHA = np.dstack([RGB, RGB[..., 0]])
FORMS = {
    "bgr": (RGB[..., ::-1].copy(), "bgr"),
    "reversed channels": (RGB[..., ::-1].copy()[..., ::-1], "rgb"),
    "rgba": (WITH_ALPHA, "rgb"),
    "bgra": (WITH_ALPHA[..., [2, 1, 0, 3]].copy(), "bgra"),
    "part of a larger frame": (np.pad(RGB, [(3, 0), (5, 2), (0, 0)])[3:, 5:-2], "rgb"),
}
COPIED_FORMS = {
    "three of four channels": WITH_ALPHA[..., :3],
    "bottom up": RGB[::-1].copy()[::-1],
    "planar": RGB.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "DLPack": Foreign(RGB),
    "Pillow": Image.fromarray(RGB),
    "encoded": SCENE.read_bytes(),
}


@pytest.mark.parametrize("name", FORMS)
def test_arrays_that_are_read_where_they_lie(detector, expected, name):
    result = detector(*FORMS[name])
    assert_same(result, expected)
    assert result.picture is FORMS[name][0]


@pytest.mark.parametrize("name", COPIED_FORMS)
def test_other_pictures(detector, expected, name):
    assert_same(detector(COPIED_FORMS[name]), expected)


def test_grey(detector):
    grey = RGB[..., 1]
    expected = detector(np.dstack([grey] * 3))
    assert len(expected)
    for picture in (grey, grey[..., None], Image.fromarray(grey)):
        assert_same(detector(picture), expected)


def test_a_pillow_image_is_turned_upright_and_is_never_bgr(detector, expected):
    file, exif = io.BytesIO(), Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(RGB)).save(file, "png", exif=exif, compress_level=0)
    assert_same(detector(Image.open(file), "bgr"), expected)


def test_nv12(detector):
    """Pillow's YCbCr is JPEG's."""
    planes = np.asarray(Image.fromarray(RGB).convert("YCbCr"))
    nv12 = np.vstack([planes[..., 0], planes[::2, ::2, 1:].reshape(360, 960)])
    result = detector(np.pad(nv12, [(0, 0), (0, 64)])[:, :960], "nv12", yuv="bt601-full")
    assert_finds_the_scene(result)
    [seen] = result.crops((960, 720), boxes=[[0, 0, 960, 720]])
    assert abs(seen.astype(int) - RGB)[::2, ::2].max() <= 3
    assert len(detector(np.stack([nv12] * 2), "nv12")) == 2


def test_encoded_pictures_need_no_memfd_create_in_os(detector, expected, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert_same(detector(SCENE.read_bytes()), expected)


def test_lists_and_batches(detector, expected):
    small = RGB[:400, :500]
    results = detector([RGB, small, SCENE, str(SCENE), SCENE.read_bytes()])
    for result, alone in zip(results, [expected, detector(small), *[expected] * 3], strict=True):
        assert_same(result, alone)
    assert [result.path for result in results] == [None, None, str(SCENE), str(SCENE), None]
    first, second = detector(np.stack([RGB[::-1], RGB]))
    assert_same(first, detector(RGB[::-1]))
    assert_same(second, expected)
    assert detector([]) == detector(np.zeros((0, 4, 4, 3), np.uint8)) == []
    assert len(detector(SCENE.parent.glob("*.png"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([RGB / 255], "must be uint8 from 0 to 255, not float64"),
        ([Image.new("I;16", (4, 4))], "not uint16"),
        ([RGB.transpose(2, 0, 1)], r"\[3, 720, 960\] has its channels first"),
        ([RGB.transpose(2, 0, 1)[None]], "has its channels first"),
        ([RGB[..., :2]], "cannot have 2 channels"),
        ([RGB[:0]], "is empty"),
        ([RGB.ravel()], r"not \[2073600\]"),
        ([None], "not None"),
        ([RGB, "yuv"], "format must be one of rgb, bgr"),
        ([RGB, "nv12"], "in nv12 cannot have 3 channels"),
        ([RGB[:100, :, 0], "nv12"], r"not \[100, 960\]"),
        ([[RGB, RGB / 255]], "picture 1 of the list: a picture must be uint8"),
        ([[RGB[None]]], "picture 0 of the list: it is a batch"),
        ([SCENE.parent], r"is a folder: use stream\(\)"),
    ],
)
def test_what_is_refused(detector, arguments, message):
    with pytest.raises(tercel.InvalidArgument, match=message):
        detector(*arguments)


def test_a_bad_picture_alone_raises(detector, tmp_path):
    with pytest.raises(tercel.FileError, match=r"absent\.png: No such file"):
        detector(tmp_path / "absent.png")
    with pytest.raises(tercel.TercelError, match=r"^<bytes>: "):
        detector(SCENE.read_bytes()[:40])
    with pytest.raises(tercel.LimitExceeded):
        tercel.Detector(DEMO, device="cpu", limits={"image_pixels": 1000})(SCENE)


@pytest.fixture
def folder(tmp_path):
    """Two good pictures, and between them one that is damaged and one too wide to detect in."""
    for name in ("a.png", "d.png"):
        shutil.copy(SCENE, tmp_path / name)
    (tmp_path / "b.png").write_bytes(SCENE.read_bytes()[:40])
    Image.new("L", (70_000, 1)).save(tmp_path / "c.png")
    return tmp_path


@pytest.mark.parametrize("streamed", [False, True])
def test_bad_pictures_among_others(detector, expected, folder, caplog, streamed):
    paths = sorted(map(str, folder.iterdir()))
    first, *bad, last = detector.stream(folder) if streamed else detector(paths)
    assert_same(first, expected)
    assert_same(last, expected)
    assert [result.path for result in (first, *bad, last)] == paths
    assert caplog.messages == [str(result.error) for result in bad]
    for result in bad:
        assert result.path in str(result.error) and "failed" in repr(result) and not len(result)
        with pytest.raises(type(result.error)):
            result.crops(8)


def test_a_stream_reports_a_missing_source_at_once(detector, tmp_path):
    with pytest.raises(tercel.FileError, match="absent"):
        detector.stream(tmp_path / "absent")


def test_a_video(detector, tmp_path):
    """Y4M is a header and then each frame's planes."""
    planes = np.asarray(Image.fromarray(RGB).convert("YCbCr")).transpose(2, 0, 1)
    frames = [planes, np.full_like(planes, 128), planes]
    header = b"YUV4MPEG2 W960 H720 F4:1 C444 XCOLORRANGE=FULL\n"
    video = tmp_path / "clip.y4m"
    video.write_bytes(header + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames))
    results = list(detector.stream(video))
    if isinstance(results[0].error, tercel.Unsupported):
        pytest.skip("this build has no video module")
    assert [(r.index, r.seconds, len(r)) for r in results] == [
        (0, 0, 10),
        (1, 0.25, 0),
        (2, 0.5, 10),
    ]
    assert_finds_the_scene(results[2])
    with pytest.raises(tercel.InvalidArgument, match=r"is a video: use stream\(\)"):
        detector(video)


def test_a_stream_decodes_ahead_and_leaves_no_thread(detector, folder):
    stream = detector.stream(folder)
    (folder / "c.png").unlink()
    shutil.copy(SCENE, folder / "b.png")
    next(stream)
    for thread in threading.enumerate():
        if thread.name == "tercel-decode":
            thread.join(60)
            assert not thread.is_alive()
    (folder / "b.png").unlink()
    assert_finds_the_scene(next(stream))


def test_options(expected, tmp_path):
    def load(**options):
        return tercel.Detector(DEMO, device="cpu", **options)

    np.testing.assert_array_equal(load(max_detections=3)(RGB).boxes, expected.boxes[:3])
    assert len(load(score_threshold=expected.scores[-2:].mean())(RGB)) == len(expected) - 1
    (tmp_path / "names.txt").write_text("\n".join("abcdef"))
    letters = ["abcdef"[number] for number in expected.classes]
    for labels in (tmp_path / "names.txt", list("abcdef"), dict(enumerate("abcdef"))):
        assert load(labels=labels)(RGB).labels == letters
    assert set(load(labels={5: "hoop"})(RGB).labels) == {"0", "1", "2", "3", "4", "hoop"}
    with pytest.raises(tercel.InvalidArgument, match="at least 1"):
        load(max_detections=0)
    with pytest.raises(tercel.TercelError, match="ultralytics"):
        load(preset="ultralitics")
    with pytest.raises(TypeError, match="conf"):
        load(conf=0.5)


def test_crops(expected):
    crops = expected.crops((24, 16))
    assert (crops.shape, crops.dtype) == ((len(expected), 16, 24, 3), np.uint8)
    [exact] = expected.crops((40, 30), boxes=[[100.5, 200, 139.5, 230]])
    np.testing.assert_array_equal(exact, RGB[200:230, 100:140])
    how = {"dtype": np.float32, "channels_first": True, "bgr": True, "mean": (1, 2, 3), "std": 2}
    floats = (crops[..., ::-1] - np.float32([1, 2, 3])) / 2
    np.testing.assert_allclose(expected.crops((24, 16), **how), floats.transpose(0, 3, 1, 2), 1e-6)
    [padded] = expected.crops(40, letterbox=True, boxes=[[100, 200, 140, 230]])
    np.testing.assert_array_equal(padded, np.pad(exact, [(5, 5), (0, 0), (0, 0)]))
    for wrong, message in [({"boxes": [1, 2, 3, 4]}, r"\[N,4\]"), ({"mean": (1, 2)}, "or three")]:
        with pytest.raises(tercel.InvalidArgument, match=message):
            expected.crops(8, **wrong)


def test_a_list_reads_its_files_again_for_crops(detector, expected, folder):
    [result] = detector([folder / "a.png"])
    np.testing.assert_array_equal(result.crops(8), expected.crops(8))
    Image.new("RGB", (9, 9)).save(folder / "a.png")
    with pytest.raises(tercel.InvalidArgument, match="has changed"):
        result.crops(8)


def test_a_result_outlives_its_detector_and_can_be_pickled(expected):
    result = tercel.Detector(DEMO, device="cpu")(SCENE)
    gc.collect()
    np.testing.assert_array_equal(result.crops(8), expected.crops(8))
    copy = pickle.loads(pickle.dumps(result))
    assert_finds_the_scene(copy)
    with pytest.raises(tercel.InvalidArgument, match="does not have its picture"):
        copy.crops(8)


def test_threads(detector):
    pictures = [RGB[: 400 + 20 * number] for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for result, picture in zip(pool.map(detector, pictures), pictures, strict=True):
            assert_same(result, detector(picture))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_detects(expected):
    detector, stop = tercel.Detector(DEMO, device="cpu", threads=2), threading.Event()
    detector(RGB)
    busy = threading.Thread(target=lambda: all(detector(RGB) for _ in iter(stop.is_set, True)))
    busy.start()
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(60)
            assert_same(detector([SCENE])[0], expected)
            status = 0
        finally:
            os._exit(status)
    stop.set()
    busy.join()
    assert os.waitpid(child, 0)[1] == 0


def test_ctrl_c_at_every_line(detector):
    picture = RGB[300:660, :480]
    expected, steps = detector(picture), 0
    for _ in interrupt_at_every_line(lambda: detector(picture), "/tercel/_de"):
        steps += 1
        assert_same(detector(picture), expected)
    assert steps > 30 and len(expected)


def test_a_session_does_not_open_the_vision_library():
    script("""
        def is_open():
            return "libtercel_vision" in open("/proc/self/maps").read()

        tercel.InferenceSession(DEMO, device="cpu")
        assert not is_open()
        tercel.Detector(DEMO, device="cpu")
        assert is_open()
    """)
