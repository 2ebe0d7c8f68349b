"""A cache folder for one test."""

import pytest


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """Where Tercel will make its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    return tmp_path / "caches" / "tercel"
