"""A pytest plugin that decides which tests run, in which order, and on which worker.

`--logic` runs only the quick tests. It leaves out those that have the mark `heavy` or a place in HEAVY. Any other test
skips at the moment when it imports Olive, torch, Ray or a browser, or starts another Python process.
"""

import importlib.abc
import importlib.machinery
import os
import sys
from pathlib import Path

import pytest
from xdist.scheduler import LoadFileScheduling

ROOT = Path(__file__).parents[1]
HEAVY = (
    "plugin/",
    "end_to_end/test_install.py",
    "end_to_end/test_readme.py",
    "end_to_end/test_real_models.py",
    "engine/test_ray.py",
    "providers/test_hardware.py",
    "workflow/test_own_models.py",
    "workflow/test_recipe_runs.py",
    # Simulations of error rates
    "gate/test_error_rates.py",
    "gate/test_intervals.py::test_a_model_on_the_limit_rarely_passes_or_fails",
    "gate/test_intervals.py::test_early_stopping",
    "tasks/test_levels.py",
    # Searches that quantize many models, and readers that are fed damaged or huge files
    "diagnose/",
    "data/test_columns.py::test_a_huge_label",
    "data/test_recordio.py::test_an_altered_file",
    "data/test_sequencefile.py::test_a_cut_or_altered_file",
    "data/test_sequencefile.py::test_inflating_stops_at_the_limit",
)
"""The starts of the ids of heavy tests: folders, files or functions."""
SPREAD = "tests/gate/test_pairs.py"
"""A file of many tests that share no costly fixture, so each may go to any worker."""
HEAVY_MODULES = ("olive", "playwright", "ray", "timm", "torch", "torchvision", "transformers")


class _SkipAtImport(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """It skips when a module loads and not when it is found, since libraries look for torch without importing it."""

    def find_spec(self, name, path, target=None):
        return importlib.machinery.ModuleSpec(name, self) if name in HEAVY_MODULES else None

    def exec_module(self, module):
        pytest.skip(f"loads {module.__name__}; `make test` runs it", allow_module_level=True)


def _skip_at_subprocess(event, arguments):
    is_in_a_test = event == "subprocess.Popen" and "PYTEST_CURRENT_TEST" in os.environ
    if is_in_a_test and Path(arguments[0] or "").parent == Path(sys.executable).parent:
        pytest.skip("starts a Python process; `make test` runs it")


class _ByFile(LoadFileScheduling):
    """Gives a worker whole files, so that it builds each file's models once, and single tests only of SPREAD."""

    def _split_scope(self, nodeid):
        return nodeid if nodeid.startswith(SPREAD) else super()._split_scope(nodeid)


def pytest_addoption(parser):
    parser.addoption("--logic", action="store_true", help="only the quick tests, as `make check` runs them")


def pytest_configure(config):
    if config.option.logic:
        sys.meta_path.insert(0, _SkipAtImport())
        sys.addaudithook(_skip_at_subprocess)


def pytest_xdist_make_scheduler(config, log):
    return _ByFile(config, log) if config.option.dist == "loadfile" else None


def _is_heavy(nodeid):
    return nodeid.removeprefix("tests/").startswith(HEAVY)


def pytest_ignore_collect(collection_path, config):
    is_ours = config.option.logic and collection_path.is_relative_to(ROOT)
    return True if is_ours and _is_heavy(f"{collection_path.relative_to(ROOT).as_posix()}/") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _is_heavy(item.nodeid):
            item.add_marker("heavy")
    if config.option.logic:
        items[:] = [item for item in items if not any(map(item.get_closest_marker, ("heavy", "slow")))]
    # The long files go first and the single tests last, so that no worker is left alone with much at the end.
    items.sort(key=lambda item: (item.nodeid.startswith(SPREAD), not _is_heavy(item.nodeid.partition("::")[0])))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With REQUIRE_SHARED set, a test that reads ../shared may not skip, whatever its reason."""
    report = yield
    if os.environ.get("REQUIRE_SHARED") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if "shared" in item.fixturenames or "shared" in reason:
            report.outcome, report.longrepr = "failed", f"It must run where ../shared is present. {reason}"
    return report
