"""Reads JSON Lines with an object for each image, as in the `metadata.jsonl` of a Hugging Face image folder."""

import json

from olive_image_eval.data.columns import is_label_name
from olive_image_eval.data.files import decode_text
from olive_image_eval.data.table import Row
from olive_image_eval.errors import EvalError


def read_sheets(where: str, content: bytes) -> dict[str, list[Row]]:
    """Return the file as one unnamed sheet, whose header holds the keys of the objects."""
    columns: dict[str, None] = {}
    records = {}
    for number, line in enumerate(decode_text(where, content).split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise EvalError(
                f"Line {number} of {where} is not one JSON object. "
                'Write a line such as {"file_name": "1.jpg", "label": "cat"} for each image.'
            )
        records[number] = _flat(record)
        columns |= dict.fromkeys(records[number])
    rows = [Row.of(number, (record.get(name, "") for name in columns)) for number, record in records.items()]
    return {"": [row for row in (Row.of(0, columns), *rows) if row.cells]}


def _flat(record: dict[str, object]) -> dict[str, str]:
    """Return an object's values as a CSV would hold them. A nested object is left out, unless it is the label."""
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in record.items()
        if value is not None and value == value and (not isinstance(value, dict) or is_label_name(name))
    }
