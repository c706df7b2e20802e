"""What the gate's suite is made of. A file `pairs_*.py` lists its pairs in `PAIRS`, and test_pairs.py runs them all.

Every image spells out a serial number, and every model looks its output up by that number. So a pair is a table of
outputs, though it goes through real files and real sessions.
"""

import csv
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from olive_image_eval import compare

PREPROCESS = "decode|value_range(0, 255)"
SAME = object()


@dataclass(frozen=True)
class Row:
    label: int | None
    before: int
    after: int
    columns: dict = field(default_factory=dict)
    copy_of: int | None = None
    """The place of the row whose picture this one repeats."""


def images(count, label, before=SAME, after=SAME, **columns):
    """The reference answers the label, and the candidate as the reference, unless they are given."""
    before = label if before is SAME else before
    return [Row(label, before, before if after is SAME else after, columns)] * count


def right(per_class, classes=range(10), **columns):
    return [row for label in classes for row in images(per_class, label, **columns)]


def pasted(rows, times):
    return [Row(r.label, r.before, r.after, r.columns, at) for _ in range(times) for at, r in enumerate(rows)]


class Bench:
    def __init__(self, folder: Path, pool: Path):
        self.folder, self._pool, self.out = folder, pool, folder / "out"

    def picture(self, serial):
        path = self._pool / f"{serial}.png"
        if not path.exists():
            Image.new("RGB", (1, 1), (serial % 256, serial // 256, 0)).save(path)
        return path

    def model(self, name, outputs, activation=None):
        """Gives `outputs[n]` for the picture n, through the operator `activation` if there is one."""
        nodes = [
            helper.make_node("Flatten", ["x"], ["pixel"]),
            helper.make_node("MatMul", ["pixel", "digits"], ["number"]),
            helper.make_node("Round", ["number"], ["whole"]),
            helper.make_node("Cast", ["whole"], ["serial"], to=TensorProto.INT64),
            helper.make_node("Gather", ["table", "serial"], ["found"]),
            helper.make_node(activation or "Identity", ["found"], ["y"]),
        ]
        constants = {"digits": np.array([1, 256, 0], np.float32), "table": np.asarray(outputs, np.float32)}
        graph = helper.make_graph(
            nodes,
            name,
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 1, 1])],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(value, key) for key, value in constants.items()],
        )
        path = self.folder / f"{name}.onnx"
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
        return path

    def classifier(self, name, answers, classes=10):
        noise = np.random.default_rng(0).uniform(0, 1, (len(answers), classes))
        return self.model(name, 5 * np.eye(classes)[answers] + noise)

    def listing(self, labels, serials=None, name="list.csv", **columns):
        """A label of None is left empty."""
        path = self.folder / name
        pictures = [self.picture(serial) for serial in (range(len(labels)) if serials is None else serials)]
        with path.open("w", newline="") as file:
            table = zip(pictures, labels, *columns.values(), strict=True)
            csv.writer(file).writerows([["path", "label", *columns], *table])
        return path

    def class_folders(self, labels, names):
        for serial, label in enumerate(labels):
            (self.folder / "images" / names[label]).mkdir(parents=True, exist_ok=True)
            os.link(self.picture(serial), self.folder / "images" / names[label] / f"{serial}.png")
        return self.folder / "images"

    def data(self, rows):
        serials = [at if row.copy_of is None else row.copy_of for at, row in enumerate(rows)]
        columns = {name: [row.columns[name] for row in rows] for name in rows[0].columns}
        return self.listing([row.label for row in rows], serials, **columns)

    def compare(self, reference, candidates, data, **options):
        quick = {"preprocess": PREPROCESS, "no_latency": True, "no_cache": True, "no_thumbnails": True, "threads": 1}
        quick |= {} if "group_pattern" in options else {"group_by": "none"}  # The pictures differ in one pixel's value.
        return compare(reference, candidates, data=data, **{**quick, **options})

    def judge(self, rows, classes=10, folders=None, **options):
        """`folders` names the classes, for class folders in the place of a list."""
        reference = self.classifier("float", [row.before for row in rows], classes)
        candidate = self.classifier("int8", [row.after for row in rows], classes)
        data = self.class_folders([row.label for row in rows], folders) if folders else self.data(rows)
        return self.compare(reference, candidate, data, **options)


@dataclass(frozen=True)
class Pair:
    name: str
    run: Callable[[Bench], object]
    """Gives the report, or raises EvalError."""
    verdict: str
    because: str | None = None
    """The name of a check that must have that verdict, or words of the error."""


def _runner(case, options):
    return (lambda bench: case(bench, **options)) if callable(case) else (lambda bench: bench.judge(case, **options))


def broken(name, case, verdict, because, **options):
    """`case` is a list of rows, or a function from a bench and the options to the report."""
    assert verdict != "pass"
    return Pair(name, _runner(case, options), verdict, because)


def healthy(name, case, **options):
    return Pair(name, _runner(case, options), "pass")
