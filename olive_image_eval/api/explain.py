"""`explain`: the comparison, and the layers to blame for it."""

from pathlib import Path
from typing import Any

from olive_image_eval.api.console import progress_bar
from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.api.models import PathLike, named
from olive_image_eval.api.output import as_folder, fresh_output, write_run
from olive_image_eval.diagnose.damage import rank_layers
from olive_image_eval.diagnose.layers import dissect
from olive_image_eval.evaluation.images import choose_images
from olive_image_eval.judge.preconditions import TIMING_LIMITS
from olive_image_eval.judge.result import Report
from olive_image_eval.options.diagnose import ExplainOptions
from olive_image_eval.runners.onnx.model_file import inspect_model


def explain(
    reference: PathLike, candidate: PathLike, *, data: object, out: PathLike | None = None, **options: Any
) -> Report:
    """Rank the layers of a QDQ model by the damage that each does, in `layers` of the report. It needs no labels.

    The report's verdict and exit code are the gate's, as from `compare`. Without labels and limits it has no verdict.
    """
    folder = as_folder(out)
    with fresh_output(folder):
        parsed = ExplainOptions.parse(options)
        original, quantized = inspect_model(Path(reference)), inspect_model(Path(candidate))
        anatomy = dissect(original, quantized)
        images = choose_images(data, parsed)
        labelled = parsed.real_labels or any(images.source.entries[position].labels for position in images.selection)
        limits = parsed if parsed.asked_for() or labelled else None
        # Speed says nothing of the layers, so only a limit has it measured.
        untimed = parsed.model_copy(update={} if {*TIMING_LIMITS} & {*parsed.asked_for()} else {"no_latency": True})
        models = dict(zip(named([reference, candidate]), (original, quantized), strict=True))
        records = measure({**models}, data, untimed, limits, images=images)
        with progress_bar("Probing layers") as progress:
            ranking = rank_layers(anatomy, original, quantized, images, records.facts, parsed, progress)
        records.facts.layers = [layer for _, layer in ranking]
        report = gate(records, limits)
        if report.verdict is None:
            report.summary = (
                f"Explained on {len(records.ids):,} images. Without labels or --min-agreement there is no verdict."
            )
        if folder:
            write_run(folder, report, records, csv=parsed.csv)
        return report
