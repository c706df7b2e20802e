"""Labels for only the changed images, and the choice among several candidates."""

import csv

from tests.gate.suite import Row, broken, healthy, images, right


def changes(lost=0, gained=0, same=900):
    """Rows whose labels are hidden from the run."""
    rows = [Row(n % 10, n % 10, n % 10) for n in range(same)]
    rows += [Row(n % 10, n % 10, (n + 1) % 10) for n in range(lost)]
    return rows + [Row(n % 10, (n + 1) % 10, n % 10) for n in range(gained)]


def labelling(rows, say=lambda row: None):
    def run(bench, **options):
        with (bench.folder / "said.csv").open("w", newline="") as file:
            said = [(f"{at}.png", say(row)) for at, row in enumerate(rows) if row.before != row.after]
            csv.writer(file).writerows([("id", "label"), *said])
        hidden = [Row(None, row.before, row.after) for row in rows]
        if all(label is None for _, label in said):
            return bench.judge(hidden, label_changes=True, **options)
        return bench.judge(hidden, new_labels=bench.folder / "said.csv", **options)

    return run


def truth(row):
    return row.label


def among(*losses):
    def run(bench, **options):
        labels = [n % 10 for n in range(500)]
        answers = [[(label + (n < lost)) % 10 for n, label in enumerate(labels)] for lost in losses]
        candidates = [bench.classifier(f"int8-{n}", each) for n, each in enumerate(answers)]
        return bench.compare(bench.classifier("float", labels), candidates, bench.listing(labels), **options)

    return run


RARE = right(100, range(9)) + images(10, 9, after=0)
PAIRS = [
    broken("changes without labels", labelling(changes(15, 15)), "inconclusive", "max_drop"),
    broken(
        "only the gains are labelled",
        labelling(changes(30, 10), lambda r: r.label if r.label == r.after else ""),
        "inconclusive",
        "max_drop",
    ),
    broken("nobody can tell", labelling(changes(15, 15), lambda row: "cannot tell"), "inconclusive", "max_drop"),
    broken("the changes are losses", labelling(changes(40, 5), truth), "fail", "max_drop"),
    broken("a rare answer vanishes, unlabelled", labelling(RARE), "inconclusive", "max_class_drop", max_drop="3%"),
    broken("a rare answer vanishes, and was right", labelling(RARE, truth), "fail", "max_class_drop", max_drop="3%"),
    broken("accuracy from the changes alone", labelling(changes(0, 20), truth), "error", "biased", min_accuracy="50%"),
    broken(
        "neither is right on most images",
        labelling(changes(700, 0, 300), lambda row: (row.label + 5) % 10),
        "error",
        "set_up",
    ),
    broken("none to pick", among(40, 50), "fail", "max_drop", pick="smallest"),
    broken("one of five would pass by luck", among(1, 1, 1, 1, 1), "inconclusive", "max_drop", pick="smallest"),
    broken("the fastest of untimed models", among(0, 0), "error", "not timed", pick="fastest"),
    broken("a good candidate beside a bad one", among(0, 50), "fail", "max_drop"),
    healthy("almost nothing changes, and nothing is labelled", labelling(changes(1, 1))),
    healthy("the changes are as often gains", labelling(changes(8, 8), truth)),
    healthy("a rare answer vanishes, and was wrong", labelling(right(100, range(9)) + images(10, 0, 9, 0), truth)),
    healthy("each of five passes alone", among(1, 1, 1, 1, 1)),
    healthy("a good candidate is picked", among(50, 0), pick="smallest"),
]
