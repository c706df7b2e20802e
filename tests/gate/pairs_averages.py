"""Losses that an average hides, and evidence that is not there."""

import numpy as np

from olive_image_eval import rejudge
from tests.gate.suite import Row, broken, healthy, images, pasted, right

NINE = right(60, range(9))
RARE_LOST = NINE + images(10, 9, after=0)
OFFSET = NINE + images(12, 9, after=0) + [row for label in range(6) for row in images(2, label, 9, label)]
LOOSE = {"max_drop": "5%"}
DAY = right(50, camera="day", site="a")
NIGHT_LOST = DAY + [
    row for label in range(10) for row in images(1, label, after=(label + 1) % 10, camera="night", site="a")
]
NIGHT_KEPT = DAY + right(8, camera="night", site="b")
BY_CAMERA = {"slice_by": ["camera"], **LOOSE}
EARLY = {"early_stop": True, "max_drop": "4%"}
MANY = right(250, range(9))


def unlabelled(*answers):
    return [Row(None, before, after) for count, before, after in answers for _ in range(count)]


def with_scores(change):
    def run(bench, **options):
        rows = right(40)
        scores = 5 * np.eye(10)[[row.label for row in rows]] + np.random.default_rng(0).uniform(size=(400, 10))
        before, after = change(scores, scores.copy())
        return bench.compare(bench.model("float", before), bench.model("int8", after), bench.data(rows), **options)

    return run


def one_nan(scores):
    scores[7, 3] = np.nan
    return scores


def class_all_invalid(bench, **options):
    rows = right(150, range(3)) + images(5, 3, after=0)
    data = bench.class_folders([row.label for row in rows], "0123")
    for path in (data / "3").iterdir():
        path.unlink()
        path.write_bytes(b"")
    models = [bench.classifier(name, [getattr(row, name) for row in rows], 4) for name in ("before", "after")]
    return bench.compare(*models, data, skip_invalid="5%", **options)


def judged_again(rows, first):
    def run(bench, **limits):
        bench.judge(rows, early_stop=True, out=bench.out, **first)
        return rejudge(bench.out, **limits)

    return run


SLIGHTLY_WORSE = [row for label in range(9) for row in images(180, label) + images(20, label, after=label + 1)]

PAIRS = [
    broken(
        "a stop for a fail is judged again more loosely",
        judged_again(SLIGHTLY_WORSE + images(10, 9, after=0), {}),
        "inconclusive",
        "max_class_drop",
        max_drop="30%",
    ),
    broken(
        "a slice with a limit has no labels",
        DAY + images(20, None, 0, camera="night", site="a"),
        "error",
        "set_up",
        max_slice_drop="2%",
        **BY_CAMERA,
    ),
    broken(
        "a loose class limit on a lost class",
        RARE_LOST,
        "fail",
        "max_class_drop",
        max_class_drop="50%",
        on_inconclusive="allow",
    ),
    broken("two limits on one recall", NINE, "error", "twice", min_recall=["1=95%", "1=0%"]),
    broken(
        "a drop of 8 points", right(46) + [r for k in range(10) for r in images(4, k, after=9 - k)], "fail", "max_drop"
    ),
    broken("too few images to tell", right(10), "inconclusive", "max_drop"),
    broken("a rare class is lost", RARE_LOST, "fail", "max_class_drop", **LOOSE),
    broken("a rare class is lost, by the estimate", RARE_LOST, "fail", "max_class_drop", rule="point", **LOOSE),
    broken("a rare class is lost, and doubt is allowed", RARE_LOST, "fail", "max_class_drop", on_inconclusive="allow"),
    broken("gains elsewhere offset a lost class", OFFSET, "fail", "max_class_drop", **LOOSE),
    broken(
        "a third of a class is lost",
        NINE + images(40, 9) + images(20, 9, after=1),
        "fail",
        "max_class_drop",
        max_drop="8%",
    ),
    broken(
        "a class of a hundred is lost",
        right(12, range(99)) + images(12, 99, after=0),
        "fail",
        "max_class_drop",
        classes=100,
        **LOOSE,
    ),
    broken("a strict class limit keeps the guard", RARE_LOST, "fail", "max_class_drop", max_class_drop="24%", **LOOSE),
    broken(
        "a class is over its limit",
        NINE + images(240, 9) + images(60, 9, after=1),
        "fail",
        "max_class_drop",
        max_class_drop="10%",
        max_drop="10%",
    ),
    broken(
        "a class is too small for its limit",
        NINE + images(5, 9),
        "inconclusive",
        "max_class_drop",
        max_class_drop="10%",
    ),
    broken(
        "a class limit by the estimate",
        NINE + images(4, 9) + images(1, 9, after=0),
        "fail",
        "max_class_drop",
        max_class_drop="10%",
        rule="point",
    ),
    broken("a class limit on a class that was skipped", class_all_invalid, "error", "set_up", max_class_drop="10%"),
    broken(
        "recall is too low in both",
        NINE + images(30, 9) + images(30, 9, 0),
        "fail",
        "min_recall",
        min_recall={"9": "90%"},
    ),
    broken("recall on too few images", NINE + images(20, 9), "inconclusive", "min_recall", min_recall=["9=95%"]),
    broken(
        "the second recall limit",
        RARE_LOST,
        "fail",
        "min_recall",
        min_recall=["0=90%", "9=50%"],
        max_class_drop="none",
        **LOOSE,
    ),
    broken("recall of an absent class", NINE, "error", "no image of the class", min_recall="9=50%"),
    broken("recall of no class", NINE, "error", "no class 'cat'", min_recall="cat=50%"),
    broken("the night camera is lost", NIGHT_LOST, "fail", "max_slice_drop", **BY_CAMERA),
    broken(
        "the second column holds the loss", NIGHT_LOST, "fail", "max_slice_drop", slice_by=["site", "camera"], **LOOSE
    ),
    broken(
        "a slice is too small for its limit",
        NIGHT_KEPT,
        "inconclusive",
        "max_slice_drop",
        max_slice_drop="2%",
        **BY_CAMERA,
    ),
    broken("a slice limit without slices", NIGHT_LOST, "error", "needs --slice-by", max_slice_drop="2%"),
    broken("a mistyped column", NIGHT_LOST, "error", "camera", slice_by=["camrea"]),
    broken("an early stop hardly sees a lost class", MANY + images(10, 9, after=0), "fail", "max_class_drop", **EARLY),
    broken(
        "an early stop hardly sees a lost slice",
        right(220, camera="day") + NIGHT_LOST[500:],
        "fail",
        "max_slice_drop",
        slice_by=["camera"],
        **EARLY,
    ),
    broken(
        "an early stop has not seen a class with a limit",
        MANY + images(2, 9, after=0),
        "inconclusive",
        "max_class_drop",
        max_class_drop="30%",
        **EARLY,
    ),
    broken("a folder pasted ten times", pasted(right(5), 10), "inconclusive", "max_drop"),
    broken("a folder pasted, under an early stop", pasted(right(3), 60), "inconclusive", "max_drop", **EARLY),
    broken(
        "copies of easy images come first in an early stop",
        pasted(right(15), 12) + [r for k in range(10) for r in images(4, k, after=9 - k)],
        "fail",
        "max_drop",
        **EARLY,
    ),
    broken(
        "copies stand in for a class's recall",
        NINE + [Row(9, 9, 9, {}, 540)] * 100,
        "inconclusive",
        "min_recall",
        min_recall="9=90%",
    ),
    broken(
        "one answer for all",
        unlabelled((490, 0, 0), (5, 1, 0), (5, 2, 0)),
        "fail",
        "min_rare_agreement",
        min_agreement="95%",
    ),
    broken(
        "one answer for all, and few to show it",
        unlabelled((497, 0, 0), (3, 1, 0)),
        "inconclusive",
        "min_rare_agreement",
        min_agreement="95%",
    ),
    broken(
        "a rare answer vanishes",
        unlabelled((300, 0, 0), (300, 1, 1), (12, 2, 0)),
        "fail",
        "max_class_drop",
        min_agreement="95%",
    ),
    broken("no labels and no limit", unlabelled((200, 0, 0), (200, 1, 1)), "error", "--min-agreement"),
    broken("one score is no number", with_scores(lambda a, b: (a, one_nan(b))), "fail", "finite_scores", **LOOSE),
    broken("a reference with no number", with_scores(lambda a, b: (one_nan(a), b)), "error", "NaN"),
    broken("both ignore their input", with_scores(lambda a, b: (a * 0, b * 0)), "error", "same for every image"),
    broken("inverted scores", with_scores(lambda a, b: (a, -b)), "fail", "max_drop"),
    broken("another number of classes", with_scores(lambda a, b: (a, b[:, :9])), "error", "different classes"),
    healthy("identical answers", right(30)),
    healthy("identical answers, by the estimate", right(2), rule="point"),
    healthy("scaled scores", with_scores(lambda a, b: (a, b / 7))),
    healthy(
        "as many gained as lost",
        right(80) + [r for k in range(10) for r in images(1, k, after=9 - k) + images(1, k, 9 - k, k)],
        max_drop="2%",
    ),
    healthy("a tiny class is lost by luck", NINE + images(2, 9, after=0), max_drop="2%"),
    healthy("a lost class is accepted", RARE_LOST, max_class_drop="none", **LOOSE),
    healthy("a class loses beyond chance, but little", NINE + images(190, 9) + images(10, 9, after=1), **LOOSE),
    healthy(
        "a loose class limit replaces the guard",
        NINE + images(140, 9) + images(60, 9, after=1),
        max_class_drop="50%",
        max_drop="12%",
    ),
    healthy("every class keeps its limit", right(60), max_class_drop="5%"),
    healthy("recall is kept", right(60), min_recall=["3=95%", "4=90%"]),
    healthy("every slice keeps its limit", NIGHT_KEPT, max_slice_drop="5%", **BY_CAMERA),
    healthy("a lost slice is accepted", NIGHT_LOST, max_slice_drop="none", **BY_CAMERA),
    healthy("an early stop with a rare class", MANY + images(10, 9), **EARLY),
    healthy("enough pictures, and copies besides", pasted(right(30), 2)),
    healthy("a benchmark with copies", pasted(right(5), 10), rule="point"),
    healthy("the rare answers are followed", unlabelled((490, 0, 0), (9, 1, 1), (1, 1, 0)), min_agreement="95%"),
    healthy("a class was skipped, and that is said", class_all_invalid),
]
