"""Several models in one command of the kit's script, and models whose inputs or outputs vary in size."""

import json
import runpy
import shutil
from argparse import Namespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from PIL import Image

from olive_image_eval import EvalError, compare, export
from olive_image_eval.runners.precomputed.npz_outputs import read_npz_outputs
from tests.gate.pairs_speed import with_speed
from tests.runners.onnx import exported
from tests.scripted import PREPROCESS, rows, save_model
from tests.tasks.detection import scenes


def test_models_that_took_turns_give_speedups_and_a_fastest(world, kit, run_kit):
    assert run_kit(kit, world.reference, world.candidate, world.twin, world.out) == 0
    assert sorted(each.name for each in world.out.iterdir()) == ["float.npz", "int8.npz", "twin.npz"]
    reference, *candidates = (world.out / f"{name}.npz" for name in ("float", "int8", "twin"))
    report = compare(reference, candidates, data=world.data)
    assert [each.lost for each in report.candidates] == [5, 0]
    assert all(0 < each.speedup.low < each.speedup.estimate < each.speedup.high for each in report.candidates)
    for speeds, fastest in ((8, 4, 2), "twin"), ((8, 2, 4), "int8"):
        list(map(with_speed, (reference, *candidates), speeds))
        report = compare(reference, candidates, data=world.data, pick="fastest", max_drop="60%")
        assert [each.speedup.estimate for each in report.candidates] == pytest.approx([8 / ms for ms in speeds[1:]])
        assert report.picked == fastest


def test_results_of_two_commands_give_no_speedup(world, kit, run_kit):
    for name in ("monday", "tuesday"):
        assert run_kit(kit, world.reference, world.candidate, world.root / name) == 0
    for reference in (world.root / "monday" / "float.npz", world.reference):
        (candidate,) = compare(reference, world.root / "tuesday" / "int8.npz", data=world.data).candidates
        assert (candidate.speedup, candidate.latency.runs > 0) == (None, True)


def test_the_models_take_turns_there_and_back_and_start_in_turn(kit):
    calls = []

    class Slow:
        def run(self):
            calls.append(models.index(self))
            return 100

        def restart(self):
            pass

        def timing(self, blocks):
            return {"blocks_ms": blocks}

    models = [Slow(), Slow()]
    first, second = runpy.run_path(str(kit / "run.py"))["time_in_turns"](models, 0)
    assert calls == [0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 0, 1] * 3
    assert (first, first["blocks_ms"]) == (second, [[100, 100]] * 6)


def test_the_reference_is_scored_plainly_and_timed_as_the_candidates_are(world, kit, run_kit):
    fixed, flags = (
        save_model(world.root / "five.onnx", 1, batch=5),
        ["--session-options", "session.disable_prepacking=1"],
    )
    assert run_kit(kit, world.reference, *flags, fixed, world.out) == 0
    report = compare(world.out / "float.npz", world.out / "five.npz", data=world.data, min_speedup=0.001)
    found = [(each.timing.batch_size, bool(each.placement.session_options)) for each in report.run.models]
    assert (found, report.candidates[0].lost) == ([(5, False), (5, True)], 5)


@pytest.mark.skipif(
    "AzureExecutionProvider" not in onnxruntime.get_available_providers(), reason="needs an idle provider"
)
def test_a_reference_that_the_candidates_provider_leaves_is_timed_on_the_cpu(world, kit):
    script, manifest = runpy.run_path(str(kit / "run.py")), json.loads((kit / "manifest.json").read_text())
    flags = {
        "provider_options": [],
        "session_options": [],
        "device": None,
        "provider_library": None,
        "no_latency": False,
    }
    cpu, idle = (script["ChosenProvider"](Namespace(provider=name, **flags)) for name in ("cpu", "azure"))
    timing = script["LoadedModel"](world.reference, manifest, cpu, 1).beside(idle, 3).timing([])
    assert (timing["provider"], timing["batch_size"]) == ("CPUExecutionProvider", 3)


def test_a_reference_that_an_npu_computed_is_doubted(world, kit, run_kit):
    file = world.root / "float.npz"
    assert run_kit(kit, world.reference, file) == 0
    arrays = dict(np.load(file))
    facts = json.loads(str(arrays["run"]))
    facts["placement"] |= {"provider": "QNNExecutionProvider", "device": "npu"}
    np.savez(file, **arrays | {"run": np.array(json.dumps(facts))})
    with pytest.raises(EvalError, match="--allow reference_not_float32"):
        compare(file, world.candidate, data=world.data, max_drop="60%")


def test_models_of_one_name_are_told_apart_by_their_folders(world, kit, run_kit):
    models = [world.root / name / "model.v2.onnx" for name in ("fp32", "qdq")]
    for model, source in zip(models, (world.reference, world.candidate), strict=True):
        model.parent.mkdir()
        shutil.copy(source, model)
    assert run_kit(kit, *models, world.out, "--no-latency") == 0
    assert sorted(each.name for each in world.out.iterdir()) == ["fp32-model.v2.npz", "qdq-model.v2.npz"]
    assert run_kit(kit, models[0], models[0], world.out) == 2


def test_a_forgotten_folder_or_one_bad_model_leaves_no_results(world, kit, run_kit, capsys):
    before = world.candidate.read_bytes()
    assert run_kit(kit, world.reference, world.candidate) == 2
    assert run_kit(kit, world.reference, world.candidate, world.root / "both.npz") == 2
    assert world.candidate.read_bytes() == before
    assert run_kit(kit, world.reference, world.candidate, world.out, "--no-latency") == 0
    world.candidate.write_bytes(before[:99])
    assert run_kit(kit, world.reference, world.candidate, world.out) == 2
    assert sorted(each.name for each in world.out.iterdir()) == ["float.previous.npz", "int8.previous.npz"]
    assert f"Error: {world.candidate}" in capsys.readouterr().err


def test_each_model_brings_its_own_metadata_back(world, kit, run_kit):
    for path, names in (world.reference, "abcdefgh"), (world.twin, "bacdefgh"):
        model = onnx.load(path)
        onnx.helper.set_model_props(model, {"names": json.dumps(list(names))})
        onnx.save(model, path)
    assert run_kit(kit, world.reference, world.twin, world.out, "--no-latency") == 0
    with pytest.raises(EvalError, match="name their classes differently"):
        compare(world.out / "float.npz", world.out / "twin.npz", data=world.data)


def test_a_detector_gives_the_records_of_a_direct_run(tmp_path, run_kit):
    truth = scenes.scenes(12)
    before, data, kit = scenes.detector(truth), scenes.Pictures(truth), tmp_path / "kit"
    direct = scenes.judge(tmp_path, truth, before, scenes.noisy(before), out=tmp_path / "direct")
    models = [each.path for each in direct.run.models]
    export(models[1], data=data, out=kit, preprocess=scenes.PREPROCESS)
    assert run_kit(kit, *models, tmp_path / "device") == 0
    results = [tmp_path / "device" / f"{name}.npz" for name in ("float", "int8")]
    for name, arrays in read_npz_outputs(results[1]).arrays.items():
        for number, array in enumerate(arrays):
            (folder := kit / "int8" / f"Result_{number}").mkdir(parents=True, exist_ok=True)
            array.astype("<f4").tofile(folder / f"{name}.raw")
    for candidate in (results[1], kit / "int8"):
        compare(results[0], candidate, data=data, out=tmp_path / "through", group_by="none")
        assert rows(tmp_path / "through") == rows(tmp_path / "direct")


def test_inputs_and_outputs_may_vary_in_size(tmp_path, run_kit):
    (tmp_path / "data").mkdir()
    for bright, height in enumerate((2, 5, 4, 5)):
        pixels = np.zeros((height, 6, 3), np.uint8)
        pixels[-1, :bright, 1] = 255
        Image.fromarray(pixels).save(tmp_path / "data" / f"{3 - bright}.png")
    model = exported.build(
        tmp_path / "m.onnx",
        after=[
            make_node("NonZero", ["x"], ["found"]),
            make_node("Transpose", ["found"], ["places"]),
            make_node("Neg", ["x"], ["mask"]),
        ],
        inputs=[("x", TensorProto.FLOAT, ["n", 3, "height", "width"])],
        outputs=["y", "places", "mask"],
    )
    export(model, data=tmp_path / "data", out=tmp_path / "kit", preprocess=PREPROCESS)
    assert run_kit(tmp_path / "kit", model, shutil.copy(model, tmp_path / "other.onnx"), tmp_path / "out") == 0
    session = onnxruntime.InferenceSession(model)
    for name in ("m", "other"):
        outputs = read_npz_outputs(tmp_path / "out" / f"{name}.npz")
        for row, image in enumerate(outputs.ids):
            pixels = np.asarray(Image.open(tmp_path / "data" / image), np.float32).transpose(2, 0, 1)[None] / 255
            y, places, mask = session.run(None, {"x": pixels})
            for key, expected in {"y": y[0], "places": places, "mask": mask[0]}.items():
                np.testing.assert_array_equal(outputs.arrays[key][row], expected, strict=True)
    arrays = dict(np.load(tmp_path / "out" / "m.npz"))
    np.savez(tmp_path / "cut.npz", **arrays | {"output_1": arrays["output_1"][1:]})
    with pytest.raises(EvalError, match="damaged"):
        read_npz_outputs(tmp_path / "cut.npz")
