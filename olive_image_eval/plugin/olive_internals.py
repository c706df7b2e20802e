"""Reads the state of a run from Olive's stored configuration and its cache.

Olive hands an evaluator one model and does not say what its role is, so everything else is looked up here. This depends
on the layout of Olive's cache, which tests/plugin/test_workflows.py checks.
"""

import itertools
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import olive.cache
from olive.cache import OliveCache
from olive.model import ModelConfig

from olive_image_eval.workflow.file import EVALUATOR, output_folder, report_folder, values_named

LAUNCHED_WORKFLOW = "OLIVE_IMAGE_EVAL_WORKFLOW"
"""The environment variable in which the launcher names the workflow's file, for the commands that a report offers."""
LAUNCHED_OUTPUT_DIR = "OLIVE_IMAGE_EVAL_OUTPUT_DIR"
"""The environment variable in which the launcher keeps the user's `output_dir`, while Olive is given a staging one."""


def is_launched() -> bool:
    """Return whether our launcher is running a workflow, in this process or in the one that started it."""
    return LAUNCHED_OUTPUT_DIR in os.environ


@dataclass(frozen=True)
class OliveRun:
    """One run of a workflow: the folder of its cache, and its configuration as Olive parsed it."""

    cache: Path
    config: dict[str, Any]

    @classmethod
    def current(cls) -> "OliveRun | None":
        """Return the run that Olive is working on in this process, or None outside a workflow."""
        cache = _cache_folder()
        if cache is None:
            return None
        stored = cache / "olive_config.json"
        return cls(cache, json.loads(stored.read_bytes())) if stored.exists() else None

    @property
    def output_dir(self) -> Path:
        """The `output_dir` that the user asked for, which is a folder or the name of the model's file."""
        return Path(os.environ.get(LAUNCHED_OUTPUT_DIR) or self.config["engine"]["output_dir"])

    @property
    def report_folder(self) -> Path:
        """The folder that gets the report."""
        return report_folder(self.output_dir)

    @property
    def published_model(self) -> Path:
        """The path at which a model that passes is published."""
        is_folder = self.output_dir == output_folder(self.output_dir)
        return self.output_dir / "model.onnx" if is_folder else self.output_dir

    @property
    def input_model_file(self) -> Path | None:
        """The file of the input model, or None if that is no ONNX model."""
        config = ModelConfig.model_validate(self.config["input_model"])
        return Path(config.create_model().model_path).resolve() if config.type == "onnxmodel" else None

    @property
    def is_search(self) -> bool:
        """Whether the workflow has a `search_strategy`."""
        return bool(self.config["engine"].get("search_strategy"))

    @property
    def has_passes(self) -> bool:
        """Whether the workflow makes a model. One without passes only evaluates its input."""
        return bool(self.config["passes"])

    def stale_model_warning(self) -> list[str]:
        """Return the warning for a run that publishes nothing, if an earlier run's model is in the output folder."""
        if not self.has_passes or not self.published_model.exists():
            return []
        return [f"{self.published_model} is stale: it is from an earlier run, and this run published no model."]

    def is_input_model(self, model: Any) -> bool:
        """Return whether Olive is evaluating the workflow's input.

        The path alone does not tell, since a pass may return its input unchanged. But the input is evaluated first.
        """
        evaluated_first = self.config["engine"]["evaluate_input_model"] or self.is_search
        return evaluated_first and self._run_of(model) is None and not any((self.cache / "evaluations").iterdir())

    def passes_that_made(self, model: Any) -> list[dict[str, Any]]:
        """Return Olive's record of each pass that led to the model, in order, with `pass_name` and `pass_config`."""
        return self._runs_to(self._run_of(model))

    def lineage(self, model: Any) -> list[Any]:
        """Return the `ModelConfig` of each model from the workflow's input to this one."""
        made = (self._read(run["output_model_id"], "model.json") for run in self.passes_that_made(model))
        return [ModelConfig.model_validate(self.config["input_model"]), *map(ModelConfig.from_json, made)]

    def had_every_pass(self, model_id: str) -> bool:
        """Return whether the model with this id in Olive's cache went through all passes of the workflow."""
        return len(self._runs_to(model_id)) == len(self.config["passes"])

    def calibration_configs(self, model: Any) -> list[dict[str, Any]]:
        """Return the data configs that were given to the passes that made the model."""
        settings = [item for run in self.passes_that_made(model) for item in run["pass_config"].items()]
        return [value for name, value in settings if name.endswith("data_config") and isinstance(value, dict)]

    def folder_of(self, model: Any) -> Path | None:
        """Return the folder of the pass that wrote the model's file, or None if that file is not in Olive's cache."""
        model_id = self._run_of(model)
        return self.cache / "runs" / model_id if model_id else None

    def _run_of(self, model: Any) -> str | None:
        path, runs = Path(model.model_path or "").resolve(), self.cache / "runs"
        return path.relative_to(runs).parts[0] if path.is_relative_to(runs) else None

    def _runs_to(self, model_id: str | None) -> list[dict[str, Any]]:
        runs: list[dict[str, Any]] = []
        while model_id and (self.cache / "runs" / model_id / "run.json").exists():
            runs.insert(0, self._read(model_id, "run.json"))
            model_id = runs[0]["input_model_id"]
        return runs

    def _read(self, model_id: str, name: str) -> Any:
        return json.loads((self.cache / "runs" / model_id / name).read_bytes())


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables for the block, or unset those whose value is None, and restore them afterwards."""

    def assign(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    earlier = {name: os.environ.get(name) for name in variables}
    assign(variables)
    try:
        yield
    finally:
        assign(earlier)


def _cache_folder() -> Path | None:
    """Return the cache folder of the current run. Outside a run, `OliveCache.from_cache_env` would make one up."""
    # After 0.13, each of a workflow's `builds` has a thread, and keeps its folder in a private context variable.
    if any(isinstance(each, ContextVar) and each.get(None) for each in vars(olive.cache).values()):
        return Path(OliveCache.from_cache_env().get_cache_dir())
    return Path(os.environ["OLIVE_CACHE_DIR"]) if "OLIVE_CACHE_DIR" in os.environ else None


def as_written(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options with their strings as the workflow wrote them.

    Olive turns any string that names a file or folder into an absolute path, even `"split": "test"` beside test/.
    """
    run = OliveRun.current()

    def original(name: str, value: object) -> object:
        if isinstance(value, list):
            return [original(name, each) for each in value]
        if run is None or not isinstance(value, str) or not Path(value).is_absolute():
            return value
        found = (each if isinstance(each, list) else [each] for each in values_named(name, run.config))
        written = (each for each in itertools.chain(*found) if isinstance(each, str))
        return next((each for each in written if os.path.realpath(each) == value), value)

    return {name: original(name, value) for name, value in options.items()}


def final_evaluator(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the evaluator that gets the finished model, which are empty if there is none."""
    last_pass: dict[str, Any] = [[{}], *config["passes"].values()][-1][0]
    return last_pass.get("evaluator") or config["engine"].get("evaluator") or {}


def ignores_unlabelled(metric: dict[str, Any]) -> bool:
    """Return whether one of Olive's accuracy metrics leaves out the images whose label is -1."""
    return all(each["metric_config"].get("ignore_index") == -1 for each in metric["sub_types"])


def component_parameters(metric: dict[str, Any], section: str, component: str) -> dict[str, Any] | None:
    """Return the parameters that a metric's data config gives to a component, or None if it does not use it."""
    config = (metric.get("data_config") or {}).get(section) or {}
    return config.get("params", {}) if config.get("type") == component else None


def stock_accuracy_metrics(config: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the accuracy metrics of all evaluators in the workflow but ours."""
    evaluators = [*(config.get("evaluators") or {}).values(), config["engine"].get("evaluator") or {}]
    metrics = [metric for each in evaluators if each.get("type") != EVALUATOR for metric in each.get("metrics", [])]
    return [metric for metric in metrics if metric["type"] == "accuracy"]
