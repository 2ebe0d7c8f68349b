"""Fixtures for tests that use the tercel command.

TERCEL_COMMAND names the command (default: build/tercel), and TERCEL_TEST_DATA a folder of
models and photos from elsewhere.
"""

import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 600
OTHER_CACHES = {
    "CCACHE_DIR": "ccache",
    "HF_HOME": "huggingface",
    "PIP_CACHE_DIR": "pip",
    "TORCH_HOME": "torch",
}

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass(frozen=True)
class Tercel:
    """The command, on the device called `name` if there is one."""

    command: tuple[Path, ...]
    name: str | None = None

    def __call__(self, *arguments, status=0):
        """Runs the command, checks its exit status and returns the completed process."""
        device = ["--device", self.name] if self.name else []
        line = [str(word) for word in (*self.command, *arguments, *device)]
        done = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        assert done.returncode == status, f"{' '.join(line)}\n{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def run(self, model, inputs, *arguments):
        """Runs a model file on arrays by input name, and returns arrays by output name."""
        with tempfile.TemporaryDirectory() as folder:
            result, flags = Path(folder, "outputs.npz"), []
            for index, (name, array) in enumerate(inputs.items()):
                path = Path(folder, f"{index}.npy")
                np.save(path, array)
                flags += ["--input", f"{name}={path}"]
            self("run", model, *flags, "--output", result, *arguments)
            with np.load(result) as outputs:
                return dict(outputs)


@pytest.fixture(scope="session", autouse=True)
def signals_as_in_a_terminal():
    """`nohup` and background jobs ignore these, which the commands under test would inherit."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def no_cache_folder(tmp_path_factory):
    """A file takes the place of Tercel's cache folder, so that a test meets neither the user's
    choices of GPU kernels nor another test's. Other programs keep their downloads."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    for variable, name in OTHER_CACHES.items():
        os.environ.setdefault(variable, str(users / name))
    caches = tmp_path_factory.mktemp("caches")
    (caches / "tercel").touch()
    os.environ["XDG_CACHE_HOME"] = str(caches)


@pytest.fixture(scope="session")
def tercel():
    command = Path(os.environ.get("TERCEL_COMMAND", ROOT / "build" / "tercel")).resolve()
    if not command.is_file():
        pytest.fail(f"{command} is missing: run make, or set TERCEL_COMMAND", pytrace=False)
    return Tercel((command,))


@pytest.fixture(scope="session")
def simulated_gpu(tercel):
    """The command with `--device cuda`, served by the simulated GPU."""
    simulator = tercel.command[0].with_name("simulate-gpu")
    if not simulator.is_file():
        pytest.skip("this build has no simulated GPU")
    return Tercel((simulator, *tercel.command), "cuda")


@pytest.fixture
def events(tmp_path, monkeypatch):
    """Returns what the simulated GPU saw, of one kind, since it was last called."""
    report = tmp_path / "report.jsonl"
    monkeypatch.setenv("TERCEL_SIM_REPORT", str(report))

    def take(kind):
        found = [json.loads(line) for line in report.read_text().splitlines()]
        report.unlink()
        return [event for event in found if event["event"] == kind]

    return take


@pytest.fixture
def cudnn_plans(events):
    """Returns the cuDNN plans that commands have made since it was last called."""
    return lambda: events("cudnn_plan")


@pytest.fixture(params=["ref", "cpu", "cuda"])
def device(request, tercel):
    """The command on each backend in turn. `device.name` says which."""
    if request.param == "cuda":
        return request.getfixturevalue("simulated_gpu")
    return Tercel(tercel.command, request.param)


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("TERCEL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TERCEL_TEST_DATA does not name a folder")
    return Path(folder).resolve()
