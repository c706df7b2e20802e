"""One run, from models and images to records."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from olive_image_eval import codes
from olive_image_eval.data.selection import partition
from olive_image_eval.engine.cache import PredictionCache, trim_cache
from olive_image_eval.engine.collector import Collector
from olive_image_eval.engine.conditions import conditions
from olive_image_eval.engine.decoding import Transform
from olive_image_eval.engine.early_stop import EarlyStop
from olive_image_eval.engine.images import Images
from olive_image_eval.engine.plan import Plan, plan_run
from olive_image_eval.engine.ray_backend import RayBackend
from olive_image_eval.engine.scorer import Entrant, Job, Scorer
from olive_image_eval.engine.shards import Feed
from olive_image_eval.engine.stored_run import StoredRun
from olive_image_eval.facts import RunFacts
from olive_image_eval.findings import without_repeats
from olive_image_eval.gate.evidence import method_for
from olive_image_eval.gate.preconditions import TIMING_LIMITS, refuse, require_observed, too_few_images
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import CacheOptions, MeasureOptions
from olive_image_eval.preprocess.chain import without_labels
from olive_image_eval.preprocess.resolve import resolve_preprocessing
from olive_image_eval.records import Records, is_labelled
from olive_image_eval.runners.base import Batch, Model
from olive_image_eval.runners.onnx.runner import OnnxModel
from olive_image_eval.runners.onnx.timing import check_reference_timing
from olive_image_eval.runners.ranges import require_one_range
from olive_image_eval.tasks import task_of

logger = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Told the images done and their total."""

_IMAGES_TIMED = 8
_SECONDS_BETWEEN_PROGRESS = 0.1
"""Drawing the bar takes the thread that reads the images longer than a shard does."""


def run_models(
    models: dict[str, Model], images: Images, options: MeasureOptions, limits: Limits | None, progress: Progress
) -> Records:
    """Score the models, by name. The first of several is the reference."""
    own = None
    if options.reference_preprocess is not None and len(models) > 1:
        preprocessing = resolve_preprocessing(options.reference_preprocess, ignore_exif=options.ignore_exif)
        own = replace(images, preprocessing=preprocessing)
    fed = [_feeding(each) for each in (own, images) if each]
    job = Job([Entrant(model, *fed[-1 if at else 0]) for at, model in enumerate(models.values())], options.threads)
    with closing(Scorer(job) if options.ray is None else RayBackend(job, options)) as backend:
        plan = plan_run(models, backend.setup.models, backend.setup.environment, images, own, options, limits)
        run, in_order = plan.task.run, list(models.values())
        for model, facts in zip(in_order, run.models, strict=True):
            if isinstance(model, StoredRun):
                model.require_comparable(run, facts, is_gated=limits is not None)
        run.data.slice_values = {name: sorted(set(each[images.selection])) for name, each in plan.columns.items()}
        opened = zip(run.models, backend.setup.models, strict=True)
        require_one_range({facts.name: each for facts, each in opened if facts.preprocess is None})
        untimed_because = _untimed_because(in_order, run, no_latency=options.no_latency)
        if limits:
            _refuse_or_warn(plan, images, in_order, limits, untimed_because)
        with _caches(in_order, run, options) as caches:
            feed = Feed(images.source, backend, plan.decodings, plan.task.record, caches)
            records = _score(feed, plan, images, options, limits, progress)
        run.seconds = feed.seconds([model.name for model in run.models])
        # The merged report takes its latency from the first part.
        if not untimed_because and options.part_index == 0:
            for facts, timing in zip(run.models, backend.time(options), strict=True):
                facts.timing = timing or facts.timing
            if len(run.models) > 1 and run.models[0].timing:
                run.findings += check_reference_timing(run.models[0].timing)
    run.findings = without_repeats(run.findings)
    return records


def _feeding(images: Images) -> tuple[Transform, Batch, bool]:
    """The fields of an `Entrant` that models with one preprocessing share."""
    preprocessing = images.preprocessing
    return (
        without_labels(preprocessing.calls, images.seed).prepare,
        images.first(_IMAGES_TIMED),
        not preprocessing.facts.custom_ops,
    )


def _untimed_because(models: list[Model], run: RunFacts, *, no_latency: bool) -> str | None:
    if no_latency:
        return "--no-latency is set"
    if any(model.placement.simulated for model in run.models):
        return "the model runs on a simulator, whose speed is not the device's"
    if not any(isinstance(model, OnnxModel) for model in models[1:] or models):
        return "the model ran elsewhere, and its timing was not recorded"
    return None


def _refuse_or_warn(plan: Plan, images: Images, models: list[Model], limits: Limits, untimed: str | None) -> None:
    task, run, paired = plan.task, plan.task.run, len(models) > 1
    labelled = int(is_labelled(plan.labels[images.selection]).sum())
    task.judge.require_judgeable(run, limits, paired=paired, labelled=labelled > 0)
    require_observed(limits, run.models)
    if untimed and not all(model.timing for model in run.models[1:] or run.models):
        refuse(limits, TIMING_LIMITS, untimed)
    if not all(isinstance(model, OnnxModel) for model in models):
        cause = "a speed-up needs both models timed here, not one against a stored run or outputs from elsewhere"
        refuse(limits, ["min_speedup"], f"{cause}; use --max-latency-ms")
    rates, method = (
        task.judge.rate_limits(limits, paired=paired, labelled=labelled > 0),
        method_for(limits, early_stop=run.early_stop),
    )
    for warning in too_few_images(rates, method, images=len(images.selection), labelled=labelled):
        logger.warning("Warning: %s", warning.message)


@contextmanager
def _caches(models: list[Model], run: RunFacts, options: CacheOptions) -> Iterator[dict[int, PredictionCache]]:
    folder, caches = options.cache_folder(), {}
    with ExitStack() as stack:
        if not options.no_cache:
            stack.callback(trim_cache, folder, options.cache_size_mb * 1e6)
            for at, (model, facts) in enumerate(zip(models, run.models, strict=True)):
                if model.identity.cacheable and not (facts.preprocess or run.preprocess).custom_ops:
                    caches[at] = stack.enter_context(
                        closing(PredictionCache(folder, conditions(run, facts), task_of(run).record))
                    )
        yield caches
    run.findings += [codes.CACHE_UNUSABLE(cache.problem) for cache in caches.values() if cache.problem]


def _score(
    feed: Feed, plan: Plan, images: Images, options: MeasureOptions, limits: Limits | None, progress: Progress
) -> Records:
    positions = partition(images.selection, options.num_parts, options.part_index)
    collector = Collector(plan, len(positions), pictures=options.keeps_pictures())
    told_at = -math.inf

    def advance() -> None:
        nonlocal told_at
        if time.monotonic() - told_at > _SECONDS_BETWEEN_PROGRESS:
            told_at = time.monotonic()
            progress(len(collector) + len(collector.skipped.images), len(positions))

    if options.early_stop and limits:
        EarlyStop(plan, images, limits, feed, collector, advance).score()
    else:
        with closing(feed.shards(positions)) as shards:
            for shard in shards:
                collector.add(shard, range(len(shard.ids)))
                advance()
    return collector.finish()
