"""A cache folder for one test, and the libraries that the build has."""

import re

import pytest

from tests.conftest import Tercel


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """Where Tercel will make its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    return tmp_path / "caches" / "tercel"


@pytest.fixture(scope="session")
def library_versions(simulated_gpu):
    """As {"cuDNN": (9, 19), "cuBLASLt": (13, 1)}."""
    hardware = Tercel(simulated_gpu.command).json("devices")["devices"][0]["hardware"]
    found = re.findall(r"(cu\w+) (\d+)\.(\d+)", hardware)
    return {name: (int(major), int(minor)) for name, major, minor in found}
