"""Writes the table of ops in the docs from their signatures and docstrings.

python -m tests.preprocess.ops_table docs/preprocessing.md
"""

import inspect
import re
import sys
from pathlib import Path

from olive_image_eval.preprocess.registry import OPS, Factory

_TABLE = re.compile(r"^\| Op \| Does \|\n(\|.*\n)+", re.MULTILINE)


def with_table(page: str) -> str:
    """The page with its table of ops written anew."""
    rows = [f"| `{_usage(name, op.factory)}` | {_summary(op.factory)} |\n" for name, op in OPS.items() if op.built_in]
    return _TABLE.sub(lambda _: "".join(["| Op | Does |\n|---|---|\n", *rows]), page)


def _usage(name: str, factory: Factory) -> str:
    parameters = inspect.signature(factory).parameters.values()
    shown = [str(parameter.replace(annotation=parameter.empty)) for parameter in parameters]
    return f"{name}({', '.join(shown)})" if shown else name


def _summary(factory: Factory) -> str:
    return " ".join((inspect.getdoc(factory) or "").partition("\n\n")[0].split()).removesuffix(".")


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_table(path.read_text(encoding="utf-8")), encoding="utf-8")
