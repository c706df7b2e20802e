"""Converts a recipe. Its model, passes, search and target stay, and its data and evaluator become ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.workflow.draft import REGISTRATION, USER_SCRIPT, Draft, is_taken
from olive_image_eval.workflow.file import (
    EVALUATOR,
    OUTPUT_DIR,
    Workflow,
    all_at_once,
    engine_setting,
    read_workflow,
    set_engine_setting,
    values_named,
)
from olive_image_eval.workflow.gating import parse_init_options, plan_gating
from olive_image_eval.workflow.goals import Metric, goal_limits, search_objectives, timed_batch
from olive_image_eval.workflow.inference_settings import named_provider, runtime_options
from olive_image_eval.workflow.input_model import InputModel
from olive_image_eval.workflow.paths import seen_from
from olive_image_eval.workflow.recipe.model import recipe_input, require_fitting_preprocessing
from olive_image_eval.workflow.recipe.passes import (
    AS_ARRAYS,
    adapt_nncf,
    avoid_qnn_crash,
    each_pass,
    exports_to_onnx,
    feed_passes,
    tuning_on_labels,
)

_CPU = "CPUExecutionProvider"
_PATH_KEYS = ("_path", "_script", "script_dir", "_file")


def convert_recipe(file: Path, data: str | None, folder: Path, options: dict[str, Any]) -> Draft:
    """Draft a gated workflow from the Olive workflow in `file`, or raise one error that names every obstacle.

    `options` are those of `InitOptions`, and outrank the recipe's goals.
    """
    workflow = read_workflow(file)
    try:
        return _convert(workflow, file, data, folder, options)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Olive's own schema would say more, but it runs the recipe's scripts and downloads its model.
        raise EvalError(f"{file} is not shaped as an Olive workflow ({error!r:.200}).") from error


def _convert(workflow: Workflow, file: Path, data: str | None, folder: Path, options: dict[str, Any]) -> Draft:
    parsed = parse_init_options(options)
    metrics, with_goals, notes = _take_evaluators(workflow)
    replaced = workflow.pop("data_configs", None) or []
    problems = [*_obstacles(workflow, parsed.architecture), *tuning_on_labels(workflow)]
    for section in ("input_model", "passes", "systems"):
        notes += _relocate(workflow.get(section), file.parent, folder, problems)
    start = InputModel({}, [], None)
    with _collecting(problems):
        start = recipe_input(workflow["input_model"], parsed.task, parsed.preprocess, folder)
        require_fitting_preprocessing(start, parsed.preprocess)
    batch, is_timed = timed_batch(with_goals, replaced), bool(start.file) or exports_to_onnx(workflow)
    limits, goal_notes = goal_limits(with_goals, reference_is_timed=is_timed, batch=batch)
    with _collecting(problems):
        if data is None:
            raise EvalError("--data is needed: the labelled images to judge on.")
        calibrates = any(values_named("data_config", workflow.get("passes")))
        script = _free_script_name(workflow, folder)
        given = limits | options
        if start.config:  # Of a model that could not be read, it is not known whether it has its own preprocessing.
            gating = plan_gating(
                start, data, given, folder, calibrates=calibrates, rehearses=not problems, script=script
            )
    if problems:
        raise all_at_once(f"{file} cannot be converted", problems)

    workflow["input_model"] = start.config
    if replaced:
        names = ", ".join(each["name"] for each in replaced)
        notes.append(f"The data configs {names} are removed, with their scripts and preprocessing.")
    notes += [*_keep_first_providers(workflow), *avoid_qnn_crash(workflow, start)]
    nncf_notes = adapt_nncf(workflow, script)
    notes += [*feed_passes(workflow, start, gating), *gating.notes, *goal_notes]
    notes += [
        f"{name} is {options[name]}, as you gave it, and not what the recipe's goal would make it."
        for name in limits
        if name in options
    ]
    if "max_drop" in gating.evaluator.keys() - {*limits, *options}:
        notes.append(f"max_drop is the gate's default, {gating.evaluator['max_drop']}. --max-drop sets another.")
    notes += _install_gate(workflow, gating.evaluator, metrics, batch, start)
    return Draft(
        workflow, {script: REGISTRATION + (AS_ARRAYS if nncf_notes else "")}, [*notes, *nncf_notes], gating.arrays
    )


@contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except EvalError as error:
        problems.append(str(error))


def _take_evaluators(workflow: Workflow) -> tuple[list[Metric], list[Metric], list[str]]:
    """Remove every evaluator from the workflow.

    Return the metrics of the evaluator that met the finished model, the metrics whose goals apply to that model (those
    and the engine's), and notes for the user.
    """
    named = workflow.pop("evaluators", None) or {}
    of_passes = {name: settings.pop("evaluator", None) for name, settings in each_pass(workflow)}
    given = [[None, *of_passes.values()][-1], engine_setting(workflow, "evaluator")]
    final, *others = [named[each] if isinstance(each, str) else each for each in given if each] or [{}]
    if final.get("type") == EVALUATOR:
        raise EvalError(f"This workflow has an {EVALUATOR} already, whose settings would be lost. Edit them there.")
    metrics = final.get("metrics") or []
    more = [metric for each in others for metric in each.get("metrics") or [] if metric not in metrics]
    measured = f", in place of the metrics {', '.join(each['name'] for each in metrics + more)}" if metrics else ""
    notes = [
        f"The pass {name} has no evaluator of its own any more{'' if own in given else ', and its goals are dropped'}."
        for name, own in of_passes.items()
        if own
    ]
    return metrics, metrics + more, [f"The workflow's evaluator is now the gate{measured}.", *notes]


def _obstacles(workflow: Workflow, architecture: str | None) -> list[str]:
    searches, packages = (engine_setting(workflow, name) for name in ("search_strategy", "packaging_config"))
    obstacles = {
        "--architecture cannot change the recipe's model. Leave it out.": architecture,
        "packaging_config would package a search's models unjudged. Move it to a second workflow.": (
            searches and packages
        ),
    }
    return [text for text, applies in obstacles.items() if applies]


def _relocate(tree: object, recipe_folder: Path, folder: Path, problems: list[str]) -> list[str]:
    """Rewrite the paths in `tree` to count from `folder`. They are looked for beside the recipe, and then here."""
    notes = []
    for name, value in tree.items() if isinstance(tree, dict) else enumerate(tree if isinstance(tree, list) else []):
        if isinstance(tree, dict) and isinstance(value, str) and value and str(name).endswith(_PATH_KEYS):
            found = next((path for path in (recipe_folder / value, Path(value)) if path.exists()), None)
            if found is None and str(name).endswith("_script"):
                problems.append(f"The {name} {value} is neither beside the recipe nor in the current folder.")
            elif found and (folder / value).resolve() != found.resolve():
                tree[name] = seen_from(folder, str(found))
                notes.append(f"{name} is now {tree[name]}, which is the same path as seen from the new workflow.")
        elif name != "data_config":
            notes += _relocate(value, recipe_folder, folder, problems)
    return notes


def _keep_first_providers(workflow: Workflow) -> list[str]:
    """Leave each accelerator its first provider, because Olive takes only one, and return a note on those removed."""
    notes = []
    systems = [workflow.get("systems"), *(engine_setting(workflow, name) for name in ("host", "target"))]
    for providers in values_named("execution_providers", systems):
        if isinstance(providers, list) and len(providers) > 1:
            notes.append(
                f"Olive takes one provider for an accelerator, so {providers[0]} is kept and "
                f"{', '.join(map(str, providers[1:]))} is left out. To judge another, put it first and convert again."
            )
            del providers[1:]
    return notes


def _free_script_name(workflow: Workflow, folder: Path) -> str:
    """Return a name for our script that the recipe's own scripts lack, since Python tells modules apart by name."""
    theirs = [Path(str(script)).name for script in values_named("_script", workflow)]
    is_other = all(is_taken(folder / USER_SCRIPT, ours) for ours in (REGISTRATION, REGISTRATION + AS_ARRAYS))
    return "gate_script.py" if USER_SCRIPT in theirs or is_other else USER_SCRIPT


def _install_gate(
    workflow: Workflow, gate: dict[str, Any], metrics: list[Metric], batch: int, start: InputModel
) -> list[str]:
    target = engine_setting(workflow, "target")
    target = workflow["systems"][target] if isinstance(target, str) else target or {}
    providers = [name for names in values_named("execution_providers", target) for name in names or []]
    provider = str(next(iter(providers), _CPU))
    runtime = _metric_runtime(metrics, provider) | ({"latency_batch_size": batch} if batch > 1 else {})
    gate |= runtime
    notes = [f"The gate takes over the metrics' {name}: {value}." for name, value in runtime.items()]
    if "preprocess" in gate:
        notes.append(f"Images are preprocessed as {gate['preprocess']} says.")
    if engine_setting(workflow, "search_strategy"):
        gate["metrics"], ranking_notes = search_objectives(metrics)
        notes += ranking_notes
    if start.file and not workflow.get("passes") and provider != _CPU:
        gate["reference"] = start.config["model_path"]
        notes.append(f"The workflow has no passes, so the model on {provider} is compared with itself on the CPU.")
    if str(target.get("type", "LocalSystem")).lower() != "localsystem":
        notes.append(f"The gate runs in the target's {target['type']}, so install olive-image-eval there too.")
    workflow["evaluators"] = {"gate": gate}
    set_engine_setting(workflow, "evaluator", "gate")
    return notes + _set_engine(workflow)


def _metric_runtime(metrics: list[Metric], provider: str) -> dict[str, Any]:
    """Return the runtime options of the metrics that run on the target. Metrics on other providers are ignored."""
    runtime: dict[str, Any] = {}
    for metric in metrics:
        settings = ((metric.get("user_config") or {}).get("inference_settings") or {}).get("onnx") or {}
        if named_provider(settings)[0] in (None, provider):
            for name, value in runtime_options(settings).items():
                runtime[name] = runtime.get(name, {}) | value if isinstance(value, dict) else value
    options = runtime.get("provider_options", {})
    if library := re.fullmatch(r"(?:lib)?Qnn(Htp|Gpu|Cpu)\.(?:dll|so)", str(options.get("backend_path"))):
        # The library's file has another name on each system.
        del options["backend_path"]
        options["backend_type"] = library[1].lower()
    return runtime


def _set_engine(workflow: Workflow) -> list[str]:
    wanted: dict[str, tuple[object, str]] = {
        "evaluate_input_model": (False, "since the gate scores its own reference")
        if workflow.get("passes")
        else (True, "since there is no other model to judge"),
        "output_dir": (engine_setting(workflow, "output_dir") or OUTPUT_DIR, "for the model and the report"),
    }
    notes = []
    for name, (value, reason) in wanted.items():
        if engine_setting(workflow, name) != value:
            set_engine_setting(workflow, name, value)
            notes.append(f"{name} is {str(value).lower()}, {reason}.")
    return notes
