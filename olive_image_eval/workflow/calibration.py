"""Reads the calibration images of a workflow without Olive."""

from typing import Any

from olive_image_eval.data.open import open_source
from olive_image_eval.data.selection import partition, reserved, select
from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError
from olive_image_eval.options.components import DEFAULT_PREPROCESS, DatasetOptions, PreProcessOptions
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.workflow.file import (
    Workflow,
    flat,
)


def calibration_of(workflow: Workflow, config: Any) -> tuple[Images, int]:
    """Return the images that a data config, given whole or by name, feeds to a pass, and its batch size."""
    if not isinstance(config, dict):
        config = next((each for each in workflow.get("data_configs") or [] if each.get("name") == config), {})
    parts = ("load_dataset", "pre_process_data", "dataloader")
    load, pre_process, loader = (flat(config.get(f"{part}_config") or {}, "params") for part in parts)
    types = load.pop("type", None), pre_process.pop("type", None)
    if types != ("image_dataset", "image_pre_process") or "data" not in load or pre_process.get("max_samples"):
        raise EvalError(
            "repair cannot read the workflow's calibration images. It reads them only through image_dataset and "
            "image_pre_process, and max_samples may be set only on image_dataset. Give --calibration."
        )
    data, dataset, steps = load.pop("data"), DatasetOptions.parse(load), PreProcessOptions.parse(pre_process)
    source = open_source(data, dataset)
    positions = reserved(source, dataset) if dataset.reserved_only else select(source, dataset)
    images = Images(
        source,
        partition(positions, dataset.num_parts, dataset.part_index),
        resolve_preprocessing(steps.preprocess or DEFAULT_PREPROCESS, ignore_exif=steps.ignore_exif),
        steps.seed,
        None if steps.skip_invalid is None else str(steps.skip_invalid),
    )
    return images, loader.get("batch_size", 1)
