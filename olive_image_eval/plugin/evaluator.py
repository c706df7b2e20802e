"""The Olive evaluator that compares a workflow's model with its reference, and writes the report."""

from typing import Any

from olive.evaluator.olive_evaluator import OliveEvaluator
from olive.evaluator.registry import Registry

from olive_image_eval.api.console import announce_error
from olive_image_eval.plugin.error_handling import NOT_LAUNCHED, exit_on_error, guard_unlaunched_run
from olive_image_eval.plugin.judging import judge_and_report, measure_ungated, tuned_settings
from olive_image_eval.plugin.metadata import with_preprocessing_of_input
from olive_image_eval.plugin.metrics import measurements, olive_result
from olive_image_eval.plugin.olive_internals import OliveRun, as_written, is_launched
from olive_image_eval.plugin.search import VERDICT_HALF, rank_point, while_searching, with_goals
from olive_image_eval.plugin.validation import parse_options
from olive_image_eval.workflow.file import EVALUATOR

_ALL_POINTS_OUT = (
    "No point of Olive's search kept the limits. This report is for the last point, on the images that the search saw."
)


class ImageClassificationEvaluator(OliveEvaluator):  # type: ignore[misc]
    """Judges the model that a workflow made. Its arguments are `data`, `reference` and the options of `compare`.

    It only writes the verdict. The launcher reads that, and decides whether the model is published.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._given = options

    def evaluate(
        self, model: Any, metrics: list[Any], device: object = "cpu", execution_providers: object = None
    ) -> Any:
        """Return the model's metrics. Only the finished model gets a verdict: not the input, nor a search's points."""
        run = OliveRun.current()
        if run is None:
            raise SystemExit(announce_error(NOT_LAUNCHED))
        with exit_on_error():
            if not is_launched():
                guard_unlaunched_run(run)
            given = as_written({name: value for name, value in self._given.items() if name != VERDICT_HALF})
            options = parse_options(given, device, execution_providers, tuned_settings(run, model))
            options = with_preprocessing_of_input(run, options)
            half = self._given.get(VERDICT_HALF)
            if run.is_search:
                options = with_goals(options, run)
                options = options.model_copy(update={"half": half}) if half else while_searching(options)
            if not half and run.has_passes and run.is_input_model(model):
                return olive_result(measurements(measure_ungated(model, options)), metrics, is_input_model=True)
            if half or not run.is_search:
                report = judge_and_report(run, model, options, [_ALL_POINTS_OUT] if half == "search" else [])
                return olive_result(measurements(report), [] if report.exit_code else metrics)
        # Olive logs an error of a point and tries the next one, where an exit would end the search.
        return rank_point(run, model, options, metrics)


Registry.register(EVALUATOR)(ImageClassificationEvaluator)
