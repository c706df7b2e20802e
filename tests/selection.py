"""A pytest plugin that decides which tests run, and in which order.

`--logic` leaves out whatever loads Olive, torch, Ray or a browser: the files named here, which are then not even
imported, and single tests with the mark `heavy`.
"""

import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
HEAVY = (
    "plugin",
    "end_to_end/test_install.py",
    "end_to_end/test_readme.py",
    "end_to_end/test_real_models.py",
    "evaluation/test_ray.py",
    "providers/test_hardware.py",
    "providers/test_olive.py",
    "report/test_browser.py",
)
HEAVY_MODULES = ("olive", "torch", "ray", "playwright")


def pytest_addoption(parser):
    parser.addoption("--logic", action="store_true", help="only the tests that load no Olive, torch, Ray or browser")


def _is_heavy(path):
    return any(path.is_relative_to(TESTS / each) for each in HEAVY)


def pytest_ignore_collect(collection_path, config):
    return True if config.option.logic and _is_heavy(collection_path) else None


def pytest_collection_modifyitems(config, items):
    if config.option.logic:
        items[:] = [item for item in items if not any(map(item.get_closest_marker, ("heavy", "slow")))]
    # The long files go first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: not _is_heavy(item.path))


@pytest.fixture(autouse=True)
def _logic_stays_light(request):
    before = set(sys.modules).intersection(HEAVY_MODULES) if request.config.option.logic else set(HEAVY_MODULES)
    yield
    loaded = [name for name in HEAVY_MODULES if sys.modules.get(name) and name not in before]
    assert not loaded, f"This test loads {loaded[0]}: mark it `heavy`."


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With REQUIRE_SHARED set, a test that reads ../shared may not skip, whatever its reason."""
    report = yield
    if os.environ.get("REQUIRE_SHARED") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if "shared" in item.fixturenames or "shared" in reason:
            report.outcome, report.longrepr = "failed", f"It must run where ../shared is present. {reason}"
    return report
