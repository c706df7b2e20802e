"""One run, from models and images to records."""

import logging
import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from olive_image_eval.data.labels import LabelSpace, resolve_labels
from olive_image_eval.data.selection import partition, seeded_order
from olive_image_eval.errors import EvalError
from olive_image_eval.evaluation.baseline import Baseline
from olive_image_eval.evaluation.cache import PredictionCache, cache_folder, trim_cache
from olive_image_eval.evaluation.collector import Collector
from olive_image_eval.evaluation.early_stop import EarlyStop
from olive_image_eval.evaluation.gallery import Gallery
from olive_image_eval.evaluation.images import Images
from olive_image_eval.evaluation.ray_backend import RayBackend
from olive_image_eval.evaluation.scorer import Backend, Job, Scorer
from olive_image_eval.evaluation.shards import scored_shards
from olive_image_eval.evaluation.skipping import SkippedImages
from olive_image_eval.facts import DataFacts, ModelFacts, RunFacts, Timing
from olive_image_eval.judge.gate import method_for
from olive_image_eval.judge.preconditions import require_measurable, too_few_images
from olive_image_eval.options.limits import Limits
from olive_image_eval.options.run import CompareOptions
from olive_image_eval.preprocess.pipeline import image_transform
from olive_image_eval.records import Records, data_sha256, label_table
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.providers import candidate_target, reference_target

logger = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Told the images done and their total."""

_IMAGES_TIMED = 8


def run_models(
    models: dict[str, ModelFile],
    images: Images,
    options: CompareOptions,
    *,
    baseline: Baseline | None = None,
    calibration_hashes: Collection[bytes] = (),
    progress: Progress = lambda done, total: None,
) -> Records:
    """Score the models, by name. The first of several is the reference, unless there is a baseline."""
    if options.early_stop and options.num_parts > 1:
        raise EvalError("--early-stop cannot be used with --num-parts: a part sees too little to stop on.")
    if options.baseline_model and not baseline:
        raise EvalError("--baseline-model needs a stored run as the reference.")
    if options.ray_resource and not options.ray:
        raise EvalError("--ray-resource needs --ray.")
    first_is_reference = len(models) > 1 and baseline is None
    targets = [candidate_target(options)] * len(models)
    if first_is_reference:
        targets[0] = reference_target(options)
    job = Job(
        models=list(zip(models.values(), targets, strict=True)),
        first_is_reference=first_is_reference,
        transform=image_transform(images.preprocessing, images.seed),
        example=images.examples(1)[0],
        options=options,
    )
    with closing(Scorer(job) if options.ray is None else RayBackend(job)) as backend:
        return _Run(models, images, options, backend, baseline).records(frozenset(calibration_hashes), progress)


class _Run:
    def __init__(
        self,
        models: dict[str, ModelFile],
        images: Images,
        options: CompareOptions,
        backend: Backend,
        baseline: Baseline | None,
    ) -> None:
        self.models, self.images, self.options, self.backend, self.baseline = models, images, options, backend, baseline
        self.started = datetime.now(UTC).isoformat(timespec="seconds")
        self.model_count = len(models) + (baseline is not None)
        self.label_space = self._resolve_labels()
        self.skipped = SkippedImages(options.skip_invalid, len(images.selection))
        self.labelled = sum(bool(self._labels_at(position)) for position in images.selection)
        self.warnings = [*images.source.warnings, *images.preprocessing.warnings, *self.label_space.warnings]

    def records(self, calibration_hashes: frozenset[bytes], progress: Progress) -> Records:
        self._refuse_or_warn()
        gallery = Gallery() if self.model_count > 1 and not self.options.no_thumbnails else None
        collected = self._score(gallery, progress)
        rows = slice(len(collected.ids))
        overlap = sum(digest.tobytes() in calibration_hashes for digest in collected.hashes[rows])
        cached = collected.cached[-len(self.models) :, rows].sum(axis=1).tolist()
        facts = RunFacts(
            id=uuid.uuid4().hex,
            started=self.started,
            models=[*([self.baseline.model] if self.baseline else []), *self._model_facts(self._time(), cached)],
            data=self._data_facts(data_sha256(collected.hashes[rows]), overlap),
            labels=self.label_space.facts,
            preprocess=self.images.preprocessing.facts,
            environment=self.backend.setup.environment,
            options=self.options.model_dump(mode="json", exclude_defaults=True, exclude=set(Limits.model_fields)),
            limits=self.options.as_written(),
            early_stop=self.options.early_stop,
            warnings=list(dict.fromkeys(self.warnings)),
        )
        predictions = list(collected.predictions[:, rows])
        thumbnails = gallery.thumbnails() if gallery else {}
        return Records(facts, collected.ids, collected.hashes[rows], collected.labels[rows], predictions, thumbnails)

    def _resolve_labels(self) -> LabelSpace:
        outputs = [opened.num_outputs for opened in self.backend.setup.models]
        if len(set(outputs)) > 1:
            counts = ", ".join(f"{name} has {count:,}" for name, count in zip(self.models, outputs, strict=True))
            raise EvalError(f"The models have different classes ({counts}). Check the files, or --output-name.")
        names = self.images.preprocessing.class_names
        return resolve_labels(self.images.source, self.options, num_outputs=outputs[0], model_class_names=names)

    def _labels_at(self, position: int) -> Sequence[int]:
        return self.label_space.labels_of(self.images.source.entries[position])

    def _untimed_because(self) -> str | None:
        if self.options.no_latency:
            return "--no-latency is set"
        if any(opened.placement.simulated for opened in self.backend.setup.models):
            return "the model runs on a simulator, whose speed is not the device's"
        return None

    def _refuse_or_warn(self) -> None:
        options, total, paired = self.options, len(self.images.selection), self.model_count > 1
        require_measurable(options, paired=paired, labelled=self.labelled > 0, untimed_because=self._untimed_because())
        if self.baseline:
            self.baseline.require_comparable(total, self.label_space.facts)
            if options.min_speedup is not None:
                raise EvalError("--min-speedup cannot be measured against a stored run; use --max-latency-ms.")
            if (then := self.baseline.run.preprocess).fingerprint != self.images.preprocessing.facts.fingerprint:
                self.warnings.append(f"The baseline was scored with other preprocessing: {then.ops}")
        method = method_for(options, early_stop=options.early_stop)
        for warning in too_few_images(options, method, paired=paired, images=total, labelled=self.labelled):
            logger.warning("Warning: %s", warning)
        for name, opened in zip(self.models, self.backend.setup.models, strict=True):
            if opened.warning:
                self.warnings.append(f"{name}: {opened.warning}")

    def _score(self, gallery: Gallery | None, progress: Progress) -> Collector:
        options, source = self.options, self.images.source
        order = partition(self.images.selection, options.num_parts, options.part_index)
        early_stop = None
        if options.early_stop:
            order = seeded_order(order, options.seed)
            early_stop = EarlyStop(options, models=self.model_count, labelled=self.labelled > 0)
        collector = Collector(
            source.entries,
            order,
            label_table([self._labels_at(position) for position in order]),
            models=self.model_count,
            skipped=self.skipped,
            baseline=self.baseline,
            early_stop=early_stop,
            gallery=gallery,
        )
        with ExitStack() as stack:
            caches = [] if options.no_cache else self._open_caches(stack)
            shards = scored_shards(source, order, self.backend, caches, self.label_space.facts.subset)
            for shard in stack.enter_context(closing(shards)):
                if collector.add(shard):
                    self.skipped.require_tolerable(len(collector.ids) + len(self.skipped.images))
                    break
                progress(shard.start + len(shard.images), len(order))
        self.warnings += [cache.problem for cache in caches if cache.problem]
        return collector

    def _open_caches(self, stack: ExitStack) -> list[PredictionCache]:
        folder, setup, preprocessing = cache_folder(self.options), self.backend.setup, self.images.preprocessing
        stack.callback(trim_cache, folder, self.options.cache_size_mb * 1e6)
        shared = {
            "output": self.options.output_name,
            "subset": self.label_space.facts.subset,
            "preprocess": preprocessing.facts.fingerprint,
            "seed": self.images.seed if preprocessing.is_random else None,
            "machine": setup.environment.what_changes_answers(),
        }
        conditions = [
            {"model": model.sha256, "batch": opened.batch_size, "placement": opened.placement.model_dump(), **shared}
            for model, opened in zip(self.models.values(), setup.models, strict=True)
        ]
        return [stack.enter_context(closing(PredictionCache(folder, each))) for each in conditions]

    def _time(self) -> Sequence[Timing | None]:
        # The merged report takes its latency from the first part.
        if self._untimed_because() or self.options.part_index > 0:
            return [None] * len(self.models)
        return self.backend.time(self.images.examples(_IMAGES_TIMED))

    def _model_facts(self, timings: Sequence[Timing | None], cached: list[int]) -> list[ModelFacts]:
        return [
            ModelFacts(
                name=name,
                path=str(model.path.absolute()),
                sha256=model.sha256,
                size_bytes=model.size_bytes,
                quantized=model.quantized,
                batch_size=opened.batch_size,
                placement=opened.placement,
                timing=timing,
                cached=from_cache,
            )
            for (name, model), opened, timing, from_cache in zip(
                self.models.items(), self.backend.setup.models, timings, cached, strict=True
            )
        ]

    def _data_facts(self, sha256: str, calibration_overlap: int) -> DataFacts:
        return DataFacts(
            source=self.images.source.description,
            split=self.images.source.split,
            available=len(self.images.source.entries),
            selected=len(self.images.selection),
            selection_sha256=self.images.selection_sha256(),
            sha256=sha256,
            seed=self.options.seed,
            num_parts=self.options.num_parts,
            part_index=self.options.part_index,
            skipped=self.skipped.images,
            skip_invalid=self.options.skip_invalid,
            calibration_overlap=calibration_overlap,
        )
