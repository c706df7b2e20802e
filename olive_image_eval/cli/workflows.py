"""The commands that write and run Olive workflows."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from olive_image_eval.cli.flags import with_flags
from olive_image_eval.errors import EvalError
from olive_image_eval.installs import needing
from olive_image_eval.options.init import InitOptions
from olive_image_eval.workflow.targets import TARGETS

_MODELS = "A Hub id, a model folder, a float .onnx file, a state dict, or `demo`."


@with_flags(InitOptions)
def init(
    model: Annotated[str | None, typer.Argument(help=_MODELS)] = None,
    *,
    recipe: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Instead of a model: an Olive workflow to gate.")
    ] = None,
    data: Annotated[str | None, typer.Option(metavar="SRC", help="The labelled images to judge on.")] = None,
    target: Annotated[str | None, typer.Option(help=f"{', '.join(TARGETS)}. Default: cpu.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the workflow.")] = Path(),
    options: dict[str, Any],
) -> int:
    """Write a workflow that quantizes a model and gates on the result, or add the gate to an existing one."""
    from olive_image_eval.report.terminal import printable
    from olive_image_eval.workflow.draft import WORKFLOW_FILE, write_files
    from olive_image_eval.workflow.recipe import convert_recipe
    from olive_image_eval.workflow.template import draft_workflow

    if recipe is not None:
        if model or target:
            raise EvalError(f"--from keeps the model and the target of {recipe}. Leave out {model or '--target'}.")
        draft = convert_recipe(recipe, data, out, options)
    elif model is None:
        raise EvalError(f"Give a model, or --from and an Olive workflow. {_MODELS}")
    else:
        draft = draft_workflow(model, data, target or "cpu", out, options)
    files: dict[str, str | bytes] = {**draft.files, **draft.arrays}
    write_files(files, out)
    # Plain `olive run` would publish a search's winner without a verdict.
    command = "olive run" if recipe is None else "olive-image-eval run"
    print(f"Wrote {', '.join(files)} in {printable(str(out.absolute()))}")
    for note in draft.notes:
        print(f"- {printable(note)}")
    print(f"Next, from that folder: {command} --config {WORKFLOW_FILE}")
    return 0


def run(config: Annotated[Path, typer.Option(metavar="FILE", help="The workflow.")] = Path("workflow.json")) -> int:
    """`olive run` for CI: exits 0 only if this run judged the model that it wrote, and passed it."""
    from olive_image_eval.api.output import holds_report, withdraw_verdict
    from olive_image_eval.workflow.file import likely_report_folders, read_workflow

    try:
        workflow = read_workflow(config)
        # Only now, so that a mistyped name does not wait for Olive to load.
        with needing("`run`"):
            from olive_image_eval.plugin.launcher import run_workflow
    except EvalError as error:
        for folder in filter(holds_report, likely_report_folders(config)):
            with suppress(EvalError):
                withdraw_verdict(folder, str(error))
        raise
    return run_workflow(workflow, config)
