"""`run` on many files: folders, other formats, and a bad picture among good ones."""

import json

import numpy as np
import pytest
from onnx import numpy_helper
from PIL import Image

from tests.cli.test_detections import NCHW, TORCHVISION
from tests.cli.test_run_conventions import scaler
from tests.cli.tiny_models import DEMO, echo, fixed_outputs, outputs_of, photo, saved

FORMATS = {"webp": {"lossless": True}, "bmp": {}, "tiff": {}, "jp2": {}, "ppm": {}}


def photos(folder, count, damaged=()):
    """The picture at place k is 40 + k wide."""
    paths = [saved(photo(40 + k, 30), folder / f"photo{k}.png") for k in range(count)]
    for k in damaged:
        paths[k].write_bytes(paths[k].read_bytes()[:200])
    return paths


def images_of(document):
    return [image for run in document["runs"] for image in run["images"]]


@pytest.mark.parametrize("kind", ["single", "batched", "told the size"])
@pytest.mark.parametrize(("count", "damaged"), [(2, [0]), (2, [1]), (4, [1]), (4, [2, 3])])
def test_a_damaged_photo_costs_only_itself(tercel, tmp_path, kind, count, damaged):
    model = {
        "single": fixed_outputs(tmp_path, NCHW, TORCHVISION),
        "batched": DEMO / "detector.onnx",
        "told the size": scaler(tmp_path),
    }[kind]
    paths = photos(tmp_path, count, damaged)
    good = [k for k in range(count) if k not in damaged]
    done = tercel("run", model, *paths, "--json", "--draw", tmp_path / "out.png", status=2)
    document = json.loads(done.stdout)
    assert [image["file"] for image in images_of(document)] == [str(paths[k]) for k in good]
    assert [f for run in document["runs"] for f in run["files"]] == [str(paths[k]) for k in good]
    assert [error["file"] for error in document["errors"]] == [str(paths[k]) for k in damaged]
    assert all(f"{paths[k]}: it is a truncated" in done.stderr for k in damaged)
    widths = {path.name: Image.open(path).width for path in tmp_path.glob("out*")}
    assert widths == {f"out-{k}.png": 40 + k for k in good}


def test_outputs_are_saved_unless_no_photo_is_good(tercel, tmp_path):
    model, output = echo(tmp_path, NCHW), tmp_path / "out.npz"
    output.write_text("old")
    tercel("run", model, *photos(tmp_path, 2, [0, 1]), "--output", output, status=2)
    assert output.read_text() == "old"
    tercel("run", model, *photos(tmp_path, 2, [0]), "--output", output, status=2)
    with np.load(output) as arrays:
        assert list(arrays) == ["0/y"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_other_formats(tercel, tmp_path, suffix):
    path = saved(photo(48, 30), tmp_path / f"photo.{suffix}", **FORMATS[suffix])
    got = outputs_of(tercel, tmp_path, echo(tmp_path, ["h", "w", 3], "u1"), path)["y"]
    np.testing.assert_array_equal(got, photo(48, 30))


def test_a_tensor_that_starts_like_a_bmp(tercel, tmp_path):
    """Protobuf's fields may come in any order, and "BM" announces a name of 77 bytes."""
    array = np.arange(6, dtype="f4")
    path = tmp_path / "x.pb"
    path.write_bytes(b"BM" + b"n" * 77 + numpy_helper.from_array(array).SerializeToString())
    assert outputs_of(tercel, tmp_path, echo(tmp_path, [6]), path)["y"].tolist() == array.tolist()


def test_calibration_takes_other_formats(tercel, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for suffix, options in FORMATS.items():
        saved(photo(48, 30), folder / f"photo.{suffix}", **options)
    (folder / "notes.txt").write_text("BMW cars, Part II\n")
    flags = "--calibration", folder, "--output", tmp_path / "int8.onnx"
    report = tercel.json("quantize", DEMO / "detector.onnx", *flags)
    assert (report["samples"], report["skipped_files"]) == (len(FORMATS), 1)


def test_a_folder_gives_its_pictures(tercel, tmp_path):
    model, folder = fixed_outputs(tmp_path, NCHW, TORCHVISION), tmp_path / "photos"
    (folder / "more").mkdir(parents=True)
    assert "no pictures" in tercel("run", model, folder, status=2).stderr
    paths = [*photos(folder / "more", 1), *photos(folder, 2)]
    (folder / "notes.txt").write_text("not a picture")
    (folder / "clip.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    found = images_of(tercel.json("run", model, folder))
    assert [image["file"] for image in found] == [str(path) for path in paths]


@pytest.mark.parametrize("name", ["clip.MP4", "clip", "-"])
def test_videos_and_standard_input_point_to_detect(tercel, tmp_path, name):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypmp42" + bytes(50))
    source = name if name == "-" else tmp_path / name
    assert "'tercel detect" in tercel("run", echo(tmp_path, NCHW), source, status=2).stderr


@pytest.mark.parametrize("source", ["files", "folder"])
def test_drawings_in_a_folder_keep_their_names(tercel, tmp_path, source):
    model, folder = fixed_outputs(tmp_path, NCHW, TORCHVISION), tmp_path / "photos"
    widths = {"a/cat.jpg": 40, "b/cat.jpg": 41, "b/dog.bmp": 42}
    for name, width in widths.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        saved(photo(width, 30), folder / name)
    if source == "files":
        tercel("run", model, *(folder / name for name in widths), "--draw", f"{tmp_path}/out/")
    else:
        tercel("run", model, folder, "--draw", tmp_path / "out")
    drawn = {path.name: Image.open(path).width for path in (tmp_path / "out").iterdir()}
    assert drawn == {"a-cat.jpg": 40, "b-cat.jpg": 41, "dog.png": 42}


def test_drawings_do_not_replace_their_photos(tercel, tmp_path):
    model, paths = fixed_outputs(tmp_path, NCHW, TORCHVISION), photos(tmp_path, 2)
    before = [path.read_bytes() for path in paths]
    for given in (paths, ["--input", f"image={paths[0]}"]):
        done = tercel("run", model, *given, "--draw", tmp_path, status=2)
        assert "will not write over" in done.stderr
    assert [path.read_bytes() for path in paths] == before
