"""What is known of a run once its models are open, before any image is scored."""

import math
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.labels import resolve_labels
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.images import Images
from olive_image_eval.evaluation.scorer import Setup
from olive_image_eval.evaluation.stored_run import StoredRun
from olive_image_eval.facts import DataFacts, ModelFacts, Output, RunFacts, TaskFacts
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.records import Labels, label_table
from olive_image_eval.runners.base import Model, Opened
from olive_image_eval.tasks import TASKS
from olive_image_eval.tasks.base import Reader, Task

MOST_SLICES = 1000


@dataclass(frozen=True)
class Plan:
    task: Task
    """With the run's facts, which scoring and timing complete."""
    readers: list[tuple[str, Reader]]
    labels: Labels
    columns: dict[str, NDArray[np.object_]]
    """Those to slice by. Like `labels`, they have a row for each entry of the source."""


def plan_run(
    models: dict[str, Model],
    setup: Setup,
    images: Images,
    own: Images | None,
    options: MeasureOptions,
    slice_by: list[str],
) -> Plan:
    """`own` is how the reference sees the images, where that differs."""
    task_facts = TaskFacts()
    kind = TASKS[task_facts.name]
    asked = [(options.output_name, "--output-name")] * len(models)
    if len(models) > 1:
        asked[0] = options.reference_output_name or options.output_name, "--reference-output-name"
    outputs = [
        opened.outputs[0]
        if isinstance(model, StoredRun)
        else kind.choose_output(opened.outputs, name, model.identity.path, option)
        for model, opened, (name, option) in zip(models.values(), setup.models, asked, strict=True)
    ]
    sizes = [math.prod(output.shape or ()) for output in outputs]
    if len(set(sizes)) > 1:
        counts = ", ".join(f"{name} has {size:,}" for name, size in zip(models, sizes, strict=True))
        raise EvalError(f"The models have different classes ({counts}). Check the files, or --output-name.")
    names = images.preprocessing.class_names or next(filter(None, (each.class_names for each in setup.models)), None)
    space = resolve_labels(images.source, options, num_outputs=sizes[0], model_class_names=names)
    of_models = [
        f"{name}: {each}" for name, opened in zip(models, setup.models, strict=True) for each in opened.warnings
    ]
    run = RunFacts(
        id=uuid.uuid4().hex,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        models=list(map(_model_facts, models, models.values(), setup.models, outputs)),
        data=_data_facts(images, options),
        labels=space.facts,
        task=task_facts,
        preprocess=images.preprocessing.facts,
        environment=setup.environment,
        options=options.model_dump(mode="json", exclude_defaults=True, exclude=set(Limits.model_fields)),
        limits={},
        early_stop=options.early_stop,
        warnings=[*images.source.warnings, *images.preprocessing.warnings, *space.warnings, *of_models],
    )
    if own:
        run.models[0].preprocess = own.preprocessing.facts
        run.data.seeded_pixels |= own.preprocessing.is_random
    task = kind(run)
    labels = label_table([space.labels_of(entry) for entry in images.source.entries])
    columns = {name: _column(images, name) for name in slice_by}
    return Plan(task, [(output.name, task.reader(output)) for output in outputs], labels, columns)


def _column(images: Images, name: str) -> NDArray[np.object_]:
    values = np.array(images.source.column(name), object)
    if (count := len(set(values[images.selection]))) > MOST_SLICES:
        raise EvalError(
            f"--slice-by {name} has {count:,} values, and at most {MOST_SLICES:,} can be judged. Group them."
        )
    return values


def _model_facts(name: str, model: Model, opened: Opened, output: Output) -> ModelFacts:
    identity = model.identity
    return ModelFacts(
        name=name,
        path=identity.path,
        sha256=identity.sha256,
        size_bytes=identity.size_bytes,
        quantized=identity.quantized,
        batch_size=opened.batch_size,
        placement=opened.placement,
        timing=opened.timing,
        output=output,
    )


def _data_facts(images: Images, options: MeasureOptions) -> DataFacts:
    return DataFacts(
        source=images.source.description,
        split=images.source.split,
        available=len(images.source.entries),
        selected=len(images.selection),
        selection_sha256=images.selection_sha256(),
        sha256="",
        seed=options.seed,
        seeded_pixels=images.preprocessing.is_random,
        num_parts=options.num_parts,
        part_index=options.part_index,
        skip_invalid=options.skip_invalid,
    )
