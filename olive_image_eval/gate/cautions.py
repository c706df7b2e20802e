"""The findings that the facts of a run give rise to, whatever its task."""

from collections.abc import Iterator

from olive_image_eval import codes
from olive_image_eval.errors import some
from olive_image_eval.facts import CPU, RunFacts
from olive_image_eval.findings import Finding
from olive_image_eval.options.base import flag, parse_share
from olive_image_eval.options.limits import Limits
from olive_image_eval.records import Records, is_labelled


def cautions(records: Records, limits: Limits) -> Iterator[Finding]:
    """Yield what a reader should know about the options, the images and the models."""
    yield from _about_spellings(records.facts)
    yield from _about_images(records, limits)
    yield from _about_models(records.facts, limits)


def _about_spellings(run: RunFacts) -> Iterator[Finding]:
    for name, text in run.spellings.items():
        share = parse_share(text)
        means = f"a loss of {share * 100:g} points" if name.endswith("_drop") else "every node"
        yield codes.AMBIGUOUS_SHARE(
            f"{flag(name)} {text} allows {means}. Write {share:g}% if you mean that, or {share * 100:g}% to keep it."
        )
    text = run.data.skip_invalid or "0"
    if not (text.isdecimal() or text.endswith("%")) and parse_share(text) == 1:
        yield codes.AMBIGUOUS_SHARE(
            f"--skip-invalid {text} allows every image. Write 1 for one image, 1% for that share, or 100% to keep it."
        )


def _about_images(records: Records, limits: Limits) -> Iterator[Finding]:
    run, total, labelled = records.facts, len(records.ids), int(is_labelled(records.labels).sum())
    if run.preprocess.assumed:
        yield codes.PREPROCESSING_ASSUMED("No --preprocess was given, so `imagenet` is assumed. Is it the model's own?")
    if run.data.calibration_overlap:
        yield codes.CALIBRATION_IMAGES_JUDGED(
            f"{run.data.calibration_overlap:,} of the judged images were also used for calibration, which flatters "
            "the candidate. Calibrate on other images."
        )
    if copies := total - len(set(records.content.tolist())):
        count = "Under --rule point each counts." if limits.rule == "point" else "Each picture counts once."
        yield codes.COPIES(f"{copies:,} of the {total:,} images are copies of others. {count}")
    if 0 < labelled < total and not limits.label_changes:
        yield codes.IMAGES_WITHOUT_LABELS(
            f"Only {labelled:,} of {total:,} images have a label: accuracy counts those, agreement counts all."
        )


def _about_models(run: RunFacts, limits: Limits) -> Iterator[Finding]:
    reference, *candidates = run.models
    if reference.quantized and not all(candidate.quantized for candidate in candidates):
        yield codes.QUANTIZED_REFERENCE(
            f"{reference.name} is the reference, but it is quantized and a candidate is not. Are they swapped?"
        )
    for candidate in candidates:
        if candidate.sha256 and candidate.sha256 == reference.sha256:
            yield codes.SAME_MODEL(f"{candidate.name} is the same model as the reference.", subject=candidate.name)
        if candidate.timing and reference.timing and candidate.timing.batch_size != reference.timing.batch_size:
            yield codes.SPEEDUP_NOT_LIKE_FOR_LIKE(
                f"{candidate.name} was timed at another batch size than the reference, which is part of its speed-up.",
                subject=candidate.name,
            )
    if limits.max_fallback is not None and run.models[-1].placement.provider == CPU:
        yield codes.OPTION_WITHOUT_EFFECT("--max-fallback cannot fail on the CPU provider. Is --provider missing?")


def say_unjudged(classes: list[int], run: RunFacts) -> Iterator[Finding]:
    """Yield a finding for the classes that had no image, and one for those whose images were all invalid."""
    skipped = {image.label for image in run.data.skipped}
    for why, meant in (
        ("every image was skipped as invalid", [label for label in classes if label in skipped]),
        ("no judged image has the label", [label for label in classes if label not in skipped]),
    ):
        if meant:
            names = some(run.labels.class_names[label] for label in meant)
            yield codes.UNJUDGED_CLASSES(
                f"Never judged, as {why}: {len(meant):,} of the model's {run.labels.num_outputs:,} classes ({names})."
            )
