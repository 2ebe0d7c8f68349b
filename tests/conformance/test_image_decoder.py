"""ImageDecoder against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.conformance.common import one_node, run_tercel, tercel

PIXELS = np.random.default_rng(0).integers(256, size=(11, 13, 4), dtype=np.uint8)
MODES = {
    "BMP": ["1", "L", "P", "RGB", "RGBA"],
    "JPEG": ["L", "RGB", "CMYK"],
    "JPEG2000": ["L", "RGB", "RGBA"],
    "PNG": ["1", "L", "LA", "P", "RGB", "RGBA"],
    "PPM": ["1", "L", "RGB"],
    "TIFF": ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"],
    "WEBP": ["RGB", "RGBA"],
}


def encode(kind, mode="RGB"):
    file, image = io.BytesIO(), Image.fromarray(PIXELS)
    (image if "A" in mode else image.convert("RGB")).convert(mode).save(file, kind)
    return file.getvalue()


def decode(file, pixel_format="RGB", **options):
    inputs = [np.frombuffer(file, np.uint8)]
    return run_tercel(*one_node("ImageDecoder", inputs, pixel_format=pixel_format), **options)[0]


def by_pillow(file, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(file)).convert(mode))


@pytest.mark.parametrize(("kind", "mode"), [(kind, mode) for kind in MODES for mode in MODES[kind]])
def test_formats(kind, mode):
    file = encode(kind, mode)
    np.testing.assert_array_equal(decode(file), by_pillow(file), strict=True)


@pytest.mark.parametrize(
    "file",
    [
        b"P1 # a comment\n3 2\n101 0 1\n0",
        b"P2\n2 1\n15\n0 7\n",
        b"P3 1 2 255 1 2 3\n4 5 6",
        b"P6 1 1 1000 \x01\xf0\x03\xe8\x00\x10",
    ],
)
def test_plain_and_deep_anymaps(file):
    np.testing.assert_array_equal(decode(file), by_pillow(file), strict=True)


def test_pixel_formats():
    file = encode("PNG")
    np.testing.assert_array_equal(decode(file, "BGR"), by_pillow(file)[..., ::-1])
    np.testing.assert_array_equal(decode(file, "Grayscale"), by_pillow(file, "L")[..., None])


@pytest.mark.parametrize("kind", MODES)
def test_a_file_that_is_cut_short_gives_an_empty_image_in_silence(kind, capfd):
    file = encode(kind)
    for size in (0, 1, 2, 9, 20, 40, len(file) // 2):
        assert decode(file[:size]).shape == (0, 0, 3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", MODES)
def test_the_limit_on_tensors_holds_for_the_decoded_image(kind):
    file = io.BytesIO()
    Image.new("1" if kind in ("BMP", "PPM", "TIFF") else "L", (300, 200)).save(file, kind)
    with pytest.raises(tercel.LimitExceeded, match=r"uint8\[200,300,"):
        decode(file.getvalue(), limits={"tensor_bytes": 100_000})


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_stray_bytes(file, marker):
    at = file.rindex(marker)
    return file[:at] + b"stray" * 4 + file[at:]


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xda", b"\xff\xd9"])
def test_stray_bytes_in_a_jpeg_do_no_harm_but_hide_none(marker, progressive):
    clean = saved(Image.fromarray(PIXELS[..., :3]), "JPEG", progressive=progressive)
    file = with_stray_bytes(clean, marker)
    np.testing.assert_array_equal(decode(file), by_pillow(clean), strict=True)
    assert decode(file[: file.rindex(b"\xff\xda") + 16]).shape == (0, 0, 3)


def test_a_file_that_lacks_only_its_end_marker_is_whole():
    for file, marker_bytes in ((encode("JPEG"), 2), (encode("PNG"), 12)):
        np.testing.assert_array_equal(decode(file[:-marker_bytes]), by_pillow(file), strict=True)
    scans = saved(Image.fromarray(PIXELS[..., :3]), "JPEG", progressive=True)
    assert decode(scans[: scans.rindex(b"\xff\xda")]).shape == (0, 0, 3)


def chunk(kind, content):
    checksum = zlib.crc32(kind + content)
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)


@pytest.mark.parametrize("mode", MODES["PNG"])
@pytest.mark.parametrize("gamma", [20_000, 100_000])
def test_the_gamma_of_a_png_is_not_applied(mode, gamma):
    plain, after_header = encode("PNG", mode), 33
    file = plain[:after_header] + chunk(b"gAMA", struct.pack(">I", gamma)) + plain[after_header:]
    np.testing.assert_array_equal(decode(file), by_pillow(plain), strict=True)


def test_a_png_of_16_bits():
    samples = np.random.default_rng(0).integers(1 << 16, size=(4, 5, 3)).astype(">u2")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 5, 4, 16, 2, 0, 0, 0))
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in samples))
    file = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    np.testing.assert_array_equal(decode(file), by_pillow(file), strict=True)


def test_a_tiff_whose_colours_are_multiplied_by_alpha():
    straight, extra_samples = encode("TIFF", "RGBA"), struct.pack("<HHI", 338, 3, 1)
    file = straight.replace(extra_samples + b"\2\0", extra_samples + b"\1\0")
    assert file != straight
    np.testing.assert_array_equal(decode(file), by_pillow(file), strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_of_a_tiff(orientation):
    file = saved(Image.fromarray(PIXELS[..., :3]), "TIFF", tiffinfo={274: orientation})
    np.testing.assert_array_equal(decode(file), by_pillow(file), strict=True)
