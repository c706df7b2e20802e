"""Checks a workflow before its first pass runs, and parses the evaluator's options."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive.evaluator.metric import Metric
from olive.workflows.run.config import RunConfig
from pydantic import ValidationError

from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.hub import as_hub_id, require_access
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.metadata import with_preprocessing_of_input
from olive_image_eval.plugin.olive_engine import explaining_olive_errors
from olive_image_eval.plugin.olive_internals import OliveRun, final_evaluator
from olive_image_eval.runners.onnx.providers import find_provider
from olive_image_eval.workflow.file import EVALUATOR, MEASURED, Workflow, all_at_once, values_named
from olive_image_eval.workflow.inference_settings import named_provider, runtime_options

_CONVERTING = "`olive-image-eval init --from` converts a stock workflow"
_COMPONENTS = ("image_dataset", "image_pre_process", "image_post_process", "image_dataloader")


def validate_workflow(workflow: Workflow, file: Path) -> OliveRun:
    """Return the run that the workflow describes, or raise one error with all that would keep its gate from holding."""
    if "builds" in workflow:
        raise EvalError(f'{file} has "builds", which cannot be gated. Write a workflow for each build.')
    run = OliveRun(Path(), _parse(workflow, file))
    evaluator = final_evaluator(run.config)
    if evaluator.get("type") != EVALUATOR:
        raise EvalError(
            f'Nothing in {file} would judge the model. Set "evaluator" to one of the type {EVALUATOR}; {_CONVERTING}.'
        )
    given, metrics = evaluator["type_args"], [Metric.model_validate(each) for each in evaluator["metrics"]]
    with explaining_olive_errors(run.config):
        problems = [*_engine_problems(run, given), *_metric_problems(metrics, is_search=run.is_search)]
    try:
        if parse_options(given, None, None).num_parts > 1:
            problems.append("num_parts cannot be used in a workflow: a part has no verdict. Use `compare` for parts.")
    except EvalError as error:
        problems.append(str(error))
    if problems:
        raise all_at_once(f"The gate cannot be enforced in this workflow ({_CONVERTING})", problems)
    return run


def require_hub_access(run: OliveRun) -> None:
    """Raise an error if the Hub refuses the workflow's model. Olive would silently load an older download."""
    model = run.config["input_model"]
    settings = model.get("config", {})
    if str(model.get("type")).lower() == "hfmodel" and isinstance(name := settings.get("model_path"), str):
        revision = next(filter(None, values_named("revision", settings)), None)
        if hub_id := as_hub_id(name, "model"):
            require_access(replace(hub_id, revision=revision))


def require_preprocessing(run: OliveRun) -> None:
    """Raise an error if nothing says how to preprocess the images, which would otherwise show only after the passes."""
    with_preprocessing_of_input(run, parse_options(final_evaluator(run.config)["type_args"], None, None))


def parse_options(
    given: dict[str, Any], device: object, provider: object, tuned: dict[str, Any] | None = None
) -> EvaluatorOptions:
    """Return the evaluator's options, completed with where and how the candidate runs.

    `device` and `provider` are the workflow's target, and `tuned` is the `inference_settings` that a tuning pass chose.
    The tuned settings override the target, and the options that are `given` override both.
    """
    if "data" not in given:
        raise EvalError(f'{EVALUATOR} needs "data": the images to judge on, as --data takes them.')
    provider = provider[0] if isinstance(provider, list) else provider
    chosen, runtime = named_provider(tuned or {})[0], runtime_options(tuned or {})
    if "provider" in given:
        if chosen and find_provider(chosen).name != find_provider(str(given["provider"])).name:
            runtime.pop("provider_options", None)
    elif chosen and chosen != str(provider):
        runtime["provider"] = chosen
    elif provider:
        runtime |= {"provider": str(provider), "device": str(device)}
    both = {name: runtime[name] | given[name] for name in runtime if isinstance(given.get(name), dict)}
    return EvaluatorOptions.parse(runtime | given | both)


def _parse(workflow: Workflow, file: Path) -> dict[str, Any]:
    try:
        config: dict[str, Any] = RunConfig.model_validate(deepcopy(workflow)).to_json()
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise EvalError(f"{file}: {where}: {problem['msg'].removeprefix('Value error, ')}") from error
    except KeyError as error:
        hint = suggest(str(error.args[0]), _COMPONENTS)
        raise EvalError(
            f"{file}: Olive does not know the name {error}, or needs an entry of that name and does not find it.{hint}"
        ) from error
    except Exception as error:  # Parsing runs the user's scripts.
        raise EvalError(f"{file} is not a workflow that Olive can read ({error!r}).") from error
    return config


def _engine_problems(run: OliveRun, given: dict[str, Any]) -> Iterator[str]:
    engine = run.config["engine"]
    if (engine.get("host") or {}).get("type") == "Docker":
        yield 'A Docker host would run the workflow ungated. Remove "host", and call `olive run` inside the container.'
    if run.is_search and engine.get("packaging_config"):
        yield (
            "packaging_config would package the models of a search without the gate judging them. Remove it, and "
            "package in a second workflow."
        )
    published, source = run.published_model.resolve(), run.input_model_file
    # External weights are published under the names that they have beside the input model.
    endangered = source if source and source.parent == published.parent else None
    if Path(str(given.get("reference"))).resolve() == published:
        endangered = published
    if endangered and run.has_passes:
        yield f'Publishing could overwrite {endangered}. Set "output_dir" to another folder.'


def _metric_problems(metrics: list[Any], *, is_search: bool) -> Iterator[str]:
    if is_search and not any(sub_type.priority > 0 for metric in metrics for sub_type in metric.sub_types):
        yield 'A search needs something to optimise: give the evaluator "metrics" with a priority.'
    for metric in metrics:
        if metric.data_config:
            yield (
                f'The metric {metric.name} has a data_config, but this evaluator reads its own "data". Remove the '
                "data_config."
            )
        for sub_type in metric.sub_types:
            if (str(metric.type), str(sub_type.name)) not in MEASURED:
                known = ", ".join("/".join(name) for name in MEASURED)
                yield f"The metric {metric.type}/{sub_type.name} is not measured here. Use one of these: {known}."
            if sub_type.goal and not is_search:
                yield (
                    f"The metric {metric.name} has a goal, which Olive would not enforce. "
                    'Write it as a limit of the evaluator, such as "max_drop": "1%".'
                )
