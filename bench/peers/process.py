"""Drives a worker, and keeps it stopped between requests so that its threads cannot spin."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


class Failed(Exception):
    """A model or an engine cannot be measured, for the reason given."""


def last_line(log: str) -> str:
    return log.strip().rsplit("\n", 1)[-1].strip()[:200]


def environment(build: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    return inherited | {
        "OPENBLAS_NUM_THREADS": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTHONPATH": f"{ROOT}:{ROOT / 'python'}",
        "TERCEL_LIBRARY": str(build / "libtercel.so"),
    }


class Worker:
    """The first answer, which needs no request, is the time to load."""

    module = "bench.peers.worker"

    def __init__(self, build: Path, engine: str, model: Path, inputs: Path, threads: int) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (see close)
        self._process = subprocess.Popen(
            [sys.executable, "-m", self.module, engine, model, inputs, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            env=environment(build),
            # The kernel hangs up on a stopped group that loses its parent, so none is left behind.
            preexec_fn=os.setpgrp,
        )

    def answer(self) -> dict[str, Any]:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise self._failure()
        self._process.send_signal(signal.SIGSTOP)
        return dict(json.loads(line))

    def ask(self, **request: str) -> dict[str, Any]:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        try:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            raise self._failure() from None
        return self.answer()

    def close(self) -> None:
        with self._process, self._log:
            self._process.kill()

    def _failure(self) -> Failed:
        status = self._process.wait()
        self._log.seek(0)
        return Failed(f"exit status {status}: {last_line(self._log.read())}")
