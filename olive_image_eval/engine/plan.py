"""Plans a run once its models are open, before any image is scored: the task, the labels and the decoders."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.engine.images import Images
from olive_image_eval.engine.scorer import Backend, Decoding
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import DataFacts, ModelFacts, Output, RunFacts, TaskFacts
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.darkness import check_darkness
from olive_image_eval.preprocess.geometry import Geometry
from olive_image_eval.records import Labels, Predictions, Targets
from olive_image_eval.runners.base import Model, Opened
from olive_image_eval.runners.ranges import require_one_range
from olive_image_eval.tasks import TASKS, task_type
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.choice import choose_task
from olive_image_eval.tasks.setup import Context, ModelSummary

MOST_SLICES = 1000


@dataclass(frozen=True)
class Plan:
    """All that is decided about a run before it is scored."""

    run: RunFacts
    """The facts so far. Scoring and timing return completed copies."""
    task: Task
    images: Images
    decodings: list[Decoding]
    """For each model, the outputs that are read and how they become records."""
    labels: Labels
    columns: dict[str, NDArray[np.object_]]
    """The columns of the data that `--slice-by` names. Like `labels`, they have a row for each entry of the source."""
    read_targets: Callable[[Sequence[int]], Targets | None]
    """Reads the truth for the images at some positions, for a task whose truth is more than classes."""


def with_constant_inputs(models: dict[str, Model], images: Images, options: MeasureOptions) -> dict[str, Model]:
    """Let the tasks fill those inputs of the models that are not the image, and that `--constant-inputs` left."""
    context, filled = _context(models, images, options), dict(models)
    for name, model in models.items():
        found = (task_type(task).setup.constant_inputs(context, model.input_shapes) for task in TASKS)
        if model.input_shapes and (constants := next(filter(None, found), None)):
            filled[name] = model.with_constants(constants)
    return filled


def plan_run(
    models: dict[str, Model],
    backend: Backend,
    images: Images,
    of_reference: Images,
    options: MeasureOptions,
    limits: Limits | None,
) -> Plan:
    """Plan a run of the models that are open on `backend`. `of_reference` are the images as the reference sees them."""
    context, opened = _context(models, images, options), backend.opened
    context = replace(
        context,
        models=[
            replace(model, outputs=each.outputs, class_names=each.class_names)
            for model, each in zip(context.models, opened, strict=True)
        ],
        class_names=context.class_names or of_reference.preprocessing.class_names,
    )
    name, findings = choose_task(context)
    setup = task_type(name).setup(context)
    outputs = [list(model.outputs) if model.earlier_run else setup.choose_outputs(model) for model in context.models]
    main_outputs = [of_model[0] for of_model in outputs]
    space = setup.label_space(main_outputs)
    findings += [*setup.findings(main_outputs, space), *images.findings()]
    findings += [*check_darkness(images.source, images.selection, images.preprocessing), *space.findings]
    findings += [finding.about(model) for model, each in zip(models, opened, strict=True) for finding in each.findings]
    columns = {column: np.array(images.source.column(column), object) for column in (limits.slice_by if limits else ())}
    run = RunFacts(
        id=uuid.uuid4().hex,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        models=list(map(_model_facts, models, models.values(), opened, outputs)),
        data=DataFacts(
            source=images.source.description,
            split=images.source.split,
            available=len(images.source.entries),
            selected=len(images.selection),
            selection_sha256=images.selection_sha256(),
            sha256="",
            seed=options.seed,
            seeded_pixels=images.preprocessing.is_random or of_reference.preprocessing.is_random,
            num_parts=options.num_parts,
            part_index=options.part_index,
            skip_invalid=options.skip_invalid,
            slice_values={column: _slices(column, values[images.selection]) for column, values in columns.items()},
        ),
        labels=space.facts,
        task=TaskFacts(name=name, settings=setup.settings()),
        preprocess=images.preprocessing.facts,
        environment=backend.environment,
        options=options.model_dump(mode="json", exclude_defaults=True, exclude=set(Limits.model_fields)),
        limits=limits.as_written() if limits else {},
        early_stop=options.early_stop,
        findings=findings,
    )
    if of_reference is not images:
        run = run.with_model(0, preprocess=of_reference.preprocessing.facts)
    for place, model in enumerate(models.values()):
        run = model.verify(run, place, is_gated=limits is not None)
    require_one_range(
        {facts.name: each for facts, each in zip(run.models, opened, strict=True) if not facts.preprocess}
    )
    decodings = [
        Decoding(
            [each.name for each in read],
            partial(_as_stored, read[0].name) if model.earlier_run else setup.decoder(read, run),
        )
        for model, read in zip(context.models, outputs, strict=True)
    ]
    return Plan(
        run, task_type(name)(run), images, decodings, setup.labels(space), columns, partial(setup.targets, space)
    )


def _context(models: dict[str, Model], images: Images, options: MeasureOptions) -> Context:
    summaries = [
        ModelSummary(
            name,
            model.identity.path,
            asked=options.output_name,
            constants=model.constants,
            earlier_run=model.earlier_run,
        )
        for name, model in models.items()
    ]
    if len(summaries) > 1:
        asked = options.reference_output_name or options.output_name
        summaries[0] = replace(summaries[0], asked=asked, option="--reference-output-name")
    preprocessing = images.preprocessing
    return Context(options, images.source, summaries, preprocessing.configured_by, preprocessing.class_names)


def _as_stored(name: str, outputs: Mapping[str, NDArray[Any]], geometry: Sequence[Geometry]) -> Predictions:
    """Decode nothing: a model of a stored run gives its records in the place of its first output."""
    return outputs[name]


def _slices(column: str, values: NDArray[np.object_]) -> list[str]:
    if len(slices := sorted(set(values))) > MOST_SLICES:
        raise EvalError(
            f"--slice-by {column} has {len(slices):,} values, and at most {MOST_SLICES:,} can be judged. Group them."
        )
    return slices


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
