"""The commands for a model that failed. Each imports its work when called, which keeps `--help` quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from olive_image_eval.cli.flags import with_flags
from olive_image_eval.cli.judging import AsJson, Data, Out
from olive_image_eval.errors import EvalError
from olive_image_eval.options.diagnose import ExplainOptions, RepairOptions

_REFERENCE = typer.Argument(help="The float ONNX model.")
_CANDIDATE = typer.Argument(help="The QDQ, dynamic or weight-only model that was made from it.")


@with_flags(ExplainOptions)
def explain(
    reference: Annotated[Path, _REFERENCE],
    candidate: Annotated[Path, _CANDIDATE],
    *,
    data: Data,
    out: Out = None,
    as_json: AsJson = False,
    options: dict[str, Any],
) -> int:
    """Name the layers that lost the accuracy. It is no gate: without a limit, it exits 0 whatever the verdict."""
    from olive_image_eval.api import explain as api
    from olive_image_eval.api.console import announce

    report = api.explain(reference, candidate, data=data, out=out, **options)
    announce(report, out, as_json=as_json)
    return report.exit_code if report.verdict == "error" or ExplainOptions.parse(options).asked_for() else 0


@with_flags(RepairOptions)
def repair(
    reference: Annotated[Path | None, _REFERENCE] = None,
    candidate: Annotated[Path | None, _CANDIDATE] = None,
    *,
    data: Annotated[str | None, typer.Option(metavar="SRC", help="The images: half to search, half to judge.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A workflow that has run, in their place.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model, its settings and the reports.")],
    as_json: AsJson = False,
    options: dict[str, Any],
) -> int:
    """Find settings that pass the gate, with as few layers in float as possible."""
    from olive_image_eval.api import repair as api
    from olive_image_eval.api.console import announce
    from olive_image_eval.workflow.repair_inputs import repair_workflow

    if config and not reference:
        report = repair_workflow(config, out, options if data is None else {**options, "data": data})
    elif reference and candidate and data is not None and not config:
        report = api.repair(reference, candidate, data=data, out=out, **options)
    else:
        raise EvalError("Give either REFERENCE, CANDIDATE, --data and --calibration, or --config with a workflow.")
    announce(report, out, as_json=as_json)
    return report.exit_code
