"""A 16-bit PNG reaches the model with all its bits."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.cli.test_detections import NCHW, TORCHVISION
from tests.cli.tiny_models import echo, fixed_outputs, outputs_of, saved

LEVELS = np.random.default_rng(0).integers(0, 1 << 16, (6, 8, 4), np.uint16)
GREY = LEVELS[..., 0]


def deep_png(path, levels):
    """Pillow writes 16 bits only in grey."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, channels = levels.shape
    header = struct.pack(">2I5B", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return path


def fed(tercel, path, shape, dtype, *flags):
    return outputs_of(tercel, path.parent, echo(path.parent, shape, dtype), path, *flags)["y"]


@pytest.mark.parametrize(("stored", "taken"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_grey_colour_and_alpha(tercel, tmp_path, stored, taken):
    path = deep_png(tmp_path / "p.png", LEVELS[..., :stored])
    got = fed(tercel, path, [6, 8, taken], np.uint16)
    np.testing.assert_array_equal(got, LEVELS[..., :taken], strict=True)


@pytest.mark.parametrize(
    ("dtype", "flags", "want"),
    [
        (np.int32, "", GREY),
        (np.int16, "--mean 32768", GREY - 32768.0),
        (np.float32, "--scale 257", GREY),
        (np.float32, "", GREY / 257),
        (np.uint8, "", np.round(GREY / 257)),
    ],
)
def test_types_of_input(tercel, tmp_path, dtype, flags, want):
    path = deep_png(tmp_path / "p.png", LEVELS[..., :1])
    got = fed(tercel, path, [1, 6, 8], dtype, *flags.split())
    np.testing.assert_array_equal(got[0], want.astype(dtype), strict=True)


def test_levels_that_the_input_cannot_hold_are_refused(tercel, tmp_path):
    line = echo(tmp_path, [1, 6, 8], np.int16), deep_png(tmp_path / "p.png", LEVELS[..., :1])
    assert "int16, which cannot hold" in tercel("run", *line, status=2).stderr


def test_turning_resizing_and_padding(tercel, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(Image.fromarray(GREY), tmp_path / "p.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path)).convert("F").resize((3, 4), Image.BILINEAR)
    want = np.pad(np.asarray(upright), [(0, 0), (1, 1)], constant_values=114 * 257)
    np.testing.assert_allclose(
        fed(tercel, path, [1, 4, 5], np.uint16, "--letterbox")[0], want, atol=0.6
    )


def test_drawing(tercel, tmp_path):
    model = fixed_outputs(tmp_path, NCHW, {name: array[:0] for name, array in TORCHVISION.items()})
    tercel("run", model, deep_png(tmp_path / "p.png", LEVELS), "--draw", tmp_path / "out.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "out.png"), np.round(LEVELS[..., :3] / 257))
