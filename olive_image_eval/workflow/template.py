"""`init`: a workflow that quantizes a model and gates on the result."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval.data.digits import DIGITS
from olive_image_eval.data.open import open_source
from olive_image_eval.errors import EvalError, suggest
from olive_image_eval.options.data import SourceOptions
from olive_image_eval.options.init import InitOptions
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import ImageOptions
from olive_image_eval.preprocess.presets import PRESETS
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.storage import replacing
from olive_image_eval.workflow.file import EVALUATOR, Workflow
from olive_image_eval.workflow.inputs import DEMO, InputModel, describe_input, seen_from
from olive_image_eval.workflow.targets import CALIBRATION, TARGETS, WorkflowTarget

WORKFLOW_FILE = "workflow.json"
USER_SCRIPT = "user_script.py"
_PATH_OPTIONS = ("data", "preprocess", "labels", "label_map", "real_labels", "path_imglist", "path_imgidx")
_LARGEST_RESERVED_SHARE = 0.2


def workflow_files(model: str, data: str | None, target: str, folder: Path, options: dict[str, Any]) -> dict[str, str]:
    """The content of each file, by name."""
    if target.lower() not in TARGETS:
        raise EvalError(f"--target {target} is none of {', '.join(TARGETS)}.{suggest(target, TARGETS)}")
    if model == DEMO and data is None:
        data, options = DIGITS, {"split": "test", "calibration_split": "train", "max_drop": "2%", **options}
    if data is None:
        raise EvalError("--data is needed: the labelled images to judge on. `init demo` needs none.")
    parsed = InitOptions.parse({"max_drop": "1%", **options})
    if parsed.ops_script:
        raise EvalError(f"In a workflow, register your ops in {USER_SCRIPT} and then edit `preprocess`.")
    resolve_preprocessing(parsed.preprocess)
    start = describe_input(model, parsed.preprocess, folder)
    parsed = parsed.model_copy(update={"preprocess": parsed.preprocess or start.own_preprocessing})
    return {
        WORKFLOW_FILE: _formatted(_workflow(start, data, TARGETS[target.lower()], folder, parsed)),
        USER_SCRIPT: "import olive_image_eval.plugin  # noqa: F401\n",
        **start.files,
    }


def write_files(files: dict[str, str], folder: Path) -> None:
    for name, content in files.items():
        if (folder / name).exists() and ((folder / name).is_dir() or (folder / name).read_bytes() != content.encode()):
            raise EvalError(f"{folder / name} exists and differs. Remove it, or choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EvalError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --out.") from error
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content.encode())


def _workflow(start: InputModel, data: str, target: WorkflowTarget, folder: Path, options: InitOptions) -> Workflow:
    judged = {"data": data, **options.model_dump(include=set(ImageOptions.model_fields), exclude_defaults=True)}
    if start.has_attention and target.transformer_passes:
        target = replace(target, passes=target.transformer_passes)
    available = _count_if_local(data, options)
    data_configs = []
    if target.needs_calibration:
        load = _calibration_source(data, available, options)
        if "reserve" in load:
            judged["reserve"] = load["reserve"]
        data_configs.append(_calibration(start, _relocated(load, folder), _relocated(judged, folder)))
    gate = {
        "type": EVALUATOR,
        "user_script": USER_SCRIPT,
        **_relocated(judged, folder),
        **target.evaluator_options,
        **Limits.as_written(options),
    }
    accelerator = {"device": target.device, "execution_providers": [target.provider]}
    return {
        "input_model": start.config,
        "systems": {"target": {"type": "LocalSystem", "accelerators": [accelerator]}},
        "data_configs": data_configs,
        "evaluators": {"gate": gate},
        "passes": {**({} if start.is_onnx else {"convert": {"type": "OnnxConversion"}}), **target.passes},
        "target": "target",
        "evaluator": "gate",
        "evaluate_input_model": False,
        "clean_evaluation_cache": True,
        "output_dir": "output",
    }


def _count_if_local(data: str, options: SourceOptions) -> int | None:
    """Finds mistakes in local data now. A Hub dataset is not fetched until the workflow runs."""
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", data) and not Path(data).parent.exists():
        return None
    return len(open_source(data, options).entries)


def _calibration_source(data: str, available: int | None, options: InitOptions) -> dict[str, Any]:
    same_source = {"data": data, **options.model_dump(include={*SourceOptions.model_fields}, exclude_defaults=True)}
    if options.calibration is None and options.calibration_split is None:
        most = max(1, int(available * _LARGEST_RESERVED_SHARE)) if available else options.calibration_samples
        reserve = options.reserve or min(options.calibration_samples, most)
        return {**same_source, "reserve": reserve, "reserved_only": True, "seed": options.seed}
    source = same_source if options.calibration in (None, data) else {"data": options.calibration}
    source = {**source, "split": options.calibration_split}
    _count_if_local(str(source["data"]), SourceOptions.parse({k: v for k, v in source.items() if k != "data"}))
    return {**{name: value for name, value in source.items() if value}, "max_samples": options.calibration_samples}


def _calibration(start: InputModel, load: dict[str, Any], judged: dict[str, Any]) -> dict[str, Any]:
    pre_process: dict[str, Any] = {
        "type": "image_pre_process",
        **{name: judged[name] for name in ("preprocess", "ignore_exif", "skip_invalid") if name in judged},
        "input_name": start.input_names[0] if len(start.input_names) == 1 else start.input_names,
        **({} if start.layout == "CHW" else {"layout": start.layout}),
        "ignore_labels": True,
    }
    batching = {"batch_size": start.fixed_batch, "round_batch": True} if (start.fixed_batch or 1) > 1 else {}
    return {
        "name": CALIBRATION,
        "user_script": USER_SCRIPT,
        "load_dataset_config": {"type": "image_dataset", **load},
        "pre_process_data_config": pre_process,
        "dataloader_config": {"type": "image_dataloader", **batching},
    }


def _relocated(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = {name: value for name, value in options.items() if name in _PATH_OPTIONS and isinstance(value, str)}
    if paths.get("preprocess") in PRESETS:
        del paths["preprocess"]
    return options | {name: seen_from(folder, path) for name, path in paths.items()}


def _formatted(value: object, indent: str = "") -> str:
    """JSON for people to edit: what fits on a line stays on one. Olive reads it in the locale's encoding, so ASCII."""
    flat, inner = json.dumps(value), indent + "  "
    if len(flat) + len(indent) <= 80 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _formatted(item, inner) for item in value) + f"\n{indent}]"
    lines = [f"{inner}{json.dumps(name)}: {_formatted(item, inner)}" for name, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}" + ("" if indent else "\n")
