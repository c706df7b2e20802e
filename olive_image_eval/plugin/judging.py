"""Measures and judges the models of a workflow."""

import os
import re
from dataclasses import replace
from typing import Any

from olive.data.config import DataConfig
from olive.model import ONNXModelHandler

from olive_image_eval import codes
from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.api.metadata import metadata_to_publish
from olive_image_eval.api.models import load_models
from olive_image_eval.api.output import fresh_output, write_run
from olive_image_eval.engine.images import choose_images
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.result import Report
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.dataset import ImageDataset
from olive_image_eval.plugin.metadata import add_metadata
from olive_image_eval.plugin.olive_internals import LAUNCHED_WORKFLOW, OliveRun
from olive_image_eval.plugin.pytorch_source import TorchModel
from olive_image_eval.plugin.reference import find_reference
from olive_image_eval.records import Records
from olive_image_eval.runners.kinds import Given
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.quantization import MIN_QUANTIZED_SHARE
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.workflow.file import values_named


def tuned_settings(run: OliveRun, model: Any) -> dict[str, Any]:
    """Return the last `inference_settings` in the model's lineage, since passes after a tuning pass drop them."""
    earlier = [config.config.get("inference_settings") for config in reversed(run.lineage(model))]
    return next(filter(None, [getattr(model, "inference_settings", None), *earlier]), {})


def judge_and_report(run: OliveRun, model: Any, options: EvaluatorOptions, warnings: list[str]) -> Report:
    """Judge the model against the limits, write the run's report folder, and return the report."""
    with fresh_output(run.report_folder):
        records = measure_candidate(run, model, options, to_publish=True)
        records = replace(records, facts=records.facts.replace(workflow=os.environ.get(LAUNCHED_WORKFLOW)))
        report = gate(records, options)
        report.findings += map(codes.SEARCH_NOTE, warnings)
        report.findings += map(codes.STALE_MODEL, run.stale_model_warning() if report.exit_code else [])
        write_run(run.report_folder, report, records, csv=options.csv)
        return report


def measure_candidate(run: OliveRun, model: Any, options: EvaluatorOptions, *, to_publish: bool = False) -> Records:
    """Run the model and its reference on the images. A workflow without passes needs no reference.

    A model that is `to_publish` gets its metadata first, so that the judged file is the published one.
    """
    if not isinstance(model, ONNXModelHandler):
        raise EvalError(f"Only an ONNX model can be judged, not a {type(model).__name__}. Add an OnnxConversion pass.")
    if problem := quantization_problem(run, model):
        raise EvalError(problem)
    candidate = inspect_model(model.model_path)
    if not run.has_passes and options.reference is None:
        return measure({"model": candidate}, options.data, options, options)
    images = choose_images(options.data, options)
    reference: Given = options.reference or find_reference(run, model, candidate, images, options)
    models: dict[str, Given] = {"reference": reference, "candidate": candidate}
    if to_publish:
        files = {name: each.onnx_file for name, each in load_models(models, options).items() if each.onnx_file}
        add_metadata(run, model, metadata_to_publish(images, options, *reversed(files.values())))
        # The reference may be the same file, on another provider.
        models |= {name: inspect_model(file.path) for name, file in files.items() if file.path == candidate.path}
    calibration = [dataset.images for dataset in map(image_dataset_of, run.calibration_configs(model)) if dataset]
    return measure(models, options.data, options, options, images=images, calibration=calibration)


def quantization_problem(run: OliveRun, model: Any) -> str | None:
    """Return the error for a model that is still nearly all float after a quantization pass, or None.

    Such a model answers like its reference, so it would pass any limit on accuracy.
    """
    quantizers = [each["pass_name"] for each in run.passes_that_made(model) if _is_quantization(each)]
    if not quantizers or not isinstance(model, ONNXModelHandler):
        return None
    share = inspect_model(model.model_path).quantized_share
    if share is None or share >= MIN_QUANTIZED_SHARE:
        return None
    return (
        f"The {quantizers[-1]} pass quantized only {share:.1%} of the weights, and at least {MIN_QUANTIZED_SHARE:.0%} "
        "must be. Either its settings leave out the layers that hold them (op_types_to_quantize, nodes_to_exclude, or "
        "a quantizer for MatMul only), or the model stores them where the pass does not look: in Constant nodes, as "
        "graph inputs, or in float16. `olive-image-eval init` writes a workflow that prepares such a model."
    )


def _is_quantization(pass_run: dict[str, Any]) -> bool:
    """A quantizer that is set to write 16-bit floats, as Quark can be, only converts."""
    name, settings = pass_run["pass_name"].lower(), pass_run["pass_config"]
    weight_types = [settings.get("precision"), *values_named("data_type", list(values_named("weight", settings)))]
    converts = any(re.fullmatch("(?i)b?float16|fp16|bf16", str(each)) for each in weight_types)
    return bool(re.search("quantiz(?!ationpreprocess)|weightcompression", name)) and not converts


def measure_ungated(model: Any, options: EvaluatorOptions) -> Report:
    """Measure one model as the reference would be measured, without limits and without writing a report."""
    is_onnx = isinstance(model, ONNXModelHandler)
    given = (
        OnnxModel.placed(inspect_model(model.model_path), options, is_reference=True) if is_onnx else TorchModel(model)
    )
    alone = options.replace(
        preprocess=options.reference_preprocess or options.preprocess,
        output_name=options.reference_output_name or options.output_name,
        **dict.fromkeys(("reference_preprocess", "reference_output_name", "baseline_model")),
        **dict.fromkeys(() if is_onnx else ("ray", "ray_resource")),
    )
    return gate(measure({"model": given}, options.data, alone, None), None)


def image_dataset_of(data_config: dict[str, Any]) -> ImageDataset | None:
    """Return the images of a data config, or None if it does not use `image_pre_process` and they are unknown."""
    config = DataConfig(**data_config)
    if config.pre_process_data_config.type != "image_pre_process":
        return None
    container = config.to_data_container()
    dataset: ImageDataset = container.pre_process(container.load_dataset())
    return dataset
