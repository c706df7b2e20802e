"""Datasets on the Hugging Face Hub, through `datasets`: one split is fetched, and a rerun works offline."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import huggingface_hub
from datasets.packaged_modules.cache.cache import Cache
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, http_backoff  # type: ignore[attr-defined]

from olive_image_eval.atomic import replacing
from olive_image_eval.data import codes
from olive_image_eval.data.readers.huggingface.live import open_stream
from olive_image_eval.data.readers.huggingface.saved import open_arrow
from olive_image_eval.data.source import Source
from olive_image_eval.data.splits import choose_split
from olive_image_eval.errors import EvalError
from olive_image_eval.hub import HubId, HubUnreachableError, answer_behind, asking, require_access
from olive_image_eval.options.data import SourceOptions

_FIRST_ROWS = re.compile(r"(.+)\[:([1-9][0-9]*)\]")
_BUSY = (429, 500, 502, 503, 504)


def open_hub(dataset: HubId, options: SourceOptions) -> Source:
    """Open one split of a dataset on the Hub. If the Hub cannot be reached, open it as it was last downloaded."""
    if dataset.revision and options.revision not in (None, dataset.revision):
        raise EvalError(f"--data names the revision {dataset.revision}, and --revision {options.revision}. Give one.")
    name, dataset = dataset.repo, replace(dataset, revision=dataset.revision or options.revision)
    cut = _FIRST_ROWS.fullmatch(options.split or "")
    wanted, rows = (cut[1], int(cut[2])) if cut else (options.split, None)
    # Offline, `datasets` would take whichever revision it fetched last, so what each request gave is noted here.
    note = _cache_path(name, options.config_name, dataset.revision, wanted)
    try:
        commit = _commit(dataset)
    except HubUnreachableError as error:
        split, files = _recall(note, error)
        source = open_arrow(name, files, options, rows)
        message = f"The Hub was not reached, so {name} was read as it was last downloaded."
        source.findings.append(codes.HUB_NOT_REACHED(message))
    else:
        with _explained(dataset, " If it has several configurations, choose one with --config-name."):
            builder = _builder(name, options.config_name, commit)
        with _explained(dataset):
            split = _keep_one_split(name, builder, wanted)
            if options.streaming:
                stream = builder.as_streaming_dataset(split)
            else:
                files = _download(builder, split)
        if options.streaming:
            source = open_stream(name, stream.take(rows) if rows else stream, options)
        else:
            _remember(note, split, files)
            source = open_arrow(name, files, options, rows)
    source.split = options.split or split
    return source


def _cache_path(*key: str | None) -> Path:
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    return Path(datasets.config.HF_DATASETS_CACHE, "olive_image_eval", digest[:24])


def _commit(dataset: HubId) -> str:
    """Return the commit that the dataset's revision names, after making sure that its files may be read."""
    name = dataset.repo
    with asking(dataset):
        if datasets.config.HF_HUB_OFFLINE:
            raise ConnectionError("offline mode is on")
        info = _dataset_info(huggingface_hub.HfApi(datasets.config.HF_ENDPOINT), name, dataset.revision)
    files = [file.rfilename for file in info.siblings or ()]
    # The metadata, the card and the licence are public even where the data is refused.
    if data_files := [file for file in files if not file.upper().startswith((".", "README", "LICENSE"))]:
        require_access(dataset, data_files[-1])
    if f"{name.rpartition('/')[2]}.py" in files:
        raise EvalError(
            f"The Hub dataset {name} needs a loading script, which `datasets` no longer runs. "
            "Try its Parquet copy with --revision refs/convert/parquet, or download the images into class folders."
        )
    return str(info.sha)


def _dataset_info(api: huggingface_hub.HfApi, name: str, revision: str | None) -> Any:
    """Ask for a dataset's metadata, and wait if the Hub is busy. The client does so only for its downloads."""
    try:
        return api.dataset_info(name, revision=revision, timeout=10)
    except errors.HfHubHTTPError as error:
        if error.response.status_code not in _BUSY:
            raise
        address = str(error.response.url)
    http_backoff("GET", address, max_retries=3, retry_on_status_codes=_BUSY, headers=build_hf_headers(), timeout=10)
    return api.dataset_info(name, revision=revision, timeout=10)


def _builder(name: str, config_name: str | None, commit: str) -> Any:
    # Without the prefix, `datasets` would prefer a local folder of the same name.
    builder = datasets.load_dataset_builder(f"hf://datasets/{name}", config_name, revision=commit)
    # When a request fails, `datasets` hides the error and offers whichever revision any program downloaded last.
    if isinstance(builder, Cache):
        raise EvalError(f"The Hub lists the dataset {name}, but did not give its files. Check the token and try again.")
    return builder


def _keep_one_split(name: str, builder: Any, wanted: str | None) -> str:
    """Remove the other splits from the builder, which would download them all. Return the name of the one left."""
    files = {str(split): shards for split, shards in builder.config.data_files.items()}
    split = choose_split(name, files, wanted)
    builder.config.data_files = datasets.data_files.DataFilesDict({split: files[split]})
    return split


def _download(builder: Any, split: str) -> list[Path]:
    # A folder for each split, or `datasets` would take this one for the whole dataset, here and in other programs.
    folder = _cache_path(builder.cache_dir, split)
    # The card's size is that of all splits, and the check for disk space would demand all of it.
    builder.info.size_in_bytes = None
    builder.download_and_prepare(str(folder), verification_mode="no_checks")
    return [Path(file["filename"]) for file in builder.as_dataset(split).cache_files]


@contextmanager
def _explained(dataset: HubId, cure: str = "") -> Iterator[None]:
    """Turn any failure of `datasets` in the block into an `EvalError` that gives the Hub's answer or the reason."""
    try:
        yield
    except EvalError:
        raise
    except Exception as error:  # `datasets` raises ValueError, OSError and RuntimeError alike for a faulty dataset.
        # Further lines hold advice on calling the library from Python.
        reason = " ".join(str(error.__cause__ or error).strip().splitlines()[:2])
        fault = EvalError(f"Cannot load the Hub dataset {dataset.repo}: {reason.rstrip('.')}.{cure}")
        raise answer_behind(error, dataset) or fault from error


def _remember(note: Path, split: str, files: list[Path]) -> None:
    note.parent.mkdir(parents=True, exist_ok=True)
    with replacing(note) as file:
        file.write_text(json.dumps({"split": split, "files": list(map(str, files))}), encoding="utf-8")


def _recall(note: Path, cause: HubUnreachableError) -> tuple[str, list[Path]]:
    if note.is_file():
        noted = json.loads(note.read_text(encoding="utf-8"))
        files = [Path(file) for file in noted["files"]]
        if all(file.is_file() for file in files):
            return noted["split"], files
    raise EvalError(f"{cause} To work offline, run once online with the same options and without --streaming.")
