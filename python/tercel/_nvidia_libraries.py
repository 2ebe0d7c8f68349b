"""cuDNN, cuBLASLt and NVRTC from the Python environment, which the dynamic linker does not search.

A process has one library of each name. PyTorch raises if that is older than its own, and the CUDA
backend takes any cuDNN 9, so the environment's are loaded ahead of the system's.
"""

import contextlib
import ctypes
import functools
import logging
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from tercel import _driver

# Each library with its parts, in the order in which they need each other. It would open the parts
# by name, and find those of another release first if LD_LIBRARY_PATH has them.
_PARTS = {
    "libcudart.so.12": (),  # Only the backend for Arm and CUDA 12 lacks a copy of its own.
    "libcublasLt.so.12": (),
    "libnvrtc.so.12": ("libnvrtc-builtins.so.12.*",),
    "libcublasLt.so.13": (),
    "libnvrtc.so.13": ("libnvrtc-builtins.so.13.*",),
    "libcudnn.so.9": ("libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn_*.so.9"),
}


def _find(name: str, folders: Iterable[Path]) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _wanted(folders: list[Path]) -> list[str]:
    """Those for CUDA 13 if the driver takes them and they are there, and otherwise those for 12."""
    has_13 = _driver.cuda_version() != 12 and _find("libcublasLt.so.13", folders)
    return [name for name in _PARTS if not name.endswith(".12" if has_13 else ".13")]


def _wheel_folders() -> list[Path]:
    roots = [Path(entry).absolute() for entry in sys.path]
    return [folder for root in roots for folder in sorted(root.glob("nvidia/*/lib"))]


def _folders() -> list[Path]:
    """Some builds of PyTorch carry the libraries themselves, and conda's uses the environment's."""
    bundled = [Path(entry, "torch/lib").absolute() for entry in sys.path]
    conda = [Path(sys.prefix, "lib")] if Path(sys.prefix, "conda-meta").is_dir() else []
    return [*bundled, *_wheel_folders(), *conda]


def library_path() -> str:
    """The LD_LIBRARY_PATH with which another program finds those of NVIDIA's wheels."""
    folders = _wheel_folders()
    found = [str(path.parent) for name in _wanted(folders) if (path := _find(name, folders))]
    return ":".join(filter(None, [*dict.fromkeys(found), os.environ.get("LD_LIBRARY_PATH")]))


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _load(path: Path) -> None:
    for pattern in _PARTS[path.name]:
        for part in sorted(path.parent.glob(pattern)):
            with contextlib.suppress(OSError):  # the library reports a part that it needs
                ctypes.CDLL(str(part))
    try:
        ctypes.CDLL(str(path))
    except OSError as error:
        logging.getLogger("tercel").warning("%s cannot be loaded: %s", path, error)


@functools.cache
def load_libraries() -> None:
    """Leaves out one that the process already has from elsewhere."""
    folders = _folders()
    for name in _wanted(folders):
        path = _find(name, folders)
        if path and (_is_loaded(str(path)) or not _is_loaded(name)):
            _load(path)
