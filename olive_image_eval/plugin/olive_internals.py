"""All that we know of Olive's insides: its stored configuration, and the layout of its cache.

An evaluator is handed one model and not told its role, so the rest is read from there. The contract is tested in
tests/plugin/test_workflows.py.
"""

import itertools
import json
import os
import shutil
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import olive.cache
from olive.cache import OliveCache
from olive.model import ModelConfig

from olive_image_eval.workflow.file import EVALUATOR, report_folder, values_named


@dataclass(frozen=True)
class OliveRun:
    cache: Path
    config: dict[str, Any]

    @classmethod
    def current(cls) -> "OliveRun | None":
        """The workflow that Olive is running, or ran last, in this process."""
        cache = _cache_folder()
        if cache is None:
            return None
        stored = cache / "olive_config.json"
        return cls(cache, json.loads(stored.read_bytes())) if stored.exists() else None

    @property
    def started_ns(self) -> int:
        return (self.cache / "olive_config.json").stat().st_mtime_ns

    @property
    def report_folder(self) -> Path:
        return report_folder(self.config["engine"]["output_dir"])

    @property
    def published_model(self) -> Path:
        output = Path(self.config["engine"]["output_dir"])
        return output if output.suffix == ".onnx" else output / "model.onnx"

    @property
    def published_config(self) -> Path:
        return self.published_model.with_name("model_config.json")

    @property
    def has_published(self) -> bool:
        """This run wrote `published_model`. That file itself may be a link into the cache, and keep its time."""
        config = self.published_config
        is_new = config.exists() and config.stat().st_mtime_ns >= self.started_ns
        return is_new and json.loads(config.read_bytes())["type"].lower() == "onnxmodel"

    @property
    def input_model_file(self) -> Path | None:
        config = ModelConfig.model_validate(self.config["input_model"])
        return Path(config.create_model().model_path).resolve() if config.type == "onnxmodel" else None

    @property
    def is_search(self) -> bool:
        return bool(self.config["engine"].get("search_strategy"))

    @property
    def has_passes(self) -> bool:
        return bool(self.config["passes"])

    @property
    def cleans_evaluations(self) -> bool:
        settings = self.config["engine"].get("cache_config") or self.config["engine"]
        return bool(settings.get("clean_evaluation_cache") or settings.get("clean_cache"))

    def is_input_model(self, model: Any) -> bool:
        """A pass may return its input unchanged, so the path alone does not tell; but the input is evaluated first."""
        evaluated_first = self.config["engine"]["evaluate_input_model"] or self.is_search
        return evaluated_first and self._run_of(model) is None and not any((self.cache / "evaluations").iterdir())

    def metrics_of_points(self) -> list[dict[str, Any]]:
        """Of each model that a pass made, and that was evaluated to the end."""
        evaluations = [json.loads(path.read_bytes()) for path in (self.cache / "evaluations").glob("*.json")]
        return [each["signal"] for each in evaluations if self._runs_to(each["model_id"].partition("-")[0])]

    def forget_evaluations(self) -> None:
        shutil.rmtree(self.cache / "evaluations", ignore_errors=True)

    def lineage(self, model: Any) -> list[Any]:
        """The configuration of each model from the workflow's input to this one."""
        return [
            ModelConfig.model_validate(self.config["input_model"]),
            *(
                ModelConfig.from_json(self._read(run["output_model_id"], "model.json"))
                for run in self._runs_to(self._run_of(model))
            ),
        ]

    def is_beyond_export(self, model: Any) -> bool:
        """A pass-by-pass search also evaluates the models on the way, the float export among them."""
        return sum(config.type == "onnxmodel" for config in self.lineage(model)) > 1

    def had_every_pass(self, model_id: str) -> bool:
        return len(self._runs_to(model_id)) == len(self.config["passes"])

    def calibration_configs(self, model: Any) -> list[dict[str, Any]]:
        settings = [item for run in self._runs_to(self._run_of(model)) for item in run["pass_config"].items()]
        return [value for name, value in settings if name.endswith("data_config") and isinstance(value, dict)]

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

    def cached_model(self, model_id: str) -> Any:
        return ModelConfig.from_json(self._read(model_id, "model.json")).create_model()

    def publish(self, model_id: str, output_dir: Path) -> Any:
        """Copy a model out of the cache, as Olive does at the end of a run."""
        saved = OliveCache.from_cache_env().save_model(model_id=model_id, output_dir=output_dir, overwrite=True)
        return ModelConfig.from_json(saved).create_model()


def _cache_folder() -> Path | None:
    """OliveCache.from_cache_env is asked only within a build: outside a run, it makes up a folder."""
    # After 0.13, each of a workflow's `builds` has a thread, and keeps its folder in a private context variable.
    if any(isinstance(each, ContextVar) and each.get(None) for each in vars(olive.cache).values()):
        return Path(OliveCache.from_cache_env().get_cache_dir())
    return Path(os.environ["OLIVE_CACHE_DIR"]) if "OLIVE_CACHE_DIR" in os.environ else None


def as_written(options: dict[str, Any]) -> dict[str, Any]:
    """Olive turns any string that names a file or folder into an absolute path, `"split": "test"` beside test/ too."""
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


def final_evaluator(config: dict[str, Any]) -> dict[str, Any] | None:
    """In a parsed configuration, the evaluator that meets the finished model."""
    last_pass: dict[str, Any] = [[{}], *config["passes"].values()][-1][0]
    evaluator: dict[str, Any] | None = last_pass.get("evaluator") or config["engine"].get("evaluator")
    return evaluator


def is_gated(config: dict[str, Any]) -> bool:
    return (final_evaluator(config) or {}).get("type") == EVALUATOR


def ignores_unlabelled(metric: dict[str, Any]) -> bool:
    return all(each["metric_config"].get("ignore_index") == -1 for each in metric["sub_types"])


def component_parameters(metric: dict[str, Any], section: str, component: str) -> dict[str, Any] | None:
    """None unless the metric's data goes through that component."""
    config = (metric.get("data_config") or {}).get(section) or {}
    return config.get("params", {}) if config.get("type") == component else None


def stock_accuracy_metrics(config: dict[str, Any]) -> list[dict[str, Any]]:
    evaluators = [*(config.get("evaluators") or {}).values(), config["engine"].get("evaluator") or {}]
    metrics = [metric for each in evaluators if each.get("type") != EVALUATOR for metric in each.get("metrics", [])]
    return [metric for metric in metrics if metric["type"] == "accuracy"]
