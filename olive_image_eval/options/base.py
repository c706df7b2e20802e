"""What all groups of options share: strict names, one kind of error, and shares written as 0.01 or 1%."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from olive_image_eval.errors import EvalError, suggest

LARGEST_BARE_DROP = 0.05


def flag(name: str) -> str:
    """Return the command line's spelling of an option: `max_drop` becomes `--max-drop`."""
    return "--" + name.replace("_", "-")


def parse_number(text: str) -> float:
    """Return the number for a fraction such as 0.01 or a percentage such as 1%."""
    try:
        # Decimal, so that "0.7%" is exactly the float that 0.007 is.
        return float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except ArithmeticError:
        raise ValueError(f"{text!r} is not a share: write a fraction such as 0.01, or 1%") from None


def parse_share(value: object) -> float:
    """Return a fraction or a percentage as a number, which must lie between 0 and 1."""
    text = str(value).strip()
    share = parse_number(text)
    if not 0 <= share <= 1:
        raise ValueError(f"{text} is not between 0 and 1: write a fraction such as 0.75, or 75%")
    return share


def parse_drop(value: object) -> float:
    """Return a loss of accuracy as a share. A large one needs the % sign, as 0.5 is usually meant as 0.5%."""
    text = str(value).strip()
    if not text.endswith("%") and parse_number(text) > LARGEST_BARE_DROP:
        raise ValueError(
            f"{text} would allow a drop of {float(text) * 100:g} points. "
            f"Write {float(text):g}% or {float(text) * 100:g}%, whichever you mean: above 5 points, a drop needs the "
            "% sign"
        )
    return parse_share(value)


def as_list(value: object) -> object:
    """Put a single value into a list, so that an option that may be repeated also takes one value."""
    return [value] if isinstance(value, str | os.PathLike) else value


def _path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Share = Annotated[float, BeforeValidator(parse_share)]
Drop = Annotated[float, BeforeValidator(parse_drop)]
PathText = Annotated[str, BeforeValidator(_path_as_text)]
"""A path or a Hub id. It stays text, as the user typed it, and the Python API may pass a `Path`."""


class Options(BaseModel):
    """A group of options. A field's description is its help text, and groups combine by inheritance."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Return the options for the values that a user gave, or raise an `EvalError` that names the wrong flag."""
        for name in values:
            if name not in cls.model_fields:
                raise EvalError(f"Unknown option {name!r}.{suggest(name, cls.model_fields)}")
        with _naming_the_flag():
            return cls.model_validate(values)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some options changed.

        The new values are parsed as a user's would be, and the rules between options are checked again.
        """
        changed = self.model_copy(update=changes)
        with _naming_the_flag():
            for name, value in changes.items():
                self.__pydantic_validator__.validate_assignment(changed, name, value)
        return changed


@contextmanager
def _naming_the_flag() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "dict_type":
            message = "Input should be KEY=VALUE, or an object in JSON"
        where = f"{flag(str(problem['loc'][0]))}: " if problem["loc"] else ""
        given = "" if problem["type"] in ("value_error", "missing") else f" (got {problem['input']!r})"
        raise EvalError(f"{where}{message}{given}.") from None
