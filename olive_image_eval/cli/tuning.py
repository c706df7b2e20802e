"""The command that looks for the best model that passes."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from olive_image_eval.cli.flags import with_flags
from olive_image_eval.cli.judging import AsJson
from olive_image_eval.options.tune import TuneOptions


@with_flags(TuneOptions)
def tune(
    model: Annotated[str, typer.Argument(help="The float model, in any form that `init` takes.")],
    *,
    data: Annotated[str | None, typer.Option(metavar="SRC", help="The images to judge on.")] = None,
    target: Annotated[str, typer.Option(help="cpu, cuda, qnn, or another of `doctor`.")] = "cpu",
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model, its workflow and the reports.")],
    as_json: AsJson = False,
    options: dict[str, Any],
) -> int:
    """Try the quantizations that suit the target, and publish the fastest or smallest that passes the gate."""
    started = time.monotonic()
    from olive_image_eval.api.console import announce
    from olive_image_eval.text import printable
    from olive_image_eval.tuning.command import tune_into

    def say(step: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - started), 60)
        print(f"[{minutes}:{seconds:02}] {printable(step)}", file=sys.stderr, flush=True)

    report = tune_into(out, model, data, target, options, say)
    announce(report, out, as_json=as_json)
    return report.exit_code
