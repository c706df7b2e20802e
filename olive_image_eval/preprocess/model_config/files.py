"""Finds a model's JSON files, in a folder or on the Hugging Face Hub."""

import json
import os
import re
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError

_HUB_ID = re.compile(r"(?:hf[-_]hub:)?(?P<repo>\w[\w.-]*/[\w.-]+)(?:@(?P<revision>[\w./-]+))?")
_FILE_NAMES = ("config.json", "preprocessor_config.json", "processor_config.json")


def names_a_model(spec: str) -> bool:
    """Whether it is a folder, or looks more like a path or a Hub id than like an op string."""
    return _folder(spec) is not None or (not set(spec) & set("|(") and bool(set(spec) & set("/\\.")))


def split_revision(spec: str) -> tuple[str, str | None]:
    """`owner/name@revision` as the model and its revision. Anything else, a folder too, comes back whole."""
    hub_id = None if _folder(spec) else _HUB_ID.fullmatch(spec)
    return (spec.rpartition("@")[0], hub_id["revision"]) if hub_id and hub_id["revision"] else (spec, None)


def read_json(model: str, name: str, *, fetch: bool = True) -> dict[str, Any] | None:
    """None if the model has no such file or, without `fetch`, if only the Hub could tell."""
    folder = _folder(model)
    path = folder / name if folder else _download(model, name, fetch)
    if path is None or not path.is_file():
        return None
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise EvalError(f"--preprocess: cannot read {path} ({error}). Save it as JSON in UTF-8.") from None
    if not isinstance(content, dict):
        raise EvalError(f"--preprocess: {path} must hold a JSON object.")
    return content


def _folder(spec: str) -> Path | None:
    # os.path, because pathlib raises on a name that is too long, as an op string can be.
    path = os.path.expanduser(spec)  # noqa: PTH111
    if Path(path).name in _FILE_NAMES and os.path.isfile(path):  # noqa: PTH113
        return Path(path).parent
    return Path(path) if os.path.isdir(path) else None  # noqa: PTH112


def _download(model: str, name: str, fetch: bool) -> Path | None:
    hub_id = _HUB_ID.fullmatch(model)
    if not hub_id:
        raise EvalError(f"--preprocess: {model} is not a folder. Name a model's folder, or its Hub id (owner/name).")
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        # The cache first: it holds the revision that the model was exported from, and needs no connection.
        cached = try_to_load_from_cache(hub_id["repo"], name, revision=hub_id["revision"])
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None or not fetch:  # The cache also notes the files that a revision lacks.
            return None
        return Path(hf_hub_download(hub_id["repo"], name, revision=hub_id["revision"]))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.GatedRepoError:
        cure = "is gated. Accept its terms on the Hub, and set HF_TOKEN"
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        cure = "is neither a folder nor a model on the Hub. Check its spelling, and set HF_TOKEN if it is private"
    except Exception as error:  # The client passes on the errors of whichever HTTP library it uses.
        cure = f"is no folder, and cannot be fetched ({type(error).__name__}). Check the name and the connection"
    raise EvalError(f"--preprocess: {model} {cure}.")
