""".tflite files on either side of a comparison."""

import pickle
import sys

import numpy as np
import pytest

from olive_image_eval import EvalError, compare, evaluate
from olive_image_eval.runners.base import ImageBatch
from tests.runners.litert.models import STEP, Graph, classifier, schema
from tests.runners.onnx import exported

QUICK = {"preprocess": exported.SIGNED, "no_latency": True, "group_by": "none"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return exported.colours(tmp_path_factory.mktemp("colours"))


def read(path):
    from olive_image_eval.runners.litert.runner import LiteRtModel

    return LiteRtModel.read(path)


def answers(model, images):
    batch = ImageBatch([], [], [[each] for each in images])
    runner = model.open(batch)
    return runner.opened, runner.run(batch, [each.name for each in runner.opened.outputs])


@pytest.mark.parametrize(
    ("kind", "scheme", "share"),
    [
        ("float32", None, 0),
        ("float16", "float16", 0),
        ("weight-only", "weight-only", 0.75),
        ("dynamic", "dynamic", 0.75),
        ("int8", "static", 1),
        ("uint8", "static", 1),
    ],
)
def test_each_scheme_is_recognised_and_answers_as_the_onnx_model(tmp_path, data, kind, scheme, share):
    model = classifier(tmp_path / "m.tflite", kind)
    report = compare(exported.plain(tmp_path / "float.onnx"), model, data=data, **QUICK)
    facts, candidate = report.run.models[1], report.candidates[0]
    assert (candidate.top1, candidate.agreement, facts.size_bytes) == (1, 1, model.stat().st_size)
    assert (facts.scheme, facts.quantized_share, facts.per_channel) == (scheme, share, scheme == "static")


@pytest.mark.parametrize("batch", [-1, 1, 4])
@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_integer_inputs_and_outputs_stand_for_real_numbers(tmp_path, kind, batch):
    images = np.random.default_rng(0).uniform(-1, 1, (7, 4, 4, 3)).astype(np.float32)
    model = pickle.loads(pickle.dumps(read(classifier(tmp_path / "m.tflite", kind, dark=0.5, batch=batch))))
    expected = np.column_stack([images.mean((1, 2)), np.full(7, 0.5)])
    np.testing.assert_allclose(answers(model, images)[1]["scores"], expected, atol=1.5 * STEP)


def test_the_graph_tells_probabilities_from_features(tmp_path):
    def after(graph, mean, scores):
        return {
            "pooled": mean,
            "classes": graph.op("SOFTMAX", [scores], graph.tensor([-1, 4]), schema.SoftmaxOptionsT(1)),
        }

    opened, _ = answers(read(classifier(tmp_path / "m.tflite", after=after)), np.zeros((1, 4, 4, 3), np.float32))
    found = [(each.name, each.shape, each.activation, each.feeds) for each in opened.outputs]
    assert found == [("pooled", (3,), None, ("classes",)), ("classes", (4,), "softmax", ())]


def test_inputs_and_outputs_may_vary_in_size(tmp_path):
    graph = Graph()
    image = graph.tensor([1, -1, -1, 3])
    is_bright = graph.op("GREATER", [image, graph.constant(0.5)], graph.tensor([1, -1, -1, 3], "bool"))
    places = graph.op("WHERE", [is_bright], graph.tensor([-1, 4], "int64"))
    images = [np.zeros((size, 5, 3), np.float32) for size in (2, 4, 6)]
    images[0][1, 2, 0] = images[2][5, 4] = 1
    _, outputs = answers(read(graph.save(tmp_path / "m.tflite", {"image": image}, {"places": places})), images)
    assert [each.tolist() for each in outputs["places"]] == [[[0, 1, 2, 0]], [], [[0, 5, 4, c] for c in range(3)]]


def test_constant_inputs_are_fed_and_hashed(tmp_path):
    graph = Graph()
    image, shift = graph.tensor([1, 4, 4, 3]), graph.tensor([1, 3])
    mean = graph.mean(image, [1, 2], graph.tensor([1, 3]))
    total = graph.op("ADD", [mean, shift], graph.tensor([1, 3]), schema.AddOptionsT())
    model = read(graph.save(tmp_path / "m.tflite", {"shift": shift, "image": image}, {"y": total}))
    filled = model.with_constants({"shift": np.array([[1, 2, 3]])})
    assert answers(filled, np.ones((1, 4, 4, 3), np.float32))[1]["y"].tolist() == [[2, 3, 4]]
    assert filled.identity.sha256 != model.identity.sha256


def test_answers_are_cached_by_the_files_content(tmp_path, data):
    found = []
    for dark in (0, 0, 0.9):
        report = evaluate(classifier(tmp_path / "m.tflite", "int8", dark=dark), data=data, threads=2, **QUICK)
        found.append((report.run.models[0].cached, report.reference.top1))
    assert found == [(0, 1), (12, 1), (0, 0.25)]


def test_it_is_timed_and_a_speedup_across_runtimes_says_so(tmp_path, data):
    options = {"data": data, "preprocess": exported.SIGNED, "latency_seconds": 0.001, "latency_batch_size": 2}
    candidate = classifier(tmp_path / "int8.tflite", "int8")
    for reference, is_mixed in (classifier(tmp_path / "f.tflite"), False), (exported.plain(tmp_path / "f.onnx"), True):
        report = compare(reference, candidate, **options)
        timing, found = report.run.models[1].timing, [each.code for each in report.findings]
        assert (timing.runtime, timing.batch_size, len(timing.blocks_ms)) == ("LiteRT", 2, 6)
        assert (report.candidates[0].speedup.estimate > 0, "speedup_not_like_for_like" in found) == (True, is_mixed)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a LiteRT model"),
        (lambda content: content[: len(content) // 2], "cut short"),
        (lambda content: b"<html>Not found</html>", "not a LiteRT model"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, data, damage, message):
    model = classifier(tmp_path / "M.TFLITE")
    model.write_bytes(damage(model.read_bytes()))
    with pytest.raises(EvalError, match=message):
        evaluate(model, data=data, **QUICK)


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ({}, {"provider": "qnn"}, "--provider is qnn"),
        ({"size": 8}, {}, r"has the shape \(\?, 8, 8, 3\)"),
        ({"before": lambda graph, mean: graph.op("CUSTOM", [mean], graph.tensor([-1, 3]))}, {}, "its own runtime"),
    ],
)
def test_what_litert_cannot_do_is_refused(tmp_path, data, form, options, message):
    with pytest.raises(EvalError, match=message):
        evaluate(classifier(tmp_path / "m.tflite", **form), data=data, **QUICK, **options)


def test_without_litert_the_error_names_the_extra(tmp_path, data, monkeypatch):
    model = classifier(tmp_path / "m.tflite")
    for name in [name for name in sys.modules if name.startswith("olive_image_eval.runners.litert.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(EvalError, match=r"pip install .*\[litert\]"):
        evaluate(model, data=data, **QUICK)
