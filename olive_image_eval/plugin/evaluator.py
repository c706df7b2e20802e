"""`ImageClassificationEvaluator`: the comparison and the gate, inside `olive run`."""

import traceback
from pathlib import Path
from typing import Any

from olive.data.config import DataConfig
from olive.evaluator.olive_evaluator import OliveEvaluator
from olive.evaluator.registry import Registry
from olive.model import ONNXModelHandler

from olive_image_eval.api.console import announce
from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.api.models import Given
from olive_image_eval.api.output import fresh_output, withdraw_verdict, write_run
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import choose_images
from olive_image_eval.judge.result import Report
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.dataset import ImageDataset
from olive_image_eval.plugin.failing import exit_on_error, stale_model_warning
from olive_image_eval.plugin.metrics import measurements, olive_result, require_supported
from olive_image_eval.plugin.olive_internals import OliveRun, as_written
from olive_image_eval.plugin.pytorch_source import TorchModel
from olive_image_eval.plugin.reference import float_ancestor
from olive_image_eval.records import Records
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.providers import reference_target
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.workflow.file import EVALUATOR

SEARCH_HAS_NO_VERDICT = "A search only ranks models. `olive-image-eval run` also judges the winner."


def parse_options(given: dict[str, Any], device: object, provider: object) -> EvaluatorOptions:
    """The workflow's target decides where the candidate runs, unless the evaluator says so itself."""
    if isinstance(provider, list):
        provider = provider[0]
    target = {"provider": str(provider), "device": str(device)} if provider and "provider" not in given else {}
    if "data" not in given:
        raise EvalError(f'{EVALUATOR} needs "data": the images to judge on, as --data takes them.')
    return EvaluatorOptions.parse({**target, **given})


class ImageClassificationEvaluator(OliveEvaluator):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._given = options

    def evaluate(
        self, model: Any, metrics: list[Any], device: object = "cpu", execution_providers: object = None
    ) -> Any:
        with exit_on_error():
            run = OliveRun.current()
            if run is None:
                raise EvalError(f"{EVALUATOR} works inside `olive run`. In Python, call olive_image_eval.compare.")
            withdraw_verdict(run.report_folder, SEARCH_HAS_NO_VERDICT if run.is_search else None)
            options = parse_options(as_written(self._given), device, execution_providers)
            _require_gate_can_hold(run, options)
            require_supported(metrics, is_search=run.is_search)
            if run.is_search:
                options = options.model_copy(update={"half": "search"})
            if run.has_passes and run.is_input_model(model):
                return olive_result(_measure_input(model, options), metrics, is_input_model=True)
            if not run.is_search:
                return _gate(run, model, options, metrics)
            if not run.is_beyond_export(model):
                return olive_result(_measure_input(model, options), metrics, is_input_model=True)
        # Olive logs an error here and tries the next point, where an exit would end the search.
        return olive_result(measurements(gate(_measure_candidate(run, model, options, None), None)), metrics)


def _require_gate_can_hold(run: OliveRun, options: EvaluatorOptions) -> None:
    if not run.cleans_evaluations:
        raise EvalError(
            'Add "clean_evaluation_cache": true to the workflow. Without it Olive reuses an old result, whatever the '
            "data or the limits, and the gate is skipped."
        )
    published, source = run.published_model.resolve(), run.input_model_file
    # Olive copies a model with external weights under the input's own name before it renames it.
    endangered = source if source and source.parent == published.parent else None
    if options.reference and Path(options.reference).resolve() == published:
        endangered = published
    if endangered and run.has_passes:
        raise EvalError(f'Publishing could overwrite {endangered}. Set "output_dir" to another folder.')
    if options.num_parts > 1:
        raise EvalError("num_parts cannot be used in a workflow: a part has no verdict. Use `compare` for parts.")


def _gate(run: OliveRun, model: Any, options: EvaluatorOptions, metrics: list[Any]) -> Any:
    try:
        report = judge_and_report(run, model, options, run.report_folder)
        result = olive_result(measurements(report), metrics) if report.exit_code == 0 else None
    except EvalError:
        raise
    except Exception:  # A bug of ours. Olive would swallow it and exit 0.
        traceback.print_exc()
        raise SystemExit(1) from None
    announce(report, run.report_folder)
    if report.exit_code:
        raise SystemExit(report.exit_code)
    return result


def judge_and_report(run: OliveRun, model: Any, options: EvaluatorOptions, folder: Path) -> Report:
    with fresh_output(folder):
        records = _measure_candidate(run, model, options, options)
        report = gate(records, options)
        if report.exit_code:
            report.warnings += stale_model_warning(run)
        write_run(folder, report, records, csv=options.csv)
        return report


def _measure_candidate(run: OliveRun, model: Any, options: EvaluatorOptions, limits: Limits | None) -> Records:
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


def _measure_input(model: Any, options: EvaluatorOptions) -> dict[str, float]:
    """The input model runs where the reference would."""
    is_onnx = isinstance(model, ONNXModelHandler)
    given = (
        OnnxModel(inspect_model(model.model_path), reference_target(options), options.batch_size)
        if is_onnx
        else TorchModel(model, options.output_name)
    )
    alone = options.model_copy(update={"baseline_model": None, "ray": options.ray if is_onnx else None})
    return measurements(gate(measure({"model": given}, options.data, alone, None), None))


Registry.register(EVALUATOR)(ImageClassificationEvaluator)
