"""The JSON Schema of `report.json`. `python -m olive_image_eval.report.schema docs/report.schema.json` renews it."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from olive_image_eval.gate.result import Report
from olive_image_eval.tasks import TASKS, task_type


def render_schema() -> str:
    """Return the schema as text. A model's fields include those that only some tasks have."""
    schema: dict[str, Any] = {"$schema": GenerateJsonSchema.schema_dialect}
    schema |= Report.model_json_schema(mode="serialization")
    fields: dict[str, Any] = {}
    for judge in (task_type(name).judge for name in sorted(TASKS)):
        for metric in (*judge.own_metrics, *judge.paired_metrics):
            interval = {"anyOf": [{"$ref": "#/$defs/Interval"}, {"type": "null"}], "title": metric.title}
            fields[metric.name] = (
                interval if metric.unit == "points" else {"type": ["number", "null"], "title": metric.title}
            )
            if metric.has_interval and metric.unit != "points":
                fields[f"{metric.name}_interval"] = interval
        details = judge.details_type.model_json_schema(mode="serialization")
        fields |= details["properties"]
        schema["$defs"] |= details.get("$defs", {})
    for model in (schema["$defs"][name] for name in ("ModelResult", "CandidateResult")):
        model["properties"] |= {name: field for name, field in fields.items() if name not in model["properties"]}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render_schema(), encoding="utf-8", newline="\n")
