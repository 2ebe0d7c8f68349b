"""The library's detectors: the one that is loaded, and its clones, which do the work."""

import ctypes
from collections.abc import Sequence

from tercel import _native as native
from tercel._context_pool import Pooled
from tercel._device_outputs import DeviceOutputs
from tercel._dlpack import DLPackTensor
from tercel._frames import Picture
from tercel._graph import FilePath
from tercel._lifetime import free_with
from tercel._model import device_of
from tercel._native import library
from tercel._native_vision import CropOptions, DetectorOptions, Frame, vision
from tercel._options import Options, c_string, native_options
from tercel._types import Array
from tercel._values import copy_out


class LoadedDetector:
    """Owns a tercel_detector that never runs, so that no fork or Ctrl-C finds it half way."""

    def __init__(self, path: FilePath, how: DetectorOptions, options: Options) -> None:
        for_model, self.context_options = native_options(options)
        self.limits = for_model.limits
        self.handle = ctypes.c_void_p()
        free_with(self, vision().tercel_detector_free, self.handle)
        vision().tercel_detector_load(c_string(path), for_model, how, self.handle)
        self.info = vision().tercel_detector_describe(self.handle).contents
        self.model = ctypes.c_void_p(vision().tercel_detector_model(self.handle))
        self.device, self.gpu = device_of(self.model)


class NativeResult:
    """Owns a tercel_detections."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self.handle = handle
        free_with(self, vision().tercel_detections_free, handle)


class DetectorContext(Pooled):
    """A clone, which belongs to one thread at a time."""

    def __init__(self, loaded: LoadedDetector) -> None:
        self._loaded = loaded
        self._handle = ctypes.c_void_p()
        free_with(self, vision().tercel_detector_free, self._handle)
        vision().tercel_detector_clone(loaded.handle, loaded.context_options, self._handle)
        self._context = vision().tercel_detector_context(self._handle)
        self.stream: int = library.tercel_context_stream(self._context) or 0
        self._device_crops = (
            None if loaded.gpu is None else DeviceOutputs(loaded.model, loaded.gpu, self.stream)
        )

    def detect(self, pictures: Sequence[Picture]) -> list[NativeResult]:
        count, size = len(pictures), ctypes.sizeof(ctypes.c_void_p)
        if not count:
            return []
        frames = (ctypes.POINTER(Frame) * count)(*(ctypes.pointer(p.frame) for p in pictures))
        handles = (ctypes.c_void_p * count)()
        results = [
            NativeResult(ctypes.c_void_p.from_buffer(handles, size * i)) for i in range(count)
        ]
        vision().tercel_detect_batch(self._handle, frames, count, handles)
        return results

    def keep_plans(self) -> None:
        library.tercel_context_keep_plans(self._context)

    def crop(self, picture: Picture, boxes: Array, options: CropOptions) -> Array | DLPackTensor:
        """The library's crops last only until its next, so these are a copy."""
        crops = ctypes.POINTER(native.Tensor)()
        arguments = picture.frame, boxes.ctypes.data, len(boxes), options, crops
        vision().tercel_detector_crop(self._handle, *arguments)
        if self._device_crops is None or picture.frame.memory == native.HOST:
            copied: Array = copy_out(crops.contents)
            return copied
        try:
            return self._device_crops.copy(crops.contents)
        finally:
            library.tercel_context_wait(self._context)
