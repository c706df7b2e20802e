"""Checks the arguments of a call against the signature and the annotations of an op or a preset."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from olive_image_eval.errors import suggest
from olive_image_eval.preprocess.grammar import Call


def bind(function: Callable[..., Any], call: Call) -> inspect.BoundArguments:
    """Bind a call's arguments to a function's parameters, and convert each to its annotated type."""
    signature = inspect.signature(function, eval_str=True)
    parameters = signature.parameters
    unknown = [name for name in call.kwargs if name not in parameters]
    usage = f"It takes {', '.join(parameters) or 'no arguments'}."
    try:
        bound = signature.bind(*call.args, **call.kwargs)
    except TypeError as error:
        if unknown:
            raise call.fault(f"unknown argument {unknown[0]!r}.{suggest(unknown[0], parameters)} {usage}") from None
        raise call.fault(f"{error}. {usage}") from None
    for name, value in bound.arguments.items():
        parameter = parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            bound.arguments[name] = tuple(_checked(item, parameter, call) for item in value)
        elif parameter.kind is not parameter.VAR_KEYWORD:
            bound.arguments[name] = _checked(value, parameter, call)
    return bound


def _checked(value: Any, parameter: inspect.Parameter, call: Call) -> Any:
    if parameter.annotation is parameter.empty:
        return value
    # Wrapped in a tuple, because pydantic takes a configuration for every type but a class of its own.
    adapter = TypeAdapter(tuple[parameter.annotation], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[name-defined]
    try:
        return adapter.validate_python((value,))[0]
    except ValidationError as error:
        raise call.fault(f"{parameter.name}={value!r:.80} does not fit: {why_invalid(error)}.") from None


def why_invalid(error: ValidationError) -> str:
    """Return pydantic's first complaint, or that of our own validator, to follow a colon in a message."""
    problem = error.errors()[0]
    reason = str(problem.get("ctx", {}).get("error", problem["msg"]))
    return reason[0].lower() + reason[1:]
