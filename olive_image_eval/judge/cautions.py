"""What a reader should know before trusting the numbers, though it changes no verdict."""

from collections.abc import Iterator

from olive_image_eval.facts import CPU, RunFacts
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Records, is_labelled


def cautions(records: Records, limits: Limits) -> Iterator[str]:
    yield from _about_images(records)
    yield from _about_models(records.facts, limits)


def _about_images(records: Records) -> Iterator[str]:
    run, total, labelled = records.facts, len(records.ids), int(is_labelled(records.labels).sum())
    if run.preprocess.assumed:
        yield "No --preprocess was given, so `imagenet` is assumed. Is it the model's own?"
    if run.data.calibration_overlap:
        yield (
            f"{run.data.calibration_overlap:,} of the judged images were also used for calibration, which flatters "
            "the candidate. Calibrate on other images."
        )
    if copies := total - len({digest.tobytes() for digest in records.image_hashes}):
        yield (
            f"{copies:,} of the {total:,} images are copies of others. Each counts as evidence of its own, so the "
            "intervals are too narrow. Remove the copies."
        )
    if 0 < labelled < total:
        yield f"Only {labelled:,} of {total:,} images have a label: accuracy counts those, agreement counts all."


def _about_models(run: RunFacts, limits: Limits) -> Iterator[str]:
    reference, *candidates = run.models
    if reference.quantized and not all(candidate.quantized for candidate in candidates):
        yield f"{reference.name} is the reference, but it is quantized and a candidate is not. Are they swapped?"
    for candidate in candidates:
        if candidate.sha256 and candidate.sha256 == reference.sha256:
            yield f"{candidate.name} is the same model as the reference."
        if candidate.timing and reference.timing and candidate.timing.batch_size != reference.timing.batch_size:
            yield f"{candidate.name} was timed at another batch size than the reference, which is part of its speed-up."
    if limits.max_fallback is not None and run.models[-1].placement.provider == CPU:
        yield "--max-fallback cannot fail on the CPU provider. Is --provider missing?"
