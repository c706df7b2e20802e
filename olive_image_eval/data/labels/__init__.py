"""Maps the data's labels to the model's outputs. An assumption gives a finding, and an ambiguity is an error."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from olive_image_eval.codes import OPTION_WITHOUT_EFFECT
from olive_image_eval.data import codes
from olive_image_eval.data.labels import imagenet
from olive_image_eval.data.labels.files import lists_images, read_label_map, read_real_labels
from olive_image_eval.data.labels.matching import ClassMatch, DataClasses, match_classes
from olive_image_eval.data.labels.outputs import ModelClasses
from olive_image_eval.data.source import Entry, Source
from olive_image_eval.errors import EvalError, some
from olive_image_eval.facts import LabelFacts
from olive_image_eval.findings import Finding
from olive_image_eval.options.base import flag
from olive_image_eval.options.data import LabelOptions

_VALIDATION_IMAGE = re.compile(r"ILSVRC2012_val_([0-9]{8})", re.IGNORECASE)


@dataclass(frozen=True)
class LabelSpace:
    """The mapping from the data's labels to the model's outputs, with the facts and findings that describe it."""

    facts: LabelFacts
    findings: list[Finding]
    _outputs: Mapping[int, int]
    _real_labels: Mapping[str, Sequence[int]] | None = None

    def labels_of(self, entry: Entry) -> tuple[int, ...]:
        """Return the outputs that are right answers for an image. The tuple is empty if the image is unlabelled."""
        labels = entry.labels if self._real_labels is None else self._real_labels[entry.id]
        return tuple(dict.fromkeys(self._outputs[label] for label in labels if label in self._outputs))


def resolve_labels(
    source: Source,
    options: LabelOptions,
    *,
    num_outputs: int | None,
    model_class_names: Sequence[str] | None,
    named_by: str = "the model's id2label",
) -> LabelSpace:
    """Match the data's labels to a model's outputs. `named_by` says where its class names come from."""
    outputs = ModelClasses(options, num_outputs, model_class_names, named_by)
    real = None if options.real_labels is None else _real_labels(source, options, outputs)
    data = _data_classes(source) if real is None else _real_classes(real)
    label_map = None if options.label_map is None else read_label_map(options.label_map)
    if source.picked_class_column and label_map is None and real is None and (outputs.count or 0) > 2:
        raise EvalError(
            f"{source.description} is one-hot, with a column for each class. The column {source.picked_class_column!r} "
            f"alone only says yes or no, but the model has {outputs.count} classes. Leave --label-column out."
        )
    match = match_classes(data, outputs, label_map)
    match.findings += _without_effect(source, data, options, label_map)
    if real is not None:
        match.origin = f"ImageNet-ReaL labels from {options.real_labels}"
        match.matched_by = "user"

    name_offset, number_offset = _offsets(match, outputs, options.label_offset)
    numbers = {number for label, number in match.by_number.items() if label in data.used}
    if numbers and options.label_offset is None:
        match.findings += _check_counted_from_zero(numbers, outputs, mapped=options.label_map is not None)
    indices = {label: index + name_offset for label, index in match.by_name.items()}
    indices |= {label: number + number_offset for label, number in match.by_number.items()}
    offset = number_offset if match.by_number else name_offset
    if offset and indices and options.label_offset is None:
        match.findings.append(
            codes.BACKGROUND_CLASS_ASSUMED(
                "The model has 1,001 outputs, so output 0 is taken to be a background class and every label is shifted "
                "by one. --label-offset 0 turns this off."
            )
        )
    indices |= match.by_output

    names = match.own_names or outputs.readable_names() or []
    if outputs.count is None and not match.by_name:
        names = []
    count = outputs.count or max(len(names) + max(name_offset, 0), max(indices.values(), default=0) + 1)
    indices = _within(indices, data, count, offset)
    if options.subset_argmax and len(set(indices.values())) < 2:
        raise EvalError("--subset-argmax needs labelled data with at least two classes to choose among.")
    facts = LabelFacts(
        origin=match.origin + (f", shifted by {offset}" if offset and indices else ""),
        matched_by=match.matched_by,
        mapping={data.names[label]: index for label, index in sorted(indices.items())},
        offset=offset,
        subset=sorted(set(indices.values())) if options.subset_argmax else None,
        num_outputs=count,
        class_names=_output_names(names, count, name_offset),
    )
    if not names and data.named and options.label_map is not None:
        # Nothing else names the outputs, so the report keeps the names that the user knows.
        for name, index in reversed(facts.mapping.items()):
            facts.class_names[index] = name
    return LabelSpace(facts, outputs.findings + match.findings, indices, real)


def _without_effect(
    source: Source, data: DataClasses, options: LabelOptions, label_map: Mapping[str, object] | None
) -> list[Finding]:
    if data.used:
        return []
    if label_map and lists_images(label_map):
        raise EvalError("--label-map lists images, and the data has no labels. Give that file to --data.")
    given = [flag(name) for name in ("label_map", "label_offset") if getattr(options, name) is not None]
    reason = f"has no effect, since the images of {source.description} have no labels."
    return [OPTION_WITHOUT_EFFECT(f"{option} {reason}") for option in given]


def _data_classes(source: Source) -> DataClasses:
    used = {label for entry in source.entries for label in entry.labels}
    names = source.class_names
    by_label = {label: str(label) for label in sorted(used)} if names is None else dict(enumerate(names))
    has_unlabelled = not all(entry.labels for entry in source.entries)
    return DataClasses(by_label, used, named=names is not None, has_unlabelled=has_unlabelled)


def _real_labels(source: Source, options: LabelOptions, outputs: ModelClasses) -> dict[str, list[int]]:
    if options.label_map is not None:
        raise EvalError("--real-labels replaces the data's labels, so --label-map has nothing to map. Leave one out.")
    if outputs.names is None and outputs.imagenet_start is None:
        raise EvalError(f"--real-labels needs an ImageNet model, and this one has {outputs.count} outputs.")
    table = read_real_labels(str(options.real_labels))
    labels = {}
    for entry in source.entries:
        name = _VALIDATION_IMAGE.search(entry.id)
        if not name or not 1 <= int(name[1]) <= len(table):
            raise EvalError(
                f"--real-labels has nothing for the image {entry.id!r}: it covers ILSVRC2012_val_00000001 to "
                f"ILSVRC2012_val_{len(table):08}, found by file name. Use ImageNet's validation set with its names."
            )
        labels[entry.id] = table[int(name[1]) - 1]
    return labels


def _real_classes(real: Mapping[str, Sequence[int]]) -> DataClasses:
    used = {label for labels in real.values() for label in labels}
    return DataClasses({index: synset for index, (synset, _) in enumerate(imagenet.classes())}, used, named=True)


def _offsets(match: ClassMatch, outputs: ModelClasses, given: int | None) -> tuple[int, int]:
    """Return the offset for classes that were matched by name, and the offset for class numbers.

    The two differ if the model's class names include the background class.
    """
    known = match.own_names or outputs.names
    all_named = known is not None and len(known) == outputs.count
    if given is None:
        unnamed_background = int(outputs.count == 1001 and not all_named)
        return unnamed_background, unnamed_background or outputs.imagenet_start or 0
    if given and match.by_name and (all_named or given < 0 or (outputs.count == 1000 and known is None)):
        raise EvalError(
            f"--label-offset {given} would move classes off the outputs that their names matched. Leave it out."
        )
    return 0 if all_named or outputs.count == 1000 else max(given, 0), given


def _check_counted_from_zero(numbers: Collection[int], outputs: ModelClasses, *, mapped: bool) -> list[Finding]:
    """Refuse class numbers that plainly count from 1, and return a finding for those that may."""
    low, high = min(numbers), max(numbers)
    if outputs.imagenet_start is not None and low >= 1 and high == imagenet.CLASS_COUNT:
        raise EvalError(
            "The labels run up to 1000, as the ids of the ILSVRC devkit do. Those are in another order than a "
            "model's outputs, so no shift makes them right: give --label-map the devkit's map_clsloc.txt. If they are "
            f"the usual order counted from 1, give --label-offset {0 if outputs.count == 1001 else -1}."
        )
    if mapped:
        return []
    if low >= 1 and high == outputs.count:
        raise EvalError(
            f"The labels run from {low} to {high}, but the model's outputs from 0 to {high - 1}. "
            "If the labels count from 1, give --label-offset -1."
        )
    if low >= 1:
        return [
            codes.CLASS_ORDER_ASSUMED(
                "No image has the label 0, but the labels are taken as output indices, which count from 0. If they "
                "count from 1, shift them with --label-offset. If they are other ids, such as the ILSVRC devkit's, "
                "give --label-map."
            )
        ]
    if outputs.count is not None and high + 1 == len(numbers) < outputs.count - (outputs.count == 1001):
        return [
            codes.CLASS_ORDER_ASSUMED(
                f"The labels 0 to {high} are taken as the first of the model's {outputs.count} outputs. "
                "If they number a subset of its classes, give --label-map."
            )
        ]
    return []


def _within(indices: Mapping[int, int], data: DataClasses, count: int, offset: int) -> dict[int, int]:
    """Return the mapping without labels that lie outside the outputs. Such a label with images is an error."""
    outside = [data.names[label] for label, index in indices.items() if label in data.used and not 0 <= index < count]
    if outside:
        raise EvalError(
            f"The model has {count} outputs, and none for the labels {some(outside)}"
            f"{f', shifted by {offset}' if offset else ''}. Check the model and --label-offset, or say which class "
            "each label is with --label-map."
        )
    return {label: index for label, index in indices.items() if 0 <= index < count}


def _output_names(names: Sequence[str], count: int, offset: int) -> list[str]:
    known = dict(enumerate(names, offset))
    if names and offset == 1:
        known[0] = "background"
    return [known.get(index, str(index)) for index in range(count)]
