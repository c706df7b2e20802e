"""Gets our errors out of Olive, which swallows most exceptions and then ends as if the run had succeeded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from olive_image_eval.api.console import announce_error
from olive_image_eval.api.output import holds_report, read_report, withdraw_verdict
from olive_image_eval.errors import EvalError
from olive_image_eval.plugin.olive_internals import OliveRun, is_launched
from olive_image_eval.workflow.file import EVALUATOR, asks_for_gate

NOT_LAUNCHED = (
    f"A workflow with {EVALUATOR} cannot be run through Olive's own Python functions, which hide crashed passes and "
    "reuse outdated models. Call olive_image_eval.plugin.run_workflow(workflow) instead, or use `olive run`."
)
_NOT_GATED = f"The last workflow to write to this folder had no {EVALUATOR}, so nothing was judged."


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Inside a workflow, turn an `EvalError` into a `SystemExit`, which Olive lets through. Elsewhere, do nothing."""
    try:
        yield
    except EvalError as error:
        run = OliveRun.current()
        if run is None:
            raise
        if not is_launched():
            raise SystemExit(announce_error(error)) from None
        # On a PythonEnvironment system this is another process, and the launcher learns of the error from the report.
        with suppress(EvalError):
            withdraw_verdict(run.report_folder, error)
        raise SystemExit(str(error)) from error


def guard_unlaunched_run(run: OliveRun) -> None:
    """Refuse a run that has our evaluator but was not started by the launcher. Let any other workflow go on.

    Either way, an earlier verdict in the output folder is withdrawn, since it does not describe this run's model.
    """
    is_refused = asks_for_gate(run.config)
    with suppress(EvalError, ValueError):  # A report that cannot be read or replaced must not stop a stock workflow.
        if holds_report(run.report_folder) and read_report(run.report_folder).verdict != "error":
            withdraw_verdict(run.report_folder, NOT_LAUNCHED if is_refused else _NOT_GATED)
    if is_refused:
        raise EvalError(NOT_LAUNCHED)
