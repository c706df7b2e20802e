"""Models whose inputs or outputs are easily misread, and answers that were computed elsewhere."""

import numpy as np
import onnxruntime
from onnx.helper import make_node

from tests.gate.suite import broken, healthy, images, right
from tests.runners.onnx import exported

NINE = right(12, range(9))
LOOSE = {"max_drop": "10%"}


def integer_twin(dark):
    def run(bench, **options):
        twin = exported.integer_twin(bench.folder / "int8.onnx", dark=dark)
        data = exported.colours(bench.folder, each=15)
        return bench.compare(exported.plain(bench.folder / "float.onnx"), twin, data, **options)

    return run


def inverted_before_ranking(bench):
    def model(name, operator):
        after = [make_node(operator, ["mean"], ["scores"]), make_node("TopK", ["scores", "k"], ["values", "indices"])]
        return exported.build(bench.folder / name, after=after, outputs=["values", "indices"], k=np.array([3]))

    pair = model("float.onnx", "Identity"), model("int8.onnx", "Neg")
    return bench.compare(*pair, exported.colours(bench.folder), preprocess=exported.SIGNED, min_agreement="50%")


def elsewhere(rows, kept=slice(None)):
    def run(bench, **options):
        ids = np.array([bench.picture(serial).name for serial in range(len(rows))])
        np.savez(bench.folder / "board.npz", id=ids[kept], output=np.eye(10)[[row.after for row in rows]][kept])
        reference = bench.classifier("float", [row.before for row in rows])
        return bench.compare(reference, bench.folder / "board.npz", bench.data(rows), **options)

    return run


def no_scores(made):
    def run(bench):
        ids = np.array([bench.picture(serial).name for serial in range(400)])
        for seed, name in enumerate(("float.npz", "int8.npz")):
            np.savez(bench.folder / name, id=ids, output=made(np.random.default_rng(seed).normal(size=(400, 10))))
        models = bench.folder / "float.npz", bench.folder / "int8.npz"
        return bench.compare(*models, bench.listing([None] * 400), min_agreement="50%")

    return run


def mobile_format(bench):
    rows = right(30)
    reference = bench.classifier("float", [row.before for row in rows])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(bench.folder / "mobile.ort")
    onnxruntime.InferenceSession(reference, options)
    return bench.compare(reference, bench.folder / "mobile.ort", bench.data(rows))


PAIRS = [
    broken("a board saved its top scores", no_scores(lambda scores: -np.sort(-scores)[:, :5]), "error", "sorted"),
    broken("a board saved class numbers", no_scores(lambda scores: scores.argmax(1) * 1.0), "error", "class numbers"),
    healthy("a candidate in the mobile format", mobile_format),
    healthy(
        "an integer twin under the float model's preprocessing", integer_twin(0), preprocess=exported.SIGNED, **LOOSE
    ),
    broken("a damaged integer twin", integer_twin(-0.95), "fail", "max_drop", preprocess=exported.SIGNED, **LOOSE),
    broken(
        "raw pixels for a float model",
        integer_twin(-0.95),
        "error",
        "takes floats",
        preprocess=exported.PIXELS,
        **LOOSE,
    ),
    broken("scores that the graph has ranked", inverted_before_ranking, "error", "already sorted"),
    healthy("outputs from a board, in another order", elsewhere(right(12), slice(None, None, -1)), **LOOSE),
    broken("a board that lost a class", elsewhere(NINE + images(40, 9, after=0)), "fail", "max_drop", **LOOSE),
    broken(
        "a board that left out its failures",
        elsewhere(NINE + images(40, 9, after=0), slice(108)),
        "error",
        "lacks the ids",
        **LOOSE,
    ),
]
