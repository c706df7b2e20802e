"""A workflow that is ready to be written, with its scripts."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rich.pretty import pretty_repr

from olive_image_eval.atomic import replacing
from olive_image_eval.diagnose.graph_needs import GraphNeeds
from olive_image_eval.errors import EvalError
from olive_image_eval.store.migrations import file_sha256
from olive_image_eval.workflow.file import WORKFLOW_FILE, Workflow

USER_SCRIPT = "user_script.py"
WRITTEN_FILE = ".olive-image-eval-init.json"
"""The hashes of the files that `init` wrote into a folder."""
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


def rewrite_files(files: Mapping[str, str | bytes], folder: Path) -> None:
    """Write the files of `init`, also over those that it wrote before and that nobody has edited since."""
    try:
        written = dict(json.loads((folder / WRITTEN_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        written = {}
    write_files(files, folder, [name for name in files if written.get(name, "no hash") == file_sha256(folder / name)])
    written |= {name: file_sha256(folder / name) for name in files}
    with replacing(folder / WRITTEN_FILE) as scratch:
        scratch.write_text(json.dumps(written, indent=1) + "\n")


def write_files(files: Mapping[str, str | bytes], folder: Path, replaceable: Collection[str] = ()) -> None:
    """Write the files, given by name, into the folder.

    If one exists with other content, and is not among those that are `replaceable`, write none and raise an error.
    """
    for name, content in files.items():
        if name not in replaceable and is_taken(folder / name, content):
            raise EvalError(
                f"{folder / name} exists and differs from the file that would be written. Choose another --out, or "
                "move that file away."
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EvalError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --out.") from error
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(_encoded(content))


def formatted(workflow: Workflow) -> str:
    """Return a workflow as JSON for people to edit, in which a short object or a list of numbers stays on one line.

    The text is ASCII, because Olive reads a workflow in the locale's encoding.
    """
    return pretty_repr(_with_json_leaves(workflow), max_width=100, indent_size=2) + "\n"


class _JsonText(str):
    """A piece of JSON, which rich prints as it is."""

    __repr__ = str.__str__


def _with_json_leaves(value: object) -> object:
    """Replace all keys and plain values with their JSON. rich lays dicts and lists out as JSON spells them."""
    if isinstance(value, dict):
        return {_with_json_leaves(str(name)): _with_json_leaves(item) for name, item in value.items()}
    if isinstance(value, list) and not all(isinstance(item, int) for item in value):
        return list(map(_with_json_leaves, value))
    return _JsonText(json.dumps(value, default=str))
