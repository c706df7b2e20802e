"""The output folder. From the start of a run it shows that run alone, even if the run is killed."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from olive_image_eval.api.command_line import invocation, judging_again
from olive_image_eval.api.gate import as_judged
from olive_image_eval.atomic import replacing
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.advice import LABEL_MAP_FILE
from olive_image_eval.gate.result import Report, error_report
from olive_image_eval.labelling.files import PAGE_FILE, ask_for_labels
from olive_image_eval.labelling.questions import FILE_NAME
from olive_image_eval.records import Records
from olive_image_eval.report.html import render_html
from olive_image_eval.report.junit import render_junit
from olive_image_eval.report.markdown import render_markdown
from olive_image_eval.report.table import write_csv
from olive_image_eval.store.records_file import PREVIOUS, RECORDS_FILE, holds_records, write_records

REPORT_FILE = "report.json"
CSV_FILE = "predictions.csv"
LENT_LOCK = "OLIVE_IMAGE_EVAL_LENT_LOCK"
"""The variable by which a run lets its own subprocesses into its output folder, which it names."""
_LOCK_FILE = ".lock"
_RENDERED = ("report.md", "junit.xml", "report.html")
_SIGNATURES = {
    REPORT_FILE: b'"verdict"',
    "report.md": b"Image evaluation:",
    "junit.xml": b'name="olive-image-eval"',
    "report.html": b" Image evaluation</title>",
    PAGE_FILE: b" Label the changes</title>",
    CSV_FILE: b'"id","model","label","label_name"',
}
"""What the start of each of our files holds. Other tools write a junit.xml or a report.json too."""


def as_folder(out: str | os.PathLike[str] | None) -> Path | None:
    return None if out is None else Path(out)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other runs out of the folder, whose files they would mix with ours."""
    path = (folder / _LOCK_FILE).resolve()
    if os.environ.get(LENT_LOCK) == str(path.parent):
        yield
        return
    lock = FileLock(path, blocking=False, is_singleton=True)
    if lock.is_locked:
        yield
        return
    busy = EvalError(f"Another run is writing to {folder}. Wait for it, or choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            lock.acquire()
            # A run removes the file as it ends, and a lock on a removed file would keep nobody out.
            if not os.fstat(file.fileno()).st_nlink:
                lock.release()
                raise busy
    except Timeout:
        raise busy from None
    except OSError as error:
        raise EvalError(f"Cannot use {folder} as the output folder: {error.strerror}. Choose another.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes no open file.
            path.unlink()
        lock.release()


@contextmanager
def showing_errors(folder: Path) -> Iterator[None]:
    """Put an error of the block in the place of the folder's verdict."""
    try:
        yield
    except EvalError as error:
        with suppress(EvalError):  # On a full disk, the first error says more than the second.
            write_reports(folder, error_report(str(error)), None)
        raise


@contextmanager
def fresh_output(folder: Path | None) -> Iterator[None]:
    """Withdraw the folder's earlier verdict, and put an error of the block in its place."""
    if folder is None:
        yield
        return
    with claimed(folder):
        withdraw_verdict(folder)
        with showing_errors(folder):
            yield
        with suppress(OSError):
            if (folder / RECORDS_FILE).exists():
                (folder / PREVIOUS / RECORDS_FILE).unlink()
                (folder / PREVIOUS).rmdir()


def withdraw_verdict(folder: Path, reason: str | None = None) -> None:
    """The earlier records move to `.previous/` until a run finishes, so that a mistyped option loses nothing."""
    with claimed(folder):
        _clear(folder)
        write_reports(folder, error_report(reason), None)


def _clear(folder: Path) -> None:
    try:
        _require_ours(folder, [REPORT_FILE, RECORDS_FILE, *_RENDERED])
        if (folder / RECORDS_FILE).exists():
            (folder / PREVIOUS).mkdir(exist_ok=True)
            (folder / RECORDS_FILE).replace(folder / PREVIOUS / RECORDS_FILE)
        # Removing works on a full disk, where writing the new files would not.
        for name in (*_RENDERED, CSV_FILE, PAGE_FILE, REPORT_FILE):
            if _is_ours(folder / name):
                (folder / name).unlink()
    except OSError as error:
        raise EvalError(f"Cannot use {folder} as the output folder: {error.strerror}. Choose another.") from error


def holds_report(folder: Path) -> bool:
    return _is_ours(folder / REPORT_FILE)


def _require_ours(folder: Path, names: list[str]) -> None:
    for path in (folder / name for name in names):
        if path.exists() and not _is_ours(path):
            raise EvalError(f"{path} is not from olive-image-eval and would be overwritten. Use another folder.")


def _is_ours(path: Path) -> bool:
    if path.name == RECORDS_FILE:
        # Damaged records beside our report are ours all the same.
        return holds_records(path) or holds_report(path.parent)
    try:
        with path.open("rb") as file:
            return _SIGNATURES[path.name] in file.read(1024)
    except OSError:
        return False


def read_report(folder: Path) -> Report:
    return Report.model_validate_json((folder / REPORT_FILE).read_bytes())


def write_run(folder: Path, report: Report, records: Records, *, csv: bool) -> None:
    write_records(as_judged(records, report.run or records.facts), folder / RECORDS_FILE)
    write_reports(folder, report, records, csv=csv)


def write_reports(folder: Path, report: Report, records: Records | None, *, csv: bool = False) -> None:
    _require_ours(folder, [REPORT_FILE, *_RENDERED, *([CSV_FILE] if csv else [])])
    records = records and as_judged(records, report.run or records.facts)
    if csv and records:
        # The byte-order mark makes Excel read the names as UTF-8.
        with replacing(folder / CSV_FILE) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(records, file)
    if records is None:
        report.time, report.command = datetime.now(UTC).isoformat(timespec="seconds"), invocation()
    elif report.label_changes and report.verdict != "error":
        _require_ours(folder, [PAGE_FILE])
        ask_for_labels(folder, report, records, judging_again(records.facts, folder, [folder / FILE_NAME]))
    if report.suggested_label_map:
        with replacing(folder / LABEL_MAP_FILE) as scratch:
            scratch.write_text(json.dumps(report.suggested_label_map, indent=1) + "\n", encoding="utf-8")
    rendered = render_markdown(report), render_junit(report), render_html(report, records)
    files = [*zip(_RENDERED, rendered, strict=True), (REPORT_FILE, report.model_dump_json(indent=1) + "\n")]
    # Scripts read report.json, so an error goes there first and a verdict last.
    for name, text in reversed(files) if report.verdict == "error" else files:
        with replacing(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")
