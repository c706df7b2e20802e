"""Decides what a model that we publish says of itself, so that later commands need no `--preprocess` or `--labels`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from olive_image_eval.data.labels.files import read_class_names
from olive_image_eval.engine.images import Images
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.carried import to_carry
from olive_image_eval.preprocess.model_config.files import read_json
from olive_image_eval.runners.onnx.metadata import NAMES, PREPROCESS, REFERENCE_PREPROCESS
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.tasks import TASKS, task_type
from olive_image_eval.tasks.choice import TASK_KEY


def metadata_to_publish(images: Images, options: MeasureOptions, *sources: ModelFile) -> dict[str, str | None]:
    """Return the entries for `write_metadata`, for a model that is judged on these images with these options.

    `sources` are the ONNX models that have its classes: its reference, and the model itself if it exists already.
    """
    own, of_reference = to_carry(images.preprocessing), to_carry(images.for_reference(options).preprocessing)
    entries = {PREPROCESS: own, REFERENCE_PREPROCESS: None if of_reference == own else of_reference}
    configured_by = images.preprocessing.configured_by
    located = _task_and_decoder(options, (configured_by and read_json(configured_by, "config.json")) or {}, sources)
    entries |= located
    names = _class_names(images, options, sources, locates=bool(located)) if task_type(options.task).has_head else None
    return entries | ({NAMES: json.dumps(list(names))} if names else {})


def _task_and_decoder(
    options: MeasureOptions, config: Mapping[str, Any], sources: Sequence[ModelFile]
) -> dict[str, str]:
    """Return the entries that say how to read a detector or a segmenter, whose outputs seldom show that."""
    carried = [each.metadata for each in sources]
    task = options.task or next(filter(None, (each.get(TASK_KEY) for each in carried)), None)
    for name in [task] if task else TASKS:
        if entries := task_type(name).metadata_to_carry(options, config, carried):
            return {TASK_KEY: name, **entries}
    return {TASK_KEY: task} if task and task_type(task).setup.needs_geometry else {}


def _class_names(
    images: Images, options: MeasureOptions, sources: Sequence[ModelFile], *, locates: bool
) -> Sequence[str] | None:
    """Return the names that are known. The order of the data's classes is only an assumption, and is not published."""
    if options.labels is not None:
        return read_class_names(options.labels)
    if carried := next(filter(None, (each.class_names for each in sources)), None):
        return carried
    # A configuration may be borrowed for its preprocessing alone, so its names count only where an output fits them.
    # The graph of a detector or segmenter does not show that, and there the run checks their number.
    names = images.preprocessing.class_names or []
    fitting = {len(names), {2: 1, 1000: 1001}.get(len(names))}
    return names if locates or any(size in fitting for each in sources for size in each.output_sizes) else None
