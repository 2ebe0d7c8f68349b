"""What the simulated GPU saw of a command, and a cache folder for one test."""

import json

import pytest


@pytest.fixture
def events(tmp_path, monkeypatch):
    """Returns the events of one kind, of the commands that have run since it was last called."""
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


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """Where Tercel will make its own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    return tmp_path / "caches" / "tercel"
