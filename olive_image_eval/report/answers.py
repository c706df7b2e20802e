"""What a model said of single images, whatever the task. The gallery and the CSV are made of this."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from olive_image_eval.records import Records
from olive_image_eval.tasks import task_of
from olive_image_eval.tasks.embedding import Embedding
from olive_image_eval.tasks.multilabel import Multilabel
from olive_image_eval.tasks.vectors import cosines

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Answer:
    finite: bool = True
    classes: dict[int, float] = field(default_factory=dict)
    """Those that it names, each with its probability, the likeliest first."""
    cosine: float | None = None
    """Of a candidate's embedding to the reference's."""


def answers_of(records: Records, model: int, rows: NDArray[np.intp]) -> Iterator[Answer]:
    task = task_of(records.facts)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        own = records.predictions[model][some]
        if isinstance(task, Embedding):
            found = cosines(records.predictions[0][some], own).tolist()
            answers = [Answer(cosine=cosine if model else None) for cosine in found]
        elif isinstance(task, Multilabel):
            answers = list(map(_given_labels, own["answers"], own["probabilities"]))
        else:
            best = zip(own["top_k"][:, 0].tolist(), own["probabilities"][:, 0].tolist(), strict=True)
            answers = [Answer(classes={label: probability}) for label, probability in best]
        for answer, is_finite in zip(answers, task.is_answered(own).tolist(), strict=True):
            yield answer if is_finite else Answer(finite=False)


def _given_labels(given: NDArray[np.bool_], probabilities: NDArray[np.float32]) -> Answer:
    labels = sorted(np.flatnonzero(given).tolist(), key=lambda label: -probabilities[label])
    return Answer(classes={label: float(probabilities[label]) for label in labels})
