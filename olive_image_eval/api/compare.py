"""`compare` and `evaluate`, which judge models that already exist."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from olive_image_eval.api.gate import gate
from olive_image_eval.api.measure import measure
from olive_image_eval.api.models import Named, PathLike, named
from olive_image_eval.api.output import as_folder, fresh_output, write_run
from olive_image_eval.errors import EvalError
from olive_image_eval.gate.result import Report
from olive_image_eval.options.run import CompareOptions
from olive_image_eval.store.records_file import PREVIOUS, RECORDS_FILE


def compare(
    reference: Named,
    candidates: Named | Sequence[Named],
    *,
    data: object,
    out: PathLike | None = None,
    **options: Any,
) -> Report:
    """Judge models against a reference.

    Each is an ONNX or .tflite model, an .npz file or a folder of outputs, the output folder of an earlier run, or a
    callable from a batch (a NumPy array, batch x channels x height x width) to its scores.

    `options` are the command's flags in snake_case. Whatever the verdict, the report is returned; bad input raises
    `EvalError`. Files are written only if `out` is given.
    """
    listed = [candidates] if isinstance(candidates, str | os.PathLike) or callable(candidates) else list(candidates)
    return _judge([reference, *listed], 2, data, as_folder(out), options)


def evaluate(model: Named, *, data: object, out: PathLike | None = None, **options: Any) -> Report:
    """Score one model of any kind that `compare` takes, and gate it if a limit is given. Without labels it predicts."""
    return _judge([model], 1, data, as_folder(out), options)


def _judge(models: list[Named], fewest: int, data: object, folder: Path | None, options: dict[str, Any]) -> Report:
    own = [(folder / name).resolve() for name in ("", RECORDS_FILE, PREVIOUS)] if folder else []
    if any(Path(model).resolve() in own for model in models if isinstance(model, str | os.PathLike)):
        raise EvalError(f"--out {folder} holds the baseline, which would be overwritten. Choose another folder.")
    with fresh_output(folder, options):
        parsed = CompareOptions.parse(options)
        if len(models) < fewest:
            raise EvalError("compare needs a candidate. For one model alone, use evaluate.")
        if parsed.num_parts > 1 and folder is None:
            raise EvalError(
                "--num-parts needs --out. A part has no verdict, so its records must be kept until `report` merges "
                "all parts."
            )
        records = measure(named(models), data, parsed, parsed)
        report = gate(records, parsed)
        if folder:
            write_run(folder, report, records, csv=parsed.csv)
        return report
