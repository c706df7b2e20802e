import csv
import shlex

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from olive_image_eval import EvalError, rejudge
from olive_image_eval.api.output import read_report
from olive_image_eval.cli.main import app
from olive_image_eval.gate.evidence import Evidence
from olive_image_eval.gate.intervals import Outcomes
from olive_image_eval.options.limits import Limits
from olive_image_eval.tasks.classification.judge import TOP1_DROP
from olive_image_eval.tasks.classification.label_changes import Bounds
from olive_image_eval.tasks.classification.ranking import rank_scores
from tests.gate.pairs_choices import changes
from tests.gate.suite import Row

NAMES = ["cat", "dog", "=sum", "007", "crane", "crane", "neither", "Ünï", "a, b", "owl"]
ROWS = [*changes(9, 8, 600), Row(3, 4, 5), Row(6, 1, 2)]


def listed(folder):
    with (folder / "to-label.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def filled(folder, path, *, encoding="utf-8", delimiter=",", columns=("id", "label", "answers", "image_sha256")):
    """As a person would: with one of the answers shown, or `neither`."""
    rows = listed(folder)
    for row in rows:
        truth = ROWS[int(row["id"].removesuffix(".png"))].label
        shown = [
            name
            for name in row["answers"].removeprefix("'").split(" | ")
            if name in (NAMES[truth], f"{NAMES[truth]} ({truth})")
        ]
        row["label"] = shown[0] if shown else "Neither"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, columns, delimiter=delimiter, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture
def first(bench):
    hidden = [Row(None, row.before, row.after) for row in ROWS]
    return bench.judge(hidden, labels=NAMES, label_changes=True, max_drop="2%", out=bench.out)


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"encoding": "utf-8-sig", "delimiter": ";"},
        {"delimiter": "\t"},
        {"columns": ("label", "id")},
    ],
    ids=str,
)
def test_labelling_the_changes_gives_the_drop_of_a_labelled_run(bench, first, saved):
    assert (first.verdict, first.label_changes.missing, first.reference.top1) == ("inconclusive", 19, None)
    report = rejudge(bench.out, new_labels=filled(bench.out, bench.folder / "said.csv", **saved))
    whole = bench.judge(ROWS, max_drop="2%")
    assert (report.verdict, report.candidates[0].drop) == (whole.verdict, whole.candidates[0].drop)
    assert (report.verdict, report.label_changes.missing, report.reference.top1, listed(bench.out)) == (
        "pass",
        0,
        None,
        [],
    )
    assert rejudge(bench.out).candidates[0].drop == whole.candidates[0].drop


def test_the_printed_command_runs_and_the_filled_list_loses_nothing(bench, first):
    filled(bench.out, bench.out / "to-label.csv")
    said = listed(bench.out)
    assert CliRunner().invoke(app, shlex.split(first.next_steps[0].split("\n")[1])[1:]).exit_code == 0
    assert (read_report(bench.out).verdict, listed(bench.out)) == ("pass", said)


@pytest.mark.parametrize("source", ["said.csv", "out"])
def test_the_next_candidate_is_asked_only_what_is_new(bench, first, source):
    rejudge(bench.out, new_labels=filled(bench.out, bench.folder / "said.csv"))
    answers = [row.after for row in ROWS]
    answers[0], answers[-1] = 9, 9  # A new change, and a new answer where neither of the old ones was right.
    models = bench.folder / "float.onnx", bench.classifier("next", answers)
    bench.compare(*models, bench.folder / "list.csv", labels=NAMES, new_labels=bench.folder / source, out=bench.out)
    assert [row["id"] for row in listed(bench.out)] == ["0.png", f"{len(ROWS) - 1}.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,label\n600.png,cta\n", "Did you mean 'cat'"), ("id,label\n600.png,crane\n", "not one class"),
     ("id,label\nx.png,cat\n", "none of its images"),
     ("id,label\n600.png,cat\n600.png,dog\n", "line 3"), ("600.png,cat\n", "no heading")],
)  # fmt: skip
def test_unclear_labels_are_refused(bench, first, text, message):
    (bench.folder / "said.csv").write_text(text)
    with pytest.raises(EvalError, match=message):
        rejudge(bench.out, new_labels=bench.folder / "said.csv")


def test_labels_outlive_a_rerun_and_can_be_withdrawn(bench, first):
    rejudge(bench.out, new_labels=filled(bench.out, bench.folder / "said.csv"))
    again = bench.folder / "float.onnx", bench.folder / "int8.onnx", bench.folder / "list.csv"
    assert bench.compare(*again, labels=NAMES, label_changes=True, out=bench.out).label_changes.missing == 19
    report = rejudge(bench.out, new_labels=bench.out)
    assert (report.label_changes.missing, "--new-labels" in report.run.command) == (0, True)
    book = openpyxl.Workbook()
    book.active.append(["Notes on the labelling"])
    book.active = book.create_sheet("labels")
    book.active.append(["id", "label"])
    book.active.append(["600.png", "cannot tell"])
    book.save(bench.folder / "said.xlsx")
    assert rejudge(bench.out, new_labels=bench.folder / "said.xlsx").label_changes.missing == 1


def test_new_labels_for_labelled_data_are_refused(bench, first):
    with pytest.raises(EvalError, match="has a label already"):
        bench.judge(ROWS, labels=NAMES, new_labels=filled(bench.out, bench.folder / "said.csv"))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    changed=st.lists(st.tuples(st.integers(0, 2), st.booleans()), max_size=40),
    same=st.integers(1, 400),
    limit=st.floats(0, 0.1),
    method=st.sampled_from(["interval", "point"]),
)
def test_no_subset_of_labels_gives_a_verdict_that_all_would_not(changed, same, limit, method):
    """The reference answers 0, and the candidate 1 where they differ. A label of 2 is known only as `neither`."""
    truth = np.array([label for label, _ in changed] + [0] * same)
    is_known = np.array([known for _, known in changed] + [False] * same)
    before, after = (rank_scores(np.eye(3)[answers]) for answers in ([0] * len(truth), [1] * len(changed) + [0] * same))
    known = np.where(is_known & (truth < 2), truth, -1)[:, None]
    ruled_out = np.where((is_known & (truth == 2))[:, None], [0, 1], -1)
    rows = np.arange(len(truth))
    evidence = Evidence(
        before, after, True, known * 0 - 1, method, rows, rows < 0, {}, labels_of_changes=(known, ruled_out)
    )
    check = next(Bounds.of(evidence, known, ruled_out).check_drop(TOP1_DROP, Limits(max_drop=f"{limit * 100}%")))
    whole = TOP1_DROP.decide(limit, Outcomes.count(truth == 0, truth == after["top_k"][:, 0]), method)
    assert check.verdict in (whole, "inconclusive")
    assert check.verdict == whole or not is_known[: len(changed)].all()
