"""The files that a command adds to the reports. It replaces only what it wrote itself, and nobody has changed."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from olive_image_eval.atomic import replacing
from olive_image_eval.errors import EvalError
from olive_image_eval.store.records_file import PREVIOUS


@dataclass(frozen=True)
class OwnFiles:
    """The files that one command writes into its output folder, beside the reports."""

    command: str
    """`COMMAND.json` in the folder has the SHA-256 of each file that was written, under "files"."""
    names: tuple[str, ...]

    def require_replaceable(self, folder: Path, inputs: Iterable[Path] = ()) -> None:
        """Raise EvalError if one of the files is an input, or is not as this command left it."""
        ours, inputs = self._earlier_outcome(folder)["files"], [each for each in inputs if each.exists()]
        for path in (folder / name for name in self.names if (folder / name).exists()):
            if any(each.samefile(path) for each in inputs):
                raise EvalError(f"{path} is an input, and would be overwritten. Choose another --out.")
            if not path.is_file() or ours.get(path.name) != _sha256(path.read_bytes()):
                raise EvalError(
                    f"{path} is not as {self.command} left it, and would be overwritten. Choose another --out."
                )

    def replace(self, folder: Path, files: dict[str, bytes], outcome: dict[str, Any], *, passed: bool) -> list[str]:
        """Put this run's files in the place of the last run's, and return what the user must be told of those.

        A model that passed is replaced only by another that passed. Otherwise it moves to `.previous/` with its files.
        """
        self.require_replaceable(folder)  # Again, since the work may have taken minutes.
        earlier = [name for name in self.names if (folder / name).exists()]
        is_kept = bool(earlier) and not passed and self._earlier_outcome(folder).get("passed", True)
        for name in self.names if is_kept else ():
            (folder / PREVIOUS).mkdir(exist_ok=True)
            (folder / PREVIOUS / name).unlink(missing_ok=True)
        for name in earlier:
            if is_kept:
                (folder / name).replace(folder / PREVIOUS / name)
            else:
                (folder / name).unlink()
        hashes = {name: _sha256(each) for name, each in files.items()}
        listed = json.dumps({**outcome, "passed": passed, "files": hashes}, indent=1)
        # The outcome goes first: it is what marks the others as ours, should the run be killed between them.
        for name, content in {f"{self.command}.json": f"{listed}\n".encode(), **files}.items():
            with replacing(folder / name) as scratch:
                scratch.write_bytes(content)
        moved = f"This run did not pass, so the earlier run's {' and '.join(earlier)} moved to {folder / PREVIOUS}."
        return [moved] if is_kept else []

    def _earlier_outcome(self, folder: Path) -> dict[str, Any]:
        path = folder / f"{self.command}.json"
        try:
            outcome = json.loads(path.read_bytes()) if path.exists() else {"files": {}}
            return {**outcome, "files": dict(outcome["files"])}
        except (OSError, ValueError, TypeError, KeyError):
            raise EvalError(
                f"{path} is not from olive-image-eval and would be overwritten. Use another folder."
            ) from None


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
