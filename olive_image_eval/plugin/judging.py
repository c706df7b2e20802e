"""Measuring and judging the models of a workflow."""

from pathlib import Path
from typing import Any

from olive.data.config import DataConfig
from olive.model import ONNXModelHandler

from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.api.models import Given
from olive_image_eval.api.output import fresh_output, write_run
from olive_image_eval.engine.images import choose_images
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.result import Report
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.dataset import ImageDataset
from olive_image_eval.plugin.failing import stale_model_warning
from olive_image_eval.plugin.olive_internals import OliveRun
from olive_image_eval.plugin.pytorch_source import TorchModel
from olive_image_eval.plugin.reference import float_ancestor
from olive_image_eval.records import Records
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel


def tuned_settings(run: OliveRun, model: Any) -> dict[str, Any]:
    """The latest `inference_settings` on the way to `model`, since the passes after a tuning pass drop them."""
    earlier = [config.config.get("inference_settings") for config in reversed(run.lineage(model))]
    return next(filter(None, [getattr(model, "inference_settings", None), *earlier]), {})


def judge_and_report(run: OliveRun, model: Any, options: EvaluatorOptions, folder: Path, *warnings: str) -> Report:
    with fresh_output(folder):
        records = measure_candidate(run, model, options, options)
        report = gate(records, options)
        report.warnings += [*warnings, *(stale_model_warning(run) if report.exit_code else [])]
        write_run(folder, report, records, csv=options.csv)
        return report


def measure_candidate(run: OliveRun, model: Any, options: EvaluatorOptions, limits: Limits | None) -> Records:
    if not isinstance(model, ONNXModelHandler):
        raise EvalError(f"Only an ONNX model can be judged, not a {type(model).__name__}. Add an OnnxConversion pass.")
    candidate = inspect_model(model.model_path)
    if not run.has_passes and options.reference is None:
        return measure({"model": candidate}, options.data, options, limits)
    reference: Given | None = options.reference
    images = None
    if reference is None:
        images = choose_images(options.data, options)
        reference = float_ancestor(run, model, candidate, images, options)
    calibration = [digest for config in run.calibration_configs(model) for digest in _image_hashes(config)]
    models: dict[str, Given] = {"reference": reference, "candidate": candidate}
    return measure(models, options.data, options, limits, images=images, calibration_hashes=calibration)


def measure_input(model: Any, options: EvaluatorOptions) -> Report:
    """The input model runs as the reference would."""
    is_onnx = isinstance(model, ONNXModelHandler)
    given = (
        OnnxModel(inspect_model(model.model_path), reference_target(options), options.batch_size)
        if is_onnx
        else TorchModel(model)
    )
    alone = {
        "preprocess": options.reference_preprocess or options.preprocess,
        "output_name": options.reference_output_name or options.output_name,
        "ray": options.ray if is_onnx else None,
        **dict.fromkeys(("reference_preprocess", "reference_output_name", "baseline_model")),
    }
    return gate(measure({"model": given}, options.data, options.model_copy(update=alone), None), None)


def our_dataset(data_config: dict[str, Any]) -> ImageDataset | None:
    """None if the data goes through another pre-process than ours, whose images we cannot know."""
    config = DataConfig(**data_config)
    if config.pre_process_data_config.type != "image_pre_process":
        return None
    container = config.to_data_container()
    dataset: ImageDataset = container.pre_process(container.load_dataset())
    return dataset


def _image_hashes(data_config: dict[str, Any]) -> list[bytes]:
    dataset = our_dataset(data_config)
    return dataset.image_hashes() if dataset else []
