"""Models as people export them."""

import json
import os

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from PIL import Image

from olive_image_eval import EvalError, compare, evaluate
from olive_image_eval.runners.onnx.model_file import inspect_model
from olive_image_eval.runners.onnx.runner import OnnxModel
from tests.runners.onnx import exported, models
from tests.runners.onnx.exported import NAMES, PIXELS, SIGNED, build
from tests.runners.onnx.running import Scored, batch_of
from tests.scripted import rows

IMAGES = [[np.full((4, 4, 3), colour, np.float32)] for colour in np.eye(3) - 0.5]
SCORES = np.eye(3, 4) - [0.5, 0.5, 0.5, 0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return exported.colours(tmp_path_factory.mktemp("colours"))


def top1(model, data, preprocess=SIGNED, **options):
    return evaluate(model, data=data, preprocess=preprocess, **{"no_latency": True} | options).reference.top1


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
def test_integer_inputs_and_outputs_take_their_scale_from_the_graph(path, dtype):
    np.testing.assert_allclose(Scored(exported.integer_twin(path, dtype), IMAGES[0]).scores(IMAGES), SCORES, atol=1e-6)


def test_each_channel_may_have_its_own_scale(path):
    before = [make_node("DequantizeLinear", ["q", "step", "zero"], ["x"], axis=1)]
    scale = {"step": np.array([1 / 128, 1 / 64, 1 / 32], np.float32), "zero": np.array([128, 100, 50], np.uint8)}
    build(path, before, inputs=[("q", TensorProto.UINT8, ["n", 3, 4, 4])], **scale)
    np.testing.assert_allclose(Scored(path, IMAGES[0]).scores(IMAGES), SCORES, atol=1e-6)


def test_a_chain_may_give_the_integers_or_what_they_stand_for(path, data):
    assert top1(exported.integer_twin(path), data, PIXELS) == top1(path, data, SIGNED) == 1
    assert top1(exported.integer_twin(path, "int8"), data, f"{PIXELS}|standardize(128, 1)") == 1
    with pytest.raises(EvalError, match=r"from -1 to 0\.992"):
        top1(path, data, PIXELS)


def test_black_and_white_images_are_not_taken_for_integers(path, tmp_path):
    Image.new("RGB", (4, 4), (255, 0, 0)).save(tmp_path / "red.png")
    options = {"preprocess": f"{PIXELS}|value_range(0, 1)", "no_latency": True}
    evaluate(exported.integer_twin(path), data=tmp_path, out=tmp_path.parent / "red", **options)
    assert rows(tmp_path.parent / "red")[0]["scores"][0] == pytest.approx(1, abs=0.01)


def test_a_cast_and_a_factor_show_another_range_too(path, data, tmp_path):
    before = [make_node("Cast", ["q"], ["pixels"], to=TensorProto.FLOAT), make_node("Mul", ["pixels", "step"], ["x"])]
    twin = build(tmp_path / "q.onnx", before, inputs=[("q", TensorProto.UINT8, ["n", 3, 4, 4])], step=np.float32(0.01))
    with pytest.raises(EvalError, match="takes floats"):
        compare(build(path), twin, data=data, preprocess=PIXELS, no_latency=True)


def test_a_float_model_is_fed_integers_only_if_it_scales_them_itself(path, data, tmp_path):
    options, twin = {"data": data, "preprocess": PIXELS, "no_latency": True}, exported.integer_twin(tmp_path / "q.onnx")
    with pytest.raises(EvalError, match="takes floats"):
        compare(build(path), twin, **options)
    assert compare(path, twin, reference_preprocess=SIGNED, **options).candidates[0].agreement == 1
    before = [make_node("Div", ["pixels", "half"], ["scaled"]), make_node("Sub", ["scaled", "one"], ["x"])]
    build(
        path, before, inputs=[("pixels", TensorProto.FLOAT, ["n", 3, 4, 4])], half=np.float32(127.5), one=np.float32(1)
    )
    assert compare(path, twin, **options).candidates[0].agreement == 1


@pytest.mark.parametrize(
    "form",
    [
        ([3, 4, 4], [1, 3, 4, 4]),
        (["h", "w", 3], [1, 4, 4, 3], (0, 3, 1, 2)),
        (["n", 48], [-1, 3, 4, 4]),
        ([48], [1, 4, 4, 3], (0, 3, 1, 2)),
    ],
    ids=str,
)
def test_flat_inputs_and_inputs_without_a_batch_axis(path, form):
    np.testing.assert_allclose(Scored(exported.reshaping(path, *form), IMAGES[0]).scores(IMAGES), SCORES)


def test_a_flat_input_takes_grey_images_but_no_guess_at_the_order_of_colours(path):
    models.save(
        path, [make_node("Neg", ["x"], ["y"])], [("x", TensorProto.FLOAT, ["n", 6])], [("y", TensorProto.FLOAT, None)]
    )
    grey = [np.arange(6, dtype=np.float32).reshape(2, 3, 1)]
    assert Scored(path, grey).scores([grey]).tolist() == [[0, -1, -2, -3, -4, -5]]
    with pytest.raises(EvalError, match="in which order"):
        Scored(path, [np.zeros((2, 1, 3), np.float32)])


@pytest.mark.parametrize("make", [exported.zip_map, exported.unbatched, exported.integer_twin])
def test_they_can_be_timed(path, data, make):
    latency = evaluate(make(path), data=data, preprocess=SIGNED, latency_seconds=0.01).reference.latency
    assert latency.batch_size == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda path: exported.zip_map(path, NAMES),
        lambda path: build(path, metadata={"names": repr(dict(enumerate(NAMES)))}),
        lambda path: build(path, metadata={"names": "a model", "class_names": json.dumps(NAMES)}),
    ],
)
def test_the_models_own_class_names_are_used(path, tmp_path, make):
    assert top1(make(path), exported.colours(tmp_path, NAMES[:3])) == 1


@pytest.mark.parametrize(
    "make", [exported.integer_twin, exported.with_features, lambda path: exported.zip_map(path, NAMES)]
)
def test_an_ort_file_is_read_as_its_onnx_file_is(path, make):
    options, mobile = ort.SessionOptions(), path.with_suffix(".ort")
    options.optimized_model_filepath = str(mobile)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ort.InferenceSession(make(path), options)
    ours, theirs = Scored(mobile, IMAGES[0]), Scored(path, IMAGES[0])
    assert (ours.opened.outputs, ours.opened.class_names) == (theirs.opened.outputs, theirs.opened.class_names)
    np.testing.assert_allclose(ours.scores(IMAGES), SCORES, atol=1e-6)
    mobile.write_bytes(mobile.read_bytes()[:100])
    with pytest.raises(EvalError, match="cut short"):
        inspect_model(mobile)


HEADS = [
    make_node("Softmax", ["y"], ["soft"]),
    make_node("QuantizeLinear", ["soft", "step"], ["q"]),
    make_node("DequantizeLinear", ["q", "step"], ["real"]),
    make_node("Flatten", ["real"], ["probabilities"]),
    make_node("TopK", ["y", "k"], ["values", "indices"]),
    make_node("Softmax", ["values"], ["top"]),
    make_node("Cast", ["indices"], ["classes"], to=TensorProto.FLOAT),
    make_node("ReduceMax", ["soft"], ["confidence"], axes=[1]),
    make_node("MatMul", ["mean", "unit"], ["logit"]),
    make_node("Sigmoid", ["logit"], ["chance"]),
    make_node("MatMul", ["mean", "w"], ["projection"]),
    make_node("Neg", ["projection"], ["aux_logits"]),
    make_node("ReduceMax", ["x"], ["pooled"], axes=[2, 3], keepdims=0),
]


def heads(path, outputs):
    return build(
        path, after=HEADS, outputs=outputs, step=np.float32(1 / 256), k=np.array([2]), unit=np.ones((3, 1), np.float32)
    )


def test_the_graph_says_what_its_outputs_are(path):
    names = ["mean", "probabilities", "top", "confidence", "chance"]
    outputs = Scored(heads(path, names), IMAGES[0]).opened.outputs
    assert [each.activation for each in outputs] == [None, "softmax", "softmax", None, "sigmoid"]
    assert [each.ranked for each in outputs] == [False, False, True, True, False]
    assert (outputs[0].feeds, outputs[1].feeds) == (tuple(names[1:]), ())


@pytest.mark.parametrize(
    "outputs",
    [
        ["mean", "y"],
        ["values", "indices", "y"],
        ["confidence", "y"],
        ["chance", "probabilities"],
        ["aux_logits", "y"],
        ["pooled"],
    ],
    ids=str,
)
def test_the_class_scores_are_found(path, outputs):
    assert Scored(heads(path, outputs), IMAGES[0]).output.name == outputs[-1]


@pytest.mark.parametrize(
    "outputs",
    [
        ["mean", "chance"],
        ["projection", "logit"],
        ["values", "indices"],
        ["top"],
        ["classes"],
        ["mean", "indices"],
        ["projection", "indices"],
    ],
    ids=str,
)
def test_features_and_rankings_are_never_taken_for_class_scores(path, outputs):
    with pytest.raises(EvalError, match="logits as an output"):
        Scored(heads(path, outputs), IMAGES[0])


@pytest.mark.parametrize("given", [("bytes", TensorProto.UINT8, ["length"]), ("bytes", TensorProto.STRING, ["n"])])
def test_a_model_that_decodes_files_is_not_blamed_on_the_preprocessing(path, data, given):
    build(path, [make_node("Decode", ["bytes"], ["x"], domain="com.example")], inputs=[given])
    with pytest.raises(EvalError, match=r"decode.*not supported") as caught:
        top1(path, data)
    assert "--preprocess" not in str(caught.value)


@pytest.mark.parametrize("batch", ["n", 2])
def test_constant_inputs_go_with_every_batch_and_into_the_identity(path, batch):
    after = [
        make_node("Gemm", ["mean", "texts"], ["per_image"], transB=1),
        make_node("Transpose", ["per_image"], ["per_text"]),
    ]
    inputs = [("texts", TensorProto.FLOAT, ["t", 3]), ("x", TensorProto.FLOAT, [batch, 3, 4, 4])]
    build(path, after=after, inputs=inputs, outputs=["per_text", "per_image"])
    texts = np.eye(2, 3)
    np.testing.assert_allclose(Scored(path, IMAGES[0], constants={"texts": texts}).scores(IMAGES), SCORES[:, :2])
    hashes = {
        OnnxModel(inspect_model(path)).with_constants({"texts": each}).identity.sha256
        for each in (texts, texts, -texts)
    }
    assert len(hashes) == 2
    with pytest.raises(EvalError, match=r"shape \(3,\)"):
        Scored(path, IMAGES[0], constants={"texts": np.ones(3)})


def test_a_model_rewritten_after_hashing_is_not_opened(path):
    model, before = OnnxModel(inspect_model(build(path))), path.stat()
    os.link(path, path.with_name("published.onnx"))
    model.open(batch_of(IMAGES))
    build(path, dark=1.0)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(EvalError, match="changed during the run"):
        model.open(batch_of(IMAGES))


def test_weights_that_change_under_a_session_give_no_answers(path):
    images = models.images(1)
    scored = Scored(models.colour_model(path, save_as_external_data=True, size_threshold=0, location="w"), images[0])
    with path.with_name("w").open("r+b") as weights:
        weights.write(bytes(8))
    with pytest.raises(EvalError, match="w changed during the run"):
        scored.scores(images)
