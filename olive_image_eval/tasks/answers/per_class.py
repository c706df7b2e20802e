"""Recall and precision, the limit on a class's recall, and the classes that were never judged."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.facts import LabelFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.groups import Group, Marks
from olive_image_eval.gate.limits import EXACT_SHARE, Rate, check_rate
from olive_image_eval.gate.result import Check, ClassFigures


def class_figures(marks: Marks, classes: Sequence[Group], count: int) -> list[ClassFigures]:
    answers = marks.evidence.candidate["top_k"][:, 0]
    weights = marks.evidence.weights(marks.among) * (answers >= 0)
    named, rightly = (np.bincount(np.maximum(answers, 0), each, count) for each in (weights, weights * marks.after))
    counts = {int(group.key[1]): group.counted for group in classes if group.counted.total}
    return [
        ClassFigures(
            label=label,
            images=round(of_class.total),
            recall=of_class.right_after / of_class.total,
            precision=rightly[label] / named[label] if named[label] else None,
        )
        for label, of_class in counts.items()
    ]


def find_class(name: str, labels: LabelFacts) -> int:
    """By the data's name for it, by the model's, or by its number; in any letter case where that is clear."""
    if not name:
        raise EvalError("--min-recall needs the class, as NAME=95%.")
    if name in labels.mapping:
        return labels.mapping[name]
    names = [*labels.mapping.items(), *((each, label) for label, each in enumerate(labels.class_names))]
    found = {label for each, label in names if each == name}
    found = found or {label for each, label in names if each.casefold() == name.casefold()}
    if not found and name.isdecimal() and int(name) < labels.num_outputs:
        return int(name)
    if len(found) > 1:
        raise EvalError(f"--min-recall: {name!r} may be the classes {some(sorted(found))}. Give the number.")
    if not found:
        known = [*labels.class_names, *labels.mapping]
        raise EvalError(
            f"--min-recall: there is no class {name!r} among {some(labels.class_names)}.{suggest(name, known)}"
        )
    return found.pop()


def check_recalls(
    limits: Mapping[str, float], classes: Sequence[Group], labels: LabelFacts, evidence: Evidence
) -> Iterator[Check]:
    method = evidence.method
    counts = {group.key[1]: group.counted for group in classes if group.counted.total}
    for name, limit in limits.items():
        if outcomes := counts.get(find_class(name, labels)):
            check = check_rate(
                Rate("min_recall", f"Recall of {name!r}", EXACT_SHARE, "top1"), limit, outcomes, method, evidence.alpha
            )
            yield check.model_copy(update={"subject": name})
        elif method == "anytime":
            summary = f"No image of {name!r} was judged before the run ended."
            yield Check(
                name="min_recall", subject=name, verdict="inconclusive", limit=limit, estimate=0, summary=summary
            )
        else:
            raise EvalError(f"--min-recall cannot be measured: no image of the class {name!r} was judged.")


def unjudged(judged: set[int], labels: LabelFacts) -> list[int]:
    background = max(labels.offset, 0)
    return [label for label in labels.subset or range(background, labels.num_outputs) if label not in judged]
