"""The output folder of a run. It knows which files are ours, keeps other runs out, and withdraws an earlier verdict."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from olive_image_eval.atomic import cannot_write, replacing
from olive_image_eval.errors import EvalError
from olive_image_eval.store.migrations import Manifest, file_sha256, has_signature, reconstruct_manifest
from olive_image_eval.store.records_file import (
    PREVIOUS,
    RECORDS_FILE,
    copy_without_pictures,
    holds_pictures,
    holds_records,
)

MANIFEST_FILE = ".olive-image-eval.json"
VERDICT_FILES = ("report.json", "report.md", "junit.xml", "report.html")
"""The files that state the verdict. Scripts read the first, so it is removed first and written last."""
CSV_FILE, LABEL_PAGE = "predictions.csv", "label.html"
LENT_LOCK = "OLIVE_IMAGE_EVAL_LENT_LOCK"
"""The environment variable that names an output folder whose lock a parent process holds for this one."""
_EDITED = ".edited-"
_JPEG_IN_BASE64 = rb"/9j/[\w+/=]+"


class OutputFolder:
    """A folder that runs write to. Its manifest has the hash of each file that we wrote there.

    A file is replaced or removed only if it is ours and unchanged. One of ours that somebody has edited is renamed to
    `NAME.edited-HASH` instead, and another tool's is never touched. An instance reads the manifest once, so make a new
    one for each job: in a workflow, a subprocess may write to the folder in between.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def manifest(self) -> Manifest:
        """The files that we wrote. It is empty for a folder that no run has used."""
        try:
            return dict(json.loads((self.path / MANIFEST_FILE).read_bytes())["files"])
        except (OSError, ValueError, TypeError, KeyError):
            return reconstruct_manifest(self.path)

    def is_unchanged(self, name: str) -> bool:
        """Return whether the file is exactly as we wrote it."""
        if name in self.manifest:
            return file_sha256(self.path / name) in self.manifest[name]
        # Records say themselves that they are ours, so they may be copied in, or moved back from .previous/.
        return name == RECORDS_FILE and holds_records(self.path / name)

    def is_ours(self, name: str) -> bool:
        """Return whether the file is there and came from us, even if somebody has edited it since."""
        return (name in self.manifest and has_signature(self.path / name)) or self.is_unchanged(name)

    def require_ours(self, *names: str) -> None:
        """Raise if another tool's file has one of these names."""
        for name in names:
            if (path := self.path / name).exists() and not self.is_ours(name):
                raise EvalError(f"{path} is not from olive-image-eval and would be overwritten. Use another folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and keep other runs out of it during the block. A run may nest this."""
        path = (self.path / ".lock").resolve()
        lock = FileLock(path, blocking=False, is_singleton=True)
        if lock.is_locked or os.environ.get(LENT_LOCK) == str(path.parent):
            yield
            return
        busy = EvalError(f"Another run is writing to {self.path}. Wait for it, or choose another --out.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                lock.acquire()
                # A run removes the file as it ends, and a lock on a removed file would keep nobody out.
                if not os.fstat(file.fileno()).st_nlink:
                    lock.release()
                    raise busy
        except Timeout:
            raise busy from None
        except OSError as error:
            with suppress(EvalError):  # A disk can be too full even for the empty lock file.
                self.remove(*VERDICT_FILES)
            message = f"Cannot use {self.path} as the output folder: {error.strerror}. Choose another."
            raise EvalError(message) from error
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes no open file.
                path.unlink()
            lock.release()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a scratch file, which becomes the folder's file of that name if the block succeeds."""
        self.require_ours(name)
        path = self.path / name
        with replacing(path) as scratch:
            yield scratch
            self._set_aside_if_edited(name)
            # The old content stays listed beside the new, in case the file cannot be replaced or the run is killed.
            self.manifest[name] = [file_sha256(each) for each in (path, scratch) if each.exists()]
            present = {name, *(each.name for each in self.path.iterdir())}
            with replacing(self.path / MANIFEST_FILE) as listing:
                files = {each: hashes for each, hashes in self.manifest.items() if each in present}
                listing.write_text(json.dumps({"files": files}, indent=1) + "\n")

    def write(self, name: str, content: str | bytes) -> None:
        """Write one of the folder's files in one step."""
        with self.writing(name) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self, *names: str) -> None:
        """Remove those of the files that are ours. If one cannot be removed, raise only after trying the others."""
        self._attempt_all(partial(self._remove, name) for name in names)

    def move_to_previous(self, *names: str) -> None:
        """Move files that belong together to `.previous/`, in the place of all files of these names there."""
        try:
            (self.path / PREVIOUS).mkdir(exist_ok=True)
            for name in names:
                if (self.path / name).exists():
                    (self.path / name).replace(self.path / PREVIOUS / name)
                else:
                    (self.path / PREVIOUS / name).unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(Path(error.filename or self.path), error) from error

    def withdraw(self, *, keep_records: bool, no_pictures: bool, no_previous_pictures: bool) -> None:
        """Take the last run's results out of the folder, as far as that is possible, and then raise any error.

        The reports are removed, which works even on a full disk. The records move to `.previous/`, so that a mistyped
        option loses nothing, unless `keep_records` is set. `no_previous_pictures` removes the pictures from
        `.previous/`, and `no_pictures` removes them from the whole folder.
        """
        others = [*([] if keep_records else [CSV_FILE]), *([LABEL_PAGE] if no_pictures or not keep_records else [])]
        steps: list[Callable[[], None]] = [
            partial(self.remove, *VERDICT_FILES, *others),
            partial(self._make_room, keep_records=keep_records),
        ]
        if no_pictures or no_previous_pictures:
            steps.append(partial(_remove_pictures_of_old_records, self.path / PREVIOUS / RECORDS_FILE))
        self._attempt_all([*steps, self._remove_pictures] if no_pictures else steps)

    def replace_verdict(self, files: Mapping[str, str]) -> None:
        """Put the reports of an error in the place of the verdict. If one file fails, raise only after the others."""
        writes = (partial(self.write, name, text) for name, text in files.items())
        self._attempt_all([partial(self.remove, *VERDICT_FILES), *writes])

    def forget_previous_records(self) -> None:
        """Remove the earlier records from `.previous/`, once the folder has new ones."""
        with suppress(OSError):
            if (self.path / RECORDS_FILE).exists():
                (self.path / PREVIOUS / RECORDS_FILE).unlink()
                (self.path / PREVIOUS).rmdir()

    def _attempt_all(self, steps: Iterable[Callable[[], None]]) -> None:
        """Run every step, even if some fail, and then raise the first error."""
        errors = []
        for step in steps:
            try:
                step()
            except OSError as error:
                errors.append(cannot_write(Path(error.filename or self.path), error))
            except EvalError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _remove(self, name: str) -> None:
        if self.is_ours(name):
            self._set_aside_if_edited(name)
            (self.path / name).unlink(missing_ok=True)

    def _set_aside_if_edited(self, name: str) -> None:
        if (path := self.path / name).exists() and not self.is_unchanged(name):
            path.replace(path.with_name(name + _EDITED + file_sha256(path)[:8]))

    def _make_room(self, *, keep_records: bool) -> None:
        for name in (*VERDICT_FILES, RECORDS_FILE, CSV_FILE, LABEL_PAGE):
            for scratch in self.path.glob(f".{name}.*.tmp"):  # A run that was killed may have left one.
                scratch.unlink()
        self.require_ours(*VERDICT_FILES, RECORDS_FILE)
        if not keep_records:
            self._set_aside_if_edited(RECORDS_FILE)
            if (self.path / RECORDS_FILE).exists():
                self.move_to_previous(RECORDS_FILE)

    def _remove_pictures(self) -> None:
        if holds_records(path := self.path / RECORDS_FILE) and holds_pictures(path):
            with self.writing(RECORDS_FILE) as scratch:
                copy_without_pictures(path, scratch)
        for path in self.path.glob(f"{RECORDS_FILE}{_EDITED}*"):
            _remove_pictures_of_old_records(path)
        for path in self.path.glob(f"*.html{_EDITED}*"):
            with replacing(path) as scratch:
                scratch.write_bytes(re.sub(_JPEG_IN_BASE64, b"", path.read_bytes()))


def _remove_pictures_of_old_records(path: Path) -> None:
    """Rewrite the records without pictures. If they are damaged, or the disk has no room for that, remove them."""
    try:
        if path.exists() and holds_pictures(path):
            with replacing(path) as scratch:
                copy_without_pictures(path, scratch)
    except (OSError, EvalError, pa.ArrowException):
        path.unlink()
