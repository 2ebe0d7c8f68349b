"""Running a script on this checkout's package in a process of its own."""

import os
import subprocess
import sys
import textwrap

from bench.scoreboard.suite import ROOT

DEMO = ROOT / "examples/demo/detector.onnx"


def python(*arguments, on=None, status=0, path=(), **variables):
    """The completed process. `on` is the `simulated_gpu` fixture, and `path` extends sys.path."""
    command = [*(on.command[:1] if on else ()), sys.executable, *arguments]
    variables["PYTHONPATH"] = ":".join(map(str, [ROOT / "python", *path]))
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def script(source, **how):
    """`source` can use ctypes, os, tercel and the path DEMO."""
    preamble = f"import ctypes, os, tercel\nDEMO = {str(DEMO)!r}\n"
    return python("-c", preamble + textwrap.dedent(source), **how)
