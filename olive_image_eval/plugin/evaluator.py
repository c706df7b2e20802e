"""`ImageClassificationEvaluator`: the comparison and the gate, inside `olive run`."""

import traceback
from typing import Any

from olive.evaluator.olive_evaluator import OliveEvaluator
from olive.evaluator.registry import Registry

from olive_image_eval.api.console import announce, announce_error
from olive_image_eval.api.output import withdraw_verdict
from olive_image_eval.errors import EvalError
from olive_image_eval.options.run import EvaluatorOptions
from olive_image_eval.plugin.failing import exit_on_error
from olive_image_eval.plugin.judging import judge_and_report, measure_input, tuned_settings
from olive_image_eval.plugin.metrics import measurements, olive_result, ranked_last
from olive_image_eval.plugin.olive_internals import OliveRun, as_written
from olive_image_eval.plugin.refusals import parse_options, require_gate_can_hold
from olive_image_eval.plugin.search import is_candidate, rank_point, while_searching, with_goals
from olive_image_eval.workflow.file import EVALUATOR

SEARCH_HAS_NO_VERDICT = "A search only ranks models. `olive-image-eval run` also judges the winner."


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
                # An Olive that hides its run from us would swallow any other error, and exit 0.
                raise SystemExit(announce_error(f"{EVALUATOR} works inside `olive run`. In Python, call `compare`."))
            withdraw_verdict(run.report_folder, SEARCH_HAS_NO_VERDICT if run.is_search else None)
            given = as_written(self._given)
            require_gate_can_hold(run, given, metrics)
            options = parse_options(given, device, execution_providers, tuned_settings(run, model))
            if run.is_search:
                options = while_searching(with_goals(options, run))
            if run.has_passes and run.is_input_model(model):
                return olive_result(measurements(measure_input(model, options)), metrics, is_input_model=True)
            if run.is_search and not is_candidate(run, model):
                return ranked_last(measurements(measure_input(model, options)), metrics)
            if not run.is_search:
                return _gate(run, model, options, metrics)
        # Olive logs an error here and tries the next point, where an exit would end the search.
        return rank_point(run, model, options, metrics)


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


Registry.register(EVALUATOR)(ImageClassificationEvaluator)
