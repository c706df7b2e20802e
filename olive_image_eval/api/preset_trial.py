"""The error for a model without preprocessing. It tries the common kinds on a few images, to say what to type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from olive_image_eval.api.gate import gate
from olive_image_eval.data.selection import draw
from olive_image_eval.engine.images import Images, all_images
from olive_image_eval.engine.plan import with_constant_inputs
from olive_image_eval.engine.run import run_models
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.metric import Metric, say_value
from olive_image_eval.options.run import ImageOptions, MeasureOptions
from olive_image_eval.preprocess.common import Shape, common_preprocessing
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.records import Records
from olive_image_eval.runners.base import Model
from olive_image_eval.runners.onnx.machine import usable_cpus
from olive_image_eval.tasks import task_of

_FEWEST_IMAGES, _MOST_IMAGES = 8, 48
_SECONDS = 8
"""A slow model gets fewer images, so that all trials together take about this long."""
_ASK = (
    'Give --preprocess (in a workflow, the evaluator\'s "preprocess") the Hub id or folder of the model that it was '
    "made from, a preset such as imagenet, or an op string."
)


@dataclass(frozen=True)
class _Trial:
    spec: str
    records: Records
    accuracy: Metric


def missing_preprocessing(
    name: str, model: Model | None, data: object, options: MeasureOptions, shape: Shape | None = None, usual: str = ""
) -> EvalError:
    """Return the error for a model that needs pixels, when nothing says how to make them.

    Given the model and labelled `data`, it has the model's accuracy under each common preprocessing. `shape` is that of
    a batch, for a model that declares none, and `usual` is the preprocessing that its architecture usually has.
    """
    message = f"Nothing says how to preprocess the images for {name}, and a wrong guess could hide a loss. {_ASK}"
    if usual:
        message += f' The usual one for its architecture is --preprocess "{usual}".'
    if model is None or data is None:
        return EvalError(message)
    shape = shape or next((each for each in model.input_shapes.values() if len(each or ()) == 4), None)
    specs = common_preprocessing(shape)
    trials = _try_each([usual, *specs[1:]] if usual else specs, name, model, data, options)
    return EvalError(f"{message} {_say_results(trials)}" if trials else message)


def _try_each(specs: Sequence[str], name: str, model: Model, data: object, given: MeasureOptions) -> list[_Trial]:
    """Return the trials of those kinds of preprocessing that the model takes, the most accurate first."""
    kept = given.model_dump(include={*ImageOptions.model_fields, "threads"}, exclude_defaults=True)
    quick = {"preprocess": specs[0], "no_latency": True, "no_cache": True, "no_thumbnails": True}
    options = MeasureOptions.parse(kept | quick | {"num_parts": 1, "part_index": 0, "skip_invalid": "100%"})
    images = all_images(data, options)
    labelled = [at for at in images.selection if options.real_labels or images.source.entries[at].labels]

    def attempt(spec: str, count: int) -> _Trial | None:
        few = draw(images.source, labelled, count, options.seed)[0]
        preprocessing = resolve_preprocessing(spec, ignore_exif=options.ignore_exif)
        return _try(spec, {name: model}, replace(images, selection=few, preprocessing=preprocessing), options)

    first = next(filter(None, (attempt(spec, _FEWEST_IMAGES) for spec in specs)), None) if labelled else None
    seconds = first.records.facts.seconds.get(f"model {name}", 0) if first else 0
    of_one_image = len(specs) * seconds / _FEWEST_IMAGES / (options.threads or usable_cpus())
    count = max(_FEWEST_IMAGES, round(_SECONDS / max(of_one_image, _SECONDS / _MOST_IMAGES)))
    trials = filter(None, (attempt(spec, count) for spec in specs if labelled))
    return sorted(trials, key=lambda trial: -trial.accuracy.interval.estimate)


def _try(spec: str, models: dict[str, Model], images: Images, options: MeasureOptions) -> _Trial | None:
    try:
        records = run_models(with_constant_inputs(models, images, options), images, options, None, lambda *_: None)
        figures = gate(records, None).reference
    except EvalError:  # The model does not take these pixels, or something else is wrong that the real run will name.
        return None
    accuracy = figures and figures.metrics.get(task_of(records.facts).judge.own_metrics[0].name)
    return _Trial(spec, records, accuracy) if accuracy and accuracy.value is not None else None


def _say_results(trials: Sequence[_Trial]) -> str:
    best, *others = trials
    figures = "; ".join(f'{say_value(each.accuracy, "point")} with "{each.spec}"' for each in trials)
    found = f"{best.accuracy.full_title or best.accuracy.title} on {len(best.records.ids)} images: {figures}."
    flag = f'--preprocess "{best.spec}"'
    if not (close := [each for each in others if not _is_worse(each, best)]):
        return f"{found} If that is what you expect of the model, add {flag}"
    unsure = (
        f"These images cannot tell the first from {len(close)} of the others, so look up how the model was trained."
    )
    # Among equals, the first is first only by the order in which they were tried.
    is_ahead = best.accuracy.value != others[0].accuracy.value
    return f"{found} {unsure}" + (f" The likeliest is {flag}" if is_ahead else "")


def _is_worse(trial: _Trial, best: _Trial) -> bool:
    """Return whether the trial's loss against the best one, on the same images, is beyond chance."""
    if trial.records.ids != best.records.ids:
        return False
    facts = best.records.facts.replace(models=best.records.facts.models * 2)
    both = replace(best.records, facts=facts, predictions=[*best.records.predictions, *trial.records.predictions])
    drop = gate(both, None).candidates[0].drop
    return drop is not None and drop.low > 0
