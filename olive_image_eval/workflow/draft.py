"""A workflow that is ready to be written, with its scripts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from olive_image_eval.errors import EvalError
from olive_image_eval.storage import replacing
from olive_image_eval.workflow.file import Workflow

WORKFLOW_FILE = "workflow.json"
USER_SCRIPT = "user_script.py"
REGISTRATION = "import olive_image_eval.plugin  # noqa: F401\n"


@dataclass(frozen=True)
class Draft:
    workflow: Workflow
    scripts: dict[str, str]
    notes: list[str]
    """What was decided, assumed or changed, for the user to check."""
    arrays: dict[str, bytes] = field(default_factory=dict)
    """The .npz files that the workflow names."""

    @property
    def files(self) -> dict[str, str]:
        """The content of each text file, by name."""
        return {WORKFLOW_FILE: formatted(self.workflow), **self.scripts}


def is_taken(path: Path, content: str | bytes) -> bool:
    return path.exists() and (path.is_dir() or path.read_bytes() != _encoded(content))


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_files(files: Mapping[str, str | bytes], folder: Path) -> None:
    for name, content in files.items():
        if is_taken(folder / name, content):
            raise EvalError(f"{folder / name} exists and differs. Choose another --out, or move that file away.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EvalError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --out.") from error
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(_encoded(content))


def formatted(value: object, indent: str = "") -> str:
    """JSON for people to edit: what fits on a line stays on one. Olive reads it in the locale's encoding, so ASCII."""
    flat, inner = json.dumps(value, default=str), indent + "  "
    if len(flat) + len(indent) <= 80 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + formatted(item, inner) for item in value) + f"\n{indent}]"
    lines = [f"{inner}{json.dumps(str(name))}: {formatted(item, inner)}" for name, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}" + ("" if indent else "\n")
