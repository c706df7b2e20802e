"""Finds the model's class for each class of the data: by name, by number or, as a last resort, by order."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from olive_image_eval.data import codes
from olive_image_eval.data.entries import Label, whole_number
from olive_image_eval.data.labels import imagenet
from olive_image_eval.data.labels.outputs import MatchedBy, ModelClasses
from olive_image_eval.errors import EvalError, some
from olive_image_eval.findings import Finding

_OUTPUT = re.compile(r"output ([0-9]{1,9})")


@dataclass(frozen=True)
class DataClasses:
    """The classes of the data."""

    names: dict[int, str]
    """For each label that an entry may have: its class name, or its number as text."""
    used: Collection[int]
    """The labels that have images. Other labels keep their place in the class order, but need no match."""
    named: bool
    """The source declares its classes, as folders do, where a column of bare numbers does not."""
    has_unlabelled: bool = False

    @property
    def says_yes_or_no(self) -> bool:
        """Whether the only labels are 1 and -1. Then -1 means no, where otherwise it marks an unlabelled image."""
        return set(map(whole_number, self.used_names)) == {-1, 1}

    @property
    def used_names(self) -> list[str]:
        """The names of the classes that have images."""
        return [name for label, name in self.names.items() if label in self.used]


@dataclass
class ClassMatch:
    """The model's class for each label of the data, and how it was found."""

    origin: str
    matched_by: MatchedBy | None
    by_name: dict[int, int] = field(default_factory=dict)
    """Labels that were matched by name, each with its position among the model's class names."""
    by_number: dict[int, int] = field(default_factory=dict)
    """Labels that are class numbers, each with its number before any offset is added."""
    by_output: dict[int, int] = field(default_factory=dict)
    """Labels that `--label-map` sends to an output such as `output 3`. No offset is added to these."""
    own_names: list[str] | None = None
    """The data's class names, if the model has none and they are used in its place."""
    findings: list[Finding] = field(default_factory=list)


def match_classes(data: DataClasses, outputs: ModelClasses, label_map: Mapping[str, Label] | None) -> ClassMatch:
    """Match the data's classes to the model's by `--label-map`, by number, by name or, failing those, by order."""
    if not data.used:
        return ClassMatch("the data has no labels", None)
    if label_map is not None:
        return _through_map(data, outputs, label_map)
    numbers = {label: number for label, name in data.names.items() if (number := whole_number(name)) is not None}
    if data.says_yes_or_no:
        return _match_yes_or_no(data, {label: numbers[label] for label in data.used}, outputs)
    if all(label in numbers for label in data.used):
        return _match_numbers(data, {label: number for label, number in numbers.items() if number != -1}, outputs)
    if outputs.names is None and not _is_imagenet(data, outputs.count):
        return _own_order(data, outputs.count)
    match = ClassMatch(
        f"by name, to {outputs.origin}", outputs.matched_by, _match_names(data.names, data.used, outputs)
    )
    if outputs.count is None and not all(map(imagenet.is_synset, data.used_names)) and len(data.names) < 1000:
        match.findings.append(
            codes.IMAGENET_NAMES_ASSUMED(
                f"The classes {some(data.used_names)} are all ImageNet names, and were given their indices among its "
                "1,000 classes. If the model has classes of its own, list them in `labels`."
            )
        )
    names_of: dict[int, dict[str, str]] = defaultdict(dict)
    for label, index in match.by_name.items():
        if label in data.used:
            names_of[index][imagenet.name_key(data.names[label])] = data.names[label]
    if merged := next((names for names in names_of.values() if len(names) > 1), None):
        message = (
            f"The classes {some(merged.values())} all match one class of the model, so mistaking one for another "
            "would count as right. Say which class each of them is with --label-map."
        )
        match.findings.append(codes.CLASSES_MERGED(message))
    return match


def _match_yes_or_no(data: DataClasses, numbers: dict[int, int], outputs: ModelClasses) -> ClassMatch:
    """Match the labels 1 and -1 to a binary model's classes 1 and 0, or to classes that have those names."""
    if {"-1", "1"} <= set(outputs.names or ()):
        return _match_numbers(data, numbers, outputs)
    if (outputs.count or 0) > 2:
        raise EvalError(
            f"The labels are only 1 and -1, which means yes and no, but the model has {outputs.count} classes. "
            "Map both with --label-map, where -1 as the class stands for no label."
        )
    by_number = {label: max(number, 0) for label, number in numbers.items()}
    return ClassMatch("the data's 1 and -1, as yes and no", "assumption", by_number=by_number)


def _match_names(names: Mapping[int, str], used: Collection[int], outputs: ModelClasses) -> dict[int, int]:
    listed = list(names.values())
    if listed == outputs.names:
        return {label: index for index, label in enumerate(names)}
    # The 1,000 may follow a background class.
    start = max(len(listed) - imagenet.CLASS_COUNT, 0)
    canonical = start <= 1 and imagenet.in_canonical_order(listed[start:])
    found, failed = {}, []
    for index, (label, name) in enumerate(names.items(), -start):
        matches = outputs.matches(name, [index] if canonical and index >= 0 else imagenet.candidates(name))
        if len(matches) == 1:
            found[label] = matches[0]
        elif label in used:
            failed.append((name, matches))
    if failed:
        more = f" Also unmatched: {some(name for name, _ in failed[1:])}." if failed[1:] else ""
        raise EvalError(
            f"{outputs.explain(*failed[0])}{more} "
            "Say which class is meant with --label-map, or give the model's class names with --labels."
        )
    return found


def _is_imagenet(data: DataClasses, count: int | None) -> bool:
    """Tell whether the data's class names are meant as ImageNet's, for a model that has no class names."""
    if count not in (None, 1000, 1001):
        return False
    if count is not None and count not in (len(data.names), len(data.used)):
        return True
    # The data's own order would fit too. A few ImageNet words prove nothing, and a few misspelt ones are an error.
    names = data.used_names
    known = sum(bool(imagenet.candidates(name)) for name in names)
    if all(map(imagenet.is_synset, names)):
        return known > 0
    return known > len(names) * (0.5 if len(names) >= 100 else 0.8)


def _own_order(data: DataClasses, count: int | None) -> ClassMatch:
    """Take the model's classes to be the data's, in the data's order. Their numbers must agree."""
    labels = [label for label in data.names if count in (None, len(data.names)) or label in data.used]
    names = [data.names[label] for label in labels]
    if count not in (None, len(labels)) and len(data.used) == 1:
        raise EvalError(
            f"All images have the one class {some(data.used_names)}, and the model has {count} outputs. If that is a "
            "folder above the classes, give --data that folder. If the labels are in a list, give --data that list. "
            "If it really is a class, say which one with --label-map."
        )
    if count not in (None, len(labels)):
        raise EvalError(
            f"The data has {len(data.names)} classes ({some(data.names.values())}) and the model {count} outputs, so "
            "they cannot be matched by their order. Give the model's class names, in output order, with --labels. If "
            "these are not classes, give --label-column none."
        )
    warning = (
        f"Nothing names the model's classes, so they are taken to be the data's, in its order: {some(names)}. "
        "If the model was trained on another order, give it with --labels."
    )
    empty = [name for label, name in data.names.items() if label not in data.used]
    if empty:
        warning += f" Classes without images {'keep their' if len(names) > len(data.used) else 'have no'} place: "
        warning += f"{some(empty)}."
    by_name = {label: index for index, label in enumerate(labels)}
    findings = [codes.CLASS_ORDER_ASSUMED(warning)]
    return ClassMatch("the data's own class order", "assumption", by_name, own_names=names, findings=findings)


def _match_numbers(data: DataClasses, numbers: dict[int, int], outputs: ModelClasses) -> ClassMatch:
    """Match labels that are numbers. They are class indices, unless the model's classes have them as names."""
    model_numbers = [whole_number(name) for name in outputs.names or ()]
    named = {number: index for index, number in enumerate(model_numbers) if number is not None}
    used = [number for label, number in numbers.items() if label in data.used]
    if all(number in named for number in used) and any(named[number] != number for number in used):
        if not data.named and max(used) < len(model_numbers):
            raise EvalError(
                f"The labels may be output indices or the names in {outputs.origin} ({some(outputs.names or ())}), and "
                "the two readings give different classes. Map each label to its output index with --label-map."
            )
        by_name = {label: named[number] for label, number in numbers.items() if number in named}
        return ClassMatch(f"by name, to {outputs.origin}", outputs.matched_by, by_name)

    match = ClassMatch("the data's class numbers", "assumption", by_number=numbers)
    if data.named and outputs.names is None and sorted(numbers.values()) != list(numbers.values()):
        match.findings.append(
            codes.CLASS_ORDER_ASSUMED(
                "The classes are named by numbers, and class 10 is taken to be output 10. If the model was trained on "
                f"them sorted as text ({some(data.names.values())}), as ImageFolder sorts, give that order with "
                "--labels."
            )
        )
    return match


def _through_map(data: DataClasses, outputs: ModelClasses, label_map: Mapping[str, Label]) -> ClassMatch:
    folded = {imagenet.name_key(key): target for key, target in label_map.items() if whole_number(key) is None}
    if data.named and not any(
        imagenet.name_key(name) in folded or str(whole_number(name)) in label_map for name in data.names.values()
    ):
        raise EvalError(
            f"--label-map maps none of the data's labels ({some(data.names.values())}). In each entry, put the data's "
            "label first and the model's class second."
        )
    if label_map.get("-1", -1) != -1 and data.has_unlabelled and -1 not in map(whole_number, data.used_names):
        raise EvalError(
            "--label-map gives -1 a class, but in this data -1 means no label, as an empty cell does. It is a class "
            "only where the labels are all 1 and -1. Replace -1 with the class in the data."
        )
    targets: dict[int, Label] = {}
    for label, name in data.names.items():
        number = whole_number(name)
        if number is None:
            targets[label] = label_map.get(name, folded.get(imagenet.name_key(name), name))
        elif str(number) in label_map:
            targets[label] = label_map[str(number)]
        elif label in data.used and (number != -1 or data.says_yes_or_no):
            # A name can be left to match by itself, but a number would pass for an index.
            raise EvalError(f"--label-map lacks the data's label {name}. Map it to a class, or to -1 for no label.")
    names = {label: target for label, target in targets.items() if isinstance(target, str)}
    numbers = {label: target for label, target in targets.items() if isinstance(target, int) and target != -1}
    exact = {
        label: int(output[1])
        for label, name in names.items()
        if (output := _OUTPUT.fullmatch(name)) and name not in (outputs.names or ())
    }
    names = {label: name for label, name in names.items() if label not in exact}
    _need_names([name for label, name in names.items() if label in data.used], outputs)
    return ClassMatch("through --label-map", "user", _match_names(names, data.used, outputs), numbers, exact)


def _need_names(names: Sequence[str], outputs: ModelClasses) -> None:
    if names and outputs.names is None and outputs.imagenet_start is None:
        raise EvalError(
            f"Nothing names the model's classes, so {some(names)} cannot be found among them. "
            "Map every class to a number in --label-map, or give --labels."
        )
