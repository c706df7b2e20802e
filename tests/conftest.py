import os
from pathlib import Path

import pytest

# Olive 0.13 sends a heartbeat unless CI is set.
os.environ.update(
    CI="true",
    OLIVE_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)
os.environ.pop("GITHUB_STEP_SUMMARY", None)

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """ImageNet photos and golden files, whose terms keep them out of this repository."""
    if not SHARED.is_dir():
        pytest.skip("needs the ImageNet photos and golden files in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def _own_prediction_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OLIVE_IMAGE_EVAL_CACHE", str(tmp_path_factory.mktemp("prediction-cache")))


@pytest.fixture(autouse=True)
def _outside_a_workflow():
    """Olive leaves its cache folder in the environment, which is how our components know that they are in a run."""
    yield
    os.environ.pop("OLIVE_CACHE_DIR", None)
