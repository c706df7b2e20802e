"""A class that is lost within one slice, while both the class and the slice look well as wholes."""

import numpy as np

from olive_image_eval import rejudge
from tests.gate.suite import Row, broken, healthy, images, right
from tests.tasks.worlds import judge, multilabel

BY_SITE = {"slice_by": ["site"], "max_drop": "3%"}


def sites(lost, gained=0, positives=48):
    """Each of three sites has 400 negatives. The reference finds all positives but one, and those that are gained."""
    rows = []
    for site in "abc":
        changes = images(lost, 1, after=0, site=site) + images(gained, 1, 0, 1, site=site) if site == "b" else []
        kept = images(positives - 1 - len(changes), 1, site=site) + images(1, 1, 0, site=site)
        rows += changes + kept + images(400, 0, site=site)
    return rows


def binary(rows):
    def run(bench, **options):
        noise = np.random.default_rng(0).uniform(size=(len(rows), 1))
        before, after = (
            6 * np.array([[getattr(row, name)] for row in rows]) - 3 + noise for name in ("before", "after")
        )
        return bench.compare(bench.model("float", before), bench.model("int8", after), bench.data(rows), **options)

    return run


def labelled_afterwards(rows):
    def run(bench, **options):
        hidden = [Row(None, row.before, row.after, row.columns) for row in rows]
        binary(hidden)(bench, label_changes=True, out=bench.out, **options)
        lines = [f"{at}.png,{row.label}" for at, row in enumerate(rows) if row.before != row.after]
        (bench.folder / "said.csv").write_text("\n".join(["id,label", *lines]))
        return rejudge(bench.out, new_labels=bench.folder / "said.csv")

    return run


def tags(lost):
    def run(bench, **options):
        truth, before = multilabel(900, share=0.3)
        after = before.copy()
        after[np.flatnonzero(truth[:200, 2])[:lost], 2] = -9
        columns = {"site": ["b"] * 200 + ["a"] * 700}
        return judge(bench, truth, before, after, columns=columns, task="multilabel", slice_by="site", **options)

    return run


TEN = right(60, site="a") + right(20, range(9), site="b") + images(10, 9, site="b") + images(10, 9, after=0, site="b")
LOST = "slice_recall_lost"
EARLY = {"slice_by": ["site"], "max_drop": "10%", "early_stop": True}

PAIRS = [
    broken("binary: a site's recall falls from 98% to 63%", binary(sites(17)), "fail", LOST, **BY_SITE),
    broken("a site's recall falls, within its limit", binary(sites(17)), "fail", LOST, max_slice_drop="8%", **BY_SITE),
    broken("a site's recall falls, with two scores", sites(17), "fail", LOST, classes=2, **BY_SITE),
    broken("a site's recall falls, in an early stop", binary(sites(23)), "fail", LOST, **EARLY),
    broken("a site's recall falls, by new labels", labelled_afterwards(sites(17)), "fail", LOST, **BY_SITE),
    broken("a site loses half of one class of ten", TEN, "fail", LOST, **BY_SITE),
    broken("multilabel: a site loses a label", tags(25), "fail", LOST, max_drop="10%"),
    healthy("a site's positives trade places", binary(sites(8, 7)), **BY_SITE),
    healthy("a site's positives trade places, by new labels", labelled_afterwards(sites(8, 7)), **BY_SITE),
    healthy("a site loses a few of its few positives", binary(sites(3, positives=8)), **BY_SITE),
    healthy("a site's recall holds in an early stop", binary(sites(0)), **EARLY),
    healthy("a site's lost recall is accepted", binary(sites(17)), allow=LOST, **BY_SITE),
    healthy("every class may lose as much as a site did", binary(sites(17)), max_class_drop="40%", **BY_SITE),
    healthy("multilabel: a site loses little of a label", tags(4), max_drop="10%"),
]
