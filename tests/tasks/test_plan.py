"""What a run finds out about its classes and images before it scores any."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from olive_image_eval import EvalError

ANSWERS = [0, 1, 2] * 4


def naming(bench, file, names):
    path = bench.classifier(file, ANSWERS, classes=3)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"names": json.dumps(names)})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("names", "labels", "cure"),
    [
        (["Ant", "bee", "cat"], None, None),
        (["bee", "ant", "cat"], None, "same order"),
        (["bee", "ant", "cat"], ["ant", "bee", "cat"], "same order"),
        (["ant", "bee", "feline"], None, "--labels"),
        (["ant", "bee", "feline"], ["ant", "bee", "cat"], None),
    ],
)
def test_models_must_name_the_same_classes(bench, names, labels, cure):
    given = naming(bench, "float", ["ant", "bee", "cat"]), naming(bench, "int8", names), bench.listing(ANSWERS)
    if cure:
        with pytest.raises(EvalError, match=cure):
            bench.compare(*given, labels=labels)
    else:
        assert bench.compare(*given, labels=labels).run.labels.class_names == ["ant", "bee", "cat"]


def test_pictures_that_come_out_black_stop_the_run(bench):
    (bench.folder / "scans").mkdir()
    for value in (300, 600, 1000):
        Image.fromarray(np.full((1, 1), value, np.uint16)).save(bench.folder / "scans" / f"{value}.png")
    model = bench.classifier("float", [0, 1] * 1000)
    with pytest.raises(EvalError, match="bits=10"):
        bench.compare(model, model, bench.folder / "scans", min_agreement="50%")
