"""Datasets on the Hugging Face Hub, through `datasets`: one split is fetched, and a rerun works offline."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets
import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, http_backoff  # type: ignore[attr-defined]

from olive_image_eval.data.readers.huggingface.live import open_stream
from olive_image_eval.data.readers.huggingface.saved import open_arrow
from olive_image_eval.data.source import Source
from olive_image_eval.data.splits import choose_split
from olive_image_eval.errors import EvalError
from olive_image_eval.options.data import SourceOptions

_FIRST_ROWS = re.compile(r"(.+)\[:([1-9][0-9]*)\]")
_BUSY = (429, 500, 502, 503, 504)


def open_hub(name: str, options: SourceOptions) -> Source:
    name, _, revision = name.partition("@")
    if revision:
        if options.revision not in (None, revision):
            raise EvalError(f"--data names the revision {revision}, and --revision {options.revision}. Give one.")
        options = options.model_copy(update={"revision": revision})
    cut = _FIRST_ROWS.fullmatch(options.split or "")
    wanted, rows = (cut[1], int(cut[2])) if cut else (options.split, None)
    # Offline, `datasets` would take whichever revision it fetched last, so what each request gave is noted here.
    note = _cache_path(name, options.config_name, options.revision, wanted)
    try:
        commit = _commit(name, options.revision)
    except ConnectionError as error:
        split, files = _recall(note, name, error)
        source = open_arrow(name, files, options, rows)
        source.warnings.append(f"The Hub was not reached, so {name} was read as it was last downloaded.")
    else:
        with _explained(name):
            builder = datasets.load_dataset_builder(name, options.config_name, revision=commit)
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


def _commit(name: str, revision: str | None) -> str:
    """The commit that the revision names. ConnectionError where the Hub cannot say."""
    api = huggingface_hub.HfApi(datasets.config.HF_ENDPOINT)
    try:
        if datasets.config.HF_HUB_OFFLINE:
            raise ConnectionError("offline mode is on")
        info = _dataset_info(api, name, revision)
        if info.gated:
            api.auth_check(name, repo_type="dataset")
    except errors.GatedRepoError:
        raise EvalError(
            f"The Hub dataset {name} is gated. Accept its terms on its Hub page, "
            "then run `hf auth login` or set HF_TOKEN."
        ) from None
    except errors.RevisionNotFoundError:
        raise EvalError(f"--revision: the Hub dataset {name} has no branch, tag or commit {revision!r}.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise EvalError(
            f"{name} is no file or folder here, and no dataset on the Hub. Check the spelling; for a private dataset, "
            "run `hf auth login` or set HF_TOKEN."
        ) from None
    except Exception as error:  # The kinds of a failed connection belong to whichever HTTP library the client uses.
        raise ConnectionError(str(error).strip().partition("\n")[0] or type(error).__name__) from error
    if any(file.rfilename == f"{name.rpartition('/')[2]}.py" for file in info.siblings or ()):
        raise EvalError(
            f"The Hub dataset {name} needs a loading script, which `datasets` no longer runs. "
            "Try its Parquet copy with --revision refs/convert/parquet, or download the images into class folders."
        )
    return str(info.sha)


def _dataset_info(api: huggingface_hub.HfApi, name: str, revision: str | None) -> Any:
    """The library retries its downloads when the Hub is busy, but not this request, so its backoff is asked to wait."""
    try:
        return api.dataset_info(name, revision=revision, timeout=10)
    except errors.HfHubHTTPError as error:
        if error.response.status_code not in _BUSY:
            raise
        address = str(error.response.url)
    http_backoff("GET", address, max_retries=3, retry_on_status_codes=_BUSY, headers=build_hf_headers(), timeout=10)
    return api.dataset_info(name, revision=revision, timeout=10)


def _keep_one_split(name: str, builder: Any, wanted: str | None) -> str:
    """`datasets` fetches every split, whichever is asked for, so the builder is left with the files of one."""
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
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except EvalError:
        raise
    except Exception as error:  # `datasets` raises ValueError, OSError and RuntimeError alike for a faulty dataset.
        reason = str(error.__cause__ or error).strip().partition("\nExample of usage")[0].replace("\n", " ")
        cure = " Choose one with --config-name." if re.search("BuilderConfig|Config name", reason) else ""
        raise EvalError(f"Cannot load the Hub dataset {name}: {reason.rstrip('.')}.{cure}") from error


def _remember(note: Path, split: str, files: list[Path]) -> None:
    note.parent.mkdir(parents=True, exist_ok=True)
    partial = note.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps({"split": split, "files": list(map(str, files))}), encoding="utf-8")
    partial.replace(note)


def _recall(note: Path, name: str, cause: ConnectionError) -> tuple[str, list[Path]]:
    if note.is_file():
        noted = json.loads(note.read_text(encoding="utf-8"))
        files = [Path(file) for file in noted["files"]]
        if all(file.is_file() for file in files):
            return noted["split"], files
    raise EvalError(
        f"{name} is no file or folder here, and the Hub cannot be reached ({cause}). "
        "Check the path or, for a Hub dataset, run once online with the same options and without --streaming."
    )
