"""The commands that write and run Olive workflows."""

from pathlib import Path
from typing import Annotated, Any

import typer

from olive_image_eval.cli.flags import with_flags
from olive_image_eval.options.init import InitOptions


@with_flags(InitOptions)
def init(
    model: Annotated[str, typer.Argument(help="A Hub id, a model folder, a float .onnx file, or `demo`.")],
    *,
    data: Annotated[str | None, typer.Option(metavar="SRC", help="The labelled images to judge on.")] = None,
    target: Annotated[str, typer.Option(help="cpu, cuda, tensorrt, qnn, openvino or vitisai.")] = "cpu",
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the workflow.")] = Path(),
    options: dict[str, Any],
) -> int:
    """Write a workflow that quantizes a model and gates on the result."""
    from olive_image_eval.report.terminal import printable
    from olive_image_eval.workflow.template import WORKFLOW_FILE, workflow_files, write_files

    files = workflow_files(model, data, target, out, options)
    write_files(files, out)
    print(f"Wrote {', '.join(files)} in {printable(str(out.absolute()))}")
    if '"reserved_only"' in files[WORKFLOW_FILE]:
        print("No --calibration was given, so some images are reserved for it and not judged.")
    if '"preprocess"' not in files[WORKFLOW_FILE]:
        print("No --preprocess was given, so `imagenet` is assumed. Check that it is the model's own.")
    if {"calibration", "calibration_split"} & options.keys() and '"data_config"' not in files[WORKFLOW_FILE]:
        print("The quantization for this model and target needs no calibration images, so they are not used.")
    print(f"Next, from that folder: olive run --config {WORKFLOW_FILE}")
    return 0


def run(config: Annotated[Path, typer.Option(metavar="FILE", help="The workflow.")] = Path("workflow.json")) -> int:
    """`olive run` for CI: exits 0 only if this run judged the model that it wrote, and passed it."""
    from olive_image_eval.workflow.file import read_workflow

    workflow = read_workflow(config)
    # Only now, so that a mistyped name does not wait for Olive to load.
    from olive_image_eval.plugin.launcher import run_workflow

    return run_workflow(workflow, config)
