"""`init`: a workflow that quantizes a model and gates on the result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval.data.digits import DIGITS
from olive_image_eval.diagnose.graph_needs import FLOAT16_PASS
from olive_image_eval.errors import EvalError
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.runners.onnx.providers import find_provider
from olive_image_eval.tasks import task_with_boxes
from olive_image_eval.workflow.draft import REGISTRATION, USER_SCRIPT, Draft
from olive_image_eval.workflow.file import OUTPUT_DIR
from olive_image_eval.workflow.gating import parse_init_options, plan_gating
from olive_image_eval.workflow.inputs import DEMO, describe_input
from olive_image_eval.workflow.targets import CALIBRATION, find_target


def draft_workflow(
    model: str,
    data: str | None,
    target: str,
    folder: Path,
    options: dict[str, Any],
    *,
    always_calibrate: bool = False,
    rehearses: bool = True,
) -> Draft:
    """Draft a workflow that prepares and quantizes the model for the target, and gates on the result.

    `options` are those of `InitOptions`, and the workflow's paths count from `folder`. `always_calibrate` gives it
    calibration images even if its passes take none, for a caller that swaps the passes. With `rehearses`, the gate is
    first tried on the float model.
    """
    if model == DEMO and data is None:
        data, options = DIGITS, {"split": "test", "calibration_split": "train", "max_drop": "2%", **options}
    if data is None:
        raise EvalError("--data is needed: the labelled images to judge on. `init demo` needs none.")
    parsed = parse_init_options(options)
    hardware = find_target(target, parsed)
    task = parsed.task or (task_with_boxes() if parsed.decoder else None)
    start = describe_input(model, parsed.preprocess, folder, task=task, architecture=parsed.architecture)
    if start.has_free_size and find_provider(hardware.provider).compiles:
        ops = resolve_preprocessing(parsed.preprocess or model).facts.ops
        raise EvalError(
            f'--target {target} compiles a model for one size, but the preprocessing "{ops}" gives pictures of '
            "several. Give --preprocess that string with one size, as resize(800, backend='pillow') gives."
        )
    if start.has_attention and hardware.transformer_passes:
        hardware = replace(hardware, passes=hardware.transformer_passes)
    pass_type = [*hardware.passes.values()][-1]["type"]
    if pass_type == FLOAT16_PASS and start.needs.is_float16:
        raise EvalError(
            f"{model} is float16 already, so --target {target} has nothing to convert. Give its float32 model, or "
            "judge it against that with `compare`."
        )
    calibrates = always_calibrate or hardware.needs_calibration
    gating = plan_gating(start, data, options, folder, calibrates=calibrates, rehearses=rehearses)
    conversion = {} if start.file else {"convert": {"type": "OnnxConversion"}}
    accelerator = {"device": hardware.device, "execution_providers": [hardware.provider]}
    workflow = {
        "input_model": start.config,
        "systems": {"target": {"type": "LocalSystem", "accelerators": [accelerator]}},
        "data_configs": [gating.data_config(CALIBRATION, start)] if gating.calibration else [],
        "evaluators": {"gate": gating.evaluator | hardware.evaluator_options},
        "passes": conversion | start.needs.completed(hardware.passes),
        "target": "target",
        "evaluator": "gate",
        "evaluate_input_model": False,
        "output_dir": OUTPUT_DIR,
    }
    notes = [*start.needs.notes(pass_type), *gating.notes]
    return Draft(workflow, {USER_SCRIPT: REGISTRATION, **start.files}, notes, gating.arrays, start.needs)
