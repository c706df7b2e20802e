"""Screens the trials of `tune` on the calibration images. Nothing here sees a result on the judged images."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.engine.images import Images
from olive_image_eval.errors import EvalError
from olive_image_eval.options.limits import DEFAULT_MAX_DROP, Limits
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.records import Records
from olive_image_eval.runners.kinds import load_model
from olive_image_eval.runners.onnx.machine import usable_cpus
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.tasks import task_of
from olive_image_eval.tuning.job import Job

_CHANGES_PER_LOSS = 3
"""In a usable model most changed answers cancel out, or were wrong before."""
_HOPELESS_MARGIN = 0.1
_GLANCE = 4


class Screen:
    """Scores trials on the calibration images, to tell which are worth judging."""

    def __init__(self, job: Job, reference: ModelFile, judged: Records) -> None:
        """`judged` are the reference's records on the judged images. Only their classes and their task are read."""
        self._reference, run = reference, judged.facts
        self.images = replace(job.calibration, selection=list(job.calibration.hashes))
        unsliced: dict[str, Any] = {"slice_by": [], "max_slice_drop": None, "real_labels": None, "new_labels": []}
        self._options = job.options.replace(
            no_latency=True, no_thumbnails=True, task=run.task.name, subset_argmax=False, **unsliced
        )
        self._no_latency = job.options.no_latency
        if not self._has_usable_labels(job.judged):
            names = run.labels.class_names if task_of(run).setup.needs_class_names else None
            self._options = self._options.replace(labels=names, label_map=None)
            self.images = _unlabelled(self.images)
        needs = task_of(run).judge.needs
        asked = {name: getattr(job.options, name) for name in job.options.asked_for() if name in needs}
        self._least = {name: value for name, value in asked.items() if needs[name] == ("reference",)}
        if "min_agreement" in needs and "min_agreement" not in asked:
            self._least["min_agreement"] = 1 - _CHANGES_PER_LOSS * asked.get("max_drop", DEFAULT_MAX_DROP)

    def measure(self, models: dict[str, ModelFile], *, timed: bool = False) -> Records:
        """Score the models beside the reference and, if `timed`, time them all in the same rounds."""
        options = self._options.replace(no_latency=self._no_latency or not timed)
        return measure({"float": self._reference, **models}, None, options, None, images=self.images)

    def seconds_per_image(self) -> float:
        """Return the time that the reference takes for an image, with all cores at work."""
        run = self._glance.facts
        return run.seconds["model float"] / run.data.selected / (self._options.threads or usable_cpus())

    @cached_property
    def _glance(self) -> Records:
        few = replace(self.images, selection=[at for at, _ in islice(self.images.tensors(), _GLANCE)])
        return score_alone(self._reference, few, self._options.replace(no_cache=True))

    def is_doubtful(self, records: Records) -> bool:
        """Return whether the trial may well fail, so that its worst layers are worth leaving in float."""
        return self._misses(records, 0, "point")

    def is_hopeless(self, records: Records) -> bool:
        """Return whether the trial is so far from the reference that judging it would waste time."""
        return self._misses(records, _HOPELESS_MARGIN, "interval")

    def _misses(self, records: Records, margin: float, rule: str) -> bool:
        if not self._least:
            return False
        limits = Limits.parse({name: max(0, least - margin) for name, least in self._least.items()} | {"rule": rule})
        checks = gate(records, limits).candidates[0].checks
        return any(check.verdict == "fail" and check.name in (*self._least, "finite_scores") for check in checks)

    def _has_usable_labels(self, judged: Images) -> bool:
        """Labels only give the chart a drop, so they are used where they cannot be misread, and are never required."""
        names = self.images.source.class_names
        with suppress(EvalError):
            matched_by = self._glance.facts.labels.matched_by
            return matched_by == "name" or list(names or ()) == list(judged.source.class_names or ())
        return False


def score_alone(reference: ModelFile, images: Images, options: MeasureOptions) -> Records:
    """Score the reference by itself, but on the reference's provider, where a lone model runs on the candidates'."""
    return measure({"float": load_model(reference, options, is_reference=True)}, None, options, None, images=images)


def _unlabelled(images: Images) -> Images:
    source = copy(images.source)
    source.forget_labels()
    return replace(images, source=source)
