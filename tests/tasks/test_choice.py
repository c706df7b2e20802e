"""Which task a run gets without --task."""

import json

import numpy as np
import pytest

from olive_image_eval.engine.images import choose_images
from olive_image_eval.facts import Output
from olive_image_eval.options.run import MeasureOptions
from olive_image_eval.tasks.choice import choose_task
from olive_image_eval.tasks.setup import Context, ModelSummary
from tests.tasks.worlds import clustered, judge

BARE = {"architectures": ["ViTModel"], "hidden_size": 384}
TAGGER = {"problem_type": "multi_label_classification", "id2label": dict(enumerate("abc"))}


def output(name, *shape, **graph):
    return Output(name, shape, "float32", **graph)


@pytest.mark.parametrize(
    ("outputs", "config", "task"),
    [
        ([output("y")], {}, "binary"),
        ([output("y", 1, activation="sigmoid"), output("embedding", 16, feeds=("y",))], {}, "binary"),
        ([output("y", 2)], {}, "classification"),
        ([output("logits", 3, feeds=("sure",)), output("sure", 1)], {}, "classification"),
        ([output("y", 3, activation="sigmoid")], {}, "classification"),
        ([output("logits", 3)], TAGGER, "multilabel"),
        ([output("logits", 10)], TAGGER, "classification"),
        ([output("last_hidden_state", 257, 384), output("pooler_output", 384)], {}, "embedding"),
        ([output("y", 384)], BARE, "embedding"),
        ([output("y", 10)], BARE, "classification"),
        ([output("logits", 384)], BARE, "classification"),
        ([output("logits", 10), output("pooler_output", 384)], BARE, "classification"),
        ([output("logits_per_image", 1), output("image_embeds", 512)], {}, "zero-shot"),
    ],
)
def test_a_task_is_chosen_only_where_it_is_certain(bench, outputs, config, task):
    (bench.folder / "config.json").write_text(json.dumps({"model_type": "vit", **config}))
    (bench.folder / "preprocessor_config.json").write_text('{"size": 8}')
    options = MeasureOptions.parse({"preprocess": bench.folder})
    images, models = choose_images(bench.listing([0, 1]), options), [ModelSummary("m", "m.onnx", tuple(outputs))]
    chosen, notes = choose_task(Context(options, images.source, models, images.preprocessing.configured_by))
    assert (chosen, len(notes)) == (task, task != "classification")


@pytest.mark.parametrize(
    ("size", "activation", "task", "advised"),
    [
        (384, None, None, "embedding"),
        (5, "Sigmoid", None, "multilabel"),
        (5, None, None, None),
        (384, "Softmax", None, None),
        (384, None, "classification", None),
    ],
)
def test_an_output_that_does_not_look_like_class_scores_is_doubted(bench, size, activation, task, advised):
    vectors = clustered(12, size=size)[1]
    report = judge(bench, None, vectors, vectors, activation, task=task, min_agreement="50%", allow=["task_uncertain"])
    doubts = " ".join(each.message for each in report.findings if each.code == "task_uncertain")
    named = [name for name in ("embedding", "multilabel") if f"--task {name}" in doubts]
    assert (report.run.task.name, named) == ("classification", [advised] if advised else [])


def test_tokens_are_judged_as_one_vector(bench):
    tokens = clustered(60)[1].reshape(60, 4, 6)
    report = judge(bench, None, tokens, tokens.astype(np.float16), task="embedding", min_cosine=0.9)
    assert (report.verdict, report.candidates[0].cosine.min) == ("pass", pytest.approx(1))
