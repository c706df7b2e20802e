import runpy
import sys

import pytest


@pytest.fixture
def run_kit(monkeypatch):
    """Runs a kit's own copy of run.py, and returns the exit code."""

    def run(kit, *arguments):
        monkeypatch.setattr(sys, "argv", ["run.py", *map(str, arguments), "--latency-seconds", "0.01"])
        return runpy.run_path(str(kit / "run.py"))["main"]()

    return run
