"""From `export` through run.py to a verdict."""

import ast
import json
import shutil
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from olive_image_eval import EvalError, compare, evaluate
from olive_image_eval.api.export import export
from olive_image_eval.cli.main import app
from tests.runners.onnx import exported
from tests.scripted import CLASSES, PREPROCESS, QUICK, rows, save_image, save_model


@pytest.fixture
def outputs(world, kit, run_kit):
    assert run_kit(kit, world.candidate, world.root / "int8.npz") == 0
    return world.root / "int8.npz"


def test_the_command_writes_what_the_manifest_and_the_list_say(world):
    kit = world.root / "kit"
    words = ["export", world.candidate, "--data", world.data, "--out", kit, "--preprocess", PREPROCESS]
    done = CliRunner().invoke(app, list(map(str, words)))
    assert (done.exit_code, "--preserve_io layout" in done.output) == (0, True)
    manifest = json.loads((kit / "manifest.json").read_text())
    assert [(each["dtype"], each["shape"]) for each in manifest["inputs"]] == [("float32", [3, 2, CLASSES])]
    listed = (kit / "input_list.txt").read_text().splitlines()
    assert listed == [name for image in manifest["images"] for name in image["files"]]
    for image, name in zip(manifest["images"], listed, strict=True):
        assert np.fromfile(kit / name, "<f4")[:CLASSES].argmax() == int(image["id"].split("/")[0])


def test_the_script_imports_only_numpy_and_onnx_runtime(kit):
    nodes = list(ast.walk(ast.parse((kit / "run.py").read_text())))
    names = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.split(".")[0] for name in names} - sys.stdlib_module_names == {"numpy", "onnxruntime"}


@pytest.mark.parametrize("form", [{}, {"batch": 5}, {"external": True}], ids=str)
def test_a_kit_gives_the_records_of_a_direct_run(world, run_kit, form):
    model, kit = save_model(world.candidate, 1, **form), world.root / "kit"
    export(model, data=world.data, out=kit, preprocess=PREPROCESS)
    assert run_kit(kit, model, kit / "int8.npz") == 0
    direct = compare(world.reference, model, data=world.data, out=world.root / "direct", **QUICK)
    through = compare(world.reference, kit / "int8.npz", data=world.data, out=world.out, max_latency_ms=1000)
    assert rows(world.out) == rows(world.root / "direct")
    ours, theirs = direct.run.models[1], through.run.models[1]
    assert (theirs.sha256, theirs.size_bytes, theirs.placement.nodes) == (
        ours.sha256,
        ours.size_bytes,
        ours.placement.nodes,
    )
    assert (theirs.timing.elsewhere, through.candidates[0].speedup, through.verdict) == (True, None, direct.verdict)


@pytest.mark.parametrize("make", [exported.integer_twin, exported.zip_map, exported.unbatched, exported.with_features])
def test_a_kit_reads_a_model_as_a_direct_run_does(tmp_path, run_kit, make):
    model, options = make(tmp_path / "m.onnx"), {"data": exported.colours(tmp_path), "preprocess": exported.SIGNED}
    export(model, out=tmp_path / "kit", **options)
    assert run_kit(tmp_path / "kit", model, tmp_path / "m.npz") == 0
    evaluate(model, out=tmp_path / "direct", no_latency=True, **options)
    assert evaluate(tmp_path / "m.npz", out=tmp_path / "through", **options).reference.top1 == 1
    assert rows(tmp_path / "through") == rows(tmp_path / "direct")


def test_one_kit_serves_both_sides(world, kit, outputs, run_kit):
    assert run_kit(kit, world.reference, world.root / "float.npz") == 0
    report = compare(world.root / "float.npz", outputs, data=world.data)
    assert (report.reference.top1, report.candidates[0].lost) == (1, 5)
    assert report.run.models[0].size_bytes == world.reference.stat().st_size


def test_integers_are_not_fed_to_a_model_that_may_have_another_scale(tmp_path, run_kit):
    model = exported.integer_twin(tmp_path / "m.onnx")
    export(model, data=exported.colours(tmp_path), out=tmp_path / "kit", preprocess=exported.SIGNED)
    for other in (exported.integer_twin(tmp_path / "o.onnx", "int8"), exported.plain(tmp_path / "f.onnx")):
        assert run_kit(tmp_path / "kit", other, tmp_path / "m.npz") == 2


@pytest.mark.parametrize("flags", [["--provider", "cuda"], ["--provider", "azure"], ["--device", "npu"]], ids=str)
def test_no_outputs_come_of_a_provider_that_did_not_run(world, kit, outputs, run_kit, flags):
    assert run_kit(kit, world.candidate, outputs, *flags) == 2
    assert not outputs.exists()
    assert outputs.with_suffix(".previous.npz").exists()


def test_a_damaged_tensor_is_refused(world, kit, run_kit):
    shutil.copy(kit / "inputs" / "000001.raw", kit / "inputs" / "000000.raw")
    assert run_kit(kit, world.candidate, kit / "out.npz") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider": "qnn"}, "ran with CPUExecutionProvider"),
        ({"device": "npu"}, "ran with cpu"),
        ({"min_speedup": 1}, "--min-speedup cannot be measured"),
        ({"preprocess": "decode|value_range(-1, 1)"}, "--reference-preprocess"),
    ],
)
def test_what_the_device_did_not_do_is_not_claimed(world, outputs, options, message):
    with pytest.raises(EvalError, match=message):
        compare(world.reference, outputs, data=world.data, **options)


def test_a_reference_may_be_declared_to_differ(world, outputs):
    report = compare(world.reference, outputs, data=world.data, provider="cpu", reference_preprocess="decode")
    assert report.candidates[0].lost == 5


def test_a_kit_of_other_images_is_an_error(world, outputs):
    save_image(world.data / "0" / "00000.png", (0, 0, 0), 999)
    with pytest.raises(EvalError, match=r"other images: 0/00000\.png"):
        compare(world.reference, outputs, data=world.data)


def test_invalid_images_are_skipped_on_both_machines(world, run_kit):
    (world.data / "0" / "00000.png").write_bytes(b"no picture")
    export(world.candidate, data=world.data, out=world.out, preprocess=PREPROCESS, skip_invalid=1)
    assert run_kit(world.out, world.candidate, world.out / "out.npz") == 0
    samples = evaluate(world.out / "out.npz", data=world.data, skip_invalid=1).samples
    assert (samples.evaluated, samples.skipped) == (22, 1)


def test_a_failed_export_keeps_the_earlier_kit_and_other_peoples_files(world, kit):
    before = (kit / "manifest.json").read_bytes()
    (kit / "out.npz").touch()
    export(world.candidate, data=world.data, out=kit, preprocess=PREPROCESS)
    with pytest.raises(EvalError, match="earlier kit"):
        export(world.candidate, data=world.data, out=kit, preprocess=PREPROCESS, max_samples=8)
    assert ((kit / "manifest.json").read_bytes(), len(list((kit / "inputs").iterdir()))) == (before, 23)
    (world.root / "run.py").touch()
    with pytest.raises(EvalError, match="overwritten"):
        export(world.candidate, data=world.data, out=world.root, preprocess=PREPROCESS)


def net_run(kit, folder, name="Result_{}/output.raw"):
    """What the candidate answers, laid out as Qualcomm's tool would from input_list.txt."""
    for number, line in enumerate((kit / "input_list.txt").read_text().splitlines()):
        (file := folder / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
        np.fromfile(kit / line, "<f4").reshape(3, 2, CLASSES)[1, 0].tofile(file)
    return folder


@pytest.mark.parametrize("name", ["Result_{}/output.raw", "{:06}.raw", "out_{}.bin"])
@pytest.mark.parametrize("where", ["kit/output", "apart/from/it"])
def test_raw_outputs_are_matched_to_the_kits_inputs(world, kit, where, name):
    folder = net_run(kit, world.root / where, name)
    (folder / "._litter.raw").write_bytes(b"x")
    report = compare(world.reference, folder, data=world.data, **QUICK)
    assert (report.candidates[0].lost, report.candidates[0].placement.observed) == (5, False)


def test_raw_outputs_that_fail_raise_the_question_of_the_layout(world, kit):
    for candidate, is_advised in (net_run(kit, kit / "output"), True), (world.candidate, False):
        report = compare(world.reference, candidate, data=world.data, max_drop="1%", **QUICK)
        assert (report.verdict, "check_input_layout" in [each.code for each in report.findings]) == ("fail", is_advised)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: shutil.rmtree(folder / "Result_3"), "lacks the ids"),
        (lambda folder: shutil.copytree(folder / "Result_3", folder / "Result_23"), "numbered up to 23"),
        (lambda folder: shutil.copytree(folder / "Result_3", folder / "Result_03"), "repeats"),
        (lambda folder: (folder / "Result_3" / "output.raw").write_bytes(bytes(8)), "holds 2 numbers"),
        (lambda folder: [each.write_bytes(bytes(CLASSES)) for each in folder.glob("*/*.raw")], "float32"),
    ],
)
def test_damaged_raw_outputs_are_refused(world, kit, damage, message):
    damage(net_run(kit, kit / "output"))
    with pytest.raises(EvalError, match=message):
        evaluate(kit / "output", data=world.data)


def test_the_kit_itself_is_not_taken_for_outputs(world, kit):
    with pytest.raises(EvalError, match="is a kit"):
        evaluate(kit, data=world.data)
    with pytest.raises(EvalError, match="kit"):
        evaluate(kit / "inputs", data=world.data)
