"""to-label.csv and kept-labels.csv keep whatever people add to them."""

import csv

import pytest

from olive_image_eval import compare, rejudge
from tests.api.test_faults import failing
from tests.scripted import QUICK, make_world


@pytest.fixture
def out(tmp_path):
    """A run with four changed images, whose true classes are 0 to 3."""
    world = make_world(tmp_path, both_right=8, lost=4)
    paths = sorted(path.relative_to(world.data).as_posix() for path in world.data.glob("*/*.png"))
    (listing := world.data / "unlabelled.csv").write_text("\n".join(["path", *paths]))
    compare(world.reference, world.candidate, data=listing, label_changes=True, out=world.out, **QUICK)
    return world.out


def read(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def save(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_added_columns_and_rows_stay_in_the_list(out, delimiter):
    heading, *asked = read(out / "to-label.csv")
    asked[0][1] = "0"
    theirs = [
        ["Second round"],
        ["Who", *heading, "Notes", ""],
        ["first reader", *asked[0], "sure", "a cell without a heading"],
        ["", *asked[1], 'two lines,\nand "quotes"', ""],
        ["", *asked[2], "", ""],
        ["", *asked[3], "", ""],
        ["", "a remark at the end", "", "", "", "", ""],
    ]
    save(out / "to-label.csv", theirs, delimiter)
    save(out / "more.csv", [["id", "label"], [asked[1][0], "1"], [asked[2][0], "2"]])
    assert rejudge(out, new_labels=[out / "to-label.csv", out / "more.csv"]).label_changes.missing == 1
    # The one row that goes is answered by now, and held nothing but our question.
    assert read(out / "to-label.csv", delimiter) == theirs[:4] + theirs[5:]


def test_columns_that_were_removed_come_back_without_repeating_a_question(out):
    _, *asked = read(out / "to-label.csv")
    save(out / "to-label.csv", [["Label", "ID", "notes"], *(["", row[0], "look"] for row in asked)])
    rejudge(out)
    heading = ["Label", "ID", "notes", "answers", "image_sha256"]
    assert read(out / "to-label.csv") == [heading, *(["", row[0], "look", *row[2:]] for row in asked)]


def test_added_columns_and_rows_stay_in_the_kept_labels(out):
    _, first, second, *_ = read(out / "to-label.csv")
    save(out / "said.csv", [["id", "label"], [first[0], "0"]])
    rejudge(out, new_labels=out / "said.csv")
    heading, kept = read(out / "kept-labels.csv")
    save(out / "kept-labels.csv", [[*heading, "notes"], [*kept, "unsure"], ["", "", "", "", "a remark"]])
    save(out / "said.csv", [["id", "label"], [first[0], "1"], [second[0], "1"]])
    rejudge(out, new_labels=out / "said.csv")
    assert read(out / "kept-labels.csv")[1:] == [
        [first[0], "1", "", first[3], "unsure"],
        ["", "", "", "", "a remark"],
        [second[0], "1", "", second[3], ""],
    ]


def test_the_filled_list_may_stay_open_in_excel(out):
    rows = read(out / "to-label.csv")
    rows[1][1], rows[2][1] = "0", "cannot tell"
    save(out / "to-label.csv", rows)
    with failing(out / "to-label.csv"):
        assert rejudge(out, new_labels=out / "to-label.csv").label_changes.missing == 3


def test_a_list_that_cannot_be_read_is_left_alone(out):
    (out / "to-label.csv").write_text("my own notes")
    assert "label_list_unreadable" in [each.code for each in rejudge(out).findings]
    assert (out / "to-label.csv").read_text() == "my own notes"
