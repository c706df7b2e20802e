import json

import pytest

from olive_image_eval.data.labels import resolve_labels
from olive_image_eval.options.data import LabelOptions
from tests.data.samples import Labelled


def facts(names, outputs, model=None, **options):
    source = Labelled([0, 1], names)
    return resolve_labels(source, LabelOptions(**options), num_outputs=outputs, model_class_names=model).facts


@pytest.mark.parametrize(
    ("names", "outputs", "given", "expected"),
    [
        (["tench", "goldfish"], 1000, {}, "name"),
        (["a", "b"], 2, {"model": ["b", "a"]}, "name"),
        (["a", "b"], 2, {"labels": ["b", "a"]}, "user"),
        (None, 2, {"label_map": {"0": 1, "1": 0}}, "user"),
        (["a", "b"], 2, {}, "assumption"),
        (None, 2, {"labels": ["b", "a"]}, "assumption"),
        (["0", "1"], 2, {"model": ["b", "a"]}, "assumption"),
    ],
)
def test_what_decided_the_mapping(names, outputs, given, expected):
    assert facts(names, outputs, **given).matched_by == expected


@pytest.mark.parametrize("names", [None, ["a", "b", "empty"], ["00", "01"]])
@pytest.mark.parametrize(("outputs", "offset"), [(3, None), (3, -1), (1001, None)])
def test_a_map_to_outputs_is_never_shifted(tmp_path, names, outputs, offset):
    wanted = dict(zip(names or "01", [2, 0], strict=False))
    (tmp_path / "map.json").write_text(json.dumps({name: f"output {index}" for name, index in wanted.items()}))
    assert facts(names, outputs, label_map=str(tmp_path / "map.json"), label_offset=offset).mapping == wanted
