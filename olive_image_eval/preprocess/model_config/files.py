"""Finds a model and its JSON files, in a folder or on the Hugging Face Hub."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from olive_image_eval.errors import EvalError
from olive_image_eval.hub import HubId, NotOnHubError, as_hub_id, asking, how_to_name_the_hub

_FILE_NAMES = ("config.json", "preprocessor_config.json", "processor_config.json")
_FILE_SUFFIXES = (".json", ".onnx", ".ort", ".pth", ".pt", ".ckpt", ".bin", ".safetensors")


def names_a_model(spec: str) -> bool:
    """Tell whether a value of `--preprocess` is a folder, or looks more like a path or a Hub id than an op string."""
    return _folder(spec) is not None or (not set(spec) & set("|(") and bool(set(spec) & set("/\\.")))


def locate_model(spec: str) -> Path | HubId:
    """Return the folder or the Hub repository that an argument names. A missing folder is an error."""
    if found := _folder(spec) or _hub_id(spec):
        return found
    hint = how_to_name_the_hub(spec, "model") if "/" in spec else ""
    raise EvalError(f"{spec} is not a folder. Name a model's folder, or its Hub id (owner/name).{hint}")


def split_revision(spec: str) -> tuple[str, str | None]:
    """Return the name and the revision of a Hub id, as transformers takes them. A path comes back unchanged."""
    hub_id = _hub_id(spec)
    if hub_id is None:
        return spec, None
    if Path(hub_id.repo).is_dir():
        raise EvalError(
            f"{spec} names the Hub, but transformers would load the folder {hub_id.repo} instead. "
            "Rename that folder, or run from another one."
        )
    return hub_id.repo, hub_id.revision


def read_json(model: str, name: str, *, fetch: bool = True) -> dict[str, Any] | None:
    """Return the content of one of a model's JSON files, or None if the model has no such file.

    Without `fetch` the Hub is not asked, so a file that is not in its cache counts as absent.
    """
    place = locate_model(model)
    path = place / name if isinstance(place, Path) else hub_file(place, name, fetch=fetch)
    if path is None or not path.is_file():
        return None
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise EvalError(f"Cannot read {path} ({error}). Save it as JSON in UTF-8.") from None
    if not isinstance(content, dict):
        raise EvalError(f"{path} must hold a JSON object.")
    return content


def hub_file(model: HubId, name: str, *, fetch: bool = True) -> Path | None:
    """Return the path of a model's file in the Hub's cache, downloading it if need be, or None if there is none."""
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    # The cache comes first: it holds the revision that the model was exported from, and needs no connection.
    cached = try_to_load_from_cache(model.repo, name, revision=model.revision)
    if isinstance(cached, str):
        return Path(cached)
    if cached is not None or not fetch:  # The cache also notes the files that a revision lacks.
        return None
    with suppress(NotOnHubError), asking(model):
        return Path(hf_hub_download(model.repo, name, revision=model.revision))
    if name == "config.json":
        # Nearly every model has this file, and a mirror gives the same 404 for a model that it does not have.
        with asking(model):
            model_info(model.repo, revision=model.revision)
    return None


def _hub_id(spec: str) -> HubId | None:
    return as_hub_id(spec, "model", looks_like_a_file=spec.lower().endswith(_FILE_SUFFIXES))


def _folder(spec: str) -> Path | None:
    # os.path, because pathlib raises on a name that is too long, as an op string can be.
    path = os.path.expanduser(spec)  # noqa: PTH111
    if Path(path).name in _FILE_NAMES and os.path.isfile(path):  # noqa: PTH113
        return Path(path).parent
    return Path(path) if os.path.isdir(path) else None  # noqa: PTH112
