"""The search of `repair`. It tries cheap changes of the settings first, and then leaves the worst layers in float.

Trials are judged by their point estimates, on images that the final verdict does not use.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from olive_image_eval.data.selection import draw
from olive_image_eval.diagnose.damage import rank_layers
from olive_image_eval.diagnose.float_layers import in_float, worst_first
from olive_image_eval.diagnose.quantizer import (
    BARELY_QUANTIZED,
    NO_MEMORY_FOR_PERCENTILE,
    Quantizer,
    is_barely_quantized,
)
from olive_image_eval.diagnose.restorer import WeightRestorer
from olive_image_eval.diagnose.settings import Settings
from olive_image_eval.engine.images import Images
from olive_image_eval.engine.run import Progress
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import Facts, RunFacts
from olive_image_eval.gate.result import Report
from olive_image_eval.options.diagnose import RepairOptions
from olive_image_eval.runners.onnx.model_file import ModelFile
from olive_image_eval.runners.onnx.quantization import Scheme
from olive_image_eval.text import summary_with_code

_BYTE_TYPES = ("int8", "uint8")


class RepairTrial(Facts):
    """One quantization that `repair` tried, with its figures on the search's images."""

    settings: Settings
    float_layers: list[str]
    """The nodes of the reference that were left in float. `nodes_to_exclude` also lists the readers of their
    outputs."""
    drop: float | None
    agreement: float | None
    distance: float = 0
    """The mean absolute difference of its scores from the reference's."""
    failed: list[str]
    """The limits that its estimates break."""

    def merit(self) -> tuple[bool, int, float, float]:
        """Return a key that is larger for a better trial: limits kept, then fewer float layers, then closer answers.

        Agreement is used because it is far less noisy than the drop, whose luckiest value a search would pick.
        """
        return not self.failed, 0 if self.failed else -len(self.float_layers), self.agreement or 0, -self.distance


@dataclass(frozen=True)
class SearchResult:
    """The best trial with its model, all trials, and the number of images that each was scored on."""

    best: RepairTrial
    model: ModelFile
    trials: list[RepairTrial]
    images: int
    warnings: list[str]


class RepairSearch:
    """Searches for quantization settings that keep the limits, with as few layers in float as possible."""

    def __init__(
        self,
        reference: ModelFile,
        quantizer: Quantizer | WeightRestorer,
        images: Images,
        options: RepairOptions,
        folder: Path,
        progress: Progress,
        judge: Callable[[ModelFile, Images, RepairOptions], tuple[Report, float]],
    ) -> None:
        """Set the search up. `judge` returns a trial's report, and the distance of its scores from the reference's."""
        self._judge = judge
        self._run: RunFacts
        self._reference, self._quantizer, self._progress = reference, quantizer, progress
        sample, _ = draw(images.source, images.selection, options.search_samples, options.seed)
        self._images = replace(images, selection=sample)
        # A layer in float never buys speed or size, so those limits are left to the verdict.
        unsought = dict.fromkeys(("min_speedup", "max_latency_ms", "max_size_mb"))
        quick: dict[str, object] = {"rule": "point", "early_stop": False, "no_latency": True, "no_thumbnails": True}
        quick |= dict.fromkeys(("calibration", "calibration_split"))
        own_cache = {"no_cache": False, "cache_dir": str(folder / "cache")}
        self._options = options.model_copy(update={**unsought, **quick, **own_cache})
        self._deadline = time.monotonic() + options.time_budget
        self._trials: list[RepairTrial] = []
        self._best: tuple[RepairTrial, ModelFile] | None = None
        self._warnings: list[str] = []
        self._errors: list[EvalError] = []

    def run(self, start: Settings, scheme: Scheme | None, *, percentile_fits: bool) -> SearchResult:
        """Try variations of the `start` settings until one keeps the limits, or the ideas or the time run out."""
        try:
            if scheme == "weight-only":
                self._try(start)
            else:
                self._try_weight_formats(start)
            if scheme == "static" and self._leader()[0].failed:
                self._try_other_calibration(percentile_fits=percentile_fits)
            if self._leader()[0].failed:
                self._try_float_layers()
        except TimeoutError:
            self._warnings.append(
                f"The search ran out of time after trial {len(self._trials)}. A larger --time-budget may find better."
            )
        self._warnings += [f"Some settings could not be tried. {error}" for error in self._errors[:1]]
        return SearchResult(
            *self._leader(), self._trials, len(self._images.selection), list(dict.fromkeys(self._warnings))
        )

    def _try_weight_formats(self, start: Settings) -> None:
        """Try 7-bit and 8-bit weights. A scale per channel is the likeliest cure, so it comes first."""
        is_8_bit = start.get("precision", "int8") in _BYTE_TYPES
        ranges = [start, *([{**start, "reduce_range": not start.get("reduce_range")}] if is_8_bit else [])]
        kept = [self._try({**settings, "per_channel": True}) for settings in ranges]
        if not any(kept) and not start.get("per_channel"):
            for settings in ranges:
                self._try(settings)

    def _try_other_calibration(self, *, percentile_fits: bool) -> None:
        best = self._leader()[0]
        if best.settings.get("calibrate_method", "MinMax") != "MinMax":
            self._try({**best.settings, "calibrate_method": "MinMax"})
        elif percentile_fits:
            self._try({**best.settings, "calibrate_method": "Percentile"})
        else:
            self._warnings.append(NO_MEMORY_FOR_PERCENTILE)

    def _try_float_layers(self) -> None:
        """Double the number of the worst layers until the limits are kept, then bisect."""
        self._require_time()
        best, model = self._leader()
        layered = self._quantizer.layers_of(model)
        ranking = rank_layers(layered, self._reference, model, self._images, self._run, self._options, self._progress)
        worst = worst_first(ranking, layered, model, self._warnings)

        def keeps_limits(count: int) -> bool:
            return self._try(in_float(best.settings, worst[:count]), [layer.name for layer in worst[:count]])

        too_few, enough = 0, min(1, len(worst))
        while enough and not keeps_limits(enough):
            if enough == len(worst):
                return
            too_few, enough = enough, min(2 * enough, len(worst))
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if keeps_limits(middle) else (middle, enough)

    def _try(self, settings: Settings, float_layers: list[str] | None = None) -> bool:
        """Make and score a trial, and return whether it keeps the limits. An error is noted, and counts as no."""
        self._require_time()
        try:
            model = self._quantizer.quantize(settings, f"trial-{len(self._trials)}")
            trial = self._score(model, settings, float_layers or [])
        except EvalError as error:
            self._errors.append(error)
            return False
        self._trials.append(trial)
        if self._best is None or trial.merit() > self._best[0].merit():
            self._best = trial, model
        else:
            model.path.unlink()
        return not trial.failed

    def _score(self, model: ModelFile, settings: Settings, float_layers: list[str]) -> RepairTrial:
        if is_barely_quantized(model):
            raise EvalError(
                f"With the failing model's settings, {BARELY_QUANTIZED}, which is no repair. Quantize more of its "
                "layers, or let `tune` choose the settings."
            )
        report, distance = self._judge(model, self._images, self._options)
        if report.verdict == "error" or report.run is None:
            raise EvalError(summary_with_code(report))
        self._run, (result,) = report.run, report.candidates
        return RepairTrial(
            settings=settings,
            float_layers=float_layers,
            drop=result.drop.estimate if result.drop else None,
            agreement=result.agreement,
            distance=distance,
            failed=[check.name for check in result.checks if check.verdict != "pass"],
        )

    def _leader(self) -> tuple[RepairTrial, ModelFile]:
        if self._best is None:
            raise self._errors[-1]
        return self._best

    def _require_time(self) -> None:
        if self._trials and time.monotonic() > self._deadline:
            raise TimeoutError
