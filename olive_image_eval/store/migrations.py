"""Brings what earlier releases wrote up to date: the facts of a run, and the list of an output folder's files."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from olive_image_eval import codes

Manifest = dict[str, list[str]]
"""For each file that we wrote in an output folder, the SHA-256 hashes with which it counts as unchanged."""

_SIGNATURES = {
    "report.json": b'"verdict"',
    "report.md": b"Image evaluation:",
    "junit.xml": b'name="olive-image-eval"',
    "report.html": b" Image evaluation</title>",
    "label.html": b" Label the changes</title>",
    "predictions.csv": b'"id","model","label","label_name"',
}
"""What the first kilobyte of each report holds in every release. Other tools write files of the same names."""


def migrate_facts(facts: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """Return the facts of a run in today's format. The columns of earlier formats need no change."""
    for migration in (_from_format_1, _from_format_2)[stored_format - 1 :]:
        migration(facts)
    return facts


def _from_format_1(facts: dict[str, Any]) -> None:
    """Add `matched_by`. Format 1 said only in a sentence how the labels were matched, and its wording is fixed."""
    labels = facts["labels"]
    if labels["mapping"]:
        origin = labels["origin"]
        labels["matched_by"] = "assumption" if origin.startswith("the data's") else "user" if "--" in origin else "name"


def _from_format_2(facts: dict[str, Any]) -> None:
    """Turn the warnings, which were bare sentences, into findings, and write a share of 1 as today's options need."""
    if facts["limits"].get("max_fallback") == 1:
        facts["limits"]["max_fallback"] = "100%"
    facts["findings"] = [codes.FROM_EARLIER_RELEASE(message) for message in facts.get("warnings", ())]


def reconstruct_manifest(folder: Path) -> Manifest:
    """Return the manifest of a folder that has none: one of format 1 or 2, or a copy without its hidden files."""
    names = [name for name in _SIGNATURES if has_signature(folder / name)]
    if "report.json" in names:
        names += ["predictions.parquet", "suggested-label-map.json"]
    models: dict[str, str] = {}
    for name in ("tune.json", "repair.json"):
        with suppress(OSError, ValueError, TypeError, KeyError):
            models |= dict(json.loads((folder / name).read_bytes())["files"])
            names.append(name)
    hashes = models | {name: file_sha256(folder / name) for name in names}
    return {name: [digest] for name, digest in hashes.items() if digest}


def has_signature(path: Path) -> bool:
    """Return whether a file starts as ours of that name do. For a name without a signature, any readable file does."""
    try:
        with path.open("rb") as file:
            return _SIGNATURES.get(path.name, b"") in file.read(1024)
    except OSError:
        return False


def file_sha256(path: Path) -> str:
    """Return the hash of a file, or an empty string if there is no such file or it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
