"""`predictions.parquet`: the records, with the run's facts in its metadata, so that one atomic file holds a run."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from olive_image_eval import codes
from olive_image_eval.atomic import replacing
from olive_image_eval.errors import EvalError
from olive_image_eval.facts import RunFacts
from olive_image_eval.records import NO_CLASS, Predictions, Records, label_table, varying_fields
from olive_image_eval.tasks import task_of

RECORDS_FILE = "predictions.parquet"
PREVIOUS = ".previous"
"""Where the records of the last finished run wait while another is under way."""
FORMAT = 3
_SLICE, _TARGET = "slice:", "target:"
_FORMAT_KEY = b"olive_image_eval.format"
_FACTS_KEY = b"olive_image_eval.run"
_ROWS_PER_GROUP = 8192
_BYTES_PER_GROUP = 2**23


def write_records(records: Records, path: Path) -> None:
    metadata = {_FORMAT_KEY: str(FORMAT), _FACTS_KEY: records.facts.model_dump_json()}
    schema = _table(records, 0, slice(0)).schema.with_metadata(metadata)
    rows = max(1, min(_ROWS_PER_GROUP, _BYTES_PER_GROUP // records.predictions[0].itemsize))
    with replacing(path) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        for model in range(len(records.predictions)):
            for start in range(0, len(records.ids), rows):
                writer.write_table(_table(records, model, slice(start, start + rows)))


def _table(records: Records, model: int, rows: slice) -> pa.Table:
    ids, labels, predictions = records.ids[rows], records.labels[rows], records.predictions[model][rows]
    task = task_of(records.facts)
    targets = {} if records.targets is None or not task.target else _columns(records.targets[rows], task.target, True)
    return pa.table(
        {
            "model": _texts([records.facts.models[model].name] * len(ids)),
            "id": _texts(ids),
            "label": pa.array(labels[:, 0], mask=labels[:, 0] < 0),
            "labels": _lists(labels, labels != NO_CLASS),
            **_columns(predictions, task.record, task.filled(predictions)),
            **{_TARGET + name: column for name, column in targets.items()},
            **{_SLICE + name: _texts(values[rows].tolist()) for name, values in records.columns.items()},
            "image_sha256": _texts([digest.tobytes().hex() for digest in records.image_hashes[rows]]),
            "thumbnail": pa.array([None if model else records.thumbnails.get(image) for image in ids], pa.binary()),
        }
    )


def _columns(values: Predictions, record: np.dtype[Any], filled: ArrayLike) -> dict[str, pa.Array]:
    """Return a column for each field. A row of numbers, or an array of varying length, becomes a flat list."""
    columns, varies = {}, varying_fields(record)
    for name in record.names or ():
        if name in varies:
            kind = pa.large_list(pa.from_numpy_dtype(varies[name].base))
            columns[name] = pa.array([np.asarray(each, varies[name].base).ravel() for each in values[name]], kind)
        else:
            columns[name] = pa.array(values[name]) if values[name].ndim == 1 else _lists(values[name], filled)
    return columns


def _texts(values: list[str]) -> pa.Array:
    return pa.array([value.encode(errors="backslashreplace") for value in values], pa.string())


def _lists(values: NDArray[Any], filled: ArrayLike) -> pa.Array:
    filled = np.broadcast_to(filled, values.shape)
    return pa.ListArray.from_arrays(np.cumsum([0, *filled.sum(axis=1)], dtype=np.int32), values[filled])


def holds_records(path: Path) -> bool:
    try:
        return _FORMAT_KEY in (pq.read_metadata(path).metadata or {})
    except (OSError, pa.ArrowException):
        return False


def names_a_run(path: Path) -> bool:
    """An output folder, or its records, as opposed to a model."""
    return path.suffix == ".parquet" or path.is_dir()


def read_records(run: Path) -> Records:
    path = run if run.suffix == ".parquet" and not run.is_dir() else run / RECORDS_FILE
    if not holds_records(path):
        earlier = f" An earlier run is in {run / PREVIOUS}." if holds_records(run / PREVIOUS / RECORDS_FILE) else ""
        raise EvalError(f"{run} holds no finished run: {path.name} is missing, damaged or another tool's.{earlier}")
    try:
        with pq.ParquetFile(path) as file:
            metadata = file.metadata.metadata
            if int(metadata[_FORMAT_KEY]) > FORMAT:
                raise EvalError(f"{path} was written by a later olive-image-eval. Upgrade to read it.")
            facts = json.loads(metadata[_FACTS_KEY])
            for migrate in _MIGRATIONS[int(metadata[_FORMAT_KEY]) - 1 :]:
                migrate(facts)
            return _from_file(RunFacts.model_validate(facts), file)
    except (OSError, KeyError, TypeError, ValueError, ValidationError, pa.ArrowException) as error:
        raise EvalError(f"{path} is damaged or was edited ({error}). Run the comparison again.") from error


def _from_format_1(facts: dict[str, Any]) -> None:
    """Add `matched_by`. Format 1 said only in a sentence how the labels were matched, and its wording is fixed."""
    labels = facts["labels"]
    if labels["mapping"]:
        origin = labels["origin"]
        labels["matched_by"] = "assumption" if origin.startswith("the data's") else "user" if "--" in origin else "name"


def _from_format_2(facts: dict[str, Any]) -> None:
    """Turn the warnings, which were bare sentences, into findings."""
    facts["findings"] = [codes.FROM_EARLIER_RELEASE(message) for message in facts.get("warnings", ())]


_MIGRATIONS = (_from_format_1, _from_format_2)
"""Each brings the facts of one format up to the next. The columns of earlier formats need no change."""


def _from_file(facts: RunFacts, file: pq.ParquetFile) -> Records:
    task = task_of(facts)
    fields = list(task.record.names or ())
    table = file.read([name for name in file.schema_arrow.names if name not in fields and not name.startswith(_TARGET)])
    count = len(table) // len(facts.models)
    blocks = [table.slice(model * count, count) for model in range(len(facts.models))]
    images = blocks[0]
    for model, block in zip(facts.models, blocks, strict=True):
        if set(block["model"].unique().to_pylist()) - {model.name} or not block["id"].equals(images["id"]):
            raise ValueError(f"the rows of {model.name} are not those of the other models")
    ids = images["id"].to_pylist()
    digests = bytes.fromhex("".join(images["image_sha256"].to_pylist()))
    return Records(
        facts=facts,
        ids=ids,
        image_hashes=np.frombuffer(digests, np.uint8).reshape(count, 32),
        labels=label_table(images["labels"].to_pylist()),
        predictions=list(_filled_in(file, task.blank(len(table)), task.record).reshape(len(blocks), count)),
        thumbnails={image: jpeg for image, jpeg in zip(ids, images["thumbnail"].to_pylist(), strict=True) if jpeg},
        columns={
            name.removeprefix(_SLICE): np.array(images[name].to_pylist(), object)
            for name in table.column_names
            if name.startswith(_SLICE)
        },
        targets=_filled_in(file, np.zeros(len(table), task.target), task.target, _TARGET)[:count]
        if task.target
        else None,
    )


def _filled_in(file: pq.ParquetFile, blank: Predictions, record: np.dtype[Any], prefix: str = "") -> Predictions:
    """Fill blank records from the file, a group of rows at a time, since embeddings would not fit in memory twice."""
    start, names, varies = 0, list(record.names or ()), varying_fields(record)
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, [prefix + name for name in names], use_threads=False)
        block, start = blank[start : start + len(table)], start + len(table)
        for name in names:
            column = table[prefix + name].combine_chunks()
            if name in varies:
                for row, items in enumerate(column.to_numpy(zero_copy_only=False)):
                    block[name][row] = items.reshape(-1, *varies[name].shape)
            elif block[name].ndim == 1:
                block[name] = column.to_numpy(zero_copy_only=False)
            else:
                filled = np.arange(block[name].shape[1]) < column.value_lengths().to_numpy()[:, None]
                block[name][filled] = column.flatten().to_numpy(zero_copy_only=False)
    return blank
