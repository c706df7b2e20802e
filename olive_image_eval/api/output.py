"""Writes a run to its output folder. From its start the folder shows this run alone, even if the run is killed."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from olive_image_eval.api.command_line import invocation, judging_with_labels, reporting
from olive_image_eval.api.gate import as_judged
from olive_image_eval.api.tracking import log_to_mlflow, require_mlflow
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.advice import LABEL_MAP_FILE
from olive_image_eval.gate.result import Report, error_report
from olive_image_eval.labelling.files import ask_for_labels, keep_labels
from olive_image_eval.labelling.label_list import LIST_FILE
from olive_image_eval.options.run import is_ci, is_on
from olive_image_eval.records import Records
from olive_image_eval.report.html import render_html
from olive_image_eval.report.junit import render_junit
from olive_image_eval.report.markdown import render_markdown
from olive_image_eval.report.table import write_csv
from olive_image_eval.store.folder import CSV_FILE, VERDICT_FILES, OutputFolder
from olive_image_eval.store.records_file import RECORDS_FILE, write_records

REPORT_FILE = VERDICT_FILES[0]


def as_folder(out: str | os.PathLike[str] | None) -> Path | None:
    """Return the `out` of a public function as a path, or None if no files are to be written."""
    return None if out is None else Path(out)


@contextmanager
def fresh_output(folder: Path | None, options: Mapping[str, Any] = {}, *, keep_records: bool = False) -> Iterator[None]:
    """Lock the folder and withdraw its verdict for a run. If the run raises an `EvalError`, the folder shows that.

    The arguments are those of `withdraw_verdict`. Under the option `mlflow`, the report that the folder ends up with is
    logged, whatever its verdict.
    """
    is_tracked = is_on(options.get("mlflow"))
    if folder is None:
        if is_tracked:
            raise EvalError("--mlflow needs --out, so that the report is kept even if MLflow cannot be reached.")
        yield
        return
    with OutputFolder(folder).locked():
        withdraw_verdict(folder, None, options, keep_records=keep_records)
        can_log = False
        try:
            if is_tracked:
                require_mlflow()
                can_log = True
            yield
        except EvalError as error:
            with suppress(EvalError):  # On a full disk, the first error says more than the second.
                _write_error(OutputFolder(folder), error)
                if can_log:
                    log_to_mlflow(folder, read_report(folder))
            raise
        if not keep_records:
            OutputFolder(folder).forget_previous_records()
        if can_log:
            log_to_mlflow(folder, read_report(folder))


def withdraw_verdict(
    folder: Path, reason: EvalError | str | None = None, options: Mapping[str, Any] = {}, *, keep_records: bool = False
) -> None:
    """Replace the folder's verdict with an error. Without a reason, it says that a run is under way.

    `options` are the run's, before they are parsed, so that `no_thumbnails` holds even if another of them is wrong.
    `keep_records` leaves the records in their place, to be judged again.
    """
    output, no_pictures = OutputFolder(folder), is_on(options.get("no_thumbnails"))
    with output.locked():
        try:
            output.withdraw(keep_records=keep_records, no_pictures=no_pictures, no_previous_pictures=is_ci())
        except EvalError as error:
            if output.manifest:  # Otherwise the folder is another tool's, and we add nothing to it.
                with suppress(EvalError):
                    _write_error(output, error)
            raise
        _write_error(output, reason)


def holds_report(folder: Path) -> bool:
    """Return whether the folder has a `report.json` of ours."""
    return OutputFolder(folder).is_ours(REPORT_FILE)


def read_report(folder: Path) -> Report:
    """Return the report that the folder's `report.json` holds."""
    return Report.model_validate_json((folder / REPORT_FILE).read_bytes())


def write_run(folder: Path, report: Report, records: Records, *, csv: bool) -> None:
    """Write a finished run: its records, as the report judged them, and then its reports."""
    store_records(folder, as_judged(records, report.run or records.facts))
    write_reports(folder, report, records, csv=csv)


def store_records(folder: Path, records: Records) -> None:
    """Write the folder's `predictions.parquet`."""
    with OutputFolder(folder).writing(RECORDS_FILE) as scratch:
        write_records(records, scratch)


def write_reports(folder: Path, report: Report, records: Records, *, csv: bool = False) -> None:
    """Write every file that is derived from the report.

    Under `--label-changes`, the report's findings gain the step that names the files to fill in.
    """
    output = OutputFolder(folder)
    records = as_judged(records, report.run or records.facts)
    if csv:
        # The byte-order mark makes Excel read the names as UTF-8.
        with output.writing(CSV_FILE) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(records, file)
    keep_labels(output, records)
    if report.label_changes and report.verdict != "error":
        command = judging_with_labels(records.facts, folder, folder / LIST_FILE)
        ask_for_labels(output, report, records, command, reporting(records.facts, Path(), Path(LIST_FILE)))
    if report.suggested_label_map:
        output.write(LABEL_MAP_FILE, json.dumps(report.suggested_label_map, indent=1) + "\n")
    for name, text in reversed(_rendered(report, records).items()):
        output.write(name, text)


def _write_error(output: OutputFolder, reason: EvalError | str | None) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    output.replace_verdict(_rendered(error_report(reason).replace(time=now, command=invocation()), None))


def _rendered(report: Report, records: Records | None) -> dict[str, str]:
    as_json = report.model_dump_json(indent=1) + "\n"
    texts = as_json, render_markdown(report), render_junit(report), render_html(report, records)
    return dict(zip(VERDICT_FILES, texts, strict=True))
