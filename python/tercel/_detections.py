"""What a detector found in one picture."""

import ctypes
import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tercel._context_pool import ContextPool
from tercel._detector_context import DetectorContext, NativeResult
from tercel._errors import InvalidArgument
from tercel._frames import Picture
from tercel._native_vision import LAYOUTS, CropOptions, vision
from tercel._native_vision import Detections as NativeRows
from tercel._options import checked_count
from tercel._sources import Entry
from tercel._types import Array, type_number

_NOTHING = NativeRows()


@dataclass(frozen=True)
class Origin:
    """What results need of their detector."""

    labels: Mapping[int, str]
    keypoint_count: int
    has_rotated_boxes: bool
    has_masks: bool
    contexts: ContextPool[DetectorContext]


def _copy(address: int | None, dtype: DTypeLike, *shape: int) -> Array:
    array = np.empty(shape, dtype)
    if array.size:
        array.data.cast("B")[:] = ctypes.string_at(address or 0, array.nbytes)
    return array


def _levels(name: str, levels: float | Sequence[float] | None) -> Any:
    if levels is None:
        return None
    if np.shape(levels) not in ((), (3,)):
        raise InvalidArgument(f"{name} must be one number or three, not {levels!r}")
    return (ctypes.c_float * 3)(*np.broadcast_to(levels, 3))


class Detections:
    """The detections of one picture, the best first, in the upright picture's pixels."""

    boxes: NDArray[np.float32]
    """[N,4]: x1, y1, x2, y2."""
    scores: NDArray[np.float32]
    classes: NDArray[np.int32]
    keypoints: NDArray[np.float32] | None = None
    """[N,K,3]: x, y and a score."""
    rotated_boxes: NDArray[np.float32] | None = None
    """[N,5]: the centre's x and y, width, height, and radians clockwise."""

    def __init__(
        self,
        origin: Origin,
        entry: Entry,
        native: NativeResult | None,
        read_again: Callable[[], Entry] | None = None,
    ) -> None:
        """With `read_again`, it does not keep the picture."""
        found = NativeRows.from_address(native.handle.value or 0) if native else _NOTHING
        self._origin, self._native, self._read_again = origin, native, read_again
        self._picture = None if read_again else entry.picture
        self.path, self.index, self.seconds = entry.path, entry.index, entry.seconds
        self.error = entry.error
        """Why this picture of a list or a stream has no detections, or None."""
        self.width: int = found.width
        self.height: int = found.height
        self._count = count = found.count
        self.boxes = _copy(found.boxes, np.float32, count, 4)
        self.scores = _copy(found.scores, np.float32, count)
        self.classes = _copy(found.classes, np.int32, count)
        if points := found.keypoint_count or origin.keypoint_count:
            self.keypoints = _copy(found.keypoints, np.float32, count, points, 3)
        if origin.has_rotated_boxes:
            self.rotated_boxes = _copy(found.rotated_boxes, np.float32, count, 5)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        frame = "" if self.seconds is None else f", frame {self.index}"
        place = "" if self.path is None else f"{self.path!r}{frame}, "
        if self.error:
            return f"<Detections of {place}failed: {self.error}>"
        found = ", ".join(f"{count} {label}" for label, count in Counter(self.labels).most_common())
        return f"<Detections of {place}{self.width}x{self.height}: {found or 'none'}>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the labels and the masks, and neither the picture nor the detector."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        lazy = {"labels": self.labels, "masks": self.masks}
        return public | lazy | {"_picture": None, "_read_again": None}

    @functools.cached_property
    def labels(self) -> list[str]:
        """The name of each detection's class, or its number if it has none."""
        return [self._origin.labels.get(number, str(number)) for number in self.classes.tolist()]

    @functools.cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """[N,height,width], made when it is first read."""
        if not self._origin.has_masks:
            return None
        masks = np.empty((self._count, self.height, self.width), np.bool_)
        for index, mask in enumerate(masks):
            assert self._native
            vision().tercel_detections_mask(self._native.handle, index, mask.ctypes.data)
        return masks

    @property
    def picture(self) -> Any:
        """The pixels: upright RGB from a file or a video, or else the array that was given."""
        return self._find_picture().pixels

    def crops(
        self,
        size: int | tuple[int, int],
        *,
        dtype: DTypeLike = np.uint8,
        channels_first: bool = False,
        bgr: bool = False,
        letterbox: bool = False,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        boxes: Any = None,
    ) -> Any:
        """Cuts out each box, or each of `boxes`, and resizes it to `size`: (width, height).

        The crops are one array, or a `DLPackTensor` if the picture lies on a GPU. As floats, a
        level from 0 to 255 becomes (level - mean) / std.
        """
        width, height = np.broadcast_to(size, 2).tolist()
        options = CropOptions(
            width=checked_count("a crop's width", width),
            height=checked_count("a crop's height", height),
            type=type_number(np.dtype(dtype)),
            layout=LAYOUTS["layout-nchw" if channels_first else "layout-nhwc"],
            bgr=bgr,
            letterbox=letterbox,
            mean=_levels("mean", mean),
            std=_levels("std", std),
        )
        corners = np.ascontiguousarray(self.boxes if boxes is None else boxes, np.float32)
        if corners.shape != (0,) and corners.shape[1:] != (4,):
            raise InvalidArgument(f"boxes must be [N,4], not {list(corners.shape)}")
        picture = self._find_picture()
        return self._origin.contexts.call(DetectorContext.crop, picture, corners, options)

    def _find_picture(self) -> Picture:
        entry = self._read_again() if self._read_again else Entry(self._picture, self.error)
        if entry.picture is None:
            raise entry.error or InvalidArgument("a copy of a result does not have its picture")
        if (entry.picture.frame.width, entry.picture.frame.height) != (self.width, self.height):
            raise InvalidArgument(f"{self.path} has changed since the detector read it")
        return entry.picture
