"""Tasks say what a model's outputs mean. Each task is one folder, and one line in the table here.

A task's folder is imported only when the task is used, so that `--help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from olive_image_eval.errors import EvalError

if TYPE_CHECKING:
    from olive_image_eval.facts import RunFacts
    from olive_image_eval.tasks.base import Task

DEFAULT_TASK = "classification"
TASKS = {
    "detection": f"{__name__}.detection.task:Detection",
    "zero-shot": f"{__name__}.zero_shot.task:ZeroShot",
    "segmentation": f"{__name__}.segmentation.task:Segmentation",
    "binary": f"{__name__}.binary.task:Binary",
    "embedding": f"{__name__}.embedding.task:Embedding",
    "multilabel": f"{__name__}.multilabel.task:Multilabel",
    "classification": f"{__name__}.classification.task:Classification",
}
"""The module and class of each task. Without `--task`, the first task that recognises the models is chosen."""


def task_type(name: str | None) -> "type[Task]":
    """Return the class of the task with this name or, without a name, of the default task."""
    if (name := name or DEFAULT_TASK) not in TASKS:
        raise EvalError(f"The task {name!r} is from a later olive-image-eval. Upgrade to judge it.")
    module, _, attribute = TASKS[name].partition(":")
    found: type[Task] = getattr(import_module(module), attribute)
    return found


def task_of(run: "RunFacts") -> "Task":
    """Return the task of a run."""
    return task_type(run.task.name)(run)


def task_with_boxes() -> str:
    """Return the name of the task that judges a model whose graph decodes boxes."""
    return next(name for name in TASKS if task_type(name).setup.reads_boxes)
