"""Spells out the commands that a report offers for pasting."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from olive_image_eval.facts import RunFacts
from olive_image_eval.options.base import flag
from olive_image_eval.options.run import CompareOptions


def pasteable(words: list[str], options: Mapping[str, Any]) -> str:
    """Return an `olive-image-eval` command with these words and options, quoted for this system's shell."""
    return " ".join(filter(None, [_joined(["olive-image-eval", *words]), flags(options)]))


def flags(options: Mapping[str, Any]) -> str:
    """Return the options as the flags of a command, quoted for this system's shell."""
    return _joined([word for name, value in options.items() for word in _flags(name, value)])


def repeating(run: RunFacts) -> str | None:
    """Return the command that judges the same models on the same images again, or None for Python objects."""
    models = [model.given_as for model in run.models if model.given_as]
    if len(models) < len(run.models) or run.data.given_as is None:
        return None
    options = {name: value for name, value in run.options.items() if name in CompareOptions.model_fields}
    return pasteable(
        ["compare" if len(models) > 1 else "evaluate", *models], {"data": run.data.given_as, **options, **run.limits}
    )


def rerunning(run: RunFacts) -> str | None:
    """Return the command that makes the run again under its present limits. For a workflow that includes publishing."""
    return pasteable(["run"], {"config": run.workflow, **run.limits}) if run.workflow else repeating(run)


def judging_again(run: RunFacts, folder: Path, new_labels: Sequence[Path] = ()) -> str:
    """Return the command that finishes the run under its present limits. For `tune` that includes publishing."""
    if not run.tuned:
        return pasteable(["report", str(folder)], {"new_labels": list(new_labels)})
    options = {name: value for name, value in run.tuned.items() if value is not None} | run.limits
    labels = dict.fromkeys(map(str, [*run.options.get("new_labels", ()), *new_labels]))
    return pasteable(["tune", str(options.pop("model"))], options | {"new_labels": list(labels)})


def invocation() -> str:
    """Return the command that started this process."""
    return _joined([Path(sys.argv[0]).name, *sys.argv[1:]])


def _joined(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _flags(name: str, value: object) -> Iterator[str]:
    if value is True:
        yield flag(name)
    elif isinstance(value, dict):
        yield from _flags(name, [f"{key}={item}" for key, item in value.items()])
    else:
        for item in value if isinstance(value, list) else [value]:
            yield from (flag(name), str(item))
