"""The pixels of tercel_source_next(), held to Pillow and to the ffmpeg program."""

import ctypes
import os
import struct
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.cli.media import clip, encoded, ffmpeg, frames_of, probed
from tests.cli.tiny_models import DEMO, noise, photo, saved

PHOTO = photo(48, 30)
GRAIN = Image.fromarray((noise(200, 300, 3) * 255).astype(np.uint8))
ORIENTATION = 0x0112


class SourceFrame(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("is_video", ctypes.c_bool),
        ("index", ctypes.c_size_t),
        ("seconds", ctypes.c_double),
        ("struct_size", ctypes.c_size_t),
        ("format", ctypes.c_int),
        ("memory", ctypes.c_int),
        ("width", ctypes.c_size_t),
        ("height", ctypes.c_size_t),
        ("pitch", ctypes.c_size_t),
        ("data", ctypes.POINTER(ctypes.c_uint8)),
    )


@pytest.fixture
def read(tercel, capfd):
    """Lists all that a source gives. The library must print nothing meanwhile."""
    library = ctypes.CDLL(str(tercel.command[0].with_name("libtercel_vision.so")))
    library.tercel_last_error.restype = ctypes.c_char_p

    def describe(frame, status):
        shape = (frame.height, frame.width, 3)
        return SimpleNamespace(
            path=os.fsdecode(frame.path),
            index=frame.index,
            seconds=frame.seconds,
            error=library.tercel_last_error().decode() if status else None,
            pixels=np.ctypeslib.as_array(frame.data, shape).copy() if frame.data else None,
        )

    def read(path):
        capfd.readouterr()
        source, frame, found = ctypes.c_void_p(), ctypes.POINTER(SourceFrame)(), []
        if library.tercel_source_open(os.fsencode(path), None, ctypes.byref(source)):
            raise OSError(library.tercel_last_error().decode())
        while (status := library.tercel_source_next(source, ctypes.byref(frame))) or frame:
            found.append(describe(frame.contents, status))
            library.tercel_source_frame_free(frame)
        library.tercel_source_free(source)
        assert capfd.readouterr() == ("", "")
        return found

    return read


def written(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@pytest.fixture
def piped(read, tmp_path):
    def piped(data):
        os.mkfifo(pipe := tmp_path / "pipe")
        writer = threading.Thread(target=pipe.write_bytes, args=[data])
        writer.start()
        found = read(pipe)
        writer.join()
        pipe.unlink()
        return found

    return piped


def assert_pixels(found, wanted, levels=0):
    assert [frame.error for frame in found] == [None] * len(wanted)
    for frame, want in zip(found, wanted, strict=True):
        np.testing.assert_allclose(frame.pixels, np.asarray(want, float), atol=levels)


def decoded(data, tmp_path):
    return Image.open(written(tmp_path / "for Pillow", data)).convert("RGB")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "JPEG2000"])
def test_pictures_are_told_by_content(read, piped, tmp_path, kind):
    path = saved(PHOTO, tmp_path / "photo.mp4", format=kind)
    assert_pixels(read(path), [Image.open(path)])
    assert_pixels(piped(path.read_bytes()), [Image.open(path)])


@pytest.mark.parametrize("kind", ["WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(read, tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    path = saved(PHOTO, tmp_path / "turned", format=kind, exif=exif, lossless=True)
    assert_pixels(read(path), [ImageOps.exif_transpose(Image.open(path))])


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_16_bits_become_bytes(read, tmp_path, name):
    grey = np.asarray(PHOTO.convert("L"))
    path = saved(Image.fromarray(grey.astype(np.uint16) * 257), tmp_path / name)
    assert_pixels(read(path), [np.dstack([grey] * 3)])


@pytest.mark.parametrize(
    ("kind", "options", "cut"),
    [("JPEG", {}, 2), ("JPEG", {"progressive": True}, 2), ("PNG", {}, 12), ("PNG", {}, 3)],
)
def test_only_the_end_marker_is_missing(read, piped, tmp_path, kind, options, cut):
    data = encoded(GRAIN, kind, **options)
    want = decoded(data, tmp_path)
    assert_pixels(read(written(tmp_path / "cut", data[:-cut])), [want])
    assert_pixels(piped(data[:-cut] + data), [want, want])


def test_a_jpeg_that_lacks_a_whole_scan_is_refused(read, tmp_path):
    data = encoded(GRAIN, "JPEG", progressive=True)
    [frame] = read(written(tmp_path / "cut", data[: data.rindex(b"\xff\xda")]))
    assert "truncated or damaged JPEG" in frame.error


def test_a_folder(read, tmp_path):
    jpeg = encoded(PHOTO, "JPEG")
    good = ["2.jpg", "10.JPG", "b/no extension", "c.png"]
    for name in [*good, ".hidden.jpg", ".cache/a.jpg", "b/._a.jpg"]:
        written(tmp_path / name, jpeg)
    others = {"2.txt": b"0 .5 .5 .1 .1\n", "Thumbs.db": b"\xd0\xcf\x11\xe0", "BMW": b"BMW" * 20}
    for name, data in {**others, "a.jpg": b"", "b/a.jpg": jpeg[:-200]}.items():
        written(tmp_path / name, data)
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    clip(tmp_path / "d.ts", frames=2)
    found = read(tmp_path)
    names = [os.path.relpath(frame.path, tmp_path) for frame in found]
    assert names == ["2.jpg", "10.JPG", "a.jpg", "b/a.jpg", *good[2:], "d.ts", "d.ts"]
    assert [index for index, frame in enumerate(found) if frame.error] == [2, 3]
    assert found[2].error == f"{tmp_path}/a.jpg: it is empty"


def test_nothing_to_read(read, tmp_path):
    written(tmp_path / "labels.txt", b"cat\n")
    with pytest.raises(OSError, match="the folder has no pictures or videos"):
        read(tmp_path)
    with pytest.raises(OSError, match=r"absent\.jpg: No such file"):
        read(tmp_path / "absent.jpg")


def test_a_stream_goes_on_after_a_damaged_picture(piped, tmp_path):
    # The comment holds a picture of its own, as a thumbnail does.
    jpeg = encoded(GRAIN, "JPEG", comment=encoded(PHOTO, "JPEG"), restart_marker_rows=1)
    png = encoded(GRAIN, "PNG")
    found = piped(jpeg + b"\0\0" + png + jpeg[:9000] + jpeg + png[:9000] + png + b"\n")
    assert [frame.index for frame in found if frame.error] == [2, 4]
    assert_pixels([f for f in found if not f.error], [decoded(jpeg, tmp_path), GRAIN] * 2)


def test_a_photos_gain_map_is_not_a_picture_of_the_stream(piped, tmp_path):
    both = encoded(PHOTO, "MPO", save_all=True, append_images=[photo(12, 8)])
    assert_pixels(piped(both * 2), [decoded(both, tmp_path)] * 2)


def test_other_pictures_make_no_stream(piped):
    [frame] = piped(encoded(PHOTO, "BMP") * 2)
    assert "must be of JPEG or PNG" in frame.error


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("index last.mp4", "-f lavfi -i sine=duration=2"),
        ("full.mkv", "-vf scale=out_range=pc:out_color_matrix=bt709 -colorspace 1 -color_range pc"),
        ("hd.ts", "-vf scale=out_color_matrix=bt709 -colorspace bt709 -c:v libx264"),
        ("odd.webm", "-vf scale=61:45 -deadline realtime"),
        ("jpeg.avi", "-c:v mjpeg -pix_fmt yuvj422p"),
        ("uneven.mov", "-vf setpts=N*N/10/TB -vsync 0 -pix_fmt yuv420p10le"),
    ],
)
def test_videos(read, piped, tmp_path, name, flags):
    path = tmp_path / name
    card = ["-f", "lavfi", "-i", "testsrc=size=64x48:rate=10:duration=0.8,format=yuv420p"]
    ffmpeg(*card, *flags.split(), path)
    wanted, seconds = frames_of(path), probed(path)["seconds"]
    for found in read(path), piped(path.read_bytes()):
        assert_pixels(found, wanted)
        assert [frame.index for frame in found] == list(range(8))
        assert [frame.seconds for frame in found] == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("matrix", "upright"),
    [
        ((0, 1, -1, 0), lambda pixels: np.rot90(pixels, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((0, 1, 1, 0), lambda pixels: pixels.transpose(1, 0, 2)),
    ],
)
def test_videos_are_turned_upright(read, tmp_path, matrix, upright):
    path = clip(tmp_path / "phone.mp4", frames=2)
    stored, data = [frame.pixels for frame in read(path)], bytearray(path.read_bytes())
    a, b, c, d = (number << 16 for number in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    assert_pixels(read(written(path, data)), [upright(pixels) for pixels in stored])


@pytest.mark.parametrize("suffix", ["ts", "h264"])
def test_the_size_changes_at_a_splice(read, tmp_path, suffix):
    sizes = ["64x48", "96x32"]
    parts = [clip(tmp_path / f"{s}.{suffix}", "-c:v", "libx264", size=s, frames=4) for s in sizes]
    found = read(written(tmp_path / "both", b"".join(part.read_bytes() for part in parts)))
    assert_pixels(found, frames_of(parts[0]) + frames_of(parts[1]))
    assert [frame.seconds for frame in found] == pytest.approx(np.arange(8) / 10)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("a.mp4", "-movflags faststart"), ("a.mkv", ""), ("a.avi", "-c:v mjpeg"), ("a.h264", "")],
)
def test_a_truncated_video_fails_after_its_good_frames(read, tmp_path, name, flags):
    path = clip(tmp_path / name, "-vf", "noise=alls=30:allf=t", "-bf", 0, *flags.split(), frames=20)
    whole, data = read(path), path.read_bytes()
    *good, last = read(written(path, data[: len(data) * 2 // 3]))
    assert 5 < len(good) < 20
    assert_pixels(good, [frame.pixels for frame in whole[: len(good)]])
    assert f"truncated or damaged video: {len(good)} frames could be read" in last.error


def test_a_transport_stream_that_ends_inside_a_packet(read, tmp_path):
    path = clip(tmp_path / "a.ts")
    assert "truncated" in read(written(path, path.read_bytes()[:-100]))[-1].error


@pytest.mark.parametrize("container", ["avi", "matroska", "nut", "mpjpeg", "gif"])
def test_a_video_that_was_written_to_a_pipe(piped, container):
    found = piped(ffmpeg("-f", "lavfi", "-i", "testsrc=d=0.2:s=64x48", "-f", container, "-"))
    assert [frame.error for frame in found] == [None] * 5


def test_only_the_named_file_is_read(read, tmp_path):
    clip(tmp_path / "a.ts")
    files = {
        "list.m3u8": b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n",
        "list.mp4": b"ffconcat version 1.0\nfile a.ts\n",
        "notes.txt": b"Plain text, which FFmpeg would show as a terminal.\n" * 500,
        "model.onnx": (DEMO / "detector.onnx").read_bytes(),
    }
    for name, data in files.items():
        [frame] = read(written(tmp_path / name, data))
        assert frame.error == f"{tmp_path / name}: it is not a picture or a video"
    with pytest.raises(OSError, match="No such file"):
        read(f"concat:{tmp_path}/a.ts")
