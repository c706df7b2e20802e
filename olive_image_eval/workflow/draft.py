"""A workflow that is ready to be written, with its scripts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from olive_image_eval.atomic import replacing
from olive_image_eval.diagnose.graph_needs import GraphNeeds
from olive_image_eval.errors import EvalError
from olive_image_eval.workflow.file import Workflow

WORKFLOW_FILE = "workflow.json"
USER_SCRIPT = "user_script.py"
REGISTRATION = "import olive_image_eval.plugin  # noqa: F401\n"


@dataclass(frozen=True)
class Draft:
    """A workflow with the scripts and arrays that it names, before any of them is written."""

    workflow: Workflow
    scripts: dict[str, str]
    notes: list[str]
    """Sentences on what was decided, assumed or changed, for the user to check."""
    arrays: dict[str, bytes] = field(default_factory=dict)
    """The .npz files that the workflow names."""
    needs: GraphNeeds = field(default_factory=GraphNeeds)
    """What the model needs before it can be quantized, for a caller that puts other passes into the workflow."""

    @property
    def files(self) -> dict[str, str]:
        """The content of each text file, by name."""
        return {WORKFLOW_FILE: formatted(self.workflow), **self.scripts}


def is_taken(path: Path, content: str | bytes) -> bool:
    """Return whether something other than a file with this very content is at the path."""
    return path.exists() and (path.is_dir() or path.read_bytes() != _encoded(content))


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_files(files: Mapping[str, str | bytes], folder: Path) -> None:
    """Write the files, given by name, into the folder. If any exists with other content, write none and raise."""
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
    """Return JSON for people to edit, in which a short object or a list of numbers stays on one line.

    The text is ASCII, because Olive reads a workflow in the locale's encoding.
    """
    flat, inner = json.dumps(value, default=str), indent + "  "
    is_numbers = isinstance(value, list) and all(isinstance(item, int) for item in value)
    if len(flat) + len(indent) <= 80 or is_numbers or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + formatted(item, inner) for item in value) + f"\n{indent}]"
    lines = [f"{inner}{json.dumps(str(name))}: {formatted(item, inner)}" for name, item in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}" + ("" if indent else "\n")
