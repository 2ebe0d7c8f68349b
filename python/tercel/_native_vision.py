"""vision.h, declared for ctypes. Its library links the picture codecs, which a session does not
need, so it is opened on first use."""

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_double, c_float, c_int, c_size_t, c_void_p
from typing import Any

from tercel._native import (
    HANDLE,
    LIBRARY_PATH,
    NEW_HANDLE,
    STATUS,
    ContextOptions,
    Limits,
    Options,
    Sized,
    Tensor,
    open_library,
)

PIXEL_FORMATS = {"rgb": 0, "bgr": 1, "nv12": 2, "rgba": 3, "bgra": 4, "grey": 5}
YUVS = {"bt601": 0, "bt709": 1, "bt601-full": 2, "bt709-full": 3}
LAYOUTS = {"layout-nchw": 1, "layout-nhwc": 2}


class Frame(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int),
        ("memory", c_int),
        ("width", c_size_t),
        ("height", c_size_t),
        ("pitch", c_size_t),
        ("data", c_void_p),
        ("chroma", c_void_p),
        ("yuv", c_int),
    )


class Detections(ctypes.Structure):
    _fields_ = (
        ("width", c_size_t),
        ("height", c_size_t),
        ("count", c_size_t),
        ("boxes", c_void_p),
        ("scores", c_void_p),
        ("classes", c_void_p),
        ("keypoint_count", c_size_t),
        ("keypoints", c_void_p),
        ("rotated_boxes", c_void_p),
        ("has_masks", c_bool),
    )


class DetectorOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("preset", c_char_p),
        ("labels", c_char_p),
        ("max_detections", c_size_t),
        ("context", POINTER(ContextOptions)),
    )


class DetectorInfo(ctypes.Structure):
    _fields_ = (
        ("preset", c_char_p),
        ("label_count", c_size_t),
        ("labels", POINTER(c_char_p)),
        ("class_count", c_size_t),
        ("keypoint_count", c_size_t),
        ("has_masks", c_bool),
        ("has_rotated_boxes", c_bool),
        ("batch", c_size_t),
        ("score_threshold", c_float),
        ("max_detections", c_size_t),
        ("group", c_size_t),
    )


class CropOptions(Sized):
    _fields_ = (
        ("struct_size", c_size_t),
        ("width", c_size_t),
        ("height", c_size_t),
        ("type", c_int),
        ("layout", c_int),
        ("bgr", c_bool),
        ("letterbox", c_bool),
        ("mean", POINTER(c_float)),
        ("std", POINTER(c_float)),
    )


class SourceFrame(ctypes.Structure):
    _fields_ = (
        ("path", c_char_p),
        ("is_video", c_bool),
        ("index", c_size_t),
        ("seconds", c_double),
        ("frame", Frame),
    )


_FRAME, _NEW_TENSOR = POINTER(Frame), POINTER(POINTER(Tensor))

FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "detector_load": (STATUS, c_char_p, POINTER(Options), POINTER(DetectorOptions), NEW_HANDLE),
    "detector_clone": (STATUS, HANDLE, POINTER(ContextOptions), NEW_HANDLE),
    "detector_free": (None, HANDLE),
    "detector_describe": (POINTER(DetectorInfo), HANDLE),
    "detector_model": (HANDLE, HANDLE),
    "detector_context": (HANDLE, HANDLE),
    "detect_batch": (STATUS, HANDLE, POINTER(_FRAME), c_size_t, NEW_HANDLE),
    "detector_crop": (
        STATUS,
        HANDLE,
        _FRAME,
        c_void_p,
        c_size_t,
        POINTER(CropOptions),
        _NEW_TENSOR,
    ),
    "detections_mask": (STATUS, HANDLE, c_size_t, c_void_p),
    "detections_free": (None, HANDLE),
    "quantizer_use_preset": (STATUS, HANDLE, c_char_p),
    "source_open": (STATUS, c_char_p, POINTER(Limits), NEW_HANDLE),
    "source_next": (STATUS, HANDLE, NEW_HANDLE),
    "source_free": (None, HANDLE),
    "source_frame_free": (None, HANDLE),
}


@functools.cache
def vision() -> ctypes.CDLL:
    return open_library(LIBRARY_PATH.with_name("libtercel_vision.so"), FUNCTIONS)
