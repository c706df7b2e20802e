"""Recall and precision for each class, and the limit on one class's recall."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from olive_image_eval.errors import EvalError, some, suggest
from olive_image_eval.facts import LabelFacts
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.metric import Check, Metric, check
from olive_image_eval.gate.rates import EXACT_SHARE
from olive_image_eval.gate.result import ClassFigures
from olive_image_eval.gate.subgroups import Correctness, Subgroup


def class_figures(marked: Correctness, classes: Sequence[Subgroup], count: int) -> list[ClassFigures]:
    """Return the recall and precision of each class that has images. The model has `count` classes."""
    answers = marked.evidence.candidate["top_k"][:, 0]
    weights = marked.evidence.weights(marked.among) * (answers >= 0)
    named, rightly = (np.bincount(np.maximum(answers, 0), each, count) for each in (weights, weights * marked.after))
    counts = {int(group.key[1]): group.counted.in_images() for group in classes if group.counted.total}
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
    """Return the class that a user means by the data's name for it, the model's name, or its number."""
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
        raise EvalError(
            f"--min-recall: {name!r} may be the classes {some(sorted(found))}. Give the number of the class that you "
            "mean."
        )
    if not found:
        known = [*labels.class_names, *labels.mapping]
        raise EvalError(
            f"--min-recall: there is no class {name!r} among {some(labels.class_names)}.{suggest(name, known)}"
        )
    return found.pop()


def check_recalls(
    limits: Mapping[str, float], classes: Sequence[Subgroup], labels: LabelFacts, evidence: Evidence
) -> Iterator[Check]:
    """Hold the recall of each named class against its limit."""
    counts = {group.key[1]: group.counted for group in classes if group.counted.total}
    for name, limit in limits.items():
        if outcomes := counts.get(find_class(name, labels)):
            metric = Metric(name="recall", title=f"Recall of {name!r}", option="min_recall", subject=name)
            recall = EXACT_SHARE.interval(outcomes, evidence.method, evidence.alpha)
            found, shown = check(metric.measured(recall), limit, evidence.method), find_class(name, labels)
            # The tables call a class by the model's name for it, which need not be the one that was typed.
            yield found.replace(also_about=[*{labels.class_names[shown]} - {name}] * (found.verdict != "pass"))
        elif evidence.method == "anytime":
            summary = f"No image of {name!r} was judged before the run ended."
            yield Check(
                name="min_recall", subject=name, verdict="inconclusive", limit=limit, estimate=0, summary=summary
            )
        else:
            raise EvalError(f"--min-recall cannot be measured: no image of the class {name!r} was judged.")
