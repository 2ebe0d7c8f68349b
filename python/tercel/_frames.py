"""Arrays, other frameworks' tensors and Pillow's images as tercel_frame."""

import importlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tercel import _dlpack
from tercel._errors import InvalidArgument
from tercel._native import DEVICE, HOST
from tercel._native_vision import PIXEL_FORMATS, YUVS, Frame
from tercel._types import Array

PixelFormat = Literal["rgb", "bgr", "rgba", "bgra", "grey", "gray", "nv12"]
Yuv = Literal["bt601", "bt709", "bt601-full", "bt709-full"]

# What a stated format means, by the array's number of channels.
_MEANINGS = {
    "rgb": {3: "rgb", 4: "rgba", 1: "grey"},
    "bgr": {3: "bgr", 4: "bgra", 1: "grey"},
    "rgba": {4: "rgba"},
    "bgra": {4: "bgra"},
    "grey": {1: "grey"},
    "gray": {1: "grey"},
    "nv12": {1: "nv12"},
}
_REVERSED = {"rgb": "bgr", "bgr": "rgb"}


@dataclass(frozen=True)
class Picture:
    """A frame for the library, and what keeps its pixels alive."""

    frame: Frame
    pixels: Any


@dataclass(frozen=True)
class _Pixels:
    """One picture's bytes as [height,width,channels]. A grey one has a third axis too."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int

    def has_plain_rows(self, channel_stride: int = 1) -> bool:
        (height, width, channels), (row, pixel, channel) = self.shape, self.strides
        return (
            (channels == 1 or channel == channel_stride)
            and (width == 1 or pixel == channels)
            and (height == 1 or row >= width * channels)
        )


def is_pillow_image(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _from_pillow(image: Any) -> Array:
    """Upright, as its file would be. Modes of more than a byte a sample stay, to be refused."""
    upright = importlib.import_module("PIL.ImageOps").exif_transpose(image)
    stays = upright.mode in ("RGB", "RGBA", "L", "F") or upright.mode.startswith("I")
    return np.asarray(upright if stays else upright.convert("RGB"))


class FrameReader:
    """Describes the pictures of one call, which share a format."""

    def __init__(self, format: str, yuv: str) -> None:
        for name, given, known in (("format", format, _MEANINGS), ("yuv", yuv, YUVS)):
            if given not in known:
                raise InvalidArgument(f"{name} must be one of {', '.join(known)}, not {given!r}")
        self._format, self._yuv = format, YUVS[yuv]

    def is_batch(self, value: Any) -> bool:
        shape: Sequence[int] = getattr(value, "shape", ())
        planes = self._format in ("nv12", "grey", "gray")
        return len(shape) == 4 or (planes and len(shape) == 3 and shape[2] not in (1, 3, 4))

    def read(self, value: Any, gpu: int | None, stream: int) -> list[Picture]:
        """One picture, or those of a batch. `stream` waits for the work that makes them."""
        if not isinstance(value, np.ndarray):
            if is_pillow_image(value):
                return FrameReader("rgb", "bt601").read(_from_pillow(value), gpu, stream)
            if not hasattr(value, "__dlpack__"):
                kind = "None" if value is None else f"a {type(value).__name__}"
                raise InvalidArgument(
                    f"a picture must be a path, a file's bytes, an array or an image, not {kind}"
                )
            if (place := _dlpack.gpu_of(value)) is not None:
                _dlpack.require_reachable(place, gpu, "detector")
                return self._on_gpu(value, place, stream)
            value = np.from_dlpack(value)
        _require_bytes(value.dtype)
        return [self._on_host(array) for array in (value if self.is_batch(value) else [value])]

    def _on_host(self, array: Array) -> Picture:
        pixels = _with_channels(array.shape, array.strides, array.ctypes.data)
        format = self._format_of(pixels.shape)
        if pixels.has_plain_rows():
            return Picture(self._frame(pixels, format, HOST), array)
        if format in _REVERSED and pixels.has_plain_rows(channel_stride=-1):  # frame[..., ::-1]
            pixels = _Pixels(pixels.shape, pixels.strides, pixels.address - 2)
            return Picture(self._frame(pixels, _REVERSED[format], HOST), array)
        return self._on_host(array.copy())

    def _on_gpu(self, value: Any, gpu: int, stream: int) -> list[Picture]:
        tensor, strides = _dlpack.borrow_strided(value, gpu, stream)
        _require_bytes(tensor.dtype)
        shape, addresses = tensor.shape, [tensor.address]
        strides = strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if is_batch := self.is_batch(tensor):
            addresses = [tensor.address + index * strides[0] for index in range(shape[0])]
        pictures = []
        for address in addresses:
            pixels = _with_channels(shape[is_batch:], strides[is_batch:], address)
            format = self._format_of(pixels.shape)
            if not pixels.has_plain_rows():
                raise InvalidArgument("each row of a picture on a GPU must be contiguous")
            pictures.append(Picture(self._frame(pixels, format, DEVICE), tensor))
        return pictures

    def _format_of(self, shape: Sequence[int]) -> str:
        height, width, channels = shape
        if 0 in shape:
            raise InvalidArgument(f"the picture is empty: its shape is {list(shape)}")
        if channels not in (1, 3, 4) and height in (1, 3, 4):
            raise InvalidArgument(
                f"a picture must be [height,width,channels], but {list(shape)} has its channels "
                "first: use transpose(1, 2, 0)"
            )
        if channels not in _MEANINGS[self._format]:
            raise InvalidArgument(f"a picture in {self._format} cannot have {channels} channels")
        if self._format == "nv12" and (height % 3 or width % 2):
            raise InvalidArgument(
                "an nv12 picture must be [height*3/2,width] with an even height and width, "
                f"not {[height, width]}"
            )
        return _MEANINGS[self._format][channels]

    def _frame(self, pixels: _Pixels, format: str, memory: int) -> Frame:
        rows, width, _ = pixels.shape
        return Frame(
            format=PIXEL_FORMATS[format],
            memory=memory,
            width=width,
            height=rows // 3 * 2 if format == "nv12" else rows,
            pitch=pixels.strides[0] if rows > 1 else 0,
            data=pixels.address,
            yuv=self._yuv,
        )


def _require_bytes(dtype: np.dtype[Any]) -> None:
    if dtype != np.uint8:
        raise InvalidArgument(
            f"a picture must be uint8 from 0 to 255, not {dtype}: the detector normalizes it"
        )


def _with_channels(shape: Sequence[int], strides: Sequence[int], address: int) -> _Pixels:
    if len(shape) == 2:
        return _Pixels((*shape, 1), (*strides, 1), address)
    if len(shape) != 3:
        raise InvalidArgument(
            f"a picture must be [height,width,channels] or [height,width], not {list(shape)}"
        )
    return _Pixels(tuple(shape), tuple(strides), address)
