"""What is known of a run once its models are open, before any image is scored."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.data.labels import LabelSpace, resolve_labels
from olive_image_eval.data.labels.imagenet import name_key
from olive_image_eval.data.source import Source
from olive_image_eval.engine.images import Images
from olive_image_eval.engine.prompts import Prompts, takes_texts
from olive_image_eval.engine.scorer import Setup
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.engine.task_choice import choose_task, doubt_classification
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import DataFacts, LabelFacts, ModelFacts, Output, RunFacts, TaskFacts
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.darkness import darkness_warnings
from olive_image_eval.records import NONE_APPLIES, Labels, label_table
from olive_image_eval.runners.base import Model, Opened
from olive_image_eval.tasks import TASKS
from olive_image_eval.tasks.base import Reader, Task
from olive_image_eval.tasks.zero_shot import LOGITS, ZeroShot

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
    asked = [(options.output_name, "--output-name")] * len(models)
    if len(models) > 1:
        asked[0] = options.reference_output_name or options.output_name, "--reference-output-name"
    offered = [
        [each for each in opened.outputs if name in (None, each.name)]
        for opened, (name, _) in zip(setup.models, asked, strict=True)
    ]
    task_name, notes = choose_task(list(models.values()), offered, images, options)
    prompts = Prompts(models.values(), images, options) if task_name == "zero-shot" else None
    outputs = [
        _choose_output(task_name, model, opened, prompts, *of_model)
        for model, opened, of_model in zip(models.values(), setup.models, asked, strict=True)
    ]
    if prompts and not prompts.are_the_users_inputs:
        space = prompts.space
    else:
        carried = {name: each.class_names for name, each in zip(models, setup.models, strict=True) if each.class_names}
        if task_name != "embedding":
            _require_same_classes(carried, options)
        known = [*(each.preprocessing.class_names for each in (images, own) if each), *carried.values()]
        names = next(filter(None, known), None)
        space = _label_space(task_name, dict(zip(models, outputs, strict=True)), names, images, options)
    if task_name == "classification" and not options.task:
        notes += doubt_classification(outputs[0], space.facts)
    read = zip(models.values(), outputs, strict=True)
    encoders = [model for model, output in read if output.name != LOGITS and not isinstance(model, StoredRun)]
    if prompts and any(map(takes_texts, encoders)):
        notes.append("Only the graph's image encoder is judged: its text encoder is not given the prompts.")
    dark = darkness_warnings(images.source, images.selection, images.preprocessing)
    of_models = [
        f"{name}: {each}" for name, opened in zip(models, setup.models, strict=True) for each in opened.warnings
    ]
    run = RunFacts(
        id=uuid.uuid4().hex,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        models=list(map(_model_facts, models, models.values(), setup.models, outputs)),
        data=_data_facts(images, options),
        labels=space.facts,
        task=TaskFacts(name=task_name, settings=prompts.settings() if prompts else {}),
        preprocess=images.preprocessing.facts,
        environment=setup.environment,
        options=options.model_dump(mode="json", exclude_defaults=True, exclude=set(Limits.model_fields)),
        limits={},
        early_stop=options.early_stop,
        warnings=[*notes, *images.source.warnings, *images.preprocessing.warnings, *dark, *space.warnings, *of_models],
    )
    if own:
        run.models[0].preprocess = own.preprocessing.facts
        run.data.seeded_pixels |= own.preprocessing.is_random
    task = ZeroShot(run, prompts.features()) if prompts and encoders else TASKS[task_name](run)
    empty = (NONE_APPLIES,) if task_name == "multilabel" and images.source.lists_all_labels else ()
    labels = label_table([space.labels_of(entry) or empty for entry in images.source.entries])
    columns = {name: _column(images, name) for name in slice_by}
    return Plan(task, [(output.name, task.reader(output)) for output in outputs], labels, columns)


def _choose_output(
    task: str, model: Model, opened: Opened, prompts: Prompts | None, asked: str | None, option: str
) -> Output:
    if isinstance(model, StoredRun):
        return opened.outputs[0]
    if prompts and prompts.are_encoded_by(model):
        asked = asked or next((each.name for each in opened.outputs if each.name == LOGITS), None)
    elif prompts and asked == LOGITS:
        raise EvalError(f"{option}: {LOGITS} needs the prompts in the graph, and they do not fit. Leave it out.")
    return TASKS[task].choose_output(opened.outputs, asked, model.identity.path, option)


def _require_same_classes(carried: dict[str, tuple[str, ...]], options: MeasureOptions) -> None:
    """Answers are compared by their place, which must mean the same class in every model that names its own."""
    for (one, first), (other, second) in combinations(carried.items(), 2):
        keys = [list(map(name_key, names)) for names in (first, second)]
        apart = [at for at, (mine, theirs) in enumerate(zip(*keys, strict=False)) if mine != theirs]
        is_reordered = bool({keys[0][at] for at in apart} & {keys[1][at] for at in apart})
        if apart and (is_reordered or options.labels is None):
            raise EvalError(
                f"The models name their classes differently: output {apart[0]} is {first[apart[0]]!r} in {one} and "
                f"{second[apart[0]]!r} in {other}. Export both with the same classes in the same order"
                + ("." if is_reordered else " or, if only the wording differs, give the names with --labels.")
            )


def _label_space(
    task: str, outputs: dict[str, Output], names: Sequence[str] | None, images: Images, options: MeasureOptions
) -> LabelSpace:
    if task == "embedding":
        if len({tuple(size for size in each.shape or () if size > 1) for each in outputs.values()}) > 1:
            shapes = ", ".join(f"{name} gives {each.shape}" for name, each in outputs.items())
            raise EvalError(f"The models' features differ in shape ({shapes}). Check the files, or --output-name.")
        return _classes_of_data(images.source, math.prod(next(iter(outputs.values())).shape or ()))
    sizes = [2 if task == "binary" else math.prod(output.shape or ()) for output in outputs.values()]
    if len(set(sizes)) > 1:
        counts = ", ".join(f"{name} has {size:,}" for name, size in zip(outputs, sizes, strict=True))
        raise EvalError(f"The models have different classes ({counts}). Check the files, or --output-name.")
    if task == "binary" and names and len(names) == 1:
        names = None  # The name of the one score does not say which of the data's classes lacks it.
    return resolve_labels(images.source, options, num_outputs=sizes[0], model_class_names=names)


def _classes_of_data(source: Source, size: int) -> LabelSpace:
    """Features have no classes to match the labels to: those only say which images belong together."""
    used = sorted({label for entry in source.entries for label in entry.labels})
    names = [source.class_names[label] if source.class_names else str(label) for label in used]
    facts = LabelFacts(
        origin="the data's own classes" if used else "the data has no labels",
        matched_by="name" if used else None,
        mapping={name: at for at, name in enumerate(names)},
        num_outputs=size,
        class_names=names,
    )
    return LabelSpace(facts, [], {label: at for at, label in enumerate(used)})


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
