"""`--mlflow`: logs the figures, the limits and the reports of an output folder to MLflow's tracking URI."""

import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

from olive_image_eval import __version__
from olive_image_eval.api.command_line import pasteable
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.result import ModelResult, Report
from olive_image_eval.installs import needing
from olive_image_eval.options.limits import DEFAULT_MAX_DROP
from olive_image_eval.store.folder import VERDICT_FILES
from olive_image_eval.text import printable, shorten

_LONGEST_VALUE = 500
"""The length of a parameter that every version of MLflow's server accepts."""
_LOGIN_IN_URI = re.compile(r"(?<=://)[^/\s]+@")


def require_mlflow() -> None:
    """Raise an error if a run could not be logged, so that this shows before any inference. It contacts no server."""
    with needing("--mlflow"):
        import mlflow
    try:
        mlflow.MlflowClient()
    except Exception as error:  # Each kind of store has errors of its own.
        raise EvalError(f"--mlflow cannot use the tracking URI. Check MLFLOW_TRACKING_URI. {_reason(error)}") from None


def log_to_mlflow(folder: Path, report: Report) -> None:
    """Log a report that has been written to the folder, as one new run. A failure is printed and changes nothing."""
    import mlflow

    name = ", ".join(model.name for model in report.gated()) or None
    tags = {"verdict": report.verdict or "none", "summary": report.summary, "olive_image_eval.version": __version__}
    try:
        # MLflow prints the run's address, which would break the output of --json.
        with (
            redirect_stdout(sys.stderr),
            mlflow.start_run(run_name=name and shorten(name, 200), tags=tags, nested=mlflow.active_run() is not None),
        ):
            parameters = {key: shorten(str(value), _LONGEST_VALUE) for key, value in _parameters(report)}
            mlflow.log_params(parameters, synchronous=True)
            mlflow.log_metrics(dict(_figures(report)), synchronous=True)
            # The records and the page for labelling stay here, because they hold pictures that the report does not.
            for file in VERDICT_FILES:
                mlflow.log_artifact(str(folder / file))
    except Exception as error:  # Whatever a server or a store does, the verdict stands.
        again = pasteable(["report", str(folder)], {**report.limits, "mlflow": True})
        cure = f" To log it later, run: {again}" if report.run else ""
        message = f"Warning: the report is in {folder}, but MLflow did not take it. {_reason(error)}{cure}"
        print(printable(message), file=sys.stderr, flush=True)


def _reason(error: Exception) -> str:
    return shorten(_LOGIN_IN_URI.sub("", " ".join(str(error).split())), 600).rstrip(".") + "."


def _roles(report: Report) -> dict[str, ModelResult]:
    """Return the models under keys that are the same in every run, so that MLflow can chart one key over many runs."""
    first = "reference" if report.candidates else "model"
    keys = [first, "candidate", *(f"candidate_{number}" for number in range(2, len(report.candidates) + 1))]
    return dict(zip(keys, report.models(), strict=False))


def _figures(report: Report) -> Iterator[tuple[str, float]]:
    yield "exit_code", report.exit_code
    yield "images", report.samples.evaluated
    for role, model in _roles(report).items():
        for name, metric in model.metrics.items():
            values = {name: metric.value, f"{name}_low": metric.low, f"{name}_high": metric.high}
            yield from ((f"{role}/{key}", value) for key, value in values.items() if value is not None)


def _parameters(report: Report) -> Iterator[tuple[str, object]]:
    if not (run := report.run):
        return
    limits_drop = any(check.name == "max_drop" for model in report.gated() for check in model.checks)
    default = {"max_drop": f"{DEFAULT_MAX_DROP:.0%}"} if limits_drop else {}
    yield from ((f"limits/{name}", value) for name, value in {**default, **report.limits}.items())
    yield from {"task": run.task.name, "data": run.data.source, "data_sha256": run.data.sha256}.items()
    yield "preprocess", run.preprocess.ops
    for role, model in zip(_roles(report), run.models, strict=False):
        facts = {"name": model.name, "sha256": model.sha256, "provider": model.placement.provider}
        yield from ((f"{role}/{key}", value) for key, value in facts.items())
