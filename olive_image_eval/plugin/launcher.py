"""`olive-image-eval run`: `olive run` that exits 0 only if this very run judged the model it wrote, and passed it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from olive.evaluator.metric import Metric
from olive.model import ModelConfig
from olive.workflows import run as run_olive
from olive.workflows.run.config import RunConfig
from pydantic import ValidationError

from olive_image_eval.api.console import announce
from olive_image_eval.api.output import LENT_LOCK, fresh_output, read_report
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.gate.result import Report
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.failing import NOT_JUDGED, stale_model_warning
from olive_image_eval.plugin.judging import judge_and_report, our_dataset, tuned_settings
from olive_image_eval.plugin.olive_internals import OliveRun, final_evaluator, is_gated
from olive_image_eval.plugin.refusals import CONVERTING, parse_options, require_gate_can_hold
from olive_image_eval.plugin.search import with_goals
from olive_image_eval.plugin.search_engine import run_search
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import find_provider
from olive_image_eval.workflow.file import (
    EVALUATOR,
    Workflow,
    engine_setting,
    report_folder,
    set_engine_setting,
    values_named,
    working_folder,
)

_SEARCH_ARTIFACTS = ("footprint.json", "run_history.txt", "input_model_metrics.json")
_NO_WINNER = "The search found no model: every point failed or missed a goal, and Olive's log says why."
_ALL_BROKE_LIMITS = "No point of the search kept the limits. This is the last one, on the images that the search saw."
_COMPONENTS = ("image_dataset", "image_pre_process", "image_post_process", "image_dataloader")


def run_workflow(workflow: Workflow, file: Path) -> int:
    """Returns the exit code, unless the evaluator has already ended the process with its own."""
    written = engine_setting(workflow, "output_dir") or "."
    try:
        working = working_folder(workflow, file)
    except EvalError:
        with fresh_output(report_folder(file.parent / written)):
            raise
    with chdir(working):
        output_dir = Path(written).absolute()
        folder = report_folder(output_dir)
        with fresh_output(folder), _lending_lock(folder):
            config = _prepare(workflow, file)
            if config["engine"].get("search_strategy"):
                return _search(workflow, config, output_dir)
            with _olive_errors(config):
                output = run_olive(workflow)
            report = read_report(folder)
            if report.unfinished:
                raise _not_judged()
            if report.exit_code == 0 and config["passes"] and not config["engine"].get("packaging_config"):
                best = output.get_best_candidate()
                _require_judged(best and ModelConfig.from_json(best.olive_model_config).create_model(), report)
            return report.exit_code


@contextmanager
def _lending_lock(folder: Path) -> Iterator[None]:
    """On a PythonEnvironment target the evaluator writes the report from another process."""
    os.environ[LENT_LOCK] = str(folder.resolve())
    try:
        yield
    finally:
        del os.environ[LENT_LOCK]


def _prepare(workflow: Workflow, file: Path) -> dict[str, Any]:
    """Check the workflow, and change it so that no cache of Olive's can stand in for this run's work."""
    try:
        config: dict[str, Any] = RunConfig.model_validate(deepcopy(workflow)).to_json()
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise EvalError(f"{file}: {where}: {problem['msg'].removeprefix('Value error, ')}") from error
    except KeyError as error:
        hint = suggest(str(error.args[0]), _COMPONENTS)
        raise EvalError(f"{file}: Olive knows no {error}, or needs it and does not find it.{hint}") from error
    except Exception as error:  # Parsing runs the user's scripts.
        raise EvalError(f"{file} is not a workflow that Olive can read ({error!r}).") from error
    if not is_gated(config):
        raise EvalError(
            f'Nothing in {file} would judge the model. Set "evaluator" to one of the type {EVALUATOR}; {CONVERTING}.'
        )
    # The evaluator would refuse these too, but only after the passes. Old evaluations are cleaned below.
    cleaning = {**config, "engine": {**config["engine"], "cache_config": None, "clean_evaluation_cache": True}}
    metrics = [Metric.model_validate(each) for each in (final_evaluator(config) or {})["metrics"]]
    with _olive_errors(config):
        require_gate_can_hold(OliveRun(Path(), cleaning), _evaluator_arguments(config), metrics)

    if not config["passes"]:
        set_engine_setting(workflow, "evaluate_input_model", True)
    with _olive_errors(config):
        keys_cover_all = _add_content_to_cache_keys(workflow, config)
    cache_settings = engine_setting(workflow, "cache_config")
    for name in ("clean_evaluation_cache", *([] if keys_cover_all else ["clean_cache"])):
        set_engine_setting(workflow, name, True)
        if cache_settings:
            cache_settings[name] = True
    return config


def _evaluator_arguments(config: dict[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = (final_evaluator(config) or {})["type_args"]
    return arguments


def _add_content_to_cache_keys(workflow: Workflow, config: dict[str, Any]) -> bool:
    """Olive's keys miss the content of calibration images and external weights. Returns whether all is covered."""
    if config["input_model"]["config"].get("model_loader"):
        return False  # It may read its weights from anywhere.
    if config["input_model"]["type"] == "onnxmodel":
        model = inspect_model(ModelConfig.model_validate(config["input_model"]).create_model().model_path)
        settings = workflow["input_model"].get("config", workflow["input_model"])
        settings["model_attributes"] = {**(settings.get("model_attributes") or {}), "content_sha256": model.sha256}
    used = list(values_named("data_config", workflow.get("passes")))
    for data_config in workflow.get("data_configs", []):
        if data_config["name"] in used:
            dataset = our_dataset(deepcopy(data_config))
            if dataset is None or any(values_named("constant_inputs", data_config)):
                return False
            data_config["pre_process_data_config"]["content_sha256"] = dataset.content_sha256()
    return all(isinstance(name, str) for name in used)


@contextmanager
def _olive_errors(config: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except EvalError:
        raise
    except Exception as error:  # Olive lets some kinds through: a wrong setting, a missing model or provider.
        providers = [name for names in values_named("execution_providers", config["engine"]) for name in names or []]
        cures = [find_provider(name).cure for name in providers if isinstance(name, str) and name in str(error)]
        words = [f"Olive stopped: {type(error).__name__}:", *str(error).split(), *dict.fromkeys(cures)]
        raise EvalError(" ".join(words)) from error


def _not_judged() -> EvalError:
    run = OliveRun.current()
    return EvalError(" ".join([NOT_JUDGED, *(stale_model_warning(run) if run else [])]))


def _require_judged(published: Any, report: Report) -> None:
    if published is None or report.run is None:
        raise EvalError("The model passed, but Olive did not write it; its log says why.")
    judged, found = report.run.models[-1], inspect_model(published.model_path).sha256
    # A report's hash also covers the model's constant inputs, where it has any.
    if found != judged.sha256 and found != inspect_model(judged.path).sha256:
        raise EvalError(f"{published.model_path} is not the model that was judged. Use an output_dir of its own.")


def _search(workflow: Workflow, config: dict[str, Any], output_dir: Path) -> int:
    """Olive would publish its winner unjudged, so it writes to a scratch folder and we publish after the verdict."""
    if config["engine"].get("packaging_config"):
        raise EvalError("packaging_config would package a search's models unjudged. Package in a second workflow.")
    folder = report_folder(output_dir)
    with tempfile.TemporaryDirectory() as scratch:
        set_engine_setting(workflow, "output_dir", scratch)
        with _olive_errors(config):
            output = run_search(workflow)
        for name in _SEARCH_ARTIFACTS:
            if Path(scratch, name).exists():
                shutil.copy(Path(scratch, name), folder.parent)
    run = OliveRun.current()
    if run is None:
        raise EvalError(_NO_WINNER)
    run.config["engine"]["output_dir"] = str(output_dir)

    def with_options(model_id: str) -> tuple[Any, EvaluatorOptions]:
        model, target = run.cached_model(model_id), (output.from_device(), output.from_execution_provider())
        return model, with_goals(parse_options(_evaluator_arguments(config), *target, tuned_settings(run, model)), run)

    winner = output.get_best_candidate()
    if winner is None:
        model, options = with_options(_last_finished(run, output))
        report = judge_and_report(run, model, options.model_copy(update={"half": "search"}), folder, _ALL_BROKE_LIMITS)
        if report.exit_code == 0:
            raise EvalError(_NO_WINNER)
    else:
        model, options = with_options(winner.model_id)
        report = judge_and_report(run, model, options.model_copy(update={"half": "verdict"}), folder)
        if report.exit_code == 0:
            _require_judged(run.publish(winner.model_id, output_dir), report)
    announce(report, folder)
    return report.exit_code


def _last_finished(run: OliveRun, output: Any) -> str:
    made = [name for name, node in output.footprint.nodes.items() if "type" in (node.model_config_data or {})]
    finished: list[str] = list(filter(run.had_every_pass, made))
    if not finished:
        raise EvalError(_NO_WINNER)
    return finished[-1]
