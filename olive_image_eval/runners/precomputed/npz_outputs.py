"""Reads a model's outputs from an .npz file, which a kit's run.py or a script of the user's wrote."""

import hashlib
import math
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from olive_image_eval.errors import EvalError
from olive_image_eval.runners.base import Identity
from olive_image_eval.runners.npz import read_npz
from olive_image_eval.runners.precomputed.manifest import DeviceRun, manifest_in, require_known_format
from olive_image_eval.runners.precomputed.outputs import PrecomputedOutputs, require_numbers


def is_npz(path: Path) -> bool:
    """Tell whether the path is named like an .npz file. It need not exist."""
    return path.suffix.lower() == ".npz" and not path.is_dir()


def read_npz_outputs(path: Path) -> PrecomputedOutputs:
    """Read the arrays `id` and `output`, and what the file or its kit records about the run."""
    path = path.absolute()
    content = read_npz(path)
    if "id" not in content or "output" not in content:
        raise EvalError(
            f"{path} needs the arrays 'id' and 'output', but has {', '.join(map(repr, content)) or 'none'}. "
            "Write it with np.savez(file, id=ids, output=scores)."
        )
    ids = [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each)
        for each in content["id"].ravel().tolist()
    ]
    if "image_sha256" in content and "run" in content:
        return _from_the_kits_script(path, ids, content)
    with path.open("rb") as file:
        identity = Identity(str(path), hashlib.file_digest(file, "sha256").hexdigest())
    outputs = PrecomputedOutputs(identity, ids, {"output": _rows(path, content, "output", len(ids))})
    # A file in a kit's folder was made from that kit.
    if manifest := manifest_in(path.parent):
        hashes = {image.id: image.sha256 for image in manifest.images}
        return replace(outputs, image_hashes=[hashes.get(image, "") for image in ids], feeding=manifest.feeding)
    return outputs


def _from_the_kits_script(path: Path, ids: list[str], content: dict[str, NDArray[Any]]) -> PrecomputedOutputs:
    try:
        run = DeviceRun.model_validate_json(str(content["run"]))
    except ValidationError:
        raise EvalError(f"The array 'run' of {path} is damaged. Run the kit's run.py again.") from None
    require_known_format(run.format, path)
    if content["image_sha256"].shape != (len(ids),):
        raise EvalError(f"{path} has {len(ids):,} ids, but {content['image_sha256'].size:,} hashes in 'image_sha256'.")
    return PrecomputedOutputs(
        Identity(str(path), run.model.sha256, run.model.size_bytes, run.model.quantized),
        ids,
        {name: _kits_rows(path, content, key, len(ids)) for key, name in run.arrays.items() if key in content},
        content["image_sha256"].tolist(),
        run.model,
        run.feeding,
        run.placement,
        run.timing and run.timing.replace(elsewhere=True),
        run.batch_size,
    )


def _kits_rows(path: Path, content: dict[str, NDArray[Any]], key: str, count: int) -> NDArray[Any]:
    """Return an output's rows, as an array of arrays if their shapes differ."""
    if (shapes := content.get(f"{key}_shapes")) is None:
        return _rows(path, content, key, count)
    values = require_numbers(content[key], f"The array {key!r} of {path}")
    is_table = shapes.ndim == 2 and shapes.dtype.kind == "i" and len(shapes) == count > 0 and (shapes >= 0).all()
    ends = list(accumulate(map(math.prod, shapes.tolist()))) if is_table else []
    if values.ndim != 1 or ends[-1:] != [len(values)]:
        raise EvalError(f"The array {key!r} of {path} is damaged. Run the kit's run.py again.")
    rows = zip(np.split(values, ends[:-1]), shapes.tolist(), strict=True)
    return np.fromiter((row.reshape(shape) for row, shape in rows), object)


def _rows(path: Path, content: dict[str, NDArray[Any]], key: str, count: int) -> NDArray[Any]:
    array = require_numbers(content[key], f"The array {key!r} of {path}")
    if array.shape[:1] != (count,) or not count:
        raise EvalError(f"{path} has {count:,} ids, but {key!r} has the shape {array.shape}. Give one row for each id.")
    return np.asarray(array)
