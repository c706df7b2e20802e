"""What would keep a workflow's gate from holding. All of it is said at once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.olive_internals import OliveRun
from olive_image_eval.runners.onnx.providers import find_provider
from olive_image_eval.workflow.file import EVALUATOR, MEASURED, all_at_once
from olive_image_eval.workflow.inference_settings import named_provider, runtime_options

CONVERTING = "`olive-image-eval init --from` converts a stock workflow"


def parse_options(
    given: dict[str, Any], device: object, provider: object, tuned: dict[str, Any] | None = None
) -> EvaluatorOptions:
    """The candidate runs on the workflow's target, as Olive's `inference_settings` have `tuned` it.

    What the evaluator says itself outranks both.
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


def require_gate_can_hold(run: OliveRun, given: dict[str, Any], metrics: list[Any]) -> None:
    """Needs nothing but the workflow, so that `run` can ask before the first pass."""
    problems = [*_of_engine(run, given), *_of_metrics(metrics, is_search=run.is_search)]
    try:
        if parse_options(given, None, None).num_parts > 1:
            problems.append("num_parts cannot be used in a workflow: a part has no verdict. Use `compare` for parts.")
    except EvalError as error:
        problems.append(str(error))
    if problems:
        raise all_at_once(f"The gate cannot hold in this workflow ({CONVERTING})", problems)


def _of_engine(run: OliveRun, given: dict[str, Any]) -> Iterator[str]:
    if not run.cleans_evaluations:
        yield (
            'Add "clean_evaluation_cache": true to the workflow. Without it Olive reuses an old result, whatever the '
            "data or the limits, and the gate is skipped."
        )
    published, source = run.published_model.resolve(), run.input_model_file
    # Olive copies a model with external weights under the input's own name before it renames it.
    endangered = source if source and source.parent == published.parent else None
    if Path(str(given.get("reference"))).resolve() == published:
        endangered = published
    if endangered and run.has_passes:
        yield f'Publishing could overwrite {endangered}. Set "output_dir" to another folder.'


def _of_metrics(metrics: list[Any], *, is_search: bool) -> Iterator[str]:
    if is_search and not any(sub_type.priority > 0 for metric in metrics for sub_type in metric.sub_types):
        yield 'A search needs something to optimise: give the evaluator "metrics" with a priority.'
    for metric in metrics:
        if metric.data_config:
            yield f'The metric {metric.name} has a data_config, but this evaluator reads its own "data".'
        for sub_type in metric.sub_types:
            if (str(metric.type), str(sub_type.name)) not in MEASURED:
                known = ", ".join("/".join(name) for name in MEASURED)
                yield f"The metric {metric.type}/{sub_type.name} is not measured here. These are: {known}."
            if sub_type.goal and not is_search:
                yield (
                    f"The metric {metric.name} has a goal, which Olive would not enforce. "
                    'Write it as a limit of the evaluator, such as "max_drop": "1%".'
                )
