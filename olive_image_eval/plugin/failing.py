"""Failing closed inside Olive, which swallows most exceptions, exits 0, and leaves the last run's files in place."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from olive_image_eval.api.console import announce_error
from olive_image_eval.api.output import REPORT_FILE, holds_report, withdraw_verdict
from olive_image_eval.errors import EvalError
from olive_image_eval.plugin.metrics import CANNOT_WIN
from olive_image_eval.plugin.olive_internals import OliveRun, is_gated
from olive_image_eval.runners.onnx.model_file import inspect_model

NOT_JUDGED = "Olive ended without a model being judged: a pass failed, and Olive's log says why."
_NO_POINT_KEPT = "No point of the search kept the limits, so the model that Olive wrote was removed."
_UNGATED = "The last workflow to write to this folder had no ImageClassificationEvaluator, so nothing was judged."


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Only SystemExit gets through Olive. Outside a workflow, errors are raised as they are."""
    try:
        yield
    except EvalError as error:
        run = OliveRun.current()
        if run is None:
            raise
        message = " ".join([str(error), *stale_model_warning(run)])
        if is_gated(run.config):
            with suppress(EvalError):  # The folder itself may be what is wrong.
                withdraw_verdict(run.report_folder, message)
        raise SystemExit(announce_error(message)) from None


def stale_model_warning(run: OliveRun) -> list[str]:
    if not run.has_passes or not run.published_model.exists() or run.published_model == run.input_model_file:
        return []
    return [f"{run.published_model} is stale: it is from an earlier run, and this run published no model."]


def leave_nothing_stale() -> None:
    """At exit, since Olive does not call the evaluator after a crashed pass, or when it has a cached result."""
    run = OliveRun.current()
    if run is None:
        return
    if is_gated(run.config):
        if _published_a_loser(run):
            _unpublish(run)
        run.forget_evaluations()
    if holds_report(run.report_folder) and (run.report_folder / REPORT_FILE).stat().st_mtime_ns < run.started_ns:
        reasons = [NOT_JUDGED, *stale_model_warning(run)] if is_gated(run.config) else [_UNGATED]
        with suppress(EvalError):
            withdraw_verdict(run.report_folder, " ".join(reasons))


def _published_a_loser(run: OliveRun) -> bool:
    """Where every point is out, plain `olive run` publishes one of the models that were ranked last."""
    points = run.metrics_of_points() if run.is_search and run.has_published else []
    return bool(points) and all(CANNOT_WIN in each for each in points)


def _unpublish(run: OliveRun) -> None:
    with suppress(EvalError):
        for path in (*inspect_model(run.published_model).files, run.published_config):
            path.unlink()
        withdraw_verdict(run.report_folder, _NO_POINT_KEPT)
        announce_error(_NO_POINT_KEPT)
