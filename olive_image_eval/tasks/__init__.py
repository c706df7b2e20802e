"""What a model's output means. A task is one file, and one line in this table."""

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import RunFacts
from olive_image_eval.tasks.base import Task
from olive_image_eval.tasks.binary import Binary
from olive_image_eval.tasks.classification import Classification
from olive_image_eval.tasks.embedding import Embedding
from olive_image_eval.tasks.multilabel import Multilabel
from olive_image_eval.tasks.zero_shot import ZeroShot

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "binary": Binary,
    "multilabel": Multilabel,
    "embedding": Embedding,
    "zero-shot": ZeroShot,
}


def task_of(run: RunFacts) -> Task:
    if run.task.name not in TASKS:
        raise EvalError(f"The task {run.task.name!r} is from a later olive-image-eval. Upgrade to judge it.")
    return TASKS[run.task.name](run)
