"""Preprocessing comes from the user or from the models, and is never assumed."""

import json
import os
import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image

from olive_image_eval import EvalError, compare, evaluate, explain, export, rejudge, repair
from olive_image_eval.api.metadata import metadata_to_publish
from olive_image_eval.api.output import store_records
from olive_image_eval.engine.images import all_images
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.preprocess.registry import OPS
from olive_image_eval.runners.onnx.metadata import NAMES, PREPROCESS, REFERENCE_PREPROCESS, write_metadata
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.store.records_file import read_records
from olive_image_eval.workflow.template import draft_workflow
from tests.diagnose.models import DIGITS, cnn, quantized
from tests.scripted import CLASSES, make_world, save_model

UNIT, BYTES = "decode|value_range(0, 1)", "decode|value_range(0, 255)"
FAST = {"no_latency": True, "group_by": "none"}
MISSING = "Nothing says how to preprocess"


@pytest.fixture
def world(tmp_path):
    return make_world(tmp_path, both_right=32)


def published(model, world, **given):
    options = MeasureOptions.parse(given)
    write_metadata(model, metadata_to_publish(all_images(world.data, options), options, inspect_model(model)))
    return {each.key: each.value for each in onnx.load(model).metadata_props}


def refusal(function, *models, **options):
    with pytest.raises(EvalError) as caught:
        function(*models, **options)
    return str(caught.value)


def test_every_way_in_stops(tmp_path):
    reference = cnn(tmp_path / "float.onnx")
    candidate, digits = quantized(reference), {"data": DIGITS["data"], "split": "test", "max_samples": 8}
    assert MISSING in refusal(evaluate, reference, **digits)
    assert MISSING in refusal(compare, reference, candidate, **digits, allow="preprocessing_assumed")
    assert MISSING in refusal(compare, lambda batch: batch, candidate, **digits)
    assert MISSING in refusal(explain, reference, candidate, **digits)
    assert MISSING in refusal(repair, reference, candidate, **digits, reserve=4, out=tmp_path / "repair")
    assert MISSING in refusal(export, candidate, **digits, out=tmp_path / "kit")
    assert MISSING in refusal(
        lambda: draft_workflow(str(reference), DIGITS["data"], "cpu", tmp_path, {"split": "test"})
    )


def test_the_message_names_the_preset_that_works(tmp_path):
    """The model tells four grey levels apart, on a scale from -1 to 1."""
    for serial in range(60):
        (folder := tmp_path / str(serial % 4)).mkdir(exist_ok=True)
        Image.new("L", (9, 9), 20 + serial % 4 * 64 + serial // 4).save(folder / f"{serial}.png")

    def model(batch):
        return -np.abs(batch.mean(axis=(1, 2, 3))[:, None] - np.array([-0.75, -0.25, 0.25, 0.75]))

    message = refusal(evaluate, model, data=tmp_path, **FAST)
    assert re.search(r"Top-1 accuracy on \d+ images: 100.00% with", message)
    (flag,) = re.findall(r'--preprocess "(.*)"$', message)
    assert flag.endswith("value_range(-1, 1)")
    assert evaluate(model, data=tmp_path, preprocess=flag, **FAST).reference.top1 == 1
    assert "accuracy" not in refusal(evaluate, model, data=tmp_path, label_column="none")


def test_the_message_says_when_presets_cannot_be_told_apart(world):
    message = refusal(evaluate, world.reference, data=world.data)
    assert ("cannot tell the first from" in message, "resize((2, 8)" in message) == (True, True)
    assert '--preprocess "' not in message


def test_stored_outputs_need_no_preprocessing(world):
    files = sorted(world.data.rglob("*.png"))
    ids, scores = (
        [f"{each.parent.name}/{each.name}" for each in files],
        np.eye(CLASSES)[[int(each.parent.name) for each in files]],
    )
    np.savez(outputs := world.root / "board.npz", id=ids, output=5 * scores)
    report = evaluate(outputs, data=world.data, out=world.out, **FAST)
    assert (report.reference.top1, report.run.preprocess.ops, report.exit_code) == (1, "", 0)
    assert compare(world.out, outputs, data=world.data, max_drop="20%", **FAST).verdict == "pass"
    assert MISSING in refusal(compare, world.out, world.candidate, data=world.data)
    assert compare(world.out, world.twin, data=world.data, preprocess=UNIT, max_drop="20%", **FAST).verdict == "pass"


def test_a_run_that_a_release_stored_with_assumed_preprocessing_is_a_doubt(world):
    compare(world.reference, world.twin, data=world.data, preprocess=UNIT, max_drop="20%", out=world.out, **FAST)
    records = read_records(world.out)
    options = {name: value for name, value in records.facts.options.items() if name != "preprocess"}
    facts = records.facts.replace(preprocess=records.facts.preprocess.replace(assumed=True), options=options)
    store_records(world.out, replace(records, facts=facts))
    report = rejudge(world.out)
    assert (report.exit_code, "--allow preprocessing_assumed" in report.summary) == (2, True)
    assert rejudge(world.out, allow="preprocessing_assumed").verdict == "pass"
    assert "preprocessing_assumed" in refusal(evaluate, world.out, data=world.data, min_accuracy="50%", **FAST)
    assert MISSING in refusal(compare, world.out, world.twin, data=world.data, baseline_model="float")


def test_a_published_model_needs_no_flags_and_lends_to_its_reference(world):
    names = [f"class {letter}" for letter in "hgfedcba"]
    for number, name in enumerate(names):
        (world.data / str(number)).rename(world.data / name)
    published(world.twin, world, preprocess=UNIT, labels=names)
    assert evaluate(world.twin, data=world.data, **FAST).reference.top1 == 1
    report = compare(world.reference, world.twin, data=world.data, max_drop="20%", **FAST)
    assert (report.verdict, report.reference.top1, report.run.labels.class_names) == ("pass", 1, names)
    assert (report.run.preprocess.ops, report.run.preprocess.origin) == (UNIT, "the metadata of twin")
    assert export(world.twin, data=world.data, out=world.root / "kit").feeding.options["preprocess"] == UNIT
    assert evaluate(world.twin, data=world.data, preprocess=BYTES, **FAST).run.preprocess.ops == BYTES


def test_each_model_is_fed_as_it_says(world):
    published(world.reference, world, preprocess=BYTES)
    published(world.twin, world, preprocess=UNIT)
    run = compare(world.reference, world.twin, data=world.data, **FAST).run
    assert (run.models[0].preprocess.ops, run.preprocess.ops) == (BYTES, UNIT)
    assert "one at a time" in refusal(compare, world.candidate, [world.reference, world.twin], data=world.data)


def test_a_model_whose_reference_was_fed_otherwise_lends_nothing(world):
    assert published(world.twin, world, preprocess=UNIT, reference_preprocess=BYTES)[REFERENCE_PREPROCESS] == BYTES
    assert f'--reference-preprocess "{BYTES}"' in refusal(compare, world.reference, world.twin, data=world.data)
    run = compare(world.reference, world.twin, data=world.data, reference_preprocess=BYTES, **FAST).run
    assert (run.models[0].preprocess.ops, run.preprocess.ops) == (BYTES, UNIT)
    assert REFERENCE_PREPROCESS not in published(world.twin, world, preprocess=UNIT)


@pytest.mark.parametrize(("count", "is_stored"), [(CLASSES, True), (3, False)])
def test_a_configuration_is_stored_as_ops_with_the_names_that_fit(world, count, is_stored):
    (folder := world.root / "my-model").mkdir()
    names, pixels = list("abcdefgh"[:count]), {"input_size": [3, 8, 8], "mean": [0, 0, 0], "std": [1, 1, 1]}
    (folder / "config.json").write_text(json.dumps({"label_names": names, "pretrained_cfg": pixels}))
    metadata = published(world.twin, world, preprocess=folder)
    assert metadata[PREPROCESS].startswith("decode(")
    assert ("my-model" in str(metadata), metadata.get(NAMES)) == (False, json.dumps(names) if is_stored else None)


def test_no_path_is_stored_and_what_is_missing_is_named(world):
    (script := world.root / "ops.py").write_text(
        "from olive_image_eval import register_op\nregister_op('unchanged')(lambda table=None: lambda image: image)\n"
    )
    published(world.twin, world, preprocess=f"{UNIT}|unchanged", ops_script=script)
    del OPS["unchanged"]
    assert "--ops-script" in refusal(evaluate, world.twin, data=world.data)
    assert evaluate(world.twin, data=world.data, ops_script=script, **FAST).reference.top1 == 1
    (mean := world.root / "mean.txt").write_text("0\n" * 48)
    for op in (f"subtract_mean('{mean}')", f"unchanged(table=['{mean}', 2])"):
        assert world.root.name not in str(published(world.twin, world, preprocess=f"{UNIT}|{op}", ops_script=script))
        assert ".../mean.txt" in refusal(evaluate, world.twin, data=world.data, ops_script=script)
    del OPS["unchanged"]


@pytest.mark.parametrize("text", ["owner/model", "./folder", "decode|subtract_mean('mean.txt')", " "])
def test_metadata_cannot_name_a_file_or_a_hub_model(world, text):
    write_metadata(world.twin, {PREPROCESS: text})
    assert "The metadata of twin" in refusal(evaluate, world.twin, data=world.data)


@pytest.mark.parametrize("external", [False, True])
def test_writing_metadata_changes_nothing_else(tmp_path, external):
    path = save_model(tmp_path / "a.onnx", 0, external=external)
    model = onnx.load(path, load_external_data=False)
    model.functions.add(name="after_the_metadata", domain="own")
    onnx.helper.set_model_props(model, {"author": "Zoë", PREPROCESS: "old" * 100})
    path.write_bytes(original := model.SerializeToString())
    os.link(path, tmp_path / "linked.onnx")
    write_metadata(path, {PREPROCESS: UNIT, NAMES: None})
    onnx.helper.set_model_props(model, {"author": "Zoë", PREPROCESS: UNIT})
    assert (onnx.load(path, load_external_data=False), (tmp_path / "linked.onnx").read_bytes()) == (model, original)
