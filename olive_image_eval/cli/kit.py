"""The command that writes a device kit."""

from pathlib import Path
from typing import Annotated, Any

import typer

from olive_image_eval.cli.flags import with_flags
from olive_image_eval.cli.judging import Data
from olive_image_eval.options.kit import ExportOptions


@with_flags(ExportOptions)
def export(
    model: Annotated[Path, typer.Argument(help="The ONNX model whose inputs the kit holds.")],
    *,
    data: Data,
    out: Annotated[Path, typer.Option(metavar="KIT", help="The folder for the kit.")],
    options: dict[str, Any],
) -> int:
    """Write preprocessed inputs and a script, to run a model on another machine."""
    from olive_image_eval.api import export as api
    from olive_image_eval.text import printable

    manifest = api.export(model, data=data, out=out, **options)
    preprocess = manifest.feeding.preprocess
    assumed = " (assumed: set --preprocess if the model has another)" if preprocess.assumed else ""
    lines = [
        f"Wrote the inputs of {len(manifest.images):,} images to {out}.",
        f"Preprocessing{assumed}: {preprocess.ops}",
        "Copy the folder and the model to the device, and run there:",
        "  python run.py MODEL.onnx OUT.npz --provider NAME",
        "Then judge OUT.npz here, on the same --data:",
        "  olive-image-eval compare FLOAT.onnx OUT.npz --data SRC",
    ]
    print(*map(printable, lines), sep="\n")
    return 0
