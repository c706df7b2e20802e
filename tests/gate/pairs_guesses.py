"""Runs that could pass only on a guess: about the task, the reference, the labels, or an output that is not judged."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from olive_image_eval import evaluate
from tests.gate.suite import PREPROCESS, Row, broken, healthy, images, right
from tests.tasks.worlds import binary, clustered, judge, multilabel, noisy, sigmoid

LOOSE = {"max_drop": "5%"}
LABELS = np.arange(400) % 10
SCORES = noisy(6 * np.eye(10)[LABELS], 0.3)
COLOURS = noisy(6 * np.eye(4)[LABELS % 4], 0.3)
NAMES = list("abcdefghij")


def edited(path, edit):
    model = onnx.load(path)
    edit(model)
    onnx.save(model, path)
    return path


def with_outputs(path, **tables):
    """The model's own output becomes `logits`, and each table is a further one."""

    def edit(model):
        graph = model.graph
        graph.node[-1].output[0] = graph.output[0].name = "logits"
        for name, table in tables.items():
            table = table.astype(np.float32) if table.dtype.kind == "f" else table
            graph.initializer.append(numpy_helper.from_array(table, f"all_{name}"))
            graph.node.append(helper.make_node("Gather", [f"all_{name}", "serial"], [name]))
            graph.output.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(table.dtype), None))

    return edited(path, edit)


def heads(before, after):
    def run(bench, **options):
        pair = (with_outputs(bench.model(name, SCORES), **more) for name, more in (("float", before), ("int8", after)))
        return bench.compare(*pair, bench.listing(LABELS), **options)

    return run


def detector(bench):
    path = bench.model("float", -np.sort(-SCORES))
    with_outputs(path, boxes=noisy(np.zeros((400, 10, 4)), 1))
    edited(
        path,
        lambda model: (
            model.graph.node[5].output.__setitem__(0, "scores"),
            setattr(model.graph.output[0], "name", "scores"),
        ),
    )
    return bench.compare(path, path, bench.listing([None] * 400), min_agreement="95%")


def swapped(bench, **options):
    def quantize(model):
        graph = model.graph
        graph.node[-1].output[0] = "z"
        graph.initializer.extend(
            [numpy_helper.from_array(np.float32(0.1), "s"), numpy_helper.from_array(np.int8(0), "o")]
        )
        graph.node.append(helper.make_node("QuantizeLinear", ["z", "s", "o"], ["q"]))
        graph.node.append(helper.make_node("DequantizeLinear", ["q", "s", "o"], ["y"]))

    quantized = edited(bench.model("int8", SCORES), quantize)
    return bench.compare(quantized, bench.model("float", SCORES), bench.listing(LABELS), **options)


def centred_on_its_batch(bench, **options):
    """Its scores lose their mean over the batch, which for an image on its own leaves nothing."""

    def edit(model):
        model.graph.node[-1].output[0] = "z"
        model.graph.node.append(helper.make_node("ReduceMean", ["z"], ["mean"], axes=[0]))
        model.graph.node.append(helper.make_node("Sub", ["z", "mean"], ["y"]))

    candidate = edited(bench.model("int8", SCORES), edit)
    return bench.compare(bench.model("float", SCORES), candidate, bench.listing(LABELS), batch_size=10, **options)


def activations(before, after):
    def run(bench, **options):
        truth, logits = binary(400)
        pair = bench.model("float", logits, before), bench.model("int8", logits, after)
        return bench.compare(*pair, bench.listing(truth), **options)

    return run


def from_a_board(made, activation=None):
    def run(bench, **options):
        truth, logits = binary(400)
        np.savez(bench.folder / "board.npz", id=[bench.picture(at).name for at in range(400)], output=made(logits))
        reference = bench.model("float", logits, activation)
        return bench.compare(reference, bench.folder / "board.npz", bench.listing(truth), **options)

    return run


def only_positives(bench, **options):
    truth, logits = binary(600)
    data = bench.listing([label or None for label in truth])
    return bench.compare(bench.model("float", logits), bench.model("int8", logits), data, **options)


def tagger(activation):
    truth, logits = multilabel()
    return lambda bench, **options: judge(bench, truth, logits, logits, activation, **options)


def features(change, tokens=()):
    truth, vectors = clustered(300)
    before = noisy(np.broadcast_to(vectors[:, None], (300, *tokens, 24)), 0.1) if tokens else vectors
    after = change(noisy(before, 0.01, seed=4))
    return lambda bench, **options: judge(bench, truth, before, after, task="embedding", **LOOSE | options)


def first_token_as_noise(tokens):
    tokens[:, 0] = noisy(np.zeros_like(tokens[:, 0]), 1, seed=9)
    return tokens


def named(path, names):
    return edited(path, lambda model: helper.set_model_props(model, {"names": str(dict(enumerate(names)))}))


def baseline_in_another_order(lost):
    def run(bench):
        data, stored, order = bench.class_folders(LABELS, NAMES), bench.folder / "then", [*range(8), 9, 8]
        old = named(bench.model("float", SCORES[:, order]), [NAMES[at] for at in order])
        evaluate(old, data=data, preprocess=PREPROCESS, out=stored, no_latency=True)
        today = np.where(np.isin(LABELS, lost)[:, None], np.eye(10)[0], SCORES)
        return bench.compare(stored, named(bench.model("int8", today), NAMES), data)

    return run


def blocked_run_as_baseline(bench, **options):
    rows = right(39) + [row for label in range(7) for row in images(1, label, after=label + 1)]
    assert bench.judge(rows, out=bench.out).verdict == "inconclusive"
    return bench.compare(bench.out, bench.folder / "int8.onnx", bench.data(rows), **options)


def gains(share):
    wrong = round(100 * share)
    return [Row(n % 10, (n + (n // 10 < wrong) * (1 + n // 10 % 9)) % 10, n % 10) for n in range(1000)]


def unlabelled(count, changed, kinds=10):
    return [Row(None, n % kinds, (n + (n < changed) * (1 + n // kinds % 9)) % kinds) for n in range(count)]


MISLABELLED_AND_LOST = right(40, range(8)) + images(40, 8, 9, 0) + images(40, 9, 8, 0)
ONE_ANSWER = [Row(None, 3, 3)] * 400
RARE_ANSWER = unlabelled(1500, 0, 9)
NOISE, ON_A_TENTH = noisy(np.zeros((400, 4)), 3, seed=7), np.where(np.arange(400)[:, None] < 40, -COLOURS, COLOURS)
ARGMAX = SCORES.argmax(axis=1)

PAIRS = [
    broken("a bare drop of 0.1", right(40), "error", "% sign", max_drop=0.1),
    healthy("a bare drop of 0.05", right(40), max_drop=0.05),
    broken("no preprocessing is given", right(40), "error", "--preprocess", preprocess=None),
    broken("a limit is allowed", right(10), "error", "Loosen --max-drop", allow="max_drop"),
    broken("an unknown code is allowed", right(40), "error", "Did you mean", allow="answers_change"),
    broken("a limit on fallback without a provider", right(40), "error", "provider_missing", max_fallback="5%"),
    broken("the models are swapped", swapped, "error", "quantized_reference"),
    healthy("a quantized reference is meant", swapped, allow="quantized_reference"),
    broken("a tagger without --task", tagger("Sigmoid"), "error", "task_uncertain"),
    broken("a tagger that gives logits, without --task", tagger(None), "error", "task_uncertain"),
    healthy("a tagger with --task", tagger("Sigmoid"), task="multilabel"),
    broken("the candidate lost its Sigmoid", activations("Sigmoid", None), "error", "activations_differ"),
    broken("the candidate gained a Sigmoid", activations(None, "Sigmoid"), "error", "activations_differ"),
    healthy("a lost Sigmoid is meant", activations("Sigmoid", None), allow="activations_differ"),
    broken("a board gives probabilities for logits", from_a_board(sigmoid), "error", "activations_differ"),
    healthy("a board's probabilities are meant", from_a_board(sigmoid), allow="activations_differ"),
    healthy("a board gives the reference's probabilities", from_a_board(sigmoid, "Sigmoid")),
    broken("a board gives codes", from_a_board(lambda z: np.uint8(255 * sigmoid(z)), "Sigmoid"), "error", "scale"),
    broken("only one of two classes is labelled", only_positives, "error", "one_class_labelled"),
    broken("a blocked run as the baseline", blocked_run_as_baseline, "error", "--baseline-model"),
    healthy("a blocked run's model is chosen", blocked_run_as_baseline, baseline_model="int8"),
    broken("one answer for every image", ONE_ANSWER, "error", "reference_gives_one_answer", min_agreement="98%"),
    broken("one answer, under --label-changes", ONE_ANSWER, "error", "reference_gives_one_answer", label_changes=True),
    healthy("one answer is meant", ONE_ANSWER, min_agreement="98%", allow="reference_gives_one_answer"),
    broken("a gain of 20 points", gains(0.2), "error", "candidate_far_better"),
    broken("a gain of 20 points, stopped early", gains(0.2), "error", "candidate_far_better", early_stop=True),
    healthy("a really better model", gains(0.2), allow="candidate_far_better"),
    healthy("a gain of 2 points", gains(0.02)),
    healthy("a baseline with its classes in another order", baseline_in_another_order([])),
    broken("such a baseline does not hide a loss", baseline_in_another_order([8, 9]), "fail", "max_drop"),
    broken(
        "the user's names are in another order",
        MISLABELLED_AND_LOST,
        "error",
        "labels_in_other_order",
        folders=NAMES,
        labels=NAMES,
    ),
    broken(
        "an allowed order hides no loss", MISLABELLED_AND_LOST, "fail", "answers_changed", allow="labels_in_other_order"
    ),
    broken("broken where labels are missing", right(30) + unlabelled(1200, 1100), "fail", "answers_changed"),
    broken(
        "a third is broken where labels are missing",
        right(30) + unlabelled(1200, 400),
        "fail",
        "unlabelled_images_changed",
    ),
    healthy("a few changes where labels are missing", right(30) + unlabelled(1200, 60)),
    broken(
        "six unlabelled images of one answer", right(40, range(9)) + images(6, None, 9, 0), "fail", "answers_changed"
    ),
    broken(
        "a class of six is lost whole", right(40, range(9)) + images(6, 9, after=0), "fail", "answers_changed", **LOOSE
    ),
    broken(
        "one of a thousand answers is lost whole",
        unlabelled(5994, 60, 999) + images(6, None, 999, 0),
        "fail",
        "answers_changed",
        classes=1000,
        min_agreement="95%",
    ),
    healthy("one image a class, at 90% agreement", unlabelled(1000, 100, 1000), classes=1000, min_agreement="85%"),
    healthy("a wrong answer is put right", right(40, range(9)) + images(10, 0, 9, 0)),
    broken(
        "an early stop without labels, and a rare answer lost",
        RARE_ANSWER + images(12, None, 9, 0),
        "fail",
        "max_class_drop",
        min_agreement="95%",
        early_stop=True,
    ),
    healthy("an early stop without labels", RARE_ANSWER + images(12, None, 9, 9), min_agreement="95%", early_stop=True),
    broken("a second head is noise", heads({"colour": COLOURS}, {"colour": NOISE}), "fail", "other_output_broken"),
    broken(
        "a head with an offset is dead",
        heads({"t": 200 + COLOURS}, {"t": 200 + 0 * COLOURS}),
        "fail",
        "other_output_broken",
    ),
    broken("a renamed head is noise", heads({"colour": COLOURS}, {"out_1": NOISE}), "fail", "other_output_broken"),
    broken("a head is wrong on a tenth", heads({"c": COLOURS}, {"c": ON_A_TENTH}), "fail", "other_output_broken"),
    broken("a box head is NaN", heads({"box": COLOURS}, {"box": COLOURS * np.nan}), "fail", "other_output_broken"),
    broken("only the candidate has a NaN head", heads({}, {"box": COLOURS * np.nan}), "fail", "other_output_broken"),
    broken("a class number is constant", heads({"n": ARGMAX}, {"n": ARGMAX * 0}), "fail", "other_output_broken"),
    broken("heads that cannot be paired", heads({"a": COLOURS}, {"b": SCORES}), "error", "outputs_differ"),
    healthy("a rounded second head", heads({"colour": COLOURS}, {"colour": noisy(COLOURS, 0.3, seed=3)})),
    healthy("a class number changes at times", heads({"n": ARGMAX}, {"n": np.where(LABELS == 0, 1, ARGMAX)})),
    healthy("a broken head is not used", heads({"colour": COLOURS}, {"colour": NOISE}), allow="other_output_broken"),
    broken("a detector's sorted scores", detector, "error", "detector"),
    broken("features are a hundred times too small", features(lambda each: each / 100), "fail", "length_changed"),
    healthy("features of another length are meant", features(lambda each: each / 100), allow="length_changed"),
    broken("the class token is noise", features(first_token_as_noise, (120,)), "fail", "token_broken", min_cosine=0.98),
    healthy("rounded tokens", features(lambda each: each, (120,)), min_cosine=0.98),
    broken("scores depend on the batch", centred_on_its_batch, "fail", "max_drop"),
]
