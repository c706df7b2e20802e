"""A pytest plugin that decides which tests run, and in which order.

`--logic` leaves out whatever loads Olive, torch, Ray or a browser. A test or a file that imports one skips at that
import. One that loads it in a subprocess needs the mark `heavy`, or a place in HEAVY.
"""

import importlib.abc
import importlib.machinery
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
    "engine/test_ray.py",
    "providers/test_hardware.py",
    "workflow/test_own_models.py",
    "workflow/test_recipe_runs.py",
)
HEAVY_MODULES = ("olive", "playwright", "ray", "timm", "torch", "torchvision", "transformers")


class _SkipAtImport(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """It skips when a module loads and not when it is found, since libraries look for torch without importing it."""

    def find_spec(self, name, path, target=None):
        return importlib.machinery.ModuleSpec(name, self) if name in HEAVY_MODULES else None

    def exec_module(self, module):
        pytest.skip(f"loads {module.__name__}; `make test` runs it", allow_module_level=True)


def pytest_addoption(parser):
    parser.addoption("--logic", action="store_true", help="only the tests that load no Olive, torch, Ray or browser")


def pytest_configure(config):
    if config.option.logic:
        sys.meta_path.insert(0, _SkipAtImport())


def _is_heavy(path):
    return any(path.is_relative_to(TESTS / each) for each in HEAVY)


def pytest_ignore_collect(collection_path, config):
    return True if config.option.logic and _is_heavy(collection_path) else None


def pytest_collection_modifyitems(config, items):
    if config.option.logic:
        items[:] = [item for item in items if not any(map(item.get_closest_marker, ("heavy", "slow")))]
    # The long files go first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: not _is_heavy(item.path))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With REQUIRE_SHARED set, a test that reads ../shared may not skip, whatever its reason."""
    report = yield
    if os.environ.get("REQUIRE_SHARED") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if "shared" in item.fixturenames or "shared" in reason:
            report.outcome, report.longrepr = "failed", f"It must run where ../shared is present. {reason}"
    return report
