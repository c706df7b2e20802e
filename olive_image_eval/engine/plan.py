"""Plans a run once its models are open, before any image is scored: the task, the labels and the decoders."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.labels import LabelSpace
from olive_image_eval.engine.images import Images
from olive_image_eval.engine.scorer import Decoding
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import DataFacts, Environment, ModelFacts, Output, RunFacts, TaskFacts
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.darkness import check_darkness
from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.records import Labels, Predictions
from olive_image_eval.runners.base import Model, Opened
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.tasks import TASKS, task_type
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.choice import choose_task
from olive_image_eval.tasks.setup import Context, ModelSummary, Setup

MOST_SLICES = 1000


@dataclass(frozen=True)
class Plan:
    """All that is decided about a run before it is scored."""

    task: Task
    """It holds the run's facts, which scoring and timing complete."""
    setup: Setup
    space: LabelSpace
    decodings: list[Decoding]
    """For each model, the outputs that are read and how they become records."""
    labels: Labels
    columns: dict[str, NDArray[np.object_]]
    """The columns of the data that `--slice-by` names. Like `labels`, they have a row for each entry of the source."""


def with_constant_inputs(models: dict[str, Model], images: Images, options: MeasureOptions) -> dict[str, Model]:
    """Let the tasks fill those inputs of the models that are not the image, and that `--constant-inputs` left."""
    context, filled = _context(models, images, options), dict(models)
    for name, model in models.items():
        if isinstance(model, OnnxModel):
            shapes = {each.name: each.shape for each in model.file.inputs}
            found = (task_type(task).setup.constant_inputs(context, shapes) for task in TASKS)
            if constants := next(filter(None, found), None):
                filled[name] = replace(model, constants=constants)
    return filled


def plan_run(
    models: dict[str, Model],
    opened: Sequence[Opened],
    environment: Environment,
    images: Images,
    reference_images: Images | None,
    options: MeasureOptions,
    limits: Limits | None,
) -> Plan:
    """Plan a run. `reference_images` are the images as the reference sees them, where it has its own preprocessing."""
    context = _context(models, images, options)
    context = replace(
        context,
        models=[
            replace(model, outputs=each.outputs, class_names=each.class_names)
            for model, each in zip(context.models, opened, strict=True)
        ],
        class_names=context.class_names or (reference_images or images).preprocessing.class_names,
    )
    name, findings = choose_task(context)
    setup = task_type(name).setup(context)
    outputs = [list(model.outputs) if model.earlier_run else setup.choose_outputs(model) for model in context.models]
    main_outputs = [of_model[0] for of_model in outputs]
    space = setup.label_space(main_outputs)
    findings += [*setup.findings(main_outputs, space), *images.source.findings, *images.preprocessing.findings]
    findings += [*check_darkness(images.source, images.selection, images.preprocessing), *space.findings]
    findings += [finding.about(model) for model, each in zip(models, opened, strict=True) for finding in each.findings]
    run = RunFacts(
        id=uuid.uuid4().hex,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        models=list(map(_model_facts, models, models.values(), opened, outputs)),
        data=_data_facts(images, options),
        labels=space.facts,
        task=TaskFacts(name=name, settings=setup.settings()),
        preprocess=images.preprocessing.facts,
        environment=environment,
        options=options.model_dump(mode="json", exclude_defaults=True, exclude=set(Limits.model_fields)),
        limits=limits.as_written() if limits else {},
        early_stop=options.early_stop,
        findings=findings,
    )
    if reference_images:
        run.models[0].preprocess = reference_images.preprocessing.facts
        run.data.seeded_pixels |= reference_images.preprocessing.is_random
    decodings = [
        Decoding(
            [each.name for each in read],
            partial(_as_stored, read[0].name) if model.earlier_run else setup.decoder(read, run),
        )
        for model, read in zip(context.models, outputs, strict=True)
    ]
    columns = {column: _column(images, column) for column in (limits.slice_by if limits else ())}
    return Plan(task_type(name)(run), setup, space, decodings, setup.labels(space), columns)


def _context(models: dict[str, Model], images: Images, options: MeasureOptions) -> Context:
    summaries = [
        ModelSummary(
            name,
            model.identity.path,
            asked=options.output_name,
            constants=model.file.constants if isinstance(model, OnnxModel) else {},
            earlier_run=model.then if isinstance(model, StoredRun) else None,
        )
        for name, model in models.items()
    ]
    if len(summaries) > 1:
        asked = options.reference_output_name or options.output_name
        summaries[0] = replace(summaries[0], asked=asked, option="--reference-output-name")
    preprocessing = images.preprocessing
    return Context(options, images.source, summaries, preprocessing.configured_by, preprocessing.class_names)


def _as_stored(name: str, outputs: Mapping[str, NDArray[Any]], geometry: Sequence[Geometry]) -> Predictions:
    """The decoder for a model of a stored run, which gives its records in the place of its first output."""
    return outputs[name]


def _column(images: Images, name: str) -> NDArray[np.object_]:
    values = np.array(images.source.column(name), object)
    if (count := len(set(values[images.selection]))) > MOST_SLICES:
        raise EvalError(
            f"--slice-by {name} has {count:,} values, and at most {MOST_SLICES:,} can be judged. Group them."
        )
    return values


def _model_facts(name: str, model: Model, opened: Opened, outputs: list[Output]) -> ModelFacts:
    identity = model.identity
    return ModelFacts(
        name=name,
        path=identity.path,
        sha256=identity.sha256,
        size_bytes=identity.size_bytes,
        quantized=identity.quantized,
        quantized_share=identity.quantized_share,
        batch_size=opened.batch_size,
        placement=opened.placement,
        timing=opened.timing,
        output=outputs[0],
        further_outputs=outputs[1:],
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
