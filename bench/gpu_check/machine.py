"""Runs commands from the unpacked check, on a machine where nothing of Tercel's is installed."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TELLING = re.compile("is passed over|no CUDA graph was recorded")
COMPILER_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


class Failed(Exception):
    """A step went wrong. The message ends with what its command printed."""

    def __init__(self, message: str, summary: str = "see below") -> None:
        super().__init__(message)
        self.summary = summary


class OutOfTime(Failed):
    pass


class Skipped(Exception):
    """This machine cannot do a step, for the reason given."""


def nvidia_folders() -> list[Path]:
    """The libraries that pip installs for PyTorch, which go before the system's: those may be for
    another CUDA. Only cuDNN's files have the same names for every CUDA, so pip's is left out if
    it is for CUDA 12."""
    folders = []
    for root in map(Path, sys.path):
        builds = {path.name.split("-")[0] for path in root.glob("nvidia_cudnn_cu*.dist-info")}
        cudnn_suits = not builds or "nvidia_cudnn_cu13" in builds
        found = sorted(root.glob("nvidia/*/lib"))
        folders += [folder for folder in found if cudnn_suits or folder.parent.name != "cudnn"]
    return folders


@dataclass
class Machine:
    folder: Path
    device: str
    jobs: int
    operator_filter: str = "*"
    simulated: bool = "/gpu_sim/" in os.environ.get("TERCEL_CUDA_LIBRARY", "")
    """Until the device itself has said so."""
    deadline: float = float("inf")
    """When the step in progress must end, by time.monotonic()."""
    libraries: list[Path] = field(default_factory=nvidia_folders)
    warnings: list[str] = field(default_factory=list)
    """What the step in progress got over, but that its reader should know."""

    def tercel_environment(self) -> dict[str, str]:
        """The simulated GPU is made for the cuDNN that it was built with, and not for pip's."""
        from_pip = [] if self.simulated else self.libraries
        folders = [self.folder / "lib", *from_pip, os.environ.get("LD_LIBRARY_PATH")]
        return {
            "LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder),
            "XDG_CACHE_HOME": str(self.caches),
        }

    @property
    def caches(self) -> Path:
        """In place of the user's, so that every check tunes afresh and leaves nothing behind."""
        return self.folder.resolve() / "caches"

    def as_gpu_zero(self) -> dict[str, str]:
        """The environment for a program that takes GPU 0, in which that is the chosen card."""
        index = int(self.device.partition(":")[2] or 0)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible is None:
            return {"CUDA_VISIBLE_DEVICES": str(index)}
        return {"CUDA_VISIBLE_DEVICES": "".join(visible.split(",")[index : index + 1])}

    def require_card(self) -> None:
        if self.simulated:
            raise Skipped("needs a real GPU")

    def run(self, *command: str | Path, environment: Mapping[str, str]) -> tuple[str, str]:
        """Returns standard output and standard error."""
        with (
            tempfile.TemporaryFile("w+", errors="replace") as out,
            tempfile.TemporaryFile("w+", errors="replace") as err,
        ):
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            status = self._finish(process)
            out.seek(0)
            err.seek(0)
            texts = out.read(), err.read()
        self.warnings += [line for line in texts[1].splitlines() if TELLING.search(line)]
        log = f"{shlex.join(map(str, command))}\n{texts[0]}{texts[1]}"
        if status is None:
            raise OutOfTime(f"stopped: {log}")
        if status < 0:
            raise Failed(f"signal {-status}: {log}", f"crashed: {signal.strsignal(-status)}")
        if status != 0:
            raise Failed(f"exit status {status}: {log}")
        return texts

    def _finish(self, process: "subprocess.Popen[bytes]") -> int | None:
        """The exit status, or None at the deadline. The command's children end with it."""
        try:
            return process.wait(min(max(self.deadline - time.monotonic(), 0), 86400))
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)  # One that is stuck in the driver cannot be killed.

    def tercel_with_log(
        self, *arguments: str | Path, device: str = "", under: tuple[str, ...] = ()
    ) -> tuple[str, str]:
        command = [*under, "bin/tercel", *arguments, "--device", device or self.device]
        return self.run(*command, environment=self.tercel_environment())

    def tercel(self, *arguments: str | Path, device: str = "", under: tuple[str, ...] = ()) -> str:
        return self.tercel_with_log(*arguments, device=device, under=under)[0]

    def tercel_json(self, *arguments: str | Path, device: str = "") -> Any:
        return json.loads(self.tercel(*arguments, "--json", device=device))

    def python_with_tercel(self, module: str, *arguments: str | Path) -> str:
        library = {"TERCEL_LIBRARY": str(self.folder / "lib" / "libtercel.so.0")}
        command = [sys.executable, "-m", module, *arguments]
        return self.run(*command, environment=self.tercel_environment() | library)[0]

    def python(self, module: str, *arguments: str | Path) -> str:
        """Without the packed libraries, which are not the ones that PyTorch was built with."""
        caches = {name: str(self.caches / name) for name in COMPILER_CACHES}
        return self.run(sys.executable, "-m", module, *arguments, environment=caches)[0]
