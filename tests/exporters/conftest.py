"""Exports are kept in the folder that TERCEL_EXPORTS names (default: build/exports). Delete one to
have it made again."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def exported(pytestconfig):
    """Gives a case's folder. Each export has a process of its own, so that the frameworks never
    share one. `last_file` is the one that shows the folder to be complete."""
    root = pytestconfig.rootpath
    folder = Path(os.environ.get("TERCEL_EXPORTS", root / "build" / "exports")).resolve()

    def export(script, name, last_file="model.onnx"):
        if not (folder / name / last_file).exists():
            line = [sys.executable, "-m", f"tests.exporters.{script}", folder, name]
            subprocess.run(line, cwd=root, check=True)
        return folder / name

    return export
