"""The files that a command adds to the reports. It replaces only what it wrote itself, and nobody has changed."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.storage import replacing


@dataclass(frozen=True)
class OwnFiles:
    command: str
    """`COMMAND.json` in the folder has the SHA-256 of each file that was written, under "files"."""
    names: tuple[str, ...]

    def require_replaceable(self, folder: Path, inputs: Iterable[Path] = ()) -> None:
        ours, inputs = self._written_before(folder), [each for each in inputs if each.exists()]
        for path in (folder / name for name in self.names if (folder / name).exists()):
            if any(each.samefile(path) for each in inputs):
                raise EvalError(f"{path} is an input, and would be overwritten. Choose another --out.")
            if not path.is_file() or ours.get(path.name) != _sha256(path.read_bytes()):
                raise EvalError(
                    f"{path} is not as {self.command} left it, and would be overwritten. Choose another --out."
                )

    def replace(self, folder: Path, files: dict[str, bytes], outcome: dict[str, Any]) -> None:
        """The outcome goes first: it is what marks the others as ours, should the run be killed between them."""
        self.require_replaceable(folder)  # Again, since the work may have taken minutes.
        for name in self.names:
            (folder / name).unlink(missing_ok=True)
        listed = json.dumps({**outcome, "files": {name: _sha256(each) for name, each in files.items()}}, indent=1)
        for name, content in {f"{self.command}.json": f"{listed}\n".encode(), **files}.items():
            with replacing(folder / name) as scratch:
                scratch.write_bytes(content)

    def _written_before(self, folder: Path) -> dict[str, str]:
        path = folder / f"{self.command}.json"
        try:
            return dict(json.loads(path.read_bytes())["files"]) if path.exists() else {}
        except (OSError, ValueError, TypeError, KeyError):
            raise EvalError(
                f"{path} is not from olive-image-eval and would be overwritten. Use another folder."
            ) from None


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
