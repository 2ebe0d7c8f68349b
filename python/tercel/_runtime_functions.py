"""The functions with which programs set up ONNX Runtime as a whole."""

import logging

from tercel import _driver
from tercel._errors import InvalidArgument
from tercel._nvidia_libraries import load_libraries

_LEVELS = logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the logger `tercel`, from 0 for everything to 4 for fatal errors."""
    if severity not in range(len(_LEVELS)):
        raise InvalidArgument(f"the severity must be from 0 to 4, not {severity!r}")
    logging.getLogger("tercel").setLevel(_LEVELS[severity])


def set_default_logger_verbosity(verbosity: int) -> None:
    """Tercel's notes have no finer levels than their severity."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Loads NVIDIA's libraries from the Python environment, as the first session otherwise does."""
    if (cuda or cudnn) and _driver.may_have_gpu():
        load_libraries()


def disable_telemetry_events() -> None:
    """Tercel has no telemetry."""


enable_telemetry_events = disable_telemetry_events
