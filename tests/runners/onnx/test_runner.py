from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from olive_image_eval.errors import EvalError
from olive_image_eval.facts import CPU
from tests.runners.onnx import models
from tests.runners.onnx.running import Scored

IMAGES = models.images(7)
EXPECTED = models.colour_scores(IMAGES)
PIXELS = [[np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)] for seed in range(3)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def classifier(path, example=IMAGES[0], **options):
    return Scored(path, example, **options)


@pytest.mark.parametrize("count", [1, 3, 4, 7])
@pytest.mark.parametrize(("batch", "asked", "effective"), [(4, 2, 4), (1, 8, 1), ("n", 3, 3), ("n", None, 32)])
def test_every_image_is_scored_once(path, batch, asked, effective, count):
    opened = classifier(models.colour_model(path, (batch, 3, 8, 8)), batch_size=asked)
    scores = opened.scores(IMAGES[:count])
    assert (opened.opened.batch_size, opened.output.shape) == (effective, (models.CLASSES,))
    np.testing.assert_allclose(scores, EXPECTED[:count], atol=1e-5)


def test_large_images_go_one_at_a_time(path):
    assert classifier(models.colour_model(path, ("n", 3, "h", "w")), models.images(1, 224)[0]).opened.batch_size == 1


@pytest.mark.parametrize(
    "form",
    [
        {"shape": ("n", 8, 8, 3), "nhwc": True},
        {"shape": (None, None, None, 3), "nhwc": True},
        {"shape": ("n", "c", "h", "w")},
        {"shape": None},
        {"dtype": TensorProto.FLOAT16},
        {"dtype": TensorProto.DOUBLE},
        {"outputs": ["pooled"]},
        {"outputs": ["best", "conv", "y"]},
        {"save_as_external_data": True, "size_threshold": 0},
    ],
    ids=str,
)
def test_the_models_own_form_is_followed(path, form):
    np.testing.assert_allclose(classifier(models.colour_model(path, **form)).scores(IMAGES), EXPECTED, atol=2e-3)


@pytest.mark.parametrize("given", [np.uint8, np.float32])
@pytest.mark.parametrize("taken", [TensorProto.UINT8, TensorProto.FLOAT])
def test_raw_pixels_fit_either_type(path, given, taken):
    images = [[image[0].astype(given)] for image in PIXELS]
    scores = classifier(models.colour_model(path, dtype=taken), images[0]).scores(images)
    np.testing.assert_allclose(scores, models.colour_scores(PIXELS), atol=1e-2)


@pytest.mark.parametrize("image", [IMAGES[0][0], PIXELS[0][0] / 255, PIXELS[0][0] - 128.0])
def test_normalised_pixels_never_reach_a_uint8_input(path, image):
    black = [np.zeros((8, 8, 3), np.float32)]
    with pytest.raises(EvalError, match=r"uint8.*--preprocess"):
        classifier(models.colour_model(path, dtype=TensorProto.UINT8), black).scores([[image]])


def test_another_size_shows_both_shapes(path):
    with pytest.raises(EvalError, match=r"\(n, 3, 299, 299\).*\(8, 8, 3\).*--preprocess"):
        classifier(models.colour_model(path, ("n", 3, 299, 299)))


def test_images_of_several_sizes_run_in_batches_of_their_own(path):
    images = [*models.images(2, 8), *models.images(1, 9), *models.images(1, 8)]
    models.colour_model(path, ("n", 3, "h", "w"))
    np.testing.assert_allclose(classifier(path).scores(images), models.colour_scores(images), atol=1e-5)


@pytest.mark.parametrize("shape", [("n", 1, 2, 3), ("n", 2, 3, 1), ("n", 2, 3)])
@pytest.mark.parametrize("given", [(2, 3), (2, 3, 1)])
def test_grey_images_fit_with_or_without_their_axis(path, shape, given):
    flatten = helper.make_node("Flatten", ["x"], ["y"])
    models.save(path, [flatten], [("x", TensorProto.FLOAT, shape)], [("y", TensorProto.FLOAT, None)])
    image = [np.arange(6, dtype=np.float32).reshape(given)]
    assert classifier(path, image).scores([image]).tolist() == [[0, 1, 2, 3, 4, 5]]


def test_several_inputs_are_fed_in_order(path):
    inputs = [(name, TensorProto.FLOAT, ["n", 2]) for name in ("b", "a")]
    models.save(path, [helper.make_node("Sub", ["b", "a"], ["y"])], inputs, [("y", TensorProto.FLOAT, None)])
    image = [np.array([5, 7]), np.array([1, 2])]
    assert classifier(path, image).scores([image]).tolist() == [[4, 5]]
    with pytest.raises(EvalError, match=r"2 inputs \(b, a\)"):
        classifier(path, image[:1])


def test_among_several_outputs_logits_win_unless_one_is_named(path):
    models.colour_model(path, outputs=["y", "logits"])
    np.testing.assert_allclose(classifier(path).scores(IMAGES), -EXPECTED, atol=1e-5)
    np.testing.assert_allclose(classifier(path, output_name="y").scores(IMAGES), EXPECTED, atol=1e-5)


@pytest.mark.parametrize(
    ("outputs", "asked", "message"),
    [
        (["y", "pooled"], None, "'y' float32.*'pooled' float32.*--output-name"),
        (["logits"], "logit", "Did you mean 'logits'"),
        (["best"], None, "no output with a score"),
        (["conv"], None, r"\(5, 8, 8\)"),
        (["y", "best"], "best", "no output 'best' with a score"),
    ],
)
def test_unclear_outputs_are_refused(path, outputs, asked, message):
    with pytest.raises(EvalError, match=message):
        classifier(models.colour_model(path, outputs=outputs), output_name=asked)


def reshaping(path, shape):
    node = helper.make_node("Reshape", ["x", "shape"], ["y"])
    inputs, outputs = [("x", TensorProto.FLOAT, ["n", 3, 8, 8])], [("y", TensorProto.FLOAT, None)]
    models.save(path, [node], inputs, outputs, {"shape": np.array(shape, np.int64)})


def test_a_graph_that_joins_its_batch_into_one_row_gets_one_image_at_a_time(path):
    reshaping(path, [1, -1])
    assert classifier(path).scores(IMAGES).shape == (7, 192)


def test_a_batch_of_one_that_was_traced_into_the_graph_is_explained(path, capfd):
    reshaping(path, [1, 192])
    with pytest.raises(EvalError, match="--batch-size 1") as caught:
        classifier(path).scores(IMAGES)
    assert "onnxruntime::" not in str(caught.value)
    assert classifier(path, batch_size=1).scores(IMAGES).shape == (7, 192)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("batch", ["n", 4])
def test_dynamic_quantization_gives_each_image_its_own_answer(path, tmp_path, batch):
    quantize_dynamic(models.conv_net(path, batch), tmp_path / "q.onnx", weight_type=QuantType.QUInt8)
    opened = classifier(tmp_path / "q.onnx", batch_size=8)
    np.testing.assert_array_equal(opened.scores(IMAGES), [opened.scores([image])[0] for image in IMAGES])


def test_threads_do_not_mix_their_answers(path):
    opened = classifier(models.colour_model(path, (2, 3, 8, 8)))
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(lambda image: opened.scores([image])[0], IMAGES * 20))
    np.testing.assert_allclose(scores, np.tile(EXPECTED, (20, 1)), atol=1e-5)


def test_on_the_cpu_nothing_falls_back(path):
    placement = classifier(models.conv_net(path)).opened.placement
    assert (placement.nodes, placement.fallback_ops, placement.simulated) == ({CPU: 5}, {}, False)


def test_an_unknown_operator_is_an_error(path, capfd):
    with pytest.raises(EvalError, match=r"cannot load .*model\.onnx.*Mystery"):
        classifier(models.conv_net(path, between="Mystery"))
    assert capfd.readouterr() == ("", "")
