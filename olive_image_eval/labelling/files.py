"""The files that ask for the labels of the changed images."""

import csv
from pathlib import Path

from olive_image_eval import codes
from olive_image_eval.atomic import replacing
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.evidence import short_hash
from olive_image_eval.gate.result import Report
from olive_image_eval.labelling.new_labels import KEPT_FILE, read_filled
from olive_image_eval.labelling.questions import COLUMNS, FILE_NAME, render_label_page, write_to_label
from olive_image_eval.records import Records
from olive_image_eval.report.table import as_text
from olive_image_eval.tasks.classification.label_changes import changed_rows
from olive_image_eval.tasks.classification.ranking import CANNOT_TELL, NEITHER, distinct_names

PAGE_FILE = "label.html"


def ask_for_labels(folder: Path, report: Report, records: Records, command: str) -> None:
    """Writes the page and the list, and adds the step that follows to the report."""
    _, rows = changed_rows(records)
    with replacing(folder / PAGE_FILE) as scratch:
        scratch.write_text(render_label_page(records, rows), encoding="utf-8", newline="\n")
    _write_list(folder / FILE_NAME, records, rows, report)
    _keep_labels(folder / KEPT_FILE, records)
    step = codes.LABEL_CHANGED_IMAGES(
        f"Label the {len(rows):,} changed images in {folder / PAGE_FILE}, and save its file over "
        f"{folder / FILE_NAME}; or fill that in. Then:",
        command=command,
    )
    report.findings = [step if each.code == step.code else each for each in report.findings]


def _write_list(path: Path, records: Records, rows: list[int], report: Report) -> None:
    """Somebody may have filled in the list that is there, and none of that work may be lost."""
    try:
        filled = [row for _, row in read_filled(path)] if path.exists() else []
    except EvalError:
        report.findings.append(
            codes.LABEL_LIST_UNREADABLE(f"{path} cannot be read as a list of labels, so it was left as it is.")
        )
        return
    answered = {row["image_sha256"] for row in filled if row["label"].lower() != NEITHER}
    rows = [row for row in rows if short_hash(records.image_hashes[row]) not in answered]
    if filled and not rows:
        return
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        write_to_label(records, rows, file)
        csv.DictWriter(file, COLUMNS, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(filled)


def _keep_labels(path: Path, records: Records) -> None:
    """Labels outlive the run that they were made for, since the next one may replace its records."""
    said, names = records.facts.new_labels, distinct_names(records.facts.labels.class_names)
    if not said:
        return
    ids = dict(zip(map(short_hash, records.image_hashes), records.ids, strict=True))
    kept = [row for _, row in (read_filled(path) if path.exists() else []) if row["image_sha256"] not in said]
    for image, label in said.items():
        given, ruled_out = (" | ".join(names[at] for at in classes) for classes in (label.labels, label.ruled_out))
        cells = ids.get(image, ""), given or (NEITHER if ruled_out else CANNOT_TELL), ruled_out, image
        kept.append(dict(zip(COLUMNS, map(as_text, cells), strict=True)))
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(kept)
