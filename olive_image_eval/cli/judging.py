"""The commands that end in a report. Each imports its work when called, which keeps `--help` quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from olive_image_eval.cli.flags import with_flags
from olive_image_eval.options.run import CompareOptions, ReportOptions

Data = Annotated[
    str,
    typer.Option(metavar="SRC", help="Class folders, an archive, a list, a Hub dataset, Parquet, .npz, .rec and more."),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder for the records and the reports.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print report.json instead of the summary.")]


@with_flags(CompareOptions)
def compare(
    reference: Annotated[Path, typer.Argument(help="An ONNX model, outputs from a device, or an earlier run.")],
    candidates: Annotated[list[Path], typer.Argument(help="The models to judge, in the same forms.")],
    *,
    data: Data,
    out: Out = None,
    as_json: AsJson = False,
    options: dict[str, Any],
) -> int:
    """Judge models that already exist against a reference."""
    from olive_image_eval.api import compare as api
    from olive_image_eval.api.console import announce

    report = api.compare(reference, candidates, data=data, out=out, **options)
    announce(report, out, as_json=as_json)
    return report.exit_code


@with_flags(CompareOptions)
def evaluate(
    model: Annotated[Path, typer.Argument(help="An ONNX model, or outputs from a device.")],
    *,
    data: Data,
    out: Out = None,
    as_json: AsJson = False,
    options: dict[str, Any],
) -> int:
    """Score one model. Without labels it only predicts."""
    from olive_image_eval.api import compare as api
    from olive_image_eval.api.console import announce

    report = api.evaluate(model, data=data, out=out, **options)
    announce(report, out, as_json=as_json)
    return report.exit_code


@with_flags(ReportOptions)
def report(
    folders: Annotated[list[Path], typer.Argument(help="An output folder, or those of all parts of one run.")],
    *,
    out: Out = None,
    as_json: AsJson = False,
    options: dict[str, Any],
) -> int:
    """Judge stored records again, with other limits and without inference."""
    from olive_image_eval.api.console import announce
    from olive_image_eval.api.rejudge import rejudge

    judged = rejudge(folders, out=out, **options)
    announce(judged, out or folders[0], as_json=as_json)
    return judged.exit_code
