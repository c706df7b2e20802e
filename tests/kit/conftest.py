import runpy
import sys

import pytest

from olive_image_eval import export
from tests.scripted import PREPROCESS, make_world


@pytest.fixture
def world(tmp_path):
    return make_world(tmp_path, both_right=18, lost=5)


@pytest.fixture
def kit(world):
    export(world.candidate, data=world.data, out=world.root / "kit", preprocess=PREPROCESS)
    return world.root / "kit"


@pytest.fixture
def run_kit(monkeypatch):
    """Runs a kit's own copy of run.py, and returns the exit code."""

    def run(kit, *arguments):
        monkeypatch.setattr(sys, "argv", ["run.py", *map(str, arguments), "--latency-seconds", "0.01"])
        return runpy.run_path(str(kit / "run.py"))["main"]()

    return run
