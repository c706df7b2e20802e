"""Generates the flags of the commands from the models in `options/`, so that each option is declared once."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from olive_image_eval.options.base import Options, flag
from olive_image_eval.options.limits import Limits

Command = Callable[..., int]
_PANELS = {
    "Limits": "Gate",
    "Source": "Data",
    "Selection": "Data",
    "Label": "Labels",
    "Runtime": "Provider",
    "Picture": "Output",
    "Tracking": "Output",
    "Labelling": "Gate",
    "Evidence": "Gate",
    "Group": "Data",
    "TaskLimits": "Task",
    "Reference": "Preprocess",
}
"""The panel of `--help-all` for each class of options that is not shown under its own name."""
_COMMON = (
    *("preprocess", "labels", "split", "task", "calibration", "max_samples"),
    *("max_drop", "min_agreement", "provider", "pick", "budget"),
)
"""The options that most people need. `--help` shows only these, besides a command's own."""


def with_flags(model: type[Options]) -> Callable[[Command], Command]:
    """Give a command a flag for each option. Those that the user set arrive in its `options` parameter.

    Values stay text: the model parses them, so a mistake gets the same message as in a workflow or in Python.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**arguments: Any) -> int:
            given = {name: value for name in model.model_fields if (value := arguments.pop(name)) or value == ""}
            options = {name: _shaped(name, model.model_fields[name], value) for name, value in given.items()}
            return command(**arguments, options=options)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
        parameters = [*own, *(_parameter(model, name) for name in model.model_fields)]
        with_options.__dict__["__signature__"] = inspect.Signature(parameters)
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_options

    return decorate


def _kinds(annotation: Any) -> Iterator[Any]:
    """Yield the types and literal values that an annotation allows, but not those of a list's or dict's items."""
    yield get_origin(annotation) or annotation
    if get_origin(annotation) not in (list, dict):
        for argument in get_args(annotation):
            yield from _kinds(argument)


def _parameter(model: type[Options], name: str) -> inspect.Parameter:
    """Return the parameter from which Typer makes the flag of one option."""
    field = model.model_fields[name]
    kinds = list(_kinds(field.annotation))
    group = next(base for base in reversed(model.__mro__) if name in getattr(base, "model_fields", ()))
    panel = "Task" if ".tasks." in group.__module__ else group.__name__.removesuffix("Options")
    if Literal in kinds:
        metavar = "|".join(["NUMBER"] * (float in kinds) + [kind for kind in kinds if isinstance(kind, str)])
    else:
        metavar = "NUMBER" if int in kinds or float in kinds else "TEXT"
    has_default = not field.is_required() and field.default not in (None, False, {}, [])
    option = typer.Option(
        flag(name),
        help=f"{field.description}{f' Default: {field.default}.' if has_default else ''}",
        metavar=None if bool in kinds else metavar,
        show_default=False,
        hidden=name not in _COMMON,
        rich_help_panel=_PANELS.get(panel, panel),
    )
    kind = bool if bool in kinds else list[str] | None if list in kinds or dict in kinds else str | None
    default = False if bool in kinds else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def _shaped(name: str, field: FieldInfo, value: Any) -> Any:
    """Return a repeatable flag's values as its option takes them: a dict of KEY=VALUE pairs, one string, or a list."""
    # The limits read their own lists: a class may have = in its name, and must not be named twice.
    if not isinstance(value, list) or name in Limits.model_fields:
        return value
    kinds = list(_kinds(field.annotation))
    if dict in kinds and all("=" in item for item in value):
        return dict(item.split("=", 1) for item in value)
    return value[0] if str in kinds and len(value) == 1 else value
