"""label.html and to-label.csv, from the page to the verdict."""

import csv
import io
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from olive_image_eval.api.compare import compare
from olive_image_eval.api.rejudge import rejudge
from olive_image_eval.cli.main import app
from olive_image_eval.facts import NewLabel
from olive_image_eval.labelling.label_list import COLUMNS, LabelList
from olive_image_eval.labelling.questions import questions, render_label_page
from olive_image_eval.text import visible
from tests.report.runs import HOSTILE, build
from tests.scripted import CLASSES, QUICK, make_world


@pytest.fixture
def page(page):
    """Time passes only in `look`, so no test waits for a picture to be seen or depends on the machine's speed."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    return page


def look(page):
    page.clock.run_for(600)
    return page


def press(page, *keys):
    for key in keys:
        look(page).keyboard.press(key)


@pytest.fixture
def visit(page, tmp_path):
    def show(records, rows):
        (tmp_path / "label.html").write_text(render_label_page(records, rows, ""), encoding="utf-8")
        page.goto((tmp_path / "label.html").as_uri())
        return look(page)

    return show


def saved(page):
    with page.expect_download() as download:
        page.keyboard.press("s")
    assert download.value.suggested_filename == "to-label.csv"
    return download.value.path().read_bytes()


def labels_in(content):
    return [row["label"] for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""))]


def offered(page):
    return page.locator("#choices button:not(.other) bdi").all_text_contents()


def as_excel_saves(content, delimiter, encoding):
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=delimiter).writerows(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    return file.getvalue().encode(encoding)


def test_labels_from_the_page_give_the_verdict_of_a_labelled_run(page, tmp_path, monkeypatch):
    world = make_world(tmp_path, both_right=100, lost=6, gained=2)
    labelled = compare(world.reference, world.candidate, data=world.data, max_drop="10%", **QUICK)
    (listing := world.data / "unlabelled.csv").write_text(
        "\n".join(["path", *(path.relative_to(world.data).as_posix() for path in world.data.glob("*/*.png"))])
    )
    options = {"data": listing, "max_drop": "10%", "label_changes": True, **QUICK}
    assert compare(world.reference, world.candidate, out=world.out, **options).verdict == "inconclusive"

    page.goto((world.out / "label.html").as_uri())
    for count in range(8):
        expect(page.locator("#progress")).to_have_text(f"{count} of 8 answered")
        expect(look(page).locator("#picture")).to_have_js_property("naturalWidth", 384)
        truth = str(int(page.locator("#name").text_content()[-9:-4]) % CLASSES)
        place = offered(page).index(truth)
        if count % 2:
            press(page, str(place + 1))
        else:
            look(page).locator("#choices button").nth(place).click()
        if count == 3:
            page.reload()
    expect(page.locator("#done")).to_be_visible()

    content = saved(page)
    forms = [content, *(as_excel_saves(content, *form) for form in [(",", "cp1252"), (";", "utf-8-sig")])]
    for number, form in enumerate(forms):
        (tmp_path / "saved.csv").write_bytes(form)
        report = rejudge(world.out, new_labels=str(tmp_path / "saved.csv"), out=tmp_path / f"again-{number}")
        assert (report.verdict, report.candidates[0].drop) == ("pass", labelled.candidates[0].drop)

    copy = shutil.copytree(world.out, tmp_path / "downloaded")
    (copy / "to-label.csv").write_bytes(content)
    monkeypatch.chdir(copy)
    assert CliRunner().invoke(app, shlex.split(page.locator("footer code").inner_text())[1:]).exit_code == 0
    page.goto((copy / "label.html").as_uri())
    expect(page.locator("#finished")).to_contain_text("Nothing is left to label")
    expect(page.locator("button:visible, code:visible")).to_have_count(0)
    page.get_by_role("link", name="Open the report").click()
    expect(page.locator("h1")).to_have_text("Pass")


def test_a_double_tap_or_a_held_enter_answers_one_picture(visit):
    page = look(visit(build(labelled=False), range(9)))
    page.locator("#choices button").first.dblclick()
    expect(page.locator("#progress")).to_have_text("1 of 9 answered")
    look(page).keyboard.type("11")
    expect(page.locator("#progress")).to_have_text("2 of 9 answered")
    page.locator("#choices button").first.focus()
    for _ in range(3):
        look(page).keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(page.locator("#progress")).to_have_text("3 of 9 answered")


def test_a_second_tap_does_not_change_the_last_answer(visit):
    page = visit(build(labelled=False), [0])
    look(page).keyboard.type("nc")
    assert labels_in(saved(page)) == ["neither"]


def test_an_older_tab_saves_the_latest_answers(visit):
    older = visit(build(labelled=False), range(3))
    press(older, "c")
    newer = older.context.new_page()
    newer.goto(older.url)
    press(newer, "ArrowLeft", "n", "n")
    expect(older.locator("#progress")).to_have_text("2 of 3 answered")
    older.bring_to_front()
    assert labels_in(saved(older)) == ["neither", "neither", ""]


def test_back_returns_to_the_last_answer_after_a_jump(visit):
    page = visit(build(labelled=False), range(4))
    press(page, "ArrowRight", "1", "1", "n")
    expect(page.locator("#place")).to_have_text("Image 1")
    page.get_by_role("button", name="Back").click()
    expect(page.locator("#place")).to_have_text("Image 4")
    expect(page.locator("[aria-pressed=true] bdi")).to_have_text("Neither")


def test_saving_says_what_happened(visit):
    page = visit(build(labelled=False), range(3))
    press(page, "s")
    expect(page.locator("#saved")).to_have_text("There is no new answer to save yet.")
    press(page, "n")
    expect(page.locator("#saved")).to_be_hidden()
    assert labels_in(saved(page)) == ["neither", "", ""]
    expect(page.locator("#saved")).to_contain_text("to-label.csv, with 1 of 3 answered")


def test_cannot_tell_is_not_asked_again_but_can_be_changed(visit):
    records = build(labelled=False)
    records.facts.new_labels = {each.sha256: NewLabel() for each in questions(records, range(2))}
    expect(visit(records, range(3)).locator("#place")).to_have_text("Image 3")
    page = visit(records, range(2))
    expect(page.locator("#finished")).to_be_visible()
    expect(page.locator("#done:visible, #save:visible, code:visible")).to_have_count(0)
    press(page, "n")
    assert labels_in(saved(page)) == ["neither", "cannot tell"]


def test_answers_are_saved_where_the_browser_stores_nothing(visit, page):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    press(visit(build(labelled=False), range(3)), "n", "c")
    expect(page.locator("#forgetful")).to_be_visible()
    assert labels_in(saved(page)) == ["neither", "cannot tell", ""]


def test_an_answer_can_be_neither_unknown_corrected_or_cleared(visit):
    page = visit(build(labelled=False), range(5))
    press(page, "n", "c", "1", "1", "ArrowLeft", "Backspace", "ArrowLeft")
    corrected = offered(page)[1]
    press(page, "2")
    page.reload()
    assert labels_in(saved(page)) == ["neither", "cannot tell", corrected, "", ""]


def test_neither_is_not_carried_over_to_other_answers(visit):
    records = build(labelled=False)
    press(visit(records, [0]), "n")
    records.predictions[1]["top_k"][0, 0] = (records.predictions[1]["top_k"][0, 0] + 1) % 20
    expect(visit(records, [0]).locator("#progress")).to_have_text("0 of 1 answered")


def test_nothing_tells_which_answer_is_whose():
    records = build([(60, 0)], labelled=False)
    page = render_label_page(records, range(60), "")
    assert page == render_label_page(replace(records, predictions=records.predictions[::-1]), range(60), "")
    assert "int8" not in page


def test_the_page_saves_the_file_that_we_write_and_names_stay_text(visit, tmp_path):
    records = build([(8, 0)], labelled=False)
    records.facts.labels.class_names[:] = [f"{HOSTILE[label % 8]}</script>{label}" for label in range(20)]
    records.ids[:8] = HOSTILE
    page, file = visit(records, range(8)), tmp_path / "to-label.csv"
    rows = [dict(zip(COLUMNS, each.cells(), strict=True)) for each in questions(records, range(8))]
    LabelList().write(file, [rows[0] | {"label": "neither"}, *rows[1:]])
    press(page, "n", "ArrowLeft")
    assert saved(page) == file.read_bytes()
    assert page.locator("#name").text_content() == visible(HOSTILE[0])
    assert all("</script>" in answer for answer in offered(page))
    assert not any(
        cell.startswith(("=", "@")) for row in csv.reader(io.StringIO(file.read_text("utf-8-sig"))) for cell in row
    )


def test_without_a_picture_the_name_shows(visit):
    records = replace(build(labelled=False), thumbnails={})
    expect(visit(records, [0]).locator("#name")).to_be_visible()


def test_3000_changes_fit_a_phone_one_at_a_time(visit):
    page = visit(build([(3000, 0)], images=4000, labelled=False), np.arange(3000))
    page.set_viewport_size({"width": 360, "height": 640})
    look(page).get_by_role("button", name="Neither").click()
    expect(page.locator("#progress")).to_have_text("1 of 3,000 answered")
    expect(page.get_by_role("button", name="Cannot tell")).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") == 0
    assert page.locator("img").count() == 1
    assert len(labels_in(saved(page))) == 3000
