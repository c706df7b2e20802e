"""Writes the files of `--label-changes`: the page and the list that ask for labels, and the labels given so far."""

from olive_image_eval import codes
from olive_image_eval.errors import EvalError
from olive_image_eval.findings import Code
from olive_image_eval.gate.evidence import short_hash
from olive_image_eval.gate.result import Report
from olive_image_eval.labelling.label_list import COLUMNS, KEPT_FILE, LIST_FILE, Cells, LabelList
from olive_image_eval.labelling.questions import Question, questions, render_label_page
from olive_image_eval.records import Records
from olive_image_eval.report.table import as_text
from olive_image_eval.store.folder import LABEL_PAGE, OutputFolder
from olive_image_eval.tasks.classification.label_changes import changed_rows
from olive_image_eval.tasks.classification.ranking import CANNOT_TELL, NEITHER, distinct_names
from olive_image_eval.text import counted

LABELS_UNDECIDED = Code("labels_undecided", "advice", "All changed images that lack a label were marked `cannot tell`.")


def ask_for_labels(output: OutputFolder, report: Report, records: Records, command: str, in_folder: str) -> None:
    """Write `label.html` and `to-label.csv`, and name them in the report's next step.

    Both commands judge the run with the labels: `command` from the current directory, and `in_folder` from within the
    output folder. The pages show the second, since it still holds after the folder was copied or downloaded.
    """
    _, rows = changed_rows(records)
    path, page, asked = output.path / LIST_FILE, output.path / LABEL_PAGE, questions(records, rows)
    output.write(LABEL_PAGE, render_label_page(records, rows, in_folder))
    if waiting := sum(not each.undecided for each in asked):
        step = codes.LABEL_CHANGED_IMAGES(
            f"Label {counted(waiting, 'changed image')} in {page}, and save its file over {path}, or fill in that file "
            "yourself. Then run:",
            command=command,
            images=waiting,
            command_in_folder=in_folder,
        )
    else:
        step = LABELS_UNDECIDED(
            f"Nothing is left to label. The answer was `{CANNOT_TELL}` for {counted(len(asked), 'changed image')}, and "
            "a pass must hold even if all of those are losses. Judge more images, widen the limit, or ask someone who "
            f"can tell, to whom {LABEL_PAGE} still shows them."
        )
    report.findings = [step if each.code == codes.LABEL_CHANGED_IMAGES.name else each for each in report.findings]
    try:
        listed = LabelList.read(path) if path.exists() else LabelList()
    except EvalError:
        message = f"{path} cannot be read as a list of labels, so it was left as it is."
        report.findings.append(codes.LABEL_LIST_UNREADABLE(message))
    else:
        listed.write(path, _with_questions(listed.rows, asked))


def _with_questions(listed: list[Cells], asked: list[Question]) -> list[Cells]:
    """Return the rows of `to-label.csv`: the new questions, then all that are still open or hold someone's work."""
    waiting: dict[str, Cells] = {each.sha256: dict(zip(COLUMNS, each.cells(), strict=True)) for each in asked}
    by_id = {row["id"]: image for image, row in waiting.items()}
    kept = []
    for row in listed:
        image = row["image_sha256"] or by_id.get(row["id"], "")
        if row["label"]:
            kept.append(row)
            if row["label"].lower() != NEITHER:  # After `neither`, another candidate's answer is asked in a new row.
                waiting.pop(image, None)
        elif image in waiting:
            kept.append(row | waiting.pop(image))
        elif not _is_untouched_question(row):
            kept.append(row)
    return [*waiting.values(), *kept]


def _is_untouched_question(row: Cells) -> bool:
    return {key for key, cell in row.items() if cell} == {*COLUMNS} - {"label"}


def keep_labels(output: OutputFolder, records: Records) -> None:
    """Add the run's new labels to `kept-labels.csv`, where they outlive the records, which the next run replaces."""
    if not records.facts.new_labels:
        return
    path = output.path / KEPT_FILE
    names, given = distinct_names(records.facts.labels.class_names), {}
    for image, label in records.facts.new_labels.items():
        true, ruled_out = (" | ".join(names[at] for at in classes) for classes in (label.labels, label.ruled_out))
        cell = true or (NEITHER if ruled_out else CANNOT_TELL)
        given[image] = {"label": as_text(cell), "answers": as_text(ruled_out)}
    kept = LabelList.read(path) if path.exists() else LabelList()
    ids = dict(zip(map(short_hash, records.image_hashes), records.ids, strict=True))
    known = {row["image_sha256"] for row in kept.rows}
    new: list[Cells] = [{"id": as_text(ids.get(each, "")), "image_sha256": each} for each in given if each not in known]
    kept.write(path, [row | given.get(row["image_sha256"], {}) for row in (*kept.rows, *new)])
