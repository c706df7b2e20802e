"""`init`: a workflow that quantizes a model and gates on the result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval.data.digits import DIGITS
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.workflow.draft import REGISTRATION, USER_SCRIPT, WORKFLOW_FILE, Draft, write_files
from olive_image_eval.workflow.file import OUTPUT_DIR
from olive_image_eval.workflow.gating import parse_init_options, plan_gating
from olive_image_eval.workflow.inputs import DEMO, describe_input
from olive_image_eval.workflow.targets import CALIBRATION, TARGETS

__all__ = ["USER_SCRIPT", "WORKFLOW_FILE", "draft_workflow", "workflow_files", "write_files"]


def workflow_files(model: str, data: str | None, target: str, folder: Path, options: dict[str, Any]) -> dict[str, str]:
    """The content of each file, by name."""
    return draft_workflow(model, data, target, folder, options).files


def draft_workflow(
    model: str, data: str | None, target: str, folder: Path, options: dict[str, Any], *, always_calibrate: bool = False
) -> Draft:
    """`options` are those of `InitOptions`. The workflow's paths count from `folder`.

    `always_calibrate` gives it calibration images even if its passes take none, for a caller that swaps the passes.
    """
    if target.lower() not in TARGETS:
        raise EvalError(f"--target {target} is none of {', '.join(TARGETS)}.{suggest(target, TARGETS)}")
    if model == DEMO and data is None:
        data, options = DIGITS, {"split": "test", "calibration_split": "train", "max_drop": "2%", **options}
    if data is None:
        raise EvalError("--data is needed: the labelled images to judge on. `init demo` needs none.")
    parsed = parse_init_options(options)
    start = describe_input(model, parsed.preprocess, folder, task=parsed.task, architecture=parsed.architecture)
    hardware = TARGETS[target.lower()]
    if start.has_attention and hardware.transformer_passes:
        hardware = replace(hardware, passes=hardware.transformer_passes)
    gating = plan_gating(start, data, options, folder, calibrates=always_calibrate or hardware.needs_calibration)
    accelerator = {"device": hardware.device, "execution_providers": [hardware.provider]}
    workflow = {
        "input_model": start.config,
        "systems": {"target": {"type": "LocalSystem", "accelerators": [accelerator]}},
        "data_configs": [gating.data_config(CALIBRATION, start)] if gating.calibration else [],
        "evaluators": {"gate": gating.evaluator | hardware.evaluator_options},
        "passes": {**({} if start.is_onnx else {"convert": {"type": "OnnxConversion"}}), **hardware.passes},
        "target": "target",
        "evaluator": "gate",
        "evaluate_input_model": False,
        "clean_evaluation_cache": True,
        "output_dir": OUTPUT_DIR,
    }
    return Draft(workflow, {USER_SCRIPT: REGISTRATION, **start.files}, gating.notes, gating.arrays)
