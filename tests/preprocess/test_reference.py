import inspect
import re
from pathlib import Path

from olive_image_eval.preprocess.registry import OPS
from tests.preprocess.ops_table import with_table


def test_every_op_describes_each_of_its_arguments():
    for name, op in OPS.items():
        if op.built_in:
            described = re.findall(r"^    (\w+): ", inspect.getdoc(op.factory), re.MULTILINE)
            assert described == list(inspect.signature(op.factory).parameters), name


def test_the_table_in_the_docs_is_current():
    page = (Path(__file__).parents[2] / "docs/preprocessing.md").read_text(encoding="utf-8")
    assert "| `mirror` |" in page
    assert page == with_table(page), "run: python -m tests.preprocess.ops_table docs/preprocessing.md"
