"""`export` writes a device kit: preprocessed inputs, and a script that runs a model on them."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.preprocessing import with_preprocessing_of_files
from olive_image_eval.data.selection import partition
from olive_image_eval.engine.images import choose_images
from olive_image_eval.errors import EvalError
from olive_image_eval.kit.write import KIT_FILES, write_kit
from olive_image_eval.options.kit import ExportOptions
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.precomputed.manifest import INPUTS, MANIFEST, Manifest, is_kit, read_manifest
from olive_image_eval.runners.precomputed.raw_outputs import is_raw_folder


def export(model: str | os.PathLike[str], *, data: object, out: str | os.PathLike[str], **options: Any) -> Manifest:
    """Write the ONNX model's preprocessed inputs to the folder `out`, with a script that runs it on another machine.

    `options` are the command's flags in snake_case. An earlier kit in `out` is replaced only once this one is whole.
    """
    parsed, folder = ExportOptions.parse(options), Path(out).expanduser()
    chosen = parsed.model_dump(mode="json", exclude_defaults=True, exclude={"constant_inputs"})
    constants = read_npz(parsed.constant_inputs) if parsed.constant_inputs else {}
    opened = OnnxModel(inspect_model(Path(model)).with_constants(constants))
    if not is_kit(folder) and (taken := [name for name in KIT_FILES if (folder / name).exists()]):
        raise EvalError(f"{folder / taken[0]} is not from a kit and would be overwritten. Use another folder.")
    fed = MeasureOptions.parse(chosen | {"constant_inputs": parsed.constant_inputs})
    fed = with_preprocessing_of_files([opened.file], data, fed)
    chosen["preprocess"], images = fed.preprocess, choose_images(data, fed)
    images = replace(images, selection=partition(images.selection, parsed.num_parts, parsed.part_index))
    if not images.selection:
        raise EvalError(
            f"Part {parsed.part_index} holds no image, because there are more parts than images. Lower --num-parts."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as scratch,
            progress_bar("Exporting") as progress,
        ):
            manifest = write_kit(Path(scratch), opened, images, chosen, progress)
            _require_no_stale_outputs(folder, manifest)
            shutil.rmtree(folder / INPUTS, ignore_errors=True)
            for name in KIT_FILES:
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise EvalError(
            f"Cannot write {folder}: {error.strerror}. Choose another folder, or fewer images with --max-samples."
        ) from error
    return manifest


def _require_no_stale_outputs(folder: Path, manifest: Manifest) -> None:
    """Outputs in a kit's folder are taken to be of that kit, so they must not outlive its tensors."""
    if is_kit(folder) and read_manifest(folder / MANIFEST).images != manifest.images:
        for each in folder.iterdir():
            if each.suffix == ".npz" or (each.name != INPUTS and not each.name.startswith(".") and is_raw_folder(each)):
                raise EvalError(
                    f"{each} holds outputs of the earlier kit in {folder}, which would not match the new inputs. Move "
                    "it away, or use another folder."
                )
