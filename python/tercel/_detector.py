"""Detector."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast, overload

import numpy as np
from typing_extensions import Unpack

from tercel import _native as native
from tercel._context_pool import ContextPool
from tercel._detections import Detections, Origin
from tercel._detector_context import DetectorContext, LoadedDetector, NativeResult
from tercel._errors import InvalidArgument, LimitExceeded
from tercel._frames import FrameReader, PixelFormat, Yuv
from tercel._graph import FilePath
from tercel._native_vision import DetectorOptions
from tercel._options import EngineOptions, Options, c_string, checked_count
from tercel._sources import Encoded, Entry, Source, read_ahead, read_picture

_FILES = (str, os.PathLike, bytes, bytearray, memoryview)
_KEEP_PICTURES = itertools.repeat(None)


class Detector:
    """Pixels in, boxes out. Any number of threads may call it at once, and they share its weights.

    `preset` is a built-in preset's name or a preset file, by default the one that the model shows.
    The two thresholds and `max_detections` replace the preset's. `labels` is a file of class names,
    "coco", "coco91", or the names themselves. The other keywords are a session's `Options`,
    except that `precision` is "fast" by default.
    """

    def __init__(
        self,
        model: FilePath,
        preset: FilePath | None = None,
        score_threshold: float | None = None,
        iou_threshold: float | None = None,
        max_detections: int | None = None,
        labels: FilePath | Sequence[str] | Mapping[int, str] | None = None,
        **options: Unpack[EngineOptions],
    ) -> None:
        if isinstance(model, Encoded):
            raise InvalidArgument("a detector's model must be a path, not a file's bytes")
        if max_detections is not None and max_detections < 1:
            raise InvalidArgument(f"max_detections must be at least 1, not {max_detections}")
        how = DetectorOptions(
            preset=None if preset is None else c_string(preset),
            labels=c_string(labels) if isinstance(labels, str | os.PathLike) else None,
            max_detections=checked_count("max_detections", max_detections or 0),
        )
        settings = Options(score_threshold=score_threshold, iou_threshold=iou_threshold)
        settings |= cast(Options, options)
        self._loaded = LoadedDetector(model, how, settings)
        self._contexts = ContextPool(partial(DetectorContext, self._loaded))
        info = self._loaded.info
        self._origin = Origin(
            labels=self._read_labels(labels),
            keypoint_count=info.keypoint_count,
            has_rotated_boxes=info.has_rotated_boxes,
            has_masks=info.has_masks,
            contexts=self._contexts,
        )

    @property
    def device(self) -> str:
        """Where the detector runs: "cpu", "ref" or "cuda:0"."""
        return self._loaded.device

    @property
    def preset(self) -> str:
        """The name of the preset in use, or the path of its file."""
        return os.fsdecode(self._loaded.info.preset)

    @property
    def labels(self) -> Mapping[int, str]:
        """The names of the classes, by their numbers."""
        return self._origin.labels

    def __repr__(self) -> str:
        return f"<Detector with the preset {self.preset} on {self.device}>"

    @overload
    def __call__(self, pictures: FilePath | Encoded) -> Detections: ...
    @overload
    def __call__(
        self, pictures: list[Any] | tuple[Any, ...], format: PixelFormat = ..., *, yuv: Yuv = ...
    ) -> list[Detections]: ...
    @overload
    def __call__(self, pictures: Any, format: PixelFormat = ..., *, yuv: Yuv = ...) -> Any: ...

    def __call__(self, pictures: Any, format: PixelFormat = "rgb", *, yuv: Yuv = "bt601") -> Any:
        """The `Detections` of a picture, or a list of them for a list or an [N,H,W,C] array.

        A picture is a path, a file's bytes, a Pillow image, or a uint8 array on the host or the
        GPU, whose pixels are in `format`. In a list, a file that cannot be read raises nothing:
        it is logged, and its result is empty and has an `error`.
        """
        reader = FrameReader(format, yuv)
        if isinstance(pictures, list | tuple | Iterator):
            return self._contexts.call(self._detect_list, list(pictures), reader)
        results = self._contexts.call(self._detect_value, pictures, reader)
        return results if reader.is_batch(pictures) else results[0]

    def stream(self, source: FilePath) -> Iterator[Detections]:
        """Yields the results of a folder, a video, or "-" for standard input, and decodes ahead.

        A file that cannot be read is logged, and its result is empty and has an `error`.
        """
        entries = Source(source, self._loaded.limits)
        is_live = not (Path(source).is_dir() or Path(source).is_file())
        groups = read_ahead(entries, 1 if is_live else self._loaded.info.group)
        return (found for group in groups for found in self._contexts.call(self._detect, group))

    def warm_up(self, sizes: Iterable[tuple[int, int]], batches: Iterable[int] = (1,)) -> None:
        """Runs blank pictures of each (width, height), in lists of each length in `batches`.

        The first real ones are then quick on any thread, and the plans stay with the detector.
        """
        groups = list(itertools.product(sizes, batches))
        for size, batch in groups:
            if np.shape(size) != (2,) or min(*size, batch) < 1:
                raise InvalidArgument(f"cannot warm up {batch} pictures of the size {size}")
        self._contexts.call_new(self._warm_up, groups)

    def _warm_up(self, context: DetectorContext, groups: list[tuple[tuple[int, int], int]]) -> None:
        for (width, height), batch in groups:
            blank = np.zeros((batch, height, width, 3), np.uint8)
            self._detect_value(context, blank, FrameReader("rgb", "bt601"))
            context.keep_plans()

    def _read_labels(self, given: Any) -> dict[int, str]:
        if given is not None and not isinstance(given, str | os.PathLike):
            return dict(given if isinstance(given, Mapping) else enumerate(given))
        names = self._loaded.info.labels[: self._loaded.info.label_count]
        return {number: native.decode(name) for number, name in enumerate(names) if name}

    def _read(self, context: DetectorContext, value: Any, reader: FrameReader) -> list[Entry]:
        if isinstance(value, _FILES):
            return [read_picture(value, self._loaded.limits)]
        return [Entry(picture) for picture in reader.read(value, self._loaded.gpu, context.stream)]

    def _detect_value(
        self, context: DetectorContext, value: Any, reader: FrameReader
    ) -> list[Detections]:
        entries = self._read(context, value, reader)
        if entries and entries[0].error:
            raise entries[0].error
        results = context.detect([entry.picture for entry in entries if entry.picture])
        return [Detections(self._origin, *pair) for pair in zip(entries, results, strict=True)]

    def _detect_list(
        self, context: DetectorContext, values: list[Any], reader: FrameReader
    ) -> list[Detections]:
        """Arrays are checked before anything runs. Files are decoded a group ahead, and are not
        kept, so that a list of any length fits in memory."""
        arrays = {
            index: self._read_array(context, index, value, reader)
            for index, value in enumerate(values)
            if not isinstance(value, _FILES)
        }
        if len(arrays) == len(values):
            return self._detect(context, list(arrays.values()))
        readers = [partial(read_picture, value, self._loaded.limits) for value in values]
        entries = (arrays.get(index) or read() for index, read in enumerate(readers))
        rereads = (None if index in arrays else read for index, read in enumerate(readers))
        groups = read_ahead(entries, self._loaded.info.group)
        return [found for group in groups for found in self._detect(context, group, rereads)]

    def _read_array(
        self, context: DetectorContext, index: int, value: Any, reader: FrameReader
    ) -> Entry:
        try:
            if reader.is_batch(value):
                raise InvalidArgument(f"it is a batch of the shape {list(value.shape)}")
            return self._read(context, value, reader)[0]
        except InvalidArgument as error:
            raise InvalidArgument(f"picture {index} of the list: {error}") from None

    def _detect(
        self,
        context: DetectorContext,
        entries: list[Entry],
        rereads: Iterator[Any] = _KEEP_PICTURES,
    ) -> list[Detections]:
        """A result for each entry, whichever of them fail."""
        results = iter(_detect_readable(context, entries))
        for entry in entries:
            if entry.error:
                logging.getLogger("tercel").warning("%s", entry.error)
        return [
            Detections(self._origin, entry, None if entry.error else next(results), next(rereads))
            for entry in entries
        ]


def _detect_readable(context: DetectorContext, entries: list[Entry]) -> list[NativeResult]:
    """The library refuses a batch for one picture, such as a huge one, which then gets an error."""
    try:
        return context.detect([entry.picture for entry in entries if entry.picture])
    except (InvalidArgument, LimitExceeded) as error:
        if len(entries) == 1:
            [entry] = entries
            entry.picture = None
            entry.error = type(error)(f"{entry.path}: {error}" if entry.path else str(error))
            return []
    return [result for entry in entries for result in _detect_readable(context, [entry])]
