"""The commands that write and run Olive workflows."""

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
    from olive_image_eval.text import printable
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
    print(f"Wrote {', '.join(files)} in {printable(str(out.absolute()))}")
    for note in draft.notes:
        print(f"- {printable(note)}")
    print(f"Next, from that folder: olive run --config {WORKFLOW_FILE}")
    return 0


def run(config: Annotated[Path, typer.Option(metavar="FILE", help="The workflow.")] = Path("workflow.json")) -> int:
    """Run a workflow, and publish its model only if it passes. Plain `olive run` does the same."""
    from olive_image_eval.workflow.file import read_workflow, withdrawing_on_error

    with withdrawing_on_error(config):
        workflow = read_workflow(config)
        # Olive is imported only now, so that a mistyped file name does not wait for it to load.
        with needing("`run`"):
            from olive_image_eval.plugin.launcher import launch
    return launch(workflow, config).exit_code
